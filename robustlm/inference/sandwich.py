"""The units' effects on a contrast, summed into variances and higher moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, add, times, total
from robustlm.core.solver import evaluate, newton_sums
from robustlm.inference.units import Linearisation, Units, by_cluster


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
        # Rounding does not average out. Without this floor, an exact fit's 1e-17 could come out significant.
        self.least = (problem.rounding(coef) * self.root[0, 0] / problem.lengths[0]) ** 2
        self.rows = problem.leveraged if family.linear and leave_out and not problem.census.clusters else problem.rows
        if problem.census.clusters:
            self.rows = by_cluster(problem.rows, len(coef) * max(len(family.classes), 1))
        self.units = Linearisation(family, coef, self.root, self.whitener, leave_out, score)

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
        second, dispersion = np.maximum(second, self.least), max(dispersion, self.least)
        skew = third / np.maximum(second, 1e-200) ** 1.5
        return Moments(second * model, skew, 1 / np.maximum(fourth, 1e-300), dispersion * model, n_alone)

    def covariance(self) -> Covariance:
        """One pass."""
        (meat, second, third, curvature), (squares, alone, n_alone) = self._sum(_meat)
        dispersion = squares / max(self.lines - n_alone, 1)
        meat = meat + dispersion * alone if n_alone else meat
        variances, vectors = np.linalg.eigh(self.whitener.T @ meat @ self.whitener)
        skew = third / second**1.5 if second > 1e-16 * squares else 0.0
        return Covariance(self.whitener @ vectors, variances.clip(self.least), dispersion, skew, curvature)


def _over_units(chunk: Chunk, units: Linearisation, summarise: Callable[[Units], Any]) -> Any:
    return reduce(add, ((summarise(some), _pooled(some)) for some in units(chunk)))


def _pooled(units: Units) -> tuple[float, Any, int]:
    squares = units.errors**2 if units.curvature is None else units.errors**2 / units.curvature
    return total(_per_unit(squares, units.size), units.counts), units.alone, units.n_alone


def _per_unit(lines: Array, size: int) -> Array:
    return lines if size == 1 else lines.reshape(*lines.shape[:-1], -1, size) @ np.ones(size)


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
