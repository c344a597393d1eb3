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
from robustlm.inference.cuts import SIDES, Cuts
from robustlm.inference.moments import SELF_SUFFICIENT

PRIOR_UNITS = 10  # the pooled variance counts as this many units


def borrowing(variance: Array, pooled: Array | float, informing: Array) -> Array:
    """A variance that few units inform leans on the pooled one. It never borrows a smaller one."""
    share = PRIOR_UNITS / (informing + PRIOR_UNITS) * np.maximum(1 - informing / SELF_SUFFICIENT, 0)
    return variance + share * np.maximum(pooled - variance, 0)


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
    def _cuts(self) -> Cuts:
        return Cuts(self.rest, self.largest)

    def _reach(self, z: Array, t: Array) -> Array:
        """How far each end lies from the centre."""
        score, second, third, lost_second, lost_third = self._cuts.sums(z)
        variance = np.maximum(second, 1e-300)
        pooled_variance = np.maximum(self.pooled_second - self.per_second * lost_second, 1e-9 * self.pooled_second)
        pooled_third = self.pooled_third - self.per_third * lost_third
        skew = np.maximum(SIDES * third, 0) / variance + np.maximum(SIDES * pooled_third, 0) / (
            pooled_variance + 1e-300
        )
        half = t * np.sqrt(self.widening * borrowing(variance, pooled_variance, self.informing))
        reach = SIDES * score + half + (2 * z * z + 1) / 6 * skew
        return self.link.temper(self.unit * np.maximum(reach, 0), self.unit * np.minimum(*half), self.span)
