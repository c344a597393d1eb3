"""What a fit did to the rows: totals, trimming, influence, and how it would change."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from robustlm.core import linalg
from robustlm.core.families import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import Chunk, times, total
from robustlm.core.solver import Residuals, Share, keep_all, newton_sums, plain_fit, residuals_at
from robustlm.errors import DataError, FitError
from robustlm.fitting.fit import Fit
from robustlm.fitting.tuning import folds
from robustlm.methods import Catoni

TRIMMED = 0.9  # a row that keeps less than this counts as down-weighted
THRESHOLDS = (np.inf, 48.0, 24.0, 12.0, 6.0, 3.0, 1.5, 0.75, 0.375, 0.1875, 0.09375)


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
    family, noise = problem.family, 100 * problem.rounding(fit.estimate.coef)
    sums, tops = fit.residuals().reduce(
        partial(_totals, family=family, share=fit.estimate.share, noise=noise, centre=problem.census.y_sum / problem.n)
    )
    observed, fitted, magnitude, squares, variation, trimmed, negative = sums[:7]
    if family.name == "multinomial":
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
    chunk, mean, residual = part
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


class Influence:
    """Each row's effect on a fit."""

    def __init__(self, fit: Fit, share: Share | None = None) -> None:
        problem = fit.problem
        self.family = family = problem.family
        self.share = share = fit.estimate.share if share is None else share
        self.residuals = fit.residuals()

        def sums(part: Residuals) -> tuple[Array, float, float]:
            hessian = newton_sums(part, family)[1]
            kept = family.squared(times(part.residual, share(part)))
            slope = times(np.ones(part.mean.shape), family.slope(part.mean))
            return hessian, total(kept, part.chunk.mass), total(slope, part.chunk.mass).sum()

        hessian, squares, curvature = self.residuals.reduce(sums)
        if problem.penalty is not None:
            hessian = problem.penalty.curvature(hessian + np.diag(1e-6 * hessian.diagonal()), problem.n)
        self.inverse = linalg.invert(linalg.cholesky(hessian))
        self.sigma = max(np.sqrt(squares / curvature), 100 * problem.rounding(fit.estimate.coef), 1e-150)

    def columns(self) -> Any:
        """A function from a chunk's residuals, and contrasts, to its rows' measures."""
        return partial(_influence, family=self.family, share=self.share, inverse=self.inverse, sigma=self.sigma)


def _influence(part: Residuals, contrasts: Array, family: Family, share: Share, inverse: Array, sigma: float) -> Array:
    """Lines of residual, leverage, kept share, amount trimmed, pull, and the shift in each contrast."""
    chunk, mean, residual = part
    kept = times(np.ones(len(chunk.y)), share(part))
    force: Any
    if mean.ndim == 1:
        direction, force, reach = chunk.X, residual, chunk.X.quadratic(inverse)
        leverage = times(reach, times(family.slope(mean), chunk.weights))
    else:
        direction, force = Matrix(family.row_scores(chunk.X, residual)), 1.0
        reach, residual = direction.quadratic(inverse), np.sqrt(family.squared(residual))
        by_class = [
            Matrix(family.row_scores(chunk.X, unit[:, None] - mean)).quadratic(inverse) for unit in np.eye(len(mean))
        ]
        leverage = times((mean * by_class).sum(axis=0) / family.outputs, chunk.weights)
    force = times(force * kept, chunk.weights) / np.where(leverage * kept < 1 - 1e-8, 1 - leverage * kept, np.inf)
    pull = np.abs(force) * np.sqrt(reach.clip(0)) / sigma
    return np.concatenate(
        [[residual, leverage, kept, (1 - kept) * residual, pull], direction.dot(contrasts @ inverse) * force]
    )


def most_influential(fit: Fit) -> tuple[tuple[int, ...], int, Any]:
    """The chunk, position and label of the row that would pull hardest if nothing were trimmed."""
    problem, influence = fit.problem, Influence(fit, keep_all)
    measure, no_contrasts = influence.columns(), np.zeros((0, len(fit.estimate.coef)))

    def strongest(part: Residuals) -> list[Any]:
        pull = measure(part, no_contrasts)[4]
        row = int(pull.argmax())
        return [(pull[row], part.chunk.number, row, part.chunk.labels[row])]

    return max(residuals_at(problem.rows, problem.family, fit.estimate.coef).reduce(strongest), key=lambda top: top[0])[
        1:
    ]


def without_row(fit: Fit, number: tuple[int, ...], row: int) -> Fit | None:
    """The fit with one row (one copy of it) removed, or None if the others cannot be fitted."""
    by_blocks = "blocks" in fit.estimate.details

    def drop(chunk: Chunk) -> Chunk:
        others = np.arange(len(chunk.y)) != (row if chunk.number == number else -1)
        if by_blocks:  # a weight of 0 leaves the blocks as they were dealt
            return replace(
                chunk,
                weights=times(
                    1 - times(1.0 * ~others, None if chunk.counts is None else 1 / chunk.counts), chunk.weights
                ),
            )
        if chunk.number != number:
            return chunk
        if len(others) > 1 and (chunk.counts is None or chunk.counts[row] == 1):
            return chunk.take(np.flatnonzero(others))
        return replace(chunk, counts=times(np.ones(len(others)), chunk.counts) - ~others)

    try:
        return fit.on(fit.problem.sample.rows.map(drop))
    except (DataError, FitError):
        return None


def sensitivity(fit: Fit) -> Array:
    """The coefficients at each of THRESHOLDS, from the plain fit to hard truncation."""
    problem = fit.problem
    path = [plain_fit(problem), *(Catoni(threshold).fit(problem) for threshold in THRESHOLDS[1:])]
    return np.array([problem.to_design(estimate.coef) for estimate in path])


def held_out(fits: list[Fit], k: int) -> Array:
    """For each fit to one sample: the root mean squared held-out error, and the held-out predictions' total."""
    sample, sums, mass = fits[0].problem.sample, np.zeros((len(fits), 2)), 0.0
    family = sample.family
    for train, held in folds(sample, k, fits[0].options.seed):
        first = fits[0].on(train.rows)
        mass += len(held.y) if held.mass is None else held.mass.sum()
        for line, fit in zip(sums, fits, strict=True):
            mean = family.mean(held.predictor(family.shape(first.with_method(fit.options).params)))
            squares = family.squared(family.observed(held.y) - mean)
            line += total(squares, held.mass), total(mean if mean.ndim == 1 else mean[-1], held.mass)
    return np.column_stack([np.sqrt(sums[:, 0] / mass), sums[:, 1] * fits[0].problem.n / mass])
