"""Which variance and which kind of bound a fit reports."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.quantiles import quantiles
from robustlm.core.rows import collect, times, total
from robustlm.core.solver import Estimate, residuals_at
from robustlm.inference.bounds import DeltaBounds, NormalBounds, borrowed_se, borrowed_share
from robustlm.inference.certified import Certificate
from robustlm.inference.sandwich import Covariance, Moments, Sandwich


@dataclass
class NormalRule:
    """A baseline's usual errors: a sandwich times a small-sample `factor`, or its model-based part alone."""

    problem: Problem
    coef: Array
    sandwich: Sandwich
    label: str
    factor: float = 1.0
    pooled: bool = False

    def bounds(self, contrasts: Array, moments: Moments) -> NormalBounds:
        variance = moments.pooled if self.pooled else moments.variance
        return NormalBounds(contrasts @ self.coef, np.sqrt(self.factor * variance))

    @cached_property
    def covariance(self) -> Covariance:
        found = self.sandwich.covariance()
        variances = np.full(len(self.coef), found.dispersion) if self.pooled else found.variances
        return replace(found, variances=self.factor * variances)

    def covariance_of(self, contrasts: Array, moments: Moments) -> Array:
        along = contrasts @ self.covariance.axes
        return (along * self.covariance.variances) @ along.T


class DeltaRule(NormalRule):
    """The default method's δ-bounds, which every method that aims at the mean reports."""

    def __init__(self, problem: Problem, estimate: Estimate, default: Estimate) -> None:
        clusters = problem.census.clusters
        super().__init__(
            problem, estimate.coef, Sandwich(problem, default.coef, leave_out=True), "CR3" if clusters else "HC3"
        )
        self.default, self.inflation = default, estimate.inflation
        self.df = float(clusters - 1 if clusters else problem.n - problem.width)

    def bounds(self, contrasts: Array, moments: Moments) -> NormalBounds:
        spread = borrowed_se(moments.variance, moments.pooled, moments.informing)
        own, centre, plain = np.array([self.coef, self.default.coef, self.default.plain]) @ contrasts.T
        return DeltaBounds(own, spread * math.sqrt(self.inflation), centre, plain, spread, moments.skew, self.df)

    def covariance_of(self, contrasts: Array, moments: Moments) -> Array:
        """Mixed with the pooled covariance so that the diagonal is the squared standard errors."""
        share = borrowed_share(moments.variance, moments.pooled, moments.informing)
        own, pooled = np.sqrt(1 - share), (contrasts @ self.covariance.axes) * np.sqrt(share)[:, None]
        mixed = super().covariance_of(contrasts, moments) * np.outer(own, own)
        return self.inflation * (mixed + self.covariance.dispersion * pooled @ pooled.T)


def certify(bounds: NormalBounds, contrasts: Array, certificate: Certificate | None) -> NormalBounds:
    return bounds if certificate is None else certificate.bounds(contrasts, bounds.estimate, bounds.se)


def _usual(
    problem: Problem, coef: Array, sandwich: Sandwich, label: str, factor: float = 1.0, pooled: bool = False
) -> NormalRule:
    """With clusters every baseline reports CR1, and with weights a sandwich."""
    n, clusters = problem.n, problem.census.clusters
    if clusters:
        return NormalRule(problem, coef, sandwich, "CR1", clusters / (clusters - 1) * (n - 1) / max(n - len(coef), 1))
    if pooled and problem.census.weighted:
        return NormalRule(problem, coef, sandwich, "sandwich")
    return NormalRule(problem, coef, sandwich, label, factor, pooled)


def plain_rule(problem: Problem, estimate: Estimate) -> NormalRule:
    leave_out = problem.family.linear and not problem.census.clusters
    return _usual(
        problem, estimate.coef, Sandwich(problem, estimate.coef, leave_out), "HC3" if leave_out else "sandwich"
    )


def huber_rule(problem: Problem, estimate: Estimate) -> NormalRule:
    """Huber's H1 covariance, the default of statsmodels and MASS."""
    n, d, cap = problem.n, problem.width, estimate.details["cap"]
    residuals = residuals_at(problem.rows, problem.family, estimate.coef)
    inside = max(residuals.reduce(lambda part: total(np.abs(part.residual) <= cap, part.chunk.mass)), 1) / n
    sandwich = Sandwich(problem, estimate.coef, False, lambda residual: np.clip(residual, -cap, cap) / inside)
    return _usual(
        problem, estimate.coef, sandwich, "Huber's H1", (1 + d / n * (1 - inside) / inside) ** 2 * n / (n - d), True
    )


def median_rule(problem: Problem, estimate: Estimate) -> NormalRule:
    """Errors from the residuals' density at 0: an Epanechnikov kernel at Hall and Sheather's bandwidth."""
    n = problem.n
    parts = residuals_at(problem.rows, problem.family, estimate.coef)
    low, high = quantiles(parts.map(lambda part: (part.residual, part.chunk.mass)), [0.25, 0.75], n)
    residual, y = collect(parts, lambda part: np.array([part.residual, part.chunk.y]))
    mass = collect(parts, lambda part: times(np.ones(len(part.residual)), part.chunk.mass))
    y_sd = math.sqrt(mass @ (y - problem.census.y_sum / n) ** 2 / n)
    # The rule at the median is n^(-1/3) z^(2/3) (1.5 φ(0)²)^(1/3); on under 8 rows it would pass 1/2.
    reach = min((scipy.special.ndtri(0.975) ** 2 * 0.75 / math.pi / n) ** (1 / 3), 0.499)
    width = max(min(y_sd, (high - low) / 1.34) * 2 * scipy.special.ndtri(0.5 + reach), 1e-6 * estimate.scale)
    density = max(0.75 * mass @ (1 - np.minimum(np.abs(residual) / width, 1) ** 2), 0.75) / (n * width)
    # The rows that the fit passes through have no sign, which matters only when they are summed by cluster.
    zero = 1e-5 * estimate.scale if problem.census.clusters else -1.0
    sandwich = Sandwich(problem, estimate.coef, False, lambda r: np.copysign(0.5 / density, r) * (np.abs(r) > zero))
    return _usual(problem, estimate.coef, sandwich, "kernel density")


BASELINE_RULES = {"ols": plain_rule, "huber": huber_rule, "lad": median_rule}


def excess_risk_bound(rule: DeltaRule) -> float:
    """(√tr V + √(2L·λmax V))² / n for the whitened row gradients' covariance V, plus the way to the default fit."""
    problem, variances = rule.problem, rule.covariance.variances
    away = np.linalg.norm(rule.sandwich.root @ (rule.coef - rule.default.coef))
    return (
        float(math.sqrt(variances.sum()) + math.sqrt(-2 * math.log(problem.delta) * variances.max()) + away) ** 2
        / problem.n
    )
