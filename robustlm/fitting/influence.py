"""Each row's effect on a fit."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.residuals import Residuals, Share, keep_all, residuals_at
from robustlm.fitting.fit import Fit
from robustlm.inference.units import SELF_FITTED
from robustlm.methods.default.load import Adjusted
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import filled, times, total
from robustlm.problems.absorbed.within import effects_leverage


class Measures(NamedTuple):
    residual: Array
    leverage: Array
    kept: Array  # the share of the residual that was kept
    trimmed: Array  # the part of the residual that was cut
    pull: Array  # in standard errors, on the contrast that the row moves most
    adjusted: Array  # the response as the default capped and loaded it; for another method, less what was trimmed


def kept_of(part: Residuals, share: Share) -> Array:
    return filled(share(part), len(part.chunk.y))


@dataclass(frozen=True)
class Influence:
    """The fit's inverse Hessian and its trimmed residual scale. It holds no rows, so it can travel to workers."""

    family: Family
    share: Share
    inverse: Array
    sigma: float
    per_level_weight: Array  # of any absorbed effects, which add to the leverage
    whole_rows: bool = False  # measure a row with all its trials, not one of its repeats

    @staticmethod
    def of(fit: Fit, share: Share | None = None) -> Influence:
        """The result is to be called on the residuals of `fit.swept`."""
        fit = fit.swept
        problem, family, kept = fit.problem, fit.problem.family, share or fit.estimate.share

        def sums(part: Residuals) -> tuple[Array, float, float]:
            weights, squares = part.chunk.case_weights, family.squared(times(part.score, kept(part)))
            information = filled(family.information(part.mean), len(squares))
            hessian = family.hessian(part.chunk.X, part.mean, part.mean, weights)
            return hessian, total(squares, weights), total(information, weights).sum()

        hessian, squares, information = fit.residuals().reduce(sums)
        if problem.penalty:
            hessian = problem.penalty.curvature(hessian + np.diag(1e-6 * hessian.diagonal()), problem.n)
        sigma = max(np.sqrt(squares / information), problem.noise(fit.estimate.coef), 1e-150)
        return Influence(family, kept, linalg.invert(linalg.cholesky(hessian)), sigma, problem.per_level_weight)

    def __call__(self, part: Residuals, contrasts: Array) -> tuple[Measures, Array]:
        """Each row's measures, and the shift that it causes in each contrast."""
        family, inverse, (chunk, mean, residual, score) = self.family, self.inverse, part
        weights = chunk.case_weights if self.whole_rows else chunk.weights
        if family.per_class:
            direction, score = Matrix(family.row_gradients(chunk.X, residual)), np.ones(len(chunk.y))
            reach, residual = direction.quadratic(inverse), np.sqrt(family.squared(residual))
            by_class = [each.quadratic(inverse) for each in family.class_gradients(chunk.X, mean)]
            leverage = times((mean * by_class).sum(axis=0) / family.outputs, weights)
        else:
            direction, reach = chunk.X, chunk.X.quadratic(inverse)
            leverage = times(reach, times(family.information(mean), weights))
        if chunk.groups is not None:
            weight = times(family.information(mean), chunk.weights)
            of_effects = times(effects_leverage(self.per_level_weight, chunk.groups, weight), weight)
            leverage = np.minimum(leverage + of_effects, 1)
        kept = kept_of(part, self.share)
        free = np.where(leverage * kept < SELF_FITTED, 1 - leverage * kept, np.inf)
        force = times(score * kept, weights) / free
        pull = np.abs(force) * np.sqrt(reach.clip(0)) / self.sigma
        shifts = direction.dot(contrasts @ inverse) * force
        trimmed = (1 - kept) * residual
        adjusted = chunk.adjusted if isinstance(chunk, Adjusted) else chunk.y - (0 if family.per_class else trimmed)
        return Measures(residual, leverage, kept, trimmed, pull, adjusted), shifts


def most_influential(fit: Fit) -> tuple[tuple[int, ...], int, Hashable]:
    """The chunk, position and label of the row that would pull hardest if nothing were trimmed."""
    problem, influence = fit.swept.problem, Influence.of(fit, keep_all)

    def strongest(part: Residuals) -> list[tuple[float, tuple[int, ...], int, Hashable]]:
        pull = influence(part, np.zeros((0, len(influence.inverse))))[0].pull
        row = int(pull.argmax())
        return [(pull[row], part.chunk.number, row, part.chunk.labels[row])]

    candidates = residuals_at(problem.rows, problem.family, fit.swept.estimate.coef).reduce(strongest)
    return max(candidates, key=lambda top: top[0])[1:]


def cooks_distance(fit: Fit, pull: Array, df_resid: int) -> Array:
    """Cook's distance, (σ · pull)² / (p φ), where σ is the scale that pulls are measured in.

    The dispersion φ is 1 for a probability. Otherwise it is Pearson's, from the residuals as they were trimmed.
    """
    problem, family = fit.problem, fit.problem.family

    def pearson(part: Residuals) -> float:
        squares, variance = times(part.residual, fit.estimate.share(part)) ** 2, family.variance(part.mean)
        return total(squares if variance is None else squares / variance.clip(1e-300), part.chunk.case_weights)

    if df_resid <= 0:
        return pull * np.nan
    dispersion = 1.0 if family.bounded else fit.residuals().reduce(pearson) / df_resid
    rounding = problem.noise(fit.estimate.coef) if family.linear else 0.0  # all that an exact fit leaves
    dispersion = max(dispersion, rounding**2, 1e-300)
    return (Influence.of(fit).sigma * pull) ** 2 / (len(fit.estimable) * dispersion)
