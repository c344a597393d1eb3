"""What a kind of dependence must give: the units behind a covariance, and their degrees of freedom."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from robustlm.inference.absorbed import spent
from robustlm.inference.sandwich import Sandwich
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows
from robustlm.problems.plain import Problem


class UsualErrors(NamedTuple):
    """The sandwich that other packages give."""

    label: str
    scores: list[Rows]  # of UnitScores, for each grouping as in `Dependence.units`
    df: float = math.inf
    extra: Array | None = None  # as in `Covariance`


class Dependence(ABC):
    label: ClassVar[str]  # of the δ-bounds' errors
    dependent: ClassVar[bool] = True
    count: float  # the independent units; with two groupings, the fewer
    sizes: tuple[int, ...] = ()  # how many clusters or times each of the columns behind it has

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def describe(self, columns: list[str | None]) -> str:
        """In words, given the names of the columns behind it."""

    @property
    def df(self) -> float:
        """The most degrees of freedom that the δ-bounds' quantile has."""
        return float(self.count - 1)

    @property
    def residuals(self) -> float:
        """How many residuals there are to pool, less those that absorbed effects have used up."""
        return self.problem.n * self.problem.family.outputs - spent(self.problem)

    @abstractmethod
    def units(self, sandwich: Sandwich) -> list[Rows]:
        """The `Units` of the one grouping of the rows; or for two-way clusters, of both and then of their crossing."""

    @abstractmethod
    def usual(self, sandwich: Sandwich) -> UsualErrors: ...


def by(column: str | None) -> str:
    return "" if column is None else f" by {column}"
