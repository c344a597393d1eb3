"""A fit, linearised: each row's score moves the coefficients by H⁻¹ score · x."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.family import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.residuals import Residuals, Share, evaluate, keep_all
from robustlm.core.rows import Chunk, Rows, times, total
from robustlm.inference.absorbed import inflation

CELLS = 2**19  # of the dense arrays that clusters and classes need


class Lines(NamedTuple):
    """The terms of the score: one for each row, or with several classes one for each class of each row."""

    X: Matrix
    information: Array | None  # with the sampling weights, as the scores are
    scores: Array
    kept: Array | None  # the share that the fit kept
    counts: Array | None  # of each row
    per_row: int
    leverage: Array | None  # xᵀH⁻¹x, if it is known


class Covariance(NamedTuple):
    """Axes along which H is the identity and the covariance is diagonal."""

    axes: Array  # (coefficients, axes)
    variances: Array

    def of(self, contrasts: Array) -> Array:
        along = contrasts @ self.axes
        return (along * self.variances) @ along.T


@dataclass(frozen=True)
class Linearisation:
    """Turns a chunk into lines. It holds no rows, so it can travel to workers."""

    family: Family
    coef: Array
    root: Array  # of H
    whitener: Array  # its inverse
    share: Share
    score: Callable[[Residuals], Array] | None  # in place of the family's, for another loss
    inflation: float = 1.0  # of the errors, for what absorbed effects have taken from the residuals

    def pieces(self, chunk: Chunk) -> list[Chunk]:
        """Parts of a chunk whose lines fit in the cache."""
        if not self.family.per_class:
            return [chunk]
        return [chunk.take(some) for some in chunk.X.slices(len(self.coef) * len(self.family.classes), CELLS)]

    def __call__(self, chunk: Chunk) -> Lines:
        family = self.family
        part = evaluate(chunk, family, self.coef)
        if family.per_class:
            return self._class_lines(part)
        information = times(family.information(part.mean), chunk.weights)
        return Lines(
            chunk.X,
            None if information is None else np.maximum(information, 1e-150),
            times(part.score if self.score is None else self.score(part), chunk.weights),
            self.share(part),
            chunk.counts,
            1,
            chunk.leverage if family.linear else None,
        )

    def _class_lines(self, part: Residuals) -> Lines:
        """A class's line is ∇ log p, with information p and that class's residual."""
        chunk, classes, kept = part.chunk, len(part.mean), self.share(part)
        X = np.stack([each.dense for each in self.family.class_gradients(chunk.X, part.mean)], axis=-1)
        return Lines(
            Matrix(X.reshape(len(self.coef), -1)),
            np.maximum(times(part.mean, chunk.weights), 1e-150).T.ravel(),
            times(part.score, chunk.weights).T.ravel(),
            None if kept is None else kept.repeat(classes),
            chunk.counts,
            classes,
            None,
        )


class Sandwich:
    def __init__(
        self,
        problem: Problem,
        rows: Rows,
        coef: Array,
        root: Array,
        share: Share = keep_all,
        score: Callable[[Residuals], Array] | None = None,
    ) -> None:
        """`rows` are the problem's, with whatever `share` needs."""
        self.problem, self.root, self.whitener = problem, root, linalg.invert_root(root)
        self.rows = rows
        self.lines = Linearisation(problem.family, coef, root, self.whitener, share, score)
        # Rounding does not average out. Without this floor, an exact fit's 1e-17 could come out significant.
        self.least = (problem.rounding(coef) * root[0, 0] / problem.lengths[0]) ** 2

    def lines_for(self, *clusterings: Array) -> Linearisation:
        if not self.problem.sample.absorbed:
            return self.lines
        return replace(self.lines, inflation=inflation(self.problem, self.lines.coef, self.lines.share, *clusterings))

    def directions(self, contrasts: Array) -> tuple[Array, Array]:
        """H⁻¹c over its length √(cᵀH⁻¹c), and that length. The scaling keeps high powers in range."""
        whitened = contrasts @ self.whitener
        lengths = np.sqrt(np.maximum(total(whitened * whitened, None), 1e-300))
        return (whitened / lengths[:, None]) @ self.whitener.T, lengths

    def covariance(self, meat: Array) -> Covariance:
        """H⁻¹ meat H⁻¹."""
        variances, vectors = np.linalg.eigh(self.whitener.T @ meat @ self.whitener)
        return Covariance(self.whitener @ vectors, variances)


def hessian_root(problem: Problem, coef: Array, responses: Callable[[Residuals], Array]) -> Array:
    """The Cholesky factor of H: the observed one at the real `responses`, and the expected one at their means."""
    if problem.family.linear:
        return problem.root
    return linalg.cholesky(problem.rows.reduce(partial(_hessian, problem.family, coef, responses)))


def _hessian(family: Family, coef: Array, responses: Callable[[Residuals], Array], chunk: Chunk) -> Array:
    part = evaluate(chunk, family, coef)
    return family.hessian(chunk.X, responses(part), part.mean, chunk.mass)
