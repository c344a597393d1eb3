"""Protecting rare events from truncation. Otherwise three claims in an arm of zeros would be cut like outliers.

An event with leverage k among the events and ℓ overall keeps at least 6(k − ℓ) − ¼ of itself, up to the size of the
other events.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from robustlm.core.absorbed.problem import AbsorbedProblem
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, Rows, filled, times
from robustlm.core.scale import Squares

RISE, START = 6.0, 0.25  # so protection starts among 24 like events, and is whole among 5
TYPICAL_MULTIPLE = 3  # of the median protected event, up to which every one is protected


def with_floors(problem: Problem, usual: float, cut: float, threshold: float) -> Rows:
    """The rows with their leverage and their floors. `cut` and `threshold` find how large the events are."""
    if (floors := _floors(problem, usual)) is None:
        return problem.leveraged
    rows = problem.leveraged.map(floors)
    protected = rows.reduce(partial(_protected, usual=usual))
    if not protected:
        return problem.leveraged
    limit = threshold * rows.reduce(lambda chunk: Squares.of((chunk.y - usual) ** 2, chunk.counts, cut)).level()
    sizes, counts = np.concatenate(protected, axis=1)
    if counts.sum() > 1:  # they vouch for each other, even if all other events are far smaller
        order = np.argsort(sizes)
        median = sizes[order][np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2)]
        limit = max(limit, TYPICAL_MULTIPLE * median)
    return rows.map(partial(_limited, usual=usual, limit=limit))


def _floors(problem: Problem, usual: float) -> _Floors | None:
    if isinstance(problem, AbsorbedProblem):
        return _Floors(usual, problem.leverage_among(lambda chunk: chunk.y != usual), math.inf)
    at_usual, whitener = problem.rows.reduce(partial(_gram_at, usual=usual)), problem.whitener
    values, vectors = np.linalg.eigh(whitener.T @ (problem.gram - at_usual) @ whitener)
    directions, values = (whitener @ vectors)[:, values > 1e-8], values[values > 1e-8]
    inverse = (directions / values) @ directions.T
    return _Floors(usual, lambda events: events.X.quadratic(inverse), 1 / values[0]) if values.size else None


def _gram_at(chunk: Chunk, usual: float) -> Array:
    at = np.flatnonzero(chunk.y == usual)
    return chunk.X.take(at).gram(None if chunk.mass is None else chunk.mass[at])


@dataclass(frozen=True)
class _Floors:
    usual: float
    among_events: Callable[[Chunk], Array]  # the leverage, if there were no other rows
    most: float  # a bound on the ratio of the two leverages, which rules out nearly every row of a large sample

    def __call__(self, chunk: Chunk) -> Chunk:
        overall = times(chunk.leverage, chunk.weights)
        rare = np.flatnonzero((overall > START / RISE / max(self.most - 1, 1e-12)) & (chunk.y != self.usual))
        if not rare.size:
            return chunk
        events, floor = chunk.take(rare), np.zeros(len(overall))
        among_events = times(self.among_events(events), events.weights)
        floor[rare] = np.clip(RISE * (among_events - overall[rare]) - START, 0, 1)
        return replace(chunk, floor=floor)


def _protected(chunk: Chunk, usual: float) -> list[Array]:
    """The sizes and the counts of the events that have a floor."""
    if chunk.floor is None or not (at := np.flatnonzero(chunk.floor)).size:
        return []
    return [np.array([np.abs(chunk.y[at] - usual), filled(chunk.counts, len(chunk.y))[at]])]


def _limited(chunk: Chunk, usual: float, limit: float) -> Chunk:
    if chunk.floor is None:  # chunks can be stacked only if all have one
        return replace(chunk, floor=np.zeros(len(chunk.y)))
    return replace(chunk, floor=chunk.floor * limit / np.maximum(np.abs(chunk.y - usual), limit))
