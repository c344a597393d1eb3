"""A method's estimate on one sample, with inference computed when it is first asked for."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from robustlm.core.absorbed.problem import AbsorbedProblem, prepare_absorbed
from robustlm.core.absorbed.within import WithinProblem, as_ordinary
from robustlm.core.links import Link
from robustlm.core.matrix import Array
from robustlm.core.penalised import PenalisedProblem, prepare_penalised
from robustlm.core.problem import Problem, Sample, prepare
from robustlm.core.residuals import expected, observed, residuals_at
from robustlm.core.rows import Chunk, Rows
from robustlm.core.solver import Estimate
from robustlm.errors import OptionError
from robustlm.fitting.balance import Balance
from robustlm.fitting.far import FarRows, screen
from robustlm.fitting.options import Options
from robustlm.fitting.tuning import choose_penalty
from robustlm.inference.bounds import Bounds
from robustlm.inference.certified import Certificate
from robustlm.inference.delta import DeltaRule
from robustlm.inference.rule import Rule
from robustlm.methods import Catoni

NO_BOUNDS = "A penalised fit is biased, so it has no bounds or tests. Fit without ridge= and lasso=."


class Prepared:
    """A sample's problem as it was given and without its far rows. The methods of a comparison share it."""

    def __init__(self, sample: Sample, options: Options) -> None:
        delta, seed = options.delta, options.seed
        self.whole: Problem
        if terms := options.penalised_terms:
            self.whole = prepare_penalised(sample, delta, seed, list(filter(None, terms)), None not in terms)
        else:
            self.whole = (prepare_absorbed if sample.absorbed else prepare)(sample, delta, seed)

    @cached_property
    def screened(self) -> tuple[Problem, FarRows]:
        return screen(self.whole)

    def problem(self, options: Options) -> tuple[Problem, FarRows]:
        """A baseline takes every row. So do certified bounds, whose theorem allows no choice by the response."""
        return (self.whole, FarRows()) if options.method.baseline or options.noise_sd else self.screened


class Fit:
    def __init__(self, prepared: Prepared, options: Options) -> None:
        self.prepared, (self.problem, self.far) = prepared, prepared.problem(options)
        self.asked = options  # before cross-validation settles a penalty
        self.balance = Balance(self.problem.sample, options) if options.balance else None
        if isinstance(self.problem, PenalisedProblem):
            own = self.balance.without_loadings(self.problem) if self.balance else self.problem
            options = choose_penalty(own, options)
            self.problem = self.problem.at(options.ridge, options.lasso)
        self.options, method = options, options.method
        self._default: Estimate | None = None
        self.estimate = self.default() if isinstance(method, Catoni) else method.fit(self.problem, self.default)
        if self.balance:
            self.estimate = self.balance.estimate(self.problem, self.estimate, options)
        self.solved = self.problem  # the one that other methods or thresholds would start from
        if isinstance(self.problem, AbsorbedProblem):
            responses = observed if method.baseline else expected
            self.problem, self.estimate = as_ordinary(self.problem, self.estimate, responses)
            self._default = None if method.baseline else self.estimate

    @staticmethod
    def of(sample: Sample, options: Options) -> Fit:
        with sample.cores():
            return Fit(Prepared(sample, options), options)

    @staticmethod
    def again(sample: Sample, options: Options, params: Array) -> Fit:
        """The fit that gave `params`. They stand even if an earlier release found them by other rules."""
        fit = Fit.of(sample, options)
        if sample.absorbed or np.allclose(fit.params, params, rtol=1e-6, atol=0):
            return fit
        if fit.far.count:  # the first release kept far rows
            unscreened = copy.copy(fit.prepared)
            unscreened.screened = unscreened.whole, FarRows()
            fit = min(fit, Fit(unscreened, options), key=lambda each: each.distance_from(params))
        fit.estimate = replace(fit.estimate, coef=fit.problem.from_design(params))
        fit.params = params
        return fit

    def distance_from(self, params: Array) -> float:
        """The root mean square of the difference in the linear predictor, over the rows as they were given."""
        whole = self.prepared.whole
        return float(np.linalg.norm(whole.whiten(whole.from_design(self.params - params))))

    @property
    def sample(self) -> Sample:
        """The rows as they were given."""
        return self.prepared.whole.sample

    def with_method(self, options: Options) -> Fit:
        """Another method on the same rows."""
        return self if options == self.options else Fit(self.prepared, options)

    def on(self, rows: Rows) -> Fit:
        """The same fit to other rows of the design."""
        return Fit.of(replace(self.sample, rows=rows, groupings={}), self.options)

    def default(self) -> Estimate:
        if self._default is None:
            method = self.options.method
            self._default = (method if isinstance(method, Catoni) else Catoni()).fit(self.problem)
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

    def within(self, chunk: Chunk) -> Chunk:
        """Rows of the design, with any absorbed effects in their offset and swept out of their columns."""
        return self.problem.within(chunk) if isinstance(self.problem, WithinProblem) else chunk

    def residuals(self) -> Rows:
        """The rows' residuals, as `estimate.share` expects them."""
        return residuals_at(self.estimate.rows or self.problem.rows, self.problem.family, self.estimate.coef)

    @cached_property
    def rule(self) -> Rule:
        if self.options.penalised:
            raise OptionError(NO_BOUNDS)
        with self.sample.cores():
            if self.balance:
                return self.balance.rule(self.problem, self.estimate, self.options.method, self.default)
            return self.options.method.rule(self.problem, self.estimate, self.default)

    def excess_risk_bound(self) -> float:
        rule = self.rule if type(self.rule) is DeltaRule else DeltaRule(self.problem, self.estimate, self.default())
        return rule.excess_risk_bound()

    @cached_property
    def certificate(self) -> Certificate | None:
        return None if self.options.noise_sd is None else Certificate(self.problem, self.options.noise_sd)

    def working(self, contrasts: Array) -> Array:
        """Contrasts of `params` as contrasts of the working coefficients."""
        basis = self.problem.basis
        return basis.to_working(contrasts.reshape(len(contrasts), -1, basis.width)).reshape(len(contrasts), -1)

    def bounds(self, working: Array, link: Link | None = None) -> Bounds:
        """Bounds for contrasts of the working coefficients, in one pass over the rows.

        They are taken to be on the scale of the family's link, unless another is given.
        """
        with self.sample.cores():
            bounds = self.rule.bounds(working, link or self.problem.family.link)
        return bounds if self.certificate is None else self.certificate.bounds(working, bounds.estimate, bounds.se)

    @cached_property
    def coefficient_contrasts(self) -> Array:
        return self.working(np.eye(len(self.params))[self.estimable])
