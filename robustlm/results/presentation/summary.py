"""The summary of one fit."""

import math
from collections.abc import Iterable, Iterator

from robustlm.design.request import is_unnamed
from robustlm.errors import check_count, counted
from robustlm.fitting.totals import TRIMMED, Totals
from robustlm.inference.bounds import NormalBounds
from robustlm.methods import Adaptive, Catoni
from robustlm.report import cells
from robustlm.report.cells import Cell
from robustlm.report.listing import Listing
from robustlm.report.table import Table
from robustlm.results.estimates import Estimates, meaning_of_exp, reported
from robustlm.results.presentation.notes import notes
from robustlm.results.record import Record


def summarise(record: Record, alpha: float | None, digits: int, shown: Listing, exponentiate: bool) -> Table:
    check_count("digits", digits)
    found, spec = reported(record, alpha, exponentiate), record.spec
    terms = dict(zip(found.names, found.terms, strict=True))
    header = ["", "exp(coef)", "se(coef)"] if exponentiate else ["", "coef", "std err"]
    header = header[:2] if record.facts.penalised else [*header, "t", "p", "lower", "upper"]
    remarks = list(notes(record))
    if exponentiate:
        remarks.append(exp_note(meaning_of_exp(spec.family.link.name, spec.response), shown.chosen(terms)))
    if left_out := len(terms) - len(shown.chosen(terms)):
        remarks.append(f"Not shown: {counted(left_out, 'coefficient')}.")
    facts = list(_facts(record, record.alpha(alpha)))
    lines = {name: [_line(found, j, digits)[: len(header) - 1]] for j, name in enumerate(found.names)}
    if record.facts.method == Adaptive.name and record.training is not None:
        default = reported(record.refitted(Catoni()), alpha, exponentiate)
        header += ["default", "default lower", "default upper"]
        for j, name in enumerate(default.names):
            value, *_, lower, upper = _line(default, j, digits)
            lines[name][0] += [value, lower, upper]
    return shown.fill(Table(f"Regression of {spec.response}", header, [], facts=facts, notes=remarks), terms, lines)


def _line(found: Estimates, j: int, digits: int) -> list[Cell]:
    t, enough = found.statistic[j], cells.telling_apart(found.lower[j], found.upper[j], digits)
    return [
        cells.number(found.value[j], enough),
        cells.number(found.se[j], digits),
        cells.fixed(t, 2) if abs(t) < 1e5 else cells.number(t, 2),
        cells.pvalue(found.p[j]),
        cells.number(found.lower[j], enough),
        cells.number(found.upper[j], enough),
    ]


def exp_note(meaning: str, shown: Iterable[str]) -> str:
    has_intercept = any(name.rpartition(": ")[2] in ("Intercept", "const") for name in shown)
    return f"Exponentiated: {meaning}{' (an intercept is the baseline)' if has_intercept else ''}."


def _facts(record: Record, alpha: float) -> Iterator[tuple[str, str]]:
    facts, family, totals = record.facts, record.spec.family, record.totals
    yield "Formula", record.spec.description
    blocks = f", {facts.blocks} blocks" if facts.blocks else ""
    title = "a GLM, by quasi-likelihood" if facts.method == "ols" and not family.linear else record.method.title
    yield "Method", f"{facts.method} ({title}{blocks}), delta = {facts.delta:g}"
    if not family.linear:
        yield "Family", family.description
    if facts.penalised:
        yield "Penalty", ", ".join([*_strengths("ridge", facts.ridge), *_strengths("lasso", facts.lasso)])
    if facts.balanced_by is not None:
        yield "Balanced", f"within each level of {', '.join(facts.balanced_by)}" if facts.balanced_by else "overall"
    if record.spec.absorbed:
        yield (
            "Absorbed",
            ", ".join(f"{each.label} ({counted(len(each.levels), 'level')})" for each in record.spec.absorbed),
        )
    yield "Rows", rows_line(record)
    yield "Bounds", bounds_line(record, alpha)
    if not family.per_class:
        error = cells.total_error(totals.fitted, totals.observed, totals.magnitude)
        both = f"{_amount(totals.fitted)} fitted, {_amount(totals.observed)} observed"
        yield "Total", f"{both} ({error})" if error.endswith("%") else both
    if facts.method == "catoni" and not family.bounded:
        yield "Capped", _capped_line(totals)
    elif not facts.blocks and facts.method not in ("ols", "catoni"):
        yield "Trimmed", f"{counted(totals.trimmed, 'row')} down-weighted to under {cells.percent(TRIMMED)}"
    within = "" if record.fixed_effects is None else f", and {record.fixed_effects.within_rsquared:z.3f} within"
    yield "R-squared", f"{totals.rsquared:z.3f}{within}".replace("nan", "undefined")


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e13 else cells.spell(value, 4)


def _capped_line(totals: Totals) -> str:
    """The cap is smooth. The rows that lose over a tenth are counted, and the amounts are net sums over all rows."""
    rows = counted(totals.trimmed, "row")
    if not totals.trimmed or math.isnan(totals.cut):
        return f"{rows} by more than a tenth"
    return f"{rows}; a net {_amount(totals.cut)} was cut in all, and {_amount(totals.shared)} shared among all rows"


def _strengths(name: str, given: float | dict[str, float]) -> list[str]:
    if isinstance(given, dict):
        return [f"{name} = {value:.4g} on {term}" for term, value in given.items() if value]
    return [f"{name} = {given:.4g}"] if given else []


def rows_line(record: Record) -> str:
    facts = record.facts
    dropped = f"{facts.rows_incomplete:,} dropped for missing values" if facts.rows_incomplete else "0 dropped"
    parts = [f"{facts.nobs:,} used", dropped]
    if facts.rows_weightless:
        parts.append(f"{facts.rows_weightless:,} dropped for weight 0")
    if facts.rows_singleton:
        parts.append(f"{counted(facts.rows_singleton, 'singleton')} dropped")
    if facts.rows_in_zero_groups:
        parts.append(f"{facts.rows_in_zero_groups:,} dropped in groups of zeros")
    for role, phrase in {"weights": "weighted", "freq_weights": "repeats counted"}.items():
        if column := facts.extra_columns.get(role):
            parts.append(phrase + ("" if is_unnamed(column) else f" by {column}"))
    return ", ".join(filter(None, [*parts, facts.dependence]))


def bounds_line(record: Record, alpha: float) -> str:
    if record.facts.penalised:
        return "none, because a penalised fit is biased"
    level, student = cells.percent(1 - alpha), isinstance(record.bounds, NormalBounds) and record.bounds.df < math.inf
    quantile = "Student's quantile" if student else "normal approximation"
    return {
        "normal": f"{level}, {quantile} with {record.rule.label} errors",
        "estimated": f"{level} estimated delta-bounds, with the variance from the sample",
        "certified": f"{level} certified, given noise_sd = {record.facts.noise_sd or 0:g}",
    }[record.bounds.kind]
