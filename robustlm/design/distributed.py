"""Training rows from a Dask DataFrame: the same reading as in memory, learned over all partitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array
from robustlm.core.rows import Chunk, Rows
from robustlm.data.frames import Frame, is_partitioned
from robustlm.data.groups import Groups
from robustlm.data.partitions import PartitionedRows
from robustlm.data.selection import Tally
from robustlm.data.values import Coded, Numbers
from robustlm.design.design import Design, labelled
from robustlm.design.reader import Reader, condition, make_reader, read_subset, subset_reader
from robustlm.design.request import WEIGHT_ROLES, Request
from robustlm.design.spec import FormulaSpec, survey
from robustlm.errors import OptionError, listing, require
from robustlm.formula.evaluation import Learner
from robustlm.formula.factors import Factor
from robustlm.formula.levels import Seen

PROBE_ROWS = 50  # enough to learn the factors' types and shapes


@dataclass(frozen=True)
class PartitionedDesign(Design):
    """Row-wise results are lazy Dask collections. `frame` has only the columns that the fit reads."""

    given: Any = None
    source: Any = None  # all columns of the rows in the subset, and any weights

    @property
    def data(self) -> object:
        return self.given

    def row_name(self, label: Any) -> Any:
        return label

    def per_row(self, residuals: Rows, lines: Callable[[Any], Array], columns: Sequence[Any] | None) -> Any:
        assert isinstance(residuals, PartitionedRows)
        index = self.frame._meta.index
        empty = labelled(np.zeros(0 if columns is None else (len(columns), 0)), index, columns)
        return residuals.to_frame(lambda part: labelled(lines(part), part[0].labels, columns), empty)

    def groups(self, columns: Sequence[str]) -> Groups:
        raise OptionError(
            f"Grouping by {listing(columns)} needs all rows in memory, and these are in a Dask DataFrame."
        )

    def used_rows(self) -> pd.DataFrame:
        raise OptionError(
            "augment() and average(by=...) need the training frame in memory, and this fit ran on a Dask DataFrame. "
            "Use predict(ddf), which is lazy, or pass a pandas frame as new."
        )


def from_partitions(text: str, given: Any, request: Request) -> Design:
    if request.cluster is not None or request.serial is not None:
        raise OptionError(
            "cluster= and serial= need all rows in memory, so they do not run on a Dask DataFrame. Aggregate first."
        )
    source, named = _with_weights(given, request)
    source, subset_variables = _in_subset(source, request)
    frame = Frame(source._meta)
    reader = make_reader(text, frame, named)
    if reader.formula.absorbed:
        raise OptionError(
            "Absorbed effects (after '|') need all rows in memory, so they do not run on a Dask DataFrame. "
            "Write factor(g), or fit a sample."
        )
    reader.training_rows(frame)  # names a column that is absent, before any work starts
    data = _pruned(source, reader)
    values = _learn(data, reader)
    tally, repeats, seen = PartitionedRows(data, _whole).reduce(partial(_census, reader))
    request.check(tally)
    spec = FormulaSpec.learn(reader, values, seen, tally.rows, repeats)
    request = replace(request, variables={**request.variables, **subset_variables, **reader.variables})
    return partitioned_design(spec, given, source, request, tally.dropped, tally.unweighted)


def partitioned_design(
    spec: FormulaSpec, given: Any, source: Any, request: Request, dropped: int, unweighted: int
) -> Design:
    data, columns = _pruned(source, spec.reader), spec.reader.extra_columns
    rows = PartitionedRows(data, partial(_chunks, spec))
    return PartitionedDesign(spec, rows, data, None, dropped, unweighted, columns, request, given=given, source=source)


def _pruned(data: Any, reader: Reader) -> Any:
    used = {column for factor in reader.formula.factors for column in factor.columns}
    used.update(reader.extra_columns.values())
    return data[[key for key in data.columns if str(key) in used]]


def _with_weights(data: Any, request: Request) -> tuple[Any, Request]:
    """The frame with any weights as columns, and the request with their names."""
    tokenize, names = require("dask.base", "dask").tokenize, {}
    for role in WEIGHT_ROLES:
        given = names[role] = getattr(request, role)
        if is_partitioned(given) and given.name in data.columns and tokenize(given) == tokenize(data[given.name]):
            names[role] = given.name
        elif is_partitioned(given):
            data, names[role] = data.assign(**{f"{role}=": given}), f"{role}="
        elif given is not None and not isinstance(given, str):
            raise OptionError(f"On a Dask DataFrame, {role}= must be a column name or a Dask Series.")
    return data, replace(request, **names)


def _in_subset(data: Any, request: Request) -> tuple[Any, Mapping[str, Any]]:
    """The rows of `subset=`, and the caller's variables that it uses."""
    if request.subset is None:
        return data, {}
    if is_partitioned(request.subset):
        return data.map_partitions(_masked, request.subset, meta=data._meta), {}
    if not isinstance(request.subset, str):
        raise OptionError("On a Dask DataFrame, subset= must be a condition such as 'age > 40', or a Dask Series.")
    reader = subset_reader(request.subset, Frame(data._meta), request)
    columns = _pruned(data, reader)
    _learn(columns, reader)
    return data[columns.map_partitions(partial(_condition, reader), meta=(None, bool))], reader.variables


def _masked(partition: pd.DataFrame, mask: pd.Series) -> pd.DataFrame:
    return partition[read_subset(Frame(partition), Request(subset=mask))[0]] if len(partition) else partition


def _condition(reader: Reader, partition: pd.DataFrame) -> pd.Series:
    return pd.Series(condition(reader, Frame(partition)), partition.index)


def _learn(data: Any, reader: Reader) -> list[Numbers | Coded]:
    """Learn the transforms over all partitions, and give the factors' values on a few rows."""
    probe = _probe(data, reader)
    values = reader.values(reader.training_rows(Frame(probe)), _PartitionLearner(data, reader)) if len(probe) else []
    _refuse_order_dependence(reader, probe)
    return values


def _whole(partition: pd.DataFrame, number: int) -> list[pd.DataFrame]:
    return [partition]


def _first_complete(reader: Reader, partition: pd.DataFrame) -> list[pd.DataFrame]:
    selection = reader.training_rows(Frame(partition))
    return [partition.take(selection.positions[:PROBE_ROWS])]


def _probe(data: Any, reader: Reader) -> pd.DataFrame:
    """A few complete rows, from the first partition that has some."""
    for number in range(data.npartitions):
        (rows,) = PartitionedRows(data.partitions[number], _whole).reduce(partial(_first_complete, reader))
        if len(rows):
            break
    return rows


def _census(reader: Reader, partition: pd.DataFrame) -> tuple[Tally, float, tuple[Seen | None, ...] | None]:
    selection = reader.training_rows(Frame(partition))
    seen = survey(reader.formula, reader.values(selection)) if selection.length else None
    counts = reader.counts(selection)
    return selection.tally, selection.length if counts is None else counts.sum(), seen


def _chunks(spec: FormulaSpec, partition: pd.DataFrame, number: int) -> list[Chunk]:
    selection = spec.reader.training_rows(Frame(partition))
    values = spec.reader.values(selection) if selection.length else []
    if not selection.length:
        return []
    chunk = spec.training_chunk(selection, values)
    index = partition.index if selection.rows is None else partition.index[selection.rows]
    return replace(chunk, labels=index, number=(number,)).split()


def _needs_whole_column(factor: Factor) -> OptionError:
    return OptionError(
        f"{factor.label!r} needs a whole column at once, so it does not run on a Dask DataFrame. "
        "Compute it as a column "
        "first, or use center, scale, poly, bs or ns, which are learned over all partitions."
    )


def _refuse_order_dependence(reader: Reader, probe: pd.DataFrame) -> None:
    """A lag or a rank would silently restart in each partition. It shows by changing when other rows go."""

    def rows_of(value: Numbers | Coded) -> Any:
        return (
            value.lines().T
            if isinstance(value, Numbers)
            else np.array([str(value.levels[code]) for code in value.codes])
        )

    half = len(probe) // 2
    for factor, states in zip(reader.formula.factors, reader.states, strict=True):
        if factor.column is None and half:
            parts = (probe, probe.iloc[:half], probe.iloc[half:])
            together, *apart = (
                rows_of(reader.evaluator(reader.training_rows(Frame(part)), None)(factor, states)) for part in parts
            )
            joined = np.concatenate(apart)
            if not (
                np.allclose(together, joined, 1e-9, 0, equal_nan=True)
                if together.ndim == 2
                else (together == joined).all()
            ):
                raise _needs_whole_column(factor)


class _Reached(BaseException):
    """Carries a transform's argument out of the expression that it stands in."""


class _Catcher(Learner):
    def source(self, factor: Factor, call: str, values: Array, counts: Any) -> Rows:
        raise _Reached(super().source(factor, call, values, counts))


def _arguments(reader: Reader, position: int, partition: pd.DataFrame, number: int) -> Sequence[Any]:
    """A partition's values of the argument of the factor's first transform that has no state yet."""
    selection = reader.training_rows(Frame(partition))
    try:
        if selection.length:
            reader.evaluator(selection, _Catcher())(reader.formula.factors[position], reader.states[position])
    except _Reached as reached:
        return reached.args[0].chunks
    return []


class _PartitionLearner(Learner):
    def __init__(self, data: Any, reader: Reader) -> None:
        self.data, self.reader = data, reader

    def source(self, factor: Factor, call: str, values: Array, counts: Any) -> Rows:
        position = next(i for i, other in enumerate(self.reader.formula.factors) if other is factor)
        return PartitionedRows(self.data, partial(_arguments, self.reader, position))

    def allow_whole_column(self, factor: Factor) -> None:
        raise _needs_whole_column(factor)
