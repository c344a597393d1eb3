"""From a frame to the values of a formula's factors, on the rows that can be used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustlm.core.family import Family
from robustlm.core.matrix import Array
from robustlm.data.frames import Frame
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Numbers, as_value
from robustlm.design.request import Request, drop_unweighted, read_weights
from robustlm.design.response import response_value, trials
from robustlm.errors import DataError, FormulaError
from robustlm.formula import scope
from robustlm.formula.evaluation import Evaluator, Learner, States
from robustlm.formula.factors import Factor
from robustlm.formula.terms import Formula, parse, parse_expression

Values = list[Numbers | Coded]  # in the order of `Formula.factors`


@dataclass(frozen=True)
class Reader:
    formula: Formula
    variables: Mapping[str, Any]
    states: list[States]
    extra_columns: dict[str, str]
    family: Family

    def select(
        self, frame: Frame, factors: Iterable[Factor], extra_columns: Mapping[str, str], subset: Array | None = None
    ) -> Selection:
        needed = dict.fromkeys(extra_columns.values())
        tolerant: set[str] = set()
        for factor in factors:
            needed.update(dict.fromkeys(column for column in factor.columns if column not in factor.sees_missing))
            tolerant |= factor.sees_missing
        selection = Selection(frame, needed, tolerant.difference(needed), subset)
        drop_unweighted(selection, extra_columns)
        return selection

    def training_rows(self, frame: Frame, subset: Array | None = None) -> Selection:
        return self.select(frame, self.formula.factors, self.extra_columns, subset)

    def counts(self, selection: Selection) -> Array | None:
        return read_weights(selection, self.extra_columns, "freq_weights")

    def evaluator(self, selection: Selection, learner: Learner | None) -> Evaluator:
        return Evaluator(selection, self.variables, learner, self.counts(selection) if learner else None)

    def values(self, selection: Selection, learner: Learner | None = None, first: int = 0) -> Values:
        """Also drops the rows that an expression, such as a lag, leaves without a value."""
        factors, evaluate = self.formula.factors[first:], self.evaluator(selection, learner)
        values = [evaluate(factor, states) for factor, states in zip(factors, self.states[first:], strict=True)]
        gaps = {
            factor.label: _gaps(factor, value)
            for factor, value in zip(factors, values, strict=True)
            if factor.column is None
        }
        values = taken(values, selection.drop({label: gap for label, gap in gaps.items() if gap is not None}))
        if not first:
            values[0] = response_value(values[0], factors[0].label, self.family, self.formula.counts_trials)
            if (sizes := trials(values[0])) is not None:
                values = taken(values, selection.drop_weightless(sizes))
        return values


def taken(values: Values, rows: Array | None) -> Values:
    return values if rows is None else [value.take(rows) for value in values]


def _gaps(factor: Factor, value: Numbers | Coded) -> Array | None:
    if isinstance(value, Coded):
        return value.codes < 0
    return np.isnan(value.lines().sum(axis=0)) if factor.makes_missing else None


def make_reader(text: object, frame: Frame, request: Request) -> Reader:
    """Parse the formula, and find what its names refer to."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. It comes first, then the data."
        )
    extra_columns, unlisted = request.attach(frame), request.named_columns(frame).union(frame.index_names)
    formula, variables = _resolve(parse, text, frame, unlisted, request)
    return Reader(formula, variables, [{} for _ in formula.factors], extra_columns, request.family)


def subset_reader(text: str, frame: Frame, request: Request) -> Reader:
    formula, variables = _resolve(parse_expression, text, frame, frozenset(), request)
    return Reader(formula, variables, [{}], {}, Request.family)


def _resolve(
    read: Any, text: str, frame: Frame, unlisted: frozenset[str], request: Request
) -> tuple[Formula, dict[str, Any]]:
    """The caller's variables that hold a value for each row join the frame, so that they lose the same rows."""
    columns = frame.names + frame.index_names
    formula = read(text, columns, unlisted)
    if not formula.names:
        return formula, {}
    variables = {**scope.caller_variables(formula), **request.variables}
    if per_row := scope.per_row_variables(formula, variables, frame.length):
        frame.extra.update({name: frame.aligned(value, repr(name)) for name, value in per_row.items()})
        formula = read(text, (*columns, *per_row), unlisted.union(per_row))
    return formula, scope.bind(formula, variables, frame.names)


def condition(reader: Reader, frame: Frame, learner: Learner | None = None) -> Array:
    """The rows where the expression of a `subset_reader` holds."""
    (factor,) = reader.formula.factors
    selection, mask = reader.training_rows(frame), np.zeros(frame.length, bool)
    if selection.length:
        mask[selection.positions] = _true(reader.evaluator(selection, learner)(factor, reader.states[0]))
    return mask


def read_subset(frame: Frame, request: Request) -> tuple[Array | None, Mapping[str, Any]]:
    """The mask of `subset=`, and the caller's variables that it uses."""
    if request.subset is None:
        return None, {}
    if not isinstance(request.subset, str):
        return _true(as_value(frame.one_column(request.subset, "subset="))), {}
    reader = subset_reader(request.subset, frame, request)
    return condition(reader, frame, Learner()), reader.variables


def _true(value: Numbers | Coded) -> Array:
    """As in R, a row whose condition is missing is out."""
    if isinstance(value, Numbers) or not all(isinstance(level, bool) for level in value.levels.tolist()):
        raise DataError(
            "subset= must be true or false in each row, as 'age > 40' or df.age > 40 is. "
            "For a column of 0 and 1, compare it with 1; for row numbers, pass data.iloc[rows] as the data."
        )
    return np.array([*value.levels, False], bool)[value.codes]
