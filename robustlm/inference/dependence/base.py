"""What a kind of dependence must yield: units for the δ-bounds, and the usual sums for the baselines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.rows import Rows
from robustlm.inference.sandwich import Sandwich


@dataclass(frozen=True)
class Way:
    """One way of grouping the rows into units. The variance is the signed sum over the ways."""

    units: Rows  # of Units
    count: float
    sign: float = 1.0

    def degrees_of_freedom(self, informing: Array, unseen: Array | float) -> Array | float:
        """One fewer than the units that inform a contrast, which is near Bell and McCaffrey's figure.

        The `unseen` share of its variance is learned from all the units.
        """
        return np.maximum((1 - unseen) * np.minimum(informing, self.count) + unseen * self.count - 1, 1)


class Sums(NamedTuple):
    """Terms Σ squares · x xᵀ of a sandwich's meat."""

    X: Matrix
    squares: Array


class Usual(NamedTuple):
    """A baseline's meat: each factor times its sums, and a fixed matrix."""

    label: str
    terms: list[tuple[float, Rows]]
    fixed: Array | None = None
    n_unseen: int = 0


class Dependence(ABC):
    label: ClassVar[str]  # of the δ-bounds' errors
    count: float  # the independent units; of several ways, the fewest

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @staticmethod
    @abstractmethod
    def applies(problem: Problem) -> bool: ...

    @abstractmethod
    def describe(self, columns: list[str | None]) -> str:
        """In words, given the names of the columns behind it."""

    @abstractmethod
    def ways(self, sandwich: Sandwich) -> list[Way]: ...

    @abstractmethod
    def usual(self, sandwich: Sandwich) -> Usual: ...


def by(column: str | None) -> str:
    return "" if column is None else f" by {column}"
