"""Hsu and Sabato's covariance estimator: the median of block covariances in spectral norm."""

from itertools import compress

import numpy as np

from robustlm.errors import DataError, listing
from robustlm.methods.blockwise.medians import generalized_median
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk
from robustlm.problems.blocks import Dealer, block_count


def median_covariance(columns: Array, names: list[str], delta: float, shrink: float, seed: int) -> Array:
    """`columns` is (d, n). Each eigenvalue of the chosen block's matrix is lowered by `shrink`, down to 0."""
    d, n = columns.shape
    k = block_count(None, delta, n, max(2, min(2 * d, n // 3)), "Add rows")
    blocks = [block.X.dense for block in Dealer(k, seed).split(Chunk(Matrix(columns), np.zeros(n)))]
    distances = np.zeros((k, k))
    with np.errstate(over="ignore", invalid="ignore"):  # a block that overflows is infinitely far from the others
        candidates = [np.atleast_2d(np.cov(block)) for block in blocks]
        for i, j in zip(*np.triu_indices(k, 1), strict=True):
            gap = candidates[i] - candidates[j]
            distances[i, j] = np.abs(np.linalg.eigvalsh(gap)).max() if np.isfinite(gap).all() else np.inf
    best = generalized_median(distances + distances.T)
    chosen, flat = candidates[best], _is_flat(blocks[best])
    variances = chosen.diagonal()
    if extreme := list(compress(names, ~flat & ~((variances > 1e-300) & (variances < np.inf)))):
        raise DataError(f"The values of {listing(extreme)} are beyond 1e±150, where squares overflow. Rescale them.")
    if rare := list(compress(names, flat & ~_is_flat(columns))):
        raise DataError(
            f"{listing(rare)} varies in too few rows for a median of {k} blocks, which would give it a variance of 0. "
            "Leave it out, or use numpy.cov."
        )
    if not shrink:
        return chosen
    root = linalg.square_root(chosen - shrink * np.eye(d))  # it counts negative eigenvalues as 0
    return root.T @ root


def _is_flat(columns: Array) -> Array:
    return (columns == columns[:, :1]).all(axis=1)
