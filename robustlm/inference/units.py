"""A fit as independent units, rows or clusters, each with its effect on the coefficients.

The effect is the change from leaving the unit out (HC3, CR3), or its plain score.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from robustlm.core.family import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import Chunk, MemoryRows, Rows, gather, times
from robustlm.core.solver import evaluate

ALONE = 1 - 1e-8  # past this leverage a unit fits itself, and has no residual to learn from
CELLS = 2**19  # of the dense arrays that clusters and classes need


class Units(NamedTuple):
    """Consecutive units of `size` lines each. A unit's effect is H⁻¹ Σ error · x over its lines."""

    X: Matrix
    curvature: Any
    errors: Array
    counts: Any  # for each unit
    size: int
    alone: Any = None  # Σ x xᵀ over the directions in which a unit fits itself
    n_alone: int = 0


@dataclass(frozen=True)
class Linearisation:
    """Turns a chunk into units."""

    family: Family
    coef: Array
    root: Array
    whitener: Array
    leave_out: bool
    score: Callable[[Array], Array] | None

    def __call__(self, chunk: Chunk) -> Iterator[Units]:
        by_class = self.family.per_class
        pieces = [chunk]
        if by_class and chunk.clusters is None:
            pieces = [chunk.take(some) for some in chunk.X.slices(len(self.coef) * len(self.family.classes), CELLS)]
        for piece in pieces:
            units = self._class_lines(piece) if by_class else self._row_lines(piece)
            if chunk.clusters is not None:
                units = _as_clusters(units, int(np.count_nonzero(chunk.clusters == chunk.clusters[0])))
            if not self.leave_out:
                yield units
            else:
                yield self._without_row(units, piece.leverage) if units.size == 1 else self._without_group(units)

    def _row_lines(self, chunk: Chunk) -> Units:
        _, mean, _, residual = evaluate(chunk, self.family, self.coef)
        slope = self.family.information(mean)
        curvature = times(slope if slope is None else np.maximum(slope, 1e-150), chunk.weights)
        errors = times(residual if self.score is None else self.score(residual), chunk.weights)
        return Units(chunk.X, curvature, errors, chunk.counts, 1)

    def _class_lines(self, chunk: Chunk) -> Units:
        """A row becomes one line for each class: ∇ log p, with curvature p and that class's residual."""
        _, mean, residual, _ = evaluate(chunk, self.family, self.coef)
        lines = [self.family.row_gradients(chunk.X, unit[:, None] - mean) for unit in np.eye(len(mean))]
        curvature, errors = (times(values, chunk.weights).T.ravel() for values in (np.maximum(mean, 1e-150), residual))
        return Units(
            Matrix(np.stack(lines, axis=-1).reshape(len(self.coef), -1)), curvature, errors, chunk.counts, len(mean)
        )

    def _without_row(self, units: Units, leverage: Any) -> Units:
        if leverage is None:
            leverage = units.X.quadratic(self.whitener @ self.whitener.T)
        hat = times(leverage, units.curvature)
        if hat.max() <= ALONE:
            return units._replace(errors=units.errors / (1 - hat))
        alone = np.flatnonzero(hat > ALONE)
        matrix = units.X.take(alone).gram(None if units.curvature is None else units.curvature[alone])
        return units._replace(
            errors=units.errors / np.where(hat > ALONE, np.inf, 1 - hat), alone=matrix, n_alone=len(alone)
        )

    def _without_group(self, units: Units) -> Units:
        """Errors (I − ZZᵀ)⁻¹r for each group's whitened lines Z, through the smaller of ZZᵀ and ZᵀZ."""
        size, p = units.size, len(self.coef)
        roots = np.sqrt(times(np.ones(len(units.errors)), units.curvature))
        Z = (units.X.dot(self.whitener.T) * roots).T.reshape(-1, size, p)
        Zt, errors = Z.swapaxes(1, 2), (units.errors / roots).reshape(-1, size, 1)
        if size <= p:
            change, owner, alone = _resolve(Z @ Zt, Z @ (Zt @ errors))
            alone = np.einsum("aij,aj->ai", Zt[owner], alone)
        else:
            change, _, alone = _resolve(Zt @ Z, Zt @ errors)
            change = Z @ change
        alone = alone @ self.root
        matrix = alone.T @ alone if len(alone) else None
        return units._replace(errors=(errors + change).ravel() * roots, alone=matrix, n_alone=len(alone))


def _resolve(hats: Array, right: Array) -> tuple[Array, Array, Array]:
    """(I − hat)⁻¹ right, but −right along eigenvalues of 1, which cancels the error there.

    Also returns those eigenvectors, with the group that each belongs to.
    """
    risky = np.einsum("gii->g", hats) > 0.99
    system = np.eye(hats.shape[1]) - hats
    system[risky] = np.eye(hats.shape[1])
    solved = np.linalg.solve(system, right)
    values, vectors = np.linalg.eigh(hats[risky])
    factors = np.where(values > ALONE, -1.0, 1 / np.maximum(1 - values, 1 - ALONE))
    solved[risky] = vectors @ (factors[..., None] * (vectors.swapaxes(1, 2) @ right[risky]))
    group, which = np.nonzero(values > ALONE)
    return solved, np.flatnonzero(risky)[group], vectors[group, :, which]


def _as_clusters(units: Units, rows: int) -> Units:
    """Join every `rows` rows into one unit. A row's copies are all inside its cluster."""
    counts = None if units.counts is None else np.repeat(units.counts, units.size)
    return Units(units.X, times(units.curvature, counts), times(units.errors, counts), None, units.size * rows)


def by_cluster(rows: Rows, width: int) -> Rows:
    """Chunks of whole clusters, all of one size within a chunk, so that they can be solved as a batch."""
    whole = replace(gather(rows), levels=(), labels=None)
    sizes = np.bincount(whole.clusters)[whole.clusters]
    order = np.argsort(sizes * (int(whole.clusters.max()) + 1) + whole.clusters)
    distinct, starts, lengths = np.unique(sizes[order], return_index=True, return_counts=True)
    batches = []
    for size, start, length in zip(distinct.tolist(), starts.tolist(), lengths.tolist(), strict=True):
        step = size * max(CELLS // (size * width), 1)
        batches += [order[first : min(first + step, start + length)] for first in range(start, start + length, step)]
    return MemoryRows(batches).map(whole.take)
