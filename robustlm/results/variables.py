"""What kind of variable a column is to the model, and which of its values to compare."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.groups import group
from robustlm.data.values import Coded
from robustlm.design.matrices import MatrixSpec
from robustlm.design.part import Part, part_of
from robustlm.formula.limits import MAX_COLUMNS
from robustlm.results.population import Block, Population
from robustlm.results.record import Record

CURVE_POINTS = 25
CURVE_RANGE = (0.01, 0.99)  # as quantiles; a heavy tail would squeeze nearly all rows into a corner
SAMPLED = 2000  # rows of each block


class Variable(NamedTuple):
    """A column of the data, as the training rows have it."""

    name: str
    levels: list[object] | None  # in the model's order, for a factor or a 0/1 column
    reference: int = 0  # the level that has no coefficient
    no_slope: str | None = None  # why a column without levels has no slope either

    @staticmethod
    def of(record: Record, name: str) -> Variable:
        part = part_of(record.spec, [name])
        factors = _factors_using(part, name)
        found = Population(record).blocks(part.reads)[0].reduce(partial(_examples, name, bool(factors)))
        examples = pd.concat(found) if len(found) > 1 else found[0]
        codes, values = group([Coded.of(column := examples[name])], [name])
        kind, firsts = column.dtype.kind, np.unique(codes, return_index=True)[1]
        for factor in factors:
            if factor.levels == len(values) and not values.hasnans:
                places = part.spec.new_rows(examples).chunk.levels[factor.position][firsts]
                if len(set(places.tolist())) == len(values):
                    return Variable(name, values[np.argsort(places)].tolist(), factor.reference)
        if kind not in "iufmM":
            return Variable(name, values.dropna().tolist())
        if values.dropna().tolist() == [0, 1]:
            return Variable(name, [0, 1])
        cause = "the model cuts it into levels" if factors else "it holds times" if kind in "mM" else None
        return Variable(name, None, no_slope=cause)


def curve_values(record: Record, name: str) -> list[object]:
    """Evenly spaced values over most of a column's range."""
    sample = pd.concat(Population(record).blocks([name])[0].reduce(_thinned))[name]
    low, high = sample.quantile(CURVE_RANGE)
    low, high = (low, high) if low < high else (sample.min(), sample.max())
    return [low + share * (high - low) for share in np.linspace(0, 1, CURVE_POINTS)]


class _Factor(NamedTuple):
    position: int  # in `Chunk.levels`
    levels: int
    reference: int


def _factors_using(part: Part, name: str) -> list[_Factor]:
    spec, factors = part.spec, []
    if isinstance(spec, MatrixSpec):
        return []
    categorical = [j for j, levels in enumerate(spec.levels) if levels is not None]
    codings = [(c.factor, c.indicators) for piece in spec.pieces for c in piece.codings if c.indicators is not None]
    for position, j in enumerate(categorical):
        if name in spec.formula.predictors[j].columns:
            omitted = [indicators.argmin() for factor, indicators in codings if factor == j and indicators.min() < 0]
            factors.append(_Factor(position, len(spec.levels[j] or ()), int(omitted[0]) if omitted else 0))
    return factors


def _used(block: Block) -> pd.DataFrame:
    weights = block.rows.chunk.weights
    return block.table if weights is None or weights.all() else block.table[weights > 0]


def _examples(name: str, is_factor: bool, block: Block) -> list[pd.DataFrame]:
    """A row for each value. Of a number, a few values are enough to show that it is not 0/1."""
    column = (table := _used(block))[name]
    if not is_factor and column.dtype.kind in "iuf" and len(column.array[:100].dropna().unique()) > 2:
        return [table[:100]]
    return [table.take(np.flatnonzero(~column.array.duplicated())[: MAX_COLUMNS + 2])]


def _thinned(block: Block) -> list[pd.DataFrame]:
    table = _used(block)
    return [table[:: len(table) // SAMPLED + 1]]
