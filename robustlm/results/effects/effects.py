"""Effects: contrasts between averages of predictions, and their tests."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.frames import PerRow
from robustlm.errors import OptionError, RobustlmWarning, check_choice, check_flag, check_number, listing, warn
from robustlm.families.links import LOG
from robustlm.fitting.absorbed import level_error
from robustlm.fitting.means import Estimands
from robustlm.fitting.ratios import Quotient, RatioBounds, tangent
from robustlm.inference.bounds import Bounds
from robustlm.inference.rule import Tangent
from robustlm.methods import Adaptive, Catoni
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics.matrix import Array
from robustlm.report.cells import percent
from robustlm.results.effects.adjust import ADJUSTMENTS, adjusted
from robustlm.results.effects.averages import At, at_plain, described, row_labels, unknowable
from robustlm.results.effects.cautions import check_ratio, warn_of_no_interaction
from robustlm.results.effects.grid import Grid, mean_grid, no_slope, slope_grid
from robustlm.results.effects.looks import PlannedBounds, share_of_plan
from robustlm.results.effects.population import Population
from robustlm.results.effects.settings import Settings, values_for
from robustlm.results.effects.variables import Variable
from robustlm.results.record import Record

NUMBERS = ["estimate", "std.error", "conf.low", "conf.high", "p.value"]
CONTRAST = "\0"  # a name for the contrasts among the labels, which no column of the data can have
ZERO = 1e-12  # A mean below this share of the one that it is compared with is 0 but for rounding.
ROUNDING = 1e-7  # Groups whose effects have gradients this nearly equal have one effect in the model.


@dataclass(frozen=True)
class Question:
    """What an effect compares, and how it is tested."""

    variable: str
    values: Sequence[object] | None = None
    scale: str = "difference"
    pairs: str = "reference"
    adjust: str | None = None
    alternative: str = "two-sided"
    between: bool = False
    planned: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.variable, str):
            raise OptionError(f"effect() takes the name of one column, not {self.variable!r}.")
        check_choice("scale", self.scale, ("difference", "ratio", "lift"))
        check_choice("pairs", self.pairs, ("reference", "all"))
        check_choice("alternative", self.alternative, ("two-sided", "greater", "less"))
        if self.adjust is not None:
            check_choice("adjust", self.adjust, ADJUSTMENTS)
        check_flag("between", self.between)
        if self.planned is not None:
            check_number("planned", self.planned)

    def describe_bounds(self, alpha: float) -> str:
        parts = [f"{percent(1 - alpha)} bounds of the {self.scale}"]
        if self.alternative != "two-sided":
            parts.append("one-sided")
        if self.planned is not None:
            parts.append(f"for any number of looks up to {self.planned:,.0f} units")
        if self.adjust is not None:
            parts.append(f"adjusted with their p-values by {self.adjust!r}")
        return ", ".join(parts)

    @property
    def relative(self) -> bool:
        return self.scale != "difference"


def effects(
    populations: Sequence[Population], question: Question, by: PerRow, at: At, alpha: float | None
) -> list[pd.DataFrame]:
    """A table for each fit, with all their tests adjusted together. An adaptive fit's also has the default's answer."""
    alphas = {each.record.alpha(alpha) for each in populations}
    if len(alphas) > 1:
        raise OptionError(f"The fits have different values of delta, {listing(sorted(alphas))}. Give alpha= for all.")
    alpha = check_number("alpha", alphas.pop(), below=1 if question.alternative == "two-sided" else 0.5)
    ask = partial(_tests, question, Settings.of(at), by)
    tests = list(map(ask, populations))
    tables = _tables(tests, question.adjust, alpha)
    if any(each.record.facts.method == Adaptive.name for each in populations):
        by_default = list(map(partial(_by_default, ask), populations, tests, strict=True))
        defaults = _tables(by_default, question.adjust, alpha)
        tables = [
            pd.concat([own, default.iloc[:, -len(NUMBERS) :].add_prefix("default.")], axis=1)
            for own, default in zip(tables, defaults, strict=True)
        ]
    return [described(table, question.describe_bounds(alpha)) for table in tables]


def _by_default(ask: Callable[[Population], _Tests], population: Population, own: _Tests) -> _Tests:
    record = population.record
    if record.facts.method != Adaptive.name:
        return own
    if record.training is None:
        warn("A loaded adaptive fit cannot show the default method's answer. Fit again before you decide anything.")
        return replace(own, known=np.zeros_like(own.known))
    with warnings.catch_warnings(action="ignore", category=RobustlmWarning):  # they were given for the adaptive fit
        return ask(replace(population, record=record.refitted(Catoni())))


def _tables(tests: Sequence[_Tests], adjust: str | None, alpha: float) -> list[pd.DataFrame]:
    own = [each.pvalues() for each in tests]
    p, alpha = adjusted(np.concatenate(own), adjust, alpha)
    parts = np.split(p, np.cumsum(list(map(len, own)))[:-1])
    return [each.table(part, alpha) for each, part in zip(tests, parts, strict=True)]


def _tests(question: Question, settings: Settings, by: PerRow, population: Population) -> _Tests:
    record = population.record
    share = None if question.planned is None else share_of_plan(record, question.planned)
    if question.relative and record.facts.noise_sd is not None:
        raise OptionError(f"noise_sd= certifies differences, and no {question.scale}. Fit without it for one.")
    if question.relative:
        check_ratio(record.spec, question.scale)
    if question.values is None:
        variable = Variable.of(population, question.variable)
    else:
        variable = Variable(question.variable, _given_values(question))
    compare = partial(_slopes if variable.levels is None else _comparisons, question, variable, settings, by)
    compared = compare(population)
    groups, known = compared.grid.labels, ~unknowable(record, compared.difference)
    bounds = _bounds(record, question, compared, at_plain(population, compare))
    null = bounds.null if isinstance(bounds, RatioBounds) else 0.0
    if share is not None:
        bounds = PlannedBounds(bounds.estimate, bounds.se, bounds, share)
    names, most = compared.names, np.inf
    if variable.levels is not None and record.spec.family.bounded and not question.relative:
        most = 2 if question.between else 1
    if question.between:
        names, groups = [f"{name}, against {groups.tolist()[0]}" for name in names], groups[1:]
        known = np.logical_and(*(known[side] for side in compared.against_first_group()))
    labels = row_labels(record, settings.crossed(CONTRAST, names), None if by is None else groups)
    warn_of_no_interaction(record.spec, question.variable, settings, compared.grid.labels)
    contrast = labels.pop(len(settings.columns)).rename("contrast")
    return _Tests(question, [contrast, *labels], bounds, null, known, most, record.facts.noise_sd is not None)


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

    @property
    def log_ratio(self) -> Estimands:
        top, bottom = self.means
        return top.over(bottom) if self.is_slope else top.log().minus(bottom.log())

    def against_first_group(self) -> tuple[Array, Array]:
        """The positions of the effects in the later groups, and for each that of the same effect in the first."""
        _, groups, classes = self.grid.estimands.value.shape
        if groups < 2:
            raise OptionError("between=True compares the effects in two or more groups. Give the groups as by=.")
        positions = np.arange(len(self.means.top.value)).reshape(-1, groups, classes)
        return positions[:, 1:].ravel(), positions[:, :1].repeat(groups - 1, axis=1).ravel()

    def estimands(self, question: Question) -> Tangent:
        """The differences or the log ratios, or how they differ from the first group's."""
        own = self.log_ratio if question.relative else self.difference
        if not question.between:
            return tangent(own)
        later, first = map(own.take, self.against_first_group())
        gaps = later.minus(first)
        differ = np.abs(gaps.gradient).max(axis=1) >= ROUNDING * np.abs(first.gradient).max(axis=1)
        return tangent(gaps.scaled(differ))


def _comparisons(
    question: Question, variable: Variable, settings: Settings, by: PerRow, population: Population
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
    question: Question, variable: Variable, settings: Settings, by: PerRow, population: Population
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


def _bounds(record: Record, question: Question, compared: _Compared, plain: _Compared | None) -> Bounds:
    """Ratios invert the test of the difference. A baseline takes the delta method instead, as other packages do.

    So does a ratio of two groups' ratios, for which no difference of means gives a test.
    """
    if question.relative:
        top, bottom = compared.means
        means = np.array([bottom.value] if compared.is_slope else [top.value, bottom.value])
        if (least := np.where(np.abs(means) < ZERO * means.max(axis=0), 0, means).min()) <= 0:
            raise OptionError(
                f"A {question.scale} needs means above 0, but one is {least:.4g}. Use scale='difference', or "
                "for a response that is never negative fit with family='poisson'."
            )
        if not (question.between or record.facts.penalised) and isinstance(rule := record.rule_with_rows, DeltaRule):
            null = 0.0 if compared.is_slope else 1.0  # a slope over its mean is already the logarithm of a ratio
            level = level_error(record.fit) if record.spec.absorbed and record.spec.family.linear else None
            return RatioBounds.of(rule, compared.means, plain and plain.means, null, level)
    estimands = compared.estimands(question)
    bounds = record.bounds_of(estimands, plain and plain.estimands(question))
    absorbed_level = record.spec.absorbed and record.spec.family.link is LOG
    if absorbed_level and not question.relative and isinstance(bounds, DeltaBounds):
        # A difference is a lift times a mean, so it changes in proportion to itself with that mean's logarithm.
        error, covariance = level_error(record.fit)
        bounds = bounds.with_uncertain_level(error, estimands.gradient.dot(covariance), lambda value: value)
    return bounds


@dataclass(frozen=True)
class _Tests:
    """One fit's effects, before any adjustment."""

    question: Question
    labels: list[pd.Index]
    bounds: Bounds
    null: float  # a ratio is tested against 1, or is bounded as a logarithm and tested against 0
    known: Array
    most: float  # that a bound can be from 0, as for a difference of probabilities
    certified: bool

    @property
    def one_sided_gain(self) -> int:
        """A one-sided test halves p and doubles α, unless the bounds are certified and may spend all α at one end."""
        return 1 if self.question.alternative == "two-sided" or self.certified else 2

    def pvalues(self) -> Array:
        found, null, alternative = self.bounds, self.null, self.question.alternative
        p = found.pvalues(null) / self.one_sided_gain
        if alternative != "two-sided":
            favoured = found.estimate > null if alternative == "greater" else found.estimate < null
            p = np.where(favoured, p, 1 if self.certified or self.question.planned else 1 - p)
        return np.where(self.known, p, np.nan)

    def table(self, p: Array, alpha: float) -> pd.DataFrame:
        found, question = self.bounds, self.question
        value, se, (lower, upper) = found.estimate, found.se, found.interval(self.one_sided_gain * alpha)
        if question.alternative == "greater":
            upper = upper + np.inf
        elif question.alternative == "less":
            lower = lower - np.inf
        if question.relative and self.null == 0:
            with np.errstate(over="ignore"):
                se, (value, lower, upper) = se * np.exp(value), np.exp([value, lower, upper])
        if question.relative:
            value, lower, upper = np.maximum([value, lower, upper], 0) - (1 if question.scale == "lift" else 0)
        numbers = np.where(self.known, [value, se, *np.clip([lower, upper], -self.most, self.most), p], np.nan)
        # By position, since a column of the user's may share a name with one of ours.
        table = pd.DataFrame(dict(enumerate([[question.variable] * len(p), *self.labels, *numbers])), copy=False)
        table.columns = ["term", *(label.name for label in self.labels), *NUMBERS]
        return table
