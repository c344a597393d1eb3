"""Class probabilities by softmax. y holds class codes, and means and residuals are (classes, rows)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from robustlm.families.binomial import Binomial
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, times


@dataclass(frozen=True)
class Multinomial(Binomial):
    """The first class is the reference, with η = 0. `link` gives one class's log odds against all the others."""

    name = "multinomial"
    most_classes = 100
    per_class = True

    first: int = 1  # the first class that has coefficients

    def under_penalty(self) -> Self:
        """A penalty would treat the reference differently, so every class gets coefficients of its own."""
        return replace(self, first=0) if len(self.classes) > 2 else self

    def reported(self, shaped: Array) -> Array:
        return shaped if self.first else shaped[1:] - shaped[0]

    @property
    def description(self) -> str:
        return f"{self.name}, log odds against {self.classes[0]!r}"

    def objection(self, y: Array, response: str) -> None:
        return None

    @property
    def outputs(self) -> int:
        return len(self.classes) - self.first

    def shape(self, coef: Array) -> Array:
        return coef.reshape(self.outputs, -1)

    def predictor(self, chunk: Chunk, coef: Array) -> Array:
        """An offset shifts the log odds against the first class."""
        eta = chunk.X.dot(self.shape(coef))
        if chunk.offset is not None:
            eta[1 - self.first :] += chunk.offset
        return eta

    def _padded(self, eta: Array) -> Array:
        return np.pad(eta, ((self.first, 0), (0, 0)))

    def mean(self, eta: Array) -> Array:
        return scipy.special.softmax(self._padded(eta), axis=0)

    def observed(self, y: Array) -> Array:
        return (y == np.arange(len(self.classes))[:, None]).astype(float)

    def loss(self, y: Array, eta: Array) -> Array:
        return -(scipy.special.log_softmax(self._padded(eta), axis=0) * self.observed(y)).sum(axis=0)

    def squared(self, score: Array) -> Array:
        return np.einsum("ki,ki->i", score, score)

    def gradient(self, X: Matrix, score: Array) -> Array:
        return X.tdot(score[self.first :]).ravel()

    def row_gradients(self, X: Matrix, score: Array) -> Array:
        return (score[self.first :, None] * X.to_dense()).reshape(-1, X.length)

    def hessian(self, X: Matrix, y: Array, mean: Array, weights: Array | None) -> Array:
        shares, d = mean[self.first :], X.width
        hessian = np.empty((self.outputs, d, self.outputs, d))
        for j in range(self.outputs):
            for k in range(j + 1):
                block = X.gram(times(weights, shares[j] * np.abs((j == k) - shares[k])))
                hessian[j, :, k] = hessian[k, :, j] = block if j == k else -block
        return hessian.reshape(self.outputs * d, -1)

    def resistance(self, y: Array, direction: Array) -> float:
        direction = self._padded(direction)
        return float((direction - (direction * self.observed(y)).sum(axis=0)).max())
