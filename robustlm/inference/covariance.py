"""The covariance of the coefficients, from the change that each independent unit makes to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Rows, times

SIGNS = (1, 1, -1)  # of the first clusters, the second clusters and their crossing
LOST = 1e-6  # a variance below this share of the largest has lost too many digits in a sum that holds both


class UnitScores(NamedTuple):
    """Unit i changes the coefficients by H⁻¹ errors[i] X[i]."""

    X: Matrix
    errors: Array
    counts: Array | None = None  # how many units each one stands for
    labels: Any = None  # of one row in each unit

    @property
    def squares(self) -> Array:
        return times(self.errors * self.errors, self.counts)


@dataclass(frozen=True)
class Changes:
    """The units' scores, and the way from a score to a change in the design's coefficients."""

    scores: Rows  # of UnitScores
    whitener: Array  # takes a score to coordinates in which the Hessian is the identity
    axes: Array  # (those coordinates, the design's coefficients)
    least: Array  # the variance that rounding alone gives each of those coordinates

    def whitened_root(self) -> Array:
        """R with RᵀR = Σ score · scoreᵀ.

        Beside one absurd response the other variances would be lost to rounding, so a second pass measures them apart.
        """
        meat = self.whitener.T @ self.scores.reduce(_meat) @ self.whitener + np.diag(self.least)
        if linalg.reciprocal_condition(meat) > LOST:
            return linalg.cholesky(meat)
        variances, vectors = np.linalg.eigh(meat)
        small = variances < LOST * variances[-1]
        root, lost = (vectors[:, ~small] * np.sqrt(variances[~small])).T, vectors[:, small].T
        if not lost.size:
            return root
        again = self.scores.reduce(partial(_meat_along, lost @ self.whitener.T)) + (lost * self.least) @ lost.T
        return np.vstack([root, linalg.square_root(again) @ lost])

    def __add__(self, other: Changes) -> Changes:
        """The changes in a sum of two estimates from the same units."""
        return Changes(
            self.scores.paired(other.scores).map(_side_by_side),
            scipy.linalg.block_diag(self.whitener, other.whitener),
            np.vstack([self.axes, other.axes]),
            np.append(self.least, other.least),
        )


def _meat(scores: UnitScores) -> Array:
    return scores.X.gram(scores.squares)


def _meat_along(directions: Array, scores: UnitScores) -> Array:
    X, squares = scores.X, scores.squares
    return np.sum([Matrix(X.take(some).dot(directions)).gram(squares[some]) for some in X.slices(len(directions))], 0)


def _side_by_side(pair: tuple[UnitScores, UnitScores]) -> UnitScores:
    X = Matrix.side_by_side([each.X.scaled(each.errors) for each in pair])
    return pair[0]._replace(X=X, errors=np.ones(X.length))


def squared_lengths(root: Array, contrasts: Matrix) -> Array:
    """|root · c|² for each contrast c."""
    lengths = np.zeros(contrasts.length)
    for some in contrasts.slices(len(root)) if len(root) else ():
        along = contrasts.take(some).dot(root)
        lengths[some] = np.einsum("ji,ji->i", along, along)
    return lengths


@dataclass(frozen=True)
class Covariance:
    """RᵀR for a root R, in the design's coefficients. A root keeps small variances exact beside huge ones.

    Two-way clusters have three roots. A variance is then V₁ + V₂ − V₁₂, and at least the larger of V₁ and V₂.
    """

    roots: tuple[Array, ...]
    extra: Array  # the root of a variance that the units cannot show, such as that of a row which fits itself
    changes: tuple[Changes, ...] = ()  # behind each root, while the rows are at hand

    @staticmethod
    def of_changes(changes: Sequence[Changes], extra: Array) -> Covariance:
        return Covariance(tuple(each.whitened_root() @ each.axes for each in changes), extra, tuple(changes))

    def variances(self, contrasts: Matrix) -> Array:
        first, *others = (squared_lengths(root, contrasts) for root in self.roots)
        if others:
            second, crossing = others
            first = np.maximum(first + second - crossing, np.maximum(first, second))
        return first + squared_lengths(self.extra, contrasts)

    def of(self, contrasts: Array, signs: Sequence[int] = SIGNS) -> Array:
        """The contrasts' covariance matrix. With two-way clusters it need not be positive definite."""
        parts = [(1, contrasts @ self.extra.T), *zip(signs, (contrasts @ root.T for root in self.roots), strict=False)]
        return np.sum([sign * along @ along.T for sign, along in parts], axis=0)

    def mapped(self, matrix: Array) -> Covariance:
        """The covariance of `matrix` times the coefficients."""
        changes = tuple(replace(each, axes=each.axes @ matrix.T) for each in self.changes)
        return Covariance(tuple(root @ matrix.T for root in self.roots), self.extra @ matrix.T, changes)

    def __add__(self, other: Covariance) -> Covariance:
        """The covariance of a sum of two estimates. Without their units' changes, they are taken to be independent."""
        extra = np.vstack([self.extra, other.extra])
        if self.changes and other.changes:
            return Covariance.of_changes([a + b for a, b in zip(self.changes, other.changes, strict=True)], extra)
        return Covariance(tuple(map(np.vstack, zip(self.roots, other.roots, strict=True))), extra)
