"""What a reader of a fit should be told, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from robustlm.errors import counted, listing
from robustlm.fitting.totals import Burden
from robustlm.inference.delta_bounds import DeltaBounds
from robustlm.results.record import Record

FEW_CLUSTERS = 10
LEANING = 1.5  # one arm of an interval over the other


def notes(record: Record) -> Iterator[str]:
    facts, totals, caveats = record.facts, record.totals, record.caveats
    if not facts.converged:
        yield not_converged(record)
    if record.method.aim != "mean":
        off = "totals are off" if facts.balanced_by is None else "slopes are not the mean's"
        yield f"This method does not estimate the mean but {record.method.aim}; on skewed data its {off}."
    yield from facts.remarks
    if aliased(record):
        yield aliasing(record)
    if totals.largest_row is not None and facts.nobs - len(facts.estimable) >= 4:
        kept = "" if facts.blocks else f", and {totals.largest_kept:.0%} of it was kept"
        yield (
            f"Row {totals.largest_row} dominates: it has {totals.largest_share:.0%} of the squared "
            f"residuals{kept}. Check its value."
        )
    if totals.burdens:
        yield _burdens(totals.burdens)
    if _leans(record):
        yield (
            "Some bounds lean to one side: std err is the trimmed fit's own spread, while bounds and p also allow for "
            "giants that were trimmed or may have been missed."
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
        negative = counted(totals.negative, "fitted value") + (" is" if totals.negative == 1 else " are")
        yield f"The response is never negative, but {negative}: try family={totals.fitting_family!r}."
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


def _burdens(burdens: Sequence[Burden]) -> str:
    """One giant lies in a level of every factor, so these share a note."""
    (factor, level, share, ratio), *others = burdens
    also = ", ".join(f"level {each.level} of {each.factor} ({each.actual_over_expected:.2f})" for each in others)
    return (
        f"Level {level} of {factor} bears {share:.0%} of what was trimmed: its actual over expected is {ratio:.2f}. "
        + f"Most of it is also in {also}. " * bool(others)
        + "balance= loads that back."
    )


def _leans(record: Record) -> bool:
    bounds = record.bounds
    if not isinstance(bounds, DeltaBounds):
        return False
    shorter, longer = np.sort(
        np.abs(replace(bounds, estimate=bounds.centre).interval(record.facts.delta) - bounds.centre), 0
    )
    return record.totals.largest_share > 0 and bool((longer > LEANING * shorter).any())  # the first: not an exact fit


def not_converged(record: Record) -> str:
    return (
        f"The fit did not converge in {counted(record.facts.n_iter, 'iteration')}. Raise max_iter, "
        f"as in robustlm.{type(record.method).__name__}(max_iter=2000)."
    )


def aliased(record: Record) -> list[str]:
    """Not the columns that balance= adds, which may repeat the user's own at no harm."""
    return [name for name in record.aliased if not name.startswith("balanced(")]


def aliasing(record: Record) -> str:
    return (
        "Not estimated (aliased), being constant or a combination of earlier columns"
        f"{' and absorbed effects' * bool(record.spec.absorbed)}: "
        f"{listing(aliased(record))}. Drop or recode them."
    )
