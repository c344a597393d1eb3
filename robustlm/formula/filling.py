"""Writing the factors' values into the design's columns."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from robustlm.data.values import Numbers
from robustlm.formula.layout import Piece
from robustlm.formula.limits import allocate
from robustlm.numerics import threads
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import CHUNK_ROWS, times


def room_for(pieces: Sequence[Piece], dense_at: Array, rows: int) -> Array:
    """The dense columns, still empty. A design that does not fit in memory is refused."""
    widest = max(pieces, key=lambda piece: 0 if piece.sparse else piece.width, default=None)
    return allocate(len(dense_at), rows, widest.term if widest else "")


def fill(pieces: Sequence[Piece], dense_at: Array, values: Sequence[Any], rows: int) -> Matrix:
    """The design, from each predictor's Numbers or level codes."""
    dense = room_for(pieces, dense_at, rows)
    jobs, start, line = [], 0, 0
    for piece in pieces:
        width = piece.width
        jobs.append((piece, start, None if piece.sparse else dense[line : line + width]))
        start, line = start + width, line if piece.sparse else line + width
    entries: list[tuple[Array, Array]] = []
    threads.each(lambda job: _fill_piece(*job, values=values, rows=rows), jobs, entries.extend, rows > CHUNK_ROWS)
    if not entries:
        return Matrix(dense, start, dense_at)
    return Matrix(dense, start, dense_at, *(np.column_stack(part) for part in zip(*entries, strict=True)))


def _fill_piece(piece: Piece, start: int, out: Any, values: Sequence[Any], rows: int) -> list[tuple[Array, Array]]:
    """Write a dense piece into `out`, or return a sparse one's (column, value) for each row."""
    if not piece.codings:
        out[:] = 1
        return []
    if len(piece.codings) == 1 and isinstance(value := values[piece.codings[0].factor], Numbers):
        value.write(out[0] if value.values.ndim == 1 else out)
        return []
    # Indicator factors pick one cell for each row; the others' columns are multiplied out.
    cell, present, cells, stride, spans = np.zeros(rows, np.int32), np.ones(rows, bool), [0], 1, []
    for coding in piece.codings:
        value, steps = values[coding.factor], range(0, stride * len(coding.suffixes), stride)
        if coding.indicators is not None:
            column = np.asarray(coding.indicators, np.int32)[value]
            cell, present = cell + stride * np.maximum(column, 0), present & (column >= 0)
            cells = [first + step for step in steps for first in cells]
        else:
            lines = value.lines() if coding.contrasts is None else np.transpose(coding.contrasts)
            spans.append(
                [
                    (step, line, None if coding.contrasts is None else value)
                    for step, line in zip(steps, lines, strict=True)
                ]
            )
        stride *= len(coding.suffixes)
    entries = []
    for combination in itertools.product(*spans):
        first, product = sum(step for step, _, _ in combination), None
        for _, line, codes in combination:
            product = times(product, line if codes is None else line[codes])
        if out is None:
            entries.append((cell + (start + first), times(present.astype(float), product)))
            continue
        for each in cells:
            out[first + each] = (
                product if len(spans) == len(piece.codings) else times((cell == each) & present, product)
            )
    return entries
