"""Links: the mean μ as a function of the linear predictor η."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
import scipy

from robustlm.numerics.matrix import Array


class Link(ABC):
    name: str
    means: tuple[float, float]  # the range of μ

    @abstractmethod
    def __call__(self, mean: Array) -> Array:
        """η."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """μ."""

    @abstractmethod
    def slope(self, mean: Array) -> Array | None:
        """dμ/dη, or None where it is 1."""

    def temper(self, reach: Array, ordinary: Array, span: Array) -> Array:
        """How far a contrast really moves when a linearised bound reaches past its `ordinary` length.

        `span` is its change when η moves by 1 in the rows that push it one way: 1 for a group, or a difference of two.
        """
        return reach


class Identity(Link):
    name = "identity"
    means = (-math.inf, math.inf)

    def __call__(self, mean: Array) -> Array:
        return mean

    def inverse(self, eta: Array) -> Array:
        return eta

    def slope(self, mean: Array) -> None:
        return None


class Log(Link):
    name = "log"
    means = (0.0, math.inf)

    def __call__(self, mean: Array) -> Array:
        return np.log(np.maximum(mean, 1e-300))

    def inverse(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 250))  # far past any data, yet its square is finite

    def slope(self, mean: Array) -> Array:
        return mean

    def temper(self, reach: Array, ordinary: Array, span: Array) -> Array:
        """A giant adds to the mean, so its effect on the logarithm is logarithmic."""
        span = np.maximum(span, 1e-100 * reach + 1e-300)
        return np.minimum(reach, ordinary) + span * np.log1p(np.maximum(reach - ordinary, 0) / span)


class Logit(Link):
    name = "logit"
    means = (0.0, 1.0)

    def __call__(self, mean: Array) -> Array:
        return scipy.special.logit(np.clip(mean, 1e-300, 1 - 1e-16))

    def inverse(self, eta: Array) -> Array:
        return scipy.special.expit(eta)

    def slope(self, mean: Array) -> Array:
        return mean * (1 - mean)


IDENTITY, LOG, LOGIT = Identity(), Log(), Logit()
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}
