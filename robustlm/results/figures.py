"""What the plots of a result show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array
from robustlm.errors import check_choice
from robustlm.fitting import refits
from robustlm.fitting.totals import TRIMMED
from robustlm.methods import Catoni
from robustlm.report import cells, plots
from robustlm.results import rowwise
from robustlm.results.record import Record

PANELS = ("residuals", "tail", "leverage", "coefficients")
MOST_TERMS = 25


def chosen_terms(record: Record, terms: Sequence[str] | None, most: int = MOST_TERMS) -> list[int]:
    """Positions among the flat coefficients. The intercept would dwarf the others, so it shows only on request."""
    if terms is not None:
        return [record.names.index(check_choice("term", term, record.names)) for term in np.atleast_1d(terms).tolist()]
    estimable, width = record.facts.estimable.tolist(), len(record.spec.names)
    return ([j for j in estimable if record.spec.names[j % width] not in ("Intercept", "const")] or estimable)[:most]


def forest_series(record: Record, shown: list[int]) -> Array:
    return np.array([record.params, *record.interval()])[:, shown]


def forest_label(record: Record) -> str:
    return "Estimate" if record.facts.penalised else f"Estimate with {cells.percent(1 - record.facts.delta)} bounds"


def diagnostic_figure(record: Record, which: str | None, terms: Sequence[str] | None, ax: Any) -> Any:
    panels = [check_choice("panel", which, PANELS)] if which else PANELS[:1] if hasattr(ax, "scatter") else PANELS
    if panels != ["coefficients"]:
        record.in_memory("This plot")
        rows = rowwise.influence(record, ())
        residual, leverage, kept = (rows[name].to_numpy() for name in ("residual", "leverage", "kept"))
        fitted = rowwise.fitted(record).to_numpy().reshape(len(kept), -1).max(axis=1)
        trimmed = (kept < TRIMMED) & (not record.facts.blocks)
    shown, axes = chosen_terms(record, terms), plots.axes(ax, len(panels), (10, 7.2) if len(panels) > 1 else (6, 4.2))
    draw = {
        "residuals": lambda ax: plots.residuals(ax, fitted, residual, trimmed),
        "tail": lambda ax: plots.tail(ax, residual),
        "leverage": lambda ax: plots.kept_share(ax, leverage, kept, trimmed),
        "coefficients": lambda ax: plots.forest(
            ax, [record.names[j] for j in shown], {"": forest_series(record, shown)}, forest_label(record)
        ),
    }
    for panel, each in zip(panels, axes, strict=True):
        draw[panel](each)
    return axes[0].figure


class Sensitivity(pd.DataFrame):
    """The coefficients, one row for each truncation threshold. The first, infinite, is the plain fit.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> path = robustlm.fit("meddol ~ female", df).sensitivity()
    >>> path.index[[0, 6]].tolist()
    [inf, 1.5]
    """

    _metadata = ["_record"]  # noqa: RUF012 - pandas' way to let a subclass carry an attribute

    def plot(self, terms: Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Draw each term's change from the plain fit, in standard errors. Returns the figure."""
        record: Record = self._record
        shown, values = chosen_terms(record, terms, 12), self.to_numpy()
        units = 1.0 if record.facts.penalised else np.maximum(record.spread_out(record.bounds.se)[shown], 1e-300)
        label = "Change from the plain fit" + ", in standard errors" * (not record.facts.penalised)
        (ax,) = plots.axes(ax, 1, (8, 4.4))
        plots.path(
            ax,
            self.index.to_numpy(),
            [record.names[j] for j in shown],
            (values - values[0])[:, shown] / units,
            Catoni.threshold,
            label,
        )
        return ax.figure


def sensitivity(record: Record) -> Sensitivity:
    values = record.spread_out(refits.sensitivity(record.fit)[:, record.facts.estimable])
    path = Sensitivity(values, pd.Index(refits.THRESHOLDS, name="threshold"), record.flat_index())
    path._record = record
    return path
