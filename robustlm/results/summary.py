"""The summary of one fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from robustlm.errors import OptionError, check_count, counted, listing, suggestion
from robustlm.fitting.totals import TRIMMED
from robustlm.inference.bounds import ratio
from robustlm.report import cells
from robustlm.report.table import Table
from robustlm.results.record import Record

FEW_CLUSTERS = 10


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


def notes(record: Record) -> Iterator[str]:
    facts, totals, caveats = record.facts, record.totals, record.caveats
    if not facts.converged:
        yield not_converged(record)
    if record.method.aim != "mean":
        yield f"This method does not estimate the mean but {record.method.aim}; on skewed data its totals are off."
    if record.aliased:
        yield aliasing(record)
    if totals.largest_row is not None and facts.nobs - len(facts.estimable) >= 4:
        kept = "" if facts.blocks else f", and {totals.largest_kept:.0%} of it was kept"
        yield (
            f"Row {totals.largest_row} dominates: it has {totals.largest_share:.0%} of the squared "
            f"residuals{kept}. Check its value."
        )
    if caveats.n_alone:
        who = (
            "Some coefficients rest on a single cluster"
            if facts.clusters
            else f"The design fits {counted(caveats.n_alone, 'row')} exactly, like a level with one row"
        )
        yield f"{who}; the pooled variance stands in for the missing residuals in the bounds."
    if 0 < facts.clusters < FEW_CLUSTERS:
        yield f"With only {facts.clusters} clusters the bounds are rough."
    if totals.negative and record.spec.family.linear:
        yield (
            f"The response is never negative, but {totals.negative:,.0f} of the fitted values are. "
            "family='poisson' (a log link) keeps predictions positive."
        )
    if facts.noise_sd is not None:
        yield (
            "Certified bounds assume independent rows, a mean that is linear in these terms, and noise whose standard "
            f"deviation is at most {facts.noise_sd:g} in every row."
        )
    if caveats.contradicted:
        yield (
            f"The data contradict noise_sd = {facts.noise_sd:g}: the residuals are plainly larger. "
            "Do not rely on these bounds."
        )


def not_converged(record: Record) -> str:
    return (
        f"The fit did not converge in {counted(record.facts.n_iter, 'iteration')}. Raise max_iter, "
        f"as in robustlm.{type(record.method).__name__}(max_iter=2000)."
    )


def aliasing(record: Record) -> str:
    return (
        "Not estimated (aliased), being constant or a combination of earlier columns: "
        f"{listing(record.aliased)}. Drop or recode them."
    )
