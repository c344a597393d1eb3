"""Every row is a unit."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from robustlm.inference.absorbed import restored_rows, spent
from robustlm.inference.covariance import UnitScores
from robustlm.inference.dependence.base import Dependence, UsualErrors
from robustlm.inference.dependence.clustered import usual_df
from robustlm.inference.sandwich import Loss, Sandwich, ScoreTerms
from robustlm.inference.units import LeaveOut, Units
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, Rows, Streamed, filled, times, total
from robustlm.problems.plain import Problem


class Independent(Dependence):
    label = "HC3"
    dependent = False

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.count = problem.sample.rows_of_trials or problem.n

    def describe(self, columns: list[str | None]) -> str:
        return ""

    @property
    def df(self) -> float:
        return float(max(self.count - len(self.problem.gram) - spent(self.problem), 1))

    @property
    def residuals(self) -> float:
        return self.problem.sample.rows_of_trials or super().residuals

    def units(self, sandwich: Sandwich) -> list[Rows]:
        problem, leave_out = sandwich.problem, LeaveOut(sandwich.root, sandwich.whitener)
        if problem.sample.absorbed:
            terms = _terms(sandwich, sandwich.rows).map(partial(restored_rows, per_weight=problem.per_level_weight))
            return [terms.map(leave_out.rows)]
        if not problem.family.linear:
            return [_terms(sandwich, sandwich.rows).map(leave_out.rows)]
        # Under the identity link the Hessian is XᵀWX, less the little that capping takes.
        excess = abs(np.square(problem.root @ sandwich.whitener).sum() - problem.width)
        rows = problem.leveraged if sandwich.rows is problem.rows else sandwich.rows
        return [_terms(sandwich, rows).map(replace(leave_out, excess=excess).rows)]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        """HC3 for least squares, and for other losses the plain sandwich. Absorbed effects get fixest's HC1."""
        if self.problem.sample.absorbed:
            return UsualErrors("HC1", [plain_scores(sandwich, self.count / self.df)], usual_df(self))
        if not self.problem.family.linear or type(sandwich.loss) is not Loss:
            return UsualErrors("sandwich", [plain_scores(sandwich)])
        (units,) = self.units(sandwich)
        squares, self_fitted = units.reduce(_squares_and_self_fitted)
        self_fitted = np.concatenate(self_fitted)
        pooled = math.sqrt(squares / max(self.count - len(self_fitted), 1))  # stands in where a row fits itself
        return UsualErrors("HC3", [units.map(lambda each: each.left_out)], extra=pooled * self_fitted @ sandwich.axes)


def plain_scores(sandwich: Sandwich, factor: float = 1.0) -> Rows:
    """Each row's score, with no correction for its leverage, and with its square multiplied by `factor`."""
    return _terms(sandwich, sandwich.rows).map(partial(_row_scores, math.sqrt(factor)))


def _row_scores(factor: float, terms: ScoreTerms) -> UnitScores:
    if terms.per_row == 1:
        return UnitScores(terms.X, factor * terms.scores, terms.chunk.counts)
    scores = (terms.X.dense * terms.scores).reshape(terms.X.width, -1, terms.per_row).sum(axis=2)
    return UnitScores(Matrix(scores), np.full(scores.shape[1], factor), terms.chunk.counts)


def _squares_and_self_fitted(units: Units) -> tuple[float, list[Array]]:
    errors = units.left_out.errors
    return total(errors**2 / filled(units.terms.information, len(errors)), units.repeats), [units.self_fitted]


def _terms(sandwich: Sandwich, rows: Rows) -> Rows:
    """The terms of several classes are far larger than the rows, so they are made anew in each pass."""
    loss = sandwich.loss
    if loss.family.per_class:
        rows = Streamed(rows, loss.pieces)
    elif loss.family.bounded:
        rows = rows.map(_as_whole_rows if sandwich.problem.sample.rows_of_trials else as_trials)
    return rows.map(partial(loss.terms, sandwich.coef))


def _as_whole_rows(chunk: Chunk) -> Chunk:
    """A row's trials may share a chance of their own, so they count as its weight and not as independent repeats."""
    if chunk.trials is None:  # a pickle of an earlier release did not keep them
        return chunk
    return replace(chunk, weights=times(chunk.weights, chunk.trials), counts=chunk.counts / chunk.trials)


def as_trials(chunk: Chunk) -> Chunk:
    """A proportion with a count is so many successes and failures, which vary more than its own residual shows."""
    if chunk.counts is None or not (mixed := np.flatnonzero(chunk.y % 1)).size:
        return chunk
    n, successes = len(chunk.y), (chunk.y * chunk.counts)[mixed]
    trials = chunk.take(np.concatenate([np.arange(n), mixed]))
    counts = filled(trials.counts, len(trials.y))
    trials.y[mixed], trials.y[n:] = 1, 0
    counts[mixed], counts[n:] = successes, counts[n:] - successes
    return trials
