"""The factors after `|`, whose effects are taken out of the regression instead of being given columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.values import Coded
from robustlm.errors import DataError, listing
from robustlm.numerics.matrix import Array


class Absorbed(NamedTuple):
    label: str
    levels: pd.Index  # a MultiIndex for an interaction

    def codes(self, columns: Sequence[Coded]) -> Array:
        """New rows' positions in `levels`."""
        if isinstance(self.levels, pd.MultiIndex):
            parts = [_positions(*each) for each in zip(self.levels.levels, columns, strict=True)]
            codes = self.levels.get_indexer(pd.MultiIndex(self.levels.levels, parts))
        else:
            codes = _positions(self.levels, columns[0])
        if (unseen := codes < 0).any():
            labels = [column.levels[column.codes[unseen]].tolist() for column in columns]
            found = dict.fromkeys(labels[0] if len(labels) == 1 else zip(*labels, strict=True))
            raise DataError(
                f"{self.label!r} has the level {listing(found)}, for which the fit has no effect: it did not see it, "
                "or dropped it as a singleton or for responses that were all 0. Drop those rows."
            )
        return codes


def end_to_end(absorbed: Sequence[Absorbed], codes: Sequence[Array]) -> Array | None:
    """`Chunk.groups`: each row's positions among all the levels, one factor's after another's."""
    if not absorbed:
        return None
    firsts = np.cumsum([0, *(len(each.levels) for each in absorbed[:-1])], dtype=np.int32)
    return np.stack(codes, axis=1, dtype=np.int32) + firsts


def _positions(levels: pd.Index, column: Coded) -> Array:
    positions = levels.get_indexer(column.levels)
    if (positions < 0).any() and (spelled := levels.astype(str)).is_unique:  # so that 25 and "25" match
        positions = np.where(positions < 0, spelled.get_indexer(column.levels.astype(str)), positions)
    return positions[column.codes]


class Informative(NamedTuple):
    rows: Array  # a mask
    singletons: int  # rows
    zero_groups: int  # rows


def informative(factors: Sequence[Array], counts: Array | None, positive: Array | None) -> Informative:
    """Drop rows that their own effect fits exactly: singletons, and groups with no `positive` response.

    Each drop can leave a group of another factor in the same state, so it goes on until none is left.
    """
    kept = np.ones(len(factors[0]), bool)
    singletons = zero_groups = settled = turn = 0
    while settled < len(factors):
        codes, turn, settled = factors[turn % len(factors)], turn + 1, settled + 1
        sizes = np.bincount(codes, kept if counts is None else kept * counts)
        zero = np.zeros(len(sizes), bool) if positive is None else np.bincount(codes, kept & positive) == 0
        if (spent := (sizes > 0) & (zero | (sizes == 1))).any():
            going = np.flatnonzero(kept & spent[codes])
            zeros = int(np.count_nonzero(zero[codes[going]]))
            singletons, zero_groups = singletons + len(going) - zeros, zero_groups + zeros
            kept[going], settled = False, 1
    return Informative(kept, singletons, zero_groups)
