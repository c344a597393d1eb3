"""Fitting again: without a row, at other thresholds, and on folds."""

from dataclasses import replace

import numpy as np

from robustlm.errors import DataError, FitError
from robustlm.fitting.fit import Fit
from robustlm.fitting.means import MeanFunction
from robustlm.fitting.tuning import folds
from robustlm.fitting.validation import Accuracy
from robustlm.methods import Catoni
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, add, times
from robustlm.problems.solver import plain_fit

THRESHOLDS = (np.inf, 48.0, 24.0, 12.0, 6.0, 3.0, 1.5, 0.75, 0.375, 0.1875, 0.09375)


def without_row(fit: Fit, number: tuple[int, ...], row: int) -> Fit | None:
    """The fit with one row (one copy of it) removed, or None if the others cannot be fitted."""

    def drop(chunk: Chunk) -> Chunk:
        others = np.arange(len(chunk.y)) != (row if chunk.number == number else -1)
        if fit.estimate.blocks:  # a weight of 0 leaves the blocks as they were dealt
            removed = ~others / (1.0 if chunk.counts is None else chunk.counts)
            return replace(chunk, weights=times(1 - removed, chunk.weights))
        if chunk.number != number:
            return chunk
        if len(others) > 1 and (chunk.counts is None or chunk.counts[row] == 1):
            return chunk.take(np.flatnonzero(others))
        return replace(chunk, counts=times(np.ones(len(others)), chunk.counts) - ~others)

    try:
        return fit.on(fit.problem.sample.rows.map(drop))
    except DataError, FitError:
        return None


def sensitivity(fit: Fit) -> Array:
    """The coefficients at each of THRESHOLDS, from the plain fit to hard truncation."""
    problem = fit.problem
    path = [plain_fit(problem), *(Catoni(threshold).fit(problem) for threshold in THRESHOLDS[1:])]
    return np.array([problem.to_design(estimate.coef) for estimate in path])


def held_out(fits: list[Fit], k: int) -> list[Accuracy]:
    """For each fit to one sample, its score on rows that it did not see."""
    scores: tuple[Accuracy, ...] | None = None
    for train, held in folds(fits[0].problem.sample, k, fits[0].options.seed):
        first = fits[0].on(train.rows)
        scores = add(scores, tuple(_score(first.with_method(fit.options), held) for fit in fits))
    return list(scores or ())


def _score(fit: Fit, rows: Chunk) -> Accuracy:
    return Accuracy.of(rows, MeanFunction(fit.sample.family, fit.params))
