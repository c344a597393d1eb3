"""What a table of fits shows of each one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from robustlm.families.base import Family
from robustlm.report import cells
from robustlm.report.cells import Cell
from robustlm.results.estimates import Estimates
from robustlm.results.presentation.summary import bounds_line, total_error
from robustlm.results.record import Record

WEIGHTS = {"weights": "", "freq_weights": " (repeats)"}


@dataclass(frozen=True)
class Column:
    """One fit's column in a table. An empty string stands for a fact that does not apply to it."""

    estimates: Estimates
    bounds: str  # how they were made
    has_bounds: bool
    response: str = ""
    method: str = ""
    family: str = ""  # empty for a linear model
    link: str = ""
    rows: int | None = None
    total_error: str = ""
    rsquared: float | None = None
    aims_at_mean: bool = True
    converged: bool = True
    weights: str = ""
    clusters: str = ""
    strata: str = ""
    times: str = ""  # over which rows are serially dependent
    absorbed: Mapping[str, int] = field(default_factory=dict)  # each factor's count of levels
    within_rsquared: float | None = None

    @staticmethod
    def of(record: Record) -> Column:
        facts, family, totals = record.facts, record.spec.family, record.totals
        weights = (
            ("yes" if column.endswith("=") else column) + WEIGHTS[role]
            for role, column in facts.extra_columns.items()
            if role in WEIGHTS
        )
        groups = [f"{count} ({name})" if name else count for count, name in facts.groupings]
        strata, times = (groups.pop() if role in facts.extra_columns else "" for role in ("strata", "serial"))
        return Column(
            estimates=Estimates.of(record),
            bounds=bounds_line(record, facts.delta),
            has_bounds=not facts.penalised,
            response=record.spec.response,
            method="GLM" if facts.method == "ols" and not family.linear else facts.method,
            family="" if family.linear else _family(family),
            link=family.link.name,
            rows=facts.nobs,
            total_error="" if family.per_class else total_error(totals.fitted, record),
            rsquared=totals.rsquared,
            aims_at_mean=record.method.aim == "mean",
            converged=facts.converged,
            weights=", ".join(weights),
            clusters=", ".join(groups),
            strata=strata,
            times=times,
            absorbed={each.label: len(each.levels) for each in record.spec.absorbed},
            within_rsquared=None if record.fixed_effects is None else record.fixed_effects.within_rsquared,
        )


def _family(family: Family) -> str:
    """Its name, with any option such as a power."""
    return family.name if family.classes else family.description.replace(f", {family.link.name} link", "")


def descriptions(columns: list[Column]) -> list[list[Cell]]:
    """The rows that say what was fitted to what. One that applies to no fit is left out."""

    def row(label: str, values: list[Cell], otherwise: str = "") -> list[list[Cell]]:
        # A frame of effects names no method, and nothing is known of its fit.
        filled = (value or (otherwise if each.method else "") for value, each in zip(values, columns, strict=True))
        return [[label, *filled]] if any(values) else []

    def share(value: float | None) -> Cell:
        return "" if value is None else cells.fixed(value, 3)

    def levels(column: Column, factor: str) -> str:
        return f"{column.absorbed[factor]:,} levels" if factor in column.absorbed else ""

    factors = dict.fromkeys(factor for each in columns for factor in each.absorbed)
    return [
        *row("Response", [each.response for each in columns]),
        *row("Method", [each.method for each in columns]),
        *row("Family", [each.family for each in columns], "gaussian"),
        *(line for by in factors for line in row(f"Absorbed: {by}", [levels(each, by) for each in columns], "no")),
        *row("Weights", [each.weights for each in columns], "none"),
        *row("Clusters", [each.clusters for each in columns], "none"),
        *row("Strata", [each.strata for each in columns], "none"),
        *row("Serial errors: times", [each.times for each in columns], "none"),
        *row("Rows", ["" if each.rows is None else cells.Number(str(each.rows)) for each in columns]),
        *row("R-squared", [share(each.rsquared) for each in columns]),
        *row("Within R-squared", [share(each.within_rsquared) for each in columns]),
    ]
