"""The frames of effect, effects, average and relativities as columns of a table."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from robustlm.errors import OptionError, listing
from robustlm.results.effects.effects import NUMBERS
from robustlm.results.estimates import Estimates
from robustlm.results.prediction import MEAN_COLUMNS
from robustlm.results.presentation.columns import Column

RELATIVITY = ["relativity", "std.error", "conf.low", "conf.high", "p.value"]


def by_model(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The frame of effects() as that of effect() for each of its models. Any other frame has none."""
    if list(frame.columns[:1]) != ["model"]:
        return {}
    return {str(model): own for model, own in frame.iloc[:, 1:].groupby(frame.iloc[:, 0].to_numpy(), sort=False)}


def by_default(frame: pd.DataFrame) -> pd.DataFrame | None:
    """The default method's effects, which an adaptive fit's frame has after its own."""
    if list(frame.columns[-len(NUMBERS) :]) != [f"default.{name}" for name in NUMBERS]:
        return None
    return frame.rename(columns=dict(zip(frame.columns[-len(NUMBERS) :], NUMBERS, strict=True)))


def frame_column(frame: pd.DataFrame) -> Column:
    labels, columns = _layout(frame)
    names, terms = [f"{term}: {rest}" if rest else term for term, rest in labels], [term for term, _ in labels]
    if not names or len(set(names)) < len(names):
        raise OptionError(f"table() needs a frame with rows whose labels all differ, but they are [{listing(names)}].")
    # A column of the user's may share a name with one of ours, which come last.
    numbers = frame.loc[:, ~frame.columns.duplicated("last")]
    value, se, lower, upper, p = numbers.reindex(columns=columns).to_numpy(float).T
    has_bounds = not np.isnan(lower).all()
    estimates = Estimates(names, terms, value, se, np.full(len(names), np.nan), p, lower, upper)
    return Column(estimates, frame.attrs.get("bounds", "as they were computed") if has_bounds else "none", has_bounds)


def _layout(frame: pd.DataFrame) -> tuple[list[tuple[str, str]], list[str]]:
    """Each row's term and the rest of its label, as in 'arm: b - a, sex = F'; and the columns that hold the numbers."""
    if list(frame.columns[:2]) == ["term", "contrast"] and set(NUMBERS) <= set(frame.columns):
        end = next(j for j in range(2, frame.shape[1]) if list(frame.columns[j : j + 2]) == NUMBERS[:2])
        rows = frame.iloc[:, :end].itertuples(index=False, name=None)
        return [(term, ", ".join([pair, *_settings(frame.columns[2:end], by)])) for term, pair, *by in rows], NUMBERS
    if set(MEAN_COLUMNS) <= set(frame.columns):
        rows = zip(*map(frame.index.get_level_values, range(frame.index.nlevels)), strict=True)
        return [("mean", ", ".join(_settings(frame.index.names, row))) for row in rows], [*MEAN_COLUMNS, "p.value"]
    if {"variable", "value", "relativity"} <= set(frame.columns):
        values = ("" if value is None else str(value) for value in frame["value"])
        return list(zip(frame["variable"], values, strict=True)), RELATIVITY
    raise OptionError(
        "table() takes fitted regressions and the frames of effect(), effects(), average() and relativities(), but "
        f"this frame has the columns {listing(frame.columns)}. For a fit's coefficients, pass the fit itself."
    )


def _settings(names: Iterable[Hashable], values: Iterable[object]) -> list[str]:
    return [f"{value}" if name is None else f"{name} = {value}" for name, value in zip(names, values, strict=True)]
