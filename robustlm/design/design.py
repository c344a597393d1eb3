"""Training rows from a formula and a frame, or from a matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Sample
from robustlm.core.rows import Chunk, MemoryRows, Rows, collect
from robustlm.data.frames import Frame
from robustlm.data.selection import Selection
from robustlm.design import request as extras
from robustlm.design.matrices import MatrixSpec, find_constant, find_gaps, read_matrix
from robustlm.design.response import choose_family, encode_response, response_value
from robustlm.design.spec import FormulaSpec, Reader, survey
from robustlm.errors import FormulaError
from robustlm.formula import scope
from robustlm.formula.evaluation import Learner
from robustlm.formula.terms import parse

Spec = FormulaSpec | MatrixSpec


@dataclass(frozen=True)
class Design:
    """Training rows in memory, with the frame that they came from."""

    spec: Spec
    rows: Rows
    frame: Any
    positions: Array | None  # of the rows used, or None for all
    dropped: int  # for missing values
    unweighted: int  # for a weight of 0
    extra_columns: dict[str, str]

    @property
    def sample(self) -> Sample:
        spec = self.spec
        return Sample(self.rows, spec.family, spec.names, spec.response, spec.dense_at, spec.constant)

    def row_name(self, label: Any) -> Any:
        """The index entry of the row with this `Chunk.labels` entry."""
        return self.frame.index[label]

    def per_row(self, residuals: Rows, lines: Callable[[Any], Array], columns: Sequence[Any] | None) -> Any:
        """Row-wise results under the frame's index: a Series, or a DataFrame if `columns` are given."""
        index = self.frame.index if self.positions is None else self.frame.index[self.positions]
        return labelled(collect(residuals, lines), index, columns)

    def used_rows(self) -> pd.DataFrame:
        data = self.frame.to_pandas()
        return data if self.positions is None else data.take(self.positions)


def labelled(lines: Array, index: Any, columns: Sequence[Any] | None) -> Any:
    return pd.Series(lines, index, copy=False) if columns is None else pd.DataFrame(lines.T, index, columns, copy=False)


def make_reader(text: Any, frame: Frame, request: extras.Request) -> Reader:
    """Parse the formula, and find what its names refer to."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. It comes first, then the data."
        )
    extra_columns, unlisted = request.attach(frame), request.named_columns(frame).union(frame.index_names)
    columns = frame.names + frame.index_names
    formula = parse(text, columns, unlisted)
    variables = scope.caller_variables(formula)
    if variables and (per_row := scope.per_row_variables(formula, variables, frame.length)):
        frame.extra.update({name: frame.aligned(value, repr(name)) for name, value in per_row.items()})
        formula = parse(text, (*columns, *per_row), unlisted.union(per_row))
    variables = scope.bind(formula, variables, frame.names) if formula.names else {}
    return Reader(formula, variables, [{} for _ in formula.factors], extra_columns, request.family)


def from_formula(text: Any, data: Any, request: extras.Request) -> Design:
    frame = Frame(data) if isinstance(text, str) else Frame({})
    reader = make_reader(text, frame, request)
    selection = reader.training_rows(frame)
    _check_rows(request, selection)
    values = reader.values(selection, Learner())
    _check_rows(request, selection)
    counts = extras.read_weights(selection, reader.extra_columns, "freq_weights")
    repeats = selection.length if counts is None else counts.sum()
    spec = FormulaSpec.learn(reader, values, survey(values), selection.length, repeats)
    return _design(spec, spec.training_chunk(selection, values), selection, reader.extra_columns)


def from_matrix(X: Any, y: Any, request: extras.Request) -> Design:
    frame, lines, given = read_matrix(X)
    if given is None and isinstance(y, pd.Series) and len(y) == frame.length:
        frame = Frame(pd.DataFrame(index=y.index))
    response = "y" if getattr(y, "name", None) in (None, "") else str(y.name)
    key = response if response not in frame.names else f"{response} (the response)"
    frame.extra[key] = extras.one_column(frame.aligned(y, "y"), "y")
    extra_columns = request.attach(frame)
    names = given or [f"x{j + 1}" for j in range(len(lines))]
    selection = Selection(frame, dict.fromkeys([key, *extra_columns.values()]))
    selection.drop({name: selection.kept(gap) for name, gap in find_gaps(lines, names).items()})
    extras.drop_unweighted(selection, extra_columns)
    _check_rows(request, selection)
    lines = lines if selection.rows is None else lines.take(selection.rows, axis=1)
    constant = find_constant(lines)
    if given is None and constant is not None:  # as statsmodels names them
        names.insert(int(np.flatnonzero(constant)[0]), "const")
        names.pop()
    value = response_value(selection.value(key), response, request.family)
    family = choose_family(request.family, response, survey([value])[0])
    chunk = extras.complete(Chunk(Matrix(lines), encode_response(value, response, family)), selection, extra_columns)
    return _design(MatrixSpec(names, given is not None, response, family, constant), chunk, selection, extra_columns)


def _check_rows(request: extras.Request, selection: Selection) -> None:
    extras.check_rows(request, selection.length, selection.dropped, selection.unweighted, selection.gaps)


def _design(spec: Spec, chunk: Chunk, selection: Selection, extra_columns: dict[str, str]) -> Design:
    rows = MemoryRows(chunk.split())
    return Design(spec, rows, selection.frame, selection.rows, selection.dropped, selection.unweighted, extra_columns)
