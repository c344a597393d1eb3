"""Link functions, which relate the mean μ to the linear predictor η."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from robustlm.numerics.matrix import Array


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    means: tuple[float, float]  # the range of μ
    function: Callable[[Array], Array]  # from μ to η
    inverse: Callable[[Array], Array]  # from η to μ
    slope: Callable[[Array], Array | None]  # from μ to dμ/dη, where None stands for ones

    def __call__(self, mean: Array) -> Array:
        return self.function(mean)

    def room(self, y: Array) -> Array:
        """Whether each response is above the least mean, and whether it is below the greatest.

        A group in which either never holds, such as one with nothing but zeros, has an infinite linear predictor.
        """
        return np.array([y > self.means[0], y < self.means[1]])


IDENTITY = Link("identity", (-math.inf, math.inf), lambda mean: mean, lambda eta: eta, lambda mean: None)
LOG = Link(
    "log",
    (0.0, math.inf),
    function=lambda mean: np.log(np.maximum(mean, 1e-300)),
    inverse=lambda eta: np.exp(np.minimum(eta, 250)),  # this limit is far past any data, yet its square is finite
    slope=lambda mean: mean,
)
LOGIT = Link(
    "logit",
    (0.0, 1.0),
    function=lambda mean: scipy.special.logit(np.clip(mean, 1e-300, 1 - 1e-16)),
    inverse=lambda eta: scipy.special.expit(eta),
    slope=lambda mean: mean * (1 - mean),
)
