"""Values of a column that lie far beyond all its ordinary ones."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, total

PEELED = 0.05  # of the rows at each end; the others span a column's inner range
MOST_PEELED = 100  # different values
PROBE = 2000  # values of a long column, whose extremes show that most others are not among its own
FEWEST_ROWS = 10
TRAILING = 3  # the power of a column's lopsidedness by which its fence moves out
GAP = (0.5, 2.0)  # in distances to the fence. Many values that stop short of this stretch do not trail out
MANY = 50


@dataclass(frozen=True)
class Fence:
    """A value of one of the `columns` that is beyond its `limits` stands for the nearer of its `edges`."""

    columns: Array = field(default_factory=lambda: np.zeros(0, np.intp))  # among the dense ones
    limits: Array = field(default_factory=lambda: np.zeros((2, 0)))  # (lower and upper, columns)
    edges: Array = field(default_factory=lambda: np.zeros((2, 0)))

    def crossed(self, chunk: Chunk) -> Array:
        """(columns, rows)."""
        values = chunk.X.dense[self.columns]
        return (values < self.limits[0, :, None]) | (values > self.limits[1, :, None])

    def beyond(self, chunk: Chunk) -> Array:
        return np.logical_or.reduce(self.crossed(chunk))

    def pull_in(self, chunk: Chunk) -> Chunk:
        if not self.columns.size or not (crossed := self.crossed(chunk)).any():
            return chunk
        dense, (column, row) = chunk.X.dense.copy(), np.nonzero(crossed)
        dense[self.columns[column], row] = np.clip(dense[self.columns[column], row], *self.edges[:, column])
        return replace(chunk, X=chunk.X.with_dense(dense))


@dataclass(frozen=True)
class Extremes:
    """A column's least and greatest different values, with their counts. Adding two merges them."""

    values: Array
    counts: Array

    @staticmethod
    def of(values: Array, counts: Array | None) -> Extremes:
        if len(values) > 2 * PROBE and len(probe := np.unique(values[:: len(values) // PROBE])) > 2 * MOST_PEELED:
            outer = (values <= probe[MOST_PEELED]) | (values >= probe[-MOST_PEELED])
            values, counts = values[outer], None if counts is None else counts[outer]
        if counts is None:
            values, counts = np.unique(values, return_counts=True)
        else:
            values, slots = np.unique(values, return_inverse=True)
            counts = np.bincount(slots, counts)
        middle = slice(MOST_PEELED, max(len(values) - MOST_PEELED, 0))
        return Extremes(np.delete(values, middle), np.delete(counts, middle))

    def __add__(self, other: Extremes) -> Extremes:
        return Extremes.of(np.concatenate([self.values, other.values]), np.concatenate([self.counts, other.counts]))

    def inner_range(self, n: float) -> Array:
        ends = [(self.values[::way], self.counts[::way]) for way in (1, -1)]
        peeled = [np.searchsorted(np.cumsum(counts), max(PEELED * n, 1), "right") for _, counts in ends]
        return np.array([values[min(int(at), MOST_PEELED - 1)] for (values, _), at in zip(ends, peeled, strict=True)])


def find_fence(problem: Problem, ranges: float, least_share: float) -> Fence:
    """So many inner `ranges` beyond that range, for each column in which a value crosses it and matters.

    On a side where the inner values already trail out, as sizes and incomes do, the fence stands further off.
    A value matters if its rows hold `least_share` of the column's sum of squares.
    """
    if problem.n < FEWEST_ROWS or not (columns := _worth_a_look(problem, least_share)).size:
        return Fence()
    rows = problem.sample.rows
    found = dict(zip(columns.tolist(), rows.reduce(partial(_extremes, columns=columns)), strict=True))
    edges = np.transpose([extremes.inner_range(problem.n) for extremes in found.values()])

    def crossed(columns: Array, edges: Array, ranges: Array | float) -> Fence:
        limits = edges + ranges * (edges - edges[::-1])
        matters = np.zeros(len(columns), bool)
        for j, (column, low, high) in enumerate(zip(columns.tolist(), *limits, strict=True)):
            values, squares = found[column].values, problem.n * max(problem.columns.variances[column], 0)
            parts = found[column].counts * (values - problem.columns.means[column]) ** 2
            matters[j] = low < high and (parts[(values < low) | (values > high)] > least_share * squares).any()
        return Fence(columns[matters], limits[:, matters], edges[:, matters])

    near = crossed(columns, edges, ranges)
    if not near.columns.size:
        return near
    centres = rows.reduce(lambda chunk: total(chunk.X.dense[near.columns].T.clip(*near.edges).T, chunk.counts))
    sides = np.abs(near.edges - centres / problem.n)
    further = np.maximum(sides / sides[::-1], 1) ** TRAILING
    if PEELED * problem.n >= MANY:
        for j, column in enumerate(near.columns.tolist()):
            edge, limit = near.edges[:, j, None], near.limits[:, j, None]
            reach = (found[column].values - edge) / (limit - edge)
            stops = ~((GAP[0] < reach) & (reach < GAP[1])).any(axis=1)
            further[stops, j] = np.minimum(further[stops, j], GAP[1])
    return crossed(near.columns, near.edges, ranges * further)


def _worth_a_look(problem: Problem, least_share: float) -> Array:
    """From the means and extremes alone: a few far values stand out, and many crowd the others to one side."""
    most, sample = max(PEELED, 1 / problem.n), problem.sample
    standing_out = 0.9 * max((1 - most) / most, least_share * problem.n)

    def suspect(least: float, greatest: float, mean: float, variance: float) -> bool:
        near, far = sorted([greatest - mean, mean - least])
        indicator = greatest == 1 and least in (0, -1)
        return (far * far > standing_out * variance or far > 8 * near) and least < greatest and not indicator

    columns = np.array(list(map(suspect, *(each.tolist() for each in problem.columns))), bool).nonzero()[0]
    if columns.size and sample.terms is not None:
        return columns[~np.isin(sample.dense_at[columns], sample.terms.contrast_columns())]
    return columns


def _extremes(chunk: Chunk, columns: Array) -> tuple[Extremes, ...]:
    return tuple(Extremes.of(chunk.X.dense[column], chunk.counts) for column in columns)
