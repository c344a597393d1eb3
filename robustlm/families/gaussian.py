"""Squared loss, with the identity link."""

from dataclasses import dataclass

from robustlm.families.base import Canonical
from robustlm.families.links import IDENTITY
from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class Gaussian(Canonical):
    name = "gaussian"
    link = IDENTITY
    linear = True

    def loss(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2 / 2
