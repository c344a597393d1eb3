"""How the user asked for the rows to be read: weights, clusters, strata, times and a subset."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, PerRow
from robustlm.data.selection import Selection, Tally
from robustlm.data.values import Coded, as_floats, normalise
from robustlm.design.dependence import CLUSTER_ROLES
from robustlm.errors import DataError, OptionError, check_choice, counted, warn
from robustlm.families import FAMILIES
from robustlm.families.base import Family
from robustlm.formula.levels import LevelsSeen, examples
from robustlm.numerics.matrix import Array

MANY_MISSING = 0.2  # the share of incomplete rows above which a fit warns
WEIGHT_ROLES = ("weights", "freq_weights")
ROLES = (*WEIGHT_ROLES, *CLUSTER_ROLES, "serial", "strata")
PER_ROW_OPTIONS = (*WEIGHT_ROLES, "cluster", "serial", "strata", "subset")


@dataclass(frozen=True)
class Request:
    """Each per-row option is a column's name (for `subset`, an expression), or a value for each row."""

    family: Family = FAMILIES["gaussian"]
    missing: str = "drop"
    weights: PerRow = None
    freq_weights: PerRow = None
    cluster: PerRow = None
    serial: PerRow = None
    subset: PerRow = None
    strata: PerRow = None
    variables: Mapping[str, object] = field(default_factory=dict)  # found by an earlier fit; they hide the caller's

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("drop", "raise"))
        if self.serial is not None and self.cluster is not None:
            raise OptionError(
                "serial= and cluster= cannot be combined. serial= already lets all rows of one time, and of "
                "nearby times, be dependent; for two-way clusters use cluster=[unit, time]."
            )
        if self.strata is not None and self.serial is not None:
            raise OptionError("strata= and serial= cannot be combined. Give the units that were drawn as cluster=.")
        if self.strata is not None and self.cluster is None and self.freq_weights is not None:
            raise OptionError(
                "With strata= and no cluster=, each row is one unit that was drawn, so freq_weights= cannot repeat it. "
                "Give a survey's weights as weights=."
            )

    def remembering(self, variables: Mapping[str, object]) -> Request:
        """A copy that the caller's later edits do not reach."""
        given = {name: copy.copy(value) for name in PER_ROW_OPTIONS if (value := getattr(self, name)) is not None}
        return replace(self, variables={**self.variables, **variables}, **given) if given or variables else self

    def _by_role(self, frame: Frame) -> dict[str, PerRow]:
        clusters = [] if self.cluster is None else _several(self.cluster, frame)
        if len(clusters) > len(CLUSTER_ROLES):
            raise OptionError(
                f"cluster= takes one or two columns, not {len(clusters)}. Of nested groups, give only the widest."
            )
        if self.strata is not None and len(clusters) > 1:
            raise OptionError("With strata=, cluster= takes one column. Give only the units of the first stage.")
        given = {role: getattr(self, role) for role in ROLES if role not in CLUSTER_ROLES}
        given = {role: value for role, value in given.items() if value is not None}
        for role, value in given.items():
            given[role], *others = _several(value, frame)
            if others:
                raise DataError(f"{role}= takes one column, not {1 + len(others)}. Combine them first.")
        return given | dict(zip(CLUSTER_ROLES, clusters, strict=False))

    def attach(self, frame: Frame) -> dict[str, str]:
        """The column behind each role. Arrays and Series are added to the frame."""
        columns = {}
        for role, given in self._by_role(frame).items():
            columns[role] = given if isinstance(given, str) else f"{role}="
            if not isinstance(given, str):
                frame.extra[f"{role}="] = frame.one_column(given, f"{role.removeprefix('second_')}=")
        return columns

    def named_columns(self, frame: Frame) -> frozenset[str]:
        """Columns that '.' should leave out: df.w is one, but 1 / df.w only carries its name."""
        names = set()
        for given in self._by_role(frame).values():
            if isinstance(given, str):
                names.add(given)
            elif isinstance(given, pd.Series) and (name := str(given.name)) in frame.keys and given.equals(frame[name]):
                names.add(name)
        return frozenset(names)

    def check(self, tally: Tally) -> None:
        """Raise if rows are missing and may not be, or if none is left."""
        where = _where_missing(tally)
        if tally.dropped and self.missing == "raise":
            raise DataError(
                f"{counted(tally.dropped, 'row')} with missing values ({where}), and missing='raise'. Fill them, "
                "or use missing='drop'."
            )
        if not tally.rows:
            causes = [f"{tally.dropped:,} have missing values ({where})"] if tally.dropped else []
            if tally.unweighted:
                causes.append(f"{tally.unweighted:,} have weight 0 or no trials")
            empty = "the table is empty" if self.subset is None else "subset= keeps none"
            raise DataError(
                f"There are 0 usable rows of {tally.dropped + tally.unweighted:,}, for at least 1 coefficient: "
                f"{' and '.join(causes) or empty}. Check the columns and any filter."
            )


def is_unnamed(column: str) -> bool:
    """Whether the user gave values in place of a column's name. Such a column is labelled like 'weights='."""
    return column.endswith("=")


def _where_missing(tally: Tally) -> str:
    return ", ".join(f"{count:,} in {name!r}" for name, count in tally.gaps.most_common(8))


def warn_of_missing(tally: Tally) -> None:
    """The complete rows may be unlike the others, which matters when many are lost."""
    if tally.dropped > MANY_MISSING * (rows := tally.rows + tally.dropped):
        warn(
            f"{tally.dropped:,} of {rows:,} rows are dropped for missing values ({_where_missing(tally)}), so the fit "
            "describes only the others. To keep them, fill a predictor and mark its gaps, as in "
            "'x.fillna(0) + is.na(x)'; to accept the loss, drop them before the fit."
        )


def _several(given: PerRow, frame: Frame) -> list[PerRow]:
    """The columns in an option: a list may hold names or whole columns, or be one column of labels."""
    if isinstance(given, pd.DataFrame) and given.shape[1]:
        return [column for _, column in given.items()]
    if isinstance(given, np.ndarray) and given.ndim == 2 and len(given) == frame.length and given.size:
        return list(given.T)
    if isinstance(given, list | tuple) and 0 < len(given) != frame.length:
        if all(isinstance(item, str) for item in given) and (len(given) <= 2 or given[0] in frame.names):
            return list(dict.fromkeys(given))
        if all(isinstance(item, str) or np.ndim(item) for item in given) and any(map(np.ndim, given)):
            return list(given)
    return [given]


def as_amounts(column: pd.Series, role: str) -> Array:
    """Weights or exposures as floats, with NaN where they are missing. `role` is the option that gave them."""
    what = f"{role}=" if column.name is None or is_unnamed(str(column.name)) else f"{role}={column.name!r}"
    try:
        amounts = as_floats(normalise(column))
    except TypeError, ValueError:
        raise DataError(
            f"The values of {what} are not numbers, but {examples(LevelsSeen.of(Coded.of(column)))}. "
            "Convert them with pandas.to_numeric."
        ) from None
    for fault, rows in {"negative": amounts < 0, "infinite": np.isinf(amounts)}.items():
        if count := np.count_nonzero(rows):
            raise DataError(f"The values of {what} are {fault} in {counted(count, 'row')}. Give numbers of 0 or more.")
    if role == "freq_weights" and (count := np.count_nonzero(np.floor(amounts) < amounts)):
        raise DataError(f"{what} counts repeats, but is not whole in {counted(count, 'row')}. Fit those with weights=.")
    return amounts


def read_weights(selection: Selection, columns: Mapping[str, str], role: str) -> Array | None:
    return as_amounts(selection.copy_of(columns[role]), role) if role in columns else None


def drop_unweighted(selection: Selection, columns: Mapping[str, str]) -> None:
    for role in WEIGHT_ROLES:
        if (weights := read_weights(selection, columns, role)) is not None:
            selection.drop_weightless(weights)
