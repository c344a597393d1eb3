"""Several fits side by side."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from robustlm.errors import check_choice
from robustlm.report import cells
from robustlm.report.cells import Cell
from robustlm.report.table import Table
from robustlm.results.record import Record
from robustlm.results.summary import bounds_line, check_style, total_error

STARS = (0.05, 0.01, 0.001)


def side_by_side(
    records: Mapping[str, Record],
    title: str,
    digits: int,
    labels: Mapping[str, str] | None,
    show: str,
    stars: bool = False,
    foot: Sequence[Sequence[Cell]] = (),
    facts: Sequence[tuple[str, str]] = (),
    notes: Sequence[str] = (),
) -> Table:
    check_choice("show", show, ("intervals", "errors"))
    terms = list(dict.fromkeys(name for record in records.values() for name in record.names))
    columns = [_column(record, digits, show, stars) for record in records.values()]
    body: list[list[Cell]] = []
    for term, name in zip(terms, check_style(digits, labels, terms), strict=True):
        above, below = zip(*(column.get(term, ("", "")) for column in columns), strict=True)
        body += [[name, *above], ["", *below]] if any(below) else [[name, *above]]
    errors: list[Cell] = [
        "" if record.spec.family.per_class else cells.aligned(total_error(record.totals.fitted, record))
        for record in records.values()
    ]
    foot = [["Error in total", *errors], *foot] if any(errors) else foot
    return Table(title, ["", *records], body, foot, facts, [*_notes(records, show, stars), *notes])


def _column(record: Record, digits: int, show: str, stars: bool) -> dict[str, tuple[Cell, Cell]]:
    pvalues = record.spread_out(record.bounds.pvalues()) if stars else np.ones(len(record.names))
    column: dict[str, tuple[Cell, Cell]] = {}
    for name, value, se, p, *edges in zip(
        record.names, record.params, record.spread_out(record.bounds.se), pvalues, *record.interval(), strict=True
    ):
        below = cells.number(se, digits, "({})") if show == "errors" else cells.interval(edges[0], edges[1], digits)
        column[name] = (
            cells.number(value, digits, "{}" + "*" * sum(p < level for level in STARS)),
            "" if math.isnan(se) else below,
        )
    return column


def _notes(records: Mapping[str, Record], show: str, stars: bool) -> list[str]:
    kinds = defaultdict(list)
    for name, record in records.items():
        kinds[bounds_line(record, record.facts.delta)].append(name)
    described = "; ".join(f"{', '.join(names)}: {kind}" for kind, names in kinds.items())
    notes = ["Standard errors in parentheses." if show == "errors" else f"Bounds for {described}."]
    if stars:
        notes.append(
            "Stars, from each fit's own bounds: "
            + ", ".join(f"{'*' * (i + 1)} p < {level}" for i, level in enumerate(STARS))
            + "."
        )
    if others := [name for name, record in records.items() if record.method.aim != "mean"]:
        notes.append(f"Not estimates of the mean: {', '.join(others)}.")
    if stopped := [name for name, record in records.items() if not record.facts.converged]:
        notes.append(f"Did not converge: {', '.join(stopped)}.")
    return notes
