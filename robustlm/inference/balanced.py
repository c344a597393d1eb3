"""Bounds for a balanced fit, whose slopes are robust and whose levels are plain sums.

The coefficients move by P δβ + M δγ. Here β is the method's own fit and γ the loadings with β held still; M turns
loadings into coefficients, and P is what balancing leaves of a change in β. The two parts' effects are pooled as if
they came from different units, but for the worst giant: it is taken to be the same in both, so that it pulls only one
way. A slope has no part in γ, and a balanced total none in β, so their bounds are exact.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robustlm.core.links import Link
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.inference.bounds import Bounds, NormalBounds
from robustlm.inference.delta_bounds import DeltaBounds
from robustlm.inference.moments import Largest
from robustlm.inference.prediction import DeltaMeanRule, GiantErrors, NormalMeanRule
from robustlm.inference.rule import MeanRule, Rule, with_errors
from robustlm.inference.sandwich import Covariance, Sandwich


class Part(NamedTuple):
    rule: Rule
    to_design: Array  # P or M, from the design coordinates of the rule's own problem

    def to_working(self, problem: Problem) -> Array:
        """The same from working coordinates to those of `problem`."""
        return problem.basis.from_design(self.rule.problem.basis.to_working(self.to_design).T).T


class BalancedRule(Rule):
    def __init__(self, problem: Problem, coef: Array, slopes: Part, levels: Part, sums: Rule) -> None:
        """`sums` gives the loadings' untrimmed errors, which are the estimate's own."""
        super().__init__(Sandwich(problem, problem.rows, coef, problem.root), coef)
        self.slopes, self.levels, self.sums = slopes, levels, sums
        self.through_slopes, self.through_levels = slopes.to_working(problem), levels.to_working(problem)

    @property
    def label(self) -> str:
        return self.slopes.rule.label

    @property
    def n_unseen(self) -> int:
        return max(self.slopes.rule.n_unseen, self.levels.rule.n_unseen)

    def bounds(self, contrasts: Array, link: Link) -> Bounds:
        slopes = self.slopes.rule.bounds(contrasts @ self.through_slopes, link)
        sums = self.sums.bounds(contrasts @ self.through_levels, link)
        estimate, se = contrasts @ self.coef, np.hypot(slopes.se, sums.se)
        if not isinstance(slopes, DeltaBounds):
            assert isinstance(slopes, NormalBounds)
            return replace(slopes, estimate=estimate, se=se)
        levels = self.levels.rule.bounds(contrasts @ self.through_levels, link)
        assert isinstance(levels, DeltaBounds)
        return _pooled([slopes, levels], estimate, se)

    @cached_property
    def covariance(self) -> Covariance:
        slopes, sums = self.slopes.rule.covariance, self.sums.covariance
        axes = np.hstack([self.through_slopes @ slopes.axes, self.through_levels @ sums.axes])
        return Covariance(axes, np.append(slopes.variances, sums.variances))

    def covariance_of(self, contrasts: Array, se: Array) -> Array:
        return with_errors(self.covariance.of(contrasts), se)

    def mean_rule(self) -> MeanRule:
        slopes, levels = self.slopes.rule.mean_rule(), self.levels.rule.mean_rule()
        P, M = self.slopes.to_design.T, self.levels.to_design.T
        if isinstance(slopes, NormalMeanRule) and isinstance(levels, NormalMeanRule):
            axes = np.vstack([slopes.axes @ P, levels.axes @ M])
            return replace(slopes, axes=axes, variances=np.append(slopes.variances, levels.variances))
        assert isinstance(slopes, DeltaMeanRule) and isinstance(levels, DeltaMeanRule)
        # The slopes' errors are put on the scale of the levels', whose family may expect another variance.
        scale = np.sqrt(max(slopes.dispersion, 1e-300) / max(levels.dispersion, 1e-300))
        powers = np.array(GiantErrors(*np.array([1, 1, 1, 0, 2, 3, 1])))
        directions = np.vstack([scale * slopes.giant_directions @ P, levels.giant_directions @ M])
        errors = np.vstack([slopes.giant_errors / scale**powers, levels.giant_errors])
        _join_giants(directions, GiantErrors(*errors.T), len(slopes.giant_errors))
        constant = np.array([self.levels.rule.problem.constant])
        untrimmed, trimmed = (rule.covariance.of(constant).item() for rule in (self.sums, self.levels.rule))
        return replace(
            levels,
            axes=np.vstack([scale * slopes.axes @ P, levels.axes @ M]),
            variances=np.append(slopes.variances / scale**2, levels.variances),
            to_centre=slopes.to_centre @ P + levels.to_centre @ M,
            to_plain=slopes.to_plain @ P + levels.to_plain @ M,
            giant_directions=directions,
            giant_errors=errors,
            inflation=max(slopes.inflation, untrimmed / max(trimmed, 1e-300)),
        )


def _join_giants(directions: Array, giants: GiantErrors, first: int) -> None:
    """Add the slopes' worst giant to the levels', in place. The levels' giants start at `first`."""
    beyond = np.abs(giants.error - giants.capped)
    if beyond[:first].any() and beyond[first:].any():
        one, other = beyond[:first].argmax(), first + beyond[first:].argmax()
        directions[other] += directions[one] * giants.error[one] / giants.error[other]
        directions[one] = 0


def _pooled(parts: list[DeltaBounds], estimate: Array, se: Array) -> DeltaBounds:
    """Bounds for the sum of the parts, from all their effects together."""
    unit = np.hypot(*(part.unit * np.sqrt(part.pooled_second + part.rest[:, 1]) for part in parts)).clip(1e-300)
    scaled = [_rescaled(part, unit) for part in parts]
    shares = [np.square(part.se / np.maximum(np.hypot(*(each.se for each in parts)), 1e-300)) for part in parts]

    def together(name: str) -> Array:
        return np.sum([getattr(part, name) for part in scaled], axis=0)

    def by_share(values: list[Array | float]) -> Array:
        return np.sum([share * value for share, value in zip(shares, values, strict=True)], axis=0)

    return replace(
        scaled[0],
        estimate=estimate,
        se=se,
        centre=estimate + together("centre") - together("estimate"),
        rest=together("rest"),
        largest=_joined(*(part.largest for part in scaled)),
        informing=1 / by_share([1 / part.informing for part in parts]).clip(1e-300),
        span=together("span"),
        pooled_second=together("pooled_second"),
        pooled_third=together("pooled_third"),
        widening=by_share([part.widening for part in parts]).clip(1),
        df=1 / by_share([1 / part.df for part in parts]).clip(1e-15),
    )


def _joined(slopes: Array, levels: Array) -> Array:
    """Both parts' largest effects, with the worst giant's two added up."""
    joined, first = np.concatenate([slopes, levels], axis=2), slopes.shape[2]
    if first and levels.size:
        table = Largest(*joined.swapaxes(0, 1))
        beyond = np.abs(table.effect - table.capped)
        at = np.flatnonzero(beyond[:, :first].any(axis=1) & beyond[:, first:].any(axis=1))
        one, other = beyond[at, :first].argmax(axis=1), first + beyond[at, first:].argmax(axis=1)
        for effects in (table.effect, table.score):
            effects[at, other] += effects[at, one]
            effects[at, one] = 0
    return joined


def _rescaled(bounds: DeltaBounds, unit: Array) -> DeltaBounds:
    """The same bounds in another unit, with each large effect's part in the pool worked out."""
    scale, ones = bounds.unit / unit, np.ones(len(unit))
    factors = Largest(scale, scale, scale, ones, bounds.per_second * scale**2, bounds.per_third * scale**3)
    return replace(
        bounds,
        unit=unit,
        rest=bounds.rest * scale[:, None] ** [1, 2, 3],
        largest=bounds.largest * np.transpose(factors)[..., None],
        pooled_second=bounds.pooled_second * scale**2,
        pooled_third=bounds.pooled_third * scale**3,
        per_second=ones,
        per_third=ones,
    )
