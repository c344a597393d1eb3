"""Roots of many rising functions at once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from robustlm.numerics.matrix import Array

FURTHEST = 1e100


def rising_root(function: Callable[[Array], Array], guess: Array) -> Array:
    """An x ≥ 0 at which each component rises through 0, by secant steps that are kept inside a bracket.

    The function is to be in the units of x, so that an ordinary slope is about 1.
    """
    low, high = np.zeros(len(guess)), np.full(len(guess), np.inf)
    last, at_last = low, function(low)
    x = np.where(at_last < 0, np.clip(guess, 1e-3, FURTHEST), 0 * at_last)
    moving = x > 0
    for count in range(200):
        below = (value := function(x)) < 0
        low, high = np.where(below, x, low), np.where(below, high, x)
        with np.errstate(all="ignore"):
            step = value * (x - last) / (at_last - value)
        # A secant through a huge value is short wherever it starts, so the value must be small too.
        found = np.maximum(np.abs(step), 1e-3 * np.abs(value)) <= 1e-9 * x
        moving &= (low < FURTHEST) & (high - low > 1e-9 * x) & ~found
        if not moving.any():
            break
        target = x + step
        if (astray := moving & ~((low < target) & (target < high) & (count < 10 or count % 2 == 1))).any():
            target = np.where(astray, _inside(x, low, high), target)
        last, at_last, x = x, value, np.where(moving, np.minimum(target, FURTHEST), x)
    return x


def _inside(x: Array, low: Array, high: Array) -> Array:
    """The bracket's middle on the log scale, or a stride toward an end that is still open."""
    middle = np.where(low > 0, np.sqrt(low) * np.sqrt(np.minimum(high, 1e300)), x / 8)
    return np.where(np.isinf(high), 4 * x + x * x, middle)
