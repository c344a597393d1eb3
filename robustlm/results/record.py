"""Everything that a result reports without the rows. Each part is computed when first needed, or read from a file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustlm.design.design import Design, Spec
from robustlm.errors import OptionError, SavedModelError, check_number
from robustlm.fitting.absorbed import FixedEffects
from robustlm.fitting.fit import NO_BOUNDS, Fit
from robustlm.fitting.options import Options
from robustlm.fitting.totals import Totals, totals
from robustlm.inference.bounds import Bounds, NormalBounds
from robustlm.inference.certified import contradicts
from robustlm.inference.observation import NoiseRule
from robustlm.inference.rule import Rule, Tangent
from robustlm.methods import METHODS, Method
from robustlm.numerics.matrix import Array
from robustlm.results.diagnostics.extremes import extreme_predictors
from robustlm.results.diagnostics.named_rows import named_rows
from robustlm.results.diagnostics.runaway import runaway_total
from robustlm.results.facts import Facts


class Training(NamedTuple):
    """The rows and options of a fit. A pickle holds no `Fit`, so after unpickling the first call of `fit` makes it."""

    design: Design
    options: Options
    fit: Callable[[], Fit]


@dataclass(frozen=True, eq=False)
class Record:
    spec: Spec
    facts: Facts
    training: Training | None  # a model loaded from a file has no rows
    saved: Mapping[str, Any] = field(default_factory=dict)  # the values of cached properties, from a file or a pickle

    def __post_init__(self) -> None:
        vars(self).update(self.saved)  # a cached property looks here first, and so does not compute them again

    @staticmethod
    def of(design: Design, fit: Fit) -> Record:
        return Record(design.spec, Facts.of(design, fit), Training(design, fit.options, lambda: fit))

    def _training(self) -> Training:
        if self.training is None:
            raise SavedModelError(
                "This needs the training rows, and a model loaded from a file has none. It still gives its summary, "
                "tests of contrasts and predictions for new data; for the rest, fit again, or keep it with pickle."
            )
        return self.training

    @property
    def design(self) -> Design:
        return self._training().design

    @property
    def fit(self) -> Fit:
        return self._training().fit()

    @property
    def method(self) -> Method:
        return METHODS[self.facts.method]

    @cached_property
    def bounds(self) -> Bounds:
        """The bounds of the estimable coefficients."""
        if self.facts.penalised:
            return NormalBounds(self.facts.params[self.facts.estimable], np.full(len(self.facts.estimable), np.nan))
        return self.fit.coefficient_bounds()

    @cached_property
    def rule(self) -> Rule:
        """The rule without the rows. It gives the same bounds in any batch, and after loading."""
        if self.facts.penalised:
            raise OptionError(NO_BOUNDS)
        return self.fit.rule.without_rows()

    @property
    def rule_with_rows(self) -> Rule:
        """While the rows are at hand, the rule can count exactly how many units inform a contrast."""
        return self.rule if self.training is None else self.fit.rule

    def bounds_of(self, estimand: Tangent, plain: Tangent | None = None) -> Bounds:
        """The bounds of any smooth functions of the coefficients. A penalised fit's are NaN."""
        if self.facts.penalised:
            return NormalBounds(estimand.value, np.full(len(estimand.value), np.nan))
        if self.training is None and self.facts.noise_sd is None:
            return self.rule.bounds(estimand, plain)
        return self.fit.bounds(estimand, plain)

    def refitted(self, method: Method) -> Record:
        """The same model and rows, fitted by another method."""
        return Record.of(self.design, self.fit.with_method(replace(self.fit.options, method=method)))

    def with_params(self, params: Array) -> Record:
        """The same model with other coefficients, to predict from."""
        return replace(self, facts=replace(self.facts, params=params))

    @cached_property
    def covariance(self) -> Array:
        if self.facts.penalised:
            return np.full((len(self.facts.estimable),) * 2, np.nan)
        return self.rule.covariance_of(np.eye(len(self.facts.params))[self.facts.estimable], self.bounds.se)

    @cached_property
    def totals(self) -> Totals:
        return totals(self.fit)

    @cached_property
    def data_warnings(self) -> tuple[str, ...]:
        """The warnings that the fit gives and the summary repeats. They name rows, so a file does not hold them."""
        if self.training is None:
            return ()
        return (*extreme_predictors(self.design, self.fit), *runaway_total(self.design, self.fit))

    @cached_property
    def row_notes(self) -> tuple[str, ...]:
        """The summary's notes that name rows. A model loaded from a file has none."""
        if self.training is None:
            return ()
        return tuple(named_rows(self.design, self.fit, self.bounds, [self.names[j] for j in self.facts.estimable]))

    @cached_property
    def contradicted(self) -> bool:
        """Whether the residuals are plainly too large for the `noise_sd` that was given."""
        noise_sd = self.facts.noise_sd
        return noise_sd is not None and contradicts(self.fit.problem, self.fit.default().coef, noise_sd)

    @cached_property
    def fixed_effects(self) -> FixedEffects | None:
        return FixedEffects.of(self.fit) if self.spec.absorbed else None

    @property
    def df_resid(self) -> int:
        return self.facts.nobs - len(self.facts.estimable) - (self.fixed_effects.rank if self.fixed_effects else 0)

    @property
    def bounds_its_means(self) -> bool:
        """Whether fitted means have bounds. A penalty biases them, and absorbed effects have no errors."""
        return not (self.facts.penalised or self.spec.absorbed)

    @cached_property
    def excess_risk(self) -> float:
        return self.fit.excess_risk_bound() if self.bounds_its_means else math.nan

    @cached_property
    def noise_rule(self) -> NoiseRule | None:
        if not self.bounds_its_means or self.spec.family.classes:
            return None
        return NoiseRule.of(self.fit.problem, self.fit.estimate.coef)

    @cached_property
    def names(self) -> list[str]:
        """The names of the flat coefficients."""
        if not self.spec.family.per_class:
            return self.spec.names
        return [f"{each}: {name}" for each in self.spec.family.classes[1:] for name in self.spec.names]

    @property
    def index(self) -> pd.Index:
        return pd.Index(self.spec.names)

    def spread_out(self, values: Array) -> Array:
        """Values for the estimable coefficients, along the last axis, with NaN put in for the aliased ones."""
        full = np.full((*np.shape(values)[:-1], len(self.facts.params)), np.nan)
        full[..., self.facts.estimable] = values
        return full

    @property
    def params(self) -> Array:
        return self.spread_out(self.facts.params[self.facts.estimable])

    def alpha(self, alpha: float | None) -> float:
        return self.facts.delta if alpha is None else check_number("alpha", alpha, below=1)

    def interval(self, alpha: float | None = None) -> Array:
        return self.spread_out(np.array(self.bounds.interval(self.alpha(alpha))))

    def labelled(self, flat: Array) -> pd.Series | pd.DataFrame:
        """A Series by term, or for the multinomial family a DataFrame of terms by classes."""
        if not self.spec.family.per_class:
            return pd.Series(flat, self.index)
        return pd.DataFrame(flat.reshape(-1, len(self.index)).T, self.index, list(self.spec.family.classes[1:]))

    def flat_index(self) -> pd.Index:
        if not self.spec.family.per_class:
            return self.index
        return pd.MultiIndex.from_product(
            [pd.Index(self.spec.family.classes[1:]), self.index], names=[self.spec.response, None]
        )

    def without_absorbed(self, what: str) -> None:
        if self.spec.absorbed:
            raise OptionError(
                f"{what} is not offered with absorbed effects (after '|'). predict() is; for the rest, fit them as "
                "ordinary factors, with 'y ~ x + factor(g)' in place of 'y ~ x | g'."
            )

    def in_memory(self, what: str) -> None:
        if not self.design.rows.in_memory:
            raise OptionError(
                f"{what} needs all rows in memory, and this fit ran on a Dask DataFrame. Fit a sample for it."
            )
