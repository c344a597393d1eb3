"""How the numerical code sees data: chunks of rows, and passes that merge small summaries of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from robustlm.numerics import threads
from robustlm.numerics.matrix import Array, Matrix

CHUNK_ROWS = 2**17
SHARED_ROWS = 80_000  # past this a second thread pays. The width is ignored, so nested models split alike
# glibc hands freed memory back unless it has seen a larger block freed, and every pass would then fault its pages in
# again, which adds a quarter to the time of a fit of 100,000 rows. This block is never touched, so it costs nothing.
np.empty(4_000_000)
PER_ROW = ("y", "offset", "weights", "counts", "trials", "clusters", "labels", "groups")

# An array, or None for a kind of problem that has no such field. Its readers know their kind, and need not test it.
type ArrayWhereKnown = Array | Any


@dataclass(slots=True)
class Chunk:
    """Consecutive rows of a regression. A per-row field that does not apply is None."""

    per_row: ClassVar[tuple[str, ...]] = (*PER_ROW, "leverage")

    X: Matrix
    y: Array
    offset: Array | None = None
    weights: Array | None = None  # sampling or precision weights
    counts: Array | None = None  # how many times the row is repeated
    trials: Array | None = None  # in a row of successes and failures. They are a factor of its `counts`
    clusters: ArrayWhereKnown = None  # codes 0, 1, ...
    leverage: ArrayWhereKnown = None  # xᵀ(XᵀWX)⁻¹x, once it is known
    levels: tuple[Array, ...] = ()  # each factor's codes, so that blocks can share out rare levels
    labels: ArrayWhereKnown = None  # positions in the user's frame; over partitions, its index
    groups: ArrayWhereKnown = None  # (rows, absorbed factors): positions among the levels of all those factors
    number: tuple[int, ...] = (0,)  # which chunk this is; it seeds the chunk's random draws

    @property
    def case_weights(self) -> Any:
        """What each row counts for in a sum over rows: its weight times its count, or None if it has neither."""
        return times(self.weights, self.counts)

    @property
    def y_less_offset(self) -> Array:
        """What the columns are left to explain, under the identity link."""
        return self.y if self.offset is None else self.y - self.offset

    def take(self, rows: Array | slice, number: tuple[int, ...] | None = None) -> Self:
        fields = {name: values[rows] for name in self.per_row if (values := getattr(self, name)) is not None}
        levels = tuple(codes[rows] for codes in self.levels)
        return type(self)(self.X.take(rows), levels=levels, number=number or self.number, **fields)

    def extended[Extended: Chunk](self, kind: type[Extended], **more: Array) -> Extended:
        """The same rows, as a subclass with `more` fields."""
        own = {name: getattr(self, name) for name in Chunk.per_row}
        return kind(self.X, levels=self.levels, number=self.number, **own, **more)

    def split(self) -> list[Chunk]:
        """Split into nearly equal views that fit in the cache, and an even number of them for the threads to share."""
        length = len(self.y)
        if length <= min(CHUNK_ROWS, SHARED_ROWS):
            return [self]
        count = 2 * -(-length // (2 * CHUNK_ROWS))
        pieces = (slice(length * i // count, length * (i + 1) // count) for i in range(count))
        return [self.take(piece, (*self.number, i)) for i, piece in enumerate(pieces)]

    @staticmethod
    def stack(parts: Sequence[Chunk]) -> Chunk:
        if len(parts) == 1:
            return parts[0]
        present = [name for name in parts[0].per_row if getattr(parts[0], name) is not None]
        fields: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in present}
        levels = tuple(np.concatenate(codes) for codes in zip(*(part.levels for part in parts), strict=True))
        return type(parts[0])(Matrix.stack([part.X for part in parts]), levels=levels, **fields)


def times(left: Any, right: Any) -> Any:
    """A product in which None stands for ones."""
    return right if left is None else left if right is None else left * right


def filled(values: Array | None, length: int) -> Array:
    """The values, or ones in place of None."""
    return np.ones(length) if values is None else values


def total(values: Array, weights: Array | None) -> Any:
    """The weighted sum over rows."""
    return np.add.reduce(values, axis=-1) if weights is None else np.dot(values, weights)


def add(left: Any, right: Any) -> Any:
    """Merge two summaries: numbers and arrays add, tuples field by field, and None is nothing."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(add, left, right, strict=True))
    return left + right


def add_all(summaries: Iterable[Any]) -> Any:
    return reduce(add, summaries, None)


def level_sums(chunk: Chunk, values: Array, sizes: Sequence[int]) -> tuple[Array, ...]:
    """For each factor, the weighted sums of several per-row `values` over its levels, as a (values, levels) array."""
    weighted = times(values, chunk.case_weights)
    return tuple(
        np.array([np.bincount(codes, each, size) for each in weighted])
        for codes, size in zip(chunk.levels, sizes, strict=True)
    )


class Rows(Protocol):
    """A source of chunks, in memory or spread over workers.

    The functions given to it may travel to workers, so they must close over small things only.
    """

    @property
    def in_memory(self) -> bool: ...

    def map(self, change: Callable[[Any], Any]) -> Rows:
        """A source of the changed chunks. It may be computed now, or again in every pass."""

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        """One pass: summarise each chunk and `add` the summaries."""

    def paired(self, other: Any) -> Rows:
        """A source of pairs, with the chunks of another source that was made from the same rows."""


class MemoryRows:
    """Chunks held in memory. Passes over them run on threads."""

    in_memory = True

    def __init__(self, chunks: Sequence[Any]) -> None:
        self.chunks = list(chunks)

    def map(self, change: Callable[[Any], Any]) -> MemoryRows:
        return MemoryRows(threads.mapped(change, self.chunks))

    def paired(self, other: MemoryRows) -> MemoryRows:
        return MemoryRows(list(zip(self.chunks, other.chunks, strict=True)))

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        return threads.mapped(summarise, self.chunks, gather=add_all)


@dataclass(frozen=True)
class Streamed:
    """Pieces of chunks that are too large to keep once changed, and so are made anew in each pass."""

    source: Rows
    pieces: Callable[[Any], Iterable[Any]]
    in_memory: bool = False

    def map(self, change: Callable[[Any], Any]) -> Streamed:
        pieces = self.pieces  # a function that travels to workers must not close over the source
        return Streamed(self.source, lambda chunk: map(change, pieces(chunk)))

    def paired(self, other: Streamed) -> Streamed:
        ours, theirs = self.pieces, other.pieces
        return Streamed(self.source.paired(other.source), lambda pair: zip(ours(pair[0]), theirs(pair[1]), strict=True))

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        summaries = self.map(summarise).pieces
        return self.source.reduce(lambda chunk: add_all(summaries(chunk)))


def through(changes: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    return reduce(lambda value, change: change(value), changes, item)


def through_both(first: Sequence[Callable[[Any], Any]], second: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    return through(first, item), through(second, item)


def gather(rows: Rows) -> Chunk:
    """All rows as one chunk, for the few methods that run in memory only."""
    assert isinstance(rows, MemoryRows)
    return Chunk.stack(rows.chunks)


def collect(rows: Rows, per_row: Callable[[Any], Array]) -> Array:
    """A per-row result for all rows in memory."""
    assert isinstance(rows, MemoryRows)
    return np.concatenate(rows.map(per_row).chunks, axis=-1)
