"""What absorbed effects take from the residuals. Those that are nested in the clusters take nothing from their sums."""

from __future__ import annotations

import math

import numpy as np

from robustlm.core.absorbed.within import WithinProblem
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.residuals import Residuals, Share, residuals_at
from robustlm.core.rows import times, total

FEW = 0.002  # effects for each row, below which they take too little to measure
MOST_LEVERAGE = 0.999


def _crossing(problem: Problem, *clusterings: Array) -> list[int]:
    if not isinstance(problem, WithinProblem):
        return []
    factors = problem.equations.factors
    return [f for f in range(len(factors.sizes)) if not any(factors.nested(f, codes) for codes in clusterings)]


def spent(problem: Problem, *clusterings: Array) -> int:
    """The degrees of freedom that they cost, counted as fixest does."""
    if not (sizes := problem.sample.absorbed):
        return 0
    return min(1 + sum(sizes[f] - 1 for f in _crossing(problem, *clusterings)), int(problem.n) - problem.width - 1)


def inflation(problem: Problem, coef: Array, share: Share, *clusterings: Array) -> float:
    """Of the errors: 1/√(1 − leverage) of the effects, averaged by each row's part in the slopes' variance.

    That is exact for groups of two, where leaving a row out would double the variance.
    """
    factors = _crossing(problem, *clusterings)
    if not isinstance(problem, WithinProblem) or sum(problem.sample.absorbed[f] for f in factors) < FEW * problem.n:
        return 1.0
    inverse = problem.whitener @ problem.whitener.T

    def sums(part: Residuals) -> Array:
        squares = times(part.score, times(share(part), part.chunk.weights)) ** 2 * part.chunk.X.quadratic(inverse)
        free = 1 - np.minimum(problem.effects_leverage(part, factors), MOST_LEVERAGE)
        return total(np.array([squares / free, squares]), part.chunk.counts)

    corrected, plain = residuals_at(problem.rows, problem.family, coef).reduce(sums)
    return math.sqrt(corrected / plain) if plain else 1.0
