"""What a table of fits shows of each one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from robustlm.design.request import is_unnamed
from robustlm.families.base import Family
from robustlm.report import cells
from robustlm.report.cells import Cell
from robustlm.results.estimates import Estimates
from robustlm.results.facts import grouping_columns
from robustlm.results.presentation.summary import bounds_line
from robustlm.results.record import Record

WEIGHTS = {"weights": "", "freq_weights": " (repeats)"}
# The rows that say what was fitted to what, in order, and what each shows for a fit to which it does not apply.
DESCRIPTIONS = {
    **dict.fromkeys(["Response", "Method"], ""),
    "Family": "gaussian",
    "Absorbed": "no",
    **dict.fromkeys(["Weights", "Clusters", "Strata", "Serial errors"], "none"),
    **dict.fromkeys(["Rows", "R-squared", "Within R-squared"], ""),
}


@dataclass(frozen=True)
class Column:
    """One fit's column in a table. An empty string stands for a fact that does not apply to it."""

    estimates: Estimates
    bounds: str  # how they were made
    has_bounds: bool
    described: Mapping[str, Cell] = field(default_factory=dict)  # by a label of DESCRIPTIONS, with any detail after ':'
    link: str = ""
    total_error: str = ""
    aims_at_mean: bool = True
    converged: bool = True

    @staticmethod
    def of(record: Record) -> Column:
        family, totals = record.spec.family, record.totals
        return Column(
            estimates=Estimates.of(record),
            bounds=bounds_line(record, record.facts.delta),
            has_bounds=not record.facts.penalised,
            described=_described(record),
            link=family.link.name,
            total_error="" if family.per_class else cells.total_error(totals.fitted, totals.observed, totals.magnitude),
            aims_at_mean=record.method.aim == "mean",
            converged=record.facts.converged,
        )


def _described(record: Record) -> dict[str, Cell]:
    facts, family, effects = record.facts, record.spec.family, record.fixed_effects
    weights = (
        ("yes" if is_unnamed(column) else column) + WEIGHTS[role]
        for role, column in facts.extra_columns.items()
        if role in WEIGHTS
    )
    sizes = zip(facts.grouping_sizes, grouping_columns(facts.extra_columns), strict=False)
    groups = [f"{size:,} ({name})" if name else f"{size:,}" for size, name in sizes]
    strata, times = (groups.pop() if role in facts.extra_columns else "" for role in ("strata", "serial"))
    return {
        "Response": record.spec.response,
        "Method": "GLM" if facts.method == "ols" and not family.linear else facts.method,
        "Family": "" if family.linear else _family(family),
        **{f"Absorbed: {each.label}": f"{len(each.levels):,} levels" for each in record.spec.absorbed},
        "Weights": ", ".join(weights),
        "Clusters": ", ".join(groups),
        "Strata": strata,
        "Serial errors: times": times,
        "Rows": cells.Number(str(facts.nobs)),
        "R-squared": cells.fixed(record.totals.rsquared, 3),
        "Within R-squared": cells.fixed(effects.within_rsquared, 3) if effects else "",
    }


def _family(family: Family) -> str:
    """Its name, with any option such as a power."""
    return family.name if family.classes else family.description.replace(f", {family.link.name} link", "")


def descriptions(columns: list[Column]) -> list[list[Cell]]:
    """The rows that say what was fitted to what. One that applies to no fit is left out."""
    labels = dict.fromkeys(label for each in columns for label, value in each.described.items() if value)
    return [
        # Nothing is known of the fit behind a frame of effects.
        [label, *(each.described.get(label) or (otherwise if each.described else "") for each in columns)]
        for kind, otherwise in DESCRIPTIONS.items()
        for label in labels
        if label.partition(":")[0] == kind
    ]
