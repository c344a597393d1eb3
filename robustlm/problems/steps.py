"""Newton steps, each kind with as little of the Hessian as its problem needs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share, keep_all, newton_sums
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows, times, total
from robustlm.problems.penalised import PenalisedProblem, WideProblem
from robustlm.problems.plain import Problem

WHOLE = 0.995  # a row that keeps this share is as good as whole in the Hessian
FEW_OPERATIONS = 1e5  # below this, a Hessian is computed sooner than its trimmed rows are found
QUICK = 100  # the Hessian is kept for as long as each decrement is so many times less than the last


Solve = Callable[[Array, Array], tuple[Array, Array]]  # (score, coefficients) -> (move, H move)


class Step(NamedTuple):
    move: Array
    decrement: float  # moveᵀ H move, which falls as the iteration proceeds
    complete: bool = True  # whether every coefficient that should move took part
    pull: Array | None = None  # H move
    leftover: float = math.inf  # about what share of this move the later ones would add


class Sums(NamedTuple):
    score: Array
    hessian: Array
    lost: float = math.inf  # the leverage that trimming takes, which is about the rate at which the steps shrink


class Stepper(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.large = problem, problem.n * problem.width**2 > FEW_OPERATIONS

    @abstractmethod
    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step: ...

    def forget(self) -> None:  # noqa: B027 - most keep nothing
        """The last step was long, so what was kept from before it is stale."""

    def sums(self, residuals: Rows, share: Share) -> Sums:
        """Under squared loss it is cheaper to take the few trimmed rows off XᵀX."""
        problem = self.problem
        if not (problem.family.linear and self.large) or isinstance(problem, WideProblem):
            return Sums(*residuals.reduce(partial(_sums, family=problem.family, share=share)))
        score, trimmed, leverage = residuals.reduce(partial(_trimmed_sums, share=share))
        hessian = problem.gram - trimmed
        hessian.flat[:: len(hessian) + 1] += 1e-13 * problem.gram.diagonal()  # the subtraction's rounding
        return Sums(score, hessian, abs(problem.width - leverage))


class Newton(Stepper):
    """The Hessian costs more than all the rest of a step, so near the answer it is kept.

    A plain fit makes it anew, to double its digits in each step. Reweighted steps could not do that anyway.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.kept: Solve | None = None
        self.decrement = math.inf

    def __call__(self, residuals: Rows, share: Share, coef: Array) -> Step:
        if (solve := self.kept) is None:
            score, hessian, lost = self.sums(residuals, share)
            solve = self.solver(hessian)
        else:
            score, lost = residuals.reduce(partial(_score, family=self.problem.family, share=share)), math.inf
        move, pull = solve(score, coef)
        last, self.decrement = self.decrement, float(np.dot(move, pull))
        self.kept = solve if share is not keep_all and QUICK * self.decrement < last else None
        return Step(move, self.decrement, pull=pull, leftover=lost)

    def forget(self) -> None:
        self.kept = None

    def solver(self, hessian: Array) -> Solve:
        root = linalg.cholesky(hessian)
        return lambda score, coef: (linalg.solve(root, score), score)


class Penalised(Newton):
    problem: PenalisedProblem

    def solver(self, hessian: Array) -> Solve:
        penalty, n = self.problem.penalty, self.problem.n

        def solve(score: Array, coef: Array) -> tuple[Array, Array]:
            move = penalty.step(hessian, score, coef, n)
            return move, hessian @ move + n * penalty.ridge * move

        return solve


class WorkingSet(Stepper):
    """A wide lasso, on the columns that have asked to enter."""

    def __init__(self, problem: PenalisedProblem, start: Array) -> None:
        super().__init__(problem)
        self.penalty = problem.penalty
        self.columns = np.flatnonzero((start != 0) | (self.penalty.lasso == 0))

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
    """Each kind of problem registers its own."""
    return Newton(problem)


@stepper_for.register
def _(problem: PenalisedProblem, start: Array) -> Stepper:
    """A working set spares the Hessian of dense columns. That of a factor's levels costs nothing."""
    entering = np.delete(problem.penalty.lasso, problem.penalty.disjoint).any()
    if isinstance(problem, WideProblem) and entering and problem.family.outputs == 1:
        return WorkingSet(problem, start)
    return Penalised(problem)


def _score(part: Residuals, family: Family, share: Share) -> Array:
    return family.gradient(part.chunk.X, times(part.score, times(part.chunk.case_weights, share(part))))


def _sums(part: Residuals, family: Family, share: Share) -> tuple[Array, Array]:
    return newton_sums(part, family, share(part))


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
