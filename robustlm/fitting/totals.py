"""The sums that a summary reports: totals, R², and what was trimmed. Rows that were set aside are in none of them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.core.family import Family
from robustlm.core.matrix import Array
from robustlm.core.residuals import Residuals, Share
from robustlm.core.rows import filled, times, total
from robustlm.fitting.fit import Fit

TRIMMED = 0.9  # a row that keeps less than this counts as down-weighted


@dataclass(frozen=True)
class Totals:
    """Sums are in the user's own weights."""

    observed: float
    fitted: float
    magnitude: float  # Σ|y|, to tell when the observed total is near 0 by cancellation
    squares: float  # of the residuals
    rsquared: float
    trimmed: float
    negative: float  # fitted values below 0, when no response is
    largest_row: Hashable  # the label of the row with the largest residual
    largest_share: float  # its share of the squared residuals, or 0 if these are rounding noise
    largest_kept: float


class _Largest(NamedTuple):
    square: float
    label: Hashable
    kept: float


class _Sums(NamedTuple):
    observed: float
    fitted: float
    magnitude: float
    squares: float
    variation: float
    trimmed: float
    negative: float
    by_class: Array | None
    largest: list[_Largest]  # of each chunk


def totals(fit: Fit) -> Totals:
    problem = fit.problem
    family, noise, n = problem.family, problem.noise(fit.estimate.coef), problem.n
    sums: _Sums = fit.residuals().reduce(
        partial(_sums, family=family, share=fit.estimate.share, noise=noise, centre=problem.census.y_sum / n)
    )
    variation = sums.variation if sums.by_class is None else n - sums.by_class @ sums.by_class / n
    if sums.by_class is None and problem.sample.constant is None:
        variation += sums.observed**2 / n
    largest, exact = max(sums.largest, key=lambda top: top.square), sums.squares <= n * noise**2
    weight = problem.census.mean_weight
    return Totals(
        observed=weight * sums.observed,
        fitted=weight * sums.fitted,
        magnitude=weight * sums.magnitude,
        squares=weight * sums.squares,
        rsquared=1.0 if exact else 1 - sums.squares / variation if variation else np.nan,
        trimmed=sums.trimmed,
        negative=sums.negative if problem.census.range[0] >= 0 else 0,
        largest_row=largest.label,
        largest_share=0.0 if exact else largest.square / sums.squares,
        largest_kept=largest.kept,
    )


def _sums(part: Residuals, family: Family, share: Share, noise: float, centre: float) -> _Sums:
    chunk, mass = part.chunk, part.chunk.mass
    kept, squares = filled(share(part), len(chunk.y)), family.squared(part.residual)
    mean, weighted = part.mean[-1] if family.per_class else part.mean, times(squares, chunk.weights)
    top = int(weighted.argmax())
    return _Sums(
        observed=total(chunk.y, mass),
        fitted=total(mean, mass),
        magnitude=total(np.abs(chunk.y), mass),
        squares=total(squares, mass),
        variation=total((chunk.y - centre) ** 2, mass),
        trimmed=total(kept < TRIMMED, chunk.counts),
        negative=total(mean < -noise, chunk.counts),
        by_class=total(family.observed(chunk.y), mass) if family.per_class else None,
        largest=[_Largest(weighted[top], chunk.labels[top], kept[top])],
    )
