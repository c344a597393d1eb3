"""Working coordinates in which the normal equations are safe, with aliased columns left out.

An ordinary design is used as it is. An ill-conditioned one is centred and orthogonalised by a
chunked QR, which sees near-collinearity that XᵀX has already lost.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from robustlm.core import linalg
from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import Chunk, Rows

ALIASED = 1e-10  # of a column's centred length; R's 1e-7 would drop a column of NIST's Filip
ROUNDED = 1e-14  # of its raw length: a column that is constant but for rounding
ALIASED_BY_GRAM = 1e-7  # wide factors are judged from XᵀX, which cannot see further


@dataclass(frozen=True)
class Basis:
    """design coefficients = transform @ working coefficients."""

    width: int
    kept: Array  # the design columns that are not aliased
    transform: Array | None = None  # None is the identity
    null: Array | None = None  # for each aliased column, a combination that is 0 on every row

    def to_design(self, working: Array) -> Array:
        """Coefficients, along the last axis."""
        return working if self.transform is None else working @ self.transform.T

    def to_working(self, contrasts: Array) -> Array:
        """Contrasts, along the last axis."""
        return contrasts if self.transform is None else contrasts @ self.transform

    def then(self, inner: Basis) -> Basis:
        """This change of coordinates followed by another."""
        assert self.null is not None and inner.null is not None and inner.transform is not None
        null = np.concatenate([self.null, self.to_design(inner.null)])
        return Basis(self.width, self.kept[inner.kept], self.to_design(inner.transform.T).T, null)


def gram_of(chunk: Chunk) -> Array:
    return chunk.X.gram(chunk.mass)


def condition(rows: Rows, gram: Array, dense_at: Array, constant: Array | None) -> tuple[Rows, Array, Basis]:
    """The rows and their Gram matrix in working coordinates, and the way back."""
    d = len(gram)
    if linalg.well_conditioned(gram):
        return rows, gram, Basis(d, np.arange(d))
    rows, basis = _orthogonalise(rows, gram, dense_at, constant)
    gram = rows.reduce(gram_of)
    if len(dense_at) == d or not len(gram) or linalg.well_conditioned(gram):
        return rows, gram, basis
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = 1
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    informative = values > 1e-12 * values[-1]
    root = (vectors[:, informative] * np.sqrt(values[informative])).T * lengths
    kept, _, null = _independent(root, ALIASED_BY_GRAM * lengths)
    inner = Basis(len(gram), kept, np.eye(len(gram))[:, kept], null)
    return _with_matrix(rows, lambda X: X.columns(kept)), gram[np.ix_(kept, kept)], basis.then(inner)


def standardise(rows: Rows, width: int, dense_at: Array, mass: float) -> tuple[Rows, Basis, Array]:
    """Centre the columns for a penalised fit, and give their standard deviations (0 for the intercept).

    Constant columns beside the intercept are aliased.
    """
    means = rows.reduce(lambda chunk: chunk.X.tdot(_mass_or_ones(chunk))) / mass
    squares = rows.reduce(partial(_squared_deviations, means=means))
    spread = np.sqrt(np.maximum(squares, 0) / mass)
    spread[spread <= 100 * ROUNDED * np.abs(means)] = 0
    flat = np.flatnonzero(spread == 0)
    intercept = flat[means[flat] != 0][:1]
    kept = np.union1d(np.flatnonzero(spread), intercept)
    shift = np.zeros(width)
    if intercept.size:
        shift[dense_at] = means[dense_at] * (spread[dense_at] > 0)
    transform, null = np.zeros((width, len(kept))), np.zeros((len(flat) - len(intercept), width))
    transform[kept, np.arange(len(kept))] = 1
    null[np.arange(len(null)), flat[~np.isin(flat, intercept)]] = 1
    if intercept.size:
        transform[intercept] -= shift[kept] / means[intercept]
        null[:, intercept] = -(null @ means)[:, None] / means[intercept]

    def centred(X: Matrix) -> Matrix:
        X = X.with_dense(X.dense - shift[X.dense_at, None])
        return X if len(kept) == width else X.columns(kept)

    return _with_matrix(rows, centred), Basis(width, kept, transform, null), spread[kept]


def _mass_or_ones(chunk: Chunk) -> Array:
    return np.ones(len(chunk.y)) if chunk.mass is None else chunk.mass


def _squared_deviations(chunk: Chunk, means: Array) -> Array:
    X, mass = chunk.X, _mass_or_ones(chunk)
    squares = np.zeros(X.width)
    if not X.is_dense:
        raw = np.bincount(X.codes.ravel(), (X.values**2 * mass[:, None]).ravel(), X.width)
        squares = raw - 2 * means * X.tdot(mass) + means**2 * mass.sum()
    deviations = X.dense - means[X.dense_at, None]
    squares[X.dense_at] = np.square(deviations, out=deviations) @ mass
    return squares


def _with_matrix(rows: Rows, change: Callable[[Matrix], Matrix]) -> Rows:
    return rows.map(lambda chunk: replace(chunk, X=change(chunk.X)))


class _Triangle:
    """The R of a QR factorisation. Adding two stacks their rows."""

    def __init__(self, rows: Array) -> None:
        self.root = np.linalg.qr(rows, mode="r")

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle(np.concatenate([self.root, other.root]))


def _orthogonalise(rows: Rows, gram: Array, dense_at: Array, constant: Array | None) -> tuple[Rows, Basis]:
    """Replace the dense columns by orthonormal ones that span the same nested spaces."""
    d = len(gram)
    shift, centring = np.zeros(d), np.eye(d)
    if constant is not None:
        shift[dense_at] = (gram @ constant / (constant @ gram @ constant) * (constant == 0))[dense_at]
        centring -= np.outer(constant, shift)

    def triangle(chunk: Chunk) -> _Triangle:
        return _Triangle(((chunk.X.dense - shift[dense_at, None]) * np.sqrt(_mass_or_ones(chunk))).T)

    root = rows.reduce(triangle).root
    floors = np.maximum(ALIASED * np.linalg.norm(root, axis=0), ROUNDED * np.sqrt(gram.diagonal()[dense_at]))
    independent, root, dense_null = _independent(root, floors)
    columns = dense_at[independent]
    kept = np.setdiff1d(np.arange(d), np.delete(dense_at, independent))
    transform = centring.copy()
    transform[:, columns] = centring[:, columns] @ solve_triangular(root, np.eye(len(root)))

    def orthonormal(X: Matrix) -> Matrix:
        X = X.columns(kept)
        return X.with_dense(np.ascontiguousarray(solve_triangular(root, X.dense - shift[columns, None], trans="T")))

    return _with_matrix(rows, orthonormal), Basis(d, kept, transform[:, kept], dense_null @ centring[:, dense_at].T)


def _independent(root: Array, floors: Array) -> tuple[Array, Array, Array]:
    """Gram–Schmidt from the left that passes over a column when less than its floor is new.

    Returns the columns kept, their triangular factor, and the null combinations of the others.
    """
    d = root.shape[1]
    directions, parts = np.zeros((d, len(root))), np.zeros((d, d))
    kept: list[int] = []
    for j in range(d):
        rank, rest = len(kept), root[:, j]
        for _ in range(2):  # the second sweep removes the first one's rounding
            along = directions[:rank] @ rest
            rest = rest - along @ directions[:rank]
            parts[:rank, j] += along
        length = np.linalg.norm(rest)
        if length > floors[j]:
            directions[rank], parts[rank, j] = rest / length, length
            kept.append(j)
    aliased = np.delete(np.arange(d), kept)
    triangle = parts[: len(kept), kept]
    null = np.eye(d)[aliased]
    null[:, kept] = -solve_triangular(triangle, parts[: len(kept), aliased]).T
    return np.array(kept, np.intp), triangle, null
