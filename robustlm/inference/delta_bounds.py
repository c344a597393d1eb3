"""Estimated δ-bounds: Student's interval, with each end truncated on one side and leaning as skew calls for.

Cutting an effect that pushes the estimate up can only lower the lower bound, so it costs that end no validity.
For the end on side s, with effects φ signed by s, and κ = (2z² + 1)/6:

    τ solves  Σ_{φ<0} min(φ², τ²) + Σ_{φ≥0} φ² = z² τ²,     k = min(1, τ/|φ|) where φ < 0
    reach = s Σ k · score  +  t √(Σ (kφ)² + what is borrowed)  +  κ (own skew + pooled skew)
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy

from robustlm.core.links import Link
from robustlm.core.matrix import Array
from robustlm.core.roots import rising_root
from robustlm.inference.bounds import Bounds, quantile, ratio, tail
from robustlm.inference.moments import SELF_SUFFICIENT, Largest, Rest

SIDES = np.array([[-1.0], [1.0]])  # results for the two ends run along the first axis
PRIOR_UNITS = 10  # the pooled variance counts as this many units


def borrowing(variance: Array, pooled: Array | float, informing: Array) -> Array:
    """A variance that few units inform leans on the pooled one. It never borrows a smaller one."""
    share = PRIOR_UNITS / (informing + PRIOR_UNITS) * np.maximum(1 - informing / SELF_SUFFICIENT, 0)
    return variance + share * np.maximum(pooled - variance, 0)


def _over_units(terms: Array) -> Array:
    return np.add.reduce(terms, axis=-2)


@dataclass(frozen=True)
class DeltaBounds(Bounds):
    """Effects are in multiples of `unit`. ε is a line's capped error, and q its part in the model-based variance."""

    kind: ClassVar[str] = "estimated"

    centre: Array  # the default method's estimate, at which the effects were taken
    unit: Array
    rest: Array  # (contrasts, the fields of Rest)
    largest: Array  # (contrasts, the fields of Largest, units)
    informing: Array  # how many units really inform the contrast
    pooled_second: Array  # mean ε² Σ q²
    pooled_third: Array  # mean ε³ Σ q³
    per_second: Array  # what each of those gains for each unit of Σ ε² and Σ ε³
    per_third: Array
    widening: Array | float  # of the variance, for dependence that the units leave out
    df: Array | float
    link: Link  # of the scale that the contrasts are on
    span: Array  # by which the link tempers a long reach

    def interval(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self.centre + SIDES * self._reach(-scipy.special.ndtri(alpha / 2), quantile(self.df, alpha))
        return np.minimum(lower, self.estimate), np.maximum(upper, self.estimate)

    def pvalues(self, null: Array | float = 0.0) -> Array:
        above, gap = null > self.centre, np.abs(null - self.centre)

        def excess(t: Array) -> Array:
            z = -scipy.special.ndtri(np.maximum(scipy.special.stdtr(self.df, -t), 1e-300))
            lower, upper = self._reach(z, t)
            return ratio(np.where(above, upper, lower) - gap, self.se)

        t = rising_root(excess, ratio(gap, self.se))
        between = np.sign(null - self.centre) * np.sign(null - self.estimate) <= 0
        return np.where(between, 1.0, tail(t, self.df))

    @cached_property
    def _largest(self) -> Largest:
        """Each field as (units, contrasts), so that a sum over the few units is quick."""
        return Largest(*np.ascontiguousarray(self.largest.transpose(1, 2, 0)))

    @cached_property
    def _opposing(self) -> Array:
        """The size of each effect that works against an end, as (ends, units, contrasts)."""
        return np.maximum(-SIDES[..., None] * self._largest.effect, 0)

    def _threshold(self, z: Array) -> Array:
        """τ. Cutting the effects that pass it lowers it, until no more do."""
        counts, rest, allowed = self._largest.counts, Rest(*self.rest.T).second, z * z
        squares, cut = counts * self._largest.effect**2, np.zeros(self._opposing.shape, bool)
        room, whole = allowed, _over_units(squares)
        while True:
            tau = np.sqrt(np.maximum((rest + whole) / np.maximum(room, 1e-10), 1e-300))[..., None, :]
            if not np.count_nonzero(passing := (self._opposing > tau) > cut):
                return tau
            cut |= passing
            room, whole = allowed - _over_units(counts * cut), _over_units(squares * ~cut)

    def _reach(self, z: Array, t: Array) -> Array:
        """How far each end lies from the centre."""
        rest, largest, opposing, tau = Rest(*self.rest.T), self._largest, self._opposing, self._threshold(z)
        kept = tau / np.maximum(opposing, tau)
        effect, pooled = kept * largest.effect, tau / np.maximum(np.abs(largest.capped) * (opposing > 0), tau)
        squares, pooled_squares = effect * effect * largest.counts, pooled * pooled
        score, second, third, lost_second, lost_third = map(
            _over_units,
            (
                kept * (largest.counts * largest.score),
                squares,
                squares * effect,
                (1 - pooled_squares) * (largest.counts * largest.second),
                (1 - pooled_squares * pooled) * (largest.counts * largest.third),
            ),
        )
        variance = np.maximum(rest.second + second, 1e-300)
        pooled_variance = np.maximum(self.pooled_second - self.per_second * lost_second, 1e-9 * self.pooled_second)
        own_skew = np.maximum(SIDES * (rest.third + third), 0) / variance
        pooled_skew = np.maximum(SIDES * (self.pooled_third - self.per_third * lost_third), 0) / (
            pooled_variance + 1e-300
        )
        half = t * np.sqrt(self.widening * borrowing(variance, pooled_variance, self.informing))
        reach = SIDES * (rest.score + score) + half + (2 * z * z + 1) / 6 * (own_skew + pooled_skew)
        return self.link.temper(self.unit * np.maximum(reach, 0), self.unit * np.minimum(*half), self.span)
