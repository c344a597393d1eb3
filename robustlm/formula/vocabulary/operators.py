"""R's operators: logical values count as 0 and 1, whole numbers never wrap round, and missing values propagate.

A value with one entry for each row is a Series. A logical one with missing values has pandas' nullable type.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.values import as_floats, decoded
from robustlm.formula.limits import MAX_RANGE
from robustlm.numerics.matrix import Array

type Operand = Any  # whatever a formula's own code gives: a Series, an array, a scalar, a user's object
_SCALARS = {bool: "b", int: "i", float: "f", str: "O", pd.Timedelta: "m", pd.Timestamp: "M"}
# R and NumPy disagree about these operators at infinite values, so NumPy's result is corrected to R's.
_AT_INFINITY: dict[object, Callable[[Array, Array, Array], Array]] = {
    operator.floordiv: lambda a, b, result: np.where(np.isinf(a) | np.isinf(b), np.floor(a / b), result),
    operator.pow: lambda a, b, result: np.where((a < 0) & (b % 1 != 0), np.nan, result),
}


def kind(value: Operand) -> str:
    """NumPy's letter for a value's type: b for logical, i for whole, f for float, M or m for times, O for others."""
    return getattr(getattr(value, "dtype", None), "kind", None) or _SCALARS.get(type(value), "O")


def like(values: Operand, *operands: Operand) -> Operand:
    """Wrap a result as its operands were: a Series if any of them was one, and a plain number if it is a scalar."""
    if values.ndim == 1 and any(isinstance(each, pd.Series) for each in operands):
        return pd.Series(values, copy=False)
    return values.item() if values.ndim == 0 else values


def numbers(value: Operand) -> Array:
    """Whole numbers where the type is whole or logical and no value is missing, and otherwise floats."""
    if kind(value) in "bi" and np.asarray(value).dtype.kind in "bi":
        return np.asarray(value, np.int64)
    if isinstance(value, str):
        raise TypeError("it needs numbers, not text")
    return as_floats(value)


def _arithmetic(operation: Callable[[Operand, Operand], Operand], left: Operand, right: Operand) -> Operand:
    kinds, additive = {kind(left), kind(right)}, operation in (operator.add, operator.sub)
    scales_time = "m" in kinds and (operation in (operator.mul, operator.truediv) or kinds == {"m"})
    if scales_time or (additive and (kinds & {"m", "M"} or not kinds & set("biuf"))):
        return operation(*(like(numbers(side), side) if kind(side) == "b" else side for side in (left, right)))
    a, b = numbers(left), numbers(right)
    if {a.ndim, b.ndim} == {1, 2}:  # a column acts on each column of a matrix
        a, b = (v[:, None] if isinstance(side, pd.Series) else v for v, side in ((a, left), (b, right)))
    result = np.asarray(operation(a.astype(float, copy=False), b.astype(float, copy=False)))
    if operation in _AT_INFINITY:
        result = _AT_INFINITY[operation](a, b, result)
    # Whole numbers stay whole where that is exact, since they may go on to name levels.
    whole = a.dtype.kind == b.dtype.kind == "i" and operation is not operator.truediv
    if whole and (np.abs(result) < 2.0**63).all() and (operation is not operator.pow or (b >= 0).all()):
        result = np.asarray(operation(a, b))
    return like(result, left, right)


def _sign(operation: Callable[..., Operand], unary: Callable[[Operand], Operand], *sides: Operand) -> Operand:
    if len(sides) == 2:
        return _arithmetic(operation, *sides)
    return unary(sides[0]) if kind(sides[0]) == "m" else like(np.asarray(unary(numbers(sides[0]))), *sides)


def _caret(base: Operand, exponent: Operand) -> Operand:
    if kind(base) == kind(exponent) == "b":
        raise TypeError("between two conditions, ^ is a power in R and 'exclusive or' in Python; write != or **")
    return _arithmetic(operator.pow, base, exponent)


def _logical(true: Array, unknown: Array, *operands: Operand) -> Operand:
    if not unknown.any():
        return like(np.asarray(true), *operands)
    if not np.ndim(true):
        return np.nan
    unknown = np.broadcast_to(unknown, true.shape)
    return (
        pd.Series(pd.arrays.BooleanArray(true, unknown.copy())) if true.ndim == 1 else np.where(unknown, np.nan, true)
    )


def truth(value: Operand) -> tuple[Array, Array]:
    """The masks of the true rows and of the false ones. Any number but 0 is true, and a missing value is neither."""
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        raise TypeError("a category is neither true nor false; compare it with a level")
    values = numbers(value)
    return np.abs(values) > 0, values == 0


def _and(left: Operand, right: Operand) -> Operand:
    (a, not_a), (b, not_b) = truth(left), truth(right)
    return _logical(a & b, ~(a & b | not_a | not_b), left, right)


def _not(value: Operand) -> Operand:
    true, false = truth(value)
    return _logical(false, ~(true | false), value)


def _invert(value: Operand) -> Operand:
    if kind(value) != "b":
        raise TypeError("~ needs a condition; for 'is 0' write !")
    return _not(value)


def _held(value: Operand) -> str:
    """What a value holds: 'numbers', 'text' or 'times', or '' if that cannot be told."""
    value = getattr(getattr(value, "dtype", None), "categories", value)
    if kind(value) in "OU":
        found = pd.api.types.infer_dtype(value if np.ndim(value) else [value])
        return "text" if found == "string" else ""
    if kind(value) == "f" and np.all(pd.isna(value)):
        return ""
    return "times" if kind(value) in "mM" else "numbers"


def _check_comparable(left: Operand, right: Operand) -> None:
    """pandas finds a number unequal to any text, where R first writes it as text."""
    if "numbers" in (held := {_held(left), _held(right)}) and (other := held & {"text", "times"}):
        raise TypeError(f"it compares numbers with {other.pop()}")


def _compare(operation: Callable[[Operand, Operand], Operand], left: Operand, right: Operand) -> Operand:
    if kind(left) in "bif" and kind(right) in "bif":
        a, b = numbers(left), numbers(right)
        return _logical(operation(a, b), np.isnan(a) | np.isnan(b), left, right)
    left, right = decoded(left), decoded(right)
    _check_comparable(left, right)
    true, unknown = operation(left, right), np.asarray(pd.isna(left)) | np.asarray(pd.isna(right))
    true = true.to_numpy(bool, na_value=False) if isinstance(true, pd.Series) else np.asarray(true)
    return _logical(true, unknown, left, right)


def _among(values: Operand, among: Operand) -> Operand:
    """R's %in%. Its result is never missing: a missing level matches if the list includes NA."""
    among = pd.Series(list(map(decoded, among if pd.api.types.is_list_like(among) else [among])))
    _check_comparable(values, among)
    if among.hasnans and kind(values) in "bif":
        raise TypeError("R tells NA from NaN here, and pandas cannot; write is.na(x) | x %in% ...")
    column = pd.Series(np.atleast_1d(as_floats(values)) if kind(values) == "b" else values)
    among = among.astype(float) if kind(among) == "b" and kind(column) != "O" else among
    if kind(column) == "M" and _held(among) == "text":
        among = pd.to_datetime(among, format="ISO8601")
    found = column.isin(among.dropna()).to_numpy(bool) | (column.isna().to_numpy() & among.hasnans)
    return like(found if np.ndim(values) else found[0], values)


def _range(first: Operand, last: Operand) -> Array:
    if np.ndim(first) or np.ndim(last) or not abs(last - first) < MAX_RANGE:
        raise TypeError("inside a function ':' makes a short range, such as 1:5; for a product write *")
    return first + np.arange(int(abs(last - first) + 1e-10) + 1) * (1 if last >= first else -1)


def _braces(*items: Operand) -> Operand:
    keyed = all(isinstance(item, slice) for item in items)
    return {item.start: item.stop for item in items} if keyed else set(items)


_ARITHMETIC = {"*": "mul", "/": "truediv", "**": "pow", "%%": "mod", "%": "mod", "%/%": "floordiv", "//": "floordiv"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
ROW_BY_ROW: dict[str, Callable[..., Operand]] = {
    **{symbol: partial(_arithmetic, getattr(operator, name)) for symbol, name in _ARITHMETIC.items()},
    **{symbol: partial(_compare, getattr(operator, name)) for symbol, name in _COMPARISONS.items()},
    "+": partial(_sign, operator.add, operator.pos),
    "-": partial(_sign, operator.sub, operator.neg),
    "^": _caret,
    "&": _and,
    "|": lambda left, right: _not(_and(_not(left), _not(right))),
    "!": _not,
    "~": _invert,
}
OPERATORS: dict[str, Callable[..., Operand]] = {
    **ROW_BY_ROW,
    "%in%": _among,
    "in": _among,
    "not in": lambda values, among: _not(_among(values, among)),
    ":": _range,
    "@": operator.matmul,
    "[": operator.getitem,
    "slice": slice,
    "()": lambda *items: items,
    "[]": lambda *items: list(items),
    "{}": _braces,
}
