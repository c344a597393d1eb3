"""What a result keeps of its absorbed effects."""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from robustlm.families.residuals import Residuals, evaluate, residuals_at
from robustlm.fitting.fit import Fit
from robustlm.methods.default.refit import Refit, with_adjusted_response
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, add, filled, gather, times, total
from robustlm.problems.absorbed.factors import Connection, row_effects
from robustlm.problems.absorbed.within import WithinProblem


@dataclass(frozen=True)
class FixedEffects:
    values: Array  # one factor's levels after another's
    connections: list[Connection]
    rank: int
    within_rsquared: float

    @staticmethod
    def of(fit: Fit) -> FixedEffects:
        problem, slopes = cast(WithinProblem, fit.swept.problem), fit.swept.estimate.coef
        factors = problem.equations.factors
        values = factors.normalised(problem.effects)
        return FixedEffects(values, factors.connections, factors.rank, _within_rsquared(problem, slopes))

    def offset(self, chunk: Chunk) -> Array:
        return add(row_effects(self.values, chunk.groups), chunk.offset)

    def unconnected(self, codes: Array) -> Array:
        """Rows whose levels, counted from 0 in each factor, no chain of training rows joins."""
        apart = np.zeros(len(codes), bool)
        for pair in self.connections:
            apart |= pair.earlier_sets[codes[:, pair.earlier]] != pair.later_sets[codes[:, pair.later]]
        return apart


class LevelError(NamedTuple):
    """The effects carry the overall mean, whose error the slopes' rule knows nothing of. It is on the link's scale."""

    error: float
    covariance: Array  # with each coefficient


def level_error(fit: Fit) -> LevelError:
    """The default's sandwich for a constant column, which is orthogonal to the swept ones.

    The scores add up to 0 in a cluster whose effect is absorbed, and then the rows are the units.
    """
    problem, estimate = fit.swept.problem, fit.swept.estimate
    rows = estimate.rows or problem.rows
    chunk = gather(rows.map(with_adjusted_response) if isinstance(estimate, Refit) else rows)
    part = evaluate(chunk, problem.family, estimate.coef)
    information = times(filled(problem.family.information(part.mean), len(chunk.y)), chunk.case_weights)
    scores = times(part.score, chunk.case_weights)
    of_own_unit = times(part.score, chunk.weights)
    if chunk.clusters is not None and len(problem.crossing_factors([chunk.clusters])) == len(problem.sample.absorbed):
        of_own_unit = np.bincount(chunk.clusters, scores)[chunk.clusters]
    products = scores * of_own_unit / information.sum()
    covariance = np.linalg.lstsq(chunk.X.gram(information), chunk.X.tdot(products), rcond=None)[0]
    return LevelError(math.sqrt(products.sum() / information.sum()), problem.to_design(covariance))


def _within_rsquared(problem: WithinProblem, slopes: Array) -> float:
    """The share of the variation within groups that the slopes explain. Under a log link it is Pearson's."""
    family = problem.family

    def squares(part: Residuals) -> Array:
        explained, variance = times(part.chunk.X.dot(slopes), family.link.slope(part.mean)), family.variance(part.mean)
        both = np.square([part.residual, part.residual + explained])
        return total(both if variance is None else both / np.maximum(variance, 1e-300), part.chunk.case_weights)

    left, within = residuals_at(problem.rows, family, slopes).reduce(squares)
    return float(1 - left / within) if within else math.nan
