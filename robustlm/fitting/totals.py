"""The sums that a summary reports: totals, R², and what was trimmed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share
from robustlm.fitting.fit import Fit
from robustlm.methods.default.load import Adjusted
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import filled, level_sums, total
from robustlm.problems.overview import Overview

TRIMMED = 0.9  # a row that keeps less than this counts as down-weighted
OFF = 0.1  # a level whose total is nearer than this is not worth naming
LARGEST_COUNT = 100  # whole numbers with a greater mean are rounded amounts


class Burden(NamedTuple):
    """A factor's level from which most of the capped amount came."""

    factor: str
    level: str
    share: float
    actual_over_expected: float


@dataclass(frozen=True)
class Totals:
    """The totals of a fit. Its sums are in the user's own weights."""

    observed: float
    fitted: float
    magnitude: float  # Σ|y|, to tell when the observed total is near 0 by cancellation
    squares: float  # of the residuals
    rsquared: float
    trimmed: float
    negative: float  # fitted values below 0, when no response is
    cut: float  # what trimming took from the responses in all
    shared: float  # what the default method shared among all rows in its place
    fitting_family: str  # the family to advise for a response that is never negative
    burdens: tuple[Burden, ...]


class _RowSums(NamedTuple):
    observed: float
    fitted: float
    magnitude: float
    squares: float
    variation: float
    trimmed: float
    negative: float
    fractional: int
    by_class: Array | None
    cut: float
    shared: float


def totals(fit: Fit) -> Totals:
    problem = fit.problem
    family, noise, n = problem.family, problem.noise(fit.estimate.coef), problem.n
    sums: _RowSums = fit.residuals().reduce(
        partial(_sums, family=family, share=fit.estimate.share, noise=noise, centre=problem.overview.y_sum / n)
    )
    variation = sums.variation if sums.by_class is None else n - sums.by_class @ sums.by_class / n
    if sums.by_class is None and problem.sample.constant is None and not problem.sample.absorbed:
        variation += sums.observed**2 / n
    exact, weight = sums.squares <= n * noise**2, problem.overview.mean_weight
    return Totals(
        observed=weight * sums.observed,
        fitted=weight * sums.fitted,
        magnitude=weight * sums.magnitude,
        squares=weight * sums.squares,
        rsquared=1.0 if exact else 1 - sums.squares / variation if variation else np.nan,
        trimmed=sums.trimmed,
        negative=sums.negative if problem.overview.range[0] >= 0 else 0,
        cut=weight * sums.cut,
        shared=weight * sums.shared,
        fitting_family=_fitting_family(problem.overview, whole=not sums.fractional),
        burdens=tuple(_burdens(fit)) if sums.trimmed else (),
    )


def _fitting_family(overview: Overview, whole: bool) -> str:
    least, greatest = overview.range
    if whole and overview.y_sum < LARGEST_COUNT * overview.n:
        return "binomial" if greatest == 1 else "poisson"
    return "gamma" if least > 0 else "tweedie"


def _burdens(fit: Fit) -> Iterator[Burden]:
    """The levels that most of the capped amount came from, beyond their share of the total. A ratio needs y ≥ 0."""
    problem, factors = fit.problem, fit.problem.sample.factors
    if not factors or fit.balance or fit.estimate.blocks or problem.family.per_class or problem.overview.range[0] < 0:
        return
    by_level = partial(_level_sums, share=fit.estimate.share, sizes=problem.sample.factor_sizes)
    for (label, levels), (actual, expected, trimmed) in zip(factors, fit.residuals().reduce(by_level), strict=True):
        j = int(trimmed.argmax())
        if trimmed[j] > 0 and expected[j] > 0 and abs(actual[j] - expected[j]) > OFF * expected[j]:
            share = float(trimmed[j] / trimmed.sum())
            if share > max(0.5, expected[j] / np.abs(expected).sum()):
                yield Burden(label, repr(str(levels[j])), share, float(actual[j] / expected[j]))


def _level_sums(part: Residuals, share: Share, sizes: list[int]) -> tuple[Array, ...]:
    trimmed = np.abs(part.residual) * (1 - filled(share(part), len(part.residual)))
    return level_sums(part.chunk, np.array([part.chunk.y, part.mean, trimmed]), sizes)


def _sums(part: Residuals, family: Family, share: Share, noise: float, centre: float) -> _RowSums:
    chunk, weights = part.chunk, part.chunk.case_weights
    kept, squares = filled(share(part), len(chunk.y)), family.squared(part.residual)
    mean = part.mean[-1] if family.per_class else part.mean
    cut = (1 - kept) * (chunk.y - mean)
    return _RowSums(
        observed=total(chunk.y, weights),
        fitted=total(mean, weights),
        magnitude=total(np.abs(chunk.y), weights),
        squares=total(squares, weights),
        variation=total((chunk.y - centre) ** 2, weights),
        trimmed=total(kept < TRIMMED, chunk.counts),
        negative=total(mean < -noise, chunk.counts),
        fractional=int(np.count_nonzero(chunk.y != np.rint(chunk.y))),
        by_class=total(family.observed(chunk.y), weights) if family.per_class else None,
        cut=total(cut, weights),
        shared=total(chunk.adjusted - mean - kept * part.residual, weights) if isinstance(chunk, Adjusted) else 0.0,
    )
