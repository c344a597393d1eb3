"""What a method declares about its errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from robustlm.core.links import Link
from robustlm.core.matrix import Array, Matrix
from robustlm.inference.bounds import Bounds
from robustlm.inference.dependence import dependence_of
from robustlm.inference.sandwich import Covariance, Sandwich


def with_errors(covariance: Array, se: Array) -> Array:
    """The same correlations, with these standard errors."""
    scales = se / np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    return covariance * np.outer(scales, scales)


class MeanRule(Protocol):
    """Bounds for predictions, from stored summaries alone: the same for any batch, and after loading."""

    def bounds(self, gradient: Matrix, linked: Array) -> Bounds:
        """On the link's scale, for rows in design coordinates whose estimates are `linked`."""


class Rule(ABC):
    """Contrasts are (contrasts, coefficients), in working coordinates."""

    def __init__(self, sandwich: Sandwich, coef: Array) -> None:
        self.sandwich, self.coef, self.problem = sandwich, coef, sandwich.problem
        self.dependence = dependence_of(sandwich.problem)

    @property
    def max_rank(self) -> float:
        """The most restrictions that the units can test at once."""
        return self.dependence.count - 1

    @property
    @abstractmethod
    def label(self) -> str:
        """The kind of standard error."""

    @property
    @abstractmethod
    def n_unseen(self) -> int:
        """How many directions rest on a single unit, which fits itself there."""

    @abstractmethod
    def bounds(self, contrasts: Array, link: Link) -> Bounds:
        """`link` says which scale the contrasts are on."""

    @property
    @abstractmethod
    def covariance(self) -> Covariance: ...

    def covariance_of(self, contrasts: Array, se: Array) -> Array:
        """A covariance whose diagonal is the square of the contrasts' `se`."""
        return self.covariance.of(contrasts)

    @abstractmethod
    def mean_rule(self) -> MeanRule: ...
