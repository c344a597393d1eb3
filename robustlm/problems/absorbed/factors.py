"""The absorbed factors as indicator columns D, and how their levels are connected through the rows."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.numerics.matrix import Array


class Factors:
    """Effects are one vector, with one factor's levels after another's."""

    def __init__(self, groups: Array, sizes: Sequence[int]) -> None:
        self.groups, self.sizes = groups, sizes
        self.starts = np.cumsum([0, *sizes]).tolist()
        self.levels = self.starts[-1]

    def span(self, factor: int) -> slice:
        return slice(self.starts[factor], self.starts[factor + 1])

    @cached_property
    def codes(self) -> list[Array]:
        """Each factor's codes, counted from 0."""
        return [codes - start for codes, start in zip(self.groups.T, self.starts, strict=False)]

    @cached_property
    def _transposed(self) -> scipy.sparse.csc_array:
        rows, width = self.groups.shape
        starts = np.arange(0, self.groups.size + 1, width, dtype=self.groups.dtype)
        return scipy.sparse.csc_array(
            (np.ones(self.groups.size), self.groups.ravel(), starts), shape=(self.levels, rows)
        )

    def sums(self, values: Array) -> Array:
        """Dᵀ values, with the rows along the first axis."""
        return self._transposed @ values

    def nested(self, factor: int, clusters: Array) -> bool:
        """Whether each of its levels lies within one cluster."""
        home = np.zeros(self.sizes[factor], clusters.dtype)
        home[self.codes[factor]] = clusters
        return bool((home[self.codes[factor]] == clusters).all())

    @cached_property
    def connections(self) -> list[Connection]:
        """For each factor after the first, its connection with the earlier factor that gives the most separate sets."""
        pairs = [self._connection(*pair) for pair in combinations(range(len(self.sizes)), 2)]
        return [
            max((pair for pair in pairs if pair.later == later), key=lambda pair: pair.later_sets.max())
            for later in range(1, len(self.sizes))
        ]

    def _connection(self, earlier: int, later: int) -> Connection:
        split, nodes = self.sizes[earlier], self.sizes[earlier] + self.sizes[later]
        edges = scipy.sparse.coo_array(
            (np.ones(len(self.groups)), (self.codes[earlier], self.codes[later] + split)), (nodes, nodes)
        )
        sets = scipy.sparse.csgraph.connected_components(edges, directed=False)[1]
        return Connection(earlier, later, sets[:split], sets[split:])

    @property
    def rank(self) -> int:
        """The rank of D. It is exact for one or two factors, and with more it may be too high."""
        return self.levels - sum(len(np.unique(pair.later_sets)) for pair in self.connections)

    def normalised(self, effects: Array) -> Array:
        """The same fit, with the first level of every connected set at 0 in all factors but the first."""
        effects = effects.copy()
        for pair in reversed(self.connections):
            earlier, later = effects[self.span(pair.earlier)], effects[self.span(pair.later)]
            sets, first = np.unique(pair.later_sets, return_index=True)
            shift = np.zeros(max(sets[-1], pair.earlier_sets.max()) + 1)
            shift[sets] = later[first]
            earlier += shift[pair.earlier_sets]
            later -= shift[pair.later_sets]
        return effects


class Connection(NamedTuple):
    """Two factors' levels, in sets that no row joins. A constant can move between the factors within each set."""

    earlier: int
    later: int
    earlier_sets: Array
    later_sets: Array


def row_effects(effects: Array, groups: Array) -> Array:
    """The sum of each row's effects, D α."""
    total = effects.take(groups[:, 0], axis=0)
    for codes in groups.T[1:]:
        total += effects.take(codes, axis=0)
    return total
