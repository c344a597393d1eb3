"""A column of any library as a pandas Series."""

from collections.abc import Callable
from typing import Any

import pandas as pd


def library(data: object) -> str:
    return type(data).__module__.partition(".")[0]


def as_series(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return column
    return CONVERTERS.get(library(column), pd.Series)(column)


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


CONVERTERS: dict[str, Callable[[Any], pd.Series]] = {"polars": _from_polars, "pyarrow": _from_arrow}
