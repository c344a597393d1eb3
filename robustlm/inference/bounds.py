"""Intervals and p-values for a set of contrasts, from a few numbers for each."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
import scipy

from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class Bounds(ABC):
    """Every array of a subclass has the contrasts along its first axis."""

    kind: ClassVar[str]

    estimate: Array
    se: Array  # of the estimate

    def take(self, contrasts: Array) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: value[contrasts] for name, value in values.items() if np.ndim(value)})

    @abstractmethod
    def interval(self, alpha: float) -> tuple[Array, Array]: ...

    @abstractmethod
    def pvalues(self, null: Array | float = 0.0) -> Array:
        """The least α whose interval excludes `null`."""

    def statistic(self, null: Array | float = 0.0) -> Array:
        """The signed deviate that gives the p-value. Unless a subclass has Student's, it is the normal one."""
        return np.sign(self.estimate - null) * normal_deviate(self.pvalues(null)) + 0.0


@dataclass(frozen=True)
class NormalBounds(Bounds):
    """estimate ± quantile · se, as other packages report it."""

    kind: ClassVar[str] = "normal"

    df: float = math.inf  # of Student's quantile

    def interval(self, alpha: float) -> tuple[Array, Array]:
        half = quantile(self.df, alpha) * self.se
        return self.estimate - half, self.estimate + half

    def statistic(self, null: Array | float = 0.0) -> Array:
        return ratio(self.estimate - null, self.se)

    def pvalues(self, null: Array | float = 0.0) -> Array:
        return two_sided_p(self.statistic(null), self.df)


def normal_deviate(pvalues: Array) -> Array:
    """The |z| that has each two-sided p-value."""
    return -scipy.special.ndtri(np.maximum(pvalues, 1e-300) / 2)


def quantile(df: Array | float, alpha: float) -> Array:
    """Student's, at 1 − α/2."""
    return -scipy.special.ndtri(alpha / 2) if np.isinf(df).all() else -scipy.special.stdtrit(df, alpha / 2)


def two_sided_p(t: Array, df: Array | float, dimensions: int = 1) -> Array:
    """The chance that so many Student deviates with a common scale have a length beyond |t|."""
    if np.isinf(df).all():
        return scipy.special.chdtrc(dimensions, t * t)
    return scipy.special.fdtrc(dimensions, df, t * t / dimensions)


def ratio(gap: Array, se: Array) -> Array:
    """gap / se, kept finite for an exact fit."""
    return gap / np.maximum(se, 1e-100 * np.abs(gap) + 1e-300)
