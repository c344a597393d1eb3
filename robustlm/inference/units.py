"""Independent units, rows or clusters, each with the change that leaving it out would make (HC3 and CR3)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.inference.covariance import UnitScores
from robustlm.inference.sandwich import CELLS, ScoreTerms
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import filled, times

SELF_FITTED = 1 - 1e-8  # past this leverage a unit fits itself, and has no residual to learn from
SERIES_LEVERAGE = 0.005  # below this leverage, a series is summed in place of solving a system for each cluster
PRECISION = 1e-6  # the relative error that a shortcut may leave in a unit's change


class Units(NamedTuple):
    """Consecutive units of `size` terms each."""

    terms: ScoreTerms
    size: int
    copies: Array | None  # how often each term is repeated within its unit
    leverage: Array  # at least the greatest eigenvalue of each unit's hat matrix, where it does not fit itself
    left_out: UnitScores
    self_fitted: Array  # the whitened directions in which a unit fits itself, one to a row
    centred: Array | None = None  # each unit's sum of Pearson residuals, where those are centred within strata

    @property
    def codes(self) -> Array:
        """Which clusters these are."""
        return self.terms.chunk.clusters[:: self.size // self.terms.per_row]

    @property
    def pearson(self) -> Array:
        scores, information = self.terms.scores, self.terms.information
        return scores if information is None else scores / np.sqrt(information)

    def per_unit(self, values: Array) -> Array:
        """Sum the terms of each unit, along the last axis."""
        values = times(values, self.copies)
        return values if self.size == 1 else values.reshape(*values.shape[:-1], -1, self.size) @ np.ones(self.size)

    @property
    def repeats(self) -> Array | None:
        """How often each term is repeated in all."""
        counts = self.left_out.counts
        return self.copies if counts is None else times(counts.repeat(self.size), self.copies)


@dataclass(frozen=True)
class LeaveOut:
    """Makes units from terms, given the Hessian's Cholesky factor and its inverse. It can travel to workers."""

    root: Array
    whitener: Array
    excess: float = math.inf  # a limit on the share by which xᵀH⁻¹x exceeds the leverage that the rows already know

    def rows(self, terms: ScoreTerms) -> Units:
        """Every row is a unit."""
        chunk, X, curvature = terms.chunk, terms.X, terms.curvature
        if terms.per_row > 1:
            return self._groups(terms, 1, chunk.counts, None)
        leverage = times(self._reach(terms), curvature)
        free, self_fitted = 1 - leverage, self.root[:0]
        if free.min() < 1 - SELF_FITTED:
            fitted = np.flatnonzero(free < 1 - SELF_FITTED)
            self_fitted = X.take(fitted).dot(self.whitener.T).T
            self_fitted, free[fitted] = self_fitted / np.linalg.norm(self_fitted, axis=1, keepdims=True), np.inf
        return Units(
            terms, 1, None, leverage, UnitScores(X, terms.scores / free, chunk.counts, chunk.labels), self_fitted
        )

    def _reach(self, terms: ScoreTerms) -> Array:
        """xᵀH⁻¹x. In a large sample, the known leverage is as good as exact for nearly all rows."""
        known, inverse = terms.chunk.leverage, self.whitener @ self.whitener.T
        if known is None or math.isinf(self.excess):
            return terms.X.quadratic(inverse)
        reach = known
        if (inexact := np.flatnonzero(times(known, terms.curvature) * self.excess > PRECISION)).size:
            reach = known.copy()
            reach[inexact] = terms.X.take(inexact).quadratic(inverse)
        return reach

    def clusters(self, terms: ScoreTerms, rows: int) -> Units:
        """Every `rows` consecutive rows are a unit. A row's repeats are all inside its cluster."""
        counts = terms.chunk.counts
        return self._groups(terms, rows, None, None if counts is None else counts.repeat(terms.per_row))

    def _groups(self, terms: ScoreTerms, rows: int, counts: Array | None, copies: Array | None) -> Units:
        """The whitened rows are dense even if the design is not, so they are made for a few groups at a time."""
        size, labels = rows * terms.per_row, terms.chunk.labels
        scores, curvature = times(terms.scores, copies), filled(times(terms.curvature, copies), terms.X.length)
        step = size * max(CELLS // (size * len(self.root)), 1)
        tiles = (slice(start, start + step) for start in range(0, terms.X.length, step))
        parts = [self._changes(terms.X.take(some), scores[some], curvature[some], size) for some in tiles]
        changes, leverage, self_fitted = map(np.concatenate, zip(*parts, strict=True))
        ones, first_rows = np.ones(len(leverage)), None if labels is None else labels[::rows]
        left_out = UnitScores(Matrix(self.root.T @ changes.T), ones, counts, first_rows)
        return Units(terms, size, copies, leverage, left_out, self_fitted)

    def _changes(self, X: Matrix, scores: Array, curvature: Array, size: int) -> tuple[Array, Array, Array]:
        """A group with the whitened score s and the whitened rows Z changes the fit by (I − ZᵀZ)⁻¹ s."""
        Z = X.dot(self.whitener.T).reshape(len(self.root), -1, size)
        scores = np.einsum("pgi,gi->pg", Z, scores.reshape(-1, size))
        Z *= np.sqrt(curvature).reshape(-1, size)
        leverage = np.einsum("pgi,pgi->g", Z, Z)
        if leverage.max() < SERIES_LEVERAGE:
            return _by_series(Z, scores, leverage.max()).T, leverage, self.root[:0]
        return _by_solving(np.moveaxis(Z, 0, -1), scores.T[..., None])


def _by_series(Z: Array, scores: Array, leverage: float) -> Array:
    """s + ZᵀZ s + (ZᵀZ)² s + ..., where no group has much leverage. Many tiny systems would be slow to solve."""
    term, changes = scores, scores.copy()
    for _ in range(math.floor(math.log(PRECISION) / math.log(max(leverage, PRECISION)))):
        term = np.einsum("pgi,gi->pg", Z, np.einsum("pgi,pg->gi", Z, term))
        changes += term
    return changes


def _by_solving(Z: Array, scores: Array) -> tuple[Array, Array, Array]:
    """Through the smaller of ZZᵀ and ZᵀZ. Also gives the `leverage` and the `self_fitted` directions of `Units`."""
    Zt = Z.swapaxes(1, 2)
    if Z.shape[1] <= Z.shape[2]:
        hats = Z @ Zt
        more, owners, self_fitted = _resolve(hats, Z @ scores)
        more, self_fitted = Zt @ more, np.einsum("aij,aj->ai", Zt[owners], self_fitted)
    else:
        hats = Zt @ Z
        more, owners, self_fitted = _resolve(hats, hats @ scores)
    squared_eigenvalues = np.einsum("gij,gij->g", hats, hats) - np.bincount(owners, minlength=len(hats))
    return (scores + more)[..., 0], np.sqrt(squared_eigenvalues.clip(0, 1)), self_fitted


def _resolve(hats: Array, right: Array) -> tuple[Array, Array, Array]:
    """(I − hat)⁻¹ right, but −right along an eigenvalue of 1, which cancels the score there.

    Also gives those eigenvectors, after the group that each belongs to.
    """
    risky = np.einsum("gii->g", hats) > 0.99
    system = np.eye(hats.shape[1]) - hats
    system[risky] = np.eye(hats.shape[1])
    solved = np.linalg.solve(system, right)
    values, vectors = np.linalg.eigh(hats[risky])
    factors = np.where(values > SELF_FITTED, -1.0, 1 / np.maximum(1 - values, 1 - SELF_FITTED))
    solved[risky] = vectors @ (factors[..., None] * (vectors.swapaxes(1, 2) @ right[risky]))
    group, which = np.nonzero(values > SELF_FITTED)
    return solved, np.flatnonzero(risky)[group], vectors[group, :, which]
