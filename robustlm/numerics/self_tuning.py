"""The self-tuned truncation level: the t with Σ min(a²/t², 1) = z."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import total

MANY = 2000  # squares, among which the few large ones are found sooner than all are partitioned


@dataclass(slots=True)
class Squares:
    """The ⌈z⌉ largest squares and the sum of the others, which is all that t depends on.

    The others are summed apart: taking the giants off a grand total would cancel.
    """

    z: float
    squares: Array
    counts: Array | None
    rest: float

    @staticmethod
    def of(squares: Array, counts: Array | None, z: float, rest: float = 0.0) -> Squares:
        """It overwrites `squares`."""
        most = math.ceil(z)
        if len(squares) > MANY > most > 0:
            at = _candidates(squares, most)
            candidates, squares[at] = squares[at], 0
            squares, counts, rest = candidates, None if counts is None else counts[at], rest + total(squares, counts)
        cut = max(len(squares) - most, 0)
        if counts is None:
            squares.partition(cut)
            return Squares(z, squares[cut:].copy(), None, rest + total(squares[:cut], None))
        order = np.argpartition(squares, cut)
        top, others = order[cut:], order[:cut]
        return Squares(z, squares[top], counts[top], rest + total(squares[others], counts[others]))

    def __add__(self, other: Squares) -> Squares:
        squares = np.concatenate([self.squares, other.squares])
        counts = (
            None if self.counts is None and other.counts is None else np.concatenate([self._counts(), other._counts()])
        )
        return Squares.of(squares, counts, self.z, self.rest + other.rest)

    def _counts(self) -> Array:
        return np.ones(len(self.squares)) if self.counts is None else self.counts

    def level(self) -> float:
        """t. Each guess at how many values are clipped bounds t² from above, and the right one is tight."""
        counts = [1] * len(self.squares) if self.counts is None else self.counts.tolist()
        below, room, least = float(self.rest), self.z - sum(counts), math.inf
        for square, count in sorted(zip(self.squares.tolist(), counts, strict=True)):
            below += square * count
            room += count
            if room > 1e-9 and below < least * room:
                least = below / room
        return math.sqrt(least)


def _candidates(values: Array, count: int) -> Array:
    """Positions that include those of the `count` largest. None of those is below the lowest of so many peaks."""
    peaks = np.maximum.reduceat(values, np.arange(count) * (len(values) // count))
    return (values >= peaks.min()).nonzero()[0]
