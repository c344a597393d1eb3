"""An interval for a new observation, from quantiles of the leave-one-out residuals."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, residuals_at
from robustlm.numerics.matrix import Array
from robustlm.numerics.quantiles import quantiles
from robustlm.numerics.rows import times, total
from robustlm.problems.plain import Problem

_LOWER_TAIL = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4]
LEVELS = np.array([*_LOWER_TAIL, 0.5, *(1 - level for level in reversed(_LOWER_TAIL))])
NEAR_POISSON = 3  # counts with a smaller dispersion spread like √mean; costs and other counts like the mean


@dataclass(frozen=True)
class NoiseRule:
    quantiles: Array  # at LEVELS, of the residuals over mean^power
    power: float
    rows: float

    @staticmethod
    def of(problem: Problem, coef: Array) -> NoiseRule:
        family, n = problem.family, problem.n
        residuals = residuals_at(problem.leveraged, family, coef)
        power = 0.0 if family.linear else _log_link_power(*residuals.reduce(_pearson_sums) / n)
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
        # Each quantile is the mean of three neighbouring ranks, so that a saved model holds no one row's residual.
        position = np.clip(np.clip(LEVELS * (n + 1) - 1, 1, n - 2) + np.array([[-1], [0], [1]]), 0, n - 1).ravel()
        smoothed = quantiles(scaled, position / (n - 1), n).reshape(3, -1).mean(axis=0)
        rounding = problem.noise(coef) * np.sign(LEVELS - 0.5)  # so that an exact fit holds its own rows
        return NoiseRule(smoothed + rounding, power, n)

    def interval(self, family: Family, mean: Array, alpha: float) -> tuple[Array, Array]:
        """Past the last quantile that the rows can tell, a tail is taken to be as heavy as a finite variance allows."""
        levels = scipy.special.logit([alpha / 2, 0.5, 1 - alpha / 2])
        low, middle, high = np.interp(levels, scipy.special.logit(LEVELS), self.quantiles)
        stretch = math.sqrt(max(max(1 / (self.rows + 1), LEVELS[0]) / (alpha / 2), 1))
        spread = 1.0 if family.linear else mean**self.power
        lower, upper = (mean + (middle + stretch * (edge - middle)) * spread for edge in (low, high))
        return np.maximum(lower, family.link.means[0]), upper


def _pearson_sums(part: Residuals) -> Array:
    return total(np.array([part.residual**2 / np.maximum(part.mean, 1e-100), part.chunk.y % 1 != 0]), part.chunk.counts)


def _log_link_power(dispersion: float, fractional: float) -> float:
    return 0.5 if dispersion < NEAR_POISSON and not fractional else 1.0
