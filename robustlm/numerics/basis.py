"""Working coordinates in which the normal equations are safe, with aliased columns left out.

An ordinary design is used as it is. An ill-conditioned one is centred and orthogonalised by a
chunked QR, which sees near-collinearity that XᵀX has already lost.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, Rows, filled

ALIASED = 1e-10  # of a column's centred length; R's 1e-7 would drop a column of NIST's Filip
ROUNDED = 1e-14  # of its raw length: a column that is constant but for rounding
ALIASED_BY_GRAM = 1e-7  # wide factors are judged from XᵀX, which cannot see further
NEARLY = 1e-5  # of its centred length; a column with more that is new is never put down to rounding
SINGLE = float(np.finfo(np.float32).eps)
ORDINARY = 1e40  # a column's sum of squares, beyond which products with it could leave the range of floats


@dataclass(frozen=True)
class ChangeOfBasis:
    """A change of basis: the design's coefficients are `transform` times the working ones."""

    width: int
    kept: Array  # the design columns that are not aliased
    transform: Array | None = None  # None is the identity
    null: Array | None = None  # for each aliased column, a combination that is 0 on every row

    def to_design(self, working: Array) -> Array:
        """Turn working coefficients, along the last axis, into the design's."""
        return working if self.transform is None else working @ self.transform.T

    def from_design(self, coef: Array) -> Array:
        """Working coefficients with the same predictions, along the last axis."""
        if self.transform is None or self.null is None:
            return coef
        system = np.column_stack([self.transform, self.null.T])
        if system.shape[1] == self.width:
            solved = np.linalg.solve(system, coef.T)
        else:  # a penalty allows more columns than the design has
            solved = scipy.linalg.lstsq(system, coef.T, lapack_driver="gelsy")[0]
        return solved[: self.transform.shape[1]].T

    def to_working(self, contrasts: Array) -> Array:
        """Turn contrasts of the design's coefficients, along the last axis, into contrasts of the working ones."""
        return contrasts if self.transform is None else contrasts @ self.transform

    def positions(self, columns: Sequence[int] | Array) -> Array:
        """Where those of the design's `columns` that are kept stand among the working ones."""
        return np.flatnonzero(np.isin(self.kept, columns))

    def keeping(self, kept: Array, null: Array) -> ChangeOfBasis:
        """With only some of the working columns. `null` has a combination of them for each of the others."""
        assert self.transform is not None and self.null is not None
        null = np.concatenate([self.null, self.to_design(null)])
        return ChangeOfBasis(self.width, self.kept[kept], self.transform[:, kept], null)


def outside_span(X: Matrix, null: Array, floor: float = 0.0) -> Array:
    """Which rows give some `null` combination more than the rounding of its terms, and than the `floor`."""
    sizes = X.with_dense(np.abs(X.dense)).dot(np.abs(null))
    return np.logical_or.reduce(np.abs(X.dot(null)) > 1e-6 * np.abs(sizes) + floor)


def gram_of(chunk: Chunk) -> Array:
    return chunk.X.gram(chunk.case_weights)


def condition(rows: Rows, gram: Array, dense_at: Array, constant: Array | None) -> tuple[Rows, Array, ChangeOfBasis]:
    """The rows and their Gram matrix in working coordinates, and the change of basis back to the design."""
    d = len(gram)
    squares = gram.diagonal().tolist()
    if linalg.well_conditioned(gram) and min(squares) > 1 / ORDINARY and max(squares) < ORDINARY:
        return rows, gram, ChangeOfBasis(d, np.arange(d))
    rows, basis = _orthogonalise(rows, gram, dense_at, constant)
    gram = rows.reduce(gram_of)
    if len(dense_at) == d or not len(gram) or linalg.well_conditioned(gram):
        return rows, gram, basis
    kept, null = independent_columns(gram, ALIASED_BY_GRAM * np.sqrt(gram.diagonal()))
    return _with_matrix(rows, lambda X: X.columns(kept)), gram[np.ix_(kept, kept)], basis.keeping(kept, null)


def independent_columns(gram: Array, floors: Array) -> tuple[Array, Array]:
    """The columns that add more than their floor to the earlier ones, and the null combinations of the others."""
    lengths = np.sqrt(gram.diagonal())
    scales = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
    informative = values > 1e-12 * values[-1]
    kept, _, null = _independent((vectors[:, informative] * np.sqrt(values[informative])).T * lengths, floors)
    return kept, null


def standardise(
    rows: Rows, means: Array, dense_at: Array, constant: Array | None, n: float, first_cell: int
) -> tuple[Rows, ChangeOfBasis, Array]:
    """Centre the columns for a penalised fit, and give their standard deviations (0 for the intercept).

    Constant columns beside the intercept are aliased, but not empty cells, which the penalty settles.
    """
    d = len(means)
    intercept = np.flatnonzero(constant) if constant is not None and np.count_nonzero(constant) == 1 else np.arange(0)
    shift = np.zeros(d)
    if intercept.size:
        shift[dense_at] = means[dense_at]
        shift[intercept] = 0
        rows = _with_matrix(rows, lambda X: X.with_dense(X.dense - shift[X.dense_at, None]))
    squares = rows.reduce(lambda chunk: chunk.X.squares(chunk.case_weights)) / n
    spread = np.sqrt(np.maximum(squares - (means - shift) ** 2, 0))
    spread[intercept] = 0
    flat = np.setdiff1d(np.flatnonzero((spread <= 100 * ROUNDED * np.abs(means))[:first_cell]), intercept)
    kept = np.delete(np.arange(d), flat)
    transform, null = np.zeros((d, len(kept))), np.zeros((len(flat), d))
    transform[kept, np.arange(len(kept))] = null[np.arange(len(flat)), flat] = 1
    for j in intercept:
        transform[j] -= shift[kept] / means[j]
        null[:, j] = -means[flat] / means[j]
    if flat.size:
        rows = _with_matrix(rows, lambda X: X.columns(kept))
    return rows, ChangeOfBasis(d, kept, transform, null), spread


def drop_aliased(rows: Rows, basis: ChangeOfBasis, among: Array, dense_at: Array) -> tuple[Rows, ChangeOfBasis]:
    """Leave out each of these working columns that is a combination of earlier ones among them."""
    some = _with_matrix(rows, lambda X: X.columns(among))
    found = condition(some, some.reduce(gram_of), np.flatnonzero(np.isin(basis.kept[among], dense_at)), None)[2]
    if not (aliased := np.delete(among, found.kept)).size:
        return rows, basis
    kept, null = np.delete(np.arange(len(basis.kept)), aliased), np.zeros((len(aliased), len(basis.kept)))
    null[:, among] = found.null
    return _with_matrix(rows, lambda X: X.columns(kept)), basis.keeping(kept, null)


def _with_matrix(rows: Rows, change: Callable[[Matrix], Matrix]) -> Rows:
    return rows.map(lambda chunk: replace(chunk, X=change(chunk.X)))


class _Triangle:
    """The R of a QR factorisation. Adding two stacks their rows."""

    def __init__(self, rows: Array) -> None:
        self.root = np.linalg.qr(rows, mode="r")

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle(np.concatenate([self.root, other.root]))


def _orthogonalise(rows: Rows, gram: Array, dense_at: Array, constant: Array | None) -> tuple[Rows, ChangeOfBasis]:
    """Replace the dense columns by orthonormal ones that span the same nested spaces."""
    d = len(gram)
    shift, centring = np.zeros(d), np.eye(d)
    if constant is not None:
        shift[dense_at] = (gram @ constant / (constant @ gram @ constant) * (constant == 0))[dense_at]
        centring -= np.outer(constant, shift)

    def triangle(chunk: Chunk) -> _Triangle:
        roots = np.sqrt(filled(chunk.case_weights, len(chunk.y)))
        return _Triangle(((chunk.X.dense - shift[dense_at, None]) * roots).T)

    root = rows.reduce(triangle).root
    lengths = np.sqrt(gram.diagonal()[dense_at])
    floors = np.maximum(ALIASED * np.linalg.norm(root, axis=0), ROUNDED * lengths)
    independent, root, dense_null = _independent(root, floors, lengths * _single_precision(rows))
    columns = dense_at[independent]
    kept = np.setdiff1d(np.arange(d), np.delete(dense_at, independent))
    transform = centring.copy()
    transform[:, columns] = centring[:, columns] @ scipy.linalg.solve_triangular(root, np.eye(len(root)))

    def orthonormal(X: Matrix) -> Matrix:
        X = X.columns(kept)
        return X.with_dense(
            np.ascontiguousarray(scipy.linalg.solve_triangular(root, X.dense - shift[columns, None], trans="T"))
        )

    return _with_matrix(rows, orthonormal), ChangeOfBasis(
        d, kept, transform[:, kept], dense_null @ centring[:, dense_at].T
    )


def _single_precision(rows: Rows) -> Array:
    """The relative rounding of dense columns that were stored as Stata's are, even if they have since been text.

    It is NaN for a column with more digits, which may be an exact function of a rounded one.
    """

    def tally(chunk: Chunk) -> Array:
        columns = chunk.X.dense
        with np.errstate(over="ignore"):
            finer = np.abs(columns - columns.astype(np.float32)) > 1e-13 * np.abs(columns)
        return np.array([finer.sum(axis=1), (columns * 64 != np.rint(columns * 64)).sum(axis=1)])

    finer, inexact = rows.reduce(tally)  # whole numbers, halves and the like lose nothing
    return np.where(finer > 0, np.nan, SINGLE * (inexact > 0))


def _independent(root: Array, floors: Array, rounding: Array | None = None) -> tuple[Array, Array, Array]:
    """Gram–Schmidt from the left that passes over a column when less than its floor is new.

    A part that the `rounding` of the columns could explain does not count as new.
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
        length, floor = np.linalg.norm(rest), floors[j]
        if rounding is not None and not np.isnan(rounding[j]) and 0 < length < NEARLY * np.linalg.norm(root[:, j]):
            mix = scipy.linalg.solve_triangular(parts[:rank, kept], parts[:rank, j])
            floor = max(floor, rounding[j] + np.nansum(np.abs(mix) * rounding[kept]))
        if length > floor:
            directions[rank], parts[rank, j] = rest / length, length
            kept.append(j)
    aliased = np.delete(np.arange(d), kept)
    triangle = parts[: len(kept), kept]
    null = np.eye(d)[aliased]
    null[:, kept] = -scipy.linalg.solve_triangular(triangle, parts[: len(kept), aliased]).T
    return np.array(kept, np.intp), triangle, null
