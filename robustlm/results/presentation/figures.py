"""What the plots of a result show."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from robustlm.data.frames import PerRow
from robustlm.errors import OptionError, check_choice, listing, warn
from robustlm.fitting import refits
from robustlm.fitting.totals import TRIMMED
from robustlm.fitting.validation import lorenz
from robustlm.methods import Catoni
from robustlm.report import cells, plots
from robustlm.results import rowwise
from robustlm.results.diagnostics.calibration import calibration, observed_rows
from robustlm.results.effects.averages import average
from robustlm.results.effects.population import Population
from robustlm.results.effects.variables import Variable, curve_values
from robustlm.results.prediction import Predictor
from robustlm.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANELS = ("residuals", "tail", "leverage", "coefficients")
MOST_TERMS = 25
MOST_SERIES = 16
BINS = 10
OBSERVED = ["observed", "observed_ci_lower", "observed_ci_upper"]


def chosen_terms(record: Record, terms: Sequence[str] | None, most: int = MOST_TERMS) -> list[int]:
    """Positions among the flat coefficients. The intercept would dwarf the others, so it shows only on request."""
    if terms is not None:
        return [record.names.index(check_choice("term", term, record.names)) for term in np.atleast_1d(terms).tolist()]
    estimable, width = record.facts.estimable.tolist(), len(record.spec.names)
    return ([j for j in estimable if record.spec.names[j % width] not in ("Intercept", "const")] or estimable)[:most]


def forest(ax: Axes, records: Mapping[str, Record], shown: list[int]) -> None:
    """The coefficients at `shown`, with a series for each of some fits to one design."""
    first = next(iter(records.values()))
    series = {name: np.array([record.params, *record.interval()])[:, shown] for name, record in records.items()}
    label = "Estimate" if first.facts.penalised else f"Estimate with {cells.percent(1 - first.facts.delta)} bounds"
    plots.forest(ax, [first.names[j] for j in shown], series, label)


def diagnostic_figure(
    rows: Population, which: str | None, terms: Sequence[str] | None, ax: Axes | Sequence[Axes] | None
) -> Figure:
    record = rows.record
    if which and check_choice("panel", which, (*PANELS, "calibration")) == "calibration":
        if terms is not None:
            raise OptionError("plot('calibration') shows no coefficients, so it takes no terms=.")
        return calibration_figure(rows, ax)
    if rows.new is not None or rows.weights is not None or rows.exposure is not ...:
        raise OptionError("Only plot('calibration') takes new rows, weights= or exposure=.")
    panels = [which] if which else PANELS[:1] if hasattr(ax, "scatter") else PANELS
    if panels != ["coefficients"]:
        record.in_memory("This plot")
        influence = rowwise.influence(record, ())
        residual, leverage, kept = (influence[name].to_numpy() for name in ("residual", "leverage", "kept"))
        fitted = rowwise.fitted(record).to_numpy().reshape(len(kept), -1).max(axis=1)
        trimmed = (kept < TRIMMED) & (not record.facts.blocks)
    shown, axes = chosen_terms(record, terms), plots.axes(ax, len(panels), (10, 7.2) if len(panels) > 1 else (6, 4.2))
    draw = {
        "residuals": lambda ax: plots.residuals(ax, fitted, residual, trimmed),
        "tail": lambda ax: plots.tail(ax, residual),
        "leverage": lambda ax: plots.kept_share(ax, leverage, kept, trimmed),
        "coefficients": lambda ax: forest(ax, {"": record}, shown),
    }
    for panel, each in zip(panels, axes, strict=True):
        draw[panel](each)
    return axes[0].figure


def calibration_figure(rows: Population, ax: Axes | Sequence[Axes] | None) -> Figure:
    """The calibration plot, with points for each class. Lift and Lorenz curves need one response, and more axes."""
    record = rows.record
    table, family = calibration(rows, None, BINS), record.spec.family
    exposed, alone = "exposure" in table, family.per_class or hasattr(ax, "scatter")
    unit = "share" if family.classes else f"{record.spec.response} per unit of exposure" if exposed else "mean"
    parts = table.groupby(level=0, sort=False) if family.per_class else [("", table)]
    series = {str(name): (part["fitted"].to_numpy(), part[OBSERVED].to_numpy().T) for name, part in parts}
    curve = None
    if not alone:
        chunk, exposure = observed_rows(rows, "The Lorenz curve")
        curve = lorenz(chunk, Predictor.of(record).function, exposure)
    axes = plots.axes(ax, 1 if alone else 3, (6, 4.2) if alone else (12.5, 4))
    plots.calibration(axes[0], series, unit)
    if curve is not None:
        plots.lift(axes[1], *series[""], unit)
        size = "exposure" if exposed else "weight" if "weight" in table else "rows"
        plots.lorenz(axes[2], *curve, curve.gini, (size, record.spec.response))
    return axes[0].figure


def effect_figure(record: Record, name: str, by: PerRow, ax: Axes | None) -> Figure:
    record.without_absorbed("plot_effect()")
    population = Population(record)
    levels = Variable.of(population, name).levels
    at, by = _series(population, name, by)
    x = levels or curve_values(record, name)
    table = average(population, by, {name: x, **at}, None)
    values = table[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy().reshape(len(x), -1, 3)
    keys = table.index.to_frame(index=False).iloc[: values.shape[1], 1:]
    series = {", ".join(map(str, key)): values[:, i].T for i, key in enumerate(keys.to_numpy(object))}
    (panel,) = plots.axes(ax, 1, (7, 4.2))
    mean = "Probability" if record.spec.family.per_class else f"Mean of {record.spec.response}"
    plots.effect(panel, x, series, levels is None, (name, mean, ", ".join(map(str, keys))))
    return panel.figure


def _series(population: Population, name: str, by: PerRow) -> tuple[dict[str, list[object]], PerRow]:
    """Split `by` into the model's variables, each value of which is given to all rows, and the groups that are left."""
    if by is None:
        return {}, None
    design = population.record.design
    if isinstance(by, pd.Series) and design.rows.in_memory and by.name in design.frame.names:
        by = by.name if by.equals(design.frame[by.name]) else by  # df.g names its column, but df.g > 0 does not
    labels, named = population.sizes(by).index, isinstance(by, str | list | tuple)
    if name in labels.names and named:
        raise OptionError(f"{name!r} cannot be both along the axis and in by=. Choose one.")
    adjusted = [each for each in labels.names if named and each in population.record.spec.columns]
    at = {each: labels.unique(each).dropna().sort_values().tolist() for each in adjusted}
    left = [each for each in labels.names if each not in at]
    count = math.prod(map(len, at.values())) * (len(labels.droplevel(adjusted).unique()) if left else 1)
    if count > MOST_SERIES:
        raise OptionError(f"by= makes {count:,} groups, and a plot has room for {MOST_SERIES}. Merge or cut them.")
    if left:
        warn(
            f"The curves are not adjusted across {listing(left)}: each is a mean over its own rows, so the gaps come "
            "from their other covariates. For adjusted curves, give by= the name of a variable of the model."
        )
    return at, (left or None) if at else by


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

    def plot(self, terms: Sequence[str] | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw each term's change from the plain fit, in standard errors. Returns the figure."""
        record: Record = self._record
        shown, values = chosen_terms(record, terms, 12), self.to_numpy()
        changes, label = (values - values[0])[:, shown], "Change from the plain fit"
        if not record.facts.penalised:
            changes /= np.maximum(record.spread_out(record.bounds.se)[shown], 1e-300)
            label += ", in standard errors"
        (panel,) = plots.axes(ax, 1, (8, 4.4))
        plots.path(panel, self.index.to_numpy(), [record.names[j] for j in shown], changes, Catoni.threshold, label)
        return panel.figure


def sensitivity(record: Record) -> Sensitivity:
    values = record.spread_out(refits.sensitivity(record.fit)[:, record.facts.estimable])
    path = Sensitivity(values, pd.Index(refits.THRESHOLDS, name="threshold"), record.flat_index())
    path._record = record
    return path
