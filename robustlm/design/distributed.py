"""Training rows from a Dask DataFrame: the same reading as in memory, learned over all partitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array
from robustlm.core.rows import Chunk, Rows
from robustlm.data.frames import Frame, is_partitioned
from robustlm.data.partitions import PartitionedRows
from robustlm.data.values import Coded, Numbers
from robustlm.design import request as extras
from robustlm.design.design import Design, labelled, make_reader
from robustlm.design.spec import FormulaSpec, Reader, survey
from robustlm.errors import OptionError, require
from robustlm.formula.evaluation import Learner
from robustlm.formula.factors import Factor

PROBE_ROWS = 50  # enough to learn the factors' types and shapes


@dataclass(frozen=True)
class PartitionedDesign(Design):
    """Row-wise results are lazy Dask collections."""

    def row_name(self, label: Any) -> Any:
        return label

    def per_row(self, residuals: Rows, lines: Callable[[Any], Array], columns: Sequence[Any] | None) -> Any:
        assert isinstance(residuals, PartitionedRows)
        index = self.frame._meta.index
        empty = labelled(np.zeros(0 if columns is None else (len(columns), 0)), index, columns)
        return residuals.to_frame(lambda part: labelled(lines(part), part[0].labels, columns), empty)

    def used_rows(self) -> pd.DataFrame:
        raise OptionError(
            "augment() and average(by=...) need the training frame in memory, and this fit ran on a Dask DataFrame. "
            "Use predict(ddf), which is lazy, or pass a pandas frame as new."
        )


def from_partitions(text: Any, data: Any, request: extras.Request) -> Design:
    tokenize = require("dask.base", "dask").tokenize
    for role in ("weights", "freq_weights"):
        given: Any = getattr(request, role)
        if is_partitioned(given) and given.name in data.columns and tokenize(given) == tokenize(data[given.name]):
            request = replace(request, **{role: given.name})
        elif is_partitioned(given):
            data, request = data.assign(**{f"{role}=": given}), replace(request, **{role: f"{role}="})  # type: ignore[arg-type]
        elif given is not None and not isinstance(given, str):
            raise OptionError(f"On a Dask DataFrame, {role}= must be a column name or a Dask Series.")
    frame = Frame(data._meta)
    reader = make_reader(text, frame, request)
    reader.training_rows(frame)  # names a column that is absent, before any work starts
    used = {column for factor in reader.formula.factors for column in factor.slots.values()} | {
        *reader.extra_columns.values()
    }
    data = data[[key for name, key in frame.keys.items() if name in used]]
    probe = _probe(data, reader)
    values = reader.values(reader.training_rows(Frame(probe)), _PartitionLearner(data, reader)) if len(probe) else []
    _refuse_order_dependence(reader, probe)
    (rows, repeats, dropped, unweighted), gaps, seen = PartitionedRows(data, _whole).reduce(partial(_census, reader))
    extras.check_rows(request, rows, dropped, unweighted, gaps)
    spec = FormulaSpec.learn(reader, values, seen, rows, repeats)
    return partitioned_design(spec, data, dropped, unweighted)


def partitioned_design(spec: FormulaSpec, data: Any, dropped: int, unweighted: int) -> Design:
    rows = PartitionedRows(data, partial(_chunks, spec))
    return PartitionedDesign(spec, rows, data, None, dropped, unweighted, spec.reader.extra_columns)


def _whole(partition: pd.DataFrame, number: int) -> list[pd.DataFrame]:
    return [partition]


def _first_complete(reader: Reader, partition: pd.DataFrame) -> list[pd.DataFrame]:
    selection = reader.training_rows(Frame(partition))
    return [partition.take(selection.kept(np.arange(len(partition)))[:PROBE_ROWS])]


def _probe(data: Any, reader: Reader) -> pd.DataFrame:
    """A few complete rows, from the first partition that has some."""
    for number in range(data.npartitions):
        (rows,) = PartitionedRows(data.partitions[number], _whole).reduce(partial(_first_complete, reader))
        if len(rows):
            break
    return rows


def _census(reader: Reader, partition: pd.DataFrame) -> tuple[Any, Counter[str], Any]:
    selection = reader.training_rows(Frame(partition))
    seen = survey(reader.values(selection)) if selection.length else None
    counts = extras.read_weights(selection, reader.extra_columns, "freq_weights")
    repeats = selection.length if counts is None else counts.sum()
    return (selection.length, repeats, selection.dropped, selection.unweighted), Counter(selection.gaps), seen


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
