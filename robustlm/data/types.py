"""A column's type in training, and new rows brought to that type, so that a term means the same in both."""

import datetime
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.values import Coded, as_index, normalise, positions_in
from robustlm.errors import DataError, listing

_KINDS = {"b": "booleans", "i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}
_REMEDIES = {"numbers": "pandas.to_numeric", "dates": "pandas.to_datetime", "durations": "pandas.to_timedelta"}
KINDS = ("numbers", "booleans", "dates", "durations", "text", "categories", "objects")


class ColumnType(NamedTuple):
    kind: str  # one of KINDS
    single: bool = False  # whether numbers are in single precision
    zone: str | None = None
    levels: tuple[Hashable, ...] = ()
    ordered: bool = False

    @staticmethod
    def of(column: pd.Series) -> ColumnType:
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return ColumnType("categories", levels=tuple(dtype.categories.tolist()), ordered=bool(dtype.ordered))
        if dtype.kind in _KINDS:
            zone = getattr(dtype, "tz", None)
            return ColumnType(_KINDS[dtype.kind], dtype.kind == "f" and dtype.itemsize == 4, zone and _name(zone))
        return ColumnType("text" if pd.api.types.infer_dtype(column) == "string" else "objects")

    def conform(self, column: pd.Series, name: str, closed: bool = False) -> pd.Series:
        """Convert a new column to this type. A category gains new levels at its end, unless ordered or `closed`."""
        given = ColumnType.of(column)
        if given._replace(single=self.single) == self or self.kind == "objects":
            return column
        if self.kind == "categories":
            return self._as_categories(column, name, closed or self.ordered)
        if given.kind == "categories":
            return self.conform(normalise(column.astype(object)), name)
        try:
            return self._convert(column, "nothing" if column.isna().all() else given.kind)
        except ValueError, TypeError:
            wanted = self.kind + (" with a time zone" if self.zone else " with no time zone" if given.zone else "")
            raise DataError(
                f"{name!r} must be {wanted}, as it was in the fit, but holds {listing(column.dropna()[:3], 3)}. "
                f"Convert it with {_REMEDIES.get(self.kind, 'astype')}."
            ) from None

    def _convert(self, column: pd.Series, given: str) -> pd.Series:
        """Convert a column of the kind `given`, or raise TypeError if that would need a guess."""
        match self.kind, given:
            case "numbers", "booleans" | "text" | "nothing":
                return column.astype("Int64") if given == "booleans" else pd.to_numeric(column.astype(object))
            case "booleans", "numbers" | "nothing":
                return column.astype("boolean")
            case "text", "objects" | "nothing":
                return column.astype(object)
            case "text", "numbers":
                return column.astype("Int64").astype("string")
            case "durations", "nothing":
                return pd.Series(pd.NaT, column.index, "timedelta64[s]")
            case "dates", "nothing":
                return pd.Series(pd.NaT, column.index, "datetime64[s]").dt.tz_localize(self.zone)
            case "dates", "dates" | "text":
                dates = pd.to_datetime(column, format="ISO8601")
                if (dates.dt.tz is None) == (self.zone is None):
                    return dates.dt.tz_convert(self.zone) if self.zone else dates
        raise TypeError

    def _as_categories(self, column: pd.Series, name: str, closed: bool) -> pd.Series:
        coded, levels = Coded.of(column), list(self.levels)
        positions = positions_in(levels, coded.levels)
        unseen = np.intersect1d(np.flatnonzero(positions < 0), coded.codes)
        if unseen.size and closed:
            raise DataError(
                f"{name!r} has the level {listing(coded.levels[unseen])}, which has no place in the order that the "
                f"fit saw: {listing(levels)}. Recode or drop those rows."
            )
        positions[unseen] = len(levels) + np.arange(len(unseen))
        categories = as_index(levels + coded.levels[unseen].tolist()).infer_objects()
        codes = np.append(positions, -1)[coded.codes]
        return pd.Series(pd.Categorical.from_codes(codes, categories, self.ordered), column.index)


def _name(zone: datetime.tzinfo) -> str:
    """A time zone's name that pandas reads back. dateutil's zones print as a call, and are known by their file."""
    if (fixed := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(fixed))
    return f"dateutil/{zone._filename}" if hasattr(zone, "_filename") else str(zone)
