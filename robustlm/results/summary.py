"""The summary of one fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from robustlm.errors import OptionError, check_count, counted, listing, suggestion
from robustlm.fitting.totals import TRIMMED
from robustlm.inference.bounds import ratio
from robustlm.report import cells
from robustlm.report.table import Table
from robustlm.results.notes import notes
from robustlm.results.record import Record


def check_style(digits: int, labels: Mapping[str, str] | None, names: list[str]) -> list[str]:
    """The names to show for the terms."""
    check_count("digits", digits)
    if labels is not None and not isinstance(labels, Mapping):
        raise OptionError(f"labels must be a dict from terms to the names to show, not {labels!r}.")
    for name in labels or ():
        if name not in names:
            raise OptionError(
                f"labels names {name!r}, which is not a term.{suggestion(name, names)} The terms are {listing(names)}."
            )
    return [str((labels or {}).get(name, name)) for name in names]


def summarise(record: Record, digits: int, labels: Mapping[str, str] | None, alpha: float | None) -> Table:
    names, bounds = check_style(digits, labels, record.names), record.bounds
    header, columns = ["", "coef"], [[cells.number(value, digits) for value in record.params]]
    if not record.facts.penalised:
        header += ["std err", "t", "p", "lower", "upper"]
        columns += [
            [cells.number(value, digits) for value in record.spread_out(bounds.se)],
            [
                cells.aligned(f"{value:.2f}") if abs(value) < 1e5 else cells.number(value, 2)
                for value in record.spread_out(ratio(bounds.estimate, bounds.se))
            ],
            list(map(cells.pvalue, record.spread_out(bounds.pvalues()))),
            *([cells.number(value, digits) for value in edge] for edge in record.interval(alpha)),
        ]
    body = [[name, *row] for name, row in zip(names, zip(*columns, strict=True), strict=True)]
    title = f"Regression of {record.spec.response}"
    return Table(title, header, body, facts=list(_facts(record, record.alpha(alpha))), notes=list(notes(record)))


def _facts(record: Record, alpha: float) -> Iterator[tuple[str, str]]:
    facts, family, totals = record.facts, record.spec.family, record.totals
    yield "Formula", record.spec.description
    blocks = f", {facts.blocks} blocks" if facts.blocks else ""
    yield "Method", f"{facts.method} ({record.method.title}{blocks}), delta = {facts.delta:g}"
    if not family.linear:
        yield "Family", family.description
    if facts.penalised:
        yield (
            "Penalty",
            ", ".join(
                f"{name} = {value:.4g}" for name, value in (("ridge", facts.ridge), ("lasso", facts.lasso)) if value
            ),
        )
    yield "Rows", rows_line(record)
    yield "Bounds", bounds_line(record, alpha)
    if not family.per_class:
        error = total_error(totals.fitted, record)
        spelled = (
            f"{total:,.0f}" if 1e4 <= abs(total) < 1e13 else cells.spell(total, 4)
            for total in (totals.fitted, totals.observed)
        )
        yield "Total", "{} fitted, {} observed".format(*spelled) + (f" ({error})" if error.endswith("%") else "")
    if not facts.blocks and facts.method != "ols":
        yield "Trimmed", f"{counted(totals.trimmed, 'row')} down-weighted to under {cells.percent(TRIMMED)}"
    yield "R-squared", f"{totals.rsquared:z.3f}".replace("nan", "undefined")


def rows_line(record: Record) -> str:
    facts = record.facts
    parts = [f"{facts.nobs:,} used", f"{facts.dropped:,} dropped" + " for missing values" * bool(facts.dropped)]
    parts += [f"{facts.unweighted:,} dropped for weight 0"] * bool(facts.unweighted)
    phrases = {"weights": "weighted", "freq_weights": "repeats counted", "cluster": counted(facts.clusters, "cluster")}
    parts += [
        phrases[role] + ("" if column.endswith("=") else f" by {column}")
        for role, column in facts.extra_columns.items()
    ]
    return ", ".join(parts)


def bounds_line(record: Record, alpha: float) -> str:
    if record.facts.penalised:
        return "none, because a penalised fit is biased"
    level = cells.percent(1 - alpha)
    return {
        "normal": f"{level}, normal approximation with {record.caveats.errors} errors",
        "estimated": f"{level} estimated delta-bounds, with the variance from the sample",
        "certified": f"{level} certified, given noise_sd = {record.facts.noise_sd or 0:g}",
    }[record.bounds.kind]


def total_error(fitted: float, record: Record) -> str:
    """A percentage, or the difference where the observed total is near 0 and a percentage would mislead."""
    totals = record.totals
    if abs(totals.observed) <= 0.2 * totals.magnitude:
        return cells.spell(
            0.0 if abs(fitted - totals.observed) <= 1e-12 * totals.magnitude else fitted - totals.observed, 3
        )
    return f"{(fitted - totals.observed) / abs(totals.observed):+z.1%}"
