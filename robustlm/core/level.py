"""Restoring the level. Slopes gain from trimming, but the total mostly loses.

So after the fit, the mean of the residuals is taken again with gentler trimming, and put back.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from robustlm.core import linalg
from robustlm.core.absorbed.problem import AbsorbedProblem
from robustlm.core.influence import kept_share
from robustlm.core.matrix import Array
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.problem import Problem
from robustlm.core.residuals import Residuals, residuals_at
from robustlm.core.rows import Rows, collect, filled, times, total
from robustlm.core.scale import Squares
from robustlm.core.solver import Estimate
from robustlm.core.truncation import rows_to_cut

GENTLER = 1.5  # the truncation scale, over that of a fit with one column
QUIET = 0.15  # of the residuals' trimmed standard deviation


def restoration(problem: Problem, estimate: Estimate, threshold: float) -> Array:
    """The change in the coefficients: a common factor under the log link, and otherwise nearly a common shift.

    Rows whose residuals are tiny had nothing cut, and take part only in proportion. A whole shift would move a quiet
    group by many of its own standard errors.
    """
    family, cut, share, delta = problem.family, rows_to_cut(problem, 1), estimate.share, problem.delta
    residuals = residuals_at(estimate.rows or problem.rows, family, estimate.coef)
    level = residuals.reduce(lambda part: Squares.of(_weighted(part) ** 2, part.chunk.counts, cut)).level()
    scale, quiet = max(GENTLER * threshold * level, 1e-150), QUIET * level * math.sqrt(cut / problem.n)

    def missing(part: Residuals) -> float:
        weighted = _weighted(part)
        restored = kept_share(squares := weighted * weighted, delta, scale, out=squares)
        if (kept := share(part)) is not None:
            np.maximum(restored, kept, out=restored)
        return total(weighted, times(restored, part.chunk.counts))

    def room(part: Residuals) -> Array:
        """Each row's part in the shift."""
        return np.minimum(sizes := np.abs(part.score), quiet, out=sizes)

    if family.linear and not isinstance(problem, PenalisedProblem) and level > 0:
        return residuals.reduce(missing) * _unit_shift(problem, residuals, room)
    assert problem.constant is not None
    lost, information = residuals.reduce(
        lambda part: (missing(part), total(filled(family.information(part.mean), len(part.score)), part.chunk.mass))
    )
    return (lost / information if family.linear else math.log1p(max(lost / information, -0.5))) * problem.constant


def _unit_shift(problem: Problem, residuals: Rows, values: Callable[[Residuals], Array]) -> Array:
    """The regression of the values on the columns, scaled to raise the fitted total by 1."""
    if isinstance(problem, AbsorbedProblem):
        whole = collect(residuals, values)
        return problem.regression(whole) / total(whole, problem.equations.weights)
    sums = residuals.reduce(lambda part: part.chunk.X.tdot(times(values(part), part.chunk.mass)))
    return linalg.solve(problem.root, sums) / (sums @ problem.constant)


def _weighted(part: Residuals) -> Array:
    return times(part.score, part.chunk.weights)
