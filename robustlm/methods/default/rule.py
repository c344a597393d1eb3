"""The one rule behind all estimated bounds: those of coefficients, contrasts, effects and predictions.

Everything that it needs is a linear or a quadratic form in the contrast, so it keeps only vectors and matrices. A
quadratic form is held as a root R, and its value is |R c|². Below, H is the Hessian and q² = curvature · (cᵀH⁻¹x)² is a
row's part in the model-based variance of the contrast c. A unit is a row or a cluster, and a cluster's q² is the sum of
its rows'.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy

from robustlm.inference.bounds import normal_deviate, ratio
from robustlm.inference.covariance import Covariance, squared_lengths
from robustlm.inference.rule import Rule, Tangent
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.methods.default.constants import FREEDOM_PER_UNIT, JOINT_POOLING, PRIOR_UNITS, SELF_SUFFICIENT_UNITS
from robustlm.numerics.matrix import Array, Matrix

# From contrasts to √Σ q⁴ over the units, which takes a pass over the rows.
type Concentration = Callable[[Matrix], Array]


@dataclass(frozen=True, kw_only=True)
class DeltaRule(Rule):
    """`covariance` is that of the method's estimate, and `model` that of independent rows with the average noise."""

    kind: ClassVar[str] = "estimated"
    linear_parts: ClassVar[tuple[str, ...]] = ("to_centre", "to_plain", "tail")
    quadratic_parts: ClassVar[tuple[str, ...]] = ("model", "pooled", "self_fitted", "leveraged")
    covariances: ClassVar[tuple[str, ...]] = ("covariance", "centre_covariance", "plain_covariance")

    to_centre: Array  # from the method's coefficients to the default's, so it is 0 for the default itself
    to_plain: Array  # from the default's coefficients to the plain fit's
    tail: Array  # what the loads would add to the coefficients if the caps were lower
    plain_covariance: Covariance
    pooled: Array  # the root of `model`, with the average correlation within clusters
    self_fitted: Array  # the root of the part of `model` along which a unit fits itself
    leveraged: Array  # the root of `model`, with each unit's part multiplied by its leverage
    centre_covariance: Covariance | None = None  # of the default fit, where that is not the method's own
    concentration: Concentration | None = None

    def bounds(self, estimand: Tangent, plain: Tangent | None = None, informing: Array | None = None) -> DeltaBounds:
        """`plain` is a curved estimand at the plain fit, and `informing` replaces the count of informing units."""
        value, contrasts = estimand
        to_centre, to_plain, tail = contrasts.dot(np.array([self.to_centre, self.to_plain, self.tail]))
        informing = self.informing(contrasts) if informing is None else informing
        pooled = squared_lengths(self.pooled, contrasts)
        se = centre_se = np.sqrt(borrowing(self.covariance.variances(contrasts), pooled, informing))
        if self.centre_covariance is not None:
            centre_se = np.sqrt(borrowing(self.centre_covariance.variances(contrasts), pooled, informing))
        curving = 1.0 if plain is None else self._curving(value + to_centre, plain)
        plain = plain or Tangent(value + to_centre + to_plain, contrasts)
        return DeltaBounds(
            estimate=value,
            se=se,
            centre=value + to_centre,
            centre_se=centre_se,
            plain=plain.value,
            plain_se=np.sqrt(self.plain_covariance.variances(plain.gradient)),
            tail=tail,
            df=self._degrees_of_freedom(contrasts, informing),
            curving=curving,
        )

    def _curving(self, centre: Array, plain: Tangent) -> Array:
        """The gap between the two fits along the tangent at the plain fit, over the true gap.

        An extreme row with the share r of a total has the effect r on the mean, relative to the plain one. The change
        that the sandwich gives it is at most r / (1 − r/2), which is never more than twice that.
        """
        return np.clip(ratio(np.abs(plain.gradient.dot(self.to_plain[None])[0]), np.abs(plain.value - centre)), 1, 2)

    def informing(self, contrasts: Matrix) -> Array:
        """How many units really inform each contrast: ν = (Σ q²)² / Σ q⁴.

        No unit's q² is more than its leverage times the whole, which gives a lower limit for ν without the rows. That
        limit errs wide, and it is used as it is where it already shows that the contrast needs no help.
        """
        model = self._model_variances(contrasts)
        informing = model / np.maximum(squared_lengths(self.leveraged, contrasts), model / self.units)
        few = np.flatnonzero(informing < SELF_SUFFICIENT_UNITS)
        if few.size and self.concentration is not None:
            exact = (model[few] / np.maximum(self.concentration(contrasts.take(few)), 1e-300)) ** 2
            informing[few] = np.clip(exact, informing[few], SELF_SUFFICIENT_UNITS)
        return np.maximum(informing, 1)

    def _degrees_of_freedom(self, contrasts: Matrix, informing: Array) -> Array:
        """Rows get FREEDOM_PER_UNIT for each one that informs the contrast.

        So do clusters, less one. But the pooled variance says little about a cluster's own noise, so two informing
        clusters get 1 degree of freedom and three get 4. Where a cluster fits itself, the variance that stands in for
        it was learned from all the clusters, and so they all count.
        """
        if not self.dependent:
            return np.minimum(FREEDOM_PER_UNIT * informing, self.df)
        self_fitted = np.minimum(squared_lengths(self.self_fitted, contrasts) / self._model_variances(contrasts), 1)
        others = (1 - self_fitted) * informing + self_fitted * self.units - 1
        return np.clip(others * np.minimum(others, FREEDOM_PER_UNIT), 1, self.df)

    def _model_variances(self, contrasts: Matrix) -> Array:
        return squared_lengths(self.model, contrasts) + 1e-300

    def chi_squared(self, uncorrelated: Tangent) -> tuple[float, float]:
        """The sum of the squared normal deviates of the bounds' p-values. One contrast keeps its own p-value.

        Among several contrasts, some have a small variance by chance, so two factors shrink each square. The first
        moves such a variance toward the pooled one. The second is the root of Hotelling's factor, for few clusters.
        Both grow in with the number of contrasts.
        """
        bounds, q = self.bounds(uncorrelated), len(uncorrelated.value)
        shrinking = (
            np.minimum(ratio(bounds.se**2, squared_lengths(self.pooled, uncorrelated.gradient)), 1) ** JOINT_POOLING
        )
        if self.dependent:
            shrinking *= math.sqrt(1 - (q - 1) / self.df)
        statistic = float(normal_deviate(bounds.pvalues()) ** 2 @ shrinking ** ((1 - 1 / q) ** 2))
        return statistic, float(scipy.special.chdtrc(q, statistic))

    def can_test(self, contrasts: Array) -> bool:
        """A variance can stand in for one contrast that no cluster sees, but not for a factor of the clusters."""
        if not self.dependent or len(contrasts) == 1:
            return True
        self_fitted = np.linalg.matrix_rank(self.self_fitted @ contrasts.T, 1 - 1e-6) if len(self.self_fitted) else 0
        return len(contrasts) <= self.df and self_fitted < 2

    def spread_of(self, contrasts: Array) -> Array:
        """With two-way clusters this is V₁ + V₂, which is never negative."""
        return self.covariance.of(contrasts, signs=(1, 1))

    def covariance_of(self, contrasts: Array, se: Array) -> Array:
        """What a standard error has borrowed is added with the correlations of the pooled covariance."""
        own, pooled = self.spread_of(contrasts), contrasts @ self.pooled.T
        spread = np.sqrt(own.diagonal())
        kept, borrowed = np.minimum(se / np.maximum(spread, 1e-300), 1), np.maximum(se - spread, 0) * (se + spread)
        pooled *= (np.sqrt(borrowed) / np.maximum(np.linalg.norm(pooled, axis=1), 1e-300))[:, None]
        return own * np.outer(kept, kept) + pooled @ pooled.T

    def mapped(self, matrix: Array) -> Self:
        inner = self.concentration
        outer = inner and (lambda contrasts: inner(Matrix(contrasts.dot(matrix.T))))
        return replace(super().mapped(matrix), concentration=outer)

    def __add__(self, other: Self) -> Self:
        """By Minkowski's inequality, adding the parts' concentrations errs wide."""
        if self.centre_covariance or other.centre_covariance:
            self, other = (
                replace(each, centre_covariance=each.centre_covariance or each.covariance) for each in (self, other)
            )
        first, second = self.concentration, other.concentration
        both = first and second and (lambda contrasts: first(contrasts) + second(contrasts))
        return replace(Rule.__add__(self, other), concentration=both)

    def for_estimate(self, to_centre: Array, covariance: Covariance) -> Self:
        """The default's rule, as it is reported for another estimate with its own covariance."""
        centre = None if covariance is self.covariance else self.covariance
        return replace(self, to_centre=to_centre, covariance=covariance, centre_covariance=centre)

    def without_rows(self) -> Self:
        return replace(super().without_rows(), concentration=None)


def borrowing(variance: Array, pooled: Array, informing: Array) -> Array:
    """A variance that few units inform moves toward the pooled one, if that is larger."""
    share = PRIOR_UNITS / (informing + PRIOR_UNITS) * np.maximum(1 - informing / SELF_SUFFICIENT_UNITS, 0)
    return variance + share * np.maximum(pooled - variance, 0)
