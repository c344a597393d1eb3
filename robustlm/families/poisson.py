"""The log link with a variance in proportion to the mean, for any response of at least 0."""

from __future__ import annotations

from dataclasses import dataclass

import scipy

from robustlm.core.family import Canonical
from robustlm.core.links import LOG
from robustlm.core.matrix import Array


@dataclass(frozen=True)
class Poisson(Canonical):
    name = "poisson"
    link = LOG

    def loss(self, y: Array, eta: Array) -> Array:
        return scipy.special.xlogy(y, y) - y * (eta + 1) + self.mean(eta)
