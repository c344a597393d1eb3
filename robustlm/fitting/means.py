"""Sums of predictions and of their slopes over groups of rows, with their gradients in the coefficients."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.links import IDENTITY, LOG
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, add_all, filled, times

CELLS = 2**20  # of the Jacobians that are held at a time


class Estimands(NamedTuple):
    """Smooth functions of the coefficients. The gradient has one more axis, the last."""

    value: Array
    gradient: Array

    def take(self, positions: Array) -> Estimands:
        return Estimands(self.value[positions], self.gradient[positions])

    def scaled(self, factors: Array) -> Estimands:
        return Estimands(self.value * factors, self.gradient * factors[..., None])

    def flat(self) -> Estimands:
        return Estimands(self.value.ravel(), self.gradient.reshape(self.value.size, -1))

    def log(self) -> Estimands:
        return Estimands(np.log(self.value), self.gradient / self.value[..., None])

    def minus(self, other: Estimands) -> Estimands:
        """The difference. A gradient that differs only by rounding is set to exactly 0."""
        gradient = self.gradient - other.gradient
        gradient[np.abs(gradient) < 1e-12 * np.abs(self.gradient)] = 0
        return Estimands(self.value - other.value, gradient)

    def over(self, other: Estimands) -> Estimands:
        value = self.value / other.value
        return Estimands(value, (self.gradient - value[..., None] * other.gradient) / other.value[..., None])


class Grouped(NamedTuple):
    """Design rows, each in one of some groups."""

    chunk: Chunk
    groups: Array
    n_groups: int

    def take(self, rows: Array | slice) -> Grouped:
        return Grouped(self.chunk.take(rows), self.groups[rows], self.n_groups)

    def total(self, values: Array | None = None) -> Array:
        """The weighted sum of the values in each group, or without values the sum of the weights."""
        return np.bincount(self.groups, times(values, self.chunk.case_weights), self.n_groups).astype(float)

    def sizes(self) -> Array:
        """The number of rows in each group, counting repeats and leaving out those of weight 0."""
        chunk = self.chunk
        counted = times(None if chunk.weights is None else chunk.weights > 0, chunk.counts)
        return np.bincount(self.groups, counted, self.n_groups).astype(float)

    def column_sums(self, X: Matrix, values: Array) -> Array:
        """Each group's Σ weight · value · x, as (groups, the leading axes of the values, columns)."""
        weighted = times(values, self.chunk.case_weights).reshape(-1, X.length)
        k = len(weighted)
        sums = X.group_sums(weighted.T, k * self.groups[:, None] + np.arange(k), self.n_groups * k)
        return sums.toarray().reshape(self.n_groups, *values.shape[:-1], X.width)


@dataclass(frozen=True)
class MeanFunction:
    """The fitted mean of a design row. Sums are (groups, components): a component for each class, or only one."""

    family: Family
    params: Array

    def eta(self, chunk: Chunk) -> Array:
        return self.family.predictor(chunk, self.params)

    def __call__(self, chunk: Chunk) -> Array:
        return self.family.mean(self.eta(chunk))

    def on_columns(self, positions: Array) -> MeanFunction:
        return replace(self, params=self.params.reshape(self.family.outputs, -1)[:, positions].ravel())

    def jacobian(self, mean: Array) -> Array:
        """∂μ/∂η, as (components, linear predictors, rows)."""
        if self.family.per_class:
            return mean[:, None] * (np.eye(len(mean))[:, 1:, None] - mean[1:])
        return filled(self.family.link.slope(mean), mean.size).reshape(1, 1, -1)

    def sums(self, rows: Grouped) -> Estimands:
        """Σ weight · μ."""
        return add_all(self._sums(rows.take(some)) for some in rows.chunk.X.slices(self.family.outputs**2, CELLS))

    def slope_sums(self, rows: Grouped, rate: Chunk, positions: Array) -> Estimands:
        """Σ weight · dμ/dt, where the columns at `positions` and the offset change with t at this `rate`."""
        slices = rate.X.slices(self.family.outputs**2, CELLS)
        return add_all(self._slopes(rows.take(some), rate.take(some), positions) for some in slices)

    def _sums(self, rows: Grouped) -> Estimands:
        mean = np.atleast_2d(self(rows.chunk))
        gradient = rows.column_sums(rows.chunk.X, self.jacobian(mean))
        return _estimands(rows, mean, gradient)

    def _slopes(self, rows: Grouped, rate: Chunk, positions: Array) -> Estimands:
        """dμ/dt = J η′, so its gradient is J′ x + J x′."""
        mean, eta_rate = np.atleast_2d(self(rows.chunk)), np.atleast_2d(self.on_columns(positions).eta(rate))
        jacobian = self.jacobian(mean)
        slope, step = np.einsum("kji,ji->ki", jacobian, eta_rate), 1e-4 / np.maximum(np.abs(eta_rate).max(0), 1e-200)
        bending = (self.jacobian(mean + step * slope) - self.jacobian(mean - step * slope)) / (2 * step)
        gradient = rows.column_sums(rows.chunk.X, bending)
        gradient[..., positions] += rows.column_sums(rate.X, jacobian)
        return _estimands(rows, slope, gradient)

    @property
    def poolable(self) -> bool:
        return self.family.link in (IDENTITY, LOG)

    def pooled(self, rows: Grouped) -> Chunk:
        """One row that stands for each group: it keeps the group's sum and gradient under any common shift in η."""
        eta, sizes = self.eta(rows.chunk), rows.total()
        weights = np.maximum(sizes, 1e-300)
        if self.family.link is LOG:
            top = eta.max(initial=-1e300)  # an exposure of 0 has an η of −∞
            tilt = np.exp(eta - top)
            tilted = np.maximum(rows.total(tilt), 1e-300)
            level = top + np.log(tilted / weights)
        else:
            tilt, tilted, level = np.ones(len(eta)), weights, rows.total(eta) / weights
        X = Matrix(rows.column_sums(rows.chunk.X, tilt).T / tilted)
        return Chunk(X, np.empty(rows.n_groups), level - X.dot(self.params), sizes)


def _estimands(rows: Grouped, values: Array, gradient: Array) -> Estimands:
    return Estimands(np.transpose([rows.total(each) for each in values]), gradient.reshape(*gradient.shape[:2], -1))


class ClassGradients(Matrix):
    """∇ logit p for each class of each row, class by class within the row. Only its products are ever formed."""

    def __init__(self, X: Matrix, mean: Array) -> None:
        self.X, self.mean, self.length, self.width = X, mean, mean.size, (len(mean) - 1) * X.width

    def dot(self, coef: Array) -> Array:
        """(ηₖ − Σ p η) / (1 − pₖ), for several vectors."""
        classes, eta = len(self.mean), np.zeros((len(coef), self.X.length, len(self.mean)))
        eta[..., 1:] = self.X.dot(coef.reshape(-1, self.X.width)).reshape(-1, classes - 1, self.X.length).swapaxes(1, 2)
        eta -= np.einsum("aik,ki->ai", eta, self.mean)[..., None]
        eta /= np.maximum(1 - self.mean.T, 1e-16)
        return eta.reshape(len(coef), self.length)

    def slices(self, values: int, cells: int = 2**17, least: int = 256) -> list[slice]:
        """Ranges that keep the classes of one row together."""
        step = len(self.mean) * max(cells // max(values * len(self.mean), 1), 16)
        return [slice(start, start + step) for start in range(0, self.length, step)]

    def take(self, rows: Array | slice) -> ClassGradients:
        assert isinstance(rows, slice)
        whole = slice(rows.start // len(self.mean), rows.stop // len(self.mean))
        return ClassGradients(self.X.take(whole), self.mean[:, whole])
