"""The functions and constants that every formula knows. Each has R's meaning, or patsy's where R has none."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
import patsy

from robustlm.data.values import Coded, as_floats, as_index, normalise
from robustlm.errors import listing
from robustlm.formula.vocabulary.operators import Operand, kind, like, numbers, truth
from robustlm.formula.vocabulary.transforms import TRANSFORMS
from robustlm.numerics.matrix import Array


def categorical(data: Operand, contrast: object = None, levels: Sequence[Hashable] | None = None) -> Coded:
    coded = Coded.of(data)
    coded = replace(coded, declared=True, contrast=coded.contrast if contrast is None else contrast)
    if levels is None:
        return coded
    given = np.asarray(levels, object).tolist()
    positions = {level: i for i, level in enumerate(given)}
    used = np.unique(coded.codes[coded.codes >= 0]).tolist()
    if others := [coded.levels[code] for code in used if coded.levels[code] not in positions]:
        raise ValueError(f"levels= lacks {listing(others)}")
    moved = np.array([*(positions.get(level, -1) for level in coded.levels), -1])
    return replace(coded, codes=moved[coded.codes], levels=as_index(given), ordered=True, complete=True, references=())


def factor(x: Operand, levels: Sequence[Hashable] | None = None) -> Coded:
    """R's factor(). Unless `levels` is given, a level that occurs in no row has no position."""
    return replace(categorical(x, levels=levels), complete=levels is not None)


def relevel(x: Operand, ref: Hashable) -> Coded:
    coded = categorical(x)
    return replace(coded, references=(*coded.references, ref))


def _elementwise(function: Callable[..., Array], x: Operand, *more: Operand, **options: Operand) -> Operand:
    """Dates and durations count as days."""
    return like(np.asarray(function(as_floats(x), *more, **options)), x, *more)


def _log(x: Array, base: Operand = math.e) -> Array:
    exact = None if np.ndim(base) else {math.e: np.log, 2: np.log2, 10: np.log10}.get(base)
    return exact(x) if exact else np.log(x) / np.log(as_floats(base))


def _round(x: Array, digits: int = 0) -> Array:
    """To the nearer of the two decimals as they are stored, and to the even one in a tie. So 0.15 goes down."""
    unit = 10.0 ** int(digits)
    below = np.floor(x * unit)
    down, up = below / unit, np.ceil(x * unit) / unit
    return np.where((x - down < up - x) | ((x - down == up - x) & (below % 2 == 0)), down, up)


def as_numeric(x: Operand) -> Operand:
    """R's as.numeric(). For a factor it gives the positions of the levels, counted from 1."""
    if isinstance(getattr(x, "dtype", None), pd.CategoricalDtype):
        return x.cat.codes.where(x.notna()).astype(float) + 1
    return like(as_floats(pd.to_numeric(x) if kind(x) in "OU" else x), x)


def as_character(x: pd.Series) -> pd.Series:
    def spelled(value: object) -> str:
        return str(value).upper() if isinstance(value, bool) else f"{value:.15g}" if kind(value) == "f" else str(value)

    return x.astype(object).map(spelled, na_action="ignore").astype(object)


def ifelse(test: Operand, yes: Operand, no: Operand) -> Operand:
    true, false = truth(test)
    if not true.ndim and (np.ndim(yes) or np.ndim(no)):
        raise TypeError("its test must have a value for each row")
    if not {kind(yes), kind(no)} <= set("biuf"):
        chosen = np.where(true, np.asarray(yes, object), np.asarray(no, object))
        return normalise(pd.Series(np.where(true | false, chosen, np.array(None)))) if true.ndim else chosen.item()
    chosen = np.where(true, numbers(yes), numbers(no))
    result = like(chosen if (true | false).all() else np.where(true | false, chosen, np.nan), test)
    if kind(yes) == kind(no) == "b" and isinstance(result, pd.Series):
        return result.astype("boolean" if result.hasnans else bool)
    return result


def _parallel(extreme: np.ufunc, *values: Operand) -> Operand:
    if any(kind(value) in "mM" for value in values):
        return reduce(extreme, values)
    return like(np.asarray(reduce(extreme, map(numbers, values))), *values)


def combine(*values: Operand) -> Array:
    """R's c()."""
    items = [item for value in values for item in (value if np.ndim(value) else [value])]
    return np.array(items, None if all(kind(item) in "biuf" for item in items) else object)


def cut(
    x: Operand, breaks: Operand, labels: Operand = None, *, include_lowest: bool = False, right: bool = True
) -> Operand:
    if np.size(breaks) < 2:
        raise ValueError("breaks must list the cut points, so that new data get the same ones")
    breaks = sorted(np.asarray(breaks).tolist() if kind(breaks) in "iuf" else breaks)
    x = like(numbers(x), x) if kind(x) == "b" else x
    bins = pd.cut(x, breaks, labels=None if labels is False else labels, right=right)
    if include_lowest:
        end = 0 if right else -1
        bins = bins.mask(x == breaks[end], bins.cat.categories[end])
    return as_numeric(bins) if labels is False else bins


def _summary(method: str, *values: Operand, na_rm: bool = True) -> Operand:
    """A summary such as mean or sd. Missing values are always skipped, whatever na.rm says."""
    if len(values) > 1 and method not in ("min", "max", "sum"):
        raise TypeError("a summary takes one column")
    return getattr(pd.concat([pd.Series(value) for value in values]), method)()


def quantile(x: pd.Series, probs: Operand = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True) -> Operand:
    found = (like(numbers(x), x) if kind(x) == "b" else x).quantile(probs)
    return combine(found) if np.ndim(found) else found


ELEMENTWISE = (
    "sqrt exp log1p log2 log10 expm1 abs sign floor ceil trunc sin cos tan sinh cosh tanh arcsinh arctan".split()
)
_ELEMENTWISE = {name: getattr(np, name) for name in ELEMENTWISE}
_ELEMENTWISE |= {"log": _log, "round": _round, "asinh": np.arcsinh, "atan": np.arctan, "ceiling": np.ceil}
# Each of these gives a row a value that depends on no other row, once its constants are learned.
FUNCTIONS: dict[str, object] = {
    **{name: partial(_elementwise, function) for name, function in _ELEMENTWISE.items()},
    **{name: getattr(patsy, name) for name in "Treatment Sum Poly Helmert Diff ContrastMatrix".split()},
    **TRANSFORMS,
    "C": categorical,
    "factor": factor,
    "balanced": factor,  # the term that balance= adds
    "relevel": relevel,
    "I": lambda x: x,
    "offset": lambda x: x,
    "as_numeric": as_numeric,
    "as_integer": lambda x: np.trunc(as_numeric(x)),
    "as_character": as_character,
    "isna": pd.isna,
    "pmin": partial(_parallel, np.minimum),
    "pmax": partial(_parallel, np.maximum),
    "ifelse": ifelse,
    "cut": cut,
    "cbind": lambda *columns: np.column_stack([as_floats(column) for column in columns]),
}
# The caller's own variables of these names come first.
FALLBACKS: dict[str, object] = {
    **{name: FUNCTIONS[name] for name in ("cut", "floor", "sign", "trunc", "atan", "as_character")},
    **{name: partial(_summary, name) for name in ("mean", "median", "var", "min", "max", "sum")},
    "sd": partial(_summary, "std"),
    "quantile": quantile,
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
