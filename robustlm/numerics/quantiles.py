"""Exact quantiles of values that are spread over chunks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows

DIGITS = (16, 8, 8, 8, 8, 8, 8)  # bits of a float that each pass settles; few of the first 16 occur
FEW = 256  # so many candidates for a rank may leave the workers
_SIGN = np.uint64(1 << 63)

Weighted = tuple[Array, Any]  # values, and their counts or None


def quantiles(source: Rows, probabilities: Sequence[float] | Array, count: float) -> Array:
    """NumPy's default quantiles, from a source of (values, counts) that holds `count` values."""
    position = np.asarray(probabilities) * (count - 1)
    lower = np.floor(position)
    ranked = order_statistics(source, np.concatenate([lower, np.ceil(position)]))
    low, high = ranked[: len(lower)], ranked[len(lower) :]
    return low + (position - lower) * (high - low)


def order_statistics(source: Rows, ranks: Array) -> Array:
    """The values of the given ranks, counted from 0.

    When the values are not in memory, histograms of their leading bits narrow each rank down to a few candidates.
    """
    if source.in_memory:
        return _pick(source.reduce(lambda part: [part]), ranks)
    prefixes, settled = np.zeros(len(ranks), np.uint64), 0
    for digit in DIGITS:
        found = source.reduce(partial(_Histogram.of, prefixes=prefixes, settled=settled, digit=digit))
        parents = found.keys >> np.uint64(digit)
        chosen, ranks = _locate(found.counts, np.searchsorted(parents, prefixes), ranks)
        prefixes, settled = found.keys[chosen], settled + digit
        if found.counts[chosen].max() <= FEW:
            break
    if settled == 64:
        return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(float)
    values, counts = _sorted(source.reduce(lambda part: [_within(part, prefixes, settled)]))
    return values[_locate(counts, np.searchsorted(_leading(values, settled), prefixes), ranks)[0]]


def _pick(parts: list[Weighted], ranks: Array) -> Array:
    if parts[0][1] is None:
        return np.sort(np.concatenate([values for values, _ in parts]))[ranks.astype(np.intp)]
    values, counts = _sorted(parts)
    return values[_locate(counts, np.zeros(len(ranks), np.intp), ranks)[0]]


def _sorted(parts: list[Weighted]) -> Weighted:
    values = np.concatenate([values for values, _ in parts])
    order = np.argsort(values)
    return values[order], np.concatenate([counts for _, counts in parts])[order]


def _locate(counts: Array, starts: Array, ranks: Array) -> tuple[Array, Array]:
    """The entry that holds each rank, counting from its start, and the rank within that entry."""
    before = np.concatenate([[0.0], np.cumsum(counts)])
    overall = before[starts] + ranks
    entry = np.minimum(np.searchsorted(before, overall, side="right"), len(counts)) - 1
    return entry, overall - before[entry]


def _leading(values: Array, bits: int) -> Array:
    """The first bits of an integer that sorts as the floats do."""
    raw = (values + 0.0).view(np.uint64)  # adding 0.0 turns −0.0 into 0.0
    return np.where(raw & _SIGN, ~raw, raw | _SIGN) >> np.uint64(64 - bits)


def _within(part: Weighted, prefixes: Array, settled: int) -> Weighted:
    values, counts = part
    inside = np.isin(_leading(values, settled), prefixes) if settled else slice(None)
    return values[inside], np.ones(len(values))[inside] if counts is None else counts[inside]


class _Histogram:
    """The count of each key that occurs."""

    def __init__(self, keys: Array, counts: Array) -> None:
        self.keys, slot = np.unique(keys, return_inverse=True)
        self.counts = np.bincount(slot, counts)

    @staticmethod
    def of(part: Weighted, prefixes: Array, settled: int, digit: int) -> _Histogram:
        values, counts = _within(part, prefixes, settled)
        return _Histogram(_leading(values, settled + digit), counts)

    def __add__(self, other: _Histogram) -> _Histogram:
        return _Histogram(np.concatenate([self.keys, other.keys]), np.concatenate([self.counts, other.counts]))
