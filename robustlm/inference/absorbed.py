"""What absorbed effects take from the residuals. Those that are nested in the clusters take nothing from their sums."""

import numpy as np

from robustlm.inference.sandwich import ScoreTerms
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import filled, times
from robustlm.problems.absorbed.within import effects_leverage
from robustlm.problems.plain import Problem

MOST_LEVERAGE = 0.999


def spent(problem: Problem, *clusterings: Array) -> int:
    """The degrees of freedom that the effects cost, counted as fixest does."""
    if not (sizes := problem.sample.absorbed):
        return 0
    crossing = problem.crossing_factors(clusterings)
    return min(1 + sum(sizes[f] - 1 for f in crossing), int(problem.n) - len(problem.gram) - 1)


def restored_rows(terms: ScoreTerms, per_weight: Array) -> ScoreTerms:
    """Divide each score by √(1 − the effects' leverage). `per_weight` is 1 over each level's total curvature.

    That is exact for groups of two, where leaving a row out would double the variance.
    """
    leverage = times(effects_leverage(per_weight, terms.chunk.groups, terms.curvature), terms.curvature)
    return terms._replace(scores=terms.scores / np.sqrt(1 - np.minimum(leverage, MOST_LEVERAGE)))


def restored_clusters(terms: ScoreTerms, rows: int, per_weight: Array, factors: list[int]) -> ScoreTerms:
    """Allow for the effects of `factors` being fitted again when a cluster of so many consecutive `rows` is left out.

    A cell is the part of a level that lies in one cluster. If it has the share a of its level, stretching its mean
    score and its mean x by 1 / √(1 − a) gives the change that dummies would give. That is exact for one factor.
    """
    chunk, X, scores = terms.chunk, terms.X.dense, terms.scores
    curvature = filled(terms.curvature, len(scores))
    weights, cluster = times(curvature, chunk.counts), np.arange(len(scores)) // rows
    for levels in chunk.groups.T[factors]:
        cells = np.unique(cluster * len(per_weight) + levels, return_inverse=True)[1]
        weight = np.maximum(np.bincount(cells, weights)[cells], 1e-300)
        share = weight * per_weight[levels]
        stretch = (1 / np.sqrt(1 - np.where(share > MOST_LEVERAGE, 0, share)) - 1) / weight
        X = X + stretch * np.array([np.bincount(cells, column * weights)[cells] for column in X])
        scores = scores + stretch * curvature * np.bincount(cells, times(scores, chunk.counts))[cells]
    return terms._replace(X=Matrix(X), scores=scores)
