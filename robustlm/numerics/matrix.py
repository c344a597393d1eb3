"""A block of design rows whose wide factors stay sparse."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

type Array = NDArray[Any]


class Matrix:
    """An m × d design.

    `dense` is stored transposed, so that each column is contiguous, and `dense_at` says which
    design columns those are. The other columns belong to wide factors: row i has `values[i, k]` in
    column `codes[i, k]` for each such factor k. Per-row results likewise run along the last axis.
    """

    def __init__(
        self,
        dense: Array,
        width: int | None = None,
        dense_at: Array | None = None,
        codes: Array | None = None,
        values: Array | None = None,
    ) -> None:
        self.dense = dense
        self.length = dense.shape[1]
        self.width = len(dense) if width is None else width
        self.dense_at = np.arange(self.width) if dense_at is None else dense_at
        self.codes: Any = codes
        self.values: Any = values
        self.is_dense = codes is None

    @cached_property
    def _sparse(self) -> scipy.sparse.csr_array:
        starts = np.arange(0, self.codes.size + 1, self.codes.shape[1], dtype=self.codes.dtype)
        return scipy.sparse.csr_array(
            (self.values.ravel(), self.codes.ravel(), starts), shape=(self.length, self.width)
        )

    @cached_property
    def _transposed(self) -> scipy.sparse.sparray:
        """SciPy would build this again for every product from the left."""
        return self._sparse.T

    def _entry_pairs(self) -> Iterator[tuple[Array, Array, Array]]:
        """For each pair of a row's sparse entries, their columns and their product, which is halved for a square."""
        for a, b in combinations_with_replacement(range(self.codes.shape[1]), 2):
            product = self.values[:, a] * self.values[:, b]
            yield self.codes[:, a], self.codes[:, b], product / 2 if a == b else product

    def dot(self, coef: Array) -> Array:
        """X @ coef, for one vector (d,) or several (k, d)."""
        if self.is_dense:
            return coef @ self.dense
        product = coef[..., self.dense_at] @ self.dense
        product += (self._sparse @ coef.T).T
        return product

    def tdot(self, rowwise: Array) -> Array:
        """Xᵀ @ rowwise, for one vector (m,) or several (k, m)."""
        if self.is_dense:
            return rowwise @ self.dense.T
        product = (self._transposed @ rowwise.T).T
        product[..., self.dense_at] = rowwise @ self.dense.T
        return product

    def group_sums(self, values: Array, groups: Array, count: int) -> scipy.sparse.csr_array:
        """Σ value · x in each of `count` groups. If `values` and `groups` are (rows, k), a row enters k groups."""
        starts, k = np.arange(self.length + 1) * math.prod(values.shape[1:]), len(self.dense_at)
        member = scipy.sparse.csc_array((values.ravel(), groups.ravel(), starts), shape=(count, self.length))
        entries = (member @ self.dense.T).ravel(), np.tile(self.dense_at, count), k * np.arange(count + 1)
        sums = scipy.sparse.csr_array(entries, shape=(count, self.width))
        return sums if self.is_dense else sums + member @ self._sparse

    def gram(self, weights: Array | None = None) -> Array:
        """Xᵀ diag(weights) X, for weights of at least 0."""
        if self.is_dense:
            return self._dense_gram(weights)
        d, scale = self.width, 1.0 if weights is None else weights
        half = np.zeros((d, d))  # its transpose is the other half
        for j, column in zip(self.dense_at, self.dense, strict=True):
            half[j] = self._transposed @ (column * scale)
        for first, second, product in self._entry_pairs():
            np.add.at(half.ravel(), first * np.intp(d) + second, product * scale)
        gram = half + half.T
        gram[np.ix_(self.dense_at, self.dense_at)] = self._dense_gram(weights)
        return gram

    def _dense_gram(self, weights: Array | None) -> Array:
        def of_tile(some: slice) -> Array:
            tile = self.dense[:, some]
            tile = np.ascontiguousarray(tile) if weights is None else tile * np.sqrt(weights[some])
            return np.dot(tile, tile.T)

        return reduce(np.add, map(of_tile, self._tiles()))

    def squares(self, weights: Array | None = None) -> Array:
        """The diagonal of `gram`."""
        return self.squared().tdot(np.ones(self.length) if weights is None else weights)

    def squared(self) -> Matrix:
        """The square of every entry."""
        return Matrix(self.dense**2, self.width, self.dense_at, self.codes, None if self.is_dense else self.values**2)

    def quadratic(self, form: Array) -> Array:
        """xᵀ form x for every row x, with `form` symmetric."""
        if self.is_dense:
            total = np.empty(self.length)
            for some in self._tiles():
                np.einsum("ji,ji->i", form @ self.dense[:, some], self.dense[:, some], out=total[some])
            return total
        with_dense = 2 * form[self.dense_at]
        with_dense[:, self.dense_at] /= 2
        total = np.einsum("ji,ji->i", self.dot(with_dense), self.dense)
        return total + 2 * sum(form[first, second] * product for first, second, product in self._entry_pairs())

    def _tiles(self) -> list[slice]:
        """Slices long enough that the d × d work for each one is small beside its rows."""
        return self.slices(len(self.dense), least=256 + 8 * len(self.dense))

    def take(self, rows: Array | slice) -> Matrix:
        """Some rows, by position. A slice gives a view."""
        if isinstance(rows, slice):
            if rows == slice(None):
                return self
            dense = self.dense[:, rows]
        elif self.dense.flags.c_contiguous:
            dense = self.dense.take(rows, axis=1)
        else:  # `take` would first copy all of a view
            dense = np.ascontiguousarray(self.dense[:, rows])
        if self.is_dense:
            return Matrix(dense, self.width, self.dense_at)
        return Matrix(dense, self.width, self.dense_at, self.codes[rows], self.values[rows])

    def columns(self, kept: Array) -> Matrix:
        """Some columns, by increasing position."""
        if self.is_dense:
            return Matrix(self.dense[kept])
        moved = np.full(self.width, -1, self.codes.dtype)
        moved[kept] = np.arange(len(kept))
        at, codes = moved[self.dense_at], moved[self.codes]
        return Matrix(self.dense[at >= 0], len(kept), at[at >= 0], np.maximum(codes, 0), self.values * (codes >= 0))

    def with_dense(self, dense: Array) -> Matrix:
        return Matrix(dense, self.width, self.dense_at, self.codes, self.values)

    def scaled(self, factors: Array) -> Matrix:
        """Each row times its factor."""
        values = None if self.is_dense else self.values * factors[:, None]
        return Matrix(self.dense * factors, self.width, self.dense_at, self.codes, values)

    def to_dense(self) -> Array:
        """All columns, as a (d, m) array."""
        if self.is_dense:
            return self.dense
        full = self._sparse.T.toarray()
        full[self.dense_at] = self.dense
        return full

    def slices(self, height: int, cells: int = 2**17, least: int = 256) -> list[slice]:
        """Ranges of rows on which a result with `height` values for each row stays in the cache."""
        if self.length <= least:
            return [slice(None)]
        step = max(cells // max(height, 10), least)  # BLAS would share out a longer narrow product, at a loss
        return [slice(start, start + step) for start in range(0, self.length, step)]

    @staticmethod
    def indicators(columns: Array, width: int) -> Matrix:
        """A row for each of these columns, with a 1 there and 0 elsewhere."""
        codes = columns.astype(np.int32)[:, None]
        return Matrix(np.zeros((0, len(codes))), width, np.arange(0), codes, np.ones(codes.shape))

    @staticmethod
    def side_by_side(parts: Sequence[Matrix]) -> Matrix:
        """The columns of all the parts, which have the same rows."""
        *starts, width = np.cumsum([0, *(part.width for part in parts)]).tolist()
        placed = list(zip(parts, starts, strict=True))
        dense_at = np.concatenate([part.dense_at + start for part, start in placed])
        sparse = [(part.codes + start, part.values) for part, start in placed if not part.is_dense]
        entries = (np.hstack(each) for each in zip(*sparse, strict=True))
        return Matrix(np.vstack([part.dense for part in parts]), width, dense_at, *entries)

    @staticmethod
    def stack(parts: Sequence[Matrix]) -> Matrix:
        first = parts[0]
        dense = np.concatenate([part.dense for part in parts], axis=1)
        if first.is_dense:
            return Matrix(dense)
        codes = np.concatenate([part.codes for part in parts])
        return Matrix(dense, first.width, first.dense_at, codes, np.concatenate([part.values for part in parts]))
