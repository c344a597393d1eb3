"""Adjustments for several tests at once."""

import numpy as np

from robustlm.numerics.matrix import Array

ADJUSTMENTS = ("holm", "bonferroni", "bh")


def adjusted(p: Array, adjust: str | None, alpha: float) -> tuple[Array, float]:
    """The adjusted p-values, and the α that each interval gets. NaN is no test.

    With "bh" the intervals are Benjamini and Yekutieli's, which exclude the null exactly for the discoveries.
    """
    tests = max(int(np.count_nonzero(~np.isnan(p))), 1) if adjust else 1
    order, ranks, raised = np.argsort(p), np.arange(len(p)), tests * p
    if adjust == "holm":
        raised[order] = np.maximum.accumulate((tests - ranks) * p[order])
    elif adjust == "bh":
        raised[order[::-1]] = np.fmin.accumulate((raised[order] / (ranks + 1))[::-1])
        alpha *= max(int(np.count_nonzero(raised <= alpha)), 1)
    return np.minimum(raised, 1), alpha / tests
