"""The normal equations of the effects, DᵀWD α = Dᵀ scores = sums.

The largest factor is swept out exactly. With A its totals, R the block of the others and C their crossing,

    (R − Cᵀ A⁻¹ C) α_others = sums_others − Cᵀ A⁻¹ sums_largest

is solved by conjugate gradients. Where the levels are badly connected that is slow, but the reduced matrix is then
sparse, so it is formed, and factorised if its band is narrow.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import permutations

import numpy as np
import scipy

from robustlm.numerics.matrix import Array
from robustlm.problems.absorbed.factors import Factors

type Operator = Callable[[Array], Array]

QUICK, PATIENT = 15, 20_000  # iterations before the reduced matrix is formed, and after
MOST_PRODUCTS = 50  # the most products for each row that forming the reduced matrix may take
MOST_OPERATIONS = 5e9  # the most operations that its banded factorisation may take
# A constant can move between factors, so the matrix is singular, and rounding must not be chased along that direction.
RIDGE = 1e-8  # in the preconditioner
ROUNDED = 1e-14  # of the scores, below which what is left of them is noise
FLAT = 1e-13  # of the diagonal: a direction with less curvature is not followed


class Equations:
    def __init__(self, factors: Factors, weights: Array, slow: bool = False) -> None:
        """`slow` says that conjugate gradients were already found to be slow at other weights."""
        self.factors, self.weights, self.slow = factors, weights, slow
        self.totals = factors.sums(weights)
        self.inverse = np.divide(1, self.totals, out=np.zeros(factors.levels), where=self.totals > 0)
        self._largest = int(np.argmax(factors.sizes))
        self._swept = factors.span(self._largest)
        self._others = np.r_[: self._swept.start, self._swept.stop : factors.levels]

    def reweighted(self, weights: Array) -> Equations:
        return Equations(self.factors, weights, self.slow)

    def solve(self, scores: Array, tolerance: float) -> Array:
        """One solution of the many, for each column of `scores`."""
        swept, others, inverse = self._swept, self._others, self.inverse[:, None]
        sums = self.factors.sums(scores)
        effects = inverse * sums
        if others.size:
            floor = ROUNDED**2 * np.einsum("ij,ij->j", scores, scores) * len(scores) / self.totals[swept].sum()
            effects[others] = self._solve_reduced(sums[others] - self._crossed @ effects[swept], tolerance, floor)
            effects[swept] -= inverse[swept] * (self._crossing @ effects[others])
        return effects

    def regress(self, columns: Array, tolerance: float) -> Array:
        """The effects of each of the (columns, rows), as (levels, columns)."""
        return self.solve(np.multiply(columns.T, self.weights[:, None], order="C"), tolerance)

    def _solve_reduced(self, right: Array, tolerance: float, floor: Array) -> Array:
        inverse = self.inverse[self._others]
        goal = np.maximum(tolerance**2 * (inverse @ right**2), floor)

        def done(residual: Array) -> Array:
            return inverse @ residual**2 <= goal

        diagonal = self.totals[self._others]
        if not self.slow:
            solution, converged = _conjugate_gradients(self._apply, _scaling(inverse), diagonal, right, done, QUICK)
            if converged:
                return solution
            self.slow = True
        return _conjugate_gradients(*self._formed, diagonal, right, done, PATIENT)[0]

    @cached_property
    def _other_codes(self) -> list[Array]:
        """The codes of every factor but the largest, as positions among all their levels."""
        factors, largest = self.factors, self._largest
        starts = np.cumsum([0, *np.delete(factors.sizes, largest)]).tolist()
        codes = factors.codes[:largest] + factors.codes[largest + 1 :]
        return [each + start if start else each for each, start in zip(codes, starts, strict=False)]

    def _weights_at(self, pairs: list[tuple[Array, Array]], rows: int) -> scipy.sparse.coo_array:
        entries = [(self.weights, *pair) for pair in pairs]
        weights, *at = entries[0] if len(pairs) == 1 else map(np.concatenate, zip(*entries, strict=True))
        return scipy.sparse.coo_array((weights, tuple(at)), (rows, len(self._others)))

    @cached_property
    def _crossing(self) -> scipy.sparse.coo_array:
        largest = self.factors.codes[self._largest]
        return self._weights_at([(largest, codes) for codes in self._other_codes], self.factors.sizes[self._largest])

    @cached_property
    def _crossed(self) -> scipy.sparse.coo_array:
        return self._crossing.T

    @cached_property
    def _block(self) -> scipy.sparse.csr_array:
        diagonal = scipy.sparse.diags_array(self.totals[self._others]).tocsr()
        pairs = list(permutations(self._other_codes, 2))
        return diagonal + self._weights_at(pairs, len(self._others)) if pairs else diagonal

    def _apply(self, effects: Array) -> Array:
        return self._block @ effects - self._crossed @ (self.inverse[self._swept, None] * (self._crossing @ effects))

    @cached_property
    def _formed(self) -> tuple[Operator, Operator]:
        """The reduced matrix, and its preconditioner."""
        crossing, totals = self._crossing.tocsr(), self.totals[self._others]
        ridge = np.where(totals > 0, RIDGE * totals, 1.0)
        if np.square(np.diff(crossing.indptr), dtype=float).sum() > MOST_PRODUCTS * len(self.weights):
            return self._apply, _scaling(self.inverse[self._others])
        reduced = (self._block - crossing.T @ crossing.multiply(self.inverse[self._swept, None])).tocsr()
        return reduced.__matmul__, _banded_inverse(reduced, ridge) or _scaling(1 / (reduced.diagonal() + ridge))


def _scaling(diagonal: Array) -> Operator:
    return lambda columns: diagonal[:, None] * columns


def _banded_inverse(matrix: scipy.sparse.csr_array, ridge: Array) -> Operator | None:
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    upper, back = scipy.sparse.triu(matrix[order][:, order]), np.argsort(order)
    band = int((upper.col - upper.row).max(initial=0))
    if len(order) * band**2 > MOST_OPERATIONS:
        return None
    bands = np.zeros((band + 1, len(order)))
    bands[band + upper.row - upper.col, upper.col] = upper.data
    bands[band] += ridge[order]
    root = scipy.linalg.cholesky_banded(bands), False
    return lambda right: scipy.linalg.cho_solve_banded(root, right[order])[back]


def _conjugate_gradients(
    matrix: Operator, precondition: Operator, diagonal: Array, right: Array, done: Operator, most: int
) -> tuple[Array, bool]:
    """Solve for all columns at once, since a sparse product costs little more for several than for one."""
    solution, direction = np.zeros((2, *right.shape))
    residual, last = right.copy(), np.full(right.shape[1], np.inf)
    moving = ~done(residual)
    for _ in range(most):
        if not moving.any():
            break
        guess = precondition(residual)
        size = np.einsum("ij,ij->j", guess, residual)
        direction, last = guess + size / last * direction, np.where(size > 0, size, np.inf)
        image = matrix(direction)
        curvature = np.einsum("ij,ij->j", direction, image)
        moving &= curvature > FLAT * (diagonal @ direction**2)
        step = np.divide(size, curvature, out=np.zeros(len(size)), where=moving)
        solution += step * direction
        residual -= step * image
        moving &= ~done(residual)
    return solution, not moving.any()
