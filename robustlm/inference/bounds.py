"""Intervals and p-values for a set of contrasts, from a few numbers for each."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy

from robustlm.core.matrix import Array


@dataclass(frozen=True)
class NormalBounds:
    """estimate ± z·se, as other packages report it. The other kinds of bound override the rule."""

    kind: ClassVar[str] = "normal"

    estimate: Array
    se: Array  # of the estimate

    def take(self, contrasts: Array) -> Self:
        return replace(self, **{name: value[contrasts] for name, value in vars(self).items() if np.ndim(value)})

    def interval(self, alpha: float) -> tuple[Array, Array]:
        half = -scipy.special.ndtri(alpha / 2) * self.se
        return self.estimate - half, self.estimate + half

    def pvalues(self, null: Array | float = 0.0, dimensions: int = 1) -> Array:
        """The least α whose interval excludes `null`.

        With several `dimensions`, the contrast was picked as the most significant of that many.
        """
        return scipy.special.chdtrc(dimensions, ratio(self.estimate - null, self.se) ** 2)


@dataclass(frozen=True)
class DeltaBounds(NormalBounds):
    """The sub-Gaussian δ-bound with an estimated variance, stretched on the side where the tail is."""

    kind: ClassVar[str] = "estimated"

    centre: Array  # the default method's estimate
    plain: Array
    spread: Array  # its standard error
    skew: Array
    df: float

    def _hull(self) -> tuple[Array, Array]:
        """Every interval holds the plain estimate and the method's own."""
        return np.minimum(self.plain, self.estimate), np.maximum(self.plain, self.estimate)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        m = max(math.sqrt(2 * math.log(2 / alpha)), -scipy.special.stdtrit(self.df, alpha / 2))
        stretch = (2 * m * m + 1) / 6 * self.skew
        low, high = self._hull()
        return (
            np.minimum(self.centre - self.spread * (m - np.minimum(stretch, 0)), low),
            np.maximum(self.centre + self.spread * (m + np.maximum(stretch, 0)), high),
        )

    def pvalues(self, null: Array | float = 0.0, dimensions: int = 1) -> Array:
        gap = null - self.centre
        skew = np.maximum(np.sign(gap) * self.skew, 0)
        reach = np.maximum(np.abs(ratio(gap, self.spread)) - skew / 6, 0)
        m = 2 * reach / (1 + np.sqrt(1 + 4 * skew * reach / 3))  # solves m + skew·m²/3 = reach
        # For one dimension these tails are 2·exp(−m²/2) and Student's.
        tail = np.maximum(
            2 * scipy.special.chdtrc(dimensions + 1, m * m),
            scipy.special.fdtrc(dimensions, self.df, m * m / dimensions),
        )
        low, high = self._hull()
        covered = (np.minimum(low, self.centre) <= null) & (null <= np.maximum(high, self.centre))
        return np.where(covered, 1.0, np.minimum(tail, 1.0))


def ratio(gap: Array, se: Array) -> Array:
    """gap / se, kept finite for an exact fit."""
    return gap / np.maximum(se, 1e-100 * np.abs(gap) + 1e-300)


def borrowed_share(variance: Array, pooled: Array, informing: Array) -> Array:
    """How far a contrast that few rows inform leans on the pooled variance. It never borrows a smaller one."""
    return 10 / (informing + 10) * np.maximum(1 - informing / 100, 0) * (pooled > variance)


def borrowed_se(variance: Array, pooled: Array, informing: Array) -> Array:
    return np.sqrt(variance + borrowed_share(variance, pooled, informing) * (pooled - variance))
