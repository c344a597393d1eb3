"""Which rows may be dependent: their clusters, a survey's strata, or their order in time."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from robustlm.data.groups import group
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, normalise
from robustlm.errors import DataError, listing, warn
from robustlm.numerics.matrix import Array

CLUSTER_ROLES = ("cluster", "second_cluster")
FEW_UNITS = 3  # most surveys draw two or three units in a stratum
_YEAR_FIRST = re.compile(r"0000(?:[-/. TQWMqwm:]+0{1,2})*Z?")


def read_groupings(selection: Selection, columns: Mapping[str, str]) -> dict[str, list[Array]]:
    if "serial" in columns:
        return {"serial": [_times(selection, columns["serial"])]}
    if "strata" in columns:
        return _survey(selection, columns["strata"], columns.get("cluster"))
    names = [columns[role] for role in CLUSTER_ROLES if role in columns]
    clusters = [pd.factorize(selection.copy_of(name))[0] for name in names]
    for name, codes in zip(names, clusters, strict=True):
        check_clusters(codes.max() + 1, name)
    if len(clusters) == 2 and _look_like_strata(*clusters):
        warn(
            "The two columns of cluster= are read as crossed, but they look like a survey's strata and the units "
            "within them. If they are, give the strata as strata= and the units as cluster=."
        )
    return {"cluster": clusters} if clusters else {}


def check_clusters(count: int, name: str) -> None:
    if count < 2:
        raise DataError(
            f"All rows are in one cluster of {name!r}, and bounds need at least two. Cluster at a finer level."
        )


def _look_like_strata(first: Array, second: Array) -> bool:
    """A stratum has a few units, whose labels either start again in each stratum or are never used twice."""
    fewer, more = sorted([first.max() + 1, second.max() + 1])
    return fewer <= FEW_UNITS or fewer < more == len(pd.unique(first * more + second)) <= FEW_UNITS * fewer


def _survey(selection: Selection, strata_name: str, cluster_name: str | None) -> dict[str, list[Array]]:
    """Each row's unit and stratum, and how many units were drawn in each of those strata.

    As in R's survey package, a unit counts even if the subset, missing values or weights of 0 leave it no row.
    """
    sample = Selection(selection.frame, filter(None, [strata_name, cluster_name]))
    strata, labels = pd.factorize(sample.copy_of(strata_name))
    within = np.arange(sample.length) if cluster_name is None else pd.factorize(sample.copy_of(cluster_name))[0]
    units, keys = pd.factorize(within * len(labels) + strata)
    used = np.searchsorted(sample.positions, selection.positions)
    units, (strata, reached) = pd.factorize(units[used])[0], pd.factorize(strata[used])
    drawn = np.bincount(keys % len(labels))[reached]
    if (drawn == 1).any():
        raise DataError(
            f"There is only one {'cluster' if cluster_name else 'row'} where {strata_name!r} is "
            f"{listing(labels[reached[drawn == 1]].tolist())}, and a stratum needs two to show its variance. Merge it "
            "with a similar stratum. To study part of a sample, pass all of its rows and use subset=."
        )
    groupings = {"strata": [units, strata], "drawn": [drawn]}
    if cluster_name is not None:
        check_clusters(units.max() + 1, cluster_name)
        groupings["cluster"] = [units]
    return groupings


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
