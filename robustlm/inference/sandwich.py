"""A fit, linearised: each row's score moves the coefficients by H⁻¹ score · x, where H is the Hessian."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.links import LOG
from robustlm.families.residuals import Residuals, evaluate
from robustlm.inference.covariance import Changes
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, Rows, times
from robustlm.problems.plain import Problem

CELLS = 2**19  # dense work on many classes or a wide design is done in pieces of about this many numbers


class ScoreTerms(NamedTuple):
    """The terms of the estimating equation: one for each row, or with several classes one for each class of each row.

    The scores, the curvature and the information include the sampling weights. None stands for ones.
    """

    chunk: Chunk
    X: Matrix
    scores: Array
    curvature: Array | None  # what leaving the term out takes from the Hessian
    information: Array | None  # the variance that the family expects of the score
    per_row: int = 1


@dataclass(frozen=True)
class Loss:
    """The two derivatives of the family's own loss. A method with another loss overrides them."""

    family: Family

    def score(self, part: Residuals) -> Array:
        return part.score

    def curvature(self, part: Residuals) -> Array | None:
        return self.family.curvature(part.chunk.y, part.mean)

    def hessian(self, problem: Problem, rows: Rows, coef: Array) -> Array:
        return rows.reduce(partial(self._hessian, coef))

    def _hessian(self, coef: Array, chunk: Chunk) -> Array:
        part = evaluate(chunk, self.family, coef)
        if self.family.per_class:
            return self.family.hessian(chunk.X, chunk.y, part.mean, chunk.case_weights)
        return chunk.X.gram(times(self.curvature(part), chunk.case_weights))

    def terms(self, coef: Array, chunk: Chunk) -> ScoreTerms:
        part = evaluate(chunk, self.family, coef)
        if self.family.per_class:
            return self._class_terms(part)
        curvature: Any = self.curvature(part)
        information: Any = self.family.information(part.mean)
        if self.family.link is LOG:
            # A gamma fit's observed curvature grows as fast as the response. Taking all of an extreme row's away would
            # far overstate the change that leaving it out makes. Half of its excess is right to the second order.
            curvature = np.minimum(curvature, information + np.maximum(part.score, 0) / 2)
        information = times(information, chunk.weights)
        return ScoreTerms(
            chunk,
            chunk.X,
            times(self.score(part), chunk.weights),
            times(curvature, chunk.weights),
            None if information is None else np.maximum(information, 1e-150),
        )

    def _class_terms(self, part: Residuals) -> ScoreTerms:
        """A class's term has ∇ log p for its x, that class's residual for its score, and p for its curvature."""
        chunk, classes = part.chunk, len(part.mean)
        X = np.stack([each.dense for each in self.family.class_gradients(chunk.X, part.mean)], axis=-1)
        chances = np.maximum(times(part.mean, chunk.weights), 1e-150).T.ravel()
        scores = times(part.score, chunk.weights).T.ravel()
        return ScoreTerms(chunk, Matrix(X.reshape(len(X), -1)), scores, chances, chances, classes)

    def pieces(self, chunk: Chunk) -> list[Chunk]:
        """Parts of a chunk whose terms fit in the cache, even with many classes."""
        if not self.family.per_class:
            return [chunk]
        cells = chunk.X.width * self.family.outputs * len(self.family.classes)
        return [chunk.take(some) for some in chunk.X.slices(cells, CELLS)]


@dataclass(frozen=True)
class ExpectedLoss(Loss):
    """R takes the expected curvature where statsmodels takes the observed one. A canonical link makes them equal."""

    def curvature(self, part: Residuals) -> Array | None:
        return self.family.information(part.mean)


@dataclass(frozen=True)
class Sandwich:
    """Any absorbed effects have been swept out of the `problem`, so that only the slopes are left."""

    problem: Problem
    rows: Rows
    coef: Array
    loss: Loss
    root: Array  # the Cholesky factor of H

    @staticmethod
    def of(problem: Problem, coef: Array, loss: Loss, rows: Rows | None = None) -> Sandwich:
        """`rows` are given where the loss needs more than the problem's own, and then has a curvature of its own."""
        least_squares = problem.family.linear and rows is None
        problem, rows, coef = problem.swept(rows or problem.rows, coef, None if least_squares else loss.curvature)
        root = problem.root if least_squares else linalg.cholesky(loss.hessian(problem, rows, coef))
        return Sandwich(problem, rows, coef, loss, root)

    @cached_property
    def whitener(self) -> Array:
        """Its columns are directions that H makes orthonormal."""
        return linalg.invert_root(self.root)

    @cached_property
    def axes(self) -> Array:
        """Those directions as the design's coefficients, one to a row."""
        shaped = self.whitener.T.reshape(len(self.root), self.problem.family.outputs, -1)
        return self.problem.basis.to_design(shaped).reshape(len(self.root), -1)

    @cached_property
    def least(self) -> float:
        """The variance that rounding gives a score. Without it, an exact fit's 1e-17 could come out significant."""
        return (self.problem.rounding(self.coef) * self.root[0, 0] / self.problem.lengths[0]) ** 2

    def whitened(self, meat: Array) -> Array:
        return self.whitener.T @ meat @ self.whitener

    def changes(self, scores: Rows) -> Changes:
        return Changes(scores, self.whitener, self.axes, np.full(len(self.root), self.least))
