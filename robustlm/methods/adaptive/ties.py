"""Tied responses, as far as they limit what can be learned about the shape of the noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robustlm.methods.adaptive.distribution import NUDGE, Distribution
from robustlm.numerics.rows import Chunk, collect
from robustlm.problems.plain import Problem

HEAP, HEAP_ROWS = 0.005, 3.5  # a heap is a value with more than this share of the rows, and this many
STUCK_INSIDE, STUCK_AT_END = 0.2, 0.02  # an end is where a sharp score looks
CLOSE, APART = 1e-6, 1e-4  # of the responses' range. A heap this narrow and this far from the rest is one value


class Ties(NamedTuple):
    share: float = 0.0  # of the rows, in the largest heap
    gap: float = 0.0  # between a heap and its nearest value, averaged over all rows with 0 for those in none
    stuck: float = 0.0  # the share in a large heap that the covariates plainly do not move, as with small counts

    @staticmethod
    def of(problem: Problem) -> Ties:
        y = collect(problem.rows, lambda chunk: chunk.y)
        responses = Distribution.of(problem, y)
        values, starts = np.unique(responses.values, return_index=True)
        shares = np.add.reduceat(responses.shares, starts) - NUDGE
        heaps = np.flatnonzero(shares > _least_heap(problem))
        if not heaps.size:
            return Ties()
        gaps = np.diff(values, prepend=np.nan, append=np.nan)
        nearest = np.nan_to_num(np.fmin(gaps[heaps], gaps[heaps + 1]))
        large = heaps[shares[heaps] > np.where((heaps == 0) | (heaps == len(values) - 1), STUCK_AT_END, STUCK_INSIDE)]
        generic = np.sqrt(np.arange(problem.width) + np.pi) / problem.lengths  # tells rows of the design apart
        marks = collect(problem.rows, lambda chunk: problem.family.predictor(chunk, generic))
        stuck = [shares[heap] for heap in large if np.ptp(marks[y == values[heap]]) > NUDGE * np.ptp(marks)]
        return Ties(shares[heaps].max(), shares[heaps] @ nearest, max(stuck, default=0.0))


def _least_heap(problem: Problem) -> float:
    return min(max(HEAP, HEAP_ROWS / problem.overview.effective), 0.5)


def with_exact_ties(problem: Problem) -> Problem:
    """Join responses that only rounding tells apart. A score would otherwise take each heap for a very sharp peak."""
    responses, least = Distribution.of(problem, collect(problem.rows, lambda chunk: chunk.y)), _least_heap(problem)
    values, spread = responses.values, np.ptp(responses.quantiles(np.array([least, 1 - least])))
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > APART * spread)
    lows, highs, close = values[starts], np.maximum.reduceat(values, starts), CLOSE * spread
    lows[np.abs(lows) < close] = 0
    matter = (np.add.reduceat(responses.shares, starts) - NUDGE > least) | (lows == 0)  # a log link sets zeros apart
    heaps = lows[matter & (lows != highs) & (highs < lows + close)]
    if not heaps.size:
        return problem

    def joined(chunk: Chunk) -> Chunk:
        nearest = heaps[np.searchsorted((heaps[1:] + heaps[:-1]) / 2, chunk.y)]
        return replace(chunk, y=np.where(np.abs(chunk.y - nearest) < close, nearest, chunk.y))

    return problem.with_rows(problem.rows.map(joined), problem.family)
