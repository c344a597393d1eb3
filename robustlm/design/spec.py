"""The recipe that turns a frame into design rows, for training and for prediction alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustlm.core.family import Family
from robustlm.core.matrix import Array
from robustlm.core.rows import Chunk
from robustlm.data.frames import Frame
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Numbers
from robustlm.design import request as extras
from robustlm.design.response import choose_family, encode_response, response_value
from robustlm.errors import DataError, FormulaError, listing
from robustlm.formula import layout
from robustlm.formula.evaluation import Evaluator, Learner, States
from robustlm.formula.factors import Factor
from robustlm.formula.filling import fill
from robustlm.formula.levels import Seen, check_text, recode, warn_of_twins
from robustlm.formula.limits import check_columns
from robustlm.formula.terms import Formula

Values = list[Numbers | Coded]


class NewRows(NamedTuple):
    """Rows to predict: the complete ones, their positions (None for all), and the frame that they came from."""

    chunk: Chunk
    positions: Array | None
    frame: Frame

    @property
    def index(self) -> pd.Index:
        return self.frame.index


@dataclass(frozen=True)
class Reader:
    """From a frame to the values of the formula's factors, the response first."""

    formula: Formula
    variables: Mapping[str, Any]
    states: list[States]
    extra_columns: dict[str, str]
    family: Family

    def select(self, frame: Frame, factors: Iterable[Factor], extra_columns: dict[str, str]) -> Selection:
        needed = dict.fromkeys(extra_columns.values())
        tolerant: set[str] = set()
        for factor in factors:
            needed.update(
                dict.fromkeys(column for column in factor.slots.values() if column not in factor.sees_missing)
            )
            tolerant |= factor.sees_missing
        selection = Selection(frame, needed, tolerant.difference(needed))
        extras.drop_unweighted(selection, extra_columns)
        return selection

    def training_rows(self, frame: Frame) -> Selection:
        return self.select(frame, self.formula.factors, self.extra_columns)

    def evaluator(self, selection: Selection, learner: Learner | None) -> Evaluator:
        counts = extras.read_weights(selection, self.extra_columns, "freq_weights") if learner else None
        return Evaluator(selection, self.variables, learner, counts)

    def values(self, selection: Selection, learner: Learner | None = None, first: int = 0) -> Values:
        """Also drops the rows that an expression, such as a lag, leaves without a value."""
        factors, evaluate = self.formula.factors[first:], self.evaluator(selection, learner)
        values = [evaluate(factor, states) for factor, states in zip(factors, self.states[first:], strict=True)]
        gaps = {
            factor.label: _gaps(factor, value)
            for factor, value in zip(factors, values, strict=True)
            if factor.column is None
        }
        remaining = selection.drop({label: gap for label, gap in gaps.items() if gap is not None and gap.any()})
        values = values if remaining is None else [value.take(remaining) for value in values]
        if not first:
            values[0] = response_value(values[0], factors[0].label, self.family)
        return values


def _gaps(factor: Factor, value: Numbers | Coded) -> Any:
    if isinstance(value, Coded):
        return value.codes < 0
    return np.isnan(value.lines()).any(axis=0) if factor.makes_missing else None


def survey(values: Values) -> tuple[Any, ...]:
    """The levels that occur, in a form that can be merged over partitions."""
    return tuple(Seen.of(value) if isinstance(value, Coded) else None for value in values)


@dataclass(frozen=True)
class FormulaSpec:
    reader: Reader
    family: Family
    levels: list[Any]  # for each predictor, or None if it is numeric
    pieces: list[layout.Piece]

    @staticmethod
    def learn(reader: Reader, values: Values, seen: Sequence[Seen | None], rows: int, repeats: float) -> FormulaSpec:
        """`values` may be those of a few rows, but `seen` covers all."""
        formula = reader.formula
        family = choose_family(reader.family, formula.response.label, seen[0])
        levels: list[Any] = []
        widths, contrasts = [], []
        for factor, value, found in zip(formula.predictors, values[1:], seen[1:], strict=False):
            if found is not None and not found.template.declared:
                check_text(factor.label, found, int(repeats))
            levels.append(None if found is None else found.levels(factor.label))
            widths.append(value.width if isinstance(value, Numbers) else len(levels[-1]))
            contrasts.append(None if found is None else found.template.contrast)
            if found is not None:
                warn_of_twins(factor.label, levels[-1])
        spec = FormulaSpec(reader, family, levels, layout.lay_out(formula, levels, widths, contrasts, rows))
        if not spec.pieces:
            raise FormulaError(
                f"The formula {formula.text!r} makes no columns on these data. Add a term or the intercept."
            )
        check_columns(len(spec.names) * family.outputs, formula.response.label)
        return spec

    @property
    def description(self) -> str:
        return self.reader.formula.text

    @property
    def response(self) -> str:
        return self.reader.formula.response.label

    @cached_property
    def names(self) -> list[str]:
        return layout.column_names(self.reader.formula, self.pieces)

    @cached_property
    def dense_at(self) -> Array:
        return layout.dense_columns(self.pieces)

    @property
    def constant(self) -> Array | None:
        return layout.constant_coefficients(self.pieces, len(self.names))

    @property
    def terms(self) -> list[str]:
        """The term that each column belongs to."""
        return [piece.term for piece in self.pieces for _ in range(piece.width)]

    def training_chunk(self, selection: Selection, values: Values) -> Chunk:
        chunk = self._chunk(values[1:], selection.length)
        chunk.y = encode_response(values[0], self.response, self.family)
        return extras.complete(chunk, selection, self.reader.extra_columns)

    def new_rows(self, data: Any) -> NewRows:
        frame = Frame(data)
        selection = self.reader.select(frame, self.reader.formula.factors[1:], {})
        if not selection.length:  # nothing to evaluate, and the columns' types mean nothing
            return NewRows(extras.no_rows(len(self.names)), np.zeros(0, np.intp), frame)
        values = self.reader.values(selection, first=1)
        return NewRows(self._chunk(values, selection.length), selection.rows, frame)

    def _chunk(self, values: Values, rows: int) -> Chunk:
        formula, count = self.reader.formula, len(self.levels)
        inputs = [_as_trained(*each) for each in zip(formula.predictors, values, self.levels, strict=False)]
        chunk = Chunk(fill(self.pieces, self.dense_at, inputs, rows), np.empty(rows))
        chunk.levels = tuple(codes for codes in inputs if not isinstance(codes, Numbers))
        for factor, value in zip(formula.offsets, values[count:], strict=True):
            lines = _as_trained(factor, value, None).lines()
            if len(lines) > 1:
                raise FormulaError(f"{factor.label!r} has {len(lines)} columns. An offset is one number for each row.")
            chunk.offset = lines[0] if chunk.offset is None else chunk.offset + lines[0]
        return chunk


def _as_trained(factor: Factor, value: Numbers | Coded, levels: Any) -> Any:
    """Level codes or numbers, as in training, even if the column now has another type."""
    if levels is not None:
        return recode(factor.label, value if isinstance(value, Coded) else Coded.of(value.lines()[0]), levels)
    if isinstance(value, Numbers):
        return value
    if all(isinstance(level, int | float) for level in value.levels.tolist()):
        return Numbers(np.array(value.levels, float)[value.codes])
    raise DataError(
        f"{factor.label!r} must be numbers, but holds {listing(value.levels, 3)}. "
        "Convert it with pandas.to_numeric or to_datetime."
    )
