"""The distribution of residuals or of responses, in a bounded number of points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, collect

POINTS = 4096  # more rows are replaced by so many quantiles
NUDGE = 1e-9  # keeps rounding from deciding a comparison of shares


def residuals(chunk: Chunk, coef: Array) -> Array:
    return chunk.y_less_offset - chunk.X.dot(coef)


@dataclass(frozen=True)
class Distribution:
    values: Array  # in order
    shares: Array

    @staticmethod
    def of(problem: Problem, values: Array) -> Distribution:
        """Of a value for each row, with the problem's weights and repeats."""
        if problem.census.weighted or problem.n != len(values):
            order, mass = np.argsort(values), collect(problem.rows, lambda chunk: chunk.mass)
            whole = Distribution(values[order], mass[order] / mass.sum())
        else:
            whole = Distribution(np.sort(values), np.full(len(values), 1 / len(values)))
        if problem.n <= POINTS:
            return whole
        return Distribution(whole.quantiles((np.arange(POINTS) + 0.5) / POINTS), np.full(POINTS, 1 / POINTS))

    @staticmethod
    def of_residuals(problem: Problem, coef: Array) -> Distribution:
        return Distribution.of(problem, collect(problem.rows, lambda chunk: residuals(chunk, coef)))

    def quantiles(self, levels: Array) -> Array:
        """A level that falls exactly between two values takes their middle, so that the sign of y cannot matter."""
        below = np.cumsum(self.shares[:-1])
        lower, upper = self.values[below.searchsorted([levels - NUDGE, levels + NUDGE])]
        return (lower + upper) / 2
