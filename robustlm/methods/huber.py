"""Huber's M-estimator, as a baseline."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from robustlm.errors import check_number
from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share, residuals_at
from robustlm.inference.sandwich import Loss, Sandwich
from robustlm.inference.usual import ModelBased, UsualRule, usual_rule
from robustlm.methods.base import DefaultFit, Method
from robustlm.numerics.matrix import Array
from robustlm.numerics.quantiles import quantiles
from robustlm.numerics.rows import Rows, total
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate, plain_fit, solve

NORMAL_MAD = 0.6744897501960817


@dataclass(frozen=True)
class Huber(Method):
    """Options of ``"huber"``. On skewed data it does not estimate the mean.

    Parameters
    ----------
    threshold : float
        Where the loss turns linear, in median absolute residuals scaled to the normal.
    max_iter : int
        The most reweighting steps.

    Examples
    --------
    >>> res = robustlm.fit("y ~ 1", {"y": [1, 2, 3, 4, 40] * 200}, method=robustlm.Huber())
    >>> round(float(res.params["Intercept"]), 2)  # the mean is 10
    3.0
    """

    name = "huber"
    title = "Huber's M-estimator"
    baseline = True
    aim = "a centre between the median and the mean"

    threshold: float = 1.345
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("threshold", self.threshold)

    def takes(self, family: Family) -> bool:
        return family.linear

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        # When most responses are 0 the scale tends to 0, and needs a floor in the response's own units.
        smallest = min(problem.rows.reduce(lambda chunk: [np.abs(chunk.y).min(where=chunk.y != 0, initial=1e100)]))
        least = 1e-13 * smallest if smallest < 1e100 else 1e-100

        def weigh(residuals: Rows, noise: float) -> tuple[Share, float]:
            sizes = residuals.map(lambda part: (np.abs(part.residual), part.chunk.case_weights))
            scale = max(quantiles(sizes, [0.5], problem.n)[0] / NORMAL_MAD, least, noise)
            return partial(capped_share, cap=self.threshold * scale), scale

        return solve(problem, problem.rows, plain_fit(problem).coef, weigh, self.max_iter)

    def rule(self, problem: Problem, estimate: Estimate, default: DefaultFit) -> UsualRule:
        """Huber's H1 covariance, the default of statsmodels and MASS."""
        n, d, cap = problem.n, problem.width, self.threshold * estimate.scale

        def sums(part: Residuals) -> Array:
            sizes = np.abs(part.residual)
            return total(np.array([sizes <= cap, np.minimum(sizes, cap) ** 2]), part.chunk.case_weights)

        count, squares = residuals_at(problem.rows, problem.family, estimate.coef).reduce(sums)
        inside = max(count, 1) / n
        dispersion = (1 + d / n * (1 - inside) / inside) ** 2 * squares / (n - d) / inside**2
        sandwich = Sandwich.of(problem, estimate.coef, _HuberLoss(problem.family, cap, inside))
        return usual_rule(sandwich, ModelBased("Huber's H1", dispersion))


@dataclass(frozen=True)
class _HuberLoss(Loss):
    cap: float
    inside: float  # the share of the residuals that are within the cap

    def score(self, part: Residuals) -> Array:
        return part.residual.clip(-self.cap, self.cap) / self.inside


def capped_share(part: Residuals, cap: float) -> Array:
    """What is left of each residual when it is cut off at `cap`."""
    return cap / np.maximum(np.abs(part.residual), cap)
