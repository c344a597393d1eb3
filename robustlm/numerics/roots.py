"""Roots of many rising functions at once."""

from collections.abc import Callable

import numpy as np

from robustlm.numerics.matrix import Array

FURTHEST = 1e100


def rising_root(function: Callable[[Array], Array], count: int) -> Array:
    """An x ≥ 0 at which each of `count` components rises through 0. An ordinary slope is to be about 1.

    Fixed strides find a bracket, and secant steps close it. So even where a function rises and falls again, lowering
    it never moves its root to an earlier stride, and intervals stay nested.
    """
    low, high = np.zeros(count), np.full(count, np.inf)
    last, at_last = low, function(low)
    x = np.where(at_last < 0, 2.5, 0 * at_last)
    moving = x > 0
    for steps in range(200):
        below = (value := function(x)) < 0
        low, high = np.where(below, x, low), np.where(below, high, x)
        with np.errstate(all="ignore"):
            step = value * (x - last) / (at_last - value)
        # A secant through a huge value is short wherever it starts, so the value must be small too.
        found = np.maximum(np.abs(step), 1e-3 * np.abs(value)) <= 1e-9 * x
        x = np.where(moving & found, x + step, x)
        moving &= (low < FURTHEST) & (high - low > 1e-9 * x) & ~found
        if not moving.any():
            break
        inside = (low < x + step) & (x + step < high) & (steps < 10 or steps % 2 == 1)
        middle = np.where(low > 0, np.sqrt(low) * np.sqrt(np.minimum(high, 1e300)), x / 8)  # on the log scale
        target = np.where(np.isinf(high), 2 * x + x * x / 64, np.where(inside, x + step, middle))
        last, at_last, x = x, value, np.where(moving, np.minimum(target, FURTHEST), x)
    return x
