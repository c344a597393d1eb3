"""Setting aside rows with a mistyped covariate.

Such a row owns its direction, so its residual is small and truncation never sees it. Rows beyond a generous fence are
therefore judged by a fit to the others. One that agrees with that fit stays; one that does not gets a weight of 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robustlm.core.absorbed.problem import AbsorbedProblem
from robustlm.core.absorbed.within import WithinProblem, as_ordinary
from robustlm.core.basis import outside_span
from robustlm.core.family import Family
from robustlm.core.fence import Extremes, Fence, find_fence
from robustlm.core.links import LOG
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem, Sample
from robustlm.core.residuals import Residuals, evaluate, expected, residuals_at
from robustlm.core.rows import Chunk, filled, times, total
from robustlm.errors import DataError, FitError
from robustlm.methods import Catoni

# How many inner ranges out the fence stands, and what share of a column's squares must cross it. A link that curves
# blows a far value up, so it calls for more suspicion.
STRAIGHT, CURVED = (4.0, 1e-2), (2.0, 1e-4)
LEAST_OFFSET_RANGE = 1.5  # so that where exposures hardly vary, twenty times the usual one is suspect
SURPRISE = 3.0  # standard errors of prediction, past which a row contradicts the others
PULL = 3.0  # standard errors by which it would move their fit
OWNING = 30.0  # a row with this leverage outweighs all the others so many times, in its own direction
ROUNDING = 1e-3  # of a total
NAMED = 5


@dataclass(frozen=True)
class FarRows:
    """What was set aside."""

    fence: Fence = field(default_factory=Fence)  # for predictions, which must not follow a far value out
    count: int = 0
    labels: list[Any] = field(default_factory=list)  # of the first few
    columns: list[str] = field(default_factory=list)
    is_total: bool = False  # one row, whose response is the sum of the others


@dataclass(frozen=True)
class _Suspicion:
    fence: Fence
    offset_limit: float

    def __call__(self, chunk: Chunk) -> Array:
        beyond = self.fence.beyond(chunk)
        return beyond if chunk.offset is None else beyond | (chunk.offset > self.offset_limit)

    def without(self, chunk: Chunk) -> Chunk:
        return _set_aside(self.fence.pull_in(chunk), self(chunk))


def screen(problem: Problem) -> tuple[Problem, FarRows]:
    """The problem without its far rows, and an account of them."""
    ranges, least_share = STRAIGHT if problem.family.linear else CURVED
    suspicion = _Suspicion(find_fence(problem, ranges, least_share), _offset_limit(problem, ranges))
    if not suspicion.fence.columns.size and suspicion.offset_limit == math.inf:
        return problem, FarRows()
    sample = problem.sample
    try:
        others = _with_rows(problem, suspicion.without)
        judge = _Judge.of(others, suspicion, sample.rows.reduce(lambda chunk: total(chunk.y, chunk.counts)))
    except (DataError, FitError):  # the others have no fit of their own, so they cannot judge
        return problem, FarRows()
    count, labels, crossed, kept, totals = sample.rows.reduce(judge.verdict)
    if not count:
        return problem, FarRows()
    fence, span = suspicion.fence, np.array([np.min(kept, axis=(0, 1)), np.max(kept, axis=(0, 1))])[:, crossed > 0]
    limits = np.sort([*fence.limits[:, crossed > 0], *span], axis=0)[[0, -1]]
    fence = Fence(fence.columns[crossed > 0], limits, span)
    columns = [sample.names[j] for j in sample.dense_at[fence.columns]] or ["the offset"]
    screened = _with_rows(problem, lambda chunk: _set_aside(fence.pull_in(chunk), judge(chunk)))
    return screened, FarRows(fence, int(count), labels[:NAMED], columns, bool(count == totals))


def _with_rows(problem: Problem, change: Any) -> Problem:
    sample: Sample = replace(problem.sample, rows=problem.sample.rows.map(change))
    return problem.on(sample)


def _set_aside(chunk: Chunk, rows: Array) -> Chunk:
    return replace(chunk, weights=times(1.0 * ~rows, chunk.weights))


def _offset_limit(problem: Problem, ranges: float) -> float:
    """An exposure can be mistyped too. A short one cannot swing the fit, so only the upper end is fenced."""
    spread = problem.census.greatest[-1] - problem.census.least[-1]
    if problem.family.link is not LOG or spread <= ranges * LEAST_OFFSET_RANGE:
        return math.inf
    extremes = problem.rows.reduce(lambda chunk: Extremes.of(chunk.offset, chunk.counts))
    low, high = extremes.inner_range(problem.n)
    limit = high + ranges * max(high - low, LEAST_OFFSET_RANGE)
    return limit if extremes.values[-1] > limit else math.inf


@dataclass(frozen=True)
class _Judge:
    """The fit to the rows inside the fence, in design coordinates."""

    suspicion: _Suspicion
    family: Family
    params: Array
    axes: Array  # x along these has its leverage as its squared length
    unseen: Array  # combinations of columns that only suspects could tell
    dispersion: float
    information: float  # of an average row
    absorbing: WithinProblem | None
    y_sum: float  # of all rows, suspects too

    @staticmethod
    def of(problem: Problem, suspicion: _Suspicion, y_sum: float) -> _Judge:
        family = problem.family
        estimate = Catoni().fit(problem)
        if isinstance(problem, AbsorbedProblem):
            problem, estimate = as_ordinary(problem, estimate, expected)
        share = estimate.share

        def sums(part: Residuals) -> Array:
            trimmed = family.squared(times(part.score, share(part)))
            return total(np.array([trimmed, _information(family, part)]), part.chunk.mass)

        squares, information = residuals_at(estimate.rows or problem.rows, family, estimate.coef).reduce(sums)
        null = problem.basis.null
        return _Judge(
            suspicion,
            problem.sample.family,
            problem.to_design(estimate.coef),
            problem.basis.to_design(problem.whitener.T),
            np.zeros((0, problem.basis.width)) if null is None else null,
            max(squares / information, problem.noise(estimate.coef) ** 2),
            information / problem.n,
            problem if isinstance(problem, WithinProblem) else None,
            y_sum,
        )

    def __call__(self, chunk: Chunk) -> Array:
        """Which rows are to be set aside."""
        far = self.suspicion(chunk)
        if far.any():
            far[far] = self._guilty(chunk.take(np.flatnonzero(far)))
        return far

    def _guilty(self, suspects: Chunk) -> Array:
        family, versions, orphans = self.family, [suspects, self.suspicion.fence.pull_in(suspects)], False
        if self.absorbing is not None:
            versions = list(map(self.absorbing.within, versions))
            orphans = (self.absorbing.equations.totals[suspects.groups] == 0).any(axis=1)
        X, (given, pulled) = versions[0].X, (evaluate(rows, family, self.params) for rows in versions)
        reach, information = (X.dot(self.axes) ** 2).sum(axis=0) / self.information, _information(family, given)
        with np.errstate(over="ignore", invalid="ignore"):
            leverage, squares = reach * information, family.squared(given.score) / self.dispersion
            surprising = squares > SURPRISE**2 * information * (1 + leverage)
            pulling = squares * reach > PULL**2
        # The mark of a typo: the response is what an ordinary value would have given.
        ordinary = family.squared(pulled.residual) < family.squared(given.residual)
        needed = outside_span(X, self.unseen) | orphans
        return ((surprising & pulling) | ((leverage > OWNING) & (ordinary | self._is_total(suspects)))) & ~needed

    def _is_total(self, chunk: Chunk) -> Array:
        """A spreadsheet's last row lies near a line through the others, so their fit may not contradict it."""
        return (np.abs(2 * chunk.y - self.y_sum) < ROUNDING * np.abs(chunk.y)) & (not self.family.bounded)

    def verdict(self, chunk: Chunk) -> tuple[float, list[Any], Array, list[Array], int]:
        """The rows set aside: their count and labels, how many cross each column, the others' span, and the totals."""
        far, fence = self(chunk), self.suspicion.fence
        values = chunk.X.dense[fence.columns][:, ~far]
        spans = [np.array([values.min(axis=1), values.max(axis=1)])] if not far.all() else []
        labels = [] if chunk.labels is None else list(chunk.labels[far][:NAMED])
        totals = int(np.count_nonzero(far & self._is_total(chunk)))
        return total(far * 1.0, chunk.counts), labels, fence.crossed(chunk)[:, far].sum(axis=1), spans, totals


def _information(family: Family, part: Residuals) -> Array:
    information = filled(family.information(part.mean), len(part.chunk.y))
    return information.sum(axis=0) if family.per_class else information
