"""Newton steps, each kind with as little of the Hessian as its problem needs."""

import math
from collections.abc import Callable
from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share, newton_sums, score_sum
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows, times
from robustlm.problems.penalty import Penalty
from robustlm.problems.plain import Problem

NEAR = 5e-3  # after a step that moves η by less than this, in root mean square, a link's curvature has hardly changed
CONVERGING = 0.1  # the last Hessian still serves while each decrement is below this share of the one before


class Step(NamedTuple):
    move: Array
    decrement: float  # moveᵀ H move, which falls as the iteration proceeds
    complete: bool = True  # whether every coefficient that should move took part
    pull: Array | None = None  # H move, which is the score unless there is a penalty


type Stepper = Callable[[Rows, Share, Array], Step]  # from the residuals, their shares and the coefficients


class Newton:
    """The step for all columns at once, with any penalty. A Hessian is kept for as long as it serves.

    Under squared loss the first is XᵀWX, from which the shares usually take little.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.decrement = problem, math.inf
        self.hessian = problem.gram if problem.family.linear and problem.has_gram else None

    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step:
        problem, family, hessian = self.problem, self.problem.family, self.hessian
        if hessian is None:
            score, hessian = residuals.reduce(lambda part: newton_sums(part, family, share(part)))
        else:
            score = residuals.reduce(lambda part: score_sum(part, family, share(part)))
        if problem.penalty is None:
            move, pull = linalg.solve(linalg.cholesky(hessian), score), score
        else:
            move = problem.penalty.step(hessian, score, coef, problem.n)
            pull = hessian @ move + problem.n * problem.ridge * move
        before, self.decrement = self.decrement, float(move @ pull)
        near = family.linear or np.linalg.norm(problem.whiten(move)) < NEAR
        self.hessian = hessian if near and self.decrement < CONVERGING * before else None
        return Step(move, self.decrement, pull=pull)


class WorkingSet:
    """The step of a lasso with many columns. It forms the Hessian of only those whose score has passed the penalty."""

    def __init__(self, problem: Problem, penalty: Penalty, start: Array) -> None:
        self.problem, self.penalty = problem, penalty
        self.columns = np.flatnonzero((start != 0) | (penalty.lasso == 0))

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


def _column_sums(part: Residuals, family: Family, share: Share, columns: Array) -> tuple[Array, Array]:
    chunk, kept = part.chunk, share(part)
    hessian = family.hessian(chunk.X.columns(columns), chunk.y, part.mean, times(chunk.case_weights, kept))
    return score_sum(part, family, kept), hessian
