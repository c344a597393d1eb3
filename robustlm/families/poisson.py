"""The log link with a variance in proportion to the mean, for any response of at least 0."""

from dataclasses import dataclass

import scipy

from robustlm.families.base import Canonical
from robustlm.families.links import LOG
from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class Poisson(Canonical):
    name = "poisson"
    link = LOG

    def loss(self, y: Array, eta: Array) -> Array:
        return scipy.special.xlogy(y, y) - y * (eta + 1) + self.mean(eta)
