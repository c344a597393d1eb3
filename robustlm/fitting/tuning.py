"""Choosing a penalty by cross-validation, with a robust mean of the held-out losses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from robustlm.core.blocks import Dealer
from robustlm.core.matrix import Array, Matrix
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.problem import Sample, prepare
from robustlm.core.residuals import residuals_at
from robustlm.core.rows import Chunk, MemoryRows, gather, times
from robustlm.errors import DataError, counted
from robustlm.families.gaussian import Gaussian
from robustlm.fitting.options import Options
from robustlm.methods import Catoni

FOLDS = 5
PATIENCE = 4  # weaker penalties are not tried after so many have failed to improve


def mean_sample(values: Array, counts: Array | None = None) -> Sample:
    """The regression of `values` on an intercept."""
    rows = MemoryRows(Chunk(Matrix(np.ones((1, len(values)))), values, counts=counts).split())
    return Sample(rows, Gaussian(), ["mean"], "x", np.arange(1), np.ones(1))


def robust_mean(values: Array, delta: float, counts: Array | None = None) -> float:
    problem = prepare(mean_sample(values, counts), delta, 0)
    return float(problem.to_design(Catoni().fit(problem).coef)[0])


def folds(sample: Sample, k: int, seed: int) -> Iterator[tuple[Sample, Chunk]]:
    """Each fold's training sample and held-out rows. Clusters stay whole."""
    whole = gather(sample.rows)
    units = len(whole.y) if whole.clusters is None else int(whole.clusters.max()) + 1
    if units < k:
        raise DataError(f"{counted(units, 'row' if whole.clusters is None else 'cluster')} are too few for {k} folds.")
    parts = Dealer.of(sample.rows, k, seed + 1, whole.clusters is not None).split(whole)
    for j, held in enumerate(parts):
        train = Chunk.stack(parts[:j] + parts[j + 1 :])
        if train.clusters is not None:
            train = replace(train, clusters=np.unique(train.clusters, return_inverse=True)[1])
        yield replace(sample, rows=MemoryRows(train.split())), held


def choose_penalty(problem: PenalisedProblem, options: Options) -> Options:
    """Replace each "cv" by the strength with the least held-out loss; the lasso is chosen first."""
    if "cv" not in (options.ridge, options.lasso):
        return options
    splits = [(problem.on(train), held) for train, held in folds(problem.sample, FOLDS, options.seed)]
    if options.lasso == "cv":
        ridge = 0.0 if options.ridge == "cv" else options.ridge
        grid = [(ridge, lasso) for lasso in _emptying_lasso(problem) * np.logspace(0.3, -3.5, 27)]
        options = replace(options, lasso=_best(splits, options, grid)[1])
    if options.ridge == "cv":
        curvature = problem.typical_information
        grid = [(ridge, options.lasso) for ridge in curvature * np.logspace(3, -5, 25)]
        options = replace(options, ridge=_best(splits, options, grid, PATIENCE + 2)[0])
    return options


def _emptying_lasso(problem: PenalisedProblem) -> float:
    """The weakest lasso that leaves only the intercept, with giants trimmed."""
    family, empty = problem.family, Catoni().fit(problem.at(0.0, 1e100))
    score = residuals_at(empty.rows or problem.rows, family, empty.coef).reduce(
        lambda part: family.gradient(part.chunk.X, times(part.score, times(empty.share(part), part.chunk.mass)))
    )
    return max(float(np.max(np.abs(family.shape(score)) / problem.lengths)) / problem.n, 1e-100)


def _best(
    splits: list[tuple[PenalisedProblem, Chunk]],
    options: Options,
    grid: list[tuple[float, float]],
    patience: int = PATIENCE,
) -> tuple[float, float]:
    """Walk the grid from strong to weak, each fit starting from the last."""
    starts = [problem.start for problem, _ in splits]
    counts = None if splits[0][1].counts is None else np.concatenate([held.counts for _, held in splits])
    scores: list[float] = []
    for ridge, lasso in grid:
        losses = []
        for j, (problem, held) in enumerate(splits):
            penalised, family = problem.at(ridge, lasso, starts[j]), problem.sample.family
            starts[j] = options.method.fit(penalised, cache(partial(Catoni().fit, penalised))).coef
            eta = family.predictor(held, problem.to_design(starts[j]))
            losses.append(times(family.loss(held.y, eta), held.weights))
        scores.append(robust_mean(np.concatenate(losses), options.delta, counts))
        # Near the strong end the loss is flat, so only a clear rise ends the walk.
        if len(scores) > np.argmin(scores) + patience and scores[-1] > 1.05 * min(scores):
            break
    ridge, lasso = grid[int(np.argmin(scores))]
    return float(ridge), float(lasso)
