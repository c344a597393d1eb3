"""Each row's effect on a fit."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from robustlm.core import linalg
from robustlm.core.family import Family
from robustlm.core.matrix import Array, Matrix
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.residuals import Residuals, Share, keep_all, residuals_at
from robustlm.core.rows import times, total
from robustlm.fitting.fit import Fit
from robustlm.inference.units import SELF_FITTED


class Influence:
    """The fit's inverse Hessian and its trimmed residual scale, from which the rows' measures follow."""

    def __init__(self, fit: Fit, share: Share | None = None) -> None:
        problem = fit.problem
        self.family = family = problem.family
        self.share = share = fit.estimate.share if share is None else share
        self.residuals = fit.residuals()

        def sums(part: Residuals) -> tuple[Array, float, float]:
            hessian = family.hessian(part.chunk.X, part.mean, part.mean, part.chunk.mass)  # the expected one
            kept = family.squared(times(part.score, share(part)))
            slope = times(np.ones(part.mean.shape), family.information(part.mean))
            return hessian, total(kept, part.chunk.mass), total(slope, part.chunk.mass).sum()

        hessian, squares, curvature = self.residuals.reduce(sums)
        if isinstance(problem, PenalisedProblem):
            hessian = problem.penalty.curvature(hessian + np.diag(1e-6 * hessian.diagonal()), problem.n)
        self.inverse = linalg.invert(linalg.cholesky(hessian))
        self.sigma = max(np.sqrt(squares / curvature), problem.noise(fit.estimate.coef), 1e-150)

    def columns(self) -> Any:
        """A function from a chunk's residuals, and contrasts, to its rows' measures."""
        return partial(_influence, family=self.family, share=self.share, inverse=self.inverse, sigma=self.sigma)


def _influence(part: Residuals, contrasts: Array, family: Family, share: Share, inverse: Array, sigma: float) -> Array:
    """Lines of residual, leverage, kept share, amount trimmed, pull, and the shift in each contrast."""
    chunk, mean, residual, score = part
    kept = times(np.ones(len(chunk.y)), share(part))
    force: Any
    if mean.ndim == 1:
        direction, force, reach = chunk.X, score, chunk.X.quadratic(inverse)
        leverage = times(reach, times(family.information(mean), chunk.weights))
    else:
        direction, force = Matrix(family.row_gradients(chunk.X, residual)), 1.0
        reach, residual = direction.quadratic(inverse), np.sqrt(family.squared(residual))
        by_class = [each.quadratic(inverse) for each in family.class_gradients(chunk.X, mean)]
        leverage = times((mean * by_class).sum(axis=0) / family.outputs, chunk.weights)
    force = times(force * kept, chunk.weights) / np.where(leverage * kept < SELF_FITTED, 1 - leverage * kept, np.inf)
    pull = np.abs(force) * np.sqrt(reach.clip(0)) / sigma
    return np.concatenate(
        [[residual, leverage, kept, (1 - kept) * residual, pull], direction.dot(contrasts @ inverse) * force]
    )


def most_influential(fit: Fit) -> tuple[tuple[int, ...], int, Any]:
    """The chunk, position and label of the row that would pull hardest if nothing were trimmed."""
    problem, influence = fit.problem, Influence(fit, keep_all)
    measure, no_contrasts = influence.columns(), np.zeros((0, len(fit.estimate.coef)))

    def strongest(part: Residuals) -> list[Any]:
        pull = measure(part, no_contrasts)[4]
        row = int(pull.argmax())
        return [(pull[row], part.chunk.number, row, part.chunk.labels[row])]

    candidates = residuals_at(problem.rows, problem.family, fit.estimate.coef).reduce(strongest)
    return max(candidates, key=lambda top: top[0])[1:]
