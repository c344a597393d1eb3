"""Kernel ridge regression by median of means (Hsu and Sabato's Theorem 3), with no n × n matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.errors import OptionError
from robustlm.methods.blockwise.medians import generalized_median
from robustlm.numerics import threads
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import filled
from robustlm.problems.blocks import Dealt

BLOCK_ROWS = 4000  # a block's kernel matrix is then at most 128 MB
TUNING_ROWS = 1000


@dataclass(frozen=True)
class Kernel:
    """A named kernel or the user's function, from points (a, d) and (b, d) to an (a, b) matrix."""

    kind: str | Callable[[Array, Array], Array]
    gamma: float
    degree: int

    def __call__(self, left: Array, right: Array) -> Array:
        if callable(self.kind):
            values = np.array(self.kind(left, right), float)
            if values.shape != (len(left), len(right)) or not np.isfinite(values).all():
                raise OptionError(
                    "kernel(A, B) must return finite values, a row for each row of A and a column for each of B."
                )
            return values
        values = left @ right.T
        if self.kind == "polynomial":
            return (self.gamma * values + 1) ** self.degree
        if self.kind == "rbf":
            values *= 2 * self.gamma
            values -= self.gamma * (left**2).sum(axis=1)[:, None]
            values -= self.gamma * (right**2).sum(axis=1)
            np.exp(values, out=values)
        return values


@dataclass(frozen=True)
class DualFit:
    """f(x) = intercept + Σ dual · kernel(x, point)."""

    kernel: Kernel
    points: Array
    dual: Array
    intercept: float

    def __call__(self, points: Array) -> Array:
        step = max(2**18 // len(self.points), 1)
        tiles = [points[start : start + step] for start in range(0, len(points), step)]
        values = threads.mapped(lambda tile: np.dot(self.kernel(tile, self.points), self.dual), tiles)
        return self.intercept + np.concatenate([np.zeros(0), *values])


def fit_dual(kernel: Kernel, points: Array, y: Array, weights: Array, ridge: float) -> DualFit:
    """Minimise the weighted mean of ½(f(x) − y)² plus ½·ridge·‖f − intercept‖²."""
    matrix = kernel(points, points)
    matrix.flat[:: len(y) + 1] += weights.sum() * ridge / weights
    try:
        factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True)
    except np.linalg.LinAlgError as error:
        raise OptionError("The kernel matrix is not positive definite. Check the kernel, or raise ridge=.") from error
    of_y, of_ones = scipy.linalg.cho_solve(factor, np.column_stack([y - y.mean(), np.ones(len(y))])).T
    shift = of_y.sum() / of_ones.sum()
    return DualFit(kernel, points, of_y - shift * of_ones, y.mean() + shift)


def median_dual_fit(kernel: Kernel, points: Array, y: Array, dealt: Dealt, ridge: float) -> DualFit:
    """The block fit nearest the others, in mean squared difference plus ridge times squared kernel distance."""
    blocks = np.split(dealt.positions, dealt.edges[1:-1])
    weights = np.split(filled(dealt.counts, len(y)), dealt.edges[1:-1])
    fits = [fit_dual(kernel, points[at], y[at], own, ridge) for at, own in zip(blocks, weights, strict=True)]
    values = np.array([fit(points) for fit in fits])
    # A fit's duals sum to 0, so the other's intercept drops out of their inner product.
    inner = np.array([values[:, block] @ fit.dual for fit, block in zip(fits, blocks, strict=True)])
    in_kernel_space = inner.diagonal() + inner.diagonal()[:, None] - inner - inner.T
    on_rows = np.array([((values - own) ** 2).mean(axis=1) for own in values])
    return fits[generalized_median(on_rows + ridge * in_kernel_space)]


def theorem_ridge(kernel: Kernel, points: Array, least_loss: float, norm_bound: float, delta: float) -> float:
    """√(L* V² ln(1/δ) / (B² n)), which balances the ridge's bias against the blocks' variance."""
    tiles = np.array_split(points, 1 + len(points) // 256)
    squared_radius = max(kernel(tile, tile).diagonal().max() for tile in tiles)
    ridge = math.sqrt(max(least_loss * squared_radius, 0) * -math.log(delta) / len(points)) / norm_bound
    return max(ridge, 1e-12 * squared_radius)  # without noise it would be 0, and the kernel matrix singular


def held_out_errors(kernel: Kernel, points: Array, y: Array, train: Array, test: Array) -> tuple[Array, Array]:
    """A grid of ridges, and for each the errors on the test rows of a fit to the training rows."""
    matrix, across = kernel(points[train], points[train]), kernel(points[test], points[train])
    means = matrix.mean(axis=0)
    values, vectors = np.linalg.eigh(matrix - means - means[:, None] + means.mean())
    across = across - means - across.mean(axis=1, keepdims=True) + means.mean()
    ridges = max(values[-1] / len(train), 1e-12) * np.logspace(1, -7, 25)
    duals = vectors @ (
        (vectors.T @ (y[train] - y[train].mean()))[:, None] / (values.clip(0)[:, None] + len(train) * ridges)
    )
    return ridges, (across @ duals).T + y[train].mean() - y[test]
