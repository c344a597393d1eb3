"""Ridge and lasso penalties, and the Newton step that respects them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array

FLAT = 1e-12  # a curvature below this share of the Hessian's diagonal is only rounding

type Strength = float | Mapping[str, float]  # one for every column but the intercept, or one for each named term


@dataclass(frozen=True)
class Penalty:
    """Σ ½ ridge·w² + lasso·|w|, with one strength for each coefficient, added to the mean loss."""

    ridge: Array
    lasso: Array
    disjoint: Array  # a mask of columns that share no row, so that their block of any Hessian is diagonal

    def part(self, coefficients: Array) -> Penalty:
        return Penalty(self.ridge[coefficients], self.lasso[coefficients], self.disjoint[coefficients])

    def curvature(self, hessian: Array, n: float) -> Array:
        """The Hessian of a summed loss over n rows, with the ridge added."""
        return hessian + np.diag(n * self.ridge)

    def step(self, hessian: Array, score: Array, coef: Array, n: float) -> Array:
        """The step from `coef` to the penalised minimum of the quadratic model of a summed loss."""
        hessian, score = self.curvature(hessian, n), score - n * self.ridge * coef
        if not self.lasso.any():
            return _solve(hessian, score, self.disjoint)
        best = _lasso(hessian, score, coef, n * self.lasso, self.disjoint)
        return np.zeros_like(coef) if _is_tie(hessian, coef, best) else best - coef


def _is_tie(hessian: Array, coef: Array, other: Array) -> bool:
    """Whether two sets of coefficients have the same signs and, up to rounding, the same fitted values.

    A lasso's minimum need not be unique. If half of a factor's levels are above 0 and half below, they can all shift
    against the intercept at no cost, and rounding alone would move them to and fro for ever.
    """
    move = other - coef
    return (
        np.array_equal(np.sign(coef), np.sign(other)) and move @ hessian @ move <= FLAT * hessian.diagonal() @ move**2
    )


def _solve(hessian: Array, right: Array, disjoint: Array) -> Array:
    """The diagonal block is eliminated first, so that only the other columns are factorised."""
    if not disjoint.any():
        return linalg.solve(linalg.cholesky(hessian), right)
    others, diagonal = ~disjoint, np.maximum(hessian.diagonal()[disjoint], 1e-300)
    other_rows, solved = hessian[others], right.copy()
    border = other_rows[:, disjoint]
    if others.any():
        corner = other_rows[:, others] * (1 + FLAT * np.eye(len(other_rows)))  # the subtraction may leave only rounding
        reduced = linalg.cholesky(corner - (border / diagonal) @ border.T)
        solved[others] = linalg.solve(reduced, right[others] - border @ (right[disjoint] / diagonal))
    solved[disjoint] = (right[disjoint] - solved[others] @ border) / diagonal
    return solved


def _lasso(hessian: Array, score: Array, start: Array, strength: Array, disjoint: Array) -> Array:
    """An active-set method: solve exactly for given signs, then add the coefficients whose score passes the penalty."""
    coef, signs = start.copy(), np.sign(start)
    free = strength == 0
    lengths = np.sqrt(np.maximum(hessian.diagonal(), 1e-300))
    for _ in range(20 * len(coef) + 100):
        active = np.flatnonzero(free | (signs != 0))
        pull = (score - hessian @ (coef - start))[active] - (strength * signs)[active]
        some = hessian.take(active, axis=0).take(active, axis=1)
        if active.size and not _advance(coef, signs, active, free, some, pull, _solve(some, pull, disjoint[active])):
            continue
        pull = score - hessian @ (coef - start)
        excess = np.where(free | (signs != 0), 0, np.abs(pull) - strength * (1 + 1e-9)) / lengths
        entering = np.argsort(-excess)[: max(10, len(active) // 2)]
        entering = entering[excess[entering] > 0]
        if not entering.size:
            break
        signs[entering] = np.sign(pull[entering])
    return coef


def _advance(coef: Array, signs: Array, active: Array, free: Array, hessian: Array, pull: Array, step: Array) -> bool:
    """Move the active coefficients in place, but not through 0. True if they reached their minimum."""
    current = coef[active]
    crossing = ~free[active] & (signs[active] * (current + step) < 0)
    if not crossing.any():
        coef[active] += step
        return True
    # Stopping all that cross at 0 is much quicker than one at a time, when it lowers the objective.
    move, leaving = np.where(crossing, -current, step), crossing
    if move @ (pull - hessian @ move / 2) <= 0 or not current[crossing].all():
        reach = np.full(len(step), np.inf)
        reach[crossing] = -current[crossing] / step[crossing]
        move, leaving = reach.min() * step, reach <= reach.min()
    coef[active] += move
    coef[active[leaving]] = signs[active[leaving]] = 0
    return False
