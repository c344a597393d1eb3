"""Newton steps, each kind with as little of the Hessian as its problem needs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share, newton_sums
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows, times, total
from robustlm.problems.penalty import Penalty
from robustlm.problems.plain import Problem

WHOLE = 0.995  # a row that keeps this share is as good as whole in the Hessian
FEW_OPERATIONS = 1e5  # below this, a Hessian is computed sooner than its trimmed rows are found


class Step(NamedTuple):
    move: Array
    decrement: float  # moveᵀ H move, which falls as the iteration proceeds
    complete: bool = True  # whether every coefficient that should move took part
    pull: Array | None = None  # H move, which is the score unless there is a penalty
    leftover: float = math.inf  # about what share of this move the later ones would add


class Stepper(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step: ...


class Newton(Stepper):
    """The step for all columns at once, with any penalty."""

    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step:
        problem, family, leftover = self.problem, self.problem.family, math.inf
        if family.linear and problem.has_gram and problem.n * problem.width**2 > FEW_OPERATIONS:
            # Under squared loss it is far cheaper to take the few down-weighted rows off XᵀWX than to sum all the rows.
            score, lost, leverage = residuals.reduce(partial(_trimmed_sums, share=share))
            hessian = problem.gram - lost + np.diag(1e-13 * problem.gram.diagonal())  # the ridge covers the rounding
            leftover = abs(problem.width - leverage)  # the steps shrink by about the leverage that the shares take away
        else:
            score, hessian = residuals.reduce(lambda part: newton_sums(part, family, share(part)))
        if problem.penalty is None:
            move, pull = linalg.solve(linalg.cholesky(hessian), score), score
        else:
            move = problem.penalty.step(hessian, score, coef, problem.n)
            pull = hessian @ move + problem.n * problem.ridge * move
        return Step(move, float(move @ pull), pull=pull, leftover=leftover)


class WorkingSet(Stepper):
    """The step of a lasso with many columns. It forms the Hessian of only those whose score has passed the penalty."""

    def __init__(self, problem: Problem, penalty: Penalty, start: Array) -> None:
        super().__init__(problem)
        self.penalty, self.columns = penalty, np.flatnonzero((start != 0) | (penalty.lasso == 0))

    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step:
        problem, columns = self.problem, self.columns
        score, hessian = residuals.reduce(partial(_column_sums, family=problem.family, share=share, columns=columns))
        move = np.zeros(len(coef))
        if columns.size:
            move[columns] = self.penalty.part(columns).step(hessian, score[columns], coef[columns], problem.n)
        excess = (np.abs(score) / problem.n - self.penalty.lasso * (1 + 1e-9)) / problem.lengths
        excess[columns] = 0
        entering = np.argsort(-excess)[: max(30, len(columns))]
        self.columns = np.union1d(columns, entering[excess[entering] > 0])
        return Step(move, float(move[columns] @ hessian @ move[columns]), len(self.columns) == len(columns))


@singledispatch
def stepper_for(problem: Problem, start: Array) -> Stepper:
    """The steps for a problem. A kind of problem that needs others, as absorbed effects do, registers them."""
    penalty = problem.penalty
    # A working set saves the Hessian of dense columns. That of a factor's levels is diagonal, and costs nothing.
    if penalty and not problem.has_gram and penalty.lasso[~penalty.disjoint].any() and problem.family.outputs == 1:
        return WorkingSet(problem, penalty, start)
    return Newton(problem)


def _trimmed_sums(part: Residuals, share: Share) -> tuple[Array, Array | float, float]:
    """The score, what trimming takes from XᵀWX, and the leverage that it leaves, if that is known."""
    chunk, kept = part.chunk, share(part)
    weights = times(chunk.case_weights, kept)
    score = chunk.X.tdot(times(part.score, weights))
    leverage = math.inf if chunk.leverage is None else total(chunk.leverage, weights)
    if kept is None or not (trimmed := (kept < WHOLE).nonzero()[0]).size:
        return score, 0.0, leverage
    some = chunk.take(trimmed)
    return score, some.X.gram(times(1 - kept[trimmed], some.case_weights)), leverage


def _column_sums(part: Residuals, family: Family, share: Share, columns: Array) -> tuple[Array, Array]:
    chunk, weights = part.chunk, times(part.chunk.case_weights, share(part))
    score = family.gradient(chunk.X, times(part.score, weights))
    return score, family.hessian(chunk.X.columns(columns), chunk.y, part.mean, weights)
