"""A Dask DataFrame as a source of chunks. Every pass reads the partitions again and returns only summaries."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeAlias

import pandas as pd

from robustlm.core import threads
from robustlm.core.rows import add
from robustlm.errors import require

FAN_IN = 8  # summaries that one task merges

DaskFrame: TypeAlias = Any  # Dask is optional, and has no types to import
Load = Callable[[pd.DataFrame, int], Sequence[Any]]  # a partition and its number -> its chunks


@dataclass(frozen=True)
class PartitionedRows:
    data: DaskFrame
    load: Load
    changes: tuple[Callable[[Any], Any], ...] = ()
    in_memory: bool = False

    def map(self, change: Callable[[Any], Any]) -> PartitionedRows:
        return replace(self, changes=(*self.changes, change))

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        tasks = self._tasks(partial(_summarise, self.load, (*self.changes, summarise)))
        merge = _delayed(_merge)
        # The tree is fixed, so the sums do not depend on which worker ran what, or on one being lost.
        while len(tasks) > 1:
            tasks = [merge(*tasks[start : start + FAN_IN]) for start in range(0, len(tasks), FAN_IN)]
        return _compute(tasks[0])

    def to_frame(self, tabulate: Callable[[Any], Any], empty: Any) -> Any:
        """A lazy frame of the pandas objects that `tabulate` makes of the chunks."""
        tasks = self._tasks(partial(_tabulate, self.load, (*self.changes, tabulate), empty))
        return require("dask.dataframe", "dask").from_delayed(tasks, meta=empty, verify_meta=False)

    def _tasks(self, work: Callable[[pd.DataFrame, int], Any]) -> list[Any]:
        task = _delayed(work)
        return [task(partition, number) for number, partition in enumerate(self.data.to_delayed())]


def _delayed(function: Any) -> Any:
    return require("dask", "dask").delayed(function, name=f"robustlm-{uuid.uuid4().hex}", traverse=False)


def _through(changes: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    return reduce(lambda value, change: change(value), changes, item)


def _summarise(load: Load, changes: Sequence[Callable[[Any], Any]], partition: pd.DataFrame, number: int) -> Any:
    return reduce(add, (_through(changes, chunk) for chunk in load(partition, number)), None)


def _merge(*summaries: Any) -> Any:
    return reduce(add, summaries, None)


def _tabulate(
    load: Load, changes: Sequence[Callable[[Any], Any]], empty: Any, partition: pd.DataFrame, number: int
) -> Any:
    return pd.concat([_through(changes, chunk) for chunk in load(partition, number)] or [empty])


def _compute(task: Any) -> Any:
    """Run on whichever scheduler the user has set up. A bar appears after a second, where someone can see it."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    client = getattr(require("dask.base", "dask").get_scheduler(), "__self__", None)
    with require("tqdm", "dask").tqdm(
        desc="robustlm pass", unit=" tasks", delay=1, leave=False, disable=not watched
    ) as bar:
        if hasattr(client, "compute"):
            return _compute_on_cluster(client, task, bar)

        def advance(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            bar.total = sum(len(state[stage]) for stage in ("ready", "waiting", "running", "finished"))
            bar.update()

        with threads.borrow_cores(), require("dask.callbacks", "dask").Callback(posttask=advance):
            return task.compute()


def _compute_on_cluster(client: Any, task: Any, bar: Any) -> Any:
    future = client.compute(task)
    bar.bar_format = "{desc}: {elapsed}{postfix}"
    while not (bar.disable or future.done()):
        try:
            require("distributed", "dask").wait(future, timeout=0.5)
        except TimeoutError:
            bar.set_postfix_str(f"{sum(map(len, client.processing().values()))} tasks running", refresh=False)
            bar.update()
    return future.result()
