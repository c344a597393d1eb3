"""What a family must say about itself, and all that follows from it.

With a link μ(η) and a variance function V(μ), a row's score is (y − μ) μ′/V and its information is μ′²/V.
No distribution is assumed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from robustlm.errors import counted
from robustlm.families.links import Link
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, times


@dataclass(frozen=True)
class Family(ABC):
    """A new family gives a name, a link, `variance` and `loss`. The rest have defaults that follow from those."""

    name: ClassVar[str]
    link: ClassVar[Link]
    linear: ClassVar[bool] = False  # whether the loss is quadratic in η, so that one Newton step is exact
    most_classes: ClassVar[int] = 0  # above 0, the response may be labels
    per_class: ClassVar[bool] = False  # whether means and residuals have one value for each class

    @abstractmethod
    def variance(self, mean: Array) -> Array | None:
        """V(μ), or None where it is 1."""

    @abstractmethod
    def loss(self, y: Array, eta: Array) -> Array:
        """Half the deviance of each row."""

    @property
    def description(self) -> str:
        return f"{self.name}, {self.link.name} link"

    @property
    def settings(self) -> dict[str, float]:
        """What a saved model needs beside the name."""
        return {}

    def objection(self, y: Array, response: str) -> str | None:
        """Why these responses are not allowed, and what to do, if they are not."""
        if math.isfinite(least := self.link.means[0]) and (count := int(np.count_nonzero(y < least))):
            return self._needs("0 or more", response, count, "Use family='gaussian'")
        return None

    def _needs(self, allowed: str, response: str, count: int, remedy: str) -> str:
        rows = counted(count, "row")
        return f"The {self.name} family needs a response that is {allowed}. In {rows}, {response!r} is not. {remedy}."

    def start(self, mean: float) -> float:
        """The constant η from which a fit starts, given the mean response for each unit of exposure."""
        return float(self.link(np.asarray(mean)))

    @property
    def bounded(self) -> bool:
        """Whether the response has a least and a greatest value, and so no heavy tail."""
        return math.isfinite(self.link.means[1])

    @property
    def classes(self) -> tuple[Hashable, ...]:
        return ()

    def with_classes(self, classes: Sequence[Hashable]) -> Self:
        return self

    def under_penalty(self) -> Self:
        """The family as a penalised fit parameterises it."""
        return self

    # From coefficients to means.

    @property
    def outputs(self) -> int:
        """How many linear predictors each row has."""
        return 1

    def shape(self, coef: Array) -> Array:
        """Flat coefficients as `Matrix.dot` wants them."""
        return coef

    def reported(self, shaped: Array) -> Array:
        """Shaped coefficients as the user sees them."""
        return shaped

    def predictor(self, chunk: Chunk, coef: Array) -> Array:
        """η, with the offset."""
        eta = chunk.X.dot(coef)
        if chunk.offset is not None:
            eta += chunk.offset
        return eta

    def mean(self, eta: Array) -> Array:
        return self.link.inverse(eta)

    def class_gradients(self, X: Matrix, mean: Array) -> Iterator[Matrix]:
        """∇ log p for each class, in a family that has a mean for each class."""
        return (Matrix(self.row_gradients(X, unit[:, None] - mean)) for unit in np.eye(len(mean)))

    def observed(self, y: Array) -> Array:
        """The response on the scale of the mean."""
        return y

    # The loss's derivatives in η, row by row. None stands for ones.

    def gain(self, mean: Array) -> Array | None:
        """μ′/V, which turns a residual into a score."""
        slope, variance = self.link.slope(mean), self.variance(mean)
        return slope if variance is None else times(slope, 1 / np.maximum(variance, 1e-300))

    def information(self, mean: Array) -> Array | None:
        """μ′²/V, the expected curvature."""
        return times(self.gain(mean), self.link.slope(mean))

    def curvature(self, y: Array, mean: Array) -> Array | None:
        """The curvature that Newton's steps and the plain fit's errors use. It must never be negative."""
        return self.information(mean)

    def squared(self, score: Array) -> Array:
        """The square of each row's score, summed over any classes."""
        return score * score

    # The loss's derivatives in the coefficients.

    def gradient(self, X: Matrix, score: Array) -> Array:
        """Σ score · x."""
        return X.tdot(score)

    def row_gradients(self, X: Matrix, score: Array) -> Array:
        """The terms of `gradient`, as a (coefficients, rows) array."""
        return X.to_dense() * score

    def hessian(self, X: Matrix, y: Array, mean: Array, weights: Array | None) -> Array:
        return X.gram(times(weights, self.curvature(y, mean)))

    def resistance(self, y: Array, direction: Array) -> float:
        """How far a change in η goes against any row. If it is 0, the loss falls for ever in that direction."""
        above, below = self.link.room(y)
        return float(np.maximum(direction * below, -direction * above).max())


@dataclass(frozen=True)
class Canonical(Family):
    """A family whose variance is its link's slope, so that the score is the residual."""

    def variance(self, mean: Array) -> Array | None:
        return self.link.slope(mean)

    def gain(self, mean: Array) -> None:
        return None
