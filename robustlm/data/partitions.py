"""A Dask DataFrame as a source of chunks. Every pass reads the partitions again and returns only summaries."""

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from robustlm.data.frames import PandasData
from robustlm.errors import require
from robustlm.numerics import threads
from robustlm.numerics.rows import add_all, through, through_both

FAN_IN = 8  # summaries that one task merges

type DaskFrame = Any  # Dask is optional, and has no types to import
type Change = Callable[[Any], Any]  # on a chunk, or on what an earlier step made of it
type Load = Callable[[pd.DataFrame, int], Sequence[Any]]  # a partition and its number -> its chunks


@dataclass(frozen=True)
class PartitionedRows:
    data: DaskFrame
    load: Load
    changes: tuple[Change, ...] = ()
    in_memory: bool = False
    whole: DaskFrame = None  # the frame whose columns `data` takes, or whose rows it shuffles, for `to_frame`

    def map(self, change: Change) -> PartitionedRows:
        return replace(self, changes=(*self.changes, change))

    def paired(self, other: PartitionedRows) -> PartitionedRows:
        return replace(self, changes=(partial(through_both, self.changes, other.changes),))

    def reduce(self, summarise: Change) -> Any:
        task = _delayed(partial(_summarise, self.load, (*self.changes, summarise)))
        # Dask merges Parquet files when few columns are read. That would number the chunks unlike `to_frame`.
        with require("dask", "dask").config.set({} if self.data is self.whole else {"optimization.tune.active": False}):
            tasks = [task(partition, number) for number, partition in enumerate(self.data.to_delayed())]
        merge = _delayed(add_all)
        # The tree is fixed, so the sums do not depend on which worker ran what, or on one being lost.
        while len(tasks) > 1:
            tasks = [merge(tasks[start : start + FAN_IN]) for start in range(0, len(tasks), FAN_IN)]
        return _compute(tasks[0])

    def to_frame(self, tabulate: Callable[[Any], PandasData], empty: PandasData) -> DaskFrame:
        """A lazy frame of what `tabulate` makes of the chunks.

        It is mapped from `whole`, so Dask matches the two partition by partition. It would otherwise match them by
        index, and files each count their rows from 0.
        """
        work = _Tabulation(self.load, (*self.changes, tabulate), empty)
        return self.whole.map_partitions(work, meta=empty, enforce_metadata=False)


def shuffled(data: DaskFrame, column: Hashable, partitions: int) -> DaskFrame:
    """The rows, with all that share a value of `column` in one partition. Dask keeps them, so they move only once."""
    return data.shuffle(column, npartitions=partitions).map_partitions(_in_fixed_order, meta=data._meta).persist()


def _in_fixed_order(partition: pd.DataFrame) -> pd.DataFrame:
    """Shuffled rows arrive in any order, and the same call must give the same answer."""
    return partition.take(pd.util.hash_pandas_object(partition).to_numpy().argsort())


class _Tabulation:
    def __init__(self, load: Load, changes: Sequence[Change], empty: PandasData) -> None:
        self.load, self.changes, self.empty, self.token = load, changes, empty, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, partition: pd.DataFrame, partition_info: Mapping[str, int]) -> PandasData:
        # Merged files repeat their row numbers. Only a result for every row, dropped or not, can be matched to those.
        merged = not partition.index.is_unique and partition.index.names == [None]
        chunks = self.load(partition.reset_index(drop=True) if merged else partition, partition_info["number"])
        table = pd.concat([through(self.changes, chunk) for chunk in chunks] or [self.empty])
        return table.reindex(range(len(partition))).set_axis(partition.index) if merged else table


def _delayed(function: Callable[..., object]) -> Any:
    return require("dask", "dask").delayed(function, name=f"robustlm-{uuid.uuid4().hex}", traverse=False)


def _summarise(load: Load, changes: Sequence[Change], partition: pd.DataFrame, number: int) -> object:
    return add_all(through(changes, chunk) for chunk in load(partition, number))


def _compute(task: Any) -> Any:
    """Run on whichever scheduler the user has set up. A terminal shows a bar after a second."""
    options = {"desc": "robustlm pass", "delay": 1, "leave": False, "disable": None}
    bar = require("tqdm.dask", "dask").TqdmCallback(tqdm_class=require("tqdm", "dask").tqdm, **options)
    with threads.borrow_cores(), bar:
        return task.compute()
