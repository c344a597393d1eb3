"""Tied responses, as far as they limit what can be learned about the shape of the noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robustlm.methods.adaptive.distribution import NUDGE, Distribution
from robustlm.numerics.rows import collect
from robustlm.problems.plain import Problem

HEAP, HEAP_ROWS = 0.005, 3.5  # a heap is a value with more than this share of the rows, and this many
STUCK_INSIDE, STUCK_AT_END = 0.2, 0.02  # an end is where a sharp score looks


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
        heaps = np.flatnonzero(shares > max(HEAP, HEAP_ROWS / problem.overview.effective))
        if not heaps.size:
            return Ties()
        gaps = np.diff(values, prepend=np.nan, append=np.nan)
        nearest = np.nan_to_num(np.fmin(gaps[heaps], gaps[heaps + 1]))
        large = heaps[shares[heaps] > np.where((heaps == 0) | (heaps == len(values) - 1), STUCK_AT_END, STUCK_INSIDE)]
        generic = np.sqrt(np.arange(problem.width) + np.pi) / problem.lengths  # tells rows of the design apart
        marks = collect(problem.rows, lambda chunk: problem.family.predictor(chunk, generic))
        stuck = [shares[heap] for heap in large if np.ptp(marks[y == values[heap]]) > NUDGE * np.ptp(marks)]
        return Ties(shares[heaps].max(), shares[heaps] @ nearest, max(stuck, default=0.0))
