"""Links: the mean μ as a function of the linear predictor η."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
import scipy

from robustlm.core.matrix import Array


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

    def temper(self, reach: Array, ordinary: Array) -> Array:
        """How far η really moves when a linearised bound reaches past its `ordinary` length."""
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

    def temper(self, reach: Array, ordinary: Array) -> Array:
        """A giant adds to the mean, so its effect on the logarithm is logarithmic."""
        return np.minimum(reach, ordinary) + np.log1p(np.maximum(reach - ordinary, 0))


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
