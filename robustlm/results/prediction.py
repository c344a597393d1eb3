"""Predictions and their bounds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, is_partitioned
from robustlm.design.design import Spec, labelled
from robustlm.design.matrices import MatrixSpec
from robustlm.design.spec import NewRows
from robustlm.design.unseen import with_overall_levels
from robustlm.errors import OptionError, counted, warn
from robustlm.fitting.absorbed import FixedEffects
from robustlm.fitting.means import ClassGradients, MeanFunction
from robustlm.inference.observation import NoiseRule
from robustlm.inference.rule import Rule, Tangent
from robustlm.numerics import threads
from robustlm.numerics.basis import outside_span
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, times
from robustlm.results.record import Record
from robustlm.results.rowwise import RowResults, class_columns

MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
OBSERVATION_COLUMNS = ["obs_ci_lower", "obs_ci_upper"]
BOUNDED_AT_ONCE = 2**14  # means are bounded this many at a time, so that the work stays in the cache


@dataclass(frozen=True)
class Predictor:
    """All that predicting needs. It holds no rows, so it can be sent to workers."""

    spec: Spec
    params: Array
    null: Array | None
    effects: FixedEffects | None = None

    @staticmethod
    def of(record: Record) -> Predictor:
        facts = record.facts
        spec = with_overall_levels(record.spec, facts.params, facts.ridge, facts.lasso)
        return Predictor(spec, facts.params, facts.null, record.fixed_effects)

    @property
    def function(self) -> MeanFunction:
        return MeanFunction(self.spec.family, self.params)

    def aliased(self, X: Matrix) -> Array:
        """Which rows are outside the span of the training rows, so that their prediction is not estimable."""
        if self.null is None or not self.null.size or not X.length:
            return np.zeros(X.length, bool)
        return outside_span(X, self.null, 1e-9)

    def read(self, new: object, observed: bool = False, subset: Array | None = None) -> NewRows:
        """The design rows of a new table, with any absorbed effects in the offset. Every prediction starts here."""
        if not observed:
            rows = self.spec.new_rows(new)
        elif isinstance(self.spec, MatrixSpec):
            raise OptionError("After fit_matrix, new rows have no response to compare with. Fit with a formula.")
        else:
            rows = self.spec.observed_rows(new, subset)
        if self.effects is not None and rows.chunk.X.length:
            rows = rows._replace(chunk=self._with_effects(self.effects, rows.chunk))
        elif doubtful := np.count_nonzero(self.aliased(rows.chunk.X)):
            warn(
                f"The predictions for {counted(doubtful, 'row')} depend on aliased coefficients, "
                "which count as 0. The training rows cannot tell them."
            )
        return rows

    def _with_effects(self, effects: FixedEffects, chunk: Chunk) -> Chunk:
        starts = np.cumsum([0, *(len(each.levels) for each in self.spec.absorbed[:-1])])
        if apart := np.count_nonzero(effects.unconnected(chunk.groups - starts)):
            warn(
                f"The absorbed levels in {counted(apart, 'row')} are not connected through the training rows, "
                "which therefore cannot tell their predictions."
            )
        return replace(chunk, offset=effects.offset(chunk))

    def bounds(self, chunk: Chunk, rule: Rule | None, noise: NoiseRule | None, alpha: float) -> Array:
        """MEAN_COLUMNS for the mean or for each class, and then a new observation's interval, as (columns, rows)."""
        step = BOUNDED_AT_ONCE // self.spec.family.outputs
        pieces = (chunk.take(slice(start, start + step)) for start in range(0, chunk.X.length, step))
        return np.concatenate([self._bounds(piece, rule, noise, alpha) for piece in pieces], axis=1)

    def _bounds(self, chunk: Chunk, rule: Rule | None, noise: NoiseRule | None, alpha: float) -> Array:
        family, means = self.spec.family, self.function(chunk)
        link, mean = family.link, means.T.ravel()
        numbers = np.full((len(MEAN_COLUMNS), len(mean)), np.nan)
        numbers[0] = mean
        if rule is not None:
            bounds = rule.bounds(Tangent(link(mean), ClassGradients(chunk.X, means) if family.per_class else chunk.X))
            numbers[1:] = times(bounds.se, link.slope(mean)), *map(link.inverse, bounds.interval(alpha))
            if chunk.offset is not None and not family.per_class:
                unexposed = np.isneginf(chunk.offset)  # with no exposure, a row's mean is known exactly
                numbers[1:, unexposed] = mean[unexposed] * [[0], [1], [1]]
        numbers = numbers.T.reshape(chunk.X.length, -1).T
        return numbers if noise is None else np.vstack([numbers, *noise.interval(family, means, alpha)])

    def tabulate(self, new: Any, compute: Callable[[Chunk], Array], columns: Sequence[Hashable] | None) -> RowResults:
        """A table of what `compute` gives for the new rows, with NaN for incomplete ones. On Dask it is lazy."""
        if is_partitioned(new):
            self.spec.check_partitioned()
            tabulate = partial(self.tabulate, compute=compute, columns=columns)
            return new.map_partitions(tabulate, meta=tabulate(new._meta))
        return _table(self.read(new), compute, columns)


def _table(rows: NewRows, compute: Callable[[Chunk], Array], columns: Sequence[Hashable] | None) -> RowResults:
    values = np.full((rows.frame.length,) if columns is None else (len(columns), rows.frame.length), np.nan)
    if rows.chunk.X.length:
        parts = threads.mapped(compute, rows.chunk.split())
        values[..., slice(None) if rows.positions is None else rows.positions] = np.concatenate(parts, axis=-1)
    return labelled(values, rows.index, columns)


def predict(record: Record, new: object) -> RowResults:
    predictor = Predictor.of(record)
    return predictor.tabulate(new, predictor.function, class_columns(record))


class Prediction:
    """Predicted means with their bounds, from :meth:`Results.get_prediction`.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> frame = robustlm.fit("meddol ~ xage", df).get_prediction({"xage": [30, 60]}).summary_frame()
    >>> list(frame.columns)
    ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper', 'obs_ci_lower', 'obs_ci_upper']
    """

    def __init__(self, record: Record, new: Any) -> None:
        record.without_absorbed("get_prediction()")
        self._record, self._new = record, new
        if new is not None and not is_partitioned(new):  # read once, so that later edits to the table change nothing
            rows = Predictor.of(record).read(new)
            self._new = rows._replace(frame=Frame(pd.DataFrame(index=rows.index)))
        elif new is not None:
            self._new = new.copy()
        self._frame = self._tabulate(record.facts.delta)

    def _tabulate(self, alpha: float) -> RowResults:
        record, classes = self._record, class_columns(self._record)
        predictor = Predictor.of(record)
        rule = record.rule if record.bounds_its_means else None
        compute = partial(predictor.bounds, rule=rule, noise=record.noise_rule, alpha=alpha)
        columns: Sequence[Hashable] = MEAN_COLUMNS if record.noise_rule is None else MEAN_COLUMNS + OBSERVATION_COLUMNS
        if classes:
            columns = pd.MultiIndex.from_tuples([(column, each) for each in classes for column in MEAN_COLUMNS])
        if isinstance(self._new, NewRows):
            return _table(self._new, compute, columns)
        if self._new is not None:
            return predictor.tabulate(self._new, compute, columns)
        rows = record.design.rows.map(lambda chunk: (chunk,))
        return record.design.per_row(rows, lambda part: compute(part[0]), columns)

    def summary_frame(self, alpha: float | None = None) -> RowResults:
        """The mean, its standard error and bounds, and (outside the class families) an interval for a new observation.

        For the multinomial family the columns have a second level, the class.
        """
        return self._frame.copy() if alpha is None else self._tabulate(self._record.alpha(alpha))

    @property
    def predicted_mean(self) -> RowResults:
        """The predictions."""
        return self._frame["mean"].copy()

    @property
    def se_mean(self) -> RowResults:
        """Their standard errors."""
        return self._frame["mean_se"].copy()

    def conf_int(self, obs: bool = False, alpha: float | None = None) -> RowResults:
        """The bounds for the mean, or with `obs` for a new observation."""
        if obs and self._record.noise_rule is None:
            raise OptionError("A penalised fit, or one of a class family, has no interval for a new observation.")
        return self.summary_frame(alpha)[[f"{'obs' if obs else 'mean'}_ci_{edge}" for edge in ("lower", "upper")]]
