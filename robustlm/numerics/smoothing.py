"""Influence functions: how much of a value survives truncation."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.numerics.matrix import Array

ROOT2 = math.sqrt(2)
CEILING = 2 * ROOT2 / 3  # the value of ψ beyond √2
REACH = 7.0  # a normal variable beyond this many standard deviations is lost in rounding


class _Smoothing(NamedTuple):
    """g(a) is a − cubic · a³ while a² is within `edge`, and beyond it Σ weights · erf(centre − nodes / a)."""

    cubic: float
    edge: float
    centre: float
    nodes: Array
    weights: Array


@lru_cache(maxsize=64)
def _smoothing(delta: float) -> _Smoothing:
    """The quadrature rule is for integrals against ψ′, which is a parabola on [−√2, √2]."""
    spread = (-2 * math.log(delta)) ** -0.25
    edge = ROOT2 / (1 + REACH * spread)
    nodes, weights = np.polynomial.legendre.leggauss(math.ceil(6.2 / (edge * spread)))
    weights = weights * (1 - nodes**2)
    weights *= CEILING / weights.sum()
    return _Smoothing((1 + 3 * spread**2) / 6, edge**2, 1 / (ROOT2 * spread), nodes / spread, weights)


def kept_share(squares: Array, delta: float, scale: float = 1.0, out: Array | None = None) -> Array:
    """g(a)/a for a = √squares / scale. g(a) = E ψ(a(1 + ε)), and ε is normal with variance 1/√(2 ln(1/δ)).

    ψ(u) = u − u³/6 up to |u| = √2, and is flat beyond. The textbook closed form of g cancels for large a, so this
    uses the cubic where the kinks are out of reach, and quadrature elsewhere.
    """
    cubic, edge, centre, nodes, weights = _smoothing(delta)
    large = (squares > edge * scale * scale).nonzero()
    inverse = scale / np.sqrt(squares[large])
    share = np.multiply(squares, -cubic / scale / scale, out=out)
    share += 1
    if inverse.size:
        share[large] = np.dot(scipy.special.erf(centre - inverse[:, None] * nodes), weights) * inverse
    return share


def catoni_phi(t: Array) -> Array:
    """Catoni's widest influence function, sign(t) ln(1 + |t| + t²/2)."""
    size = np.abs(t)
    return np.copysign(np.log1p(size * (1 + size / 2)), t)


def catoni_slope(t: Array) -> Array:
    """The derivative of `catoni_phi`."""
    rise = 1 + np.abs(t)
    return rise / (rise + t * t / 2)


def holland_squares(values: Array, second_moment: Array | float, n: float, delta: float) -> Array:
    """(x/s)² along the last axis, for Holland's scale s² = n v / (2 ln(1/δ))."""
    squared_scale = n * np.asarray(second_moment)[..., None] / (-2 * math.log(delta))
    squares = values * values
    squares /= np.where(squared_scale > 0, squared_scale, np.inf)
    return squares


def smoothed_mean(
    values: Array, second_moment: Array | float, delta: float, counts: Array | None = None, floor: Array | None = None
) -> Array:
    """Holland's robust mean along the last axis, (s/n) Σ g(x/s). Each value keeps at least its `floor`."""
    n = values.shape[-1] if counts is None else counts.sum()
    shares = kept_share(holland_squares(values, second_moment, n, delta), delta)
    if floor is not None:
        np.maximum(shares, floor, out=shares)
    return np.einsum("...i,...i->...", shares if counts is None else shares * counts, values) / n
