"""A design that the user gives as a matrix."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, is_partitioned
from robustlm.data.queries import is_query
from robustlm.data.series import library
from robustlm.data.values import as_floats, normalise
from robustlm.design.spec import NewRows
from robustlm.errors import DataError, counted, listing
from robustlm.families.base import Family
from robustlm.formula.limits import allocate, check_columns
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk


@dataclass(frozen=True)
class MatrixSpec:
    names: list[str]
    named: bool  # whether the names are the user's, so that new rows can be matched by them
    response: str
    family: Family
    constant: Array | None
    absorbed: ClassVar[tuple[()]] = ()
    factors: ClassVar[tuple[()]] = ()
    trials: ClassVar[bool] = False

    @property
    def description(self) -> str:
        return f"{self.response} on a matrix of {counted(len(self.names), 'column')}"

    @property
    def terms(self) -> list[str]:
        return self.names

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.names)

    @property
    def term_factors(self) -> dict[str, frozenset[int]]:
        """Each column but the constant is a term, with itself for its only factor."""
        is_slope = np.ones(len(self.names), bool) if self.constant is None else self.constant == 0
        return {name: frozenset([j]) for j, name in enumerate(self.names) if is_slope[j]}

    @property
    def dense_at(self) -> Array:
        return np.arange(len(self.names))

    def check_partitioned(self) -> None:
        """A matrix has no lags, so it can always be read partition by partition."""

    def new_rows(self, data: Any) -> NewRows:
        if not is_query(data) and np.ndim(data) == 1 and len(self.names) > 1:
            data = np.asarray(data)[None]
        frame, columns, _ = read_matrix(data, self.names if self.named else None)
        if len(columns) != len(self.names):
            raise DataError(
                f"The new rows have {counted(len(columns), 'column')}, but the fit had {len(self.names)}: "
                f"{listing(self.names)}."
            )
        columns, positions = complete_rows(columns, self.names)
        return NewRows(Chunk(Matrix(columns), np.empty(columns.shape[1])), positions, frame)


def read_matrix(X: Any, wanted: list[str] | None = None) -> tuple[Frame, Array, list[str] | None]:
    """A frame for the rows, a float copy of X transposed, and the columns' names if it has any."""
    if is_partitioned(X):
        raise DataError("fit_matrix needs X in memory. For a Dask DataFrame use fit with a formula, such as 'y ~ .'.")
    X = X.to_frame() if isinstance(X, pd.Series) else X
    if isinstance(X, pd.DataFrame | dict) or library(X) in ("polars", "pyarrow") or is_query(X):
        frame = Frame(X)
        names = list(wanted or frame.names)
        frame.fetch(names)
        columns = _space(len(names), frame.length)
        for column, name in zip(columns, names, strict=True):
            column[:] = _numbers(normalise(frame[name]), f"The column {name!r} of X")
        return frame, columns, names
    X = np.ma.filled(X.astype(float), np.nan) if isinstance(X, np.ma.MaskedArray) else X
    X = X if hasattr(X, "toarray") or isinstance(X, np.ndarray) else _numbers(X, "X")
    if X.ndim not in (1, 2):
        raise DataError(f"X must be a matrix with a row for each observation, but has shape {X.shape}.")
    X = X.tocsr() if hasattr(X, "toarray") else np.asarray(X)[:, None] if X.ndim == 1 else np.asarray(X)
    columns, step = _space(*X.shape[::-1]), max(2**16 // max(X.shape[1], 1), 64)
    for start in range(0, X.shape[0], step):  # transposing is several times quicker in tiles that fit in the cache
        tile = X[start : start + step]
        columns[:, start : start + step] = _numbers(tile.toarray() if hasattr(tile, "toarray") else tile, "X").T
    return Frame(pd.DataFrame(index=pd.RangeIndex(X.shape[0]))), columns, None


def _space(width: int, rows: int) -> Array:
    if not width:
        raise DataError("X has no columns. For the mean alone, give it a column of ones.")
    check_columns(width, "X")
    return allocate(width, rows, "X")


def _numbers(values: object, what: str) -> Array:
    try:
        return as_floats(values)
    except TypeError, ValueError:
        raise DataError(
            f"{what} is not numeric, or its rows differ in length. Convert it; only a formula codes text as factors."
        ) from None


def find_missing(columns: Array, names: list[str]) -> dict[str, Array]:
    """The missing values of each column that has some. Infinite ones are an error."""
    missing = {}
    for j in np.flatnonzero(~np.isfinite(columns).all(axis=1)):
        if count := np.count_nonzero(np.isinf(columns[j])):
            raise DataError(
                f"The column {names[j]!r} of X is infinite in {counted(count, 'row')}. Drop them, "
                "or replace the values with NaN."
            )
        missing[names[j]] = np.isnan(columns[j])
    return missing


def complete_rows(columns: Array, names: list[str]) -> tuple[Array, Array | None]:
    """The rows without missing values, and their positions unless that is all of them."""
    if not (missing := find_missing(columns, names)):
        return columns, None
    positions = np.flatnonzero(~np.logical_or.reduce(list(missing.values())))
    return columns.take(positions, axis=1), positions


def find_constant(columns: Array) -> Array | None:
    """Coefficients that give 1 on every row, if some column is constant."""
    for j in np.flatnonzero((columns[:, 0] == columns[:, -1]) & (columns[:, 0] != 0)).tolist():
        if (columns[j] == columns[j, 0]).all():
            return np.eye(1, len(columns), j)[0] / columns[j, 0]
    return None
