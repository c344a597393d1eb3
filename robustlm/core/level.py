"""Restoring the level. Slopes gain from trimming, but the total mostly loses.

So after the fit, the mean of the residuals is taken again with gentler trimming, and put back.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.influence import kept_share
from robustlm.core.matrix import Array
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.problem import Problem
from robustlm.core.residuals import Residuals, residuals_at
from robustlm.core.rows import filled, times, total
from robustlm.core.scale import Largest
from robustlm.core.solver import Estimate
from robustlm.core.truncation import rows_to_cut

GENTLER = 1.5  # the truncation scale, over that of a fit with one column
QUIET = 0.15  # of the residuals' trimmed standard deviation


class _Sums(NamedTuple):
    missing: float  # Σ score, gently trimmed
    room: float  # Σ of each row's part in the shift
    where: Array | None  # the same, times x


def restoration(problem: Problem, estimate: Estimate, threshold: float) -> Array:
    """The change in the coefficients: a common factor under the log link, and otherwise nearly a common shift.

    Rows whose residuals are tiny had nothing cut, and take part only in proportion. A whole shift would move a quiet
    group by many of its own standard errors.
    """
    family, cut, share, delta = problem.family, rows_to_cut(problem, 1), estimate.share, problem.delta
    residuals = residuals_at(estimate.rows or problem.rows, family, estimate.coef)
    level = residuals.reduce(lambda part: Largest.of(_weighted(part) ** 2, part.chunk.counts, cut)).level()
    scale, quiet = max(GENTLER * threshold * level, 1e-150), QUIET * level * math.sqrt(cut / problem.n)
    by_noise = family.linear and not isinstance(problem, PenalisedProblem) and level > 0

    def sums(part: Residuals) -> _Sums:
        chunk, weighted, m = part.chunk, _weighted(part), len(part.score)
        restored = np.maximum(kept_share(np.square(weighted / scale), delta), filled(share(part), m))
        room = np.minimum(np.abs(part.score), quiet) if by_noise else filled(family.information(part.mean), m)
        where = chunk.X.tdot(times(room, chunk.mass)) if by_noise else None
        return _Sums(total(restored * weighted, chunk.counts), total(room, chunk.mass), where)

    missing, room, where = residuals.reduce(sums)
    shift = missing / room if family.linear else math.log1p(max(missing / room, -0.5))
    assert problem.constant is not None
    return shift * (problem.constant if where is None else linalg.solve(problem.root, where))


def _weighted(part: Residuals) -> Array:
    return times(part.score, part.chunk.weights)
