"""The self-tuned truncation level: the t with Σ min(a²/t², 1) = z."""

import math
from dataclasses import dataclass

import numpy as np

from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import total


@dataclass(slots=True)
class Squares:
    """The ⌈z⌉ largest squares and the sum of the others, which is all that t depends on.

    The others are summed apart, because subtracting the extreme squares from a grand total would lose all their digits.
    """

    z: float
    squares: Array
    counts: Array
    rest: float

    @staticmethod
    def of(squares: Array, counts: Array | None, z: float, rest: float = 0.0) -> Squares:
        cut = max(len(squares) - math.ceil(z), 0)
        if counts is None:
            ordered = np.partition(squares, cut)
            return Squares(z, ordered[cut:].copy(), np.ones(len(squares) - cut), rest + ordered[:cut].sum())
        others, top = np.split(np.argpartition(squares, cut), [cut])
        return Squares(z, squares[top], counts[top], rest + total(squares[others], counts[others]))

    def __add__(self, other: Squares) -> Squares:
        squares, counts = np.append(self.squares, other.squares), np.append(self.counts, other.counts)
        return Squares.of(squares, counts, self.z, self.rest + other.rest)

    def level(self) -> float:
        """Solve for t. Each guess at how many values are clipped bounds t² from above, and the right one is tight."""
        counts = self.counts.tolist()
        below, room, least = float(self.rest), self.z - sum(counts), math.inf
        for square, count in sorted(zip(self.squares.tolist(), counts, strict=True)):
            below += square * count
            room += count
            if room > 1e-9 and below < least * room:
                least = below / room
        return math.sqrt(least)
