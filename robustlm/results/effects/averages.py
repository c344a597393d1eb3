"""Averages of predictions, with their bounds and labels."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from robustlm.data.frames import PerRow
from robustlm.errors import OptionError, RobustlmWarning, counted, listing, warn
from robustlm.families.links import LOG
from robustlm.fitting.means import Estimands
from robustlm.fitting.ratios import tangent
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import filled, times
from robustlm.report.cells import percent
from robustlm.results.effects.grid import mean_grid
from robustlm.results.effects.population import Population
from robustlm.results.effects.settings import Settings
from robustlm.results.prediction import MEAN_COLUMNS, Predictor
from robustlm.results.record import Record
from robustlm.results.rowwise import class_columns

type At = Mapping[str, object] | None


def at_plain[T](population: Population, compute: Callable[[Population], T]) -> T | None:
    """The same estimands at the plain fit, if the bounds use it and the log link curves too much for a tangent."""
    record = population.record
    if record.facts.penalised or record.spec.family.link is not LOG or not isinstance(rule := record.rule, DeltaRule):
        return None
    with warnings.catch_warnings(action="ignore", category=RobustlmWarning):  # they were given for the estimate itself
        plain = record.with_params(record.facts.params + rule.to_centre + rule.to_plain)
        return compute(replace(population, record=plain))


def average(population: Population, by: PerRow, at: At, alpha: float | None) -> pd.DataFrame:
    record, settings = population.record, Settings.of(at)
    record.without_absorbed("average()")
    alpha, grid = record.alpha(alpha), mean_grid(population, settings, by)
    means = grid.estimands.flat()
    plain = at_plain(population, lambda rows: mean_grid(rows, settings, by).estimands.flat())
    mean, se, lower, upper = _mean_bounds(record, means, plain, alpha)
    if at:
        mean, se, lower, upper = np.where(unknowable(record, means), np.nan, [mean, se, lower, upper])
    rows, weight = (
        np.broadcast_to(sizes[:, None], grid.estimands.value.shape).ravel() for sizes in (grid.rows, grid.weight)
    )
    columns = {
        "rows": rows,
        **({"weight": weight} if population.weighted else {}),
        **dict(zip(MEAN_COLUMNS, (mean, se, lower, upper), strict=True)),
        "total": weight * mean,
        "total_ci_lower": weight * lower,
        "total_ci_upper": weight * upper,
    }
    labels = row_labels(record, settings, grid.labels if by is not None or not at else None)
    index = pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else labels[0]
    return described(pd.DataFrame(columns, index), f"{percent(1 - alpha)} bounds")


def described(frame: pd.DataFrame, bounds: str) -> pd.DataFrame:
    """The frame carries the meaning of its bounds to the footer of a table."""
    frame.attrs["bounds"] = bounds
    return frame


def _mean_bounds(record: Record, means: Estimands, plain: Estimands | None, alpha: float) -> Array:
    """An extreme response adds to a mean, so the bounds are on that scale. A probability's are on its link's."""
    family, mean = record.spec.family, means.value
    link, slopes = family.link, np.maximum(filled(family.link.slope(mean), len(mean)), 1e-150)
    if family.bounded:
        linked = Estimands(link(mean), means.gradient / slopes[:, None])
        found = record.bounds_of(tangent(linked))
        se, (lower, upper) = times(found.se, slopes), link.inverse(np.array(found.interval(alpha)))
    else:
        found = record.bounds_of(tangent(means), plain and tangent(plain))
        se, (lower, upper) = found.se, np.clip(found.interval(alpha), *link.means)
    return np.array([mean, se, np.minimum(lower, mean), np.maximum(upper, mean)])  # against the link's rounding


def unknowable(record: Record, estimands: Estimands) -> Array:
    gradients = Matrix(estimands.gradient.reshape(-1, len(record.spec.names)).T)
    unknown = np.logical_or.reduce(Predictor.of(record).aliased(gradients).reshape(len(estimands.value), -1), axis=1)
    if unknown.any():
        warn(
            f"The training rows cannot tell {counted(unknown.sum(), 'result')}, as when a combination of levels never "
            "occurs: they depend on aliased coefficients, and are NaN. Drop the interaction, or restrict the rows."
        )
    return unknown


def row_labels(record: Record, settings: Settings, groups: pd.Index | None) -> list[pd.Index]:
    """Named columns, with a row for each setting, group and class."""
    if groups is not None and (twice := set(groups.names) & set(settings.columns)):
        raise OptionError(f"{listing(twice)} cannot be both in by= and in at=. Choose one.")
    axes = [*map(pd.Index, settings.columns.values()), *([] if groups is None else [groups])]
    if classes := class_columns(record):
        axes.append(pd.Index(classes, name=record.spec.response))
    spread = (axis.take(at.ravel()) for axis, at in zip(axes, np.indices(list(map(len, axes))), strict=True))
    return [axis.get_level_values(level) for axis in spread for level in range(axis.nlevels)]
