"""Several fits side by side."""

import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustlm.errors import OptionError, check_choice, check_count, check_flag, check_number, listing
from robustlm.report import cells
from robustlm.report.cells import Cell
from robustlm.report.listing import Listing
from robustlm.report.names import Name
from robustlm.report.table import Table
from robustlm.results.estimates import Estimates, meaning_of_exp
from robustlm.results.presentation.columns import Column
from robustlm.results.presentation.summary import exp_note

STARS = (0.05, 0.01, 0.001)


@dataclass(frozen=True)
class Style:
    """How each coefficient is written."""

    digits: int
    show: str
    stars: Sequence[float]  # the level of one star, of two, and so on
    exponentiate: bool
    decimals: int | None = None  # in place of significant digits

    def __post_init__(self) -> None:
        check_count("digits", self.digits)
        check_choice("show", self.show, ("intervals", "errors"))
        check_flag("exponentiate", self.exponentiate)
        if self.decimals is not None:
            check_count("decimals", self.decimals, 0)

    def spell(self, value: float, digits: int | None = None) -> str:
        if self.decimals is None:
            return cells.spell(value, digits or self.digits)
        return str(cells.fixed(value, self.decimals))


def star_levels(stars: object) -> Sequence[float]:
    if isinstance(stars, bool | np.bool_):
        return STARS if stars else ()
    given = list(stars) if isinstance(stars, Iterable) else [stars]
    levels = sorted((check_number("Each level in stars", level, below=1) for level in given), reverse=True)
    if len(set(levels)) < len(levels):
        raise OptionError(f"stars must be different levels, such as (0.1, 0.05, 0.01), not {stars!r}.")
    return levels


def own_rows(rows: object, names: Sequence[str], style: Style) -> list[list[Cell]]:
    """The user's rows for the foot of a table. Text stays text, whole numbers stay whole, and None is blank."""
    if not isinstance(rows, Mapping):
        raise OptionError(f"rows must be a dict from each row's label to its values, not {rows!r}.")

    def cell(value: object) -> Cell:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            return "" if value is None else str(value)
        return cells.aligned(str(value) if isinstance(value, numbers.Integral) else style.spell(float(value)))

    for label, values in rows.items():
        if np.shape(np.array(values, object)) != (len(names),):
            raise OptionError(
                f"The row {label!r} needs a list with a value for each of the columns {listing(names)}, "
                f"not {values!r}. Use None for a blank."
            )
    return [[str(label), *map(cell, values)] for label, values in rows.items()]


def tabulate(columns: Mapping[str, Column], frame: Table, style: Style, shown: Listing) -> Table:
    """Fill `frame` with the coefficients, and put the fits' own foot and notes before those that it has."""
    given = [column.estimates for column in columns.values()]
    estimates = _common_names([found.exponentiated() for found in given] if style.exponentiate else given)
    spelled = [_spelled(found, each.has_bounds, style) for found, each in zip(estimates, columns.values(), strict=True)]
    terms = {name: term for found in estimates for name, term in zip(found.names, found.terms, strict=True)}
    notes = list(_notes(columns, style, shown.chosen(terms)))
    lines = {}
    for name in terms:
        above, below = zip(*(column.get(name, ("", "")) for column in spelled), strict=True)
        lines[name] = [above, below] if any(below) else [above]
    foot: list[list[Cell]] = []
    if left_out := terms.keys() - shown.chosen(terms):
        foot.append(["Coefficients not shown", *(cells.Number(str(len(left_out & set(each)))) for each in spelled)])
    if any(column.total_error for column in columns.values()):
        foot.append(
            ["Error in total", *(each.total_error and cells.aligned(each.total_error) for each in columns.values())]
        )
    return shown.fill(replace(frame, foot=[*foot, *frame.foot], notes=[*notes, *frame.notes]), terms, lines)


def _spelled(found: Estimates, has_bounds: bool, style: Style) -> dict[str, tuple[Cell, Cell]]:
    """Each estimate, and what goes under it."""
    entries: dict[str, tuple[Cell, Cell]] = {}
    for j, name in enumerate(found.names):
        digits = cells.telling_apart(found.lower[j], found.upper[j], style.digits)
        stars = "*" * sum(found.p[j] < level for level in style.stars)
        below: Cell
        if not has_bounds or math.isnan(found.value[j]):
            below = ""
        elif style.show == "errors":
            below = cells.aligned(f"({style.spell(found.se[j])})")
        else:
            below = cells.Number(f"[{style.spell(found.lower[j], digits)}, {style.spell(found.upper[j], digits)}]")
        entries[name] = cells.aligned(style.spell(found.value[j], digits) + stars), below
    return entries


def _common_names(fits: list[Estimates]) -> list[Estimates]:
    """Give a coefficient one name in all the fits: b:a is an earlier fit's a:b, and 'const' is 'Intercept'."""
    first: dict[Name | str, tuple[str, str]] = {}  # the name and the term under which each first appeared
    if any("Intercept" in found.names for found in fits):
        first["const"] = ("Intercept", "Intercept")
    renamed = []
    for found in fits:
        names, terms, own = list(found.names), list(found.terms), set(found.names)
        for j, (name, term) in enumerate(zip(found.names, found.terms, strict=True)):
            key = name if name == "const" else Name.of(name, term).unordered
            earlier, earlier_term = first.setdefault(key, (name, term))
            if earlier not in own:
                names[j], terms[j] = earlier, earlier_term
        renamed.append(replace(found, names=names, terms=terms))
    return renamed


def _by_kind(columns: Mapping[str, Column], describe: Callable[[Column], str]) -> dict[str, str]:
    """Each description, with the fits that share it."""
    kinds = defaultdict(list)
    for name, column in columns.items():
        kinds[describe(column)].append(name)
    return {kind: ", ".join(names) for kind, names in kinds.items()}


def _lacks_bounds(column: Column) -> bool:
    found = column.estimates
    return column.has_bounds and bool(np.any((np.isnan(found.lower) | np.isnan(found.upper)) & ~np.isnan(found.value)))


def _notes(columns: Mapping[str, Column], style: Style, shown: Sequence[str]) -> Iterator[str]:
    if style.exponentiate:
        meanings = _by_kind(columns, lambda column: meaning_of_exp(column.link, str(column.described["Response"])))
        parts = [f"{kind} for {names}" if len(meanings) > 1 else kind for kind, names in meanings.items()]
        yield exp_note(" and ".join(parts), shown)
        if extra := dict.fromkeys(name for each in columns.values() for name in sorted(each.estimates.auxiliary)):
            yield f"Not exponentiated: {', '.join(extra)}."
    if style.show == "errors":
        yield "Standard errors in parentheses" + (", on the log scale." if style.exponentiate else ".")
    else:
        kinds = _by_kind(columns, lambda column: column.bounds)
        yield f"Bounds for {'; '.join(f'{names}: {kind}' for kind, names in kinds.items())}."
    if style.stars:
        levels = ", ".join(f"{'*' * (i + 1)} p < {level:g}" for i, level in enumerate(style.stars))
        yield f"Stars, from each fit's own bounds: {levels}."
    remarks: dict[str, Callable[[Column], bool]] = {
        "Some bounds cannot be estimated (NA) in": _lacks_bounds,
        "No errors, being penalised": lambda column: style.show == "errors" and not column.has_bounds,
        "Not estimates of the mean": lambda column: not column.aims_at_mean,
        "Did not converge": lambda column: not column.converged,
    }
    for remark, applies in remarks.items():
        if names := [name for name, column in columns.items() if applies(column)]:
            yield f"{remark}: {', '.join(names)}."
