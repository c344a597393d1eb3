"""Each unit's effect on a contrast, summed into variances and higher moments.

A unit is a row or a cluster. Its effect is the change from leaving it out (HC3, CR3) or its plain score.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.families import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, MemoryRows, Rows, add, gather, times, total
from robustlm.core.solver import evaluate, newton_sums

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


class Moments(NamedTuple):
    """For each contrast, with φ a unit's effect and q its share of the model-based variance."""

    variance: Array  # Σφ², with the pooled variance where a unit is alone
    skew: Array  # Σφ³ / variance^1.5
    informing: Array  # (Σq)² / Σq², the number of units that really inform the contrast
    pooled: Array  # what the variance would be if all rows were equally noisy
    n_alone: int


@dataclass(frozen=True)
class Covariance:
    """Axes along which H is the identity and the sandwich is diagonal, with the errors' overall shape."""

    axes: Array  # (coefficients, axes)
    variances: Array
    dispersion: float
    skew: float  # of the sum of all errors
    curvature: float  # Σ μ′ over the rows


class Sandwich:
    """The fit at `coef`, linearised. `score` replaces the residuals for a loss that is not the family's."""

    def __init__(
        self, problem: Problem, coef: Array, leave_out: bool, score: Callable[[Array], Array] | None = None
    ) -> None:
        family = problem.family
        self.lines = problem.n * family.outputs
        if family.linear:
            self.root = problem.root
        else:
            self.root = linalg.cholesky(
                problem.rows.reduce(lambda chunk: newton_sums(evaluate(chunk, family, coef), family)[1])
            )
        self.whitener = linalg.invert_root(self.root)
        self.rows = problem.leveraged if family.linear and leave_out and not problem.census.clusters else problem.rows
        if problem.census.clusters:
            self.rows = _by_cluster(problem.rows, len(coef) * max(len(family.classes), 1))
        self.units = _Linearisation(family, coef, self.root, self.whitener, leave_out, score)

    def _sum(self, summarise: Callable[[Units], Any]) -> Any:
        return self.rows.reduce(partial(_over_units, units=self.units, summarise=summarise))

    def moments(self, contrasts: Array) -> Moments:
        """One pass, for contrasts (k, coefficients)."""
        whitened = contrasts @ self.whitener
        model = np.einsum("ij,ij->i", whitened, whitened)
        # Directions of unit model-based variance keep the fourth powers in range whatever the units.
        directions = (whitened / np.sqrt(np.maximum(model, 1e-300))[:, None]) @ self.whitener.T
        (second, third, fourth), (squares, alone, n_alone) = self._sum(
            partial(_moments, directions=np.asfortranarray(directions))
        )
        dispersion = squares / max(self.lines - n_alone, 1)
        if n_alone:
            second = second + dispersion * np.einsum("ij,ij->i", directions @ alone, directions).clip(0)
        skew = third / np.maximum(second, 1e-200) ** 1.5
        return Moments(second * model, skew, 1 / np.maximum(fourth, 1e-300), dispersion * model, n_alone)

    def covariance(self) -> Covariance:
        """One pass."""
        (meat, second, third, curvature), (squares, alone, n_alone) = self._sum(_meat)
        dispersion = squares / max(self.lines - n_alone, 1)
        meat = meat + dispersion * alone if n_alone else meat
        variances, vectors = np.linalg.eigh(self.whitener.T @ meat @ self.whitener)
        skew = third / second**1.5 if second > 1e-16 * squares else 0.0
        return Covariance(self.whitener @ vectors, variances.clip(0), dispersion, skew, curvature)


def _over_units(chunk: Chunk, units: _Linearisation, summarise: Callable[[Units], Any]) -> Any:
    return reduce(add, ((summarise(some), _pooled(some)) for some in units(chunk)))


def _pooled(units: Units) -> tuple[float, Any, int]:
    squares = units.errors**2 if units.curvature is None else units.errors**2 / units.curvature
    return total(_per_unit(squares, units.size), units.counts), units.alone, units.n_alone


def _per_unit(lines: Array, size: int) -> Array:
    return lines if size == 1 else lines.reshape(*lines.shape[:-1], -1, size).sum(axis=-1)


def _moments(units: Units, directions: Array) -> Array:
    X, curvature, errors, counts, size = units[:5]
    if size > 1:
        reach = X.dot(directions)
        effects, shares = _per_unit(reach * errors, size), _per_unit(times(reach**2, curvature), size)
        return np.array([total(effects**2, counts), total(effects**2 * effects, counts), total(shares**2, counts)])
    # For single rows the errors factor out, and the sums become matrix-vector products.
    second = times(errors * errors, counts)
    third, fourth = second * errors, times(times(curvature, curvature), counts)
    sums = np.zeros((3, len(directions)))
    for some in X.slices(len(directions)):
        reach = X.take(some).dot(directions)
        squares = reach * reach
        sums[0] += np.dot(squares, second[some])
        sums[1] += np.dot(np.multiply(reach, squares, out=reach), third[some])
        sums[2] += (
            np.einsum("ji,ji->j", squares, squares)
            if fourth is None
            else np.dot(np.square(squares, out=squares), fourth[some])
        )
    return sums


def _meat(units: Units) -> tuple[Array, float, float, float]:
    X, curvature, errors, counts, size = units[:5]
    if size == 1:
        meat = X.gram(times(errors**2, counts))
    else:
        meat = Matrix(_per_unit(X.to_dense() * errors, size)).gram(counts)
    sums = _per_unit(errors, size)
    mass = _per_unit(times(np.ones(len(errors)), curvature), size)
    return meat, total(sums**2, counts), total(sums**2 * sums, counts), total(mass, counts)


@dataclass(frozen=True)
class _Linearisation:
    """Turns a chunk into units."""

    family: Family
    coef: Array
    root: Array
    whitener: Array
    leave_out: bool
    score: Callable[[Array], Array] | None

    def __call__(self, chunk: Chunk) -> Iterator[Units]:
        by_class = self.family.name == "multinomial"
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
        _, mean, residual = evaluate(chunk, self.family, self.coef)
        slope = self.family.slope(mean)
        curvature = times(slope if slope is None else np.maximum(slope, 1e-150), chunk.weights)
        errors = times(residual if self.score is None else self.score(residual), chunk.weights)
        return Units(chunk.X, curvature, errors, chunk.counts, 1)

    def _class_lines(self, chunk: Chunk) -> Units:
        """A row becomes one line for each class: ∇ log p, with curvature p and that class's residual."""
        _, mean, residual = evaluate(chunk, self.family, self.coef)
        lines = [self.family.row_scores(chunk.X, unit[:, None] - mean) for unit in np.eye(len(mean))]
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


def _by_cluster(rows: Rows, width: int) -> Rows:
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
