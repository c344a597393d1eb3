"""A convex loss learned from residuals.

For a rising score ψ, the slopes' variance is var ψ / (E ψ′)². It is least where ½ var ψ − E ψ′ is least (score
matching). Over sums of steps ψ = Σ aₖ tanh((r − cₖ)/wₖ) with aₖ ≥ 0, that is a non-negative least squares problem.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.methods.adaptive.distribution import Distribution
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array

WIDE = np.array([0.4, 1.0, 3.0])  # in interquartile ranges: for a peak, for heavy tails, and all but a line
RATIO = 3.0  # between the shares of the rows that successive steps of a tail span
DOUBT = 1.5  # standard errors taken off each step's E ψ′, so that chance clumps earn nothing and ψ stays near a line


class Resolution(NamedTuple):
    """How fine a feature of the noise may be trusted."""

    share: float  # the least that a step spans, of the rows
    width: float  # the least, on the residuals' scale
    rows: float  # how many independent rows the residuals are worth


class Psi(NamedTuple):
    values: Array
    slopes: Array  # ψ′


@dataclass(frozen=True)
class Score:
    """ψ, scaled so that E ψ′ was 1 where it was learned."""

    centres: Array
    widths: Array
    heights: Array
    mean: float
    variance: float

    @staticmethod
    def learn(noise: Distribution, resolution: Resolution) -> Score | None:
        """None if the residuals have no spread to learn from."""
        if (placed := _place_steps(noise, resolution)) is None:
            return None
        centres, widths = placed
        steps = tanh_steps(noise.values, centres, widths).astype(float)
        means, squares = steps @ noise.shares, steps * steps
        mean_squares = squares @ noise.shares  # a step's slope is 1 less its square
        mean_slopes, spread = 1 - mean_squares, np.square(squares, out=squares) @ noise.shares - mean_squares**2
        errors = np.sqrt(np.maximum(spread, 0) / resolution.rows)
        steps -= means[:, None]
        steps *= np.sqrt(noise.shares)
        covariance = np.dot(steps, steps.T)
        covariance.flat[:: len(means) + 1] *= 1 + 1e-6  # neighbouring steps can coincide
        root, target = linalg.cholesky(covariance), np.maximum(mean_slopes - DOUBT * errors, 0) * widths[0] / widths
        heights = scipy.optimize.nnls(root, target @ linalg.invert_root(root))[0]
        if not (used := heights > 0).any():
            return None
        heights /= heights @ (mean_slopes / widths)
        return Score(centres[used], widths[used], heights[used], heights @ means, heights @ covariance @ heights)

    def __call__(self, residuals: Array) -> Psi:
        steps, heights = tanh_steps(residuals, self.centres, self.widths), self.heights / self.heights.max()
        values = np.dot(heights.astype(steps.dtype), steps).astype(float) * self.heights.max() - self.mean
        np.subtract(1, np.square(steps, out=steps), out=steps)
        return Psi(values, np.dot((self.heights / self.widths).astype(steps.dtype), steps).astype(float))


def tanh_steps(residuals: Array, centres: Array, widths: Array) -> Array:
    """tanh((r − c)/w), as (steps, rows). Single precision is ample for a bounded value, and five times as fast."""
    steps = np.empty((len(centres), len(residuals)), np.float32)
    with np.errstate(over="ignore"):
        for step, centre, width in zip(steps, centres, widths, strict=True):
            np.multiply(residuals - centre, 1 / width, out=step, casting="same_kind")
    return np.tanh(steps, out=steps)


def _place_steps(noise: Distribution, resolution: Resolution) -> tuple[Array, Array] | None:
    """Centres and widths. Wide steps stand at the median, and ever narrower ones in the tails, to fit a sharp edge."""
    low, middle, high = noise.quantiles(np.array([0.25, 0.5, 0.75]))
    if high - low <= resolution.width / 2:
        return None
    tails = resolution.share * RATIO ** np.arange(math.ceil(math.log(0.5 / resolution.share, RATIO)))
    outer, inner = (noise.quantiles(np.append(levels, 1 - levels)) for levels in (tails / RATIO, tails))
    widths = np.append(WIDE * (high - low), np.abs(inner - outer))
    return np.append([middle] * len(WIDE), outer), np.maximum(widths, resolution.width)
