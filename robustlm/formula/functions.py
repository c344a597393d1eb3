"""The functions and constants that every formula knows."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from patsy import builtins as patsy_builtins

from robustlm.data.values import Coded, as_floats, as_index
from robustlm.errors import listing
from robustlm.formula.transforms import BasisSpline, NaturalSpline, Poly, Scale


def categorical(data: Any, contrast: Any = None, levels: Any = None) -> Coded:
    coded = Coded.of(data)
    coded = replace(coded, declared=True, contrast=coded.contrast if contrast is None else contrast)
    if levels is None:
        return coded
    levels = np.asarray(levels, object).tolist()
    positions = {level: i for i, level in enumerate(levels)}
    used = np.unique(coded.codes[coded.codes >= 0]).tolist()
    if others := [coded.levels[code] for code in used if coded.levels[code] not in positions]:
        raise ValueError(f"levels= lacks {listing(others)}")
    moved = np.array([*(positions.get(level, -1) for level in coded.levels), -1])
    return replace(coded, codes=moved[coded.codes], levels=as_index(levels), ordered=True)


def factor(x: Any, levels: Any = None) -> Coded:
    return categorical(x, levels=levels)


def relevel(x: Any, ref: Any) -> Coded:
    return replace(categorical(x), reference=ref)


def identity(x: Any) -> Any:
    return x


def _like(x: Any, values: Any) -> Any:
    return pd.Series(values) if isinstance(x, pd.Series) else values


def _numeric(function: Any) -> Any:
    """A NumPy function that also takes dates and durations, as days."""
    return lambda x, *more: _like(x, function(as_floats(x), *more))


def as_numeric(x: Any) -> Any:
    return _like(x, as_floats(pd.to_numeric(x) if pd.api.types.is_string_dtype(x) else x))


def log(x: Any, base: float = math.e) -> Any:
    return _like(x, np.log(as_floats(x)) / math.log(base))


def combine(*values: Any) -> list[Any]:
    """R's c()."""
    return [item for value in values for item in (value if np.ndim(value) else [value])]


def cut(x: Any, breaks: Any, labels: Any = None, right: bool = True) -> Any:
    if not np.ndim(breaks):
        raise ValueError("breaks must list the cut points, so that new data get the same ones")
    return pd.cut(x, breaks, labels=labels, right=right)


ELEMENTWISE = (
    "sqrt exp log1p log2 log10 expm1 abs sign floor ceil sin cos tan sinh cosh tanh arcsinh arctan round".split()
)
FUNCTIONS: dict[str, Any] = {
    **{name: _numeric(getattr(np, name)) for name in ELEMENTWISE},
    **{
        name: getattr(patsy_builtins, name)
        for name in "Treatment Sum Poly Helmert Diff ContrastMatrix cr cc te".split()
    },
    "C": categorical,
    "factor": factor,
    "balanced": factor,  # the term that balance= adds
    "relevel": relevel,
    "I": identity,
    "offset": identity,
    "log": log,
    "asinh": _numeric(np.arcsinh),
    "ceiling": _numeric(np.ceil),
    "as_numeric": as_numeric,
    "as_integer": lambda x: np.trunc(as_numeric(x)),
    "isna": pd.isna,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "ifelse": np.where,
    "cut": cut,
    "cbind": lambda *columns: np.column_stack([as_floats(column) for column in columns]),
    "mean": np.mean,
    "median": np.median,
    "sd": lambda x: np.std(x, ddof=1),
    "center": Scale(rescale=False, ddof=0),
    "scale": Scale(rescale=True, ddof=1),
    "standardize": Scale(rescale=True, ddof=0),
    "poly": Poly(),
    "bs": BasisSpline(),
    "ns": NaturalSpline(),
}
# The caller's own variables of these names come first.
FALLBACKS: dict[str, Any] = {
    **{name: FUNCTIONS.pop(name) for name in ("mean", "median", "sd", "cut", "floor", "sign")},
    "np": np,
    "pd": pd,
    "c": combine,
    "pi": math.pi,
    "Inf": math.inf,
    "NA": math.nan,
    "TRUE": True,
    "FALSE": False,
    "T": True,
    "F": False,
}
