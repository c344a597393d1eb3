"""Finding the single rows or clusters that decide what a summary shows."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.families.residuals import Residuals
from robustlm.fitting.fit import Fit
from robustlm.inference.bounds import quantile
from robustlm.inference.covariance import UnitScores
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import filled, times, total

OPENED = 2.0  # a bound is worth a note where the plain fit takes it this many times as far as the robust fit does
DECISIVE = 0.75  # so is a row or cluster that makes up this share of a coefficient's plain variance
FEWEST_UNITS = 10  # among fewer, one unit often has such a share by chance


class LargestResidual(NamedTuple):
    share: float  # of the squared residuals
    label: Hashable
    kept: float


def largest_residual(fit: Fit) -> LargestResidual | None:
    """The row that has over half of the squared residuals, unless they are nothing but rounding."""
    problem, share = fit.problem, fit.estimate.share

    def largest(part: Residuals) -> tuple[float, list[LargestResidual]]:
        squares = times(problem.family.squared(part.residual), part.chunk.weights)
        top, kept = int(squares.argmax()), filled(share(part), len(squares))
        return total(squares, part.chunk.counts), [LargestResidual(squares[top], part.chunk.labels[top], kept[top])]

    squares, candidates = fit.residuals().reduce(largest)
    top = max(candidates, key=lambda each: each.share)
    exact = squares <= problem.n * problem.noise(fit.estimate.coef) ** 2
    return None if exact or top.share <= squares / 2 else top._replace(share=top.share / squares)


class Swing(NamedTuple):
    """A single row or cluster that decides one coefficient's interval."""

    coefficient: int  # among the estimable ones
    grouping: int  # with two-way clusters, which of the two the unit belongs to
    label: Hashable  # of one of its rows
    change: float  # what it adds to the plain fit's coefficient
    share: float  # of that coefficient's variance
    opens: int  # the side on which it widens the interval, as ±1, or 0 for neither
    reverses: bool  # whether it gives the plain fit's coefficient its sign


def swings(fit: Fit, bounds: DeltaBounds) -> list[Swing]:
    """The rows or clusters that decide an interval. `bounds` are those of the estimable coefficients."""
    rule, t = fit.rule, quantile(bounds.df, fit.options.delta)
    assert isinstance(rule, DeltaRule)
    if rule.units < FEWEST_UNITS:
        return []
    opened = [plain > OPENED * robust for robust, plain in (bounds.reaches(side, t) for side in (-1, 1))]
    candidates = [
        (grouping, *each)
        for grouping, changes in enumerate(rule.plain_covariance.changes[:2])
        for each in changes.scores.reduce(partial(_largest, (changes.whitener @ changes.axes).T[fit.estimable]))
    ]
    found = []
    for j, best in enumerate(np.abs([changes for _, changes, _ in candidates]).argmax(axis=0)):
        grouping, changes, labels = candidates[best]
        change, share = changes[j], min((changes[j] / max(bounds.plain_se[j], 1e-300)) ** 2, 1)
        side = 1 if change > 0 else -1
        opens = side if opened[side > 0][j] else 0
        reverses = share > 0.5 and 0 < side * bounds.plain[j] < abs(change)
        if opens or reverses or share > DECISIVE:
            found.append(Swing(j, grouping, labels[j], change, share, opens, bool(reverses)))
    return found


def _largest(directions: Array, scores: UnitScores) -> list[tuple[Array, Array]]:
    """For each direction, the largest change that a unit makes, and that unit's label."""
    found = []
    for some in scores.X.slices(len(directions), 2**19):
        changes = scores.X.take(some).dot(directions) * scores.errors[some]
        top = np.abs(changes).argmax(axis=1)
        found.append((changes[np.arange(len(top)), top], scores.labels[some][top]))
    return found
