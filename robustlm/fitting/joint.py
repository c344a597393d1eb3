"""Tests of several restrictions at once, through the bounds of single contrasts."""

from __future__ import annotations

import numpy as np

from robustlm.core.matrix import Array
from robustlm.fitting.fit import Fit


def joint_test(fit: Fit, contrasts: Array, null: Array) -> tuple[float, float, int]:
    """Wald's statistic, its p-value and its degrees of freedom.

    The p-value comes from the bound on the most significant combination of the contrasts, with a tail that
    allows for the search. Certified bounds allow no such search, so theirs is Bonferroni's.
    """
    working = fit.working(contrasts)
    rule = fit.rule
    # In whitened coordinates the rank and the best direction do not depend on units.
    whitened = working @ rule.sandwich.whitener
    lengths = np.linalg.norm(whitened, axis=1)
    left, singular, _ = np.linalg.svd(whitened / lengths[:, None], full_matrices=False)
    independent = singular > 1e-10 * singular[0]
    mix = (left[:, independent] / singular[independent]).T / lengths
    gap = mix @ (working @ fit.estimate.coef - null)
    covariance = fit.covariance(mix @ working)
    direction = np.linalg.solve(covariance + (1e-14 * covariance.trace() + 1e-200) * np.eye(len(gap)), gap)
    statistic, rank = float(direction @ gap), len(gap)
    if fit.certificate is not None:
        return statistic, min(len(null) * float(fit.bounds(working).pvalues(null).min()), 1.0), rank
    if not direction.any():
        return 0.0, 1.0, rank
    best = direction / np.abs(direction).max() @ mix
    return statistic, float(fit.bounds((best @ working)[None]).pvalues(best @ null, rank)[0]), rank
