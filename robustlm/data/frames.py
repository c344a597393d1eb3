"""One view of any table: pandas, polars, Arrow, a lazy query or a dict of columns."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.queries import Query, is_query
from robustlm.data.series import CONVERTERS, as_series, library
from robustlm.errors import DataError, counted, listing, suggestion, warn

type ColumnData = pd.Series | pd.DataFrame | np.ndarray  # a caller's variable may have several columns
type PandasData = pd.Series | pd.DataFrame
type PerRow = Any  # a name, or one value for each row in a container of any library


def is_partitioned(data: object) -> bool:
    return hasattr(type(data), "map_partitions")


class Frame:
    """Columns by name, each turned into pandas only when it is used."""

    def __init__(self, given: object) -> None:
        self.data = data = _as_table(given)
        self.extra: dict[str, ColumnData] = {}  # per-row values that the caller gave beside the table
        keys = list(data.column_names if library(data) == "pyarrow" else data.columns)
        self.names = tuple(map(str, keys))
        self.keys = dict(zip(self.names, keys, strict=True))
        levels = data.index.names if isinstance(data, pd.DataFrame) else ()
        self.index_names = tuple(name for name in levels if isinstance(name, str) and name not in self.keys)

    @cached_property
    def length(self) -> int:
        return len(self.data)

    def fetch(self, names: Iterable[str]) -> None:
        """Say which columns are about to be used, so that a query runs once for all of them."""
        if isinstance(self.data, Query):
            self.data.fetch(names)

    @property
    def index(self) -> pd.Index:
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(self.length)

    def __getitem__(self, name: str) -> pd.Series:
        if name in self.extra:
            return self.extra[name]
        if name in self.index_names:
            return pd.Series(self.data.index.get_level_values(name))
        if name not in self.keys:
            raise DataError(
                f"The data have no column {name!r}.{suggestion(name, self.names)} The columns are "
                f"{listing(self.names, 30)}."
            )
        if len(self.keys) < len(self.names) and self.names.count(name) > 1:
            raise DataError(
                f"The data have {self.names.count(name)} columns named {name!r}. Rename or drop all but one."
            )
        return as_series(self.data[self.keys[name]])

    def to_pandas(self) -> pd.DataFrame:
        self.fetch(self.names)
        if isinstance(self.data, pd.DataFrame):
            return self.data
        return pd.DataFrame({name: self[name] for name in self.keys})

    def aligned(self, values: PerRow, what: str) -> ColumnData:
        """Per-row values from outside the table: pandas objects by their index, anything else by position."""
        if isinstance(values, pd.Series | pd.DataFrame) and isinstance(self.data, pd.DataFrame):
            return self._by_index(values, what)
        if is_query(values) or library(values) == "ibis":
            raise DataError(f"{what} is a lazy column with no order of rows. Add it to the table, and give its name.")
        if not hasattr(values, "__len__") or isinstance(values, str | Mapping | set):
            raise DataError(f"{what} must give a value for each row, as a Series or an array does; it is {values!r}.")
        if len(values) != self.length:
            raise DataError(
                f"{what} has {counted(len(values), 'value')} for {counted(self.length, 'row')}. Give one for each row."
            )
        return values if getattr(values, "ndim", 1) > 1 else as_series(values)

    def one_column(self, values: PerRow, what: str) -> pd.Series:
        values = self.aligned(values, what)
        if np.ndim(values) == 1:
            return values
        if np.shape(values)[1:] != (1,):
            raise DataError(f"{what} must be one column, but has shape {np.shape(values)}.")
        return values.iloc[:, 0] if isinstance(values, pd.DataFrame) else pd.Series(np.asarray(values)[:, 0])

    def snapshot(self) -> Frame:
        """Take a copy of the user's table, so that later edits to it change no result."""
        if isinstance(self.data, pd.DataFrame):
            self.data = self.data.copy(deep=False)
        elif library(self.data) == "polars":
            self.data = self.data.clone()
        return self

    def _by_index(self, values: PandasData, what: str) -> PandasData:
        if values.index.equals(self.index):
            return values
        if not values.index.is_unique:
            raise DataError(
                f"{what} has repeated index labels that differ from the data's, so it cannot be aligned. Pass an array."
            )
        absent = np.count_nonzero(values.index.get_indexer(self.index) < 0)
        if absent == self.length:
            raise DataError(f"{what} shares no index label with the data. Give it the data's index, or pass an array.")
        if absent:
            warn(
                f"The index of {what} lacks {counted(absent, 'row')} of the data, which count as missing. "
                "To match by position, pass an array."
            )
        return values.reindex(self.index)


def column_names(data: Any) -> tuple[str, ...]:
    """The names that a formula can use in any table, a Dask DataFrame included: its columns, and a named index."""
    frame = Frame(data._meta if is_partitioned(data) else data)
    return frame.names + frame.index_names


def _as_table(data: Any) -> Any:
    if is_query(data):
        return Query(data)
    if isinstance(data, pd.DataFrame | Query) or hasattr(type(data), "collect_schema") or hasattr(data, "column_names"):
        return data
    if isinstance(data, str | os.PathLike):
        raise DataError(
            f"data is the text or path {str(data)[:80]!r}, not a table. Read it first, as with pandas.read_csv."
        )
    if isinstance(data, pd.Series) and not isinstance(data.index, pd.RangeIndex):  # one row, as from df.iloc[0]
        data = [data.to_dict()]
    if isinstance(data, Mapping):
        data = {name: as_series(column) if library(column) in CONVERTERS else column for name, column in data.items()}
        data = [data] if data and all(map(pd.api.types.is_scalar, data.values())) else data
    is_records = isinstance(data, list) and data and isinstance(data[0], Mapping)
    if isinstance(data, Mapping) or is_records or getattr(getattr(data, "dtype", None), "names", None):
        try:
            return pd.DataFrame(data)
        except (ValueError, TypeError) as error:
            lengths = {name: np.shape(column) for name, column in data.items()} if isinstance(data, Mapping) else error
            raise DataError(
                f"The columns of data must be one-dimensional and equally long, but they are {lengths}."
            ) from None
    raise DataError(
        "data must be a pandas, polars, Arrow, DuckDB, Ibis or Dask table, or a dict of columns, not "
        f"{type(data).__name__}. Name the columns, as in {{'x': [1, 2]}}, or fit an array with fit_matrix(X, y)."
    )
