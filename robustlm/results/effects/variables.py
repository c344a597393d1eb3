"""What kind of variable a column is to the model, and which of its values to compare."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.groups import group
from robustlm.data.values import Coded
from robustlm.design.design import Spec
from robustlm.design.matrices import MatrixSpec
from robustlm.formula.limits import MAX_COLUMNS
from robustlm.results.effects.population import Population, Portion
from robustlm.results.effects.subdesign import check_variables
from robustlm.results.record import Record

CURVE_POINTS = 25
CURVE_RANGE = (0.01, 0.99)  # the quantiles between which a curve is drawn, so that a heavy tail does not stretch it
SAMPLED = 2000  # the rows of each portion from which those quantiles are taken


class Variable(NamedTuple):
    """A column of the data, as the training rows have it."""

    name: str
    levels: list[object] | None  # in the model's order, for a factor or a 0/1 column
    reference: int = 0  # the level that has no coefficient
    no_slope: str | None = None  # why a column without levels has no slope either

    @staticmethod
    def of(rows: Population, name: str) -> Variable:
        """A loaded model has no training rows, so the new `rows` stand in for them."""
        record = rows.record
        rows = rows if record.training is None else Population(record)
        check_variables(record.spec, [name])
        factors = _factors_using(record.spec, name)
        found = pd.concat(rows.portions([name])[0].reduce(partial(_examples, name, factors)))
        codes, values = group([Coded.of(found["value"])], [name])
        kind, firsts = found["value"].dtype.kind, np.unique(codes, return_index=True)[1]
        for factor in factors:
            places = found[factor.position].to_numpy()[firsts]
            if factor.levels == len(values) == len(set(places.tolist())) and not values.hasnans:
                return Variable(name, values[np.argsort(places)].tolist(), factor.reference)
        if kind not in "iufmM":
            return Variable(name, values.dropna().tolist())
        if values.dropna().tolist() == [0, 1]:
            return Variable(name, [0, 1])
        cause = "the model cuts it into levels" if factors else "it holds times" if kind in "mM" else None
        return Variable(name, None, no_slope=cause)


def curve_values(record: Record, name: str) -> list[object]:
    """Evenly spaced values over most of a column's range."""
    portions = Population(record).portions([name])[0]
    sample = pd.concat(portions.reduce(lambda each: [each.table[name].iloc[:: len(each.table) // SAMPLED + 1]]))
    low, high = sample.quantile(CURVE_RANGE)
    low, high = (low, high) if low < high else (sample.min(), sample.max())
    return [low + share * (high - low) for share in np.linspace(0, 1, CURVE_POINTS)]


def band_starts(record: Record, name: str) -> list[object]:
    """Where the model cuts a number into levels, the least value in each of them."""
    positions = [factor.position for factor in _factors_using(record.spec, name)]

    def least(portion: Portion) -> tuple[list[pd.Series], ...]:
        return tuple([portion.table[name].groupby(portion.rows.chunk.levels[at]).min()] for at in positions)

    by_factor = Population(record).portions([name])[0].reduce(least)
    return [value for found in by_factor for value in pd.concat(found).groupby(level=0).min()]


class _FactorUse(NamedTuple):
    position: int  # in `Chunk.levels`
    levels: int
    reference: int


def _factors_using(spec: Spec, name: str) -> list[_FactorUse]:
    if isinstance(spec, MatrixSpec):
        return []
    factors = []
    codings = [(c.factor, c.indicators) for piece in spec.pieces for c in piece.codings if c.indicators is not None]
    for position, j in enumerate(spec.categorical):
        if name in spec.formula.predictors[j].columns:
            omitted = [indicators.argmin() for factor, indicators in codings if factor == j and indicators.min() < 0]
            factors.append(_FactorUse(position, len(spec.levels[j] or ()), int(omitted[0]) if omitted else 0))
    return factors


def _examples(name: str, factors: list[_FactorUse], portion: Portion) -> list[pd.DataFrame]:
    """Each distinct value of a column, with the level that each of the `factors` has in its first row."""
    column = portion.table[name]
    if not factors and column.dtype.kind in "iuf" and column.iloc[:100].nunique() > 2:
        column = column.iloc[:100]  # these are enough to show that the number is not a 0/1 indicator
    rows = np.flatnonzero(~column.duplicated())[: MAX_COLUMNS + 2]
    levels = {factor.position: portion.rows.chunk.levels[factor.position][rows] for factor in factors}
    return [pd.DataFrame(levels, rows).assign(value=column.take(rows))]
