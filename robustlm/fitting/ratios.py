"""Bounds for a ratio of two means, by inverting the test of a − ρ b = 0 (Fieller).

So a lift and a difference have one p-value, and a lift over a mean that may be 0 has no upper end.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.fitting.absorbed import LevelError
from robustlm.fitting.means import Estimands
from robustlm.inference.bounds import Bounds, quantile
from robustlm.inference.rule import Tangent
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.roots import FURTHEST, rising_root


class Quotient(NamedTuple):
    top: Estimands
    bottom: Estimands

    def less(self, ratios: Array) -> Tangent:
        """a − ρ b. It is divided by 1 + |ρ|, which changes no test and keeps a huge ρ in range."""
        scale = 1 / (1 + np.abs(ratios))
        return tangent(self.top.scaled(scale).minus(self.bottom.scaled(ratios * scale)))


def tangent(estimands: Estimands) -> Tangent:
    return Tangent(estimands.value, Matrix(estimands.gradient.T))


@dataclass(frozen=True)
class RatioBounds(Bounds):
    null: float
    test: Callable[[Array], DeltaBounds]  # from ρ to the bounds of a − ρ b

    @staticmethod
    def of(
        rule: DeltaRule, quotient: Quotient, at_plain: Quotient | None, null: float, level: LevelError | None
    ) -> RatioBounds:
        """The informing units are counted once, at the `null` ratio, since that may take a pass over the rows.

        A `level` adds to both of two means, whose null ratio is 1, and to a mean but not its slope, where that is 0.
        """
        estimate = quotient.top.value / quotient.bottom.value
        informing = rule.informing(quotient.less(np.full(len(estimate), null)).gradient)

        def test(ratios: Array) -> DeltaBounds:
            contrast = quotient.less(ratios)
            bounds = rule.bounds(contrast, at_plain and at_plain.less(ratios), informing)
            if level is None:
                return bounds
            slope = (null - ratios) / (1 + np.abs(ratios))
            return bounds.with_uncertain_level(level.error, contrast.gradient.dot(level.covariance), lambda _: slope)

        return RatioBounds(estimate, test(estimate).se * (1 + np.abs(estimate)) / quotient.bottom.value, null, test)

    def pvalues(self, null: Array | float = 0.0) -> Array:
        """Against the ratio `null`."""
        return self.test(np.broadcast_to(null, self.estimate.shape)).pvalues()

    def interval(self, alpha: float) -> tuple[Array, Array]:
        at_null = self.test(np.full(len(self.estimate), self.null))
        t = quantile(at_null.df, alpha)
        lower, upper = (self._agreeing(self._end(side, t), side, np.abs(at_null.statistic()) > t) for side in (-1, 1))
        return lower, upper

    def _agreeing(self, end: Array, side: int, rejected: Array) -> Array:
        """The ratios that pass need not form one stretch, so an end is made to agree with the test of the null."""
        null_on_this_side, holds_null = side * (self.null - self.estimate) > 0, side * (end - self.null) >= 0
        end = np.where(null_on_this_side & holds_null & rejected, np.nextafter(self.null, self.estimate), end)
        return np.where(null_on_this_side & ~holds_null & ~rejected, self.null, end)

    def _end(self, side: int, t: Array) -> Array:
        def excess(distance: Array) -> Array:
            return -side * self.test(self.estimate + side * distance * self.se).statistic() - t

        distance = rising_root(excess, len(t))
        return self.estimate + side * np.where(distance < FURTHEST, distance * self.se, np.inf)
