"""The logit link. The mean is the probability of the second class."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from robustlm.families.base import Canonical
from robustlm.families.links import LOGIT
from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class Binomial(Canonical):
    name = "binomial"
    link = LOGIT
    most_classes = 2

    labels: tuple[Hashable, ...] = (0, 1)

    @property
    def classes(self) -> tuple[Hashable, ...]:
        return self.labels

    def with_classes(self, classes: Sequence[Hashable]) -> Self:
        return replace(self, labels=tuple(classes))

    @property
    def description(self) -> str:
        return f"{self.name}, log odds of {self.classes[1]!r} against {self.classes[0]!r}"

    def objection(self, y: Array, response: str) -> str | None:
        if count := int(np.count_nonzero((y < 0) | (y > 1))):
            return self._needs("between 0 and 1", response, count, f"Recode it, or write factor({response})")
        return None

    def start(self, mean: float) -> float:
        return 0.0

    def loss(self, y: Array, eta: Array) -> Array:
        return np.logaddexp(0, eta) - y * eta + scipy.special.xlogy(y, y) + scipy.special.xlogy(1 - y, 1 - y)
