"""Measuring what the bounds need: the spread of the default fit and of the plain one, and the tail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.families.residuals import Residuals
from robustlm.inference.covariance import SIGNS, Covariance
from robustlm.inference.dependence import dependence_of
from robustlm.inference.sandwich import Loss, Sandwich
from robustlm.inference.units import Units
from robustlm.methods.default.refit import Refit, kept_share_of, with_adjusted_response
from robustlm.methods.default.rule import DeltaRule
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Rows, filled, times, total
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate

# A row's leverage, or the curvature that its cap takes, makes no difference below this. In a large sample that spares
# a sum over nearly all rows. It also keeps the Hessian invertible if every row of a level is capped to nothing.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class CappedLoss(Loss):
    """A capped row responds less to the fit. The square of its kept share is near the slope of its capped score."""

    def curvature(self, part: Residuals) -> Array:
        return times(_responsiveness(kept_share_of(part)), self.family.information(part.mean))

    def hessian(self, problem: Problem, rows: Rows, coef: Array) -> Array:
        if not self.family.linear:
            return super().hessian(problem, rows, coef)
        return problem.gram - rows.reduce(
            lambda chunk: _gram_of_few(chunk.X, 1 - _responsiveness(chunk.kept), chunk.case_weights)
        )


def _responsiveness(kept: Array) -> Array:
    return np.minimum(kept * kept + NEGLIGIBLE, 1)


def _gram_of_few(X: Matrix, factors: Array, weights: Array | None) -> Array:
    """Σ factor · weight · x xᵀ, over the rows whose factor is above 0."""
    few = np.flatnonzero(factors > 0)
    return X.take(few).gram(times(factors[few], None if weights is None else weights[few]))


def delta_rule(problem: Problem, default: Estimate) -> DeltaRule:
    """The rule of the default fit. If that capped nothing, it is its own plain fit and has no tail."""
    if not isinstance(default, Refit):
        return _rule_of(Sandwich.of(problem, default.coef, Loss(problem.family)))
    assert default.rows is not None
    robust = Sandwich.of(problem, default.coef, CappedLoss(problem.family), default.rows.map(with_adjusted_response))
    rule, plain = _rule_of(robust), Sandwich.of(problem, default.plain, Loss(problem.family))
    tail = robust.rows.reduce(lambda chunk: chunk.X.tdot(times(chunk.tail, chunk.case_weights)))
    return replace(
        rule,
        to_plain=problem.to_design(default.plain - default.coef),
        plain_covariance=_covariance(plain, dependence_of(plain.problem).units(plain), rule.covariance.extra),
        tail=tail @ robust.whitener @ robust.axes,
    )


class _Sums(NamedTuple):
    """Over one grouping of the rows into units. e is a Pearson residual, and z is a row's x times √curvature."""

    squares: float  # Σ e²
    products: float  # Σ e e′, over the pairs of rows within a unit
    pairs: float
    shared: Array | None  # Σ (Σ z)(Σ z)ᵀ, with the inner sums over a unit
    leveraged: Array  # Σ (the unit's leverage beyond NEGLIGIBLE) z zᵀ
    self_fitted: list[Array]  # whitened directions in which a unit fits itself


def _rule_of(sandwich: Sandwich) -> DeltaRule:
    dependence = dependence_of(sandwich.problem)
    groupings = dependence.units(sandwich)
    sums: list[_Sums] = [units.reduce(partial(_sums, dependence.dependent)) for units in groupings]
    dispersion = max(sums[0].squares / dependence.residuals, sandwich.least, 1e-300)
    # The third grouping, the crossing of two-way clusters, fits itself only where the first two do.
    self_fitted = np.concatenate([directions for each in sums[:2] for directions in each.self_fitted])
    covariance = _covariance(sandwich, groupings, sandwich.axes[:0])
    if self_fitted.size:
        stand_in = max(dispersion, _noisiest(sandwich, groupings[0])) if dependence.dependent else dispersion
        covariance = replace(covariance, extra=math.sqrt(stand_in) * self_fitted @ sandwich.axes)
    identity = np.eye(len(sandwich.root))
    leveraged = sandwich.whitened(_signed_sum([each.leveraged for each in sums])) + NEGLIGIBLE * identity
    model, nothing = math.sqrt(dispersion) * sandwich.axes, np.zeros(sandwich.axes.shape[1])
    return DeltaRule(
        covariance=covariance,
        model=model,
        label=dependence.label,
        units=dependence.count,
        df=dependence.df,
        dependent=dependence.dependent,
        n_self_fitted=len(self_fitted),
        to_centre=nothing,
        to_plain=nothing,
        tail=nothing,
        plain_covariance=covariance,
        pooled=_pooled(sandwich, sums, dispersion) @ model if dependence.dependent else model,
        self_fitted=self_fitted @ model,
        leveraged=linalg.square_root(leveraged) @ model,
        concentration=partial(_concentration, groupings, sandwich.whitener, model),
    )


def _covariance(sandwich: Sandwich, groupings: Sequence[Rows], extra: Array) -> Covariance:
    return Covariance.of_changes([sandwich.changes(units.map(_left_out)) for units in groupings], extra)


def _left_out(units: Units) -> object:
    return units.left_out


def _sums(dependent: bool, units: Units) -> _Sums:
    X, curvature, pearson = units.terms.X, units.terms.curvature, units.pearson
    squares = total(pearson * pearson, units.repeats)
    leveraged = _gram_of_few(X, units.leverage.repeat(units.size) - NEGLIGIBLE, times(curvature, units.repeats))
    if not dependent or units.terms.per_row > 1:
        return _Sums(squares, 0.0, 0.0, None, leveraged, [units.self_fitted])
    sizes = units.per_unit(np.ones(X.length))
    roots = times(np.sqrt(filled(curvature, X.length)), units.copies)
    shared = Matrix(X.group_sums(roots, np.arange(X.length) // units.size, len(sizes)).toarray().T).gram()
    products = np.sum((units.per_unit(pearson) if units.centred is None else units.centred) ** 2) - squares
    return _Sums(squares, products, sizes @ (sizes - 1), shared, leveraged, [units.self_fitted])


def _pooled(sandwich: Sandwich, sums: Sequence[_Sums], dispersion: float) -> Array:
    """A whitened root of the covariance if all rows were equally noisy, and equally correlated within their units."""
    identity = np.eye(len(sandwich.root))

    def within_units(each: _Sums) -> Array:
        if each.shared is None or not each.pairs:
            return 0 * identity
        correlation = min(max(each.products / each.pairs / dispersion, 0), 1)
        return correlation * (sandwich.whitened(each.shared) - identity)

    return linalg.square_root(identity + _signed_sum(list(map(within_units, sums))))


def _signed_sum(of_groupings: Sequence[Array]) -> Array:
    """Two-way clusters count their crossing twice, so it is taken off once."""
    return np.sum([sign * part for sign, part in zip(SIGNS, of_groupings, strict=False)], axis=0)


def _noisiest(sandwich: Sandwich, units: Rows) -> float:
    """A cluster's noise may be correlated in any way, so one that fits itself gets the most that the others show."""
    return float(np.linalg.norm(sandwich.changes(units.map(_left_out)).whitened_root(), 2) ** 2)


def _concentration(groupings: Sequence[Rows], whitener: Array, model: Array, contrasts: Matrix) -> Array:
    """See `Concentration`. The directions are scaled to a largest entry of 1, so that fourth powers stay in range."""
    directions = (whitener @ contrasts.dot(model)).T
    scales = np.maximum(np.abs(directions).max(axis=1), 1e-300)
    fourth = _signed_sum([units.reduce(partial(_fourth_powers, directions / scales[:, None])) for units in groupings])
    return np.sqrt(fourth) * scales**2


def _fourth_powers(directions: Array, units: Units) -> Array:
    step = max(2**19 // units.terms.X.length, 8)

    def of(some: Array) -> Array:
        parts = units.per_unit(times(np.square(units.terms.X.dot(some)), units.terms.curvature))
        return total(parts * parts, units.left_out.counts)

    return np.concatenate([of(directions[start : start + step]) for start in range(0, len(directions), step)])
