"""The frames of effect, effects and average as columns of a table."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from robustlm.errors import OptionError, listing
from robustlm.results.estimates import Estimates
from robustlm.results.presentation.columns import Column

EFFECT = ["estimate", "std.error", "conf.low", "conf.high", "p.value"]
AVERAGE = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]


def by_model(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The frame of effects() as that of effect() for each of its models. Any other frame has none."""
    if list(frame.columns[:1]) != ["model"]:
        return {}
    return {str(model): own for model, own in frame.iloc[:, 1:].groupby(frame.iloc[:, 0].to_numpy(), sort=False)}


def frame_column(frame: pd.DataFrame) -> Column:
    names, terms = _row_names(frame)
    if not names or len(set(names)) < len(names):
        raise OptionError(f"table() needs a frame with rows whose labels all differ, but they are [{listing(names)}].")
    # A column of the user's may share a name with one of ours, which come last.
    numbers = frame.loc[:, ~frame.columns.duplicated("last")]
    value, se, lower, upper, p = (
        numbers.reindex(columns=EFFECT if _is_effect(frame) else [*AVERAGE, ""]).to_numpy(float).T
    )
    has_bounds = not np.isnan(lower).all()
    estimates = Estimates(names, terms, value, se, np.full(len(names), np.nan), p, lower, upper)
    return Column(estimates, frame.attrs.get("bounds", "as they were computed") if has_bounds else "none", has_bounds)


def _is_effect(frame: pd.DataFrame) -> bool:
    return list(frame.columns[:2]) == ["term", "contrast"] and set(EFFECT) <= set(frame.columns)


def _row_names(frame: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Such as 'arm: b - a, sex = F' or 'mean: sex = F', and the term that each begins with."""
    if _is_effect(frame):
        end = max(j for j, name in enumerate(frame.columns) if name == "estimate")
        rows = list(frame.iloc[:, :end].itertuples(index=False, name=None))
        names = [
            f"{term}: {', '.join([contrast, *_settings(frame.columns[2:end], by)])}" for term, contrast, *by in rows
        ]
        return names, [row[0] for row in rows]
    if set(AVERAGE) <= set(frame.columns):
        rows = list(zip(*map(frame.index.get_level_values, range(frame.index.nlevels)), strict=True))
        return [f"mean: {', '.join(_settings(frame.index.names, row))}" for row in rows], ["mean"] * len(rows)
    raise OptionError(
        "table() takes fitted regressions and the frames of effect(), effects() and average(), but this frame has "
        f"the columns {listing(frame.columns)}. For a fit's coefficients, pass the fit itself."
    )


def _settings(names: Iterable[Hashable], values: Iterable[object]) -> list[str]:
    return [f"{value}" if name is None else f"{name} = {value}" for name, value in zip(names, values, strict=True)]
