"""Bounds for the adaptive fit: a level with δ-bounds, and slopes whose errors are bounded and so nearly normal.

A contrast is a multiple of the mean at the covariates' centre, plus a contrast of the slopes. The two are uncorrelated.
"""

from dataclasses import replace

import numpy as np

from robustlm.inference.rule import Tangent
from robustlm.methods.adaptive.level import Level
from robustlm.methods.adaptive.parts import RowFunction, Shifted
from robustlm.methods.adaptive.shift import Shift
from robustlm.methods.default.measure import delta_rule
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics import linalg
from robustlm.numerics.basis import ChangeOfBasis
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, times
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate

# Both were set by simulated coverage; see `_allowance`.
SHARPNESS = 5.0
FEW_ROWS = 8  # a factor's level with fewer may have none near the edge of the noise


def standard_error(parts: Shifted, values: RowFunction, contrast: Array) -> float:
    """Of a contrast in the regression of centred `values` on the shifted rows, under the rows' dependence."""
    rule = _rule_for_errors(parts.regression_of(parts.extended(values)))
    return float(rule.bounds(Tangent.linear(contrast[None], 0 * contrast)).se[0])


def _rule_for_errors(errors: Problem) -> DeltaRule:
    """The rule in working coordinates, for a regression whose responses are already its residuals."""
    working = replace(errors, basis=ChangeOfBasis(errors.width, np.arange(errors.width)))
    return delta_rule(working, Estimate(np.zeros(errors.width)))


def adaptive_rule(problem: Problem, parts: Shifted, shift: Shift, level: Level) -> DeltaRule:
    errors = parts.regression_of(parts.errors(shift.errors))
    slopes = _rule_for_errors(errors)
    constant = np.zeros(problem.width) if problem.constant is None else problem.constant
    noise = level.rule.covariance.of(np.ones((1, 1))).item() * parts.shifted.overview.weight_sum
    extra = np.vstack([slopes.covariance.extra, _shortfall(slopes, errors), _allowance(parts.shifted, shift, noise)])
    covariance = replace(slopes.covariance, extra=extra)
    # The slopes turn about the covariates' centre. Without a constant of the user's, `errors` has one more column.
    means = errors.gram @ parts.constant / errors.overview.weight_sum
    turning = np.eye(problem.width, errors.width) - np.outer(constant, means)
    slopes = replace(slopes, covariance=covariance, plain_covariance=covariance)
    to_design = problem.basis.to_design
    return slopes.mapped(to_design(turning.T).T) + level.rule.mapped(to_design(constant)[:, None])


def _shortfall(slopes: DeltaRule, errors: Problem) -> Array:
    """The root of what the sandwich lacks of the pooled covariance. Few rows inform it, so it may be low by chance."""
    pooled = slopes.pooled @ errors.root.T
    return linalg.square_root(pooled.T @ pooled - slopes.covariance.of(errors.root)) @ errors.whitener.T


def _allowance(shifted: Problem, shift: Shift, noise: float) -> Array:
    """The root of the covariance that the sandwich leaves out, since ψ was fitted to these rows and few meet its edge.

    A row with leverage h stands among 1/h like it. Of those, sharp/h inform the fit, and the variance is too low by
    a share in proportion to 1 over that. Where they are very few, the variance of the `noise` itself takes over.
    """

    def sums(chunk: Chunk) -> Array:
        leverage = times(chunk.leverage, chunk.weights)
        edge = SHARPNESS * (1 / shift.sharp - 1) * shift.variance * times(leverage, chunk.weights)
        few = noise * np.square(1 - 1 / np.maximum(FEW_ROWS * leverage, 1))
        return chunk.X.gram(times(edge + few, chunk.case_weights))

    whitener = shifted.whitener
    return linalg.square_root(whitener.T @ shifted.leveraged.reduce(sums) @ whitener) @ whitener.T
