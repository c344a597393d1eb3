"""One view of any table: pandas, polars, Arrow or a dict of columns."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from robustlm.errors import DataError, counted, listing, suggestion, warn

Column: TypeAlias = pd.Series | pd.DataFrame | np.ndarray  # the last two from a caller's variable with several columns
Table: TypeAlias = pd.Series | pd.DataFrame
PerRow: TypeAlias = Any  # a name, or one value for each row in a container of any library
_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def library(data: object) -> str:
    return type(data).__module__.partition(".")[0]


def is_partitioned(data: object) -> bool:
    return hasattr(type(data), "map_partitions")


class Frame:
    """Columns by name, each turned into pandas only when it is used."""

    def __init__(self, given: object) -> None:
        data, self.failures = _collected(given) if hasattr(type(given), "collect_schema") else (_as_table(given), {})
        self.data = data
        self.extra: dict[str, Column] = {}  # per-row values that the caller gave beside the table
        keys = (
            data.columns.tolist()
            if isinstance(data, pd.DataFrame)
            else data.column_names
            if library(data) == "pyarrow"
            else data.columns
        )
        self.names = (*map(str, keys), *self.failures)
        self.keys = dict(zip(self.names, keys, strict=False))
        self.length = len(data)
        levels = data.index.names if isinstance(data, pd.DataFrame) else ()
        self.index_names = tuple(name for name in levels if isinstance(name, str) and name not in self.keys)

    @property
    def index(self) -> pd.Index:
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(self.length)

    def __getitem__(self, name: str) -> pd.Series:
        if name in self.extra:
            return self.extra[name]
        if name in self.index_names:
            return pd.Series(self.data.index.get_level_values(name))
        if name in self.failures:
            raise DataError(f"The column {name!r} cannot be computed: {self.failures[name]}")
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
        return (
            self.data if isinstance(self.data, pd.DataFrame) else pd.DataFrame({name: self[name] for name in self.keys})
        )

    def aligned(self, values: PerRow, what: str) -> Column:
        """Per-row values from outside the table: pandas objects by their index, anything else by position."""
        if isinstance(values, pd.Series | pd.DataFrame) and isinstance(self.data, pd.DataFrame):
            return self._by_index(values, what)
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
        """Cut loose from the user's table, so that later edits to it change no result."""
        if isinstance(self.data, pd.DataFrame):
            self.data = self.data.copy(deep=not _COPY_ON_WRITE)
        elif library(self.data) == "polars":
            self.data = self.data.clone()
        return self

    def _by_index(self, values: Table, what: str) -> Table:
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


def as_series(column: PerRow) -> pd.Series:
    if isinstance(column, pd.Series):
        return column
    return _CONVERTERS.get(library(column), pd.Series)(column)


def _from_polars(column: Any) -> pd.Series:
    """Through NumPy, since polars does not need pyarrow."""
    kind = column.dtype.base_type().__name__
    if kind in ("Enum", "Categorical"):
        return pd.Series(
            pd.Categorical(column.to_numpy(), column.dtype.categories.to_list() if kind == "Enum" else None)
        )
    if kind in ("Int128", "UInt128"):  # NumPy has none
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy()))
    values = column.to_numpy()
    series = pd.Series(values, dtype=values.dtype if values.dtype == object else None, copy=False)
    zone = getattr(column.dtype, "time_zone", None)
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series


def _from_arrow(column: Any) -> pd.Series:
    whole = column.null_count and str(column.type).startswith(("int", "uint"))
    return pd.Series(pd.arrays.ArrowExtensionArray(column)) if whole else column.to_pandas()


_CONVERTERS: dict[str, Callable[[Any], pd.Series]] = {"polars": _from_polars, "pyarrow": _from_arrow}


def _collected(data: Any) -> tuple[Any, dict[str, str]]:
    """A polars table in memory, and why any columns are left out: one that fails matters only if it is used.

    The others are collected together, since two runs of a query need not give the rows in the same order.
    """
    if not hasattr(data, "collect"):
        return data, {}
    failures = {}
    try:
        return data.collect(), {}
    except Exception as error:
        cause = str(error).partition("\n")[0]
    try:
        for name in data.collect_schema().names():
            try:
                data.select(name).collect()
            except Exception as error:
                failures[name] = str(error).partition("\n")[0]
        if len(failures) < len(data.collect_schema()):
            return data.drop(failures).collect(), failures
    except Exception:
        pass
    raise DataError(f"The LazyFrame cannot be collected: {cause}")


def _as_table(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "column_names"):
        return data
    if isinstance(data, str | os.PathLike):
        raise DataError(
            f"data is the text or path {str(data)[:80]!r}, not a table. Read it first, as with pandas.read_csv."
        )
    if isinstance(data, pd.Series) and not isinstance(data.index, pd.RangeIndex):  # one row, as from df.iloc[0]
        data = [data.to_dict()]
    if isinstance(data, Mapping):
        data = {name: as_series(column) if library(column) in _CONVERTERS else column for name, column in data.items()}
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
        f"data must be a pandas, polars, Arrow or Dask table, or a dict of columns, not {type(data).__name__}. "
        "Name the columns, as in {'x': [1, 2]}, or fit an array with fit_matrix(X, y)."
    )
