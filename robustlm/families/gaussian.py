"""Squared loss, with the identity link."""

from __future__ import annotations

from dataclasses import dataclass

from robustlm.core.family import Canonical
from robustlm.core.links import IDENTITY
from robustlm.core.matrix import Array


@dataclass(frozen=True)
class Gaussian(Canonical):
    name = "gaussian"
    link = IDENTITY
    linear = True

    def loss(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2 / 2
