"""Bounds that hold at every look at a study, up to its planned size.

With n of N units in, the running sum is nearly a Brownian motion. By reflection, its chance of ever passing a level is
twice its chance of ending beyond it. So the intervals with z = Φ⁻¹(1 − α/4) · √(N/n) hold at every n ≤ N at once.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.errors import OptionError
from robustlm.inference.bounds import Bounds, normal_deviate, ratio
from robustlm.numerics.matrix import Array
from robustlm.results.effects.cautions import check_independent_units
from robustlm.results.record import Record

# Not far past this deviate a tail probability underflows. A wider interval is the one at this deviate, stretched.
LARGEST_DEVIATE = 30.0


def share_of_plan(record: Record, planned: float) -> float:
    """n / N, where the units are the clusters if there are any."""
    check_independent_units(record, "planned=")
    if (units := record.rule_with_rows.units) > planned:
        raise OptionError(
            f"The fit has {units:,.0f} {'clusters' if record.facts.clusters else 'rows'}, past the planned "
            f"{planned:,.0f}. The earlier looks have spent all of alpha, and raising planned= now would spend more. "
            f"Decide on the first {planned:,.0f}, or start a new study."
        )
    return units / planned


@dataclass(frozen=True)
class PlannedBounds(Bounds):
    single: Bounds  # of a single look
    share: float  # n / N

    def interval(self, alpha: float) -> tuple[Array, Array]:
        z = -scipy.special.ndtri(alpha / 4) / math.sqrt(self.share)
        lower, upper = self.single.interval(2 * scipy.special.ndtr(-min(z, LARGEST_DEVIATE)))
        more = max(z / LARGEST_DEVIATE, 1)
        return self.estimate - more * (self.estimate - lower), self.estimate + more * (upper - self.estimate)

    def pvalues(self, null: Array | float = 0.0) -> Array:
        """They are not cut off at 1, so that half of one is the one-sided p-value."""
        z = normal_deviate(self.single.pvalues(null))
        if (z > LARGEST_DEVIATE).any():
            end = np.where(null < self.estimate, *self.single.interval(2 * scipy.special.ndtr(-LARGEST_DEVIATE)))
            stretch = ratio(np.abs(null - self.estimate), np.abs(end - self.estimate))
            z = np.where(z > LARGEST_DEVIATE, LARGEST_DEVIATE * np.maximum(stretch, 1), z)
        return 4 * scipy.special.ndtr(-z * math.sqrt(self.share))
