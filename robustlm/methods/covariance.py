"""Hsu and Sabato's covariance estimator: the median of block covariances in spectral norm."""

from __future__ import annotations

import numpy as np

from robustlm.core.blocks import Dealer, block_count
from robustlm.core.matrix import Array, Matrix
from robustlm.core.medians import generalized_median
from robustlm.core.rows import Chunk


def median_covariance(columns: Array, delta: float, shrink: float, seed: int) -> Array:
    """`columns` is (d, n). Each eigenvalue of the chosen block's matrix is lowered by `shrink`, down to 0."""
    d, n = columns.shape
    k = block_count(None, delta, n, max(2, min(2 * d, n // 3)))
    blocks = Dealer(k, seed).split(Chunk(Matrix(columns), np.zeros(n)))
    candidates = [np.atleast_2d(np.cov(block.X.dense)) for block in blocks]
    distances = np.zeros((k, k))
    for i, j in zip(*np.triu_indices(k, 1), strict=True):
        distances[i, j] = distances[j, i] = np.abs(np.linalg.eigvalsh(candidates[i] - candidates[j])).max()
    chosen = candidates[generalized_median(distances)]
    if not shrink:
        return chosen
    values, vectors = np.linalg.eigh(chosen)
    root = vectors * np.sqrt(np.maximum(values - shrink, 0))
    return root @ root.T
