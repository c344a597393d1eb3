"""Influence functions: how much of a value survives truncation."""

from __future__ import annotations

import math
from functools import cache

import numpy as np
import scipy

from robustlm.core.matrix import Array

ROOT2 = math.sqrt(2)
CEILING = 2 * ROOT2 / 3  # the value of ψ beyond √2
REACH = 8.0  # a normal variable beyond this many standard deviations is lost in rounding
NARROW = 0.1  # below this b, quadrature needs too many nodes to resolve the normal's edge


def smoothed_psi(a: Array, b: Array) -> Array:
    """E ψ(a + bZ) for standard normal Z, where ψ(u) = u − u³/6 up to |u| = √2 and is flat beyond.

    The textbook closed form cancels for large |a| or b, so each region has a form that does not.
    """
    x, b = np.broadcast_arrays(np.abs(a), np.abs(b))
    value = np.full(x.shape, CEILING)
    cubic = x + REACH * b <= ROOT2
    wide = ~cubic & (b >= NARROW)
    at_kink = ~cubic & ~wide & (x - REACH * b < ROOT2)
    value[cubic] = x[cubic] * (1 - x[cubic] ** 2 / 6 - b[cubic] ** 2 / 2)
    value[wide] = _by_quadrature(x[wide], b[wide], NARROW)
    value[at_kink] = _by_moments(x[at_kink], b[at_kink])
    return np.sign(a) * value


@cache
def _nodes(count: int) -> tuple[Array, Array]:
    """A rule for integrals against ψ′, which is a parabola on [−√2, √2]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    weights = weights * (1 - nodes**2)
    return ROOT2 * nodes, CEILING * weights / weights.sum()


def _by_quadrature(x: Array, b: Array, least_b: float) -> Array:
    nodes, weights = _nodes(math.ceil(6.2 / least_b))
    return np.dot(scipy.special.erf((x[:, None] - nodes) / (ROOT2 * b)[:, None]), weights)


def _by_moments(x: Array, b: Array) -> Array:
    """From the normal's truncated moments. With b this narrow only the upper kink is in reach."""
    h = (ROOT2 - x) / b
    below, density = scipy.special.ndtr(h), np.exp(-h * h / 2) / math.sqrt(2 * math.pi)
    return (
        CEILING * scipy.special.ndtr(-h)
        + (x - x**3 / 6) * below
        - b * (1 - x * x / 2) * density
        - x * b * b / 2 * (below - h * density)
        + b**3 / 6 * (h * h + 2) * density
    )


def kept_share(squares: Array, delta: float) -> Array:
    """g(a)/a from a², where g(a) = E ψ(a(1 + ε)) and ε is normal with variance 1/√(2 ln(1/δ)).

    Along this line b never falls below NARROW outside the cubic region, so two forms are enough.
    """
    beta = math.sqrt(-2 * math.log(delta))
    spread = 1 / math.sqrt(beta)
    share = 1 - (1 + 3 / beta) / 6 * squares
    edge = ROOT2 / (1 + REACH * spread)
    large = (squares > edge * edge).nonzero()
    if large[0].size:
        a = np.sqrt(squares[large])
        share[large] = _by_quadrature(a, a * spread, edge * spread) / a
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


def smoothed_mean(values: Array, second_moment: Array | float, delta: float, counts: Array | None = None) -> Array:
    """Holland's robust mean along the last axis, (s/n) Σ g(x/s)."""
    n = values.shape[-1] if counts is None else counts.sum()
    share = kept_share(holland_squares(values, second_moment, n, delta), delta)
    return np.einsum("...i,...i->...", share if counts is None else share * counts, values) / n
