"""Fitting again: without a row, at other thresholds, and on folds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.rows import Chunk, times, total
from robustlm.core.solver import plain_fit
from robustlm.errors import DataError, FitError
from robustlm.fitting.fit import Fit
from robustlm.fitting.tuning import folds
from robustlm.methods import Catoni

THRESHOLDS = (np.inf, 48.0, 24.0, 12.0, 6.0, 3.0, 1.5, 0.75, 0.375, 0.1875, 0.09375)


def without_row(fit: Fit, number: tuple[int, ...], row: int) -> Fit | None:
    """The fit with one row (one copy of it) removed, or None if the others cannot be fitted."""
    by_blocks = "blocks" in fit.estimate.details

    def drop(chunk: Chunk) -> Chunk:
        others = np.arange(len(chunk.y)) != (row if chunk.number == number else -1)
        if by_blocks:  # a weight of 0 leaves the blocks as they were dealt
            removed = ~others / (1.0 if chunk.counts is None else chunk.counts)
            return replace(chunk, weights=times(1 - removed, chunk.weights))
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
            mean = family.mean(family.predictor(held, first.with_method(fit.options).params))
            squares = family.squared(family.observed(held.y) - mean)
            line += total(squares, held.mass), total(mean if mean.ndim == 1 else mean[-1], held.mass)
    return np.column_stack([np.sqrt(sums[:, 0] / mass), sums[:, 1] * fits[0].problem.n / mass])
