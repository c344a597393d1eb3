"""Least absolute deviations, as a baseline."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from robustlm.core.family import Family
from robustlm.core.interior import least_absolute
from robustlm.core.problem import Problem
from robustlm.core.rows import gather, times
from robustlm.core.solver import Estimate
from robustlm.methods.base import DefaultFit, Method
from robustlm.methods.huber import capped_share


@dataclass(frozen=True)
class LeastAbsolute(Method):
    """Options of ``"lad"``: median regression, solved exactly. It does not estimate the mean.

    Parameters
    ----------
    max_iter : int
        The most interior-point steps.

    Examples
    --------
    >>> res = robustlm.fit("y ~ 1", {"y": [1, 2, 3, 4, 40]}, method=robustlm.LeastAbsolute())
    >>> round(float(res.params["Intercept"]), 6)
    3.0
    """

    name = "lad"
    title = "least absolute deviations"
    penalties = ()
    partitioned = False
    baseline = True
    aim = "the median"

    max_iter: int = 200

    def takes(self, family: Family) -> bool:
        return family.linear

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        rows = gather(problem.rows)
        y = rows.y if rows.offset is None else rows.y - rows.offset
        noise = max(1e-15 * float(np.median(np.abs(y))), 1e-100)
        mass = times(np.ones(len(y)), rows.mass)
        coef, converged, steps = least_absolute(rows.X, y, mass, problem.start, noise, self.max_iter)
        # Every row pulls equally hard; one with the median residual counts as kept whole.
        typical = max(float(np.median(np.abs(y - rows.X.dot(coef)))), problem.noise(coef), noise)
        return Estimate(coef, converged, steps, partial(capped_share, cap=typical), scale=typical)
