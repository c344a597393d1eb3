"""Every row is a unit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, Rows, Streamed, filled, times
from robustlm.inference.absorbed import spent
from robustlm.inference.dependence.base import Dependence, Sums, Usual, Way
from robustlm.inference.moments import Pool
from robustlm.inference.sandwich import Linearisation, Lines, Sandwich
from robustlm.inference.units import Units, row_units


@dataclass(frozen=True)
class RowWay(Way):
    df: float = 1.0

    def degrees_of_freedom(self, informing: Array, unseen: Array | float) -> float:
        """The residuals' own. A contrast that few rows inform borrows the pooled variance instead."""
        return self.df


class Independent(Dependence):
    label = "HC3"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.count = problem.n

    @staticmethod
    def applies(problem: Problem) -> bool:
        return True

    def describe(self, columns: list[str | None]) -> str:
        return ""

    def ways(self, sandwich: Sandwich) -> list[Way]:
        units = _lines(sandwich).map(partial(row_units, fit=sandwich.lines_for()))
        return [RowWay(units, self.count, df=self.residual_df)]

    @property
    def residual_df(self) -> float:
        return float(max(self.count - self.problem.width - spent(self.problem), 1))

    def usual(self, sandwich: Sandwich) -> Usual:
        """HC3 for least squares, and for other losses the plain sandwich. Absorbed effects get fixest's HC1."""
        if spent(self.problem):
            return Usual("HC1", [(self.count / self.residual_df, _lines(sandwich).map(_score_sums))])
        if not self.problem.family.linear or sandwich.lines.score is not None:
            return Usual("sandwich", [(1.0, _lines(sandwich).map(_score_sums))])
        (way,) = self.ways(sandwich)
        pool = way.units.reduce(Pool.of)
        pooled = None if pool.unseen is None else pool.second / max(self.count - pool.n_unseen, 1) * pool.unseen
        return Usual("HC3", [(1.0, way.units.map(_error_sums))], pooled, pool.n_unseen)


def _lines(sandwich: Sandwich) -> Rows:
    """The lines of several classes are far larger than the rows, so they are made anew in each pass."""
    fit: Linearisation = sandwich.lines
    if fit.family.per_class:
        return Streamed(sandwich.rows, fit.pieces).map(fit)
    return (sandwich.rows.map(_as_trials) if fit.family.bounded else sandwich.rows).map(fit)


def _error_sums(units: Units) -> Sums:
    return Sums(units.X, times(units.errors**2, units.counts))


def _score_sums(lines: Lines) -> Sums:
    if lines.per_row == 1:
        return Sums(lines.X, times(lines.scores**2, lines.counts))
    scores = Matrix((lines.X.dense * lines.scores).reshape(lines.X.width, -1, lines.per_row).sum(axis=2))
    return Sums(scores, filled(lines.counts, scores.length))


def _as_trials(chunk: Chunk) -> Chunk:
    """A proportion with a count is so many successes and failures, which vary more than its own residual shows."""
    if chunk.counts is None or not (mixed := np.flatnonzero(chunk.y % 1)).size:
        return chunk
    n, successes = len(chunk.y), (chunk.y * chunk.counts)[mixed]
    trials = chunk.take(np.concatenate([np.arange(n), mixed]))
    counts = trials.counts
    trials.y[mixed], trials.y[n:] = 1, 0
    counts[mixed], counts[n:] = successes, counts[n:] - successes
    return trials
