"""Reweighted Newton steps: the one solver behind the plain fit, the default method and Huber's."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from robustlm.families.residuals import Share, keep_all, residuals_at
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows, total
from robustlm.problems.plain import NOISE, Problem
from robustlm.problems.separation import refuse_separation
from robustlm.problems.steps import stepper_for

MAX_ITER = 500

# (residuals, the size below which they are noise) -> (share, the residuals' scale, for the tolerance)
type Weigh = Callable[[Rows, float], tuple[Share, float]]


@dataclass(frozen=True)
class Estimate:
    """What every method returns."""

    coef: Array
    converged: bool = True
    n_iter: int = 0
    share: Share = keep_all
    rows: Rows | None = None  # the rows that `share` expects, if it needs more than the problem's
    scale: float = math.nan  # of the residuals
    inflation: float = 1.0  # its variance over that of the default method
    blocks: int | None = None  # how many a block method dealt
    path: Array | None = None  # a descent's iterates, as the design's coefficients
    remarks: tuple[str, ...] = ()  # what the user should be warned of

    @property
    def counted(self) -> Share:
        """The share of each row's score that counts toward the fitted total, in its own row or shared among all."""
        return self.share


def plain_fit(problem: Problem, max_iter: int = MAX_ITER) -> Estimate:
    """Least squares or maximum likelihood, with the problem's penalty."""
    if problem.family.linear and not problem.penalty:
        return Estimate(problem.start)
    return minimise(problem, max_iter)


def minimise(problem: Problem, max_iter: int, start: Array | None = None, rows: Rows | None = None) -> Estimate:
    """Newton's steps on the loss itself. Under squared loss the start is the answer, and they refine its digits.

    `rows` are the problem's, with other responses.
    """
    start, rows = problem.start if start is None else start, rows or problem.rows
    family, stepper = problem.family, stepper_for(problem, start)
    iteration = problem.iteration(start, accelerate=False)
    exact = family.linear and problem.penalty is not None  # one step solves the quadratic model
    scale = 0.0 if family.linear and not exact else 1.0
    for count in range(1, max_iter + 1):
        coef = iteration.point
        residuals = residuals_at(rows, family, coef)
        squares = 0.0 if scale else residuals.reduce(lambda part: total(part.residual**2, part.chunk.case_weights))
        scale = scale or math.sqrt(squares / problem.n)
        step = stepper(residuals, keep_all, coef)
        refuse_separation(problem, count, step.move, coef)
        done = iteration.advance(step.move, step.decrement, scale, problem.rounding(coef), step.pull) or exact
        if not step.complete:
            iteration.forget()
        elif done:
            return Estimate(iteration.point, True, count)
    return Estimate(iteration.point, False, max_iter)


def solve(problem: Problem, rows: Rows, start: Array, weigh: Weigh, max_iter: int) -> Estimate:
    """Find the root of Σ share · score · x = the penalty's gradient, with shares that follow the residuals."""
    family, stepper = problem.family, stepper_for(problem, start)
    iteration = problem.iteration(start, accelerate=True)
    done, count = False, 0
    while not done and count < max_iter:
        count += 1
        coef = iteration.point
        residuals, rounding = residuals_at(rows, family, coef), problem.rounding(coef)
        share, scale = weigh(residuals, NOISE * rounding)
        step = stepper(residuals, share, coef)
        unit = scale if family.linear else 1.0
        done = iteration.advance(step.move, step.decrement, unit, rounding, step.pull) and step.complete
        if not step.complete:
            iteration.forget()
    return Estimate(iteration.point, done, count, share, rows, scale)
