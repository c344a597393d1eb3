"""The numbers of a coefficient table, as they are or exponentiated."""

import re
from dataclasses import dataclass, replace

import numpy as np

from robustlm.errors import OptionError, check_flag
from robustlm.numerics.matrix import Array
from robustlm.results.record import Record

RATIOS = {"log": "ratios of means", "logit": "odds ratios"}
_LOGARITHM = re.compile(r"(np\.|numpy\.)?log(1p)?\([^(),]+\)")


@dataclass(frozen=True)
class Estimates:
    """One entry for each coefficient, with NaN where there is no answer."""

    names: list[str]
    terms: list[str]  # the term that each belongs to
    value: Array
    se: Array
    statistic: Array
    p: Array
    lower: Array
    upper: Array
    auxiliary: frozenset[str] = frozenset()  # parameters outside the linear predictor, such as a dispersion

    @staticmethod
    def of(record: Record, alpha: float | None = None) -> Estimates:
        bounds, terms = record.bounds, record.spec.terms
        se, statistic, p = record.spread_out(np.array([bounds.se, bounds.statistic(), bounds.pvalues()]))
        lower, upper = record.interval(alpha)
        terms = terms * (len(record.names) // len(terms))
        return Estimates(record.names, terms, record.params, se, statistic, p, lower, upper)

    def exponentiated(self) -> Estimates:
        """As in broom, the standard errors and the tests stay on the link's scale."""
        numbers = np.array([self.value, self.lower, self.upper])
        with np.errstate(over="ignore"):
            value, lower, upper = np.where([name in self.auxiliary for name in self.names], numbers, np.exp(numbers))
        return replace(self, value=value, lower=lower, upper=upper)


def meaning_of_exp(link: str, response: str) -> str:
    """What exponentiated coefficients are. Where they are nothing, it refuses."""
    if link in RATIOS:
        return RATIOS[link]
    if link == "identity" and _LOGARITHM.fullmatch(response):
        return "ratios of geometric means"
    raise OptionError(
        f"exponentiate=True needs a log or logit link, but {response!r} was fitted with the {link} link, so exp(coef) "
        "means nothing. For ratios of means, fit with family='poisson', 'gamma' or 'tweedie'."
    )


def reported(record: Record, alpha: float | None, exponentiate: bool) -> Estimates:
    if not check_flag("exponentiate", exponentiate):
        return Estimates.of(record, alpha)
    meaning_of_exp(record.spec.family.link.name, record.spec.response)
    return Estimates.of(record, alpha).exponentiated()
