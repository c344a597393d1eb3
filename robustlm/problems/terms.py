"""What a fit may ask about the terms behind the design's columns."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from robustlm.numerics.matrix import Array


class NamedTerm(NamedTuple):
    """A cell is a combination of the levels of the term's factors, with the last factor varying fastest."""

    columns: Array  # of the design
    factors: tuple[int, ...] = ()  # positions in `Chunk.levels`
    # With factors, (design columns, numeric columns, cells): coefficients that give a numeric column in one cell alone.
    in_cells: Array | None = None


class Grouping(NamedTuple):
    """The groups that a column of the data makes."""

    factor: int | None  # its position in `Chunk.levels`; None for a numeric column with two values
    levels: Sequence[Hashable]
    indicators: Array  # (design columns, levels): coefficients that pick out each level, or give the numeric column
    loadings: Array  # the design's columns that are there only to be balanced


class TermLookup(Protocol):
    def named(self, names: Sequence[str]) -> list[NamedTerm]:
        """The terms that ridge= or lasso= names."""

    def grouping(self, column: str) -> Grouping:
        """The groups of a column that balance= names."""
