"""The adaptive fit: slopes from a loss that is learned from the residuals, and the level from their robust mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from robustlm.errors import check_flag
from robustlm.families.base import Family
from robustlm.families.links import IDENTITY, LOG
from robustlm.inference.dependence import dependence_of
from robustlm.inference.rule import Rule, Tangent
from robustlm.methods.adaptive.distribution import POINTS, Distribution, residuals
from robustlm.methods.adaptive.homogeneity import LEAST_FALSE_ALARMS, departure
from robustlm.methods.adaptive.level import Level
from robustlm.methods.adaptive.parts import Shifted, parts_of
from robustlm.methods.adaptive.rule import adaptive_rule, standard_error
from robustlm.methods.adaptive.score import Resolution
from robustlm.methods.adaptive.shift import fit_shift
from robustlm.methods.adaptive.ties import Ties, with_exact_ties
from robustlm.methods.base import DefaultFit, Method
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate

# The narrowest step of the score spans so many rows, and so many for each column, and so many of the largest heap of
# ties. With fewer it would fit their accidents, and leave the slopes far from normal.
EDGE_ROWS, EDGE_ROWS_EACH, EDGE_HEAPS = 20, 4, 3


@dataclass(frozen=True)
class Adaptive(Method):
    """Options of ``"adaptive"``, which learns its loss from the residuals and still estimates the mean.

    It assumes that the covariates only shift the noise or, under a log link, only scale the positive responses and
    the chance of one. Its slopes can then be many times as precise as any other method's. When the data contradict
    that, it warns and gives the default method's fit. A small departure goes unseen, and biases the slopes.

    Do not decide an experiment by it: a change that lifts most users at the cost of the largest can look like a win.
    Its summary and ``effect`` show the default method's answer beside its own.

    Parameters
    ----------
    check : bool
        Whether to test the assumption.
    max_iter : int
        The most Newton steps.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=500)
    >>> data = {"x": x, "y": 2 * x + rng.lognormal(0, 1.75, 500)}
    >>> adaptive, default = (robustlm.fit("y ~ x", data, method=m) for m in (robustlm.Adaptive(), "catoni"))
    >>> round(float(adaptive.params["x"]), 1), bool(adaptive.bse["x"] < default.bse["x"] / 10)
    (2.0, True)
    """

    name = "adaptive"
    title = "a loss learned from the residuals"
    penalties = ()
    partitioned = False

    check: bool = True
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("check", self.check)

    def takes(self, family: Family) -> bool:
        return family.link in (IDENTITY, LOG)

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        if problem.width == 1 and problem.constant is not None:  # there are no slopes
            return default()
        try:
            return self._learn(problem, default)
        except _Unfit as reason:
            estimate = default()
            remark = f"These are the default method's estimates and bounds, not the adaptive ones: {reason}."
            return replace(estimate, remarks=(*estimate.remarks, remark))

    def rule(self, problem: Problem, estimate: Estimate, default: DefaultFit) -> Rule:
        if isinstance(estimate, _Learned):
            return estimate.rule()
        return super().rule(problem, estimate, default)

    def _learn(self, problem: Problem, default: DefaultFit) -> _Learned:
        parts = parts_of(with_exact_ties(problem))
        _require_rows(parts)
        start = parts.start(default)
        resolution = _resolution(parts, start)
        if (shift := fit_shift(parts.shifted, start, resolution, self.max_iter)) is None:
            raise _Unfit("the residuals take too few values to learn a loss from")
        if self.check and (feature := departure(parts, shift, resolution.width)):
            raise _Unfit(f"the covariates do more than {parts.verb} the response, as the {feature} of its noise shows")
        coef = parts.slopes(shift.coef)[: problem.width]
        level = Level.of(parts, parts.padded(coef))
        if problem.constant is not None:
            coef = coef + problem.constant * level.fit.coef
        elif self.check:
            _require_origin(problem, parts, level)
        converged, rule = shift.converged and level.fit.converged, partial(adaptive_rule, problem, parts, shift, level)
        return _Learned(coef, converged, shift.n_iter, level.share(), rule=rule)


class _Unfit(Exception):
    """Why the adaptive fit does not suit these data."""


@dataclass(frozen=True, kw_only=True)
class _Learned(Estimate):
    rule: Callable[[], Rule]


def _require_rows(parts: Shifted) -> None:
    shifted = parts.shifted
    positive = "positive " if shifted.n < parts.whole.n else ""
    if shifted.overview.effective < max(EDGE_ROWS, EDGE_ROWS_EACH * shifted.width):
        raise _Unfit(f"there are too few {positive}rows to learn a loss from")
    if not linalg.well_conditioned(shifted.gram):
        raise _Unfit(f"the {positive}rows cannot tell all the columns apart")


def _resolution(parts: Shifted, start: Array) -> Resolution:
    shifted, ties = parts.shifted, Ties.of(parts.shifted)
    if ties.stuck:
        raise _Unfit(f"{ties.stuck:.0%} of the responses share one value, which the covariates do not {parts.verb}")
    rows = shifted.overview.effective / _design_effect(parts, start)
    share = max(EDGE_ROWS / min(rows, POINTS), EDGE_ROWS_EACH * shifted.width / rows, EDGE_HEAPS * ties.share)
    return Resolution(share, max(ties.gap, shifted.noise(start), 1e-150), rows)


def _design_effect(parts: Shifted, start: Array) -> float:
    """How many rows are worth one independent row, in telling where the median of the noise lies."""
    shifted = parts.shifted
    if dependence_of(parts.whole).count == parts.whole.n:
        return 1.0
    middle = Distribution.of_residuals(shifted, start).quantiles(np.array(0.5))
    se = standard_error(parts, lambda chunk: np.sign(residuals(chunk, start) - middle), shifted.gram @ parts.constant)
    return max(se**2 / shifted.overview.squared_weights, 1)


def _require_origin(problem: Problem, parts: Shifted, level: Level) -> None:
    """Without an intercept, a level that is left over would be taken up by columns whose mean is not 0."""
    sums, mass = parts.whole.gram[-1, :-1], parts.whole.gram[-1, -1]
    taken_up, found = np.sqrt(sums @ linalg.solve(problem.root, sums) / mass), level.fit.coef
    lower, upper = level.rule.bounds(Tangent.linear(np.ones((1, 1)), found)).interval(LEAST_FALSE_ALARMS)
    if not lower <= (1 - taken_up) * found <= upper:
        raise _Unfit("the model has no intercept, and the response calls for one")
