"""What a fit keeps so that it can bound any contrast of the design's coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from robustlm.inference.bounds import Bounds
from robustlm.inference.covariance import Covariance
from robustlm.numerics.matrix import Array, Matrix


class Tangent(NamedTuple):
    """The estimates of some smooth functions of the coefficients, and a row of derivatives for each."""

    value: Array
    gradient: Matrix

    @staticmethod
    def linear(contrasts: Array, params: Array) -> Tangent:
        return Tangent(contrasts @ params, Matrix(contrasts.T))


@dataclass(frozen=True, kw_only=True)
class Rule(ABC):
    """A subclass names its vectors, its roots and its covariances, so that rules can be mapped and added."""

    kind: ClassVar[str]
    linear_parts: ClassVar[tuple[str, ...]] = ()
    quadratic_parts: ClassVar[tuple[str, ...]] = ("model",)
    covariances: ClassVar[tuple[str, ...]] = ("covariance",)

    covariance: Covariance
    model: Array  # a root of the inverse Hessian, up to a factor. It measures contrasts in a way that no coding affects
    label: str  # the kind of standard error
    units: float  # how many independent rows or clusters there are
    df: float  # the most degrees of freedom that Student's quantile has
    dependent: bool  # whether the units are groups of rows
    n_self_fitted: int  # how many directions rest on a single unit, which fits itself there

    @abstractmethod
    def bounds(self, estimand: Tangent, plain: Tangent | None = None) -> Bounds:
        """`plain` is a curved estimand at the plain fit, for a rule that also uses that fit."""

    @abstractmethod
    def chi_squared(self, uncorrelated: Tangent) -> tuple[float, float]:
        """The statistic and the p-value of the test that all of some uncorrelated contrasts are 0."""

    @abstractmethod
    def can_test(self, contrasts: Array) -> bool:
        """Whether the units can tell the spread of all these contrasts at once. `model` makes them orthonormal."""

    def spread_of(self, contrasts: Array) -> Array:
        """The covariance by which a joint test finds uncorrelated contrasts."""
        return self.covariance.of(contrasts)

    def covariance_of(self, contrasts: Array, se: Array) -> Array:
        """A covariance whose diagonal is the square of the contrasts' `se`."""
        return self.covariance.of(contrasts)

    @property
    def _covariances(self) -> list[str]:
        return [name for name in self.covariances if getattr(self, name) is not None]

    def mapped(self, matrix: Array) -> Self:
        """The rule for `matrix` times the coefficients."""
        parts: dict[str, Any] = {name: getattr(self, name).mapped(matrix) for name in self._covariances}
        parts |= {name: getattr(self, name) @ matrix.T for name in (*self.linear_parts, *self.quadratic_parts)}
        return replace(self, **parts)

    def __add__(self, other: Self) -> Self:
        """The rule for the sum of two estimates from the same rows."""
        added = (*self.linear_parts, *self._covariances)
        parts: dict[str, Any] = {name: getattr(self, name) + getattr(other, name) for name in added}
        parts |= {name: np.vstack([getattr(self, name), getattr(other, name)]) for name in self.quadratic_parts}
        return replace(self, n_self_fitted=max(self.n_self_fitted, other.n_self_fitted), **parts)

    def without_rows(self) -> Self:
        """The rule as it is saved, or sent to workers."""
        parts: dict[str, Any] = {name: replace(getattr(self, name), changes=()) for name in self._covariances}
        return replace(self, **parts)
