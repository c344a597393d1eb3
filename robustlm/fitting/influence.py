"""Each row's effect on a fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.absorbed.within import WithinProblem
from robustlm.core.family import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.residuals import Residuals, Share, expected, keep_all, residuals_at
from robustlm.core.rows import filled, times, total
from robustlm.fitting.fit import Fit
from robustlm.inference.units import SELF_FITTED


class Measures(NamedTuple):
    residual: Array
    leverage: Array
    kept: Array  # the share
    trimmed: Array  # the part of the residual that was cut
    pull: Array  # in standard errors, on the contrast that the row moves most


def kept_of(part: Residuals, share: Share) -> Array:
    """Only a row that was set aside has a weight of 0, and nothing of it is kept."""
    weights = part.chunk.weights
    return times(filled(share(part), len(part.chunk.y)), None if weights is None else weights > 0)


@dataclass(frozen=True)
class Influence:
    """The fit's inverse Hessian and its trimmed residual scale. It holds no rows, so it can travel to workers."""

    family: Family
    share: Share
    inverse: Array
    sigma: float
    of_effects: Callable[[Residuals], Array] | None  # the leverage that absorbed effects add
    whole_rows: bool = False  # measure a row with all its trials, not one of its repeats

    @staticmethod
    def of(fit: Fit, share: Share | None = None) -> Influence:
        problem, family, kept = fit.problem, fit.problem.family, share or fit.estimate.share

        def sums(part: Residuals) -> tuple[Array, float, float]:
            mass, squares = part.chunk.mass, family.squared(times(part.score, kept(part)))
            information = filled(family.information(part.mean), len(squares))
            hessian = family.hessian(part.chunk.X, expected(part), part.mean, mass)
            return hessian, total(squares, mass), total(information, mass).sum()

        hessian, squares, information = fit.residuals().reduce(sums)
        if isinstance(problem, PenalisedProblem):
            hessian = problem.penalty.curvature(hessian + np.diag(1e-6 * hessian.diagonal()), problem.n)
        sigma = max(np.sqrt(squares / information), problem.noise(fit.estimate.coef), 1e-150)
        of_effects = problem.effects_leverage if isinstance(problem, WithinProblem) else None
        return Influence(family, kept, linalg.invert(linalg.cholesky(hessian)), sigma, of_effects)

    def __call__(self, part: Residuals, contrasts: Array) -> tuple[Measures, Array]:
        """Also gives each row's shift in each contrast."""
        family, inverse, (chunk, mean, residual, score) = self.family, self.inverse, part
        weights = chunk.mass if self.whole_rows else chunk.weights
        if family.per_class:
            direction, score = Matrix(family.row_gradients(chunk.X, residual)), np.ones(len(chunk.y))
            reach, residual = direction.quadratic(inverse), np.sqrt(family.squared(residual))
            by_class = [each.quadratic(inverse) for each in family.class_gradients(chunk.X, mean)]
            leverage = times((mean * by_class).sum(axis=0) / family.outputs, weights)
        else:
            direction, reach = chunk.X, chunk.X.quadratic(inverse)
            leverage = times(reach, times(family.information(mean), weights))
        if self.of_effects is not None:
            leverage = np.minimum(leverage + self.of_effects(part), 1)
        kept = kept_of(part, self.share)
        free = np.where(leverage * kept < SELF_FITTED, 1 - leverage * kept, np.inf)
        force = times(score * kept, weights) / free
        pull = np.abs(force) * np.sqrt(reach.clip(0)) / self.sigma
        shifts = direction.dot(contrasts @ inverse) * force
        return Measures(residual, leverage, kept, (1 - kept) * residual, pull), shifts


def most_influential(fit: Fit) -> tuple[tuple[int, ...], int, Hashable]:
    """The chunk, position and label of the row that would pull hardest if nothing were trimmed."""
    problem, influence = fit.problem, Influence.of(fit, keep_all)

    def strongest(part: Residuals) -> list[tuple[float, tuple[int, ...], int, Hashable]]:
        pull = influence(part, np.zeros((0, len(influence.inverse))))[0].pull
        row = int(pull.argmax())
        return [(pull[row], part.chunk.number, row, part.chunk.labels[row])]

    candidates = residuals_at(problem.rows, problem.family, fit.estimate.coef).reduce(strongest)
    return max(candidates, key=lambda top: top[0])[1:]
