"""Estimated δ-bounds: the union of the robust fit's interval and the plain fit's, leaning toward a skewed tail.

δ is the chance that a bound fails; these bounds have nothing to do with the delta method.

For the end on side s = ±1, with t the quantile of Student's distribution:

    gap      = s · (plain − centre)
    plain_se = √(plain variance − min(gap, 0)²)
    reach    = max(t · se, gap + t · plain_se) + LEAN · t · max(s · tail, 0)

Extreme responses that pull the plain fit away from an end make up gap² of its variance. Taking that off keeps them
from widening the end opposite to them. For a curved estimand, such as a mean under the log link, the plain variance
is that of a tangent, so the gap that is taken off is first multiplied by `curving` to put it on the tangent's scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from robustlm.inference.bounds import Bounds, quantile, ratio, two_sided_p
from robustlm.methods.default.constants import LEAN
from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class DeltaBounds(Bounds):
    """The bounds are taken around the default fit, and widened to hold the `estimate` of any other method."""

    kind: ClassVar[str] = "estimated"

    centre: Array  # the default's estimate
    centre_se: Array
    plain: Array
    plain_se: Array
    tail: Array
    df: Array
    curving: Array | float = 1.0  # it is 1 for a linear contrast

    def reaches(self, side: Array | float, t: Array) -> tuple[Array, Array]:
        """How far the robust fit's interval and the plain fit's each reach from the centre."""
        gap, plain_se, lean = self._toward(side)
        return t * (self.centre_se + lean), gap + t * (plain_se + lean)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        t = quantile(self.df, alpha)
        lower, upper = (self.centre + side * np.maximum(*self.reaches(side, t)) for side in (-1, 1))
        return np.minimum(lower, self.estimate), np.maximum(upper, self.estimate)

    def statistic(self, null: Array | float = 0.0) -> Array:
        """Both reaches are straight lines in t, so the t at which the longer one gets to `null` has a closed form."""
        side, distance = np.sign(null - self.centre), np.abs(null - self.centre)
        gap, plain_se, lean = self._toward(side)
        t = np.minimum(ratio(distance, self.centre_se + lean), ratio(distance - gap, plain_se + lean))
        return np.where(side * (null - self.estimate) <= 0, 0.0, -side * np.maximum(t, 0)) + 0.0

    def with_uncertain_level(self, error: float, covariance: Array, slope: Callable[[Array], Array]) -> Self:
        """The bounds after allowing for a level that was taken as known.

        The level has this error and this covariance with the estimate. `slope` says how fast a value changes with it.
        """
        correlation = np.clip(ratio(covariance, self.se * error), -1, 1)

        def combined(se: Array, value: Array) -> Array:
            change = error * slope(value)
            return np.hypot(se + correlation * change, np.sqrt(1 - correlation**2) * change)

        return replace(
            self,
            se=combined(self.se, self.estimate),
            centre_se=combined(self.centre_se, self.centre),
            plain_se=combined(self.plain_se, self.plain),
        )

    def pvalues(self, null: Array | float = 0.0) -> Array:
        return two_sided_p(self.statistic(null), self.df)

    def _toward(self, side: Array | float) -> tuple[Array, Array, Array]:
        gap = side * (self.plain - self.centre)
        plain_se = np.sqrt(np.maximum(self.plain_se**2 - (self.curving * np.minimum(gap, 0)) ** 2, 0))
        return gap, plain_se, LEAN * np.maximum(side * self.tail, 0)
