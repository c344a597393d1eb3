"""Slopes for noise that the covariates only shift: learn a score from the residuals, solve Σ ψ(r) x = 0, and repeat."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from robustlm.methods.adaptive.distribution import Distribution, residuals
from robustlm.methods.adaptive.score import Resolution, Score
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, times
from robustlm.problems.plain import Problem

ROUNDS = 5
PROGRESS = 0.8  # another round is worth its time only if the last took the variance below this share
TOLERANCE = 1e-2  # standard errors
DAMPING = 0.25  # the expected Hessian's share, for directions in which every row's ψ is flat


class Shift(NamedTuple):
    coef: Array  # its constant is wherever ψ is centred, and means nothing
    score: Score
    noise: Distribution
    slope: float  # E ψ′
    sharp: float  # the share of the rows that really inform the slopes, (E ψ′)² / E ψ′²
    converged: bool
    n_iter: int

    def errors(self, chunk: Chunk) -> Array:
        """ψ / E ψ′, whose regression on the covariates varies as the slopes do."""
        return self.score(residuals(chunk, self.coef)).values / self.slope

    @property
    def variance(self) -> float:
        """Of the errors."""
        return self.score.variance / self.slope**2


def fit_shift(problem: Problem, start: Array, resolution: Resolution, max_iter: int) -> Shift | None:
    """The problem is linear and has a constant. None if its residuals have no spread."""
    point = _learned_at(problem, start, resolution)
    before, steps = math.inf, 0
    while point and point.score.variance <= PROGRESS * before and steps < min(ROUNDS - 1, max_iter):
        before, steps = point.score.variance, steps + 1
        # The next score's variance tells whether the step helped, so the step itself is checked only if it did not.
        ahead = _learned_at(problem, point.coef + point.step, resolution)
        point = (
            ahead
            if ahead and ahead.score.variance <= before
            else _learned_at(problem, point.advanced().coef, resolution)
        )
    if point is None:
        return None
    while not point.settled and steps < max_iter:
        point, steps = point.advanced(), steps + 1
    noise = Distribution.of_residuals(problem, point.coef)
    slopes = point.score(noise.values).slopes
    slope = float(slopes @ noise.shares)
    sharp = slope**2 / float(slopes**2 @ noise.shares)
    return Shift(point.coef, point.score, noise, slope, sharp, point.settled, steps)


def _learned_at(problem: Problem, coef: Array, resolution: Resolution) -> _Point | None:
    score = Score.learn(Distribution.of_residuals(problem, coef), resolution)
    return None if score is None else _Point(problem, score, coef, DAMPING)


@dataclass(frozen=True)
class _Point:
    """A point on the way down the convex loss, by damped Newton steps."""

    problem: Problem
    score: Score
    coef: Array
    damping: float

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        """Σ ψ x and Σ ψ′ x xᵀ."""

        def sums(chunk: Chunk) -> tuple[Array, Array]:
            psi = self.score(residuals(chunk, self.coef))
            weights = chunk.case_weights
            return chunk.X.tdot(times(psi.values, weights)), chunk.X.gram(times(psi.slopes, weights))

        return self.problem.rows.reduce(sums)

    @property
    def gradient(self) -> Array:
        return self._sums[0]

    @cached_property
    def step(self) -> Array:
        hessian = (1 - self.damping) * self._sums[1] + self.damping * self.problem.gram
        return linalg.solve(linalg.cholesky(hessian), self.gradient)

    @property
    def settled(self) -> bool:
        return bool(self.step @ self.problem.gram @ self.step < TOLERANCE**2 * self.score.variance)

    def advanced(self) -> _Point:
        """The step is shortened until it does not overshoot the minimum by much. One that falls short undamps."""
        decrement, length = self.step @ self.gradient, 1.0
        for _ in range(30):
            moved = replace(self, coef=self.coef + length * self.step)
            if (remaining := self.step @ moved.gradient) >= -decrement / 2:
                break
            length *= max(decrement / (decrement - remaining), 0.2)
        return replace(moved, damping=self.damping / 4) if remaining > decrement / 2 else moved
