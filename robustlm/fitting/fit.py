"""A method's estimate on one sample, with inference computed when it is first asked for."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.problem import Problem, Sample, prepare
from robustlm.core.rows import Rows
from robustlm.core.solver import Estimate, residuals_at
from robustlm.errors import OptionError
from robustlm.fitting.options import Options
from robustlm.fitting.tuning import choose_penalty
from robustlm.inference.bounds import NormalBounds
from robustlm.inference.certified import Certificate
from robustlm.inference.rules import BASELINE_RULES, DeltaRule, NormalRule, certify
from robustlm.inference.sandwich import Moments
from robustlm.methods import Catoni

NO_BOUNDS = "A penalised fit is biased, so it has no bounds or tests. Fit without ridge= and lasso=."


class Fit:
    def __init__(self, problem: Problem, options: Options, default: Estimate | None = None) -> None:
        self.problem, self.options, self._default = problem, options, default
        method = options.method
        is_default = isinstance(method, Catoni) and method.threshold == Catoni.threshold
        self._default_method = method if is_default else Catoni()
        self.estimate = self.default() if is_default else method.fit(problem, self.default)

    @staticmethod
    def of(sample: Sample, options: Options) -> Fit:
        problem = prepare(sample, options.delta, options.seed, options.penalised)
        if options.penalised:
            options = choose_penalty(problem, options)
            problem = problem.penalised(options.ridge, options.lasso)
        return Fit(problem, options)

    def with_method(self, options: Options) -> Fit:
        """Another method on the same problem."""
        return self if options == self.options else Fit(self.problem, options, self._default)

    def on(self, rows: Rows) -> Fit:
        """The same fit to other rows of the design."""
        return Fit.of(replace(self.problem.sample, rows=rows), self.options)

    def default(self) -> Estimate:
        if self._default is None:
            self._default = self._default_method.fit(self.problem, self.default)
        return self._default

    @cached_property
    def params(self) -> Array:
        """In design coordinates, with 0 for aliased columns."""
        return self.problem.to_design(self.estimate.coef)

    @cached_property
    def estimable(self) -> Array:
        """The positions in `params` that are not aliased."""
        basis = self.problem.basis
        return (np.arange(0, len(self.params), basis.width)[:, None] + basis.kept).ravel()

    def residuals(self) -> Rows:
        """The rows' residuals, as `estimate.share` expects them."""
        return residuals_at(self.estimate.rows or self.problem.rows, self.problem.family, self.estimate.coef)

    @cached_property
    def delta_rule(self) -> DeltaRule:
        return DeltaRule(self.problem, self.estimate, self.default())

    @cached_property
    def rule(self) -> NormalRule:
        if self.options.penalised:
            raise OptionError(NO_BOUNDS)
        method = self.options.method
        return BASELINE_RULES[method.name](self.problem, self.estimate) if method.baseline else self.delta_rule

    @cached_property
    def certificate(self) -> Certificate | None:
        return None if self.options.noise_sd is None else Certificate(self.problem, self.options.noise_sd)

    def working(self, contrasts: Array) -> Array:
        """Contrasts of `params` as contrasts of the working coefficients."""
        basis = self.problem.basis
        return basis.to_working(contrasts.reshape(len(contrasts), -1, basis.width)).reshape(len(contrasts), -1)

    def bounds(self, working: Array, moments: Moments | None = None) -> NormalBounds:
        """Bounds for contrasts of the working coefficients, in one pass over the rows."""
        return certify(
            self.rule.bounds(working, moments or self.rule.sandwich.moments(working)), working, self.certificate
        )

    def covariance(self, working: Array, moments: Moments | None = None) -> Array:
        return self.rule.covariance_of(working, moments or self.rule.sandwich.moments(working))

    @cached_property
    def coefficient_contrasts(self) -> Array:
        return self.working(np.eye(len(self.params))[self.estimable])

    @cached_property
    def coefficient_moments(self) -> Moments:
        return self.rule.sandwich.moments(self.coefficient_contrasts)
