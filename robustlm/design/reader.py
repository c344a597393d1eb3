"""From a frame to the values of a formula's factors, on the rows that can be used."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.data.frames import Frame
from robustlm.data.queries import Query
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Numbers, Value, as_value
from robustlm.design.request import PER_ROW_OPTIONS, Request, drop_unweighted, read_weights
from robustlm.design.response import response_value, trials
from robustlm.errors import DataError, FormulaError
from robustlm.families.base import Family
from robustlm.families.links import LOG
from robustlm.formula import scope
from robustlm.formula.evaluation import Evaluator, Learner, Memory
from robustlm.formula.rowwise import NeedsOtherRows, cannot_predict, is_trusted
from robustlm.formula.terms import Formula, parse, parse_expression
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import times

type Values = list[Value]  # in the order of `Formula.factors`


class Repeats(NamedTuple):
    """The size of a sample, with each row counted as often as its frequency weight says."""

    rows: int
    trials: int  # in cbind(successes, failures). With any other response a row is one trial


@dataclass(frozen=True)
class Reader:
    """Evaluates a formula's factors. Each is known by its position in `Formula.factors`, where the response is 0."""

    formula: Formula
    variables: Mapping[str, object]
    memories: list[Memory]
    extra_columns: dict[str, str]
    family: Family

    def select(
        self, frame: Frame, first: int, extra_columns: Mapping[str, str], subset: Array | None = None
    ) -> Selection:
        """The rows that are complete for the factors from `first` on: 0 includes the response, and 1 leaves it out."""
        factors = self.formula.factors[first:]
        needed = [name for factor in factors for name in factor.columns if name not in factor.sees_missing]
        tolerant = [name for factor in factors for name in factor.sees_missing]
        selection = Selection(frame, [*extra_columns.values(), *needed], tolerant, subset)
        drop_unweighted(selection, extra_columns)
        return selection

    def training_rows(self, frame: Frame, subset: Array | None = None) -> Selection:
        return self.select(frame, 0, self.extra_columns, subset)

    def new_rows(self, frame: Frame, first: int, subset: Array | None = None) -> Selection:
        for factor, memory in zip(self.formula.factors[first:], self.memories[first:], strict=True):
            if memory.needs_other_rows:
                raise cannot_predict(factor)
        return self.select(frame, first, {}, subset)

    def counts(self, selection: Selection) -> Array | None:
        return read_weights(selection, self.extra_columns, "freq_weights")

    def repeats(self, selection: Selection, response: Value) -> Repeats:
        copies = self.counts(selection)
        counts = times(copies, trials(response))
        rows = selection.length if copies is None else int(copies.sum())
        return Repeats(rows, trials=rows if counts is None else int(counts.sum()))

    def evaluator(
        self, position: int, selection: Selection, learner: Learner | None = None, counts: Array | None = None
    ) -> Evaluator:
        factor, memory = self.formula.factors[position], self.memories[position]
        return Evaluator(factor, memory, self.variables, selection, learner, counts, is_response=position == 0)

    def checks(self, selection: Selection) -> dict[int, NeedsOtherRows]:
        """For each factor that might look at other rows, lags aside, whether it does on these."""
        return {
            position: NeedsOtherRows(self.evaluator(position, selection.at(selection.rows)))
            for position, factor in enumerate(self.formula.factors)
            if not is_trusted(factor, self.variables)
        }

    def learn(self, selection: Selection, learner: Learner) -> Values:
        """The factors' values on the training rows. What each factor learns from them goes into `memories`."""
        counts = self.counts(selection)
        values = [self.evaluator(i, selection, learner, counts).result() for i in range(len(self.memories))]
        for position, verdict in self.checks(selection).items():
            self.memories[position].needs_other_rows = verdict
            if counts is not None and verdict:
                raise cannot_predict(self.formula.factors[position], "which freq_weights would repeat")
        return self._complete(selection, values, 0)

    def values(self, selection: Selection, first: int = 0) -> Values:
        values = []
        for position, factor in enumerate(self.formula.factors[first:], first):
            # A new row may have no exposure, and then its mean is 0.
            may_vanish = bool(first) and self.family.link is LOG and factor in self.formula.offsets
            values.append(self.evaluator(position, selection).result(may_vanish))
        return self._complete(selection, values, first)

    def _complete(self, selection: Selection, values: Values, first: int) -> Values:
        """Drop the rows that an expression, such as a lag, leaves without a value."""
        factors = self.formula.factors[first:]
        pairs = zip(factors, values, strict=True)
        values = taken(values, selection.drop({f.label: _missing(value) for f, value in pairs if f.column is None}))
        if not first:
            values[0] = response_value(values[0], factors[0].label, self.family, self.formula.counts_trials)
            if (sizes := trials(values[0])) is not None:
                values = taken(values, selection.drop_weightless(sizes))
        return values


def taken(values: Values, rows: Array | None) -> Values:
    return values if rows is None else [value.take(rows) for value in values]


def _missing(value: Value) -> Array:
    if isinstance(value, Coded):
        return value.codes < 0
    return np.isnan(np.atleast_2d(value.values)).any(axis=0)


def make_reader(text: object, frame: Frame, request: Request) -> Reader:
    """Parse the formula, and find what its names refer to."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. It comes first, then the data."
        )
    if isinstance(frame.data, Query):
        frame.fetch(_mentioned(text, frame.names, request))
    extra_columns, unlisted = request.attach(frame), request.named_columns(frame).union(frame.index_names)
    formula, variables = _resolve(parse, text, frame, unlisted, request)
    return Reader(formula, variables, [Memory() for _ in formula.factors], extra_columns, request.family)


def _mentioned(text: str, columns: tuple[str, ...], request: Request) -> list[str]:
    """All the columns that a fit will read, and perhaps some text that names none."""
    options = [getattr(request, option) for option in PER_ROW_OPTIONS]
    items = [item for option in options for item in (option if isinstance(option, list | tuple) else [option])]
    names = [*parse(text, columns).columns, *(item for item in items if isinstance(item, str))]
    if isinstance(request.subset, str):
        names += parse_expression(request.subset, columns, frozenset()).columns
    return names


def subset_reader(text: str, frame: Frame, request: Request) -> Reader:
    formula, variables = _resolve(parse_expression, text, frame, frozenset(), request)
    return Reader(formula, variables, [Memory()], {}, Request.family)


def _resolve(
    read: Callable[[str, tuple[str, ...], frozenset[str]], Formula],
    text: str,
    frame: Frame,
    unlisted: frozenset[str],
    request: Request,
) -> tuple[Formula, dict[str, object]]:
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
    selection, mask = reader.training_rows(frame), np.zeros(frame.length, bool)
    if selection.length:
        mask[selection.positions] = _true(reader.evaluator(0, selection, learner).result())
    return mask


def read_subset(frame: Frame, request: Request) -> tuple[Array | None, Mapping[str, object]]:
    """The mask of `subset=`, and the caller's variables that it uses."""
    if request.subset is None:
        return None, {}
    if not isinstance(request.subset, str):
        return _true(as_value(frame.one_column(request.subset, "subset="))), {}
    reader = subset_reader(request.subset, frame, request)
    return condition(reader, frame, Learner()), reader.variables


def _true(value: Value) -> Array:
    """As in R, a row whose condition is missing is out."""
    if isinstance(value, Numbers) or not all(isinstance(level, bool) for level in value.levels.tolist()):
        raise DataError(
            "subset= must be true or false in each row, as 'age > 40' or df.age > 40 is. "
            "For a column of 0 and 1, compare it with 1; for row numbers, pass data.iloc[rows] as the data."
        )
    return np.array([*value.levels, False], bool)[value.codes]
