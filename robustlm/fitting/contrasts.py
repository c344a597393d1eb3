"""Joint tests and average predictions, both through the bounds of single contrasts."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from robustlm.core.family import Family
from robustlm.core.matrix import Array
from robustlm.core.rows import Chunk, Rows, times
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


def averages(fit: Fit, rows: Rows, groups: int, alpha: float) -> Array:
    """Lines of size, mean prediction, its standard error, and lower and upper bound: (5, components, groups).

    Each chunk's `clusters` holds its rows' groups. Bounds are taken on the link's scale, so they stay in range.
    """
    family = fit.problem.sample.family
    sizes, sums, gradients = rows.reduce(partial(_group_sums, family=family, params=fit.params, groups=groups))
    means = sums / sizes
    lines = np.full((5, *means.shape), np.nan)
    lines[0], lines[1] = sizes, means
    if fit.options.penalised:
        return lines
    slopes = np.maximum(times(np.ones(means.shape), family.link.slope(means)), 1e-300)
    contrasts = gradients / (sizes * slopes)[..., None]
    bounds = fit.bounds(fit.working(contrasts.reshape(means.size, -1)))
    lines[2] = bounds.se.reshape(means.shape) * slopes
    for line, edge in zip(lines[3:], bounds.interval(alpha), strict=True):
        line[:] = family.link.inverse(family.link(means) + (edge - bounds.estimate).reshape(means.shape))
    lines[3], lines[4] = np.minimum(lines[3], means), np.maximum(lines[4], means)  # against the link's rounding
    return lines


def _group_sums(chunk: Chunk, family: Family, params: Array, groups: int) -> tuple[Array, Array, Array]:
    from scipy.sparse import csr_array

    m = chunk.X.length
    mass = times(np.ones(m), chunk.mass)
    member = csr_array((mass, chunk.clusters, np.arange(m + 1)), shape=(m, groups)).T
    parts = family.gradients(chunk.X, family.mean(family.predictor(chunk, params)))
    gradients = [
        gradient.group_sums(member if family.linear else member * family.link.slope(mean)).toarray()
        for gradient, mean in parts
    ]
    return member @ np.ones(m), np.array([member @ mean for _, mean in parts]), np.array(gradients)


def as_one_group(chunk: Chunk) -> Chunk:
    return replace(chunk, clusters=np.zeros(chunk.X.length, np.intp))
