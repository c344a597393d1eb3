"""Rows grouped by one or more columns, with no Python work for each group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.values import Coded
from robustlm.numerics.matrix import Array


class Groups(NamedTuple):
    codes: Array  # 0, 1, ... for each row
    labels: pd.Index  # a MultiIndex if there are several columns


def group(columns: Sequence[Coded], names: Sequence[str]) -> Groups:
    """The combinations that occur, in sorted order. A missing label is a group of its own, and comes last."""
    parts = [_sorted(column) for column in columns]
    if len(parts) == 1:
        return Groups(parts[0].codes, parts[0].labels.rename(names[0]))
    codes = parts[0].codes
    for part in parts[1:]:
        codes = pd.factorize(codes * len(part.labels) + part.codes, sort=True)[0]
    example = np.empty(codes.max(initial=-1) + 1, np.intp)
    example[codes] = np.arange(len(codes))
    return Groups(codes, pd.MultiIndex.from_arrays([part.labels[part.codes[example]] for part in parts], names=names))


def _sorted(column: Coded) -> Groups:
    occurs = np.zeros(len(column.levels) + 1, bool)  # the last place is that of the missing code, −1
    occurs[column.codes] = True
    used = np.flatnonzero(occurs[:-1])
    if not column.ordered:
        try:
            used = used[column.levels[used].argsort()]
        except TypeError:  # labels of mixed types
            used = used[column.levels[used].astype(str).argsort()]
    ranks, labels = np.full(len(occurs), len(used)), column.levels[used]
    ranks[used] = np.arange(len(used))
    return Groups(ranks[column.codes], labels.insert(len(used), np.nan) if occurs[-1] else labels)
