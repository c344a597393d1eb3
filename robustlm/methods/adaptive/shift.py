"""Slopes for noise that the covariates only shift: learn a score from the residuals, solve Σ ψ(r) x = 0, and repeat."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from robustlm.core import linalg
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, Rows, times
from robustlm.methods.adaptive.distribution import Distribution, residuals
from robustlm.methods.adaptive.score import Psi, Resolution, Score

ROUNDS = 5
PROGRESS = 0.8  # another round is worth its time only if the last took the variance below this share
TOLERANCE = 1e-2  # standard errors
DAMPING = 0.02  # of the expected Hessian, for directions in which every row's ψ is flat
PLENTY = 100  # with so many rows for each column in the narrowest step, the expected Hessian is as good, and free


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
    coef, before, exact = start, math.inf, problem.n * resolution.share < PLENTY * problem.width
    for steps in range(ROUNDS):
        if (score := Score.learn(Distribution.of_residuals(problem, coef), resolution)) is None:
            return None
        point = _Point(problem, score, coef, DAMPING, exact)
        if steps == min(ROUNDS - 1, max_iter) or score.variance > PROGRESS * before:
            break
        coef, before = point.advanced().coef, score.variance
    while not point.settled and steps < max_iter:
        point, steps = point.advanced(), steps + 1
    noise = Distribution.of_residuals(problem, point.coef)
    slopes = point.score(noise.values).slopes
    slope = float(slopes @ noise.shares)
    sharp = slope**2 / float(slopes**2 @ noise.shares)
    return Shift(point.coef, point.score, noise, slope, sharp, point.settled, steps)


@dataclass(frozen=True)
class _Point:
    """A point on the way down the convex loss, by damped Newton steps."""

    problem: Problem
    score: Score
    coef: Array
    damping: float
    exact: bool  # whether steps take the observed Hessian

    @cached_property
    def _scored(self) -> Rows:
        return self.problem.rows.map(lambda chunk: _Scored(chunk, self.score(residuals(chunk, self.coef))))

    @cached_property
    def gradient(self) -> Array:
        """Σ ψ x."""
        return self._scored.reduce(lambda part: part.chunk.X.tdot(times(part.psi.values, part.chunk.mass)))

    @cached_property
    def step(self) -> Array:
        if not self.exact:
            return linalg.solve(self.problem.root, self.gradient)
        hessian = self._scored.reduce(lambda part: part.chunk.X.gram(times(part.psi.slopes, part.chunk.mass)))
        return linalg.solve(linalg.cholesky(hessian + self.damping * self.problem.gram), self.gradient)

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
        return replace(moved, damping=self.damping / 4, exact=True) if remaining > decrement / 2 else moved


class _Scored(NamedTuple):
    chunk: Chunk
    psi: Psi
