"""A method's estimate on one sample, with inference computed when it is first asked for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustlm.errors import OptionError
from robustlm.families.residuals import residuals_at
from robustlm.fitting.balance import Balance
from robustlm.fitting.options import Options
from robustlm.fitting.tuning import choose_penalty
from robustlm.inference.bounds import Bounds
from robustlm.inference.certified import Certificate
from robustlm.inference.rule import Rule, Tangent
from robustlm.methods import Catoni
from robustlm.methods.base import DefaultFit
from robustlm.methods.catoni import default_on
from robustlm.methods.default.measure import delta_rule
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, Rows
from robustlm.problems.absorbed.problem import prepare_absorbed
from robustlm.problems.penalised import prepare_penalised
from robustlm.problems.plain import Problem, Sample, prepare
from robustlm.problems.solver import Estimate

NO_BOUNDS = "A penalised fit is biased, so it has no bounds or tests. Fit without ridge= and lasso=."


@dataclass(frozen=True, eq=False)
class Fit:
    asked: Options
    options: Options  # with the penalty that cross-validation chose
    problem: Problem
    estimate: Estimate
    params: Array  # the estimate in the design's coordinates, with 0 for aliased columns
    default: DefaultFit
    balance: Balance | None

    @staticmethod
    def of(sample: Sample, options: Options) -> Fit:
        with sample.cores():
            return _fitted(_prepared(sample, options), options)

    @staticmethod
    def restored(sample: Sample, options: Options, params: Array, effects: Array | None) -> Fit:
        """Fit a pickle's rows again. Its coefficients stand, even if an earlier release found them by other rules."""
        fit = Fit.of(sample, options)
        if np.allclose(fit.params, params, rtol=1e-9, atol=0):
            return fit
        coef = fit.problem.from_design(params if effects is None else np.append(params, effects))
        return replace(fit, estimate=replace(fit.estimate, coef=coef), params=params)

    def with_method(self, options: Options) -> Fit:
        """Another method on the same rows."""
        return self if options == self.options else _fitted(self.problem, options)

    def on(self, rows: Rows) -> Fit:
        """The same fit to other rows of the design."""
        return Fit.of(replace(self.sample, rows=rows, groupings={}), self.options)

    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @cached_property
    def estimable(self) -> Array:
        """The positions in `params` that are not aliased."""
        basis = self.problem.basis
        return (np.arange(0, len(self.params), basis.width)[:, None] + basis.kept).ravel()

    def residuals(self) -> Rows:
        """The rows' residuals, as `estimate.share` expects them."""
        return residuals_at(self.estimate.rows or self.problem.rows, self.problem.family, self.estimate.coef)

    @cached_property
    def swept(self) -> Fit:
        """The fit as one of the slopes alone, with any absorbed effects in the offset and swept out of the columns."""
        family, rows = self.problem.family, self.estimate.rows or self.problem.rows
        curvature = None if family.linear else lambda part: family.information(part.mean)
        problem, rows, slopes = self.problem.swept(rows, self.estimate.coef, curvature)
        return replace(self, problem=problem, estimate=replace(self.estimate, coef=slopes, rows=rows))

    def within(self, chunk: Chunk) -> Chunk:
        """Rows of the design as `swept` has them."""
        return self.swept.problem.within(chunk)

    @cached_property
    def rule(self) -> Rule:
        if self.options.penalised:
            raise OptionError(NO_BOUNDS)
        with self.sample.cores():
            if self.balance:
                return self.balance.rule(self.problem, self.estimate, self.options.method, self.default)
            return self.options.method.rule(self.problem, self.estimate, self.default)

    @cached_property
    def certificate(self) -> Certificate | None:
        return None if self.options.noise_sd is None else Certificate(self.problem, self.options.noise_sd)

    def bounds(self, estimand: Tangent, plain: Tangent | None = None) -> Bounds:
        """The method's own bounds, or the certified ones if `noise_sd` was given."""
        with self.sample.cores():
            bounds = self.rule.bounds(estimand, plain)
        if self.certificate is None:
            return bounds
        contrasts = estimand.gradient.to_dense().T
        constants = estimand.value - contrasts @ self.params
        return self.certificate.bounds(self.problem.basis.to_working(contrasts), estimand.value, bounds.se, constants)

    def coefficient_bounds(self) -> Bounds:
        """The bounds of the estimable coefficients."""
        return self.bounds(Tangent(self.params[self.estimable], Matrix.indicators(self.estimable, len(self.params))))

    def excess_risk_bound(self) -> float:
        """(√tr V + √(2L λmax V))², where V is the plain fit's covariance of the linear predictor.

        Another method adds its distance from the default fit before the square is taken.
        """
        problem, default = self.problem, self.default()
        rule = self.rule if self.estimate is default else delta_rule(problem, default)
        covariance = getattr(rule, "plain_covariance", rule.covariance)
        changes = np.vstack([*covariance.roots[:2], covariance.extra]).reshape(-1, problem.basis.width)
        changes = problem.basis.from_design(changes).reshape(-1, len(default.coef))
        spread = np.array([problem.whiten(change) for change in changes])
        away = np.linalg.norm(problem.whiten(self.estimate.coef - default.coef))
        deviation = math.sqrt(-2 * math.log(problem.delta)) * np.linalg.norm(spread, 2)
        return float(np.linalg.norm(spread) + deviation + away) ** 2


def _prepared(sample: Sample, options: Options) -> Problem:
    if terms := options.penalised_terms:
        return prepare_penalised(sample, options.delta, options.seed, list(filter(None, terms)), None not in terms)
    return (prepare_absorbed if sample.absorbed else prepare)(sample, options.delta, options.seed)


def _fitted(problem: Problem, asked: Options) -> Fit:
    """Choose any penalty, fit, and then balance."""
    balance, options = Balance(problem.sample, asked) if asked.balance else None, asked
    if problem.penalty:
        options = choose_penalty(balance.without_loadings(problem) if balance else problem, asked)
        problem = problem.at(options.ridge, options.lasso)
    default = default_on(problem, options.method)
    estimate = default() if isinstance(options.method, Catoni) else options.method.fit(problem, default)
    if balance:
        estimate = balance.estimate(problem, estimate, options)
    return Fit(asked, options, problem, estimate, problem.to_design(estimate.coef), default, balance)
