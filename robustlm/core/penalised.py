"""A regression with a ridge or a lasso, on centred columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from robustlm.core import linalg
from robustlm.core.basis import gram_of, standardise
from robustlm.core.matrix import Array
from robustlm.core.penalty import Penalty
from robustlm.core.problem import (
    Moments,
    Problem,
    Sample,
    check_width,
    column_sums,
    constant_start,
    survey,
    with_leverage,
)
from robustlm.core.rows import Chunk, Rows

WIDE = 300  # past this many columns, a penalised fit does without the full XᵀWX
LIGHT = 1e-3  # the ridge in `root`, since a penalty lets the columns be collinear
PILOT = 1e-2  # the ridge of a fit that is made before the strengths are known


@dataclass(frozen=True)
class PenalisedProblem(Problem):
    spread: Array  # the columns' standard deviations, and 0 for the intercept
    penalty: Penalty

    def on(self, sample: Sample) -> PenalisedProblem:
        return prepare_penalised(sample, self.delta, self.seed)

    @property
    def leveraged(self) -> Rows:
        """The rows carry it from the start, so that every strength shares it."""
        return self.rows

    @property
    def typical_information(self) -> float:
        """Of a row at the mean response, by which a ridge is to be measured."""
        family = self.family
        information = None if family.bounded else family.information(np.asarray(self.census.y_sum / self.n))
        return 1.0 if information is None else float(information)

    def at(self, ridge: float, lasso: float, start: Array | None = None) -> Self:
        """With these strengths on the standardised coefficients."""
        spread = np.tile(self.spread, self.family.outputs)
        penalty = Penalty(ridge * spread**2, lasso * spread)
        if self.family.outputs > 1:
            # A shift common to all classes' intercepts changes nothing, so this only pins the first at 0.
            penalty.ridge[: self.width] += self.lengths**2 * (self.spread == 0)
        return replace(self, penalty=penalty, start=self.start if start is None else start)


@dataclass(frozen=True)
class WideProblem(PenalisedProblem):
    """Too wide for XᵀWX: `gram` is only a diagonal that stands in for it, to measure steps and leverage."""

    @cached_property
    def whitener(self) -> Array:
        return np.diag(1 / self.root.diagonal())

    def whiten(self, coef: Array) -> Array:
        return (self.family.shape(coef) * self.lengths).ravel()


def prepare_penalised(sample: Sample, delta: float, seed: int) -> PenalisedProblem:
    """With a pilot ridge, until `at` sets the strengths."""
    found, family = survey(sample, _moments, 2), sample.family.under_penalty()
    census, n, means = found.census, found.census.n, found.moments.sums / found.census.n
    rows, basis, spread = standardise(found.rows, means, sample.dense_at, sample.constant, n)
    check_width(sample, basis)
    kind = PenalisedProblem if len(spread) <= min(WIDE, n / 2) else WideProblem
    if kind is WideProblem:
        squares = n * np.where(spread > 0, spread, 1.0) ** 2
        gram, root = np.diag(squares), np.diag(np.sqrt(squares))
        rows = rows.map(partial(_with_diagonal_leverage, scales=1 / squares))
    else:
        gram = rows.reduce(gram_of)
        root = linalg.cholesky(gram + np.diag(LIGHT * n * spread**2))
        rows = with_leverage(rows, linalg.invert_root(root))
    level = np.divide(1, means[basis.kept], out=np.zeros(len(spread)), where=spread == 0)
    start, constant = constant_start(family, census, level), level if level.any() else None
    shared = (sample, rows, family, basis, census, found.columns, gram, root, start, constant, delta, seed)
    problem = kind(*shared, spread, Penalty(0 * start, 0 * start))
    return problem.at(PILOT * problem.typical_information, 0.0)


def _moments(chunk: Chunk) -> Moments:
    return Moments(column_sums(chunk), chunk.X.squares(chunk.mass))


def _with_diagonal_leverage(chunk: Chunk, scales: Array) -> Chunk:
    X = chunk.X
    leverage = scales[X.dense_at] @ X.dense**2
    if not X.is_dense:
        leverage += (scales[X.codes] * X.values**2).sum(axis=1)
    return replace(chunk, leverage=leverage)
