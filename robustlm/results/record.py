"""Everything that a result reports without the rows. Each part is computed when first needed, or read from a file."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from robustlm.core.absorbed.within import WithinProblem
from robustlm.core.matrix import Array
from robustlm.design.design import Design, Spec
from robustlm.errors import OptionError, SavedModelError, check_number
from robustlm.fitting.absorbed import FixedEffects
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.fitting.totals import Totals, totals
from robustlm.inference.bounds import Bounds, NormalBounds
from robustlm.inference.certified import contradicts
from robustlm.inference.observation import NoiseRule
from robustlm.inference.rule import MeanRule
from robustlm.methods import METHODS, Method
from robustlm.results.facts import Caveats, Facts, row_text


class Record:
    def __init__(self, spec: Spec, facts: Facts, training: tuple[Design, Options] | None, **known: object) -> None:
        self.spec, self.facts, self.training = spec, facts, training
        vars(self).update(known)

    @staticmethod
    def of(design: Design, fit: Fit) -> Record:
        return Record(design.spec, Facts.of(design, fit), (design, fit.options), fit=fit)

    def _rows(self) -> tuple[Design, Options]:
        if self.training is None:
            raise SavedModelError(
                "This needs the training rows, and a model loaded from a file has none. It still gives its summary, "
                "coefficient bounds and predictions for new data; for the rest, fit again, or keep it with pickle."
            )
        return self.training

    @property
    def design(self) -> Design:
        return self._rows()[0]

    @cached_property
    def fit(self) -> Fit:
        """After unpickling, the rows are fitted again."""
        design, options = self._rows()
        return Fit.again(design.sample, options, self.facts.params)

    @property
    def method(self) -> Method:
        return METHODS[self.facts.method]

    @cached_property
    def bounds(self) -> Bounds:
        """Of the estimable coefficients."""
        if self.facts.penalised:
            return NormalBounds(self.facts.params[self.facts.estimable], np.full(len(self.facts.estimable), np.nan))
        return self.fit.bounds(self.fit.coefficient_contrasts)

    @cached_property
    def covariance(self) -> Array:
        if self.facts.penalised:
            return np.full((len(self.facts.estimable),) * 2, np.nan)
        return self.fit.rule.covariance_of(self.fit.coefficient_contrasts, self.bounds.se)

    @cached_property
    def totals(self) -> Totals:
        found = totals(self.fit)
        name = self.design.row_name(found.largest_row) if found.largest_share > 0.5 else None
        return replace(found, largest_row=None if name is None else row_text(name))

    @cached_property
    def caveats(self) -> Caveats:
        if self.facts.penalised:
            return Caveats()
        fit, noise_sd = self.fit, self.facts.noise_sd
        contradicted = noise_sd is not None and contradicts(fit.problem, fit.default().coef, noise_sd)
        return Caveats(fit.rule.label, fit.rule.n_unseen, contradicted)

    @cached_property
    def fixed_effects(self) -> FixedEffects | None:
        if not self.spec.absorbed:
            return None
        assert isinstance(self.fit.problem, WithinProblem)
        return FixedEffects.of(self.fit.problem, self.fit.estimate.coef)

    @property
    def df_resid(self) -> int:
        return self.facts.nobs - len(self.facts.estimable) - (self.fixed_effects.rank if self.fixed_effects else 0)

    @property
    def bounds_its_means(self) -> bool:
        """A penalty biases them, and absorbed effects have no errors of their own."""
        return not (self.facts.penalised or self.spec.absorbed)

    @cached_property
    def excess_risk(self) -> float:
        return self.fit.excess_risk_bound() if self.bounds_its_means else math.nan

    @cached_property
    def mean_rule(self) -> MeanRule | None:
        return self.fit.rule.mean_rule() if self.bounds_its_means else None

    @cached_property
    def noise_rule(self) -> NoiseRule | None:
        if not self.bounds_its_means or self.spec.family.classes:
            return None
        return NoiseRule.of(self.fit.problem, self.fit.estimate.coef)

    @cached_property
    def names(self) -> list[str]:
        """Of the flat coefficients."""
        if not self.spec.family.per_class:
            return self.spec.names
        return [f"{each}: {name}" for each in self.spec.family.classes[1:] for name in self.spec.names]

    @property
    def index(self) -> pd.Index:
        """Of the design's columns. It is a fresh view, since some table packages rename what they are given."""
        return _index(tuple(self.spec.names)).view()

    @property
    def aliased(self) -> list[str]:
        return [self.spec.names[j] for j in np.setdiff1d(np.arange(len(self.spec.names)), self.facts.estimable)]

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


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)  # at 200 rows this would be a tenth of a fit
