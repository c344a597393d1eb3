"""What each end of an interval keeps of a contrast's largest effects; `delta_bounds` gives the formula."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robustlm.core.matrix import Array
from robustlm.inference.moments import Largest, Rest

SIDES = np.array([[-1.0], [1.0]])  # results for the two ends run along the first axis


class Kept(NamedTuple):
    """Over all units after the cut, as (ends, contrasts)."""

    score: Array
    second: Array
    third: Array
    lost_second: Array  # from the pool
    lost_third: Array


class Cuts:
    """Arrays are (ends, units, contrasts), so that a sum over the few units is quick. A p-value asks at many z."""

    def __init__(self, rest: Array, largest: Array) -> None:
        self.rest, own = Rest(*rest.T), Largest(*np.ascontiguousarray(largest.transpose(1, 2, 0)))
        self.opposing = np.maximum(-SIDES[..., None] * own.effect, 0)
        self.opposing_capped = np.abs(own.capped) * (self.opposing > 0)
        self.counts, self.effect, self.squares = own.counts, own.effect, own.counts * own.effect**2
        self.score, self.second, self.third = own.counts * own.score, own.counts * own.second, own.counts * own.third
        self.uncut = self.rest.second + _total(self.squares)

    def threshold(self, z: Array) -> Array:
        """τ. Cutting the effects that pass it lowers it, until no more do."""
        whole, room, count = self.uncut, z * z, 0
        cut = np.zeros(self.opposing.shape, bool)
        while True:
            tau = np.sqrt(np.maximum(whole / np.maximum(room, 1e-10), 1e-300))[..., None, :]
            cut |= self.opposing > tau
            before, count = count, int(np.count_nonzero(cut))
            if count == before:
                return tau
            whole, room = self.rest.second + _total(self.squares * ~cut), z * z - _total(self.counts * cut)

    def sums(self, z: Array) -> Kept:
        tau = self.threshold(z)
        kept, pooled = tau / np.maximum(self.opposing, tau), tau / np.maximum(self.opposing_capped, tau)
        squares, pooled_squares = self.squares * kept * kept, pooled * pooled
        return Kept(
            self.rest.score + _total(kept * self.score),
            self.rest.second + _total(squares),
            self.rest.third + _total(squares * kept * self.effect),
            _total((1 - pooled_squares) * self.second),
            _total((1 - pooled_squares * pooled) * self.third),
        )


def _total(terms: Array) -> Array:
    return np.add.reduce(terms, axis=-2)
