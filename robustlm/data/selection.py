"""The one step from a frame to clean columns: pick, normalise, and drop incomplete rows."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.frames import ColumnData, Frame
from robustlm.data.values import Numbers, Value, as_floats, as_value, normalise
from robustlm.errors import DataError, counted
from robustlm.numerics.matrix import Array


class Tally(NamedTuple):
    """What became of the rows. The tallies of a Dask DataFrame's partitions are added field by field."""

    rows: int
    dropped: int  # for missing values
    unweighted: int  # for a weight of 0
    gaps: Counter[str]  # missing values in each column that has some


class Selection:
    """Some columns of a frame, on the rows that are kept."""

    def __init__(
        self, frame: Frame, needed: Iterable[str], tolerant: Iterable[str] = (), subset: Array | None = None
    ) -> None:
        """A row is dropped if a `needed` column is missing there. The `tolerant` columns may have missing values."""
        needed = dict.fromkeys(needed)
        names = needed | dict.fromkeys(tolerant)
        frame.fetch(names)
        self.frame, self.length = frame, frame.length
        self.rows: Array | None = None  # the positions kept, or None for all
        self.gaps: Counter[str] = Counter()
        self.dropped = self.unweighted = 0
        given = {name: frame[name] for name in names}
        self.columns = {name: normalise(each) if isinstance(each, pd.Series) else each for name, each in given.items()}
        if subset is not None:
            self.keep(subset)
        found = {name: _missing_and_infinite(self.columns[name]) for name in needed}
        self.drop({name: self.kept(missing) for name, (missing, _) in found.items() if missing.any()})
        for name, (_, infinite) in found.items():
            if infinite.any() and (count := np.count_nonzero(self.kept(infinite))):
                raise DataError(
                    f"{name!r} is infinite in {counted(count, 'row')}. Drop them, or replace the values with NaN."
                )

    @property
    def positions(self) -> Array:
        return np.arange(self.length) if self.rows is None else self.rows

    @property
    def tally(self) -> Tally:
        return Tally(self.length, self.dropped, self.unweighted, self.gaps)

    def kept(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]

    def drop(self, missing: dict[str, Array]) -> Array | None:
        """Drop the rows flagged in any mask. Returns the positions, among those so far kept, that remain."""
        if not (missing := {name: mask for name, mask in missing.items() if mask.any()}):
            return None
        self.gaps.update({name: int(np.count_nonzero(mask)) for name, mask in missing.items()})
        before, remaining = self.length, self.keep(~np.logical_or.reduce(list(missing.values())))
        self.dropped += before - self.length
        return remaining

    def drop_weightless(self, weights: Array) -> Array | None:
        if weights.all():
            return None
        self.unweighted += int(np.count_nonzero(weights == 0))
        return self.keep(weights > 0)

    def keep(self, mask: Array) -> Array:
        remaining = np.flatnonzero(mask)
        self.rows, self.length = remaining if self.rows is None else self.rows[remaining], len(remaining)
        return remaining

    def value(self, name: str) -> Value:
        """A column on the kept rows, as numbers or as levels."""
        column = self.columns[name]
        is_numeric = isinstance(column, pd.Series) and column.dtype.kind in "iuf"
        value = Numbers(column.values) if is_numeric else as_value(column)
        return value if self.rows is None else value.take(self.rows)

    def at(self, rows: Array | None) -> Selection:
        """The same columns at these positions of the frame, or at all."""
        other = copy.copy(self)
        other.rows, other.length = rows, self.frame.length if rows is None else len(rows)
        return other

    def copy_of(self, name: str) -> ColumnData:
        """A copy of a column on the kept rows, indexed from 0. A term may change it without harm to the table."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return self.kept(column).copy()
        if isinstance(column, pd.DataFrame):
            return column.take(self.positions).reset_index(drop=True)
        values = column.values if isinstance(column.dtype, np.dtype) else column.array
        values = values.copy() if self.rows is None else values.take(self.rows)
        return pd.Series(values, dtype=object if column.dtype == object else None, name=name, copy=False)


def widened(column: pd.Series) -> pd.Series:
    """Numbers in a NumPy type wide enough not to overflow. Booleans stay nullable only if some are missing."""
    kind = column.dtype.kind
    if kind not in "iufb" or column.dtype in (np.float64, np.int64, np.bool_):
        return column
    if kind == "b":
        return column.astype("boolean" if column.hasnans else bool)
    exact = kind != "f" and not column.hasnans and (kind != "u" or not len(column) or column.max() < 2**63)
    return pd.Series(column.to_numpy(np.int64) if exact else as_floats(column), name=column.name)


def _missing_and_infinite(column: ColumnData) -> tuple[Array, Array]:
    """Which rows of a column are missing, and which are infinite."""
    none = np.zeros(len(column), bool)
    if isinstance(column, pd.DataFrame):  # the formula picks columns from it, and the others may have missing values
        return none, none
    if isinstance(column, np.ndarray):
        return pd.isna(column).reshape(len(column), -1).any(axis=1), none
    if column.dtype.kind == "f":
        values = as_floats(column.values)
        return np.isnan(values), np.isinf(values)
    return pd.isna(column.array), none
