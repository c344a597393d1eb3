"""The two kinds of value that a factor can take: numbers and levels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustlm.numerics.matrix import Array

_DAY = pd.Timedelta(days=1)
_BOOLEANS = pd.Index([False, True])
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}


def normalise(series: pd.Series) -> pd.Series:
    """Give a column of Python objects, or of a rare type, the type that its values have."""
    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return normalise(series.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "iufbU":
        return normalise(series.array.__arrow_array__().to_pandas())
    if isinstance(dtype, pd.CategoricalDtype) and any(isinstance(level, bytes) for level in dtype.categories[:1]):
        return series.cat.rename_categories(decoded)
    if not isinstance(dtype, np.dtypes.ObjectDType | np.dtypes.BytesDType):
        return series
    held = pd.api.types.infer_dtype(series, skipna=True)
    if held.startswith(("mixed", "unknown")):  # pd.NA, NaT and Stata's missing values hide a column's type
        series = series.mask(np.fromiter(map(_is_tagged_missing, series), bool, len(series)))
        held = pd.api.types.infer_dtype(series.dropna())
    if held in _NUMBERS or held == "empty":
        whole = held == "integer" and series.dropna().abs().max() < 2**63
        return series.astype("Int64") if whole else series.where(series.notna(), np.nan).astype(float)
    if held == "bytes":
        return series.astype(object).map(decoded)
    if held == "boolean":
        return series.astype("boolean")
    if held in ("date", "datetime", "datetime64"):
        return pd.to_datetime(series, utc=getattr(series.dropna().iloc[0], "tzinfo", None) is not None)
    return pd.to_timedelta(series) if held.startswith("timedelta") else series


def decoded(value: Any) -> Any:
    """Bytes, which is how read_sas gives text, as text. What is not UTF-8 is read as Latin-1, SAS's usual encoding."""
    if not isinstance(value, bytes):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _is_tagged_missing(value: object) -> bool:
    """Stata's .a to .z, which read_stata(convert_missing=True) keeps as objects."""
    return type(value).__name__ == "StataMissingValue"


def as_written(values: Any) -> Any:
    """Single-precision numbers as the short decimals that they stand for: 0.2, and not 0.20000000298."""
    with np.errstate(all="ignore"):
        single = as_floats(values).astype(np.float32)
        exact = single.astype(float)
        digits = 6 - np.floor(np.log10(np.abs(exact)))
        short = np.round(exact * 10.0**digits) / 10.0**digits
        short = np.where((digits >= 0) & (short.astype(np.float32) == single), short, exact)
    return pd.Series(short) if isinstance(values, pd.Series) else short[()]


def as_floats(values: Any) -> Array:
    """Numbers as floats, dates as days since 1970, and durations as days."""
    kind = getattr(getattr(values, "dtype", None), "kind", "")
    if kind in ("M", "m"):
        values = pd.Series(values)
        if kind == "M":
            values = (values.dt.tz_convert(None) if values.dt.tz else values) - pd.Timestamp(0).as_unit("s")
        values = values / _DAY
    if kind == "c" or isinstance(values, Coded) or (kind in ("O", "U") and pd.api.types.is_string_dtype(values)):
        raise TypeError("it needs real numbers, not text or levels")
    if hasattr(values, "to_numpy"):
        return values.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(values, dtype=float)


@dataclass(slots=True)
class Numbers:
    """A numeric factor. A plain column keeps its own type until it is written into the design."""

    values: Any  # (rows,) or (columns, rows)

    @property
    def width(self) -> int:
        return 1 if self.values.ndim == 1 else len(self.values)

    def write(self, out: Array) -> None:
        out[...] = self.values if isinstance(self.values, np.ndarray) else as_floats(self.values)

    def columns(self) -> Array:
        out = np.empty((self.width, self.values.shape[-1]))
        self.write(out)
        return out

    def take(self, rows: Array) -> Numbers:
        return Numbers(self.values[rows] if self.values.ndim == 1 else self.values[:, rows])


@dataclass(slots=True)
class Coded:
    """A categorical factor. A code of −1 is missing."""

    codes: Array
    levels: pd.Index
    ordered: bool = False  # whether the order of `levels` was given, or is still to be sorted
    declared: bool = False  # whether the user asked for a factor, or it just holds text
    complete: bool = False  # whether levels that do not occur still have a position
    contrast: object = None
    references: tuple[Hashable, ...] = ()  # of each relevel() in turn

    @staticmethod
    def of(values: Any) -> Coded:
        if isinstance(values, Coded):
            return values
        if isinstance(values, Numbers):
            values = values.columns()[0]
        series = normalise(values if isinstance(values, pd.Series) else pd.Series(values))
        if isinstance(series.dtype, pd.CategoricalDtype):
            return Coded(
                np.asarray(series.array.codes), series.cat.categories, ordered=True, declared=True, complete=True
            )
        if series.dtype == bool:
            return Coded(series.to_numpy(np.int8), _BOOLEANS, declared=True)
        codes, levels = pd.factorize(series.values if series.dtype.kind not in "mM" else series.array)
        return Coded(codes, as_index(levels), declared=series.dtype.kind in "biufmM")

    def take(self, rows: Array) -> Coded:
        return replace(self, codes=self.codes[rows])


type Value = Numbers | Coded


def plain(level: object) -> str | float:
    """A level as something that JSON holds."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else decoded(level) if isinstance(level, bytes) else str(level)


def positions_in(levels: Sequence[Hashable], labels: pd.Index) -> Array:
    """Each label's position, or −1. Failing that, 25 matches "25", and 0.1 its rounding to single precision."""
    exact = {plain(level): i for i, level in enumerate(levels)}
    given = list(map(plain, labels.tolist()))
    positions = np.array([exact.get(label, -1) for label in given], np.intp)
    if (positions < 0).any():
        loose = {_spelling(level): i for level, i in exact.items()}
        for j in np.flatnonzero(positions < 0):
            positions[j] = loose.get(_spelling(given[j]), -1)
    return positions


def _spelling(level: str | float) -> str:
    if not isinstance(level, float):
        return str(level)
    if level.is_integer():
        return str(int(level))
    return str(np.float32(level) if abs(level) < 1e38 and float(np.float32(level)) == level else level)


def as_index(labels: Any) -> pd.Index:
    """Labels as they are, without pandas' guess at a better type."""
    dtype = getattr(labels, "dtype", object)
    return pd.Index(labels, np.float32 if dtype == np.float16 else dtype, copy=False, tupleize_cols=False)


def as_value(result: Any) -> Value:
    """What an expression gave, as numbers or levels."""
    if isinstance(result, Coded):
        return result
    if np.ndim(result) == 2 and np.shape(result)[1] > 1:
        return Numbers(as_floats(result).T)
    series = normalise(pd.Series(np.asarray(result)[:, 0] if np.ndim(result) == 2 else result))
    return Numbers(as_floats(series)) if series.dtype.kind in "iufmMc" else Coded.of(series)
