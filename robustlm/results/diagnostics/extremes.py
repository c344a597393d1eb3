"""Warnings of extreme predictor values, and of a spreadsheet's total row. They change no number."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from robustlm.data.values import as_floats, normalise
from robustlm.design.design import Design, Spec
from robustlm.design.matrices import MatrixSpec
from robustlm.errors import RobustlmError
from robustlm.fitting.fit import Fit
from robustlm.formula.factors import column_factor
from robustlm.methods import METHODS
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, MemoryRows, collect, filled, gather
from robustlm.results.effects.subdesign import Subdesign, subdesign
from robustlm.results.facts import row_text

GAP = 4  # times as far from the median as any other value; at 3, one real regression in 25 would warn
MATERIAL = 0.1  # a change of a tenth in a slope is the usual mark of confounding
ROUNDING = 1e-3  # how extreme, in proportion, a total may be from the sum of its rounded entries


def extreme_predictors(design: Design, fit: Fit) -> list[str]:
    """A message for a total row, or else one for each variable whose extreme values move the fit."""
    if fit.options.method.baseline or not design.rows.in_memory:
        return []
    if message := _total_row(design, fit):
        return [message]
    if not (suspects := _suspects(design)).any() and not _curved(design.spec):
        return []
    return [message for name in design.spec.columns if (message := _variable(design, fit, name, suspects))]


def _total_row(design: Design, fit: Fit) -> str | None:
    """A total row lies near the regression line of the other rows, so it is named even if it moves no slope."""
    total, name = max(fit.problem.overview.range, key=abs), design.spec.response
    if abs(design.rows.reduce(lambda chunk: chunk.y.sum()) - 2 * total) >= ROUNDING * abs(total):
        return None
    y = collect(design.rows, lambda chunk: chunk.y)
    if np.count_nonzero(extreme := GAP * np.abs(y) > abs(total)) > 1 or design.spec.family.classes:
        return None
    remedy = _remedy(design, "y" if isinstance(design.spec, MatrixSpec) else name, y, extreme)
    return (
        f"The response {name!r} is extreme in {_rows(design, extreme)}: {total:.10g} is the sum of all the others, "
        f"as in a spreadsheet's total row. {remedy}"
    )


def _columns(chunk: Chunk) -> list[Array]:
    """The dense columns, and then the offset."""
    return [*chunk.X.dense, filled(chunk.offset, len(chunk.y))]


def _suspects(design: Design) -> Array:
    """A cheap first look: which columns show a gap among a few hundred rows of each chunk and its most extreme ones."""

    def sampled(chunk: Chunk) -> Array:
        columns, n = _columns(chunk), len(chunk.y)
        ends = [end for column in columns for end in (column.argmin(), column.argmax())]
        rows = np.union1d(np.arange(0, n, n // 500 + 1), ends)
        return np.array([column[rows] for column in columns])

    sample = collect(design.rows, sampled)
    middle = sample.shape[1] // 2
    distances = np.abs(sample - np.partition(sample, middle)[:, middle, None])
    return np.logical_or.reduce(_before_gap(np.sort(distances)[:, middle:]), axis=1)


def _curved(spec: Spec) -> set[str]:
    """The variables of splines and polynomials. A gap in one of them need not show in any single column."""
    if isinstance(spec, MatrixSpec):
        return set()
    bases = (spec.formula.predictors[j].tree for j, width in spec.widths.items() if width > 1)
    return {arg.name for basis in bases for arg in basis.args if arg.kind == "column"}


def _before_gap(distances: Array) -> Array:
    return (distances[..., 1:] > GAP * distances[..., :-1]) & (distances[..., :-1] > 0)


def _extreme(values: Array) -> Array:
    """The values beyond a gap. Most of those that differ from the median must lie within it."""
    distances = np.abs(values - np.nanquantile(values, 0.5, method="lower"))
    ordered = np.sort(distances[distances > 0])
    upper = ordered[len(ordered) // 2 :]
    return distances > upper[:-1][_before_gap(upper)].min(initial=np.inf)


def _variable(design: Design, fit: Fit, name: str, suspects: Array) -> str | None:
    try:
        part = subdesign(design.spec, [name])
    except RobustlmError:  # its levels are absorbed, so its size does not matter
        return None
    formula = None if isinstance(part.spec, MatrixSpec) else part.spec.formula
    if formula and any(factor.lagged for factor in formula.predictors):  # the value acts on other rows than its own
        return None
    in_offset = bool(formula and formula.offsets)
    own = suspects & np.append(np.isin(design.spec.dense_at, part.positions), in_offset)
    curved = name in _curved(design.spec)
    if not (curved or own.any()) or (column := _column(design, name)).dtype.kind not in "iuf":
        return None
    if not (extreme := _extreme(values := as_floats(column))).any():
        return None
    # A value that the user's own transform makes ordinary, as a logarithm may, is no concern.
    rows = gather(design.rows)
    if not curved and not any((extreme & _extreme(each)).any() for each in compress(_columns(rows), own)):
        return None
    try:
        other = fit.on(MemoryRows(rows.take(np.flatnonzero(~extreme)).split()))
        # The plain fits decide. A cap can hold one row's pull on the estimate, but the row still opens the bounds.
        options = replace(fit.options, method=METHODS["ols"], balance=False, noise_sd=None)
        plain, other_plain = fit.with_method(options), other.with_method(options)
    except RobustlmError:
        slopes = "The model cannot be fitted without them. "
    else:
        if not _moves(rows, part, extreme, plain, other_plain, in_offset):
            return None
        slopes = _slopes(design, part, name, extreme, (fit, plain, other))
    shown = _first([f"{value:.10g}" for value in np.unique(values[extreme])])
    return (
        f"The variable {name!r} is extreme in {_rows(design, extreme)}: it is {shown} there, and from "
        f"{np.nanmin(values[~extreme]):.6g} to {np.nanmax(values[~extreme]):.6g} elsewhere. "
        f"{slopes}{_remedy(design, _code(design, name), values, extreme)}"
    )


def _column(design: Design, name: str) -> pd.Series:
    """A variable on the rows used."""
    if isinstance(spec := design.spec, MatrixSpec):
        return pd.Series(collect(design.rows, lambda chunk: chunk.X.dense[spec.names.index(name)]))
    column = design.frame[name]
    if column.ndim > 1:  # a caller's matrix has no single value to name
        return pd.Series(dtype=object)
    return normalise(column if design.positions is None else column.take(design.positions))


def _moves(rows: Chunk, part: Subdesign, extreme: Array, fit: Fit, other: Fit, in_offset: bool) -> bool:
    """Whether the variable's part of the linear predictor changes materially. For a plain term, that is its slope."""
    own = np.isin(np.arange(rows.X.width), part.positions)
    params, change = (each.reshape(-1, len(own)) for each in (fit.params, fit.params - other.params))
    if in_offset:  # it has no slope of its own, so it pulls on all the others
        return bool(np.sqrt(np.mean(rows.X.dot(change) ** 2)) > MATERIAL * filled(rows.offset, len(extreme)).std())
    # Where the model gives the extreme rows a coefficient of their own, only the other rows can tell.
    X = rows.X if len(other.estimable) == len(fit.estimable) else rows.X.take(np.flatnonzero(~extreme))
    return bool((X.dot(change * own).std(axis=1) > MATERIAL * X.dot(params * own).std(axis=1)).any())


def _slopes(design: Design, part: Subdesign, name: str, extreme: Array, fits: tuple[Fit, Fit, Fit]) -> str:
    """The average slope of the linear predictor over the other rows, from a small step toward their mean."""
    if design.spec.family.per_class or not len(part.positions):
        return ""
    try:
        table = pd.DataFrame({each: _column(design, each).array for each in part.reads}).iloc[np.flatnonzero(~extreme)]
        x = as_floats(table[name])
        step = np.where(x > np.nanmean(x), -1e-6, 1e-6) * np.nanstd(x)
        before, after = (part.spec.new_rows(table.assign(**{name: each})) for each in (x, x + step))
    except ValueError:  # the term cannot be computed for new rows
        return ""
    step = step if before.positions is None else step[before.positions]
    gradient = (after.chunk.X.tdot(1 / step) - before.chunk.X.tdot(1 / step)) / len(step)
    slope, plain, without = (f"{each.params[part.positions] @ gradient:.3g}" for each in fits)
    what = "average slope over the other rows" if part.may_jump or len(part.reads) > 1 else "slope"
    return f"Its {what} is {slope} with the extreme values ({plain} in the plain fit), and {without} without them. "


def _first(items: list[str], shown: int = 5) -> str:
    return ", ".join(items[:shown]) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")


def _rows(design: Design, extreme: Array) -> str:
    labels = collect(design.rows, lambda chunk: chunk.labels)[extreme]
    names = [row_text(name) for name in design.frame.index[labels]]
    return f"{'row' if len(names) == 1 else 'rows'} {_first(names)}"


def _code(design: Design, name: str) -> str:
    """How the user would write a variable in `subset=`."""
    if isinstance(design.spec, MatrixSpec):
        return f"X[{name!r}]" if design.spec.named else f"X[:, {design.spec.names.index(name)}]"
    return column_factor(name).label


def _remedy(design: Design, code: str, values: Array, extreme: Array) -> str:
    least, greatest, tests = np.nanmin(values[~extreme]), np.nanmax(values[~extreme]), []
    for sign, inner, beyond in ((">", least, values[values < least]), ("<", greatest, values[values > greatest])):
        if len(beyond):  # the limit is a round number near the middle of the gap
            half = (beyond[np.abs(beyond - inner).argmin()] - inner) / 2
            tests.append(f"{code} {sign} {round(inner + half, -int(np.floor(np.log10(abs(half))))):.16g}")
    condition = tests[0] if len(tests) == 1 else " & ".join(f"({test})" for test in tests)
    if np.isnan(values).any():  # the formula fills these gaps
        condition = f"({condition}) | {code}.isna()"
    if isinstance(earlier := design.request.subset, str):
        condition = f"({earlier}) & ({condition})"
    option = f"subset={condition}" if isinstance(design.spec, MatrixSpec) else f"subset={condition!r}"
    also = "" if earlier is None or isinstance(earlier, str) else ", on the rows that your mask chose"
    return f"Nothing was changed. If this is a mistake, correct it, or leave it out with {option}{also}."
