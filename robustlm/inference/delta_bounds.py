"""Estimated δ-bounds: Student's interval, with each end truncated on one side and leaning as skew calls for.

Cutting an effect that pushes the estimate up can only lower the lower bound, so it costs that end no validity.
For the end on side s, with effects φ signed by s, and κ = (2z² + 1)/6:

    τ solves  Σ_{φ<0} min(φ², τ²) + Σ_{φ≥0} φ² = z² τ²,     k = min(1, τ/|φ|) where φ < 0
    reach = s Σ k · score  +  t √(Σ (kφ)² + what is borrowed)  +  κ (own skew + pooled skew)
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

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


class _Ladder(NamedTuple):
    """For each end: the sizes of the effects that oppose it, and two sums for each number that might be cut."""

    opposing: Array
    cut: Array  # the units that are
    uncut: Array  # the squares of all the others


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
            return np.where(above, upper, lower) - gap

        t = rising_root(excess, ratio(gap, self.se))
        between = np.sign(null - self.centre) * np.sign(null - self.estimate) <= 0
        return np.where(between, 1.0, tail(t, self.df))

    @cached_property
    def _ladder(self) -> _Ladder:
        largest = Largest(*self.largest.swapaxes(0, 1))
        opposing = np.maximum(-SIDES[..., None] * largest.effect, 0)
        ranks = np.arange(len(self.estimate))[:, None], np.argsort(-np.abs(largest.effect))
        counts, squares = (largest.counts * (opposing > 0))[:, *ranks], (largest.effect * largest.effect)[ranks]
        cut, uncut = np.zeros((2, *counts.shape[:2], counts.shape[2] + 1))
        np.cumsum(counts, axis=2, out=cut[..., 1:])
        np.cumsum((counts * squares)[..., ::-1], axis=2, out=uncut[..., -2::-1] if counts.size else counts)
        uncut += (Rest(*self.rest.T).second + ((largest.counts[ranks] - counts) * squares).sum(axis=2))[..., None]
        return _Ladder(opposing, cut, uncut)

    def _threshold(self, z: Array) -> Array:
        """τ. Each guess at how many effects are cut bounds τ² from above, and the right one is tight."""
        room = np.maximum(z * z, 1e-9)[..., None] - self._ladder.cut
        guesses = np.divide(self._ladder.uncut, room, out=np.full(room.shape, np.inf), where=room > 1e-10)
        return np.sqrt(np.maximum(guesses.min(axis=2, keepdims=True), 1e-300))

    def _reach(self, z: Array, t: Array) -> Array:
        """How far each end lies from the centre."""
        rest, largest, opposing = Rest(*self.rest.T), Largest(*self.largest.swapaxes(0, 1)), self._ladder.opposing
        tau = self._threshold(z)
        kept = tau / np.maximum(opposing, tau)
        effect, pooled = kept * largest.effect, tau / np.maximum(np.abs(largest.capped) * (opposing > 0), tau)
        squares, pooled_squares = effect * effect, pooled * pooled
        score, second, third, lost_second, lost_third = np.einsum(
            "fsji,ji->fsj",
            [
                kept * largest.score,
                squares,
                squares * effect,
                (1 - pooled_squares) * largest.second,
                (1 - pooled_squares * pooled) * largest.third,
            ],
            largest.counts,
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
