"""Families: a loss whose gradient in the linear predictor η is minus the residual, y − mean(η)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import Chunk, times


class Gaussian:
    """Squared loss, with the identity link. The other families override what differs."""

    name = "gaussian"
    linear = True
    classes: tuple[Any, ...] = ()
    outputs = 1  # linear predictors for each row

    def shape(self, coef: Array) -> Array:
        """Flat coefficients as `Matrix.dot` wants them."""
        return coef

    def predictor(self, chunk: Chunk, coef: Array) -> Array:
        """η, with the offset."""
        eta = chunk.X.dot(coef)
        if chunk.offset is not None:
            eta += chunk.offset
        return eta

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def unlink(self, linked: Array) -> Array:
        """The inverse of `link`."""
        return self.mean(linked)

    def observed(self, y: Array) -> Array:
        """The response on the scale of the mean."""
        return y

    def slope(self, mean: Array) -> Any:
        """The derivative of the mean on the link's scale, or None where it is 1."""
        return None

    def loss(self, y: Array, eta: Array) -> Array:
        """Half the deviance of each row."""
        return (y - eta) ** 2 / 2

    def squared(self, residual: Array) -> Array:
        """Each row's squared residual length."""
        return residual * residual

    def score(self, X: Matrix, residual: Array) -> Array:
        """Σ residual · x."""
        return X.tdot(residual)

    def row_scores(self, X: Matrix, residual: Array) -> Array:
        """The terms of `score`, as a (coefficients, rows) array."""
        return X.to_dense() * residual

    def hessian(self, X: Matrix, mean: Array, weights: Array | None) -> Array:
        return X.gram(times(weights, self.slope(mean)))

    def gradients(self, X: Matrix, mean: Array) -> list[tuple[Matrix, Array]]:
        """For each component of the mean: the derivative of its link in the coefficients, and its value."""
        return [(X, mean)]

    def resistance(self, y: Array, direction: Array) -> float:
        """How far a change in η goes against any row. If it is 0, the loss falls for ever that way."""
        return float(np.abs(direction).max())


class Poisson(Gaussian):
    """The log link, for any response of at least 0."""

    name = "poisson"
    linear = False

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 250))  # far past any data, yet its square is finite

    def link(self, mean: Array) -> Array:
        return np.log(np.maximum(mean, 1e-300))

    def slope(self, mean: Array) -> Array:
        return mean

    def loss(self, y: Array, eta: Array) -> Array:
        return scipy.special.xlogy(y, y) - y * (eta + 1) + self.mean(eta)

    def resistance(self, y: Array, direction: Array) -> float:
        return float(np.where(y > 0, np.abs(direction), direction).max())


class Binomial(Gaussian):
    """The logit link. The mean is the probability of the second class."""

    name = "binomial"
    linear = False

    def __init__(self, classes: Sequence[Any] = (0, 1)) -> None:
        self.classes = tuple(classes)

    def mean(self, eta: Array) -> Array:
        return scipy.special.expit(eta)

    def link(self, mean: Array) -> Array:
        return scipy.special.logit(np.clip(mean, 1e-300, 1 - 1e-16))

    def slope(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def loss(self, y: Array, eta: Array) -> Array:
        return np.logaddexp(0, eta) - y * eta + scipy.special.xlogy(y, y) + scipy.special.xlogy(1 - y, 1 - y)

    def resistance(self, y: Array, direction: Array) -> float:
        return float(np.maximum(direction * (y < 1), -direction * (y > 0)).max())


class Multinomial(Binomial):
    """Class probabilities by softmax. y holds class codes, and means and residuals are (classes, rows).

    The first class is the reference, with η = 0. A penalty would then treat that class differently,
    so a penalised fit is `symmetric`: every class has its own coefficients.
    """

    name = "multinomial"

    def __init__(self, classes: Sequence[Any], symmetric: bool = False) -> None:
        super().__init__(classes)
        self.first = 0 if symmetric else 1  # the first class that has coefficients
        self.outputs = len(classes) - self.first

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

    def unlink(self, linked: Array) -> Array:
        return scipy.special.expit(linked)

    def observed(self, y: Array) -> Array:
        return (y == np.arange(len(self.classes))[:, None]).astype(float)

    def loss(self, y: Array, eta: Array) -> Array:
        return -(scipy.special.log_softmax(self._padded(eta), axis=0) * self.observed(y)).sum(axis=0)

    def squared(self, residual: Array) -> Array:
        return np.einsum("ki,ki->i", residual, residual)

    def score(self, X: Matrix, residual: Array) -> Array:
        return X.tdot(residual[self.first :]).ravel()

    def row_scores(self, X: Matrix, residual: Array) -> Array:
        return (residual[self.first :, None] * X.to_dense()).reshape(-1, X.length)

    def hessian(self, X: Matrix, mean: Array, weights: Array | None) -> Array:
        shares, d = mean[self.first :], X.width
        hessian = np.empty((self.outputs, d, self.outputs, d))
        for j in range(self.outputs):
            for k in range(j + 1):
                hessian[j, :, k] = hessian[k, :, j] = X.gram(
                    times(weights, shares[j] * np.abs((j == k) - shares[k]))
                ) * (1 if j == k else -1)
        return hessian.reshape(self.outputs * d, -1)

    def gradients(self, X: Matrix, mean: Array) -> list[tuple[Matrix, Array]]:
        unit = np.eye(len(self.classes))[:, :, None]
        others = np.maximum(1 - mean, 1e-16)
        return [(Matrix(self.row_scores(X, (unit[k] - mean) / others[k])), mean[k]) for k in range(len(mean))]

    def resistance(self, y: Array, direction: Array) -> float:
        direction = self._padded(direction)
        return float((direction - (direction * self.observed(y)).sum(axis=0)).max())


Family = Gaussian
FAMILIES = {family.name: family for family in (Gaussian, Poisson, Binomial, Multinomial)}


def make_family(name: str, classes: Sequence[Any] = ()) -> Family:
    kind: Any = FAMILIES[name]
    return kind(classes) if classes else kind()
