"""Bounds for the adaptive fit: a level with δ-bounds, and slopes whose errors are bounded and so nearly normal.

A contrast c is (c·u) times the mean at the covariates' centre, plus a contrast of the slopes, where u is the constant.
The two are uncorrelated, so the slopes' variance is added to the level's at both ends.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from robustlm.core.links import IDENTITY, Link
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.residuals import expected
from robustlm.core.rows import Chunk, filled, times
from robustlm.core.solver import Estimate
from robustlm.inference.delta import DeltaRule, per_log_mean
from robustlm.inference.delta_bounds import DeltaBounds
from robustlm.inference.moments import Largest, Rest
from robustlm.inference.prediction import DeltaMeanRule
from robustlm.inference.rule import Rule, with_errors
from robustlm.inference.sandwich import Covariance, Sandwich, hessian_root
from robustlm.methods.adaptive.level import Level
from robustlm.methods.adaptive.parts import PerRow, Shifted
from robustlm.methods.adaptive.shift import Shift

# Both were set by simulated coverage; see `AdaptiveRule._allowance`.
SHARPNESS = 5.0
FEW_ROWS = 8  # a factor's level with fewer may have none near the edge of the noise


def standard_error(parts: Shifted, values: PerRow, contrast: Array) -> float:
    """Of a contrast in the regression of centred `values` on the shifted rows, under the rows' dependence."""
    return float(_rule_for_errors(parts.regression_of(parts.extended(values))).bounds(contrast[None], IDENTITY).se[0])


def _rule_for_errors(problem: Problem) -> DeltaRule:
    at_zero = Estimate(np.zeros(problem.width), rows=problem.rows)
    return DeltaRule(problem, at_zero, at_zero)


class AdaptiveRule(Rule):
    """Bounds are taken at the learned `centre`, and widened to hold `coef`, which balancing may have moved."""

    def __init__(
        self, problem: Problem, coef: Array, centre: Array, parts: Shifted, shift: Shift, level: Level
    ) -> None:
        root = hessian_root(problem, coef, expected)
        super().__init__(Sandwich(problem, problem.rows, coef, root), coef)
        self.centre, self.shift, self.shifted, self.level = centre, shift, parts.shifted, level.rule
        errors = parts.regression_of(parts.errors(shift.errors))
        self.slopes = _rule_for_errors(errors)
        self.level_scale = 1 / filled(problem.family.link.slope(level.fit.coef), 1)[0]  # to the link's scale
        self.constant = np.zeros(problem.width) if problem.constant is None else problem.constant
        means = errors.gram @ errors.constant / errors.census.mass
        # From a contrast to that of the slopes. Without a constant of the user's, `errors` has one more column.
        self.centring = np.eye(problem.width, errors.width) - np.outer(self.constant, means)

    @property
    def label(self) -> str:
        return self.slopes.label

    @property
    def n_unseen(self) -> int:
        return self.slopes.n_unseen

    @cached_property
    def _level_bounds(self) -> DeltaBounds:
        """Of the level and of its negative."""
        return self.level.bounds(np.array([[1.0], [-1.0]]) * self.level_scale, IDENTITY)

    @cached_property
    def _allowance(self) -> Array:
        """The covariance that the sandwich leaves out, since ψ was fitted to these rows and few of them meet its edge.

        A row with leverage h stands among 1/h like it. Of those, sharp/h inform the fit, and the variance is too low by
        a share in proportion to 1 over that. Where they are very few, the noise's own variance takes over.
        """
        shift, shifted = self.shift, self.shifted
        noise = self._level_bounds.se[0] ** 2 * shifted.census.mass

        def sums(chunk: Chunk) -> Array:
            leverage = times(chunk.leverage, chunk.weights)
            edge = SHARPNESS * (1 / shift.sharp - 1) * shift.variance * times(leverage, chunk.weights)
            few = noise * np.square(1 - 1 / np.maximum(FEW_ROWS * leverage, 1))
            return chunk.X.gram(times(edge + few, chunk.mass))

        inverse = shifted.whitener @ shifted.whitener.T
        return inverse @ shifted.leveraged.reduce(sums) @ inverse

    def bounds(self, contrasts: Array, link: Link) -> DeltaBounds:
        levels, centred = contrasts @ self.constant, contrasts @ self.centring
        levels[np.abs(levels) < 1e-12 * (np.abs(contrasts) @ np.abs(self.constant))] = 0
        slopes, level = self.slopes.bounds(centred, IDENTITY), self._level_bounds.take(1 * (levels < 0))
        variance = np.maximum(slopes.se, slopes.unit * np.sqrt(slopes.pooled_second)) ** 2
        variance += np.einsum("ij,ij->i", centred @ self._allowance, centred)
        se = np.sqrt(np.maximum(variance + (levels * level.se) ** 2, 1e-300))
        estimate, centre = contrasts @ self.coef, contrasts @ self.centre
        joined = _with_slopes(level, np.abs(levels) * level.unit / se, variance / se**2, slopes.df)
        span = np.abs(levels) * per_log_mean(self.problem)  # only the level's part leans
        return replace(joined, estimate=estimate, centre=centre, se=se, unit=se, link=link, span=span)

    @cached_property
    def _slope_covariance(self) -> Array:
        return self.slopes.covariance.of(self.centring) + self.centring @ self._allowance @ self.centring.T

    def _as_axes(self, matrix: Array) -> Covariance:
        hessian = self.sandwich.root.T @ self.sandwich.root
        axes, variances = self.sandwich.covariance(hessian @ matrix @ hessian)
        return Covariance(axes, variances.clip(0))

    @cached_property
    def covariance(self) -> Covariance:
        level = self.constant * self._level_bounds.se[0]
        return self._as_axes(self._slope_covariance + np.outer(level, level))

    def covariance_of(self, contrasts: Array, se: Array) -> Array:
        """The level is kept apart, since its variance could drown the slopes' in rounding."""
        levels = contrasts @ self.constant * self._level_bounds.se[0]
        matrix = contrasts @ self._slope_covariance @ contrasts.T + np.outer(levels, levels)
        return with_errors(matrix, se)

    def mean_rule(self) -> DeltaMeanRule:
        """The level's own rule, with the slopes as further axes, each as long as gives its variance."""
        problem, rule = self.problem, self.level.mean_rule()
        constant = problem.to_design(self.constant) * self.level_scale
        axes, variances = self._as_axes(self._slope_covariance)
        axes = problem.basis.to_design((axes * np.sqrt(variances / rule.dispersion)).T)
        return replace(
            rule,
            axes=np.vstack([rule.axes * constant, axes]),
            variances=np.append(rule.variances, np.full(len(axes), rule.dispersion)),
            to_centre=problem.to_design(self.centre - self.coef),
            to_plain=rule.to_plain * constant,
            giant_directions=rule.giant_directions * constant,
            information=rule.information / self.level_scale**2,
            link=problem.family.link,
        )


def _with_slopes(level: DeltaBounds, scale: Array, share: Array, df: Array | float) -> DeltaBounds:
    """The level's effects times `scale`, and a further variance of `share` with `df` degrees of freedom."""
    rest, largest = Rest(*level.rest.T), Largest(*level.largest.swapaxes(0, 1))
    added, each = share / level.widening, scale[:, None]
    largest = largest._replace(effect=largest.effect * each, score=largest.score * each, capped=largest.capped * each)
    return replace(
        level,
        rest=np.stack(Rest(rest.score * scale, rest.second * scale**2 + added, rest.third * scale**3), axis=1),
        largest=np.stack(largest, axis=1),
        pooled_second=level.pooled_second * scale**2 + added,
        pooled_third=level.pooled_third * scale**3,
        per_second=level.per_second * scale**2,
        per_third=level.per_third * scale**3,
        df=1 / (share / df + (1 - share) / level.df),
    )
