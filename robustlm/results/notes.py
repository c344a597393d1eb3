"""What a reader of a fit should be told, in words."""

from __future__ import annotations

from collections.abc import Iterator

from robustlm.errors import counted, listing
from robustlm.results.record import Record

FEW_CLUSTERS = 10


def notes(record: Record) -> Iterator[str]:
    facts, totals, caveats = record.facts, record.totals, record.caveats
    if not facts.converged:
        yield not_converged(record)
    if record.method.aim != "mean":
        yield f"This method does not estimate the mean but {record.method.aim}; on skewed data its totals are off."
    yield from facts.remarks
    if record.aliased:
        yield aliasing(record)
    if totals.largest_row is not None and facts.nobs - len(facts.estimable) >= 4:
        kept = "" if facts.blocks else f", and {totals.largest_kept:.0%} of it was kept"
        yield (
            f"Row {totals.largest_row} dominates: it has {totals.largest_share:.0%} of the squared "
            f"residuals{kept}. Check its value."
        )
    if caveats.n_unseen:
        who = (
            "Some coefficients rest on a single cluster"
            if facts.clusters
            else f"The design fits {counted(caveats.n_unseen, 'row')} exactly, like a level with one row"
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
