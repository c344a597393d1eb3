"""The rule of the default method, which every method that aims at the mean reports."""

from __future__ import annotations

import math
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from robustlm.core.links import LOG, Link
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.residuals import expected
from robustlm.core.rows import times, total
from robustlm.core.solver import Estimate
from robustlm.inference.delta_bounds import DeltaBounds, borrowing
from robustlm.inference.dependence.base import Way
from robustlm.inference.moments import LARGE, LARGEST, Pool, Rest, Wanted, moments
from robustlm.inference.prediction import DeltaMeanRule, Giants
from robustlm.inference.rule import Rule
from robustlm.inference.sandwich import Covariance, Sandwich, hessian_root
from robustlm.inference.units import Units

LEAST_RESPONSE = 0.1  # of the estimating equation's slope, which very hard truncation would take to 0


def per_log_mean(problem: Problem) -> float:
    """About how far η moves for each unit of the mean's logarithm."""
    return abs(problem.census.y_sum / problem.n) if problem.family.linear else 1.0


class _Measured(NamedTuple):
    bounds: DeltaBounds
    variance: Array  # of the trimmed effects, before any borrowing


class _Units:
    """One way of grouping the rows into units, with what they have in common."""

    def __init__(self, way: Way, sandwich: Sandwich) -> None:
        problem = sandwich.problem
        self.way, self.sandwich = way, sandwich
        self.pool = pool = way.units.reduce(Pool.of)
        self.lines = max(problem.n * problem.family.outputs - pool.n_unseen, 1)
        self.dispersion = max(pool.second / self.lines, sandwich.least)
        correlated = pool.pairs and self.dispersion and not problem.family.per_class
        self.correlation = min(max(pool.products / pool.pairs / self.dispersion, 0), 1) if correlated else 0.0
        self.gain = 1 / max(pool.responsive / pool.information, LEAST_RESPONSE) ** 2  # of the trimmed variance

    @cached_property
    def seen(self) -> Array:
        """The meat of the trimmed effects."""
        return self.gain * self.way.units.reduce(lambda units: units.meat(units.trimmed))

    @cached_property
    def stand_in(self) -> float:
        """The variance of a direction in which a unit fits itself.

        A cluster's noise may be correlated in any way, so it gets that of the noisiest direction that can be seen.
        """
        if self.way.count == self.sandwich.problem.n:
            return self.dispersion
        return max(self.dispersion, self.sandwich.covariance(self.seen).variances[-1])

    @property
    def meat(self) -> Array:
        return self.seen if self.pool.unseen is None else self.seen + self.stand_in * self.pool.unseen

    def measure(self, centre: Array, directions: Array, unit: Array, link: Link) -> _Measured:
        """One pass."""
        problem, pool = self.sandwich.problem, self.pool
        # A bounded response has no heavy tail, and on the logit's scale its skew cancels: nothing is cut or leans.
        leans = not problem.family.bounded
        large = LARGE * pool.length / directions.shape[1] if leans else math.inf
        wanted = Wanted(large, concentration=pool.weighty > 0, pushes=link is LOG)
        found = self.way.units.reduce(partial(moments, directions=directions, wanted=wanted))
        design_effect = 1 + self.correlation * (found.coherence - 1)
        unseen = 0.0 if pool.unseen is None else np.einsum("ij,ij->i", directions @ pool.unseen, directions).clip(0, 1)
        missing = 0.0 if pool.unseen is None else unseen * np.maximum(self.stand_in, self.dispersion * design_effect)
        rest, informing = Rest(*found.effects.rest), 1 / np.maximum(found.concentration, 1 / self.way.count)
        variance = np.maximum(self.gain * found.trimmed + missing, self.sandwich.least)
        per_second, per_third = design_effect / self.lines, leans * design_effect**2 * found.cubes / self.lines
        bounds = DeltaBounds(
            estimate=centre,
            se=unit * np.sqrt(borrowing(variance, self.trimmed_dispersion * design_effect, informing)),
            centre=centre,
            unit=unit,
            rest=np.array([rest.score, np.maximum(rest.second + missing, self.sandwich.least), leans * rest.third]).T,
            largest=found.effects.largest.swapaxes(0, 1),
            informing=informing,
            pooled_second=self.dispersion * design_effect,
            pooled_third=per_third * pool.third,
            per_second=per_second,
            per_third=per_third,
            widening=1.0,
            df=self.way.degrees_of_freedom(informing, unseen),
            link=link,
            span=unit * per_log_mean(problem) * np.abs(found.pushes).sum(axis=0) / 2 if link is LOG else unit,
        )
        return _Measured(bounds, variance)

    @property
    def trimmed_dispersion(self) -> float:
        return max(self.gain * self.pool.trimmed / self.lines, self.sandwich.least)


class DeltaRule(Rule):
    """Bounds are taken at the `default` fit, and widened to hold the method's own `estimate`."""

    def __init__(self, problem: Problem, estimate: Estimate, default: Estimate) -> None:
        root = hessian_root(problem, default.coef, expected)
        super().__init__(
            Sandwich(problem, default.rows or problem.rows, default.coef, root, default.share), estimate.coef
        )
        self.centre, self.inflation = default.coef, estimate.inflation
        self._ways = [_Units(way, self.sandwich) for way in self.dependence.ways(self.sandwich)]

    @property
    def label(self) -> str:
        return self.dependence.label

    @property
    def n_unseen(self) -> int:
        return max(units.pool.n_unseen for units in self._ways)

    def bounds(self, contrasts: Array, link: Link) -> DeltaBounds:
        directions, unit = self.sandwich.directions(contrasts)
        measured = [units.measure(contrasts @ self.centre, directions, unit, link) for units in self._ways]
        bounds = measured[0].bounds if len(measured) == 1 else self._combined(measured)
        if self.coef is self.centre:
            return bounds
        return replace(bounds, estimate=contrasts @ self.coef, se=bounds.se * math.sqrt(self.inflation))

    def _combined(self, measured: list[_Measured]) -> DeltaBounds:
        """Each contrast takes the way in which it varies most, widened to the signed sum over all the ways."""
        signs, variances = np.array([units.way.sign for units in self._ways]), np.array([m.variance for m in measured])
        chosen = (signs[:, None] * variances).argmax(axis=0), np.arange(variances.shape[1])
        widening = np.maximum(signs @ variances / np.maximum(variances[chosen], 1e-300), 1)

        def pick(name: str) -> Array:
            values = [getattr(each.bounds, name) for each in measured]
            if name == "largest":
                values = [np.pad(value, ((0, 0), (0, 0), (0, LARGEST - value.shape[2]))) for value in values]
            return np.array(np.broadcast_arrays(*values))[chosen]

        picked: dict[str, Any] = {
            field.name: pick(field.name) for field in fields(DeltaBounds) if field.name not in ("link", "widening")
        }
        return replace(measured[0].bounds, **picked | {"se": picked["se"] * np.sqrt(widening), "widening": widening})

    @cached_property
    def _meat(self) -> Array:
        return np.sum([units.way.sign * units.meat for units in self._ways], axis=0)

    @cached_property
    def covariance(self) -> Covariance:
        """Of the default fit, from the trimmed effects."""
        axes, variances = self.sandwich.covariance(self._meat)
        return Covariance(axes, variances.clip(self.sandwich.least))

    def covariance_of(self, contrasts: Array, se: Array) -> Array:
        """What a standard error has borrowed is added with the model-based correlations."""
        own = self.inflation * self.covariance.of(contrasts)
        spread = np.sqrt(own.diagonal())
        kept = np.minimum(se / np.maximum(spread, 1e-300), 1)
        model = self.sandwich.directions(contrasts)[0] @ self.sandwich.root.T
        model *= np.sqrt(np.maximum(se - spread, 0) * (se + spread))[:, None]
        return own * np.outer(kept, kept) + model @ model.T

    def mean_rule(self) -> DeltaMeanRule:
        problem, units, (axes, variances) = self.problem, self._ways[0], self.covariance
        leans = not problem.family.bounded
        giants, score, second, third = units.way.units.reduce(_giants_and_rest)
        inverse = self.sandwich.whitener @ self.sandwich.whitener.T

        def reported(vectors: Array) -> Array:
            shaped = [problem.to_design(vector) for vector in vectors]
            return np.array(shaped).reshape(len(shaped), len(problem.to_design(self.coef)))

        design_effect = 1 + units.correlation * units.pool.pairs / units.lines
        return DeltaMeanRule(
            axes=reported(axes.T),
            variances=variances,
            to_centre=problem.to_design(self.centre - self.coef),
            to_plain=problem.to_design(inverse @ (score + giants.dropped)),
            giant_directions=reported(giants.columns @ inverse),
            giant_errors=giants.errors * [1, 1, 1, 1, 1, 1, units.gain**0.5],
            dispersion=units.trimmed_dispersion * design_effect,
            pooled_second=units.dispersion * design_effect,
            pooled_third=leans * design_effect**2 * units.pool.third / units.lines,
            skew=leans * third / second**1.5 if second > 1e-16 * units.pool.second else 0.0,
            information=units.pool.information,
            lines=units.lines,
            units=self.dependence.count,
            df=float(units.way.degrees_of_freedom(np.asarray(self.dependence.count), 0.0)),
            inflation=self.inflation,
            link=problem.family.link,
        )

    def excess_risk_bound(self) -> float:
        """(√tr V + √(2L λmax V))² for the covariance V of the linear predictor, plus the way to the default fit."""
        problem = self.problem
        meat = self._meat + sum(
            units.way.units.reduce(lambda units: units.meat(units.errors) - units.meat(units.trimmed))
            for units in self._ways[:1]
        )
        axes, variances = self.sandwich.covariance(meat)
        spread = np.array(
            [problem.whiten(axis) for axis in axes.T * np.sqrt(variances.clip(self.sandwich.least))[:, None]]
        )
        away = np.linalg.norm(problem.whiten(self.coef - self.centre))
        deviation = math.sqrt(-2 * math.log(problem.delta)) * np.linalg.norm(spread, 2)
        return float(np.linalg.norm(spread) + deviation + away) ** 2


def _giants_and_rest(units: Units) -> tuple[Giants, Array, float, float]:
    """The rows that were trimmed most, the others' score, and the moments of the units' trimmed errors."""
    giants, others = Giants.of(units)
    sums = units.per_unit(units.trimmed)
    score = units.X.tdot(times(units.scores * others, units.repeats))
    return giants, score, total(sums**2, units.counts), total(sums**2 * sums, units.counts)
