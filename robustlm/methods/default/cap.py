"""Step 1: cap the few residuals that are large enough to swing the fit.

The capped fit solves Σ k u x = 0. A row's score u is its residual on the scale of the loss, and its kept share k
smoothly limits the score to scale / √leverage. The scale tunes itself, so that only a few rows are capped.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals
from robustlm.methods.default.constants import EVENTS_PER_CAPPED_ROW, MOST_SLOPES, ROWS_PER_SLOPE
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows, times
from robustlm.numerics.self_tuning import Squares
from robustlm.numerics.smoothing import kept_share
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate, solve

LEAST_SCALE = 1e-150  # an exact fit has a scale of 0, which could not be divided by


def rows_to_cap(problem: Problem, columns: int) -> float:
    """About so many rows are capped, however many there are.

    Many responses may be tied at 0, at the least value or at the greatest. The rows outside the largest of those ties
    are the events. Very uneven weights also leave few effective events.
    """
    events = min(problem.n - problem.usual.repeats, problem.overview.effective)
    wanted = 1 + ROWS_PER_SLOPE * min(columns - 1, MOST_SLOPES) - math.log(problem.delta)
    return min(wanted, events / EVENTS_PER_CAPPED_ROW)


def weighted_scores(part: Residuals) -> Array:
    return times(part.score, part.chunk.weights)


def heavy_side(scores: Array, family: Family) -> Array:
    """The scores that may be capped. Under the log link the mean bounds a negative score, so it is never extreme."""
    return scores if family.linear else np.maximum(scores, 0)


@dataclass(frozen=True)
class Cap:
    """Gives each row's kept share. It holds no rows, so it can travel to workers."""

    family: Family
    delta: float
    scale: float

    def __call__(self, part: Residuals) -> Array:
        squares = _squared_pulls(heavy_side(weighted_scores(part), self.family), part)
        return kept_share(squares, self.delta, self.scale, out=squares)


def capped_fit(problem: Problem, start: Array, threshold: float, max_iter: int) -> Estimate:
    """The scale is tuned again at every step. The result's `share` is the last `Cap`, a function of the residuals."""
    rows = rows_to_cap(problem, problem.width)

    def tune(residuals: Rows, noise: float) -> tuple[Cap, float]:
        level = residuals.reduce(partial(_largest_pulls, rows=rows)).level()
        scale = max(threshold * level, noise if problem.family.linear else 0.0, LEAST_SCALE)
        # The solver's tolerance is relative to this figure, which is about ten standard deviations of the residuals.
        return Cap(problem.family, problem.delta, scale), 10 * level * math.sqrt(rows / problem.width)

    return solve(problem, problem.leveraged, start, tune, max_iter)


def _squared_pulls(scores: Array, part: Residuals) -> Array:
    """A row pulls the fit by |score| √leverage, in a measure that no unit or coding of the columns affects."""
    squares = scores * scores
    squares *= part.chunk.leverage
    return squares


def _largest_pulls(part: Residuals, rows: float) -> Squares:
    """Scores of both signs set the level, since it measures the spread of the noise."""
    return Squares.of(_squared_pulls(weighted_scores(part), part), part.chunk.counts, rows)
