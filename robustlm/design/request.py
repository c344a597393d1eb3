"""Per-row values beside the design: weights and clusters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.family import Family
from robustlm.core.matrix import Matrix
from robustlm.core.rows import Chunk
from robustlm.data.frames import Frame
from robustlm.data.selection import Selection
from robustlm.data.values import as_floats
from robustlm.errors import DataError, counted
from robustlm.families import FAMILIES


@dataclass(frozen=True)
class Request:
    """How the user asked for the rows to be read."""

    family: Family = FAMILIES["gaussian"]
    missing: str = "drop"
    weights: Any = None
    freq_weights: Any = None
    cluster: Any = None

    def attach(self, frame: Frame) -> dict[str, str]:
        """The column behind each of weights, freq_weights and cluster. Arrays and Series are added to the frame."""
        columns = {}
        for role in ("weights", "freq_weights", "cluster"):
            given = getattr(self, role)
            if isinstance(given, str):
                columns[role] = given
            elif given is not None:
                if (
                    isinstance(given, list | tuple)
                    and 0 < len(given) < frame.length
                    and all(name in frame.names for name in given)
                ):
                    raise DataError(
                        f"{role}= takes one column, not the list {given!r}. Pass its name alone, or combine them first."
                    )
                columns[role] = f"{role}="
                frame.extra[columns[role]] = one_column(frame.aligned(given, columns[role]), columns[role])
        return columns

    def named_columns(self, frame: Frame) -> frozenset[str]:
        """Columns that '.' should leave out: df.w is one, but 1 / df.w only carries its name."""
        names = set()
        for given in (self.weights, self.freq_weights, self.cluster):
            if isinstance(given, str):
                names.add(given)
            elif (
                isinstance(given, pd.Series) and str(given.name) in frame.keys and given.equals(frame[str(given.name)])
            ):
                names.add(str(given.name))
        return frozenset(names)


def one_column(values: Any, what: str) -> pd.Series:
    if np.ndim(values) == 1:
        return values
    if np.shape(values)[1:] != (1,):
        raise DataError(f"{what} must be one column, but has shape {np.shape(values)}.")
    return values.iloc[:, 0] if isinstance(values, pd.DataFrame) else pd.Series(np.asarray(values)[:, 0])


def drop_unweighted(selection: Selection, columns: dict[str, str]) -> None:
    """Check the weights, and drop the rows whose weight is 0."""
    for role in ("weights", "freq_weights"):
        weights = read_weights(selection, columns, role)
        if weights is None:
            continue
        if count := np.count_nonzero(weights < 0):
            raise DataError(
                f"The {role} {columns[role]!r} are negative in {counted(count, 'row')}. Weights must be 0 or more."
            )
        if role == "freq_weights" and (count := np.count_nonzero(weights % 1)):
            raise DataError(
                f"freq_weights count repeats, but {columns[role]!r} is not whole in "
                f"{counted(count, 'row')}. Use weights= for those."
            )
        if not weights.all():
            selection.unweighted += int(np.count_nonzero(weights == 0))
            selection.keep(weights > 0)


def read_weights(selection: Selection, columns: dict[str, str], role: str) -> Any:
    if role not in columns:
        return None
    try:
        return as_floats(selection.operand(columns[role]))
    except (TypeError, ValueError):
        raise DataError(f"The {role} {columns[role]!r} are not numbers. Convert them with pandas.to_numeric.") from None


def read_clusters(selection: Selection, columns: dict[str, str]) -> Any:
    if "cluster" not in columns:
        return None
    codes, labels = pd.factorize(selection.operand(columns["cluster"]))
    if len(labels) < 2:
        raise DataError(
            f"All rows are in one cluster of {columns['cluster']!r}, and bounds need at least two. "
            "Cluster at a finer level."
        )
    return codes


def check_rows(request: Request, rows: int, dropped: int, unweighted: int, gaps: dict[str, int]) -> None:
    where = ", ".join(f"{count:,} in {name!r}" for name, count in sorted(gaps.items(), key=lambda gap: -gap[1])[:8])
    if dropped and request.missing == "raise":
        raise DataError(
            f"{counted(dropped, 'row')} with missing values ({where}), and missing='raise'. Fill them, "
            "or use missing='drop'."
        )
    if not rows:
        causes = [f"{dropped:,} have missing values ({where})"] * bool(dropped) + [
            f"{unweighted:,} have weight 0"
        ] * bool(unweighted)
        raise DataError(
            f"There are 0 usable rows of {dropped + unweighted:,}, for at least 1 coefficient: "
            f"{' and '.join(causes) or 'the table is empty'}. "
            "Check the columns and any filter."
        )


def complete(chunk: Chunk, selection: Selection, columns: dict[str, str]) -> Chunk:
    """Give a chunk its weights, clusters and row positions."""
    chunk.weights = read_weights(selection, columns, "weights")
    chunk.counts = read_weights(selection, columns, "freq_weights")
    chunk.clusters = read_clusters(selection, columns)
    chunk.labels = np.arange(selection.length) if selection.rows is None else selection.rows
    return chunk


def no_rows(width: int) -> Chunk:
    return Chunk(Matrix(np.zeros((width, 0))), np.zeros(0))
