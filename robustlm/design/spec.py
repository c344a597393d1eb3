"""The recipe that turns a frame into design rows, for training and for prediction alike."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Numbers, Value
from robustlm.design.absorbed import Absorbed, end_to_end
from robustlm.design.reader import Reader, Values
from robustlm.design.request import read_weights
from robustlm.design.response import choose_family, encode_response, trials
from robustlm.errors import DataError, FormulaError, counted, listing
from robustlm.families.base import Family
from robustlm.formula import layout
from robustlm.formula.factors import Factor
from robustlm.formula.filling import fill
from robustlm.formula.levels import LevelsSeen, check_text, recode, warn_of_numbers, warn_of_similar_levels
from robustlm.formula.limits import check_columns, not_on_dask
from robustlm.formula.terms import Formula, term_label
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, add, times


class NewRows(NamedTuple):
    """Rows to predict: the complete ones, their positions (None for all), and the frame that they came from."""

    chunk: Chunk
    positions: Array | None
    frame: Frame

    @property
    def index(self) -> pd.Index:
        return self.frame.index


def absorbed_columns(formula: Formula, values: Values) -> list[list[Coded]]:
    """For each absorbed term, the values of its factors. They are the last of all."""
    remaining = iter(values[len(values) - sum(map(len, formula.absorbed)) :])
    return [[Coded.of(next(remaining)) for _ in term] for term in formula.absorbed]


def weigh(chunk: Chunk, selection: Selection, extra_columns: Mapping[str, str]) -> Chunk:
    """Give a chunk its weights and row positions."""
    chunk.weights = read_weights(selection, extra_columns, "weights")
    chunk.counts = times(chunk.counts, read_weights(selection, extra_columns, "freq_weights"))
    chunk.labels = selection.positions
    return chunk


def survey(formula: Formula, values: Values) -> tuple[LevelsSeen | None, ...]:
    """The levels of the response and the predictors, in a form that can be merged over partitions."""
    coded = values[: 1 + len(formula.predictors)]
    return tuple(LevelsSeen.of(value) if isinstance(value, Coded) else None for value in coded)


@dataclass(frozen=True)
class FormulaSpec:
    reader: Reader
    family: Family
    levels: list[layout.LevelList]  # for each predictor
    pieces: list[layout.Piece]
    absorbed: Sequence[Absorbed] = ()

    @staticmethod
    def learn(
        reader: Reader,
        values: Values,
        seen: Sequence[LevelsSeen | None],
        rows: int,
        repeats: int,
        absorbed: Sequence[Absorbed] = (),
    ) -> FormulaSpec:
        """Choose the levels and the columns. On Dask `values` are those of a few rows, but `seen` covers all."""
        formula = reader.formula
        family = choose_family(reader.family, formula.response.label, seen[0])
        levels: list[layout.LevelList] = []
        widths, contrasts = [], []
        for factor, value, found in zip(formula.predictors, values[1:], seen[1:], strict=False):
            if found is not None and not found.template.declared:
                check_text(factor.label, found, repeats)
            elif found is not None and factor.column is not None:
                warn_of_numbers(factor.label, found)
            levels.append(own := None if found is None else found.levels(factor.label))
            widths.append(value.width if isinstance(value, Numbers) else len(own or ()))
            contrasts.append(None if found is None else found.template.contrast)
            warn_of_similar_levels(factor.label, own or ())
        pieces = layout.lay_out(formula, levels, widths, contrasts, rows)
        pieces = pieces[1:] if absorbed else pieces  # the absorbed effects hold the intercept
        if not pieces:
            remedy = "Write factor(g) in place of '| g'" if absorbed else "Add a term or the intercept"
            raise FormulaError(f"The formula {formula.text!r} makes no columns on these data. {remedy}.")
        spec = FormulaSpec(reader, family, levels, pieces, absorbed)
        check_columns(len(spec.names) * family.outputs, formula.response.label)
        return spec

    @property
    def formula(self) -> Formula:
        return self.reader.formula

    @property
    def description(self) -> str:
        return self.formula.text

    @property
    def response(self) -> str:
        return self.formula.response.label

    @property
    def trials(self) -> bool:
        return self.formula.counts_trials

    @cached_property
    def names(self) -> list[str]:
        return layout.column_names(self.formula, self.pieces)

    @cached_property
    def dense_at(self) -> Array:
        return layout.dense_columns(self.pieces)

    @cached_property
    def widths(self) -> dict[int, int]:
        """The columns of each numeric predictor, by its position."""
        codings = (coding for piece in self.pieces for coding in piece.codings)
        return {coding.factor: len(coding.suffixes) for coding in codings if self.levels[coding.factor] is None}

    @property
    def constant(self) -> Array | None:
        return None if self.absorbed else layout.constant_coefficients(self.pieces, len(self.names))

    @cached_property
    def categorical(self) -> list[int]:
        """The positions of the predictors that have levels, in the order of `Chunk.levels`."""
        return [i for i, levels in enumerate(self.levels) if levels is not None]

    @property
    def factors(self) -> list[tuple[str, list[Hashable]]]:
        """The label and levels of each categorical predictor."""
        return [(self.formula.predictors[i].label, self.levels[i] or []) for i in self.categorical]

    @property
    def terms(self) -> list[str]:
        """The term that each column belongs to."""
        return [piece.term for piece in self.pieces for _ in range(piece.width)]

    @cached_property
    def term_factors(self) -> dict[str, frozenset[int]]:
        """The positions of each term's factors among the predictors, with the terms in the formula's order."""
        positions = {factor: i for i, factor in enumerate(self.formula.predictors)}
        return {term_label(term): frozenset(positions[factor] for factor in term) for term in self.formula.terms}

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the data that a prediction reads."""
        return tuple(dict.fromkeys(column for factor in self.formula.factors[1:] for column in factor.columns))

    def training_rows(self, selection: Selection, values: Values) -> Chunk:
        return weigh(self._observed(values, selection.length), selection, self.reader.extra_columns)

    def check_partitioned(self) -> None:
        """Refuse a lag on a Dask DataFrame, where it would restart in each partition."""
        for factor in self.formula.factors[1:]:
            if factor.lagged:
                raise not_on_dask(factor.label)

    def new_rows(self, data: object) -> NewRows:
        return self._read(data, first=1)

    def observed_rows(self, data: object, subset: Array | None = None) -> NewRows:
        """New rows with their response."""
        return self._read(data, first=0, subset=subset)

    def _read(self, data: object, first: int, subset: Array | None = None) -> NewRows:
        frame = Frame(data)
        selection = self.reader.new_rows(frame, first, subset)
        values = self.reader.values(selection, first=first) if selection.length else []
        if not selection.length:  # the columns' types mean nothing
            nowhere = np.zeros(0, np.intp)
            chunk = Chunk(Matrix(np.zeros((len(self.names), 0))), np.zeros(0))
            chunk.groups = end_to_end(self.absorbed, [nowhere] * len(self.absorbed))
            return NewRows(chunk, nowhere, frame)
        chunk = (self._design_rows if first else self._observed)(values, selection.length)
        absorbed = zip(self.absorbed, absorbed_columns(self.formula, values), strict=True)
        chunk.groups = end_to_end(self.absorbed, [each.codes(columns) for each, columns in absorbed])
        return NewRows(chunk, selection.rows, frame)

    def _observed(self, values: Values, rows: int) -> Chunk:
        chunk = self._design_rows(values[1:], rows)
        chunk.y = encode_response(values[0], self.response, self.family)
        chunk.counts = chunk.trials = trials(values[0])
        return chunk

    def _design_rows(self, values: Values, rows: int) -> Chunk:
        formula, count = self.reader.formula, len(self.levels)
        inputs = [as_trained(*each) for each in zip(formula.predictors, values, self.levels, strict=False)]
        for at, width in self.widths.items():
            if isinstance(given := inputs[at], Numbers) and given.width != width:
                label = formula.predictors[at].label
                raise FormulaError(f"{label!r} had {counted(width, 'column')} in the fit, but has {given.width} here.")
        chunk = Chunk(fill(self.pieces, inputs, rows), np.empty(rows))
        chunk.levels = tuple(codes for codes in inputs if not isinstance(codes, Numbers))
        for factor, value in zip(formula.offsets, values[count:], strict=False):
            columns = _as_numbers(factor, value).columns()
            if len(columns) > 1:
                raise FormulaError(f"{factor.label!r} has {len(columns)} columns. An offset must be a single column.")
            chunk.offset = add(chunk.offset, columns[0])
        return chunk


def as_trained(factor: Factor, value: Value, levels: layout.LevelList) -> Numbers | Array:
    """Level codes or numbers, as in training, even if the column now has another type."""
    if levels is not None:
        return recode(factor.label, Coded.of(value), levels)
    return _as_numbers(factor, value)


def _as_numbers(factor: Factor, value: Value) -> Numbers:
    if isinstance(value, Numbers):
        return value
    if all(isinstance(level, int | float) for level in value.levels.tolist()):
        return Numbers(np.array(value.levels, float)[value.codes])
    raise DataError(
        f"{factor.label!r} must be numbers, but holds {listing(value.levels, 3)}. "
        "Convert it with pandas.to_numeric or to_datetime."
    )
