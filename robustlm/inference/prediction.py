"""Bounds for predictions, from stored summaries alone: the same for any batch, and after loading."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.core.family import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.quantiles import order_statistics
from robustlm.core.rows import times
from robustlm.core.solver import Residuals, residuals_at
from robustlm.inference.bounds import DeltaBounds, NormalBounds, borrowed_se
from robustlm.inference.rules import DeltaRule, NormalRule

_LOWER_TAIL = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4]
LEVELS = np.array([*_LOWER_TAIL, 0.5, *(1 - level for level in reversed(_LOWER_TAIL))])


@dataclass(frozen=True)
class MeanRule:
    """Bounds for the mean at a new row, in design coordinates.

    A coefficient's bound measures its own skew and thinness in a pass over the rows. Here a row is treated
    as a cell of 1/leverage typical rows, which is exact for a factor with identically distributed noise.
    """

    axes: Array  # (axes, coefficients)
    variances: Array
    shifts: Array  # from the estimate to the default fit and to the plain fit; empty for a baseline
    dispersion: float = 0.0
    skew: float = 0.0
    curvature: float = 0.0
    units: float = 0.0
    df: float = 0.0
    inflation: float = 1.0

    @staticmethod
    def of(rule: NormalRule) -> MeanRule:
        problem, found = rule.problem, rule.covariance
        axes = np.array([problem.to_design(axis) for axis in found.axes.T])
        if not isinstance(rule, DeltaRule):
            return MeanRule(axes, found.variances, np.zeros(0))
        assert rule.default.plain is not None
        shifts = np.array([problem.to_design(coef - rule.coef) for coef in (rule.default.coef, rule.default.plain)])
        units = problem.census.clusters or problem.n
        return MeanRule(
            axes, found.variances, shifts, found.dispersion, found.skew, found.curvature, units, rule.df, rule.inflation
        )

    def bounds(self, gradient: Matrix, linked: Array) -> NormalBounds:
        """On the link's scale, for rows whose estimates are `linked`."""
        sums, axes = np.empty((2, gradient.length)), np.asfortranarray(self.axes)
        weights = np.array([self.variances, np.ones(len(axes))])
        for some in gradient.slices(len(axes)):
            along = gradient.take(some).dot(axes)
            sums[:, some] = weights @ np.square(along, out=along)
        variance, model = sums
        if not self.shifts.size:
            return NormalBounds(linked, np.sqrt(variance))
        thinness = np.maximum(model * self.curvature, 1e-12)  # 1 at the centre of the data
        spread = borrowed_se(variance, self.dispersion * model, self.units / thinness)
        centre, plain = linked + gradient.dot(self.shifts)
        skew = np.clip(self.skew * np.sqrt(thinness), -1, 1)
        return DeltaBounds(linked, spread * math.sqrt(self.inflation), centre, plain, spread, skew, self.df)


@dataclass(frozen=True)
class NoiseRule:
    """An interval for a new observation, from quantiles of the leave-one-out residuals over mean^power."""

    quantiles: Array  # at LEVELS
    power: float

    @staticmethod
    def of(problem: Problem, coef: Array) -> NoiseRule:
        family, n = problem.family, problem.n
        residuals = residuals_at(problem.leveraged, family, coef)
        power = 0.0 if family.linear else _log_link_power(residuals.reduce(_pearson_sums) / n)
        # A row that fits itself has a residual of 0, whatever it is divided by.
        scaled = residuals.map(
            lambda part: (
                part.residual
                / np.maximum(1 - times(part.chunk.leverage, part.chunk.weights), 0.1)
                / np.maximum(part.mean, 1e-100) ** power,
                part.chunk.counts,
            )
        )
        # Among n + 1 exchangeable values, the new one is below the r-th of the others r/(n + 1) of the time.
        position = np.clip(LEVELS * (n + 1) - 1, 0, n - 1)
        low, high = np.split(order_statistics(scaled, np.concatenate([np.floor(position), np.ceil(position)])), 2)
        rounding = problem.noise(coef) * np.sign(LEVELS - 0.5)  # so that an exact fit holds its own rows
        return NoiseRule(low + (high - low) * (position % 1) + rounding, power)

    def interval(self, family: Family, mean: Array, alpha: float) -> tuple[Array, Array]:
        low, high = np.interp(
            scipy.special.logit([alpha / 2, 1 - alpha / 2]), scipy.special.logit(LEVELS), self.quantiles
        )
        if family.linear:
            return mean + low, mean + high
        return np.maximum(mean + low * mean**self.power, 0), mean + high * mean**self.power


def _pearson_sums(part: Residuals) -> Array:
    counts = times(np.ones(len(part.mean)), part.chunk.counts)
    return np.array([part.residual**2 / np.maximum(part.mean, 1e-100), part.chunk.y % 1 != 0]) @ counts


def _log_link_power(sums: Array) -> float:
    """Counts that are near Poisson spread like √mean; costs and overdispersed counts like the mean."""
    dispersion, fractional = sums
    return 0.5 if dispersion < 3 and not fractional else 1.0
