"""Choosing a penalty by cross-validation, with a robust mean of the held-out losses."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from robustlm.core.blocks import Dealer
from robustlm.core.matrix import Array, Matrix
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.problem import Sample, prepare
from robustlm.core.residuals import residuals_at
from robustlm.core.rows import Chunk, MemoryRows, gather, times
from robustlm.errors import DataError, counted
from robustlm.families.gaussian import Gaussian
from robustlm.fitting.options import PENALTIES, Options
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
    dealt = Dealer.of(sample.rows, k, seed + 1, whole.clusters is not None).deal(whole)
    ordered = replace(replace(whole, labels=None).take(dealt.positions), counts=dealt.counts)
    parts = [ordered.take(slice(start, stop)) for start, stop in itertools.pairwise(dealt.edges)]
    for j, held in enumerate(parts):
        train = Chunk.stack(parts[:j] + parts[j + 1 :])
        if train.clusters is not None:
            train = replace(train, clusters=np.unique(train.clusters, return_inverse=True)[1])
        yield replace(sample, rows=MemoryRows(train.split())), held


def choose_penalty(problem: PenalisedProblem, options: Options) -> Options:
    """Replace each "cv" in turn by the strength with the least held-out deviance; lassos are chosen first."""
    unknown = [(name, term) for name in PENALTIES for term, value in options.strengths(name).items() if value == "cv"]
    if not unknown:
        return options
    splits = [(problem.on(train), held) for train, held in folds(problem.sample, FOLDS, options.seed)]
    for name, term in unknown:  # a named term must be held by something while it waits
        options = _with(options, name, term, 0.0 if term is None else problem.typical_information * (name == "ridge"))
    for name, term in unknown:
        if name == "lasso":
            grid, patience = _emptying_lasso(problem, term) * np.logspace(0.3, -3.5, 27), PATIENCE
        else:
            grid, patience = problem.typical_information * np.logspace(3, -5, 25), PATIENCE + 2
        options = _best(splits, [_with(options, name, term, float(value)) for value in grid], patience)
    return options


def _with(options: Options, penalty: str, term: str | None, value: float) -> Options:
    strength: Any = value if term is None else {**getattr(options, penalty), term: value}
    return replace(options, **{penalty: strength})


def _emptying_lasso(problem: PenalisedProblem, term: str | None) -> float:
    """The weakest lasso that leaves nothing of the term, with giants trimmed."""
    family, empty = problem.family, Catoni().fit(problem.at(0.0, 1e100))
    score = residuals_at(empty.rows or problem.rows, family, empty.coef).reduce(
        lambda part: family.gradient(part.chunk.X, times(part.score, times(empty.share(part), part.chunk.mass)))
    )
    columns = np.flatnonzero(problem.spread) if term is None else problem.named[term]
    return float(
        np.max(np.abs(family.shape(score))[..., columns] / problem.spread[columns] / problem.n, initial=1e-100)
    )


def _best(splits: list[tuple[PenalisedProblem, Chunk]], grid: list[Options], patience: int) -> Options:
    """Walk the grid from strong to weak, each fit starting from the last."""
    starts = [problem.start for problem, _ in splits]
    counts = None if splits[0][1].counts is None else np.concatenate([held.counts for _, held in splits])
    scores: list[float] = []
    for options in grid:
        losses = []
        for j, (problem, held) in enumerate(splits):
            penalised, family = problem.at(options.ridge, options.lasso, starts[j]), problem.sample.family
            starts[j] = options.method.fit(penalised, cache(partial(Catoni().fit, penalised))).coef
            eta = family.predictor(held, problem.to_design(starts[j]))
            losses.append(times(family.loss(held.y, eta), held.weights))
        scores.append(robust_mean(np.concatenate(losses), options.delta, counts))
        # Near the strong end the loss is flat, so only a clear rise ends the walk.
        if len(scores) > np.argmin(scores) + patience and scores[-1] > 1.05 * min(scores):
            break
    return grid[int(np.argmin(scores))]
