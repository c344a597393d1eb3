"""Training rows from a Dask DataFrame: the same reading as in memory, learned over all partitions."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, is_partitioned
from robustlm.data.partitions import DaskFrame, PartitionedRows, shuffled
from robustlm.data.selection import Selection, Tally
from robustlm.data.types import ColumnType
from robustlm.design.dependence import check_clusters
from robustlm.design.design import Design, labelled
from robustlm.design.reader import Reader, Repeats, Values, condition, make_reader, read_subset, subset_reader
from robustlm.design.request import WEIGHT_ROLES, Request, warn_of_missing
from robustlm.design.spec import FormulaSpec, survey
from robustlm.errors import OptionError, require
from robustlm.formula.evaluation import Learner
from robustlm.formula.expressions import Node
from robustlm.formula.factors import Factor
from robustlm.formula.levels import LevelsSeen, in_order
from robustlm.formula.limits import not_on_dask
from robustlm.formula.rowwise import is_trusted
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, Rows

PROBE_ROWS = 50  # enough to learn the factors' types and shapes
SHUFFLED_ROWS = 2**18  # in a partition. Fewer would make more tasks, and more would not fit in the cache


@dataclass(frozen=True)
class PartitionedDesign(Design):
    """Row-wise results are lazy Dask collections. `frame` has only the columns that the fit reads."""

    given: DaskFrame = None
    source: DaskFrame = None  # all columns of the rows in the subset, and any weights and clusters

    @property
    def data(self) -> object:
        return self.given

    def row_name(self, label: Hashable) -> Hashable:
        return label

    def per_row(self, residuals: Rows, lines: Callable[[Any], Array], columns: Sequence[Hashable] | None) -> DaskFrame:
        assert isinstance(residuals, PartitionedRows)
        index = self.frame._meta.index
        empty = labelled(np.zeros(0 if columns is None else (len(columns), 0)), index, columns)
        return residuals.to_frame(lambda part: labelled(lines(part), part[0].labels, columns), empty)

    def used_rows(self) -> pd.DataFrame:
        raise OptionError(
            "augment() needs the training frame in memory, and this fit ran on a Dask DataFrame. "
            "Use predict(ddf), which is lazy, or pass a pandas frame as new."
        )


def from_partitions(text: str, given: DaskFrame, request: Request) -> Design:
    if isinstance(request.cluster, list | tuple) and len(request.cluster) == 1:
        request = replace(request, cluster=request.cluster[0])
    if isinstance(request.cluster, list | tuple) or request.serial is not None or request.strata is not None:
        raise OptionError(
            "Two-way clusters, serial= and strata= need all rows in memory, so they do not run on a Dask DataFrame. "
            "Give one column as cluster=, or aggregate first."
        )
    source, named = _with_columns(given, request)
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
    tally, repeats, seen = PartitionedRows(data, _whole).reduce(partial(_count_rows, reader))
    request.check(tally)
    warn_of_missing(tally)
    spec = FormulaSpec.learn(reader, values, seen, tally.rows, repeats.trials)
    request = replace(request, variables={**request.variables, **subset_variables, **reader.variables})
    counts = {
        "dropped": tally.dropped,
        "unweighted": tally.unweighted,
        "rows_of_trials": repeats.rows if spec.trials else None,
    }
    return partitioned_design(spec, given, source, request, **counts)


def partitioned_design(
    spec: FormulaSpec, given: DaskFrame, source: DaskFrame, request: Request, **counts: Any
) -> Design:
    data, columns = _pruned(source, spec.reader), spec.reader.extra_columns
    if "cluster" in columns:
        rows = _by_cluster(spec, data, source)
    else:
        merges_files = source.optimize(fuse=False).npartitions != source.npartitions
        rows = PartitionedRows(source if merges_files else data, partial(_chunks, spec, {}), whole=source)
    return PartitionedDesign(
        spec, rows, data, None, extra_columns=columns, request=request, given=given, source=source, **counts
    )


def _by_cluster(spec: FormulaSpec, data: DaskFrame, source: DaskFrame) -> PartitionedRows:
    """Passes read shuffled partitions, each of them one chunk of whole clusters. Results for each row read `source`."""
    name = spec.reader.extra_columns["cluster"]
    data = shuffled(data, Frame(data._meta).keys.get(name, name), len(data) // SHUFFLED_ROWS + 1)
    counts = PartitionedRows(data, partial(_chunks, spec, {})).reduce(_count_clusters)
    check_clusters(counts.total(), name)
    firsts = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
    return PartitionedRows(data, partial(_chunks, spec, firsts), whole=source)


def _count_clusters(chunk: Chunk) -> Counter[int]:
    return Counter({chunk.number[0]: int(chunk.clusters.max()) + 1})


def _pruned(data: DaskFrame, reader: Reader) -> DaskFrame:
    used = {*reader.formula.columns, *reader.extra_columns.values()}
    return data[[key for key in data.columns if str(key) in used]]


def _with_columns(data: DaskFrame, request: Request) -> tuple[DaskFrame, Request]:
    """The frame with any weights and clusters as columns, and the request with their names."""
    tokenize, names = require("dask.base", "dask").tokenize, {}
    for role in (*WEIGHT_ROLES, "cluster"):
        given = names[role] = getattr(request, role)
        if is_partitioned(given) and given.name in data.columns and tokenize(given) == tokenize(data[given.name]):
            names[role] = given.name
        elif is_partitioned(given):
            data, names[role] = data.assign(**{f"{role}=": given}), f"{role}="
        elif given is not None and not isinstance(given, str):
            raise OptionError(f"On a Dask DataFrame, {role}= must be a column name or a Dask Series.")
    return data, replace(request, **names)


def _in_subset(data: DaskFrame, request: Request) -> tuple[DaskFrame, Mapping[str, object]]:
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
    _check_rows(reader, reader.training_rows(Frame(partition)))
    return pd.Series(condition(reader, Frame(partition)), partition.index)


def _learn(data: DaskFrame, reader: Reader) -> Values:
    """Learn the transforms over all partitions, and give the factors' values on a few rows."""
    for factor in reader.formula.factors:
        if factor.lagged:
            raise not_on_dask(factor.label)
    probe = reader.training_rows(Frame(_probe(data, reader)))
    learner = _PartitionLearner(data, reader)
    values = [reader.evaluator(i, probe, learner).result() for i in range(len(reader.memories))] if probe.length else []
    _check_rows(reader, probe)
    return values


def _check_rows(reader: Reader, selection: Selection) -> None:
    """A rank would silently restart in each partition."""
    for position, needs_other_rows in reader.checks(selection).items():
        if selection.length and needs_other_rows:
            raise not_on_dask(reader.formula.factors[position].label)


def _whole(partition: pd.DataFrame, number: int) -> list[pd.DataFrame]:
    return [partition]


def _first_complete(reader: Reader, partition: pd.DataFrame) -> list[pd.DataFrame]:
    return [partition.take(reader.training_rows(Frame(partition)).positions[:PROBE_ROWS])]


def _probe(data: DaskFrame, reader: Reader) -> pd.DataFrame:
    """A few complete rows from each partition, or only from the first that has some if no term needs checking."""
    trusted = all(is_trusted(factor, reader.variables) for factor in reader.formula.factors)
    for part in map(data.partitions.__getitem__, range(data.npartitions)) if trusted else [data]:
        found = PartitionedRows(part, _whole).reduce(partial(_first_complete, reader))
        if any(map(len, found)):
            break
    return require("dask.dataframe.dispatch", "dask").concat([rows for rows in found if len(rows)] or found)


def _count_rows(
    reader: Reader, partition: pd.DataFrame
) -> tuple[Tally, Repeats | None, tuple[LevelsSeen | None, ...] | None]:
    selection = reader.training_rows(Frame(partition))
    _check_rows(reader, selection)
    if not selection.length:
        return selection.tally, None, None
    values = reader.values(selection)
    return selection.tally, reader.repeats(selection, values[0]), survey(reader.formula, values)


def _chunks(spec: FormulaSpec, firsts: Mapping[int, int], partition: pd.DataFrame, number: int) -> list[Chunk]:
    """`firsts` has the code of each partition's first cluster."""
    selection = spec.reader.training_rows(Frame(partition))
    values = spec.reader.values(selection) if selection.length else []
    if not selection.length:
        return []
    index = partition.index if selection.rows is None else partition.index[selection.rows]
    chunk = replace(spec.training_rows(selection, values), labels=index, number=(number,))
    if (name := spec.reader.extra_columns.get("cluster")) is None:
        return chunk.split()
    return [replace(chunk, clusters=firsts.get(number, 0) + pd.factorize(selection.copy_of(name))[0])]


def _training_values(reader: Reader, position: int, node: Node, partition: pd.DataFrame, number: int) -> list[object]:
    selection = reader.training_rows(Frame(partition))
    with np.errstate(all="ignore"):
        evaluator = reader.evaluator(position, selection, counts=reader.counts(selection))
        return [evaluator.training_values(node)] if selection.length else []


def _types(name: str, partition: pd.DataFrame) -> list[ColumnType]:
    return [ColumnType.of(Frame(partition)[name])] if len(partition) else []


class _PartitionLearner(Learner):
    def __init__(self, data: DaskFrame, reader: Reader) -> None:
        self.data, self.reader = data, reader

    def source(self, factor: Factor, node: Node, at_hand: object) -> Rows:
        position = next(i for i, other in enumerate(self.reader.formula.factors) if other is factor)
        return PartitionedRows(self.data, partial(_training_values, self.reader, position, node))

    def column_type(self, name: str, at_hand: ColumnType) -> ColumnType:
        """Each partition may have categories of its own. If they differ, all are taken, in sorted order."""
        if at_hand.kind != "categories":
            return at_hand
        first, *others = dict.fromkeys(PartitionedRows(self.data, _whole).reduce(partial(_types, name)))
        levels = dict.fromkeys(level for each in (first, *others) for level in each.levels)
        return first._replace(levels=tuple(in_order(list(levels))), ordered=False) if others else first

    def need_whole_column(self, factor: Factor) -> None:
        raise not_on_dask(factor.label)
