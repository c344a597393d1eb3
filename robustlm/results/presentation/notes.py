"""What a reader of a fit should be told, in words."""

from collections.abc import Iterator, Sequence

import numpy as np

from robustlm.errors import counted, listing
from robustlm.families.base import Canonical
from robustlm.fitting.totals import Burden
from robustlm.inference.usual import WHY_CANCELLED, UsualRule
from robustlm.methods import Adaptive
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.results.record import Record

FEW_CLUSTERS = 10
LEANING = 1.5  # one arm of an interval over the other
FEW_DEGREES = 20  # of freedom. With fewer, a reader who takes t for a normal deviate is misled


def notes(record: Record) -> Iterator[str]:
    facts, totals = record.facts, record.totals
    if not facts.converged:
        yield not_converged(record)
    if record.method.aim != "mean":
        off = "totals are off" if facts.balanced_by is None else "slopes are not the mean's"
        yield f"This method does not estimate the mean but {record.method.aim}; on skewed data its {off}."
    if facts.method == Adaptive.name:
        where = "a loaded model cannot show" if record.training is None else "the last three columns show"
        yield (
            "An adaptive fit can miss what happens to the largest responses. For a decision that rests on a total, use "
            f"the default method's answer, which {where}."
        )
    yield from facts.remarks
    yield from record.data_warnings
    if aliased(record):
        yield aliasing(record)
    yield from record.row_notes
    if totals.burdens:
        can_balance = not record.spec.absorbed and facts.noise_sd is None
        yield _burdens(totals.burdens) + (" balance= makes the two equal." if can_balance else "")
    if totals.trimmed and totals.shared > totals.cut > 0 and not isinstance(record.spec.family, Canonical):
        yield (
            "More was shared than was cut, because this family weighs a residual by its row's mean, and the capped "
            "rows have low means."
        )
    if not facts.penalised:
        yield from _on_bounds(record)
    if 0 < facts.clusters < FEW_CLUSTERS:
        yield f"With only {facts.clusters} clusters the bounds are rough."
    if totals.negative and record.spec.family.linear:
        negative = counted(totals.negative, "fitted value") + (" is" if totals.negative == 1 else " are")
        yield (
            f"The response is never negative, but {negative}: try family={totals.fitting_family!r}, and write log(x) "
            "or log1p(x) for any skewed predictor x."
        )
    if facts.noise_sd is not None:
        yield (
            "Certified bounds assume independent rows, a mean that is linear in these terms, and noise whose standard "
            f"deviation is at most {facts.noise_sd:g} in every row."
        )
    if record.contradicted:
        yield (
            f"The data contradict noise_sd = {facts.noise_sd:g}: the residuals are plainly larger. "
            "Do not rely on these bounds."
        )


def _burdens(burdens: Sequence[Burden]) -> str:
    """One extreme response lies in a level of every factor, so these share a note."""

    def gap(burden: Burden) -> str:
        ratio = burden.actual_over_expected
        return f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"

    first, *others = burdens
    text = (
        f"Most of what was capped came from {first.factor} = {first.level}, whose observed mean is {gap(first)} its "
        "fitted mean."
    )
    if others:
        text += f" So it did from {', '.join(f'{each.factor} = {each.level} ({gap(each)})' for each in others)}."
    return text


def _on_bounds(record: Record) -> Iterator[str]:
    bounds, rule, names = record.bounds, record.rule, np.array(record.names)[record.facts.estimable]
    grouped = rule.dependent and rule.units < record.facts.nobs  # a survey's units may be its rows
    if isinstance(bounds, DeltaBounds):
        shorter, longer = np.sort(np.abs(np.array(bounds.interval(record.facts.delta)) - bounds.centre), axis=0)
        if (longer > LEANING * shorter).any() and record.totals.rsquared < 1:
            yield "Some bounds lean toward extreme responses, so t may be less than coef / std err."
        if (few := bounds.df < min(FEW_DEGREES, rule.df)).any():
            yield (
                f"Few {'clusters' if grouped else 'rows'} inform {listing(names[few].tolist(), 4)}, so t has as "
                f"few as {bounds.df.min():.0f} degrees of freedom there."
            )
    if rule.n_self_fitted:
        who = f"The design fits {counted(rule.n_self_fitted, 'row')} exactly, like a level with one row"
        who = "Some coefficients rest on a single cluster" if grouped else who
        yield f"{who}; the pooled variance stands in for the missing residuals in the bounds."
    if (unknown := np.isnan(bounds.se)).any():
        yield f"There is no standard error for {listing(names[unknown].tolist(), 4)}: {WHY_CANCELLED}"
    if isinstance(rule, UsualRule) and rule.mended:
        yield "Two-way clusters gave a covariance with negative eigenvalues. As in fixest, those were raised to 0."


def not_converged(record: Record) -> str:
    return (
        f"The fit did not converge in {counted(record.facts.iterations, 'iteration')}. Raise max_iter, "
        f"as in robustlm.{type(record.method).__name__}(max_iter={max(2000, 4 * record.facts.iterations)})."
    )


def aliased(record: Record) -> list[str]:
    """Not the columns that balance= adds, which may repeat the user's own at no harm."""
    names, estimable = record.spec.names, set(record.facts.estimable.tolist())
    return [name for j, name in enumerate(names) if j not in estimable and not name.startswith("balanced(")]


def aliasing(record: Record) -> str:
    others = "earlier columns and absorbed effects" if record.spec.absorbed else "earlier columns"
    return (
        f"Not estimated (aliased), being constant or a combination of {others}: {listing(aliased(record))}. "
        "Drop or recode them."
    )
