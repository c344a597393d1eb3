"""Predicting for a level that a penalised factor has not seen.

A penalty draws a factor's levels toward an overall level, which is what a level without rows would be given. The
coefficients tell it, whatever their coding: it is the point from which the levels' effects cost the least penalty.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from robustlm.data.values import Coded, Numbers, as_index, positions_in
from robustlm.design.design import Spec
from robustlm.design.reader import Values
from robustlm.design.spec import FormulaSpec, as_trained
from robustlm.design.terms import FormulaTerms
from robustlm.formula.layout import Coding
from robustlm.formula.levels import check_truly_new
from robustlm.formula.terms import term_label
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk
from robustlm.problems.penalty import Strength

type FactorSet = frozenset[int]  # positions among the formula's predictors


def with_overall_levels(spec: Spec, params: Array, ridge: Strength, lasso: Strength) -> Spec:
    """A spec whose new rows may have new levels in each factor all of whose terms the penalties name."""
    names = [name for given in (ridge, lasso) if isinstance(given, Mapping) for name in given if given[name]]
    if not names or not isinstance(spec, FormulaSpec):
        return spec
    terms = FormulaTerms(spec)

    def strength(given: Strength, label: str) -> float:
        return sum(given[name] for name in given if terms.label(name) == label) if isinstance(given, Mapping) else given

    strengths = {label: (strength(ridge, label), strength(lasso, label)) for label in map(terms.label, names)}
    free = {factor for term in spec.formula.terms if term_label(term) not in strengths for factor in term}
    pooled = [i for i, factor in enumerate(spec.formula.predictors) if spec.levels[i] and factor not in free]
    own = {field.name: getattr(spec, field.name) for field in fields(spec)}
    return PooledSpec(**own, params=params.reshape(-1, len(spec.names)), strengths=strengths, pooled=frozenset(pooled))


@dataclass(frozen=True, kw_only=True)
class PooledSpec(FormulaSpec):
    """It reads a new level as the factor's first, and then moves that row's prediction to the overall level."""

    params: Array  # (equations, columns)
    strengths: Mapping[str, tuple[float, float]]  # each named term's ridge and lasso
    pooled: FactorSet  # the penalised factors, which accept new levels

    def _design_rows(self, values: Values, rows: int) -> Chunk:
        values, codes = list(values), {}
        for i in self.pooled:
            coded, levels = Coded.of(values[i]), self.levels[i] or []
            codes[i] = positions_in(levels, coded.levels)[coded.codes]  # −1 for a new level
            if (new := coded.levels[np.unique(coded.codes[codes[i] < 0])]).size:
                check_truly_new(self.formula.predictors[i].label, new.tolist(), levels)
            values[i] = Coded(np.maximum(codes[i], 0), as_index(levels))
        chunk = super()._design_rows(values, rows)
        if all(each.min() >= 0 for each in codes.values()):
            return chunk
        read = [as_trained(*each) for each in zip(self.formula.predictors, values, self.levels, strict=False)]
        wanted = [codes.get(i, each) for i, each in enumerate(read)]
        shift = sum(_at(table, factors, wanted) - _at(table, factors, read) for factors, table in self._effects.items())
        return replace(chunk, X=self._shifted(chunk.X, np.asarray(shift)))

    @cached_property
    def _effects(self) -> dict[FactorSet, Array]:
        """For each highest term of a pooled factor, a table of its effects together with those of its lower terms.

        The axes are the equation and then the factors in order. A pooled factor's axis ends with its overall level.
        """
        terms = self.term_factors
        numeric = {i for i, levels in enumerate(self.levels) if levels is None}
        tables: dict[str, Array] = {}
        ends = np.cumsum([piece.width for piece in self.pieces])
        for piece, coefs in zip(self.pieces, np.split(self.params, ends[:-1], axis=1), strict=True):
            own = {coding.factor for coding in piece.codings}
            if own & self.pooled:
                above = [label for label, other in terms.items() if own <= other and not (other - own) & numeric]
                top = max(above, key=lambda label: len(terms[label]))
                absent = [1 + axis for axis, i in enumerate(sorted(terms[top])) if i not in own]
                tables[top] = tables.get(top, 0) + np.expand_dims(_by_level(coefs, piece.codings), absent)
        for label, table in tables.items():
            for axis, i in enumerate(sorted(terms[label]), 1):
                if i in self.pooled:
                    overall = _centre(table, axis, *self.strengths[label], alone=len(terms[label]) == 1)
                    table = np.concatenate([table, overall], axis)
            tables[label] = table
        return {terms[label]: table for label, table in tables.items()}

    def _shifted(self, X: Matrix, shift: Array) -> Matrix:
        """A design whose linear predictors are greater by `shift`.

        An offset would be taken for exposure, so the shift is written into a pooled column, one for each equation.
        """
        pooled = [any(coding.factor in self.pooled for coding in piece.codings) for piece in self.pieces]
        columns = np.flatnonzero(np.repeat(pooled, [piece.width for piece in self.pieces]))
        columns = columns[scipy.linalg.qr(self.params[:, columns], mode="r", pivoting=True)[1][: len(shift)]]
        codes = np.tile(columns.astype(np.int32), (X.length, 1))
        values = np.linalg.lstsq(self.params[:, columns], shift, rcond=None)[0].T
        if not X.is_dense:
            codes, values = np.hstack([X.codes, codes]), np.hstack([X.values, values])
        return Matrix(X.dense, X.width, X.dense_at, codes, values)


def _by_level(coefs: Array, codings: Sequence[Coding]) -> Array:
    """A piece's effect at each level of its factors, and for each column of its numbers."""
    table = coefs.reshape(len(coefs), *(len(coding.suffixes) for coding in codings), order="F")
    for axis, coding in enumerate(codings, 1):
        if coding.indicators is not None:  # a reference level has the code −1, and so takes the 0 that is appended
            table = np.insert(table, table.shape[axis], 0, axis).take(coding.indicators, axis)
        elif coding.contrasts is not None:
            table = np.moveaxis(np.tensordot(coding.contrasts, table, (1, axis)), 0, axis)
    return table.transpose(0, *(1 + np.argsort([coding.factor for coding in codings])))


def _centre(effects: Array, axis: int, ridge: float, lasso: float, alone: bool) -> Array:
    """The mean of the levels under a ridge, and their median under a lasso.

    For a factor `alone` under both, the least penalty is at the median of its k effects and of k + 1 points around
    their mean, where the ridge's pull would equal the lasso's if 0, 1, ..., k of the effects were below.
    """
    k, mean = effects.shape[axis], effects.mean(axis, keepdims=True)
    if not lasso:
        return mean
    if ridge and alone:
        effects = np.hstack([effects, mean + lasso * math.sqrt(k) / ridge * np.linspace(-1, 1, k + 1)])
    return np.median(effects, axis, keepdims=True)


def _at(table: Array, factors: FactorSet, inputs: Sequence[Numbers | Array]) -> Array:
    """A table's effect on each row, as (equations, rows)."""
    own = [inputs[i] for i in sorted(factors)]
    numbers = [each for each in own if isinstance(each, Numbers)]
    levels_last = 1 + np.argsort([not isinstance(each, Numbers) for each in own], kind="stable")
    cells: tuple[Any, ...] = (..., *(each for each in own if not isinstance(each, Numbers)))
    effects = table.transpose(0, *levels_last)[cells]
    for each in reversed(numbers):
        effects = (effects * each.columns()).sum(axis=-2)
    return effects
