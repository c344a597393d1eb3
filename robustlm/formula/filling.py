"""Writing the factors' values into the design's columns."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from robustlm.data.values import Numbers
from robustlm.formula.layout import Coding, Piece, dense_columns
from robustlm.formula.limits import allocate
from robustlm.numerics.matrix import Array, Matrix

type Entry = tuple[Any, Array]  # a column of the design, or a column for each row, with each row's value there


def fill(pieces: Sequence[Piece], values: Sequence[Any], rows: int) -> Matrix:
    """The design matrix, from each predictor's Numbers or level codes. One that does not fit in memory is refused."""
    dense_at = dense_columns(pieces)
    widest = max(pieces, key=lambda piece: 0 if piece.sparse else piece.width, default=None)
    dense = allocate(len(dense_at), rows, widest.term if widest else "")
    *starts, width = itertools.accumulate((piece.width for piece in pieces), initial=0)
    entries = []
    for piece, start in zip(pieces, starts, strict=True):
        out = dense[dense_at.searchsorted(start) :][: piece.width]
        if len(piece.codings) == 1 and isinstance(numbers := values[piece.codings[0].factor], Numbers):
            numbers.write(out)  # straight from the table, without a copy between
            continue
        strides = np.cumprod([1, *(len(coding.suffixes) for coding in piece.codings)]).tolist()
        by_factor = [_entries(each, values[each.factor], piece.sparse) for each in piece.codings]
        for factors in itertools.product(*by_factor):
            column = sum(stride * own for stride, (own, _) in zip(strides, factors, strict=False))
            product = reduce(np.multiply, [value for _, value in factors] or [np.ones(1)])
            if piece.sparse:
                entries.append((start + column, product.astype(float)))
            else:
                out[column] = product
    return Matrix(dense, width, dense_at, *map(np.column_stack, zip(*entries, strict=True)))


def _entries(coding: Coding, value: Any, sparse: bool) -> list[Entry]:
    """One factor's columns. In a sparse piece its indicators are one entry, since a row has at most one of them."""
    if coding.indicators is None:
        return list(enumerate(value.columns() if coding.contrasts is None else coding.contrasts.T[:, value]))
    column = coding.indicators[value]
    if sparse:
        return [(np.maximum(column, 0), column >= 0)]
    return [(j, column == j) for j in range(len(coding.suffixes))]
