"""The rows that a summary of predictions runs over: the fit's own or new ones, with their weights and groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, PerRow, column_names, is_partitioned
from robustlm.data.groups import Groups, group
from robustlm.data.partitions import PartitionedRows
from robustlm.data.values import Coded, normalise
from robustlm.design.design import Spec
from robustlm.design.matrices import MatrixSpec
from robustlm.design.spec import FormulaSpec
from robustlm.errors import DataError, OptionError, counted, warn
from robustlm.fitting.means import Grouped
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, MemoryRows, Rows, times
from robustlm.results.effects.roles import Roles
from robustlm.results.prediction import Predictor
from robustlm.results.record import Record

ALL = pd.Index(["all"])
UNNAMED = "group"  # the heading of the groups when by= has no name


class Portion(NamedTuple):
    """Some rows of a population: their design and groups, the columns of the data that were asked for, and exposure."""

    rows: Grouped
    table: pd.DataFrame
    exposure: Array | None


class SourcedRows(NamedTuple):
    """Design rows and the table that they came from. The chunks' labels are positions in that table."""

    chunks: Sequence[Chunk]
    frame: Frame


@dataclass(frozen=True)
class Population:
    """The rows of `new`, or without it the training rows."""

    record: Record
    new: object = None
    weights: PerRow = None  # in place of the fit's
    observed: bool = False  # whether new rows must bring their response
    exposure: PerRow = None  # or ... for the fit's own

    @cached_property
    def roles(self) -> Roles:
        columns = None if self.new is None else self._new_columns
        return Roles.of(self.record, columns, self.weights, self.exposure, self.observed)

    @property
    def weighted(self) -> bool:
        return "weights" in self.roles.weights or (self.new is None and "weights" in self.record.facts.extra_columns)

    def portions(self, columns: Sequence[str] = (), by: PerRow = None) -> tuple[Rows, pd.Index]:
        """The portions, and the labels of their groups. A missing label is a group of its own."""
        if is_partitioned(self.new) or (self.new is None and not self.record.design.rows.in_memory):
            return self._partitioned(columns, by)
        sourced = self.in_memory()
        groups = _groups(sourced.frame, by)
        return MemoryRows(_portions(sourced, self.record.spec, columns, groups, self.roles)), groups.labels

    def sizes(self, by: PerRow) -> pd.Series:
        """Σ weight · exposure in each group that has a row in use."""
        portions, labels = self.portions((), by)
        rows, sizes = portions.reduce(lambda portion: (portion.rows.sizes(), portion.rows.total(portion.exposure)))
        return pd.Series(sizes, labels)[rows > 0]

    def in_memory(self) -> SourcedRows:
        if self.new is None:
            rows = self.record.design.rows
            assert isinstance(rows, MemoryRows)
            sourced = SourcedRows(rows.chunks, self.record.design.frame)
        else:
            predictor = Predictor.of(self.record)
            if predictor.effects is not None:  # `within` adds them below
                predictor = replace(predictor, effects=None, null=None)
            sourced = _new(predictor, self._needs_response, self.roles, self.new, 0)
        if not sourced.chunks:
            raise nothing_left()
        if not self.record.spec.absorbed:
            return sourced
        return sourced._replace(chunks=MemoryRows(sourced.chunks).map(self.record.fit.within).chunks)

    def _partitioned(self, columns: Sequence[str], by: PerRow) -> tuple[Rows, pd.Index]:
        record, spec, roles = self.record, self.record.spec, self.roles
        record.without_absorbed("A summary over a Dask DataFrame")
        record.spec.check_partitioned()
        data: Any = getattr(record.design, "source", None) if self.new is None else self.new
        frame = Frame(data._meta)
        keys = _names(frame, by)
        if (keys is None and by is not None) or not all(isinstance(name, str) for name in roles.given):
            raise OptionError("On a Dask DataFrame, by=, weights= and exposure= must name columns. Assign them first.")
        read: Callable[[pd.DataFrame, int], SourcedRows]
        if self.new is None:
            rows = record.design.rows
            assert isinstance(rows, PartitionedRows)
            read, needed = partial(_training, rows.load), list(map(str, rows.data.columns))
        else:
            read = partial(_new, Predictor.of(record), self._needs_response, roles)
            needed = [*spec.formula.response.columns] if self._needs_response and isinstance(spec, FormulaSpec) else []
        needed = list(dict.fromkeys([*needed, *spec.columns, *roles.given, *(keys or ())]))
        for name in needed:
            frame[name]  # names a column that is absent, before any work starts
        data = data[[frame.keys[name] for name in needed if name in frame.keys]]
        labels = ALL
        if keys:
            distinct = PartitionedRows(data, lambda partition, _: [_plain(partition, keys).drop_duplicates()])
            labels = _groups(Frame(pd.concat(distinct.reduce(lambda table: [table]))), keys).labels

        def load(partition: pd.DataFrame, number: int) -> list[Portion]:
            """This runs on the workers, so it must not refer to the record, which holds the whole fit."""
            sourced = read(_plain(partition, needed), number)
            if not sourced.chunks:
                return []
            own = _groups(sourced.frame, keys)
            return _portions(sourced, spec, columns, Groups(labels.get_indexer(own.labels)[own.codes], labels), roles)

        return PartitionedRows(data, load), labels

    @property
    def _new_columns(self) -> tuple[str, ...]:
        if isinstance(self.record.spec, MatrixSpec) and not hasattr(self.new, "columns"):
            return ()
        return column_names(self.new)

    @property
    def _needs_response(self) -> bool:
        """Whether to read the new rows' response. Even a mean needs it for cbind(), whose trials act as weights."""
        spec = self.record.spec
        if isinstance(spec, MatrixSpec) or not spec.trials:
            return self.observed
        return self.observed or set(spec.formula.response.columns) <= set(self._new_columns)


def nothing_left() -> DataError:
    return DataError("None of the rows is complete and has a weight above 0. Fill the missing values.")


def _new(predictor: Predictor, observed: bool, roles: Roles, data: object, number: int) -> SourcedRows:
    """As in a fit, a row of weight 0 is left out before its response is checked."""
    weights = list(roles.read_weights(Frame(data)).values()) if observed else []
    counting = np.all(np.array(weights) != 0, axis=0) if weights else None
    rows = predictor.read(data, observed, counting)
    length = rows.chunk.X.length
    if length:
        _warn_of_missing((rows.frame.length if counting is None else int(counting.sum())) - length)
    labels = np.arange(length) if rows.positions is None else rows.positions
    return SourcedRows(replace(rows.chunk, labels=labels).split() if length else [], rows.frame)


def _warn_of_missing(count: int) -> None:
    if count:
        warn(f"Missing values leave {counted(count, 'row')} out of the means and totals. Fill them, or drop the rows.")


def _training(load: Callable[..., Sequence[Chunk]], data: pd.DataFrame, number: int) -> SourcedRows:
    return SourcedRows(load(data, number), Frame(data))


def _plain(partition: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The columns under their names as text, with positions for an index."""
    frame = Frame(partition)
    return pd.DataFrame({name: frame[name].array for name in names}, pd.RangeIndex(frame.length), copy=False)


def _portions(sourced: SourcedRows, spec: Spec, columns: Sequence[str], groups: Groups, roles: Roles) -> list[Portion]:
    frame, portions = sourced.frame, []
    weights = roles.read_weights(frame)
    if weights:
        used = np.concatenate([chunk.labels for chunk in sourced.chunks])
        _warn_of_missing(int(np.isnan(np.sum(list(weights.values()), axis=0))[used].sum()))
    values = {} if isinstance(spec, MatrixSpec) else {name: normalise(frame[name]).array for name in columns}
    for chunk in sourced.chunks:
        at, length = chunk.labels, chunk.X.length
        at = slice(at[0], at[-1] + 1) if at[-1] - at[0] + 1 == length else at
        if "weights" in weights:
            chunk = replace(chunk, weights=np.nan_to_num(weights["weights"][at]))
        if "freq_weights" in weights:
            chunk = replace(chunk, counts=times(np.nan_to_num(weights["freq_weights"][at]), chunk.counts))
        table = {name: values[name][at] if values else chunk.X.dense[spec.names.index(name)] for name in columns}
        rows = Grouped(chunk, groups.codes[at], len(groups.labels))
        exposure = roles.read_exposure(frame, at, chunk.offset)
        portions.append(Portion(rows, pd.DataFrame(table, range(length), copy=False), exposure))
    return portions


def _names(frame: Frame, by: PerRow) -> list[str] | None:
    """`by` as names of columns. A list of text that is as long as the frame may be labels instead."""
    if isinstance(by, str):
        return [by]
    if not (isinstance(by, list | tuple) and by and all(isinstance(name, str) for name in by)):
        return None
    known = set(by) <= {*frame.names, *frame.index_names}
    return list(dict.fromkeys(by)) if known or len(by) != frame.length else None


def _groups(frame: Frame, by: PerRow) -> Groups:
    if by is None:
        return Groups(np.zeros(frame.length, np.intp), ALL)
    if names := _names(frame, by):
        return group([Coded.of(frame[name]) for name in names], names)
    return group([Coded.of(frame.one_column(by, "by="))], [getattr(by, "name", None) or UNNAMED])
