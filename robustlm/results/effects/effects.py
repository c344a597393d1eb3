"""Averages of predictions, and contrasts between them."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from robustlm.errors import OptionError, RobustlmWarning, check_choice, check_number, counted, listing, warn
from robustlm.families.links import LOG
from robustlm.fitting.means import Estimands
from robustlm.fitting.ratios import Quotient, RatioBounds, tangent
from robustlm.inference.bounds import Bounds
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import filled, times
from robustlm.results.effects.cautions import check_ratio, warn_of_no_interaction
from robustlm.results.effects.grid import Grid, mean_grid, no_slope, slope_grid
from robustlm.results.effects.population import Population, Values
from robustlm.results.effects.settings import Settings, combinations, values_for
from robustlm.results.effects.variables import Variable
from robustlm.results.prediction import MEAN_COLUMNS, Predictor
from robustlm.results.record import Record
from robustlm.results.rowwise import class_columns

At = Mapping[str, object] | None
T = TypeVar("T")


def _at_plain(population: Population, compute: Callable[[Population], T]) -> T | None:
    """The same estimands at the plain fit, if the bounds use it and the log link curves too much for a tangent."""
    record = population.record
    if record.facts.penalised or record.spec.family.link is not LOG or not isinstance(rule := record.rule, DeltaRule):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobustlmWarning)  # they were given for the estimate itself
        plain = record.with_params(record.facts.params + rule.to_centre + rule.to_plain)
        return compute(replace(population, record=plain))


def average(population: Population, by: Values, at: At, alpha: float | None) -> pd.DataFrame:
    record, settings = population.record, Settings.of(at)
    record.without_absorbed("average()")
    alpha, grid = record.alpha(alpha), mean_grid(population, settings, by)
    means = grid.estimands.flat()
    plain = _at_plain(population, lambda rows: mean_grid(rows, settings, by).estimands.flat())
    mean, se, lower, upper = _mean_bounds(record, means, plain, alpha)
    if at:
        mean, se, lower, upper = np.where(_unknowable(record, means), np.nan, [mean, se, lower, upper])
    rows, weight = (np.broadcast_to(sizes[:, None], grid.estimands.value.shape).ravel() for sizes in grid[1:3])
    columns = {
        "rows": rows,
        **({"weight": weight} if population.weighted else {}),
        **dict(zip(MEAN_COLUMNS, (mean, se, lower, upper), strict=True)),
        "total": weight * mean,
        "total_ci_lower": weight * lower,
        "total_ci_upper": weight * upper,
    }
    labels = _labels(record, settings, grid.labels if by is not None or not at else None)
    index = pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else labels[0]
    return pd.DataFrame(columns, index)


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


def _unknowable(record: Record, estimands: Estimands) -> Array:
    gradients = Matrix(estimands.gradient.reshape(-1, len(record.spec.names)).T)
    unknown = np.logical_or.reduce(Predictor.of(record).aliased(gradients).reshape(len(estimands.value), -1), axis=1)
    if unknown.any():
        warn(
            f"The training rows cannot tell {counted(unknown.sum(), 'result')}, as when a combination of levels never "
            "occurs: they depend on aliased coefficients, and are NaN. Drop the interaction, or restrict the rows."
        )
    return unknown


def _labels(record: Record, settings: Settings, groups: pd.Index | None) -> list[pd.Index]:
    """Named columns, with a row for each setting, group and class."""
    if groups is not None and (twice := set(groups.names) & set(settings.columns)):
        raise OptionError(f"{listing(twice)} cannot be both in by= and in at=. Choose one.")
    axes = [*map(pd.Index, settings.columns.values()), *([] if groups is None else [groups])]
    if classes := class_columns(record):
        axes.append(pd.Index(classes, name=record.spec.response))
    spread = (axis.take(at) for axis, at in zip(axes, combinations(list(map(len, axes))), strict=True))
    return [axis.get_level_values(level) for axis in spread for level in range(axis.nlevels)]


@dataclass(frozen=True)
class Question:
    """What an effect compares, and how it is tested."""

    variable: str
    values: Sequence[object] | None = None
    scale: str = "difference"
    pairs: str = "reference"
    adjust: str | None = None
    alternative: str = "two-sided"

    def __post_init__(self) -> None:
        if not isinstance(self.variable, str):
            raise OptionError(f"effect() takes the name of one column, not {self.variable!r}.")
        check_choice("scale", self.scale, ("difference", "ratio", "lift"))
        check_choice("pairs", self.pairs, ("reference", "all"))
        check_choice("alternative", self.alternative, ("two-sided", "greater", "less"))
        if self.adjust is not None:
            check_choice("adjust", self.adjust, ("holm", "bonferroni"))

    @property
    def relative(self) -> bool:
        return self.scale != "difference"


def effect(population: Population, question: Question, by: Values, at: At, alpha: float | None) -> pd.DataFrame:
    record, settings = population.record, Settings.of(at)
    alpha = check_number("alpha", record.alpha(alpha), below=1 if question.alternative == "two-sided" else 0.5)
    if question.relative and record.facts.noise_sd is not None:
        raise OptionError(f"noise_sd= certifies differences, and no {question.scale}. Fit without it for one.")
    if question.relative:
        check_ratio(record.spec, question.scale)
    if question.values is None:
        variable = Variable.of(record, question.variable)
    else:
        variable = Variable(question.variable, _given_values(question))
    compare = partial(_slopes if variable.levels is None else _comparisons, question, variable, settings, by)
    compared = compare(population)
    names, grid, known = compared.names, compared.grid, ~_unknowable(record, compared.difference)
    numbers = _report(
        record, question, _effects(record, question, compared, _at_plain(population, compare)), known, alpha
    )
    if variable.levels is not None and record.spec.family.bounded and not question.relative:
        numbers |= {end: numbers[end].clip(-1, 1) for end in ("conf.low", "conf.high")}
    labels = _labels(record, settings.crossed("\0", names), None if by is None else grid.labels)
    warn_of_no_interaction(record.spec, question.variable, settings, grid.labels)
    contrast = labels.pop(len(settings.columns))
    # By position, since a column of the user's may share a name with one of ours.
    table = pd.DataFrame(
        dict(enumerate([[question.variable] * len(contrast), contrast, *labels, *numbers.values()])), copy=False
    )
    table.columns = ["term", "contrast", *(label.name for label in labels), *numbers]
    return table


def _given_values(question: Question) -> list[object]:
    values = values_for(question.variable, question.values)
    if len(values) < 2 or values.duplicated().any():
        raise OptionError(f"values= must be two or more different values to compare, not {question.values!r}.")
    return values.tolist()


class _Compared(NamedTuple):
    """A mean against the mean at a reference value, or a mean slope against the mean itself."""

    names: list[str]
    grid: Grid
    means: Quotient
    is_slope: bool

    @property
    def difference(self) -> Estimands:
        return self.means.top if self.is_slope else self.means.top.minus(self.means.bottom)


def _comparisons(
    question: Question, variable: Variable, settings: Settings, by: Values, population: Population
) -> _Compared:
    name, levels = variable.name, variable.levels or []
    if name in settings.columns:
        raise OptionError(f"{name!r} cannot be both compared and fixed by at=. Give its values as values=.")
    if len(levels) < 2:
        raise OptionError(f"{name!r} is {listing(levels)} in every row used, so there is nothing to compare.")
    others = [j for j in range(len(levels)) if j != variable.reference]
    pairs = [(variable.reference, j) for j in others]
    pairs += itertools.combinations(others, 2) if question.pairs == "all" else []
    grid = mean_grid(population, settings.crossed(name, levels), by)
    base, other = (np.add.outer(len(levels) * np.arange(settings.count), side).ravel() for side in np.transpose(pairs))
    sign = {"difference": "-", "ratio": "/", "lift": "vs"}[question.scale]
    second = [f"({level})" if sign == "-" and str(level).startswith("-") else level for level in levels]
    names = [f"{levels[j]} {sign} {second[i]}" for i, j in pairs]
    return _Compared(names, grid, Quotient(*(grid.estimands.take(side).flat() for side in (other, base))), False)


def _slopes(
    question: Question, variable: Variable, settings: Settings, by: Values, population: Population
) -> _Compared:
    """On a relative scale it is the slope of the log of the mean, which under a log link is a plain coefficient."""
    if variable.no_slope:
        raise no_slope(variable.name, variable.no_slope)
    if question.pairs == "all":
        raise OptionError(f"pairs='all' compares levels, and {variable.name!r} is a number. Give some as values=.")
    grid = slope_grid(population, settings, by, variable.name)
    if not (settings.columns or grid.estimands.value.any() or grid.estimands.gradient.any()):
        raise no_slope(variable.name, "its terms are flat in every row")
    means = mean_grid(population, settings, by).estimands if question.relative else grid.estimands
    names = ["per unit" if question.relative else "slope"]
    return _Compared(names, grid, Quotient(grid.estimands.flat(), means.flat()), True)


class _Effects(NamedTuple):
    """A ratio is tested against 1, or is bounded as a logarithm and tested against 0."""

    bounds: Bounds
    null: float = 0.0
    logged: bool = False


def _effects(record: Record, question: Question, compared: _Compared, plain: _Compared | None) -> _Effects:
    """Ratios invert the test of the difference. A baseline takes the delta method instead, as other packages do."""
    if not question.relative:
        return _Effects(record.bounds_of(tangent(compared.difference), plain and tangent(plain.difference)))
    top, bottom = compared.means
    if (least := (bottom.value if compared.is_slope else np.minimum(top.value, bottom.value)).min()) <= 0:
        raise OptionError(
            f"A {question.scale} needs means above 0, but one is {least:.4g}. Use scale='difference', or "
            "for a response that is never negative fit with family='poisson'."
        )
    if not record.facts.penalised and isinstance(rule := record.exact_rule, DeltaRule):
        null = 0.0 if compared.is_slope else 1.0
        return _Effects(RatioBounds.of(rule, compared.means, plain and plain.means, null), null, compared.is_slope)
    logs = top.over(bottom) if compared.is_slope else top.log().minus(bottom.log())
    return _Effects(record.bounds_of(tangent(logs)), logged=True)


def _report(record: Record, question: Question, effects: _Effects, known: Array, alpha: float) -> dict[str, Array]:
    (found, null, logged), tests = effects, max(int(known.sum()), 1) if question.adjust else 1
    # Certified bounds may spend all of α at one end, so a one-sided question gains them nothing.
    ends = 1 if question.alternative == "two-sided" or record.facts.noise_sd is not None else 2
    value, se, p = found.estimate, found.se, found.pvalues(null) / ends
    lower, upper = found.interval(ends * alpha / tests)
    if question.alternative == "greater":
        p, upper = np.where(value > null, p, 1 - p * (ends - 1)), upper + np.inf
    elif question.alternative == "less":
        p, lower = np.where(value < null, p, 1 - p * (ends - 1)), lower - np.inf
    p = np.where(known, p, np.nan)
    p = holm(p) if question.adjust == "holm" else np.minimum(tests * p, 1)
    if logged:
        with np.errstate(over="ignore"):
            se, (value, lower, upper) = se * np.exp(value), np.exp([value, lower, upper])
    if question.relative:
        value, lower, upper = np.maximum([value, lower, upper], 0) - (1 if question.scale == "lift" else 0)
    numbers = np.where(known, [value, se, lower, upper, p], np.nan)
    return dict(zip(("estimate", "std.error", "conf.low", "conf.high", "p.value"), numbers, strict=True))


def holm(p: Array) -> Array:
    """Step down from the least p-value. NaN is no test."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    remaining = np.count_nonzero(~np.isnan(p)) - np.arange(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p[order]), 1)
    return adjusted
