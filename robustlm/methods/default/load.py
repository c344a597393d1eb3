"""Step 2: share most of what was capped among all rows, as an insurer loads for large claims.

Let the excess E(c) be what a cap of c would take from the scores of all rows, beyond what a gentler top cap takes. Then

    load = portion · (E(the row's own cap) + remainder) / Σ portion.

So a small group, whose cap is low, gets back what a group of its size loses on average. The remainder makes the loads
add up to what the top cap would keep beyond the rows' own caps. Under the log link a load is never negative, and in
the rare case that this limit binds the loads add up to a little more.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar, NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, residuals_at
from robustlm.methods.default.cap import LEAST_SCALE, Cap, heavy_side, rows_to_cap, weighted_scores
from robustlm.methods.default.constants import QUIET_NOISE, TAIL_CAP, TOP_CAP
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, Rows, filled, times, total
from robustlm.numerics.self_tuning import Squares
from robustlm.numerics.smoothing import kept_share
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate

# E is found at these caps and interpolated between them. It comes from a histogram of the scores' sizes, so that the
# rows are read once. Both grids are base-2 logarithms of a ratio to the top cap.
CAPS = np.linspace(-10, 0, 41)
SIZES = np.linspace(-20, 10, 1921)


@dataclass(slots=True, kw_only=True)
class Adjusted(Chunk):
    """Rows with what the default did to them."""

    per_row: ClassVar[tuple[str, ...]] = (*Chunk.per_row, "kept", "adjusted", "surplus", "tail")

    kept: Array  # the share of the residual that the cap left
    adjusted: Array  # the capped and loaded response
    surplus: Array  # what that has beyond the mean of the capped fit
    tail: Array  # the score's load if the caps were lower, toward which the bounds lean


@dataclass(frozen=True)
class TopCap:
    """Gives the share of each row's score that is either kept or shared out."""

    family: Family
    delta: float
    height: float

    def share(self, part: Residuals, kept: Array) -> Array:
        squares = heavy_side(weighted_scores(part), self.family) ** 2
        return np.maximum(kept_share(squares, self.delta, self.height, out=squares), kept, out=squares)


class _Capped(NamedTuple):
    """Rows at the capped fit."""

    part: Residuals
    kept: Array


class _Portioned(NamedTuple):
    part: Residuals
    kept: Array
    portion: Array  # of the loads, before it is scaled to add up to 1
    log_cap: Array  # on the scale of CAPS


class _Loaded(NamedTuple):
    part: Residuals
    kept: Array
    portion: Array
    excess: Array  # E at the row's own cap, over the sum of the portions
    tail_excess: Array  # the same at a lower cap


def load(problem: Problem, capped: Estimate, threshold: float) -> tuple[Rows, TopCap]:
    """The `Adjusted` rows, and the top cap."""
    cap = capped.share
    assert isinstance(cap, Cap)
    rows = residuals_at(problem.leveraged, problem.family, capped.coef).map(partial(_capped, cap))
    top = _top_cap(problem, rows, capped.coef, threshold)
    rows = rows.map(partial(_portioned, cap, top, _relative_noise(problem, rows)))
    histogram, to_share, portions = rows.reduce(partial(_sums, top))
    excess = top.height * (_excess_of_sizes(problem.delta) @ histogram) / portions
    rows = rows.map(partial(_with_excess, excess))
    loaded = rows.reduce(lambda each: total(each.portion * each.excess, each.part.chunk.case_weights))
    return rows.map(partial(_adjusted, problem.family, (to_share - loaded) / portions)), top


def _capped(cap: Cap, part: Residuals) -> _Capped:
    return _Capped(part, cap(part))


def _top_cap(problem: Problem, rows: Rows, coef: Array, threshold: float) -> TopCap:
    count = rows_to_cap(problem, 1)
    largest = rows.reduce(lambda each: Squares.of(weighted_scores(each.part) ** 2, each.part.chunk.counts, count))
    rounding = problem.noise(coef) if problem.family.linear else 0.0
    return TopCap(problem.family, problem.delta, max(TOP_CAP * threshold * largest.level(), rounding, LEAST_SCALE))


def _relative_noise(problem: Problem, rows: Rows) -> Array | None:
    """Coefficients that give each row's noise over the average, from a regression of the capped residuals' sizes.

    They are needed under the identity link alone, since another family's variance function already tells the noise.
    """
    if not problem.family.linear:
        return None
    sizes = rows.map(lambda each: (each.part.chunk, np.abs(each.kept * each.part.score)))
    average = sizes.reduce(lambda pair: total(pair[1], pair[0].case_weights)) / problem.n
    coef = problem.regression(sizes)
    return None if coef is None or not average else coef / average


def _portioned(cap: Cap, top: TopCap, noise: Array | None, rows: _Capped) -> _Portioned:
    chunk = rows.part.chunk
    if noise is None:
        portion = filled(cap.family.information(rows.part.mean), len(chunk.y))
    else:
        portion = np.clip(chunk.X.dot(noise / QUIET_NOISE), 1e-6, 1) ** 2
    log_cap = math.log2(cap.scale / top.height) - np.log2(np.maximum(chunk.leverage, 1e-300)) / 2
    return _Portioned(*rows, portion, log_cap)


def _sums(top: TopCap, rows: _Portioned) -> tuple[Array, float, float]:
    """The histogram of the scores, what the loads must add up to, and the sum of the portions."""
    part, scores = rows.part, weighted_scores(rows.part)
    histogram = _histogram(heavy_side(scores, top.family) / top.height, part.chunk.counts)
    to_share = total((top.share(part, rows.kept) - rows.kept) * scores, part.chunk.counts)
    return histogram, to_share, total(rows.portion, part.chunk.case_weights)


def _with_excess(excess: Array, rows: _Portioned) -> _Loaded:
    own, lower = (_interpolated(excess, at) for at in (rows.log_cap, rows.log_cap + math.log2(TAIL_CAP)))
    return _Loaded(rows.part, rows.kept, rows.portion, own, lower)


def _adjusted(family: Family, remainder: float, rows: _Loaded) -> Adjusted:
    part, kept, portion, load = rows.part, rows.kept, rows.portion, rows.excess + remainder
    # Under the log link a row's portion is its mean on the response's scale, and no response may become negative.
    surplus = kept * part.residual + (portion * load if family.linear else part.mean * np.maximum(load, 0))
    tail = portion * rows.tail_excess
    return part.chunk.extended(Adjusted, kept=kept, adjusted=part.mean + surplus, surplus=surplus, tail=tail)


def _place(grid: Array, values: Array) -> tuple[Array, Array]:
    """The point of an even grid at or below each value, and how far the value lies toward the next point."""
    steps = ((values - grid[0]) * (1 / (grid[1] - grid[0]))).clip(0, len(grid) - 1)
    below = steps.astype(np.intp)
    return below, steps - below


def _interpolated(excess: Array, log_caps: Array) -> Array:
    below, onward = _place(CAPS, log_caps)
    return excess.take(below) + onward * (np.append(excess[1:], excess[-1]) - excess).take(below)


def _histogram(scores: Array, counts: Array | None) -> Array:
    """The signed count at each of SIZES. A score is split between its two neighbours, so that E is continuous in it."""
    below, onward = _place(SIZES, np.log2(np.abs(scores) + 1e-300))
    signs = times(np.sign(scores), counts)
    passed_on = np.bincount(below, signs * onward, len(SIZES))
    histogram = np.bincount(below, signs, len(SIZES)) - passed_on
    histogram[1:] += passed_on[:-1]
    return histogram


@lru_cache(maxsize=8)
def _excess_of_sizes(delta: float) -> Array:
    """What each of CAPS takes from a score of each of SIZES beyond what the top cap takes, as (caps, sizes)."""
    logs, inverse = np.unique(SIZES - CAPS[:, None], return_inverse=True)
    kept = kept_share(4.0**logs, delta)[inverse].reshape(len(CAPS), -1) * 2.0**SIZES
    return kept[-1] - kept
