"""Which rows may be dependent: their clusters, or their order in time."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from robustlm.data.groups import group
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, normalise
from robustlm.errors import DataError, listing
from robustlm.numerics.matrix import Array

CLUSTER_ROLES = ("cluster", "second_cluster")
_YEAR_FIRST = re.compile(r"0000(?:[-/. TQWMqwm:]+0{1,2})*Z?")


def read_groupings(selection: Selection, columns: Mapping[str, str]) -> dict[str, list[Array]]:
    if "serial" in columns:
        return {"serial": [_times(selection, columns["serial"])]}
    clusters = [_clusters(selection, columns[role]) for role in CLUSTER_ROLES if role in columns]
    return {"cluster": clusters} if clusters else {}


def _clusters(selection: Selection, name: str) -> Array:
    codes, labels = pd.factorize(selection.copy_of(name))
    if len(labels) < 2:
        raise DataError(
            f"All rows are in one cluster of {name!r}, and bounds need at least two. Cluster at a finer level."
        )
    return codes


def _times(selection: Selection, name: str) -> Array:
    """The dense rank of each row's time."""
    column = selection.copy_of(name)
    coded = Coded.of(column)
    if not getattr(column.dtype, "ordered", False):
        labels = normalise(coded.levels.to_series())
        if labels.dtype.kind not in "iufmM" and not _sorts_as_time(labels):
            raise DataError(
                f"serial= needs times in a known order, but {name!r} holds {listing(labels, 3)}. Convert it to dates "
                "with pandas.to_datetime, to numbers, or to an ordered category."
            )
        coded = replace(coded, ordered=False)
    ranks, times = group([coded], [name])
    if len(times) < 2:
        raise DataError(f"All rows have the same time in {name!r}. Leave serial= out, or give a finer time.")
    return ranks


def _sorts_as_time(labels: pd.Series) -> bool:
    """Whether all are of one form that starts with the year, such as 2024-03-01 or 2024Q1."""
    text = labels.astype(str)
    forms = text.str.replace(r"\d", "0", regex=True).unique()
    return len(forms) == 1 and bool(_YEAR_FIRST.fullmatch(forms[0])) and text.str.match("1[5-9]|2[01]").all()
