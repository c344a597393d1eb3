"""Reweighted Newton steps: the one solver behind the plain fit, the default method and Huber's."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.family import Family
from robustlm.core.matrix import Array
from robustlm.core.problem import NOISE, Problem
from robustlm.core.rows import Chunk, Rows, times, total
from robustlm.errors import FitError, listing

MAX_ITER = 500
SATURATED_AFTER = 80  # plain Newton steps; by then separated probabilities have rounded to 0 and 1


class Residuals(NamedTuple):
    """A chunk with its means and residuals at some coefficients."""

    chunk: Chunk
    mean: Array
    residual: Array  # y − μ
    score: Array  # minus the loss's derivative in η: the residual itself, under a canonical link


Share = Callable[[Residuals], Any]  # each row's kept share, or None for all of it
# (residuals, the size below which they are noise) -> (share, the scale for the tolerance)
Weigh = Callable[[Rows, float], tuple[Share, float]]


def keep_all(residuals: Residuals) -> None:
    return None


@dataclass(frozen=True)
class Estimate:
    """What every method returns."""

    coef: Array
    converged: bool = True
    n_iter: int = 0
    share: Share = keep_all
    rows: Rows | None = None  # the rows that `share` expects, if it needs more than the problem's
    scale: float = math.nan  # of the residuals
    plain: Array | None = None  # the plain fit that it started from
    inflation: float = 1.0  # its variance over that of the default method
    details: dict[str, Any] = field(default_factory=dict)  # for the summary


def evaluate(chunk: Chunk, family: Family, coef: Array) -> Residuals:
    mean = family.mean(family.predictor(chunk, coef))
    residual = family.observed(chunk.y) - mean
    return Residuals(chunk, mean, residual, times(residual, family.gain(mean)))


def residuals_at(rows: Rows, family: Family, coef: Array) -> Rows:
    return rows.map(partial(evaluate, family=family, coef=coef))


def newton_sums(residuals: Residuals, family: Family, share: Array | None = None) -> tuple[Array, Array]:
    """The score and the Hessian of the reweighted loss."""
    chunk, mean, _, score = residuals
    weights = times(chunk.mass, share)
    return family.gradient(chunk.X, times(score, weights)), family.hessian(chunk.X, chunk.y, mean, weights)


def plain_fit(problem: Problem, max_iter: int = MAX_ITER) -> Estimate:
    """Least squares or maximum likelihood, with the problem's penalty."""
    if problem.family.linear and problem.penalty is None:
        return Estimate(problem.start)
    return solve(problem, problem.rows, problem.start, None, max_iter)


def solve(problem: Problem, rows: Rows, start: Array, weigh: Weigh | None, max_iter: int) -> Estimate:
    """Find the root of Σ share · residual · x = the penalty's gradient, with shares that follow the residuals."""
    family = problem.family
    newton = _Newton(problem, start)
    iteration = problem.iteration(start, accelerate=weigh is not None)
    share: Share = keep_all
    scale, done, count = 0.0, False, 0
    while not done and count < max_iter:
        count += 1
        coef = iteration.point
        residuals, rounding = residuals_at(rows, family, coef), problem.rounding(coef)
        if weigh is not None:
            share, scale = weigh(residuals, NOISE * rounding)
        elif family.linear and problem.penalty is None and not scale:
            scale = math.sqrt(residuals.reduce(lambda part: total(part.residual**2, part.chunk.mass)) / problem.n)
        step, merit, settled = newton.step(residuals, share, coef)
        if weigh is None and not family.linear and problem.penalty is None and count > 8:
            _refuse_separation(problem, step, coef)
            if family.classes and count > SATURATED_AFTER:
                raise FitError(_separation_message(problem, coef))
        done = iteration.advance(step, merit, scale if family.linear else 1.0, rounding)
        done |= weigh is None and family.linear and problem.penalty is not None  # the quadratic model is exact
        if not settled:
            done = False
            iteration.forget()
    return Estimate(iteration.point, done, count, share, rows, scale)


class _Newton:
    """Computes steps, with as little of the Hessian as the problem needs."""

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem = problem
        family, penalty = problem.family, problem.penalty
        # Under squared loss on many rows, it is cheaper to take the few trimmed rows off XᵀX.
        self.downdate = family.linear and problem.gram is not None and problem.n * problem.width**2 > 1e5
        # A wide lasso works on the columns that have asked to enter.
        self.columns = None
        if problem.gram is None and penalty is not None and penalty.lasso.any() and family.outputs == 1:
            self.columns = np.flatnonzero((start != 0) | (penalty.lasso == 0))

    def step(self, residuals: Rows, share: Share, coef: Array) -> tuple[Array, float, bool]:
        """The step, the Newton decrement, and whether every column that should move took part."""
        problem, penalty, columns = self.problem, self.problem.penalty, self.columns
        sums = partial(_sums, family=problem.family, share=share, downdate=self.downdate, columns=columns)
        score, hessian = residuals.reduce(sums)
        if self.downdate:
            hessian = problem.gram - hessian
            hessian.flat[:: len(hessian) + 1] += 1e-13 * problem.gram.diagonal()  # the subtraction's rounding
        if penalty is None:
            step = linalg.solve(linalg.cholesky(hessian), score)
            return step, float(step @ score), True
        if columns is None:
            step = penalty.step(hessian, score, coef, problem.n)
            return step, float(step @ penalty.curvature(hessian, problem.n) @ step), True
        step = np.zeros(len(coef))
        if columns.size:
            step[columns] = penalty.part(columns).step(hessian, score[columns], coef[columns], problem.n)
        excess = (np.abs(score) / problem.n - penalty.lasso * (1 + 1e-9)) / problem.lengths
        excess[columns] = 0
        entering = np.argsort(-excess)[: max(30, len(columns))]
        self.columns = np.union1d(columns, entering[excess[entering] > 0])
        return step, float(step[columns] @ hessian @ step[columns]), len(self.columns) == len(columns)


def _sums(part: Residuals, family: Family, share: Share, downdate: bool, columns: Array | None) -> tuple[Array, Any]:
    chunk, kept = part.chunk, share(part)
    if not downdate and columns is None:
        return newton_sums(part, family, kept)
    weights = times(chunk.mass, kept)
    score = family.gradient(chunk.X, times(part.score, weights))
    if columns is not None:
        return score, family.hessian(chunk.X.columns(columns), chunk.y, part.mean, weights)
    trimmed = np.flatnonzero(kept < 0.995) if kept is not None else np.arange(0)
    if not trimmed.size:
        return score, 0.0
    return score, chunk.X.take(trimmed).gram(
        times(1 - kept[trimmed], None if chunk.mass is None else chunk.mass[trimmed])
    )


def _refuse_separation(problem: Problem, *directions: Array) -> None:
    """Raise if the loss falls for ever along one of the directions."""
    family = problem.family

    def reach(chunk: Chunk) -> list[Array]:
        changes = [chunk.X.dot(family.shape(direction)) for direction in directions]
        return [np.array([(family.resistance(chunk.y, change), np.abs(change).max()) for change in changes])]

    for direction, (against, furthest) in zip(directions, np.max(problem.rows.reduce(reach), axis=0), strict=True):
        if against < 1e-8 * furthest:
            raise FitError(_separation_message(problem, direction))


def _separation_message(problem: Problem, direction: Array) -> str:
    sample = problem.sample
    d = len(sample.names)
    lengths = np.sqrt(sample.rows.reduce(lambda chunk: chunk.X.squares()))
    effect = np.abs(problem.to_design(direction)).reshape(-1, d).max(axis=0) * lengths
    names = [sample.names[j] for j in np.argsort(-effect) if effect[j] > 1e-4 * effect.max()]
    names = [name for name in names if name != "Intercept"] or names
    cause = "separate the classes" if sample.family.classes else "pick out rows whose response is always 0"
    return (
        f"Perfect separation in {sample.response!r}: the columns {listing(names)} {cause}, so their coefficients "
        "are infinite. Drop the term, merge the level with another, or set a small ridge=."
    )
