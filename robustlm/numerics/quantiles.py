"""Exact quantiles of values that are spread over chunks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows, filled

FIRST_DIGIT, DIGIT = 16, 8  # bits of a float that each pass settles; few of the first 16 occur
FEW = 256  # so many candidates for a rank may leave the workers, so that one more pass settles all their bits
_SIGN = np.uint64(1 << 63)

type Weighted = tuple[Array, Any]  # values, and their counts or None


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
    prefixes, settled, digit = np.zeros(len(ranks), np.uint64), 0, FIRST_DIGIT
    while settled < 64:
        found = source.reduce(partial(_Histogram.of, prefixes=prefixes, settled=settled, digit=digit))
        chosen, ranks = _locate(found.counts, np.searchsorted(found.keys >> np.uint64(digit), prefixes), ranks)
        prefixes, settled = found.keys[chosen], settled + digit
        digit = DIGIT if found.counts[chosen].max() > FEW else 64 - settled
    return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(float)


def _pick(parts: list[Weighted], ranks: Array) -> Array:
    values = np.concatenate([values for values, _ in parts])
    if parts[0][1] is None:
        return np.sort(values)[ranks.astype(np.intp)]
    order, counts = np.argsort(values), np.concatenate([counts for _, counts in parts])
    return values[order[_locate(counts[order], np.zeros(len(ranks), np.intp), ranks)[0]]]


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


class _Histogram:
    """The count of each key that occurs."""

    def __init__(self, keys: Array, counts: Array) -> None:
        self.keys, slot = np.unique(keys, return_inverse=True)
        self.counts = np.bincount(slot, counts)

    @staticmethod
    def of(part: Weighted, prefixes: Array, settled: int, digit: int) -> _Histogram:
        """Of the next `digit` bits, among the values whose `settled` bits are one of the `prefixes`."""
        keys, counts = _leading(part[0], settled + digit), filled(part[1], len(part[0]))
        inside = np.isin(keys >> np.uint64(digit), prefixes)
        return _Histogram(keys[inside], counts[inside])

    def __add__(self, other: _Histogram) -> _Histogram:
        return _Histogram(np.concatenate([self.keys, other.keys]), np.concatenate([self.counts, other.counts]))
