"""The self-tuned truncation level: the t with Σ min(a²/t², 1) = z."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.rows import total


@dataclass(slots=True)
class Largest:
    """The ⌈z⌉ largest squares and the sum of the others, which is all that t depends on.

    The others are summed apart: taking the giants off a grand total would cancel.
    """

    z: float
    squares: Array
    counts: Array
    rest: float

    @staticmethod
    def of(squares: Array, counts: Array | None, z: float, rest: float = 0.0) -> Largest:
        cut = max(len(squares) - math.ceil(z), 0)
        if counts is None:
            squares = np.partition(squares, cut)
            return Largest(z, squares[cut:].copy(), np.ones(len(squares) - cut), rest + squares[:cut].sum())
        order = np.argpartition(squares, cut)
        top, others = order[cut:], order[:cut]
        return Largest(z, squares[top], counts[top], rest + total(squares[others], counts[others]))

    def __add__(self, other: Largest) -> Largest:
        squares = np.concatenate([self.squares, other.squares])
        return Largest.of(squares, np.concatenate([self.counts, other.counts]), self.z, self.rest + other.rest)

    def level(self) -> float:
        """t. Each guess at how many values are clipped bounds t² from above, and the right one is tight."""
        below, room, least = self.rest, self.z - self.counts.sum(), math.inf
        for square, count in sorted(zip(self.squares.tolist(), self.counts.tolist(), strict=True)):
            below += square * count
            room += count
            if room > 1e-9:
                least = min(least, below / room)
        return math.sqrt(least)
