"""Least absolute deviations, as a baseline."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, residuals_at
from robustlm.inference.sandwich import Loss, Sandwich
from robustlm.inference.usual import UsualRule, usual_rule
from robustlm.methods.base import DefaultFit, Method
from robustlm.methods.huber import capped_share
from robustlm.methods.lad.interior import least_absolute
from robustlm.numerics.matrix import Array
from robustlm.numerics.quantiles import quantiles
from robustlm.numerics.rows import collect, filled, gather
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate


@dataclass(frozen=True)
class LeastAbsolute(Method):
    """Options of ``"lad"``: median regression, solved exactly. It does not estimate the mean.

    Parameters
    ----------
    max_iter : int
        The most interior-point steps.

    Examples
    --------
    >>> res = robustlm.fit("y ~ 1", {"y": [1, 2, 3, 4, 40]}, method=robustlm.LeastAbsolute())
    >>> round(float(res.params["Intercept"]), 6)
    3.0
    """

    name = "lad"
    title = "least absolute deviations"
    penalties = ()
    partitioned = False
    baseline = True
    aim = "the median"

    max_iter: int = 200

    def takes(self, family: Family) -> bool:
        return family.linear

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        rows = gather(problem.rows)
        y = rows.y_less_offset
        noise = max(1e-15 * float(np.median(np.abs(y))), 1e-100)
        weights = filled(rows.case_weights, len(y))
        coef, converged, steps = least_absolute(rows.X, y, weights, problem.start, noise, self.max_iter)
        # Every row pulls equally hard; one with the median residual counts as kept whole.
        typical = max(float(np.median(np.abs(y - rows.X.dot(coef)))), problem.noise(coef), noise)
        return Estimate(coef, converged, steps, partial(capped_share, cap=typical), scale=typical)

    def rule(self, problem: Problem, estimate: Estimate, default: DefaultFit) -> UsualRule:
        """The standard errors are those of statsmodels, with its Student quantile."""
        density = _density_at_zero(problem, estimate)
        # The rows that the fit passes through have no sign, which matters only when they are summed by group.
        grouped = problem.overview.clusters or problem.sample.groupings
        zero = max(1e-5 * estimate.scale, problem.noise(estimate.coef)) if grouped else -1.0
        sandwich = Sandwich.of(problem, estimate.coef, _AbsoluteLoss(problem.family, density, zero))
        return usual_rule(sandwich, df=problem.n - problem.width)


@dataclass(frozen=True)
class _AbsoluteLoss(Loss):
    density: float  # of the residuals, at 0
    zero: float  # a residual no larger than this has no sign

    def score(self, part: Residuals) -> Array:
        return np.copysign(0.5 / self.density, part.residual) * (np.abs(part.residual) > self.zero)


def _density_at_zero(problem: Problem, estimate: Estimate) -> float:
    """The residuals' density at 0, by an Epanechnikov kernel at Hall and Sheather's bandwidth."""
    n, parts = problem.n, residuals_at(problem.rows, problem.family, estimate.coef)
    low, high = quantiles(parts.map(lambda part: (part.residual, part.chunk.case_weights)), [0.25, 0.75], n)
    residual, y, weights = collect(
        parts, lambda part: np.array([part.residual, part.chunk.y, filled(part.chunk.case_weights, len(part.residual))])
    )
    y_sd = math.sqrt(weights @ (y - problem.overview.y_sum / n) ** 2 / n)
    # Ties can fill the quartiles. The kernel must then reach toward the other values, or rounding looks significant.
    tied = (
        high - low < 1e-6 * math.sqrt(weights @ residual**2 / n) and weights @ (np.abs(residual) < 1e-6 * y_sd) > n / 2
    )
    spread = min(y_sd, math.sqrt(weights @ residual**2 / n) if tied else (high - low) / 1.34)
    # The rule at the median is n^(-1/3) z^(2/3) (1.5 φ(0)²)^(1/3); on under 8 rows it would pass 1/2.
    reach = min((scipy.special.ndtri(0.975) ** 2 * 0.75 / math.pi / n) ** (1 / 3), 0.499)
    width = max(spread * 2 * scipy.special.ndtri(0.5 + reach), 1e-6 * estimate.scale)
    return max(0.75 * weights @ (1 - np.minimum(np.abs(residual) / width, 1) ** 2), 0.75) / (n * width)
