"""Rows at given coefficients: their means, residuals and scores."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from robustlm.families.base import Family
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, Rows, times


class Residuals(NamedTuple):
    chunk: Chunk
    mean: Array
    residual: Array  # y − μ
    score: Array  # minus the loss's derivative in η: the residual itself, under a canonical link


type Share = Callable[[Residuals], Array | None]  # each row's kept share, or None for all of it
type Curvature = Callable[[Residuals], Array | None]  # each row's second derivative of a loss in η, or None for ones


def keep_all(residuals: Residuals) -> None:
    return None


def evaluate(chunk: Chunk, family: Family, coef: Array) -> Residuals:
    mean = family.mean(family.predictor(chunk, coef))
    residual = family.observed(chunk.y) - mean
    return Residuals(chunk, mean, residual, times(residual, family.gain(mean)))


def residuals_at(rows: Rows, family: Family, coef: Array) -> Rows:
    return rows.map(partial(evaluate, family=family, coef=coef))


def score_sum(part: Residuals, family: Family, share: Array | None) -> Array:
    """Minus the gradient of the reweighted loss."""
    return family.gradient(part.chunk.X, times(part.score, times(part.chunk.case_weights, share)))


def newton_sums(part: Residuals, family: Family, share: Array | None = None) -> tuple[Array, Array]:
    """Minus the gradient, and the Hessian, of the reweighted loss."""
    chunk, weights = part.chunk, times(part.chunk.case_weights, share)
    return score_sum(part, family, share), family.hessian(chunk.X, chunk.y, part.mean, weights)
