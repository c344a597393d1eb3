"""Cook's distance from a row's pull."""

from __future__ import annotations

import math

from robustlm.families.residuals import Residuals
from robustlm.fitting.fit import Fit
from robustlm.fitting.influence import Influence
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import times, total


def cooks_distance(fit: Fit, pull: Array, df_resid: int) -> Array:
    """(σ · pull)² / (p φ), where σ is the scale that pulls are measured in.

    The dispersion φ is 1 for a probability. Otherwise it is Pearson's, from the residuals as they were trimmed.
    """
    problem, family = fit.problem, fit.problem.family

    def pearson(part: Residuals) -> float:
        squares, variance = times(part.residual, fit.estimate.share(part)) ** 2, family.variance(part.mean)
        return total(squares if variance is None else squares / variance.clip(1e-300), part.chunk.mass)

    if df_resid <= 0:
        return pull * math.nan
    dispersion = 1.0 if family.bounded else fit.residuals().reduce(pearson) / df_resid
    dispersion = max(dispersion, problem.noise(fit.estimate.coef) ** 2 * family.linear, 1e-300)  # an exact fit
    return (Influence.of(fit).sigma * pull) ** 2 / (len(fit.estimable) * dispersion)
