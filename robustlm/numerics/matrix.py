"""A block of design rows whose wide factors stay sparse."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

Array: TypeAlias = NDArray[Any]

NARROW, LONG = 12, 4000  # columns and rows at which products with vectors beat BLAS's product of matrices


class _Factor(NamedTuple):
    """One wide factor's entries. Indicators need no values: a row that has none points past the last column."""

    codes: Array
    values: Array | None

    @staticmethod
    def of(codes: Array, values: Array, width: int) -> _Factor:
        if (values != (present := values != 0)).any():
            return _Factor(codes.astype(np.intp), values)
        return _Factor(np.where(present, codes, width).astype(np.intp), None)

    def times(self, rowwise: Any) -> Any:
        """None stands for ones."""
        return rowwise if self.values is None else self.values if rowwise is None else rowwise * self.values

    def sums(self, rowwise: Array | None, width: int) -> Array:
        """Over the rows of each column."""
        return np.bincount(self.codes, rowwise, width + 1)[:width]


class Matrix:
    """An m × d design.

    `dense` is stored transposed, one contiguous line for each column, and `dense_at` says which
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
    def _sparse(self) -> csr_array:
        from scipy.sparse import csr_array

        starts = np.arange(0, self.codes.size + 1, self.codes.shape[1], dtype=self.codes.dtype)
        return csr_array((self.values.ravel(), self.codes.ravel(), starts), shape=(self.length, self.width))

    @cached_property
    def _factors(self) -> list[_Factor]:
        return [
            _Factor.of(codes, values, self.width) for codes, values in zip(self.codes.T, self.values.T, strict=True)
        ]

    def dot(self, coef: Array) -> Array:
        """X @ coef, for one vector (d,) or several (k, d)."""
        if self.is_dense:
            return _products(coef, self.dense)
        product = coef[..., self.dense_at] @ self.dense
        padded = np.concatenate([coef, np.zeros((*coef.shape[:-1], 1))], axis=-1)
        for factor in self._factors:
            product += factor.times(padded.take(factor.codes, axis=-1))
        return product

    def tdot(self, rowwise: Array) -> Array:
        """Xᵀ @ rowwise, for one vector (m,) or several (k, m)."""
        dense = _products(rowwise, self.dense.T)
        if self.is_dense:
            return dense
        product = np.zeros((*rowwise.shape[:-1], self.width))
        for sums, line in zip(np.atleast_2d(product), np.atleast_2d(rowwise), strict=True):
            for factor in self._factors:
                sums += factor.sums(factor.times(line), self.width)
        product[..., self.dense_at] = dense
        return product

    def group_sums(self, member: sparray) -> csr_array:
        """member @ X, for a sparse (groups, m) matrix. The result is sparse too."""
        from scipy.sparse import csr_array

        groups, k = member.shape[0], len(self.dense_at)
        entries = (member @ self.dense.T).ravel(), np.tile(self.dense_at, groups), k * np.arange(groups + 1)
        sums = csr_array(entries, shape=(groups, self.width))
        return sums if self.is_dense else sums + member @ self._sparse

    def gram(self, weights: Array | None = None) -> Array:
        """Xᵀ diag(weights) X, for weights of at least 0."""
        if self.is_dense:
            return self._dense_gram(weights)
        d, crossed = self.width, np.zeros((self.width, self.width))  # half of it; the transpose is the other half
        for a, factor in enumerate(self._factors):
            weighted = factor.times(weights)
            crossed.flat[:: d + 1] += factor.sums(factor.times(weighted), d) / 2
            for j, line in zip(self.dense_at, self.dense, strict=True):
                crossed[j] += factor.sums(line if weighted is None else weighted * line, d)
            for other in self._factors[:a]:
                cells = np.bincount(factor.codes * (d + 1) + other.codes, other.times(weighted), (d + 1) ** 2)
                crossed += cells.reshape(d + 1, d + 1)[:d, :d]
        gram = crossed + crossed.T
        gram[np.ix_(self.dense_at, self.dense_at)] = self._dense_gram(weights)
        return gram

    def _dense_gram(self, weights: Array | None) -> Array:
        if len(self.dense) <= NARROW and self.length > LONG:
            gram = np.empty((len(self.dense),) * 2)
            for j, line in enumerate(self.dense):
                weighted = line if weights is None else line * weights
                gram[j, : j + 1] = gram[: j + 1, j] = _products(self.dense[: j + 1], weighted)
            return gram
        return reduce(np.add, (self._tile_gram(some, weights) for some in self._tiles()))

    def _tile_gram(self, some: slice, weights: Array | None) -> Array:
        tile = self.dense[:, some]
        tile = np.ascontiguousarray(tile) if weights is None else tile * np.sqrt(weights[some])
        return np.dot(tile, tile.T)

    def squares(self, weights: Array | None = None) -> Array:
        """The diagonal of `gram`."""
        squares: Array = np.zeros(self.width)
        if not self.is_dense:
            squares = np.bincount(
                self.codes.ravel(), (self.values.T**2 * (1 if weights is None else weights)).T.ravel(), self.width
            )
        squares[self.dense_at] = np.einsum(
            "ji,ji->j", self.dense if weights is None else self.dense * weights, self.dense
        )
        return squares

    def quadratic(self, form: Array) -> Array:
        """xᵀ form x for every row x, with `form` symmetric."""
        if self.is_dense:
            total = np.empty(self.length)
            for some in self._tiles():
                np.einsum("ji,ji->i", form @ self.dense[:, some], self.dense[:, some], out=total[some])
            return total
        lines = 2 * form[self.dense_at]
        lines[:, self.dense_at] /= 2
        total = np.einsum("ji,ji->i", self.dot(lines), self.dense)
        diagonal = np.append(form.diagonal(), 0)
        for a, factor in enumerate(self._factors):
            total += factor.times(factor.times(diagonal.take(factor.codes)))
            for b in range(a):
                total += 2 * form[self.codes[:, a], self.codes[:, b]] * self.values[:, a] * self.values[:, b]
        return total

    def _tiles(self) -> list[slice]:
        """Slices long enough that the d × d work for each one is small beside its rows."""
        return self.slices(len(self.dense), least=256 + 8 * len(self.dense))

    def take(self, rows: Array | slice) -> Matrix:
        """Some rows, by position. A slice gives a view."""
        if isinstance(rows, slice):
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

    def slices(self, lines: int, cells: int = 2**17, least: int = 256) -> list[slice]:
        """Row ranges on which a product with so many lines stays in the cache."""
        if self.length <= least:
            return [slice(None)]
        step = max(cells // max(lines, 10), least)  # BLAS would share out a longer narrow product, at a loss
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


def _products(left: Array, right: Array) -> Array:
    """left @ right. `dot` is quicker to call and always lets other threads run, but it would copy a view."""
    return np.dot(left, right) if left.flags.forc and right.flags.forc else left @ right
