"""Predictions, their bounds, and their averages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core import threads
from robustlm.core.fence import Fence
from robustlm.core.matrix import Array
from robustlm.core.rows import Chunk, MemoryRows, gather, times
from robustlm.data.frames import Frame, is_partitioned
from robustlm.design.design import Spec, labelled
from robustlm.design.spec import NewRows
from robustlm.errors import DataError, OptionError, counted, warn
from robustlm.fitting.contrasts import as_one_group, averages
from robustlm.inference.observation import NoiseRule
from robustlm.inference.rule import MeanRule
from robustlm.results.record import Record
from robustlm.results.rowwise import class_columns

MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]


@dataclass(frozen=True)
class Predictor:
    """All that predicting needs. It holds no rows, so it can be sent to workers."""

    spec: Spec
    params: Array
    null: Array | None
    fence: Fence = field(default_factory=Fence)

    @staticmethod
    def of(record: Record) -> Predictor:
        return Predictor(record.spec, record.facts.params, record.facts.null, record.facts.fence)

    def read(self, new: Any) -> NewRows:
        rows = self.spec.new_rows(new)
        if self.null is not None and self.null.size and rows.chunk.X.length:
            X = rows.chunk.X
            sizes = X.with_dense(np.abs(X.dense)).dot(np.abs(self.null))
            if doubtful := np.count_nonzero((np.abs(X.dot(self.null)) > 1e-6 * np.abs(sizes) + 1e-9).any(axis=0)):
                warn(
                    f"The predictions for {counted(doubtful, 'row')} depend on aliased coefficients, "
                    "which count as 0. The training rows cannot tell them."
                )
        if far := np.count_nonzero(self.fence.beyond(rows.chunk)):
            warn(
                f"A covariate is as far out in {counted(far, 'row')} as in those that the fit set aside. "
                "The predictions there are for the nearest value that the fit used."
            )
            rows = rows._replace(chunk=self.fence.pull_in(rows.chunk))
        return rows

    def mean(self, chunk: Chunk) -> Array:
        family = self.spec.family
        return family.mean(family.predictor(chunk, self.params))

    def bounds(self, chunk: Chunk, rule: MeanRule | None, noise: NoiseRule | None, alpha: float) -> Array:
        """The lines of MEAN_COLUMNS for each component of the mean, then those of a new observation's interval."""
        family, means = self.spec.family, self.mean(chunk)
        lines: list[Array] = []
        for gradient, mean in family.gradients(chunk.X, means):
            if rule is None:
                lines += [mean, *np.full((3, len(mean)), np.nan)]
                continue
            bounds = rule.bounds(gradient, family.link(mean))
            lines += [
                mean,
                times(bounds.se, family.link.slope(mean)),
                *map(family.link.inverse, bounds.interval(alpha)),
            ]
        return np.array(lines if noise is None else [*lines, *noise.interval(family, means, alpha)])

    def tabulate(self, new: Any, lines: Callable[[Chunk], Array], columns: Any) -> Any:
        """`lines` for the new rows, with NaN for incomplete ones. On a Dask DataFrame it is lazy."""
        if is_partitioned(new):
            return new.map_partitions(
                partial(self.tabulate, lines=lines, columns=columns), meta=self.tabulate(new._meta, lines, columns)
            )
        rows = self.read(new)
        values = np.full((rows.frame.length,) if columns is None else (len(columns), rows.frame.length), np.nan)
        if rows.chunk.X.length:
            parts: list[Array] = []
            threads.each(lines, rows.chunk.split(), parts.append)
            values[..., slice(None) if rows.positions is None else rows.positions] = np.concatenate(parts, axis=-1)
        return labelled(values, rows.index, columns)


def predict(record: Record, new: Any) -> Any:
    predictor = Predictor.of(record)
    return predictor.tabulate(new, predictor.mean, class_columns(record))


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
        self._record, self._new = record, new
        self._frame = self._tabulate(record.facts.delta)

    def _tabulate(self, alpha: float) -> Any:
        record, classes = self._record, class_columns(self._record)
        predictor = Predictor.of(record)
        lines = partial(predictor.bounds, rule=record.mean_rule, noise=record.noise_rule, alpha=alpha)
        columns: Any = MEAN_COLUMNS + ["obs_ci_lower", "obs_ci_upper"] * (record.noise_rule is not None)
        if classes:
            columns = pd.MultiIndex.from_tuples([(column, each) for each in classes for column in MEAN_COLUMNS])
        if self._new is not None:
            return predictor.tabulate(self._new, lines, columns)
        fence = record.facts.fence
        rows = record.design.rows.map(lambda chunk: (fence.pull_in(chunk),))
        return record.design.per_row(rows, lambda part: lines(part[0]), columns)

    def summary_frame(self, alpha: float | None = None) -> Any:
        """The mean, its standard error and bounds, and (outside the class families) an interval for a new observation.

        For the multinomial family the columns have a second level, the class.
        """
        return self._frame.copy() if alpha is None else self._tabulate(self._record.alpha(alpha))

    @property
    def predicted_mean(self) -> Any:
        """The predictions."""
        return self.summary_frame()["mean"]

    @property
    def se_mean(self) -> Any:
        """Their standard errors."""
        return self.summary_frame()["mean_se"]

    def conf_int(self, obs: bool = False, alpha: float | None = None) -> Any:
        """The bounds for the mean, or with `obs` for a new observation."""
        if obs and self._record.noise_rule is None:
            raise OptionError("A penalised fit, or one of a class family, has no interval for a new observation.")
        return self.summary_frame(alpha)[[f"{'obs' if obs else 'mean'}_ci_{edge}" for edge in ("lower", "upper")]]


def average(record: Record, new: Any, by: Any, alpha: float | None) -> pd.DataFrame:
    fit, alpha = record.fit, record.alpha(alpha)
    if is_partitioned(new):
        raise OptionError("average(new) needs the new rows in memory. For a Dask DataFrame, use predict(new).mean().")
    if new is None and by is None:
        rows, index = fit.problem.sample.rows.map(as_one_group), pd.Index(["all"])
    else:
        if new is None:
            record.in_memory("average(by=...)")
            given = NewRows(gather(fit.problem.sample.rows), record.design.positions, record.design.frame)
        else:
            given = Predictor.of(record).read(new)
        if not given.chunk.X.length:
            raise DataError(
                "None of the new rows is complete, so there is nothing to average. Fill the missing values."
            )
        groups, index = _groups(given, by)
        rows = MemoryRows(replace(given.chunk, clusters=groups).split())
    size, mean, se, lower, upper = averages(fit, rows, len(index), alpha).swapaxes(1, 2).reshape(5, -1)
    if new is None:  # sampling weights are scaled to average 1
        size = size * record.facts.nobs / size.sum() * (len(size) // len(index))
    if classes := class_columns(record):
        index = pd.MultiIndex.from_tuples(
            [(*(key if isinstance(key, tuple) else [key]), each) for key in index for each in classes],
            names=[*index.names, record.spec.response],
        )
    values = [size, mean, se, lower, upper, size * mean, size * lower, size * upper]
    return pd.DataFrame(
        np.transpose(values), index, ["rows", *MEAN_COLUMNS, "total", "total_ci_lower", "total_ci_upper"]
    )


def _groups(rows: NewRows, by: Any) -> tuple[Array, pd.Index]:
    """Each row's group, and the groups' labels. A missing label is a group of its own."""
    if by is None:
        return np.zeros(rows.chunk.X.length, np.intp), pd.Index(["all"])
    frame: Frame = rows.frame
    names = [by] if isinstance(by, str) else by
    if (
        isinstance(names, list | tuple)
        and all(isinstance(name, str) for name in names)
        and (len(names) != frame.length or isinstance(by, str))
    ):
        keys = {name: frame[name].array for name in names}
    else:
        keys = {getattr(by, "name", None) or "group": frame.aligned(by, "by=").array}
    table = pd.DataFrame(keys) if rows.positions is None else pd.DataFrame(keys).take(rows.positions)
    grouped = table.groupby(list(keys), observed=True, dropna=False)
    return grouped.ngroup().to_numpy(), grouped.size().index
