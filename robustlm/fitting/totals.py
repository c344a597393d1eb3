"""The sums that a summary reports: totals, R², and what was trimmed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robustlm.core.family import Family
from robustlm.core.matrix import Array
from robustlm.core.rows import times, total
from robustlm.core.solver import Residuals, Share
from robustlm.fitting.fit import Fit

TRIMMED = 0.9  # a row that keeps less than this counts as down-weighted


@dataclass(frozen=True)
class Totals:
    observed: float
    fitted: float
    magnitude: float  # Σ|y|, to tell when the observed total is near 0 by cancellation
    squares: float  # of the residuals
    rsquared: float
    trimmed: float
    negative: float  # fitted values below 0, when no response is
    largest_row: Any  # the label of the row with the largest residual
    largest_share: float  # its share of the squared residuals, or 0 if these are rounding noise
    largest_kept: float


def totals(fit: Fit) -> Totals:
    problem = fit.problem
    family, noise = problem.family, problem.noise(fit.estimate.coef)
    sums, tops = fit.residuals().reduce(
        partial(_totals, family=family, share=fit.estimate.share, noise=noise, centre=problem.census.y_sum / problem.n)
    )
    observed, fitted, magnitude, squares, variation, trimmed, negative = sums[:7]
    if family.per_class:
        variation = problem.n - sums[7:] @ sums[7:] / problem.n
    elif problem.sample.constant is None:
        variation += observed**2 / problem.n
    largest, label, kept = max(tops, key=lambda top: top[0])
    exact = squares <= problem.n * noise**2
    return Totals(
        observed,
        fitted,
        magnitude,
        squares,
        1.0 if exact else 1 - squares / variation if variation else np.nan,
        trimmed,
        negative if problem.census.range[0] >= 0 else 0,
        label,
        0.0 if exact else largest / squares,
        kept,
    )


def _totals(part: Residuals, family: Family, share: Share, noise: float, centre: float) -> tuple[Array, list[Any]]:
    chunk, mean, residual, _ = part
    kept, squares = times(np.ones(len(chunk.y)), share(part)), family.squared(residual)
    by_class = total(family.observed(chunk.y), chunk.mass) if mean.ndim > 1 else []
    mean = mean if mean.ndim == 1 else mean[-1]
    weighted = [
        total(values, chunk.mass) for values in (chunk.y, mean, np.abs(chunk.y), squares, (chunk.y - centre) ** 2)
    ]
    counted = [total(flags, chunk.counts) for flags in (kept < TRIMMED, mean < -noise)]
    squares = times(squares, chunk.weights)
    top = int(squares.argmax())
    return np.array([*weighted, *counted, *by_class]), [(squares[top], chunk.labels[top], kept[top])]
