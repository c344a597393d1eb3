"""Brownlees, Joly and Lugosi's estimator: minimise Catoni's robust mean of the losses."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.families.residuals import evaluate, newton_sums, score_sum
from robustlm.methods.base import DefaultFit, Method
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import MemoryRows, gather, times, total
from robustlm.numerics.smoothing import catoni_phi, catoni_slope
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate, plain_fit


@dataclass(frozen=True)
class RobustLoss(Method):
    """Options of ``"bjl"``, Brownlees, Joly and Lugosi's minimiser of a robust mean of the losses.

    The objective is not convex; this is the local minimum that descent from the plain fit reaches.

    Parameters
    ----------
    max_iter : int
        The most quasi-Newton steps.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> robustlm.fit("meddol ~ xage", df, method=robustlm.RobustLoss(max_iter=100)).converged
    True
    """

    name = "bjl"
    title = "robust mean of the losses"
    penalties = ("ridge",)
    partitioned = False

    max_iter: int = MAX_ITER

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        plain = plain_fit(problem)
        risk = _Risk(problem, plain.coef)
        if not risk.alpha:
            return plain
        options = {"maxiter": self.max_iter, "gtol": 1e-8, "ftol": 0}
        found = scipy.optimize.minimize(risk, np.zeros(len(plain.coef)), jac=True, method="L-BFGS-B", options=options)
        shares = risk.shares(risk.coef(found.x))
        # The line search may give up at the rounding level, before the gradient is as small as was asked.
        converged = bool(np.abs(found.jac).max() < (1e-5 if found.nit < self.max_iter else 1e-8))
        return Estimate(risk.coef(found.x), converged, found.nit, lambda part: shares, MemoryRows([risk.rows]))


class _Risk:
    """The objective and its gradient, in coordinates that make it near a unit quadratic at the start."""

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.rows, self.start = problem, gather(problem.rows), start
        losses, counts = self.losses(start), self.rows.counts
        self.unit = self.level = total(losses, counts) / problem.n
        variance = total((losses - self.level) ** 2, counts) / problem.n
        exact = math.sqrt(variance) <= (problem.noise(start)) ** 2 + 1e-12 * self.level
        self.alpha = 0.0 if exact else math.sqrt(2 / (problem.n * variance))
        hessian = newton_sums(evaluate(self.rows, problem.family, start), problem.family)[1] / problem.n
        self.axes = linalg.invert_root(linalg.cholesky(hessian + np.diag(problem.ridge))) * math.sqrt(max(self.unit, 0))

    def coef(self, point: Array) -> Array:
        return self.start + self.axes @ point

    def losses(self, coef: Array) -> Array:
        family = self.problem.family
        return times(family.loss(self.rows.y, family.predictor(self.rows, coef)), self.rows.weights)

    def shares(self, coef: Array) -> Array:
        """Set `level` to the root of Σ φ(α(loss − level)), by bracketed Newton steps, and return φ′ there."""
        losses, counts = self.losses(coef), self.rows.counts
        low, high = losses.min(), losses.max()
        for _ in range(200):
            scaled = self.alpha * (losses - self.level)
            slopes = catoni_slope(scaled)
            step = total(catoni_phi(scaled), counts) / (self.alpha * total(slopes, counts))
            low, high = (max(low, self.level), high) if step > 0 else (low, min(high, self.level))
            self.level = self.level + step if low <= self.level + step <= high else (low + high) / 2
            if abs(step) <= 1e-9 * self.level:
                break
        return slopes

    def __call__(self, point: Array) -> tuple[float, Array]:
        coef, family, rows = self.coef(point), self.problem.family, self.rows
        shares = self.shares(coef)
        score = score_sum(evaluate(rows, family, coef), family, shares)
        gradient = self.problem.ridge * coef - score / total(shares, rows.counts)
        return (self.level + self.problem.ridge @ coef**2 / 2) / self.unit, gradient @ self.axes / self.unit
