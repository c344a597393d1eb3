"""The constant that a design's columns imply without an intercept, as a full set of dummies does."""

import numpy as np
import scipy

from robustlm.numerics.basis import ALIASED_BY_GRAM, independent_columns
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Rows

EXACT = 1e-9


def implied_constant(rows: Rows) -> Array | None:
    """Coefficients that give 1 on every row, if there are any. With no more rows than columns, None."""
    with np.errstate(all="ignore"):  # the fit reports values that overflow
        gram, sums, n = rows.reduce(lambda chunk: _moments(chunk.X))
    if n <= len(gram) or not (np.isfinite(gram).all() and gram.any()):
        return None
    lengths = np.sqrt(gram.diagonal())
    kept = independent_columns(gram, ALIASED_BY_GRAM * lengths)[0]
    scaled, shares = gram[np.ix_(kept, kept)] / np.outer(lengths[kept], lengths[kept]), sums[kept] / lengths[kept]
    root = np.linalg.cholesky(scaled + 1e-14 * np.eye(len(kept)))
    explained = np.cumsum(scipy.linalg.solve_triangular(root, shares, lower=True) ** 2)
    used, constant = np.arange(np.searchsorted(explained, (1 - 1e-12) * n) + 1)[: len(kept)], np.zeros(len(gram))
    # Solved again with only the columns that matter, so that the others are exactly 0.
    used = used[np.abs(np.linalg.solve(scaled[np.ix_(used, used)], shares[used])) > 1e-7 * np.sqrt(n)]
    if not len(used):
        return None
    constant[kept[used]] = np.linalg.solve(scaled[np.ix_(used, used)], shares[used]) / lengths[kept[used]]
    # The fit centres the other columns. If it then dropped one of these as aliased, the centring could not be undone.
    if not np.isin(np.flatnonzero(lengths[: kept[used[-1]]]), kept).all():
        return None
    misses = rows.reduce(lambda chunk: np.count_nonzero(np.abs(chunk.X.dot(constant) - 1) > EXACT))
    return None if misses else constant


def _moments(X: Matrix) -> tuple[Array, Array, int]:
    return X.gram(), X.tdot(np.ones(X.length)), X.length
