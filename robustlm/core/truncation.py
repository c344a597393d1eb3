"""The default's reweighting: smoothly truncate the length of each row's whitened gradient, at a self-tuned level."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from robustlm.core.family import Family
from robustlm.core.influence import kept_share
from robustlm.core.links import LOG
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.residuals import Residuals, Share
from robustlm.core.rows import Rows, filled, times
from robustlm.core.scale import Squares

PER_SLOPE = 1.5  # rows that are cut
MOST_SLOPES = 9  # cutting for every further one would bias a model with many dummies at any sample size
EVENTS_EACH = 4  # at most one event in so many is cut


def rows_to_cut(problem: Problem, columns: int) -> float:
    """About so many rows are cut, however many there are. A few heavy weights are few events, not outliers."""
    census = problem.census
    events = min(census.n - problem.usual.repeats, census.effective)
    return min(1 + PER_SLOPE * min(columns - 1, MOST_SLOPES) - math.log(problem.delta), events / EVENTS_EACH)


@dataclass(frozen=True)
class Truncation:
    """Each row's kept share at a given scale."""

    family: Family
    scale: float
    delta: float
    observed: float  # the response's total

    def __call__(self, part: Residuals) -> Array:
        squares, chunk = squared_lengths(part, self.family), part.chunk
        share = kept_share(squares, self.delta, self.scale, out=squares)
        if chunk.floor is not None:
            np.maximum(share, chunk.floor, out=share)
        if self.family.link is LOG:
            # Under a log link a row that is cut could be predicted at any multiple of the total. This holds it back.
            cut = (share < 0.5).nonzero()[0]
            if (over := cut[part.residual[cut] < 0]).size:
                share[over] = np.clip(times(part.mean, chunk.weights)[over] / self.observed, share[over], 0.5)
        return share


def squared_lengths(part: Residuals, family: Family) -> Array:
    squares = family.squared(times(part.score, part.chunk.weights))
    squares *= part.chunk.leverage
    return squares


class SelfTuned:
    """Finds the scale at which about `cut` rows are cut."""

    def __init__(self, problem: Problem, cut: float, threshold: float) -> None:
        self.problem, self.cut, self.threshold = problem, cut, threshold

    def level(self, residuals: Rows) -> float:
        return residuals.reduce(partial(_largest, family=self.problem.family, cut=self.cut)).level()

    def __call__(self, residuals: Rows, noise: float) -> tuple[Share, float]:
        problem, level = self.problem, self.level(residuals)
        noise = noise if problem.family.linear else 0.0  # residuals this small are not outliers
        scale = max(self.threshold * level, noise, 1e-150)
        # Ten robust residual deviations: the steps then stop within 1e-7 of one.
        tolerance = 10 * level * math.sqrt(self.cut / problem.width)
        return Truncation(problem.family, scale, problem.delta, problem.census.y_sum), tolerance


class ByDesign(SelfTuned):
    """A bounded response has no heavy tail. Its level comes from the design alone, so only far covariates are cut."""

    def __init__(self, problem: Problem, cut: float, threshold: float) -> None:
        super().__init__(problem, cut, threshold)
        largest = problem.leveraged.reduce(
            lambda chunk: Squares.of(chunk.leverage * filled(chunk.weights, len(chunk.y)) ** 2, chunk.counts, cut)
        )
        family = problem.family
        noisiest = family.squared(family.observed(np.zeros(1)) - 1 / len(family.classes))  # at equal chances
        self.fixed = math.sqrt(noisiest[0]) * largest.level()

    def level(self, residuals: Rows) -> float:
        return self.fixed


def _largest(part: Residuals, family: Family, cut: float) -> Squares:
    return Squares.of(squared_lengths(part, family), part.chunk.counts, cut)
