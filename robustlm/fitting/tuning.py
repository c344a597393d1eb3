"""Choosing a penalty by cross-validation, with a robust mean of the held-out losses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from robustlm.errors import DataError, counted
from robustlm.families.gaussian import Gaussian
from robustlm.families.residuals import residuals_at, score_sum
from robustlm.fitting.options import PENALTIES, Options
from robustlm.methods import Catoni
from robustlm.methods.catoni import default_on
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, MemoryRows, gather, times
from robustlm.problems.blocks import Dealer
from robustlm.problems.penalised import PenalisedProblem
from robustlm.problems.plain import Problem, Sample, prepare

FOLDS = 5
PATIENCE = 4  # weaker penalties are not tried after so many have failed to improve
HARD = 1e-8  # this δ caps some twenty held-out losses, since a few extreme ones would hide one term's small gain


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
        if not sample.family.linear and train.y.min() == train.y.max() != held.y.mean():
            events = counted(np.count_nonzero(held.y != train.y[0]), "row")
            raise DataError(
                f"{sample.response!r} differs from {train.y[0]:g} in only {events}, which leaves one fold's training "
                "rows nothing to fit. Cross-validation needs more events; do without it."
            )
        if train.clusters is not None:
            train = replace(train, clusters=np.unique(train.clusters, return_inverse=True)[1])
        yield replace(sample, rows=MemoryRows(train.split())), held


def choose_penalty(penalised: Problem, options: Options) -> Options:
    """Replace each "cv" in turn by the strength with the least held-out deviance; lassos are chosen first."""
    unknown = [(name, term) for name in PENALTIES for term, value in options.strengths(name).items() if value == "cv"]
    if not unknown:
        return options
    problem = cast(PenalisedProblem, penalised)
    splits = _splits(problem, [term for _, term in unknown if term is not None], options.seed)
    for name, term in unknown:
        options = _with(options, name, term, 0.0)
    # A term that waits its turn is held at a middling strength, if nothing else holds it.
    for name, term in unknown[1:]:
        if term not in (*options.penalised_terms, unknown[0][1]):
            middling = problem.typical_information if name == "ridge" else _emptying_lasso(problem, term) / 10
            options = _with(options, name, term, middling)
    for name, term in unknown:
        if name == "lasso":
            grid, patience = _emptying_lasso(problem, term) * np.logspace(0.3, -3.5, 27), PATIENCE
        else:
            grid, patience = problem.typical_information * np.logspace(3, -5, 25), PATIENCE + 2
        if term is not None:
            grid = np.unique(np.maximum(grid, _weakest(problem, name, term)))[::-1]
        options = _best(splits, [_with(options, name, term, float(value)) for value in grid], patience, term)
    return options


def _splits(problem: PenalisedProblem, terms: list[str], seed: int) -> list[tuple[PenalisedProblem, Chunk]]:
    """Whole clusters are held out, unless each level of a term lies in one fold, where no other could predict it."""
    sample = problem.sample
    if terms and sample.groupings.get("cluster"):
        recoded = folds(replace(sample, rows=problem.rows), FOLDS, seed)  # these rows have a column for every level
        folds_with_column = np.count_nonzero([held.X.squares() for _, held in recoded], axis=0)
        if any((folds_with_column[problem.named[term]] <= 1).all() for term in terms):
            sample = replace(sample, rows=sample.rows.map(lambda chunk: replace(chunk, clusters=None)))
    return [(problem.on(train), held) for train, held in folds(sample, FOLDS, seed)]


def _clear_rise(best: float, first: float, term: str | None) -> float:
    """The rise in loss that ends the search. Many columns may gain at very different strengths, so it is larger."""
    return 0.05 * best if term is None else float(np.clip((first - best) / 10, 5e-4 * best, 0.05 * best))


def _with(options: Options, penalty: str, term: str | None, value: float) -> Options:
    strength: Any = value if term is None else {**getattr(options, penalty), term: value}
    return replace(options, **{penalty: strength})


def _weakest(problem: PenalisedProblem, penalty: str, term: str) -> float:
    """The strength that is worth one event to a level, if some level has none.

    Held-out rows of such a level always favour a lower mean, so cross-validation alone would take it to 0.
    """
    family, columns = problem.family, problem.named[term]
    if family.linear or family.per_class:
        return 0.0

    def inside(chunk: Chunk) -> Array:
        return np.array([chunk.X.squares(times(1.0 * rows, chunk.case_weights)) for rows in family.link.room(chunk.y)])

    above, below = problem.rows.reduce(inside)[:, columns]
    if ((above > 0) == (below > 0)).all():
        return 0.0
    events = problem.n - problem.overview.tally[0.0]
    per_row = 0.5 / problem.n if family.bounded else problem.typical_information / events
    return per_row / float(problem.spread[columns].mean()) ** (2 if penalty == "ridge" else 1)


def _emptying_lasso(problem: PenalisedProblem, term: str | None) -> float:
    """The weakest lasso that sets all of the term's coefficients to 0, with extreme responses capped."""
    family, empty = problem.family, Catoni().fit(problem.at(0.0, 1e100))
    residuals = residuals_at(empty.rows or problem.rows, family, empty.coef)
    score = residuals.reduce(lambda part: score_sum(part, family, empty.share(part)))
    columns = np.flatnonzero(problem.spread) if term is None else problem.named[term]
    return float(
        np.max(np.abs(family.shape(score))[..., columns] / problem.spread[columns] / problem.n, initial=1e-100)
    )


def _best(
    splits: list[tuple[PenalisedProblem, Chunk]], grid: list[Options], patience: int, term: str | None
) -> Options:
    """Walk the grid from strong to weak, each fit starting from the last."""
    starts, family = [problem.start for problem, _ in splits], splits[0][0].sample.family
    repeats = [held.counts for _, held in splits if held.counts is not None]
    counts = np.concatenate(repeats) if repeats else None
    scores: list[float] = []
    for options in grid:
        losses = []
        for j, (problem, held) in enumerate(splits):
            penalised = replace(problem.at(options.ridge, options.lasso), start=starts[j], rough=True)
            starts[j] = options.method.fit(penalised, default_on(penalised)).coef
            eta = family.predictor(held, problem.to_design(starts[j]))
            losses.append(times(family.loss(held.y, eta), held.weights))
        scores.append(robust_mean(np.concatenate(losses), HARD if term else options.delta, counts))
        best = min(scores)
        if len(scores) > np.argmin(scores) + patience and scores[-1] > best + _clear_rise(best, scores[0], term):
            break
    return grid[int(np.argmin(scores))]
