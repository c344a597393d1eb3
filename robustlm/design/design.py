"""Training rows from a formula and a frame, or from a matrix."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, PandasData, PerRow
from robustlm.data.groups import Groups, group
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Numbers
from robustlm.design.absorbed import Absorbed, Informative, end_to_end, informative
from robustlm.design.constant import implied_constant
from robustlm.design.dependence import read_groupings
from robustlm.design.matrices import MatrixSpec, find_constant, find_missing, read_matrix
from robustlm.design.reader import Reader, Values, make_reader, read_subset, taken
from robustlm.design.request import Request, drop_unweighted, warn_of_missing
from robustlm.design.response import choose_family, encode_response, response_value, trials
from robustlm.design.spec import FormulaSpec, absorbed_columns, survey, weigh
from robustlm.design.terms import terms_of
from robustlm.errors import DataError, OptionError
from robustlm.families.links import LOG
from robustlm.formula.evaluation import Learner
from robustlm.formula.levels import LevelsSeen
from robustlm.formula.terms import Formula, term_label
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, MemoryRows, Rows, collect, times
from robustlm.problems.plain import Sample

type Spec = FormulaSpec | MatrixSpec

# Rows of successes and failures are the independent units. With fewer than this many beyond the coefficients, they
# cannot tell their own variance, and the single trials are taken to be independent.
SPARE_ROWS = 10


@dataclass(frozen=True)
class Design:
    """Training rows in memory, with the frame that they came from."""

    spec: Spec
    rows: Rows
    frame: Any  # a Frame, or over partitions a Dask DataFrame
    positions: Array | None  # of the rows used, or None for all
    dropped: int  # for missing values
    unweighted: int  # for a weight of 0
    extra_columns: dict[str, str]
    request: Request
    groupings: dict[str, list[Array]] = field(default_factory=dict)  # from `read_groupings`
    singletons: int = 0  # rows dropped for being alone in an absorbed group
    zero_groups: int = 0  # rows dropped since their absorbed group's responses are all 0
    rows_of_trials: int | None = None  # with repeats, where each row holds several trials

    @property
    def data(self) -> object:
        """The table as it was given."""
        return self.frame.data

    @property
    def absorbed(self) -> Sequence[Absorbed]:
        return self.spec.absorbed

    @cached_property
    def constant(self) -> Array | None:
        constant = self.spec.constant
        return implied_constant(self.rows) if constant is None and not self.absorbed else constant

    @property
    def sample(self) -> Sample:
        spec, spare = self.spec, (self.rows_of_trials or 0) - len(self.spec.names)
        return Sample(
            self.rows,
            spec.family,
            spec.names,
            spec.response,
            spec.dense_at,
            self.constant,
            groupings=self.groupings,
            absorbed=[len(each.levels) for each in spec.absorbed],
            factors=spec.factors,
            read=lambda table: spec.new_rows(table).chunk,
            terms=terms_of(spec),
            rows_of_trials=self.rows_of_trials if spare >= SPARE_ROWS else None,
        )

    def row_name(self, label: Hashable) -> Hashable:
        """The index entry of the row with this `Chunk.labels` entry."""
        return self.frame.index[label]

    def per_row(self, residuals: Rows, lines: Callable[[Any], Array], columns: Sequence[Hashable] | None) -> PandasData:
        """Row-wise results under the frame's index: a Series, or a DataFrame if `columns` are given."""
        index = self.frame.index if self.positions is None else self.frame.index[self.positions]
        return labelled(collect(residuals, lines), index, columns)

    def used_rows(self) -> pd.DataFrame:
        data = self.frame.to_pandas()
        return data if self.positions is None else data.take(self.positions)


def labelled(lines: Array, index: pd.Index, columns: Sequence[Hashable] | None) -> PandasData:
    return pd.Series(lines, index, copy=False) if columns is None else pd.DataFrame(lines.T, index, columns, copy=False)


def from_formula(text: str, data: object, request: Request) -> Design:
    frame = Frame(data if isinstance(text, str) else {}).snapshot()
    reader = make_reader(text, frame, request)
    formula, (subset, subset_variables) = reader.formula, read_subset(frame, request)
    selection = reader.training_rows(frame, subset)
    request.check(selection.tally)
    values = reader.learn(selection, Learner())
    request.check(selection.tally)
    groups, singletons, zero_groups = _absorbed_groups(formula, values), 0, 0
    if groups:
        kept, singletons, zero_groups = _informative(reader, selection, values[0], groups)
        if singletons or zero_groups:
            values = taken(values, selection.keep(kept))
            groups = _absorbed_groups(formula, values)
    repeats = reader.repeats(selection, values[0])
    absorbed = [Absorbed(term_label(term), each.labels) for term, each in zip(formula.absorbed, groups, strict=True)]
    spec = FormulaSpec.learn(reader, values, survey(formula, values), selection.length, repeats.trials, absorbed)
    chunk = spec.training_rows(selection, values)
    chunk.groups = end_to_end(absorbed, [each.codes for each in groups])
    per_row = {name: copy.copy(frame[name]) for name in frame.extra.keys() - reader.extra_columns.values()}
    return _design(
        spec,
        chunk,
        selection,
        reader.extra_columns,
        request.remembering({**subset_variables, **reader.variables, **per_row}),
        singletons=singletons,
        zero_groups=zero_groups,
        rows_of_trials=repeats.rows if spec.trials else None,
    )


def _absorbed_groups(formula: Formula, values: Values) -> list[Groups]:
    terms = zip(formula.absorbed, absorbed_columns(formula, values), strict=True)
    return [group(columns, [factor.label for factor in term]) for term, columns in terms]


def _informative(reader: Reader, selection: Selection, response: Numbers | Coded, groups: list[Groups]) -> Informative:
    positive = response.columns()[0] != 0 if reader.family.link is LOG and isinstance(response, Numbers) else None
    found = informative([each.codes for each in groups], times(reader.counts(selection), trials(response)), positive)
    if not found.rows.any():
        raise DataError(
            f"The effects absorbed in {reader.formula.text!r} leave no row: {found.singletons:,} are alone in a group"
            + (f", and {found.zero_groups:,} are in groups whose responses are all 0" if found.zero_groups else "")
            + ". Absorb coarser factors. (What follows '|' is absorbed; instruments are not offered.)"
        )
    return found


def from_matrix(X: object, y: PerRow, request: Request) -> Design:
    if isinstance(request.subset, str):
        raise OptionError("fit_matrix has no formula, so subset= must be a mask, such as X[:, 1] > 0.")
    frame, lines, given = read_matrix(X)
    if given is None and isinstance(y, pd.Series) and len(y) == frame.length:
        frame = Frame(pd.DataFrame(index=y.index))
    response = "y" if getattr(y, "name", None) in (None, "") else str(y.name)
    key = response if response not in frame.names else f"{response} (the response)"
    frame.snapshot().extra[key] = frame.one_column(y, "y")
    extra_columns = request.attach(frame)
    names = given or [f"x{j + 1}" for j in range(len(lines))]
    selection = Selection(frame, [key, *extra_columns.values()], (), read_subset(frame, request)[0])
    drop_unweighted(selection, extra_columns)
    lines = lines if selection.rows is None else lines.take(selection.rows, axis=1)
    remaining = selection.drop(find_missing(lines, names))
    request.check(selection.tally)
    lines = lines if remaining is None else lines.take(remaining, axis=1)
    constant = find_constant(lines)
    if given is None and constant is not None:  # as statsmodels names them
        names.insert(int(np.flatnonzero(constant)[0]), "const")
        names.pop()
    value = response_value(selection.value(key), response, request.family)
    family = choose_family(request.family, response, LevelsSeen.of(value) if isinstance(value, Coded) else None)
    chunk = weigh(Chunk(Matrix(lines), encode_response(value, response, family)), selection, extra_columns)
    spec = MatrixSpec(names, given is not None, response, family, constant)
    return _design(spec, chunk, selection, extra_columns, request.remembering({}))


def _design(
    spec: Spec, chunk: Chunk, selection: Selection, extra_columns: dict[str, str], request: Request, **more: Any
) -> Design:
    groupings = read_groupings(selection, extra_columns)
    warn_of_missing(selection.tally)
    chunk.clusters = groupings.get("cluster", [None])[0]
    rows, counted = MemoryRows(chunk.split()), (selection.dropped, selection.unweighted)
    return Design(spec, rows, selection.frame, selection.rows, *counted, extra_columns, request, groupings, **more)
