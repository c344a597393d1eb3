"""DuckDB relations, Ibis tables and polars' lazy frames, whose columns are fetched only when they are needed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_duckdb_relation, is_ibis_table, is_polars_lazyframe

from robustlm.data.series import as_series
from robustlm.errors import DataError, listing
from robustlm.numerics.matrix import Array


def is_query(data: object) -> bool:
    return is_polars_lazyframe(data) or is_duckdb_relation(data) or is_ibis_table(data)


class Query:
    """A lazy table, with the columns that have been fetched so far. Their rows never change, nor change places."""

    def __init__(self, data: Any) -> None:
        with _reported("The query"):
            self._lazy = nw.from_native(data)
            self.columns: list[str] = self._lazy.collect_schema().names()
        self._fetched: pd.DataFrame | None = None

    def __len__(self) -> int:
        if self._fetched is None:
            with _reported("The query"):
                self._fetched = pd.DataFrame(index=range(self._lazy.select(nw.len()).collect().item()))
        return len(self._fetched)

    def __getitem__(self, name: str) -> pd.Series:
        self.fetch([name])
        assert self._fetched is not None
        return self._fetched[name]

    def __reduce__(self) -> tuple[type, tuple[object]]:
        """A connection cannot be pickled, so a pickle holds the fetched columns as a pandas frame."""
        return pd.DataFrame, (self._fetched,)

    def fetch(self, names: Iterable[str]) -> None:
        """Run the query once for those of `names` that are its columns and are not yet here."""
        before, wanted = self._fetched, set(names).intersection(self.columns)
        if not (new := wanted.difference(() if before is None else before.columns)):
            return
        # The earlier columns come again, to tell which row is which.
        names = [name for name in self.columns if name in new or (before is not None and name in before)]
        with _reported(listing(sorted(new))):
            table = self._lazy.select(names).collect().to_native()
        found = pd.DataFrame({name: as_series(table[name]) for name in names}, copy=False)
        if before is not None:
            found = found.take(_matching_rows(before, found, new)).reset_index(drop=True)
        self._fetched = found


def _matching_rows(before: pd.DataFrame, again: pd.DataFrame, new: Iterable[str]) -> Array:
    """Where each earlier row is in another run of the query, which need not give the rows in the same order.

    Rows that agree in all the earlier columns have been treated alike, so it does not matter which of them is which.
    """
    earlier, later = (_fingerprints(table[before.columns]) for table in (before, again))
    if not np.array_equal(np.sort(earlier), np.sort(later)):
        raise DataError(
            f"The query was run again for {listing(sorted(new))}, and gave other rows: its source has changed, or it "
            "draws at random. Collect it into a table in memory, and pass that."
        )
    positions = np.empty(len(before), np.intp)
    positions[earlier.argsort(kind="stable")] = later.argsort(kind="stable")
    return positions


def _fingerprints(table: pd.DataFrame) -> Array:
    return pd.util.hash_pandas_object(table, index=False).to_numpy() if table.size else np.zeros(len(table))


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each engine has errors of its own
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DataError(f"{what} cannot be computed: {cause}. Check the query and its connection.") from error
