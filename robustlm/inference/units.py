"""Independent units, rows or clusters, each with the change that leaving it out would make (HC3, CR3)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import times, total
from robustlm.inference.sandwich import Linearisation, Lines

SELF_FITTED = 1 - 1e-8  # past this leverage a unit fits itself, and has no residual to learn from
SLIGHT, NEGLIGIBLE = 0.005, 1e-7  # a leverage below which a series is summed, and the term at which it ends
CAP = 4.0  # a pooled error keeps this multiple of what the fit kept, so that one typo cannot widen every bound


class Units(NamedTuple):
    """Consecutive units of `size` lines each. A unit's effect on the coefficients is H⁻¹ Σ error · x over its lines."""

    X: Matrix
    information: Array | None
    scores: Array
    kept: Array | None
    errors: Array  # the scores, corrected for the unit's own leverage
    trimmed: Array  # the same, of the part that the fit kept
    capped: Array  # the same, of the part that may be pooled
    length: float  # the squared trimmed effects, summed over the units and over whitened directions
    size: int
    counts: Array | None  # of each unit
    copies: Array | None  # of each line within its unit
    leverage: Array | None = None  # xᵀH⁻¹x, where units are single lines
    unseen: Array | None = None  # Σ x xᵀ over the directions in which a unit fits itself
    n_unseen: int = 0

    def per_unit(self, lines: Array) -> Array:
        lines = times(lines, self.copies)
        return lines if self.size == 1 else lines.reshape(*lines.shape[:-1], -1, self.size) @ np.ones(self.size)

    @property
    def repeats(self) -> Array | None:
        """Of each line."""
        return self.copies if self.counts is None else times(self.counts.repeat(self.size), self.copies)

    @property
    def pearson(self) -> Array:
        """The capped errors, on a scale on which all lines would be equally noisy."""
        return self.capped if self.information is None else self.capped / np.sqrt(self.information)

    def meat(self, errors: Array) -> Array:
        """Σ (Σ error · x)(Σ error · x)ᵀ over the units."""
        if self.size == 1:
            return self.X.gram(times(self.per_unit(errors) ** 2, self.counts))
        return Matrix(self.per_unit(self.X.to_dense() * errors)).gram(self.counts)


def row_units(lines: Lines, fit: Linearisation) -> Units:
    if lines.per_row > 1:
        return _group_units(lines, fit, lines.per_row, lines.counts, None)
    X, information = lines.X, lines.information
    leverage = X.quadratic(fit.whitener @ fit.whitener.T) if lines.leverage is None else lines.leverage
    free, unseen, n_unseen = 1 - times(leverage, information), None, 0
    if free.min() < 1 - SELF_FITTED:
        fitted = np.flatnonzero(free < 1 - SELF_FITTED)
        unseen, n_unseen = X.take(fitted).gram(None if information is None else information[fitted]), len(fitted)
        free[fitted] = np.inf
    errors, trimmed, capped = _three_ways(
        lines.scores / (free if fit.inflation == 1 else free / fit.inflation), lines.kept
    )
    length = total(trimmed * trimmed, times(leverage, lines.counts))
    return Units(*lines[:4], errors, trimmed, capped, length, 1, lines.counts, None, leverage, unseen, n_unseen)


def cluster_units(lines: Lines, fit: Linearisation, rows: int) -> Units:
    """Every `rows` rows are one unit. A row's copies are all inside its cluster."""
    copies = None if lines.counts is None else lines.counts.repeat(lines.per_row)
    return _group_units(lines, fit, rows * lines.per_row, None, copies)


def _three_ways(scores: Array, kept: Array | None) -> tuple[Array, Array, Array]:
    """Whole, trimmed and capped."""
    if kept is None:
        return scores, scores, scores
    trimmed, capped, cut = scores * kept, scores.copy(), (kept < 1 / CAP).nonzero()
    capped[cut] = CAP * trimmed[cut]
    return scores, trimmed, capped


def _group_units(lines: Lines, fit: Linearisation, size: int, counts: Array | None, copies: Array | None) -> Units:
    """Errors (I − ZZᵀ)⁻¹r, for each group's whitened lines Z."""
    p, root = len(fit.coef), None if (weights := times(lines.information, copies)) is None else np.sqrt(weights)
    scaling = times(None if root is None else 1 / root, copies)
    Z = times(lines.X.dot(fit.whitener.T), root).reshape(p, -1, size)
    scores = times(np.array(_three_ways(lines.scores, lines.kept)), scaling).reshape(3, -1, size)
    leverage = np.einsum("pgi,pgi->g", Z, Z).max()
    change, unseen = _by_series(Z, scores, leverage) if leverage < SLIGHT else _by_solving(Z, scores)
    change *= fit.inflation
    errors, trimmed, capped = change.reshape(3, -1) if scaling is None else change.reshape(3, -1) / scaling
    effects, unseen = np.einsum("pgi,gi->pg", Z, change[1]), unseen @ fit.root
    length, matrix = total(effects * effects, counts).sum(), unseen.T @ unseen if len(unseen) else None
    return Units(*lines[:4], errors, trimmed, capped, length, size, counts, copies, None, matrix, len(unseen))


def _by_series(Z: Array, scores: Array, leverage: float) -> tuple[Array, Array]:
    """r + ZZᵀr + (ZZᵀ)²r + ..., where no group has much leverage. Many tiny systems are slow to solve."""
    term, change = scores, scores.copy()
    for _ in range(math.floor(math.log(NEGLIGIBLE) / math.log(max(leverage, NEGLIGIBLE)))):
        term = np.einsum("pgi,kpg->kgi", Z, np.einsum("pgi,kgi->kpg", Z, term))
        change += term
    return change, np.zeros((0, len(Z)))


def _by_solving(Z: Array, scores: Array) -> tuple[Array, Array]:
    """Through the smaller of ZZᵀ and ZᵀZ. Also gives the directions in which a group fits itself."""
    Z, scores = np.moveaxis(Z, 0, -1), np.moveaxis(scores, 0, -1)
    Zt = Z.swapaxes(1, 2)
    if Z.shape[1] <= Z.shape[2]:
        change, owner, unseen = _resolve(Z @ Zt, Z @ (Zt @ scores))
        unseen = np.einsum("aij,aj->ai", Zt[owner], unseen)
    else:
        change, _, unseen = _resolve(Zt @ Z, Zt @ scores)
        change = Z @ change
    return np.ascontiguousarray(np.moveaxis(change + scores, -1, 0)), unseen


def _resolve(hats: Array, right: Array) -> tuple[Array, Array, Array]:
    """(I − hat)⁻¹ right, but −right along eigenvalues of 1, which cancels the error there.

    Also returns those eigenvectors, with the group that each belongs to.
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
