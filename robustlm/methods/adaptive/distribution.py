"""The distribution of residuals or of responses, in a bounded number of points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, collect
from robustlm.problems.plain import Problem

POINTS = 4096  # more rows are replaced by so many quantiles
LEVELS = (np.arange(POINTS) + 0.5) / POINTS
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
        count = len(values)
        if problem.overview.weighted or problem.n != count:
            order, mass = np.argsort(values), collect(problem.rows, lambda chunk: chunk.case_weights)
            whole = Distribution(values[order], mass[order] / mass.sum())
            return whole if problem.n <= POINTS else _even(whole.quantiles(LEVELS))
        values = np.sort(values)
        if count <= POINTS:
            return _even(values)
        lower, upper = values[np.ceil(np.add.outer([-NUDGE, NUDGE], LEVELS) * count).astype(np.intp) - 1]
        return _even((lower + upper) / 2)

    @staticmethod
    def of_residuals(problem: Problem, coef: Array) -> Distribution:
        return Distribution.of(problem, collect(problem.rows, lambda chunk: residuals(chunk, coef)))

    @cached_property
    def _below(self) -> Array:
        return np.cumsum(self.shares[:-1])

    def quantiles(self, levels: Array) -> Array:
        """A level that falls exactly between two values takes their middle, so that the sign of y cannot matter."""
        lower, upper = self.values[self._below.searchsorted([levels - NUDGE, levels + NUDGE])]
        return (lower + upper) / 2


def _even(values: Array) -> Distribution:
    return Distribution(values, np.full(len(values), 1 / len(values)))
