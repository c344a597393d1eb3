"""Several methods on one design."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from robustlm.errors import OptionError, check_count, warn
from robustlm.fitting import refits
from robustlm.fitting.influence import most_influential
from robustlm.fitting.options import Options, Setting
from robustlm.fitting.validation import Accuracy
from robustlm.methods import METHODS, Method, as_method
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import total
from robustlm.report import cells, plots
from robustlm.report.cells import Cell
from robustlm.report.listing import Listing
from robustlm.report.table import Table
from robustlm.results.facts import row_text
from robustlm.results.presentation.columns import Column
from robustlm.results.presentation.figures import chosen_terms, forest
from robustlm.results.presentation.summary import rows_line
from robustlm.results.presentation.tables import Style, tabulate
from robustlm.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

USUAL = ("catoni", "ols", "lad", "huber")


def compared_options(methods: Any, base: Options, setting: Setting, cv: int | None) -> dict[str, Options]:
    """The options of each method by its label. Of the usual methods, those that cannot run here are left out."""
    if cv is not None:
        check_count("cv", cv, 2)
        if setting.absorbed:
            raise OptionError("cv= does not work with absorbed effects, which held-out rows may lack. Leave it out.")
        if setting.partitioned:
            raise OptionError(
                "cv= needs all rows in memory, so it does not run on a Dask DataFrame. Compare on a sample."
            )
    chosen: dict[str, Options] = {}
    usual: list[str | Method] = [base.method, *(name for name in USUAL if name != base.method.name)]
    for method in map(as_method, usual if methods is None else methods if is_list_like(methods) else [methods]):
        # A baseline is there to show what the user would otherwise get, so it keeps its usual intervals.
        options = replace(
            base, method=method, noise_sd=None if method.baseline and method != base.method else base.noise_sd
        )
        if methods is None and method != base.method and options.obstacle(setting):
            continue
        options.check(setting)
        if options not in chosen.values():
            repeats = sum(other.method.name == method.name for other in chosen.values())
            chosen[f"{method.name} ({repeats + 1})" if repeats else method.name] = options
    if not chosen:
        raise OptionError(f"methods is empty. Choose from {', '.join(METHODS)}.")
    return chosen


def _held_out_lines(scores: Sequence[Accuracy], record: Record, digits: int) -> list[list[Cell]]:
    def line(name: str, key: str) -> list[Cell]:
        return [f"Held-out {name}", *(cells.number(score.measures[key], digits + 1) for score in scores)]

    lines = [line("RMSE", "rmse"), line("deviance", "deviance")]
    if record.spec.family.per_class:
        return lines
    totals = [cells.aligned(cells.total_error(each.fitted, each.observed, record.totals.magnitude)) for each in scores]
    gini = [line("Gini", "gini")] if np.isfinite(scores[0].measures["gini"]) else []
    return [*lines, *gini, ["Held-out total", *totals]]


class Comparison:
    """Several methods fitted to one design. It prints as its summary.

    Attributes
    ----------
    results : dict
        Each method's :class:`Results`.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> comparison = robustlm.compare("meddol ~ 1", df)
    >>> int(comparison.influential_row), comparison.shifts.shape, list(comparison.metrics)
    (2208, (1, 4), ['total_error', 'shift'])
    >>> "toprule" in comparison.summary().as_latex(), len(comparison.plot().axes)
    (True, 1)
    >>> comparison.params.round(0)
               catoni    ols   lad  huber
    Intercept   171.0  172.0  35.0   59.0
    """

    def __init__(self, results: Mapping[str, Any], cv: int | None) -> None:
        self.results, self._cv = dict(results), cv
        self._records: dict[str, Record] = {name: result._record for name, result in results.items()}
        self._first = next(iter(self._records.values()))
        self._held_out = None if cv is None else refits.held_out([record.fit for record in self._records.values()], cv)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, terms by methods."""
        return pd.DataFrame({name: record.params for name, record in self._records.items()}, self._first.flat_index())

    @cached_property
    def _removal(self) -> tuple[Hashable, dict[str, Array]]:
        number, position, label = most_influential(self._first.fit)
        changes = {}
        for name, record in self._records.items():
            refit = refits.without_row(record.fit, number, position)
            if refit is None:
                warn(f"There is no shift for {name!r}: the other rows cannot be fitted without the most influential.")
            changes[name] = (np.nan if refit is None else refit.params) - record.facts.params
        return self._first.design.row_name(label), changes

    @property
    def influential_row(self) -> Hashable:
        """The index label of the row that would pull hardest if nothing were trimmed."""
        return self._removal[0]

    @property
    def shifts(self) -> pd.DataFrame:
        """How each coefficient changes when that row is removed and the method is run again."""
        return pd.DataFrame(self._removal[1], self._first.flat_index())

    @cached_property
    def _shift_sizes(self) -> Array:
        sample, changes = self._first.design.sample, list(self._removal[1].values())
        shape, rows = sample.family.shape, sample.rows.map(self._first.fit.within) if sample.absorbed else sample.rows
        squares = rows.reduce(
            lambda chunk: np.array([np.sum(total(chunk.X.dot(shape(change)) ** 2, chunk.counts)) for change in changes])
        )
        return np.sqrt(squares / self._first.fit.problem.n)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each method.

        ``total_error`` is the fitted total over the observed one, less 1. ``shift`` is the length of
        :attr:`shifts`, as the root mean square change in the linear predictor. With ``cv=`` there are also
        the measures of :meth:`Results.score` on held-out rows: ``held_out_deviance``, ``held_out_gini`` (the folds'
        mean), ``held_out_total_error`` and ``held_out_rmse``.
        """
        observed = self._first.totals.observed if not self._first.spec.family.per_class else 0
        scale = abs(observed) or np.nan
        columns = {
            "total_error": [(record.totals.fitted - observed) / scale for record in self._records.values()],
            "shift": self._shift_sizes,
        }
        if self._held_out is not None:
            measures = pd.DataFrame([score.measures for score in self._held_out]).add_prefix("held_out_")
            columns |= measures.to_dict("list")
        return pd.DataFrame(columns, list(self._records))

    def summary(self, *, digits: int = 3, labels: Mapping[str, str] | None = None, show: str = "intervals") -> Table:
        """Coefficients with their intervals, and each method's errors. The options are those of :func:`table`."""
        first, row = self._first, row_text(self.influential_row)
        foot: list[list[Cell]] = [["Shift", *(cells.number(size, 2) for size in self._shift_sizes)]]
        if self._held_out is not None:
            foot += _held_out_lines(self._held_out, first, digits)
        facts = [("Formula", first.spec.description), ("Rows", rows_line(first))]
        what = "fitted values" if first.spec.family.linear else "linear predictor"
        note = (
            f"Shift: how far the coefficients move without the most influential row, {row}, "
            f"as the RMS change in the {what}."
        )
        columns = {name: Column.of(record) for name, record in self._records.items()}
        empty = Table(f"Methods compared for {first.spec.response}", ["", *columns], [], foot, facts, [note])
        return tabulate(columns, empty, Style(digits, show, stars=(), exponentiate=False), Listing(labels))

    def plot(self, terms: Sequence[str] | None = None, *, ax: Axes | None = None) -> Figure:
        """A forest plot of the given terms (by default all but the intercept). Returns the figure."""
        shown = chosen_terms(self._first, terms)
        (panel,) = plots.axes(ax, 1, (7.5, 1.3 + len(shown) * (0.12 + 0.11 * len(self._records))))
        forest(panel, self._records, shown)
        return panel.figure

    def __reduce__(self) -> tuple[object, ...]:
        return Comparison, (self.results, self._cv)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
