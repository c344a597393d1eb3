"""The size, the power or the least detectable effect of an experiment with two arms, from a fit to past data."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import scipy

from robustlm.errors import OptionError, check_flag, check_number, warn
from robustlm.families import Binomial, Family, Poisson
from robustlm.families.residuals import evaluate
from robustlm.fitting.fit import Fit
from robustlm.inference.bounds import quantile
from robustlm.inference.covariance import UnitScores
from robustlm.inference.rule import Tangent
from robustlm.methods import LeastSquares
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, filled, times, total
from robustlm.results.effects.cautions import check_independent_units, check_ratio, has_ratios
from robustlm.results.effects.lean import Lean
from robustlm.results.record import Record

FEW_UNITS = 5  # There is a warning when this many hold over half of the variance.


@dataclass(frozen=True)
class Plan:
    """An experiment whose control arm is like the past rows."""

    family: Family  # says how the treated arm's variance follows its mean
    mean: float
    variance: float  # of one unit, after the covariates
    share: float  # of the units that are treated
    alpha: float  # of the last look
    lean: Lean | None

    @staticmethod
    def of(record: Record, share: float, looks: bool, alpha: float | None) -> Plan:
        """The variance is the plain fit's, because the default's bounds hold that fit's interval too."""
        share, alpha = check_number("share", share, below=1), record.alpha(alpha)
        check_independent_units(record, "power()")
        record.without_absorbed("power()")
        if record.spec.family.per_class or record.method.aim != "mean" or not record.facts.has_constant:
            raise OptionError(
                "power() plans for one mean. Fit one response with an intercept and the default method, as in "
                "'revenue ~ before'."
            )
        plain = record.refitted(LeastSquares())
        mean = _overall_mean(plain.fit)
        variance = float(plain.bounds_of(mean).se[0] ** 2)
        if not variance > 0:
            raise OptionError("These rows cannot show how much the mean varies. Fit more clusters, or fewer terms.")
        _warn_of_few_units(plain, mean.gradient.dense.T, variance)
        alpha = alpha / 2 if check_flag("looks", looks) else alpha
        units = plain.rule_with_rows.units
        lean = None if share == 0.5 else Lean.of(record)  # between equal arms it cancels
        return Plan(_variance_family(plain), float(mean.value[0]), variance * units, share, alpha, lean)

    def power(self, difference: float, n: float) -> float:
        """That of Welch's two-sided test, with any lean of the default's bounds."""
        before, after = filled(self.family.variance(self.mean + np.array([0, difference])), 2)
        sizes = n * np.array([1 - self.share, self.share])
        variances = self.variance * np.array([1, after / before]) / sizes
        df = 1 / np.sum((variances / variances.sum()) ** 2 / (sizes - 1))
        se, lean = math.sqrt(variances.sum()), self.lean.against(difference, sizes) if self.lean else 0.0
        shift, t = abs(difference) / se, quantile(df, self.alpha) * (1 + lean / se)
        return float(scipy.special.stdtr(df, shift - t) + scipy.special.stdtr(df, -shift - t))

    def size(self, difference: float, power: float) -> int:
        return math.ceil(_least(lambda n: self.power(difference, n) - power, self.least_n, 1e18))

    def least_difference(self, n: float, power: float) -> float:
        room, se = self.family.link.means[1] - self.mean, math.sqrt(self.variance / n)
        return _least(lambda difference: self.power(difference, n) - power, 1e-9 * se, min(room, 1e9 * se))

    @property
    def least_n(self) -> int:
        """Each arm needs two units to have a variance."""
        return math.ceil(2 / min(self.share, 1 - self.share))


def _overall_mean(fit: Fit) -> Tangent:
    """The mean, with the gradient that gives it the variance of an arm's effect.

    An arm's coefficient weights the rows by their information. Only a canonical link makes that the mean's own weights.
    """
    family = fit.sample.family

    def sums(chunk: Chunk) -> tuple[Array, Array]:
        mean = evaluate(chunk, family, fit.params).mean
        slope, information = (filled(each, len(mean)) for each in (family.link.slope(mean), family.information(mean)))
        totals = total(np.array([np.ones(len(mean)), mean, slope, information]), chunk.case_weights)
        return totals, chunk.X.tdot(times(information, chunk.case_weights))

    (weight, mean, slope, information), centre = fit.sample.rows.reduce(sums)
    return Tangent(np.array([mean / weight]), Matrix((slope / weight * centre / information)[:, None]))


def _variance_family(plain: Record) -> Family:
    """Under the Gaussian family, equal variances would overstate the power for an amount or a 0/1 response."""
    family, overview = plain.spec.family, plain.fit.problem.overview
    if not family.linear or not has_ratios(plain.spec) or overview.range[0] < 0:
        return family
    return Binomial() if overview.tally[0.0] + overview.tally.get(1.0, 0) == overview.n else Poisson()


def solve(
    record: Record, plan: Plan, lift: float | None, difference: float | None, n: float | None, power: float | None
) -> pd.Series:
    """Find whichever of the effect, `n` and `power` is not given."""
    if n is not None and check_number("n", n) < plan.least_n:
        raise OptionError(f"n must be at least {plan.least_n:,}, so that each arm has two units, not {n!r}.")
    if power is not None and check_number("power", power, below=1) <= plan.alpha:
        raise OptionError(f"power must be above alpha, which a test has with no effect at all, not {power!r}.")
    effect = _difference(record, plan, lift, difference)
    if effect and n and not power:
        power = plan.power(effect, n)
    elif effect and power and not n:
        n = plan.size(effect, power)
    elif n and power and not effect:
        effect = plan.least_difference(n, power)
    else:
        raise OptionError("power() takes two of these, and finds the third: lift= or difference=, n= and power=.")
    lift = effect / plan.mean if plan.mean > 0 and has_ratios(record.spec) else math.nan
    return pd.Series({"lift": lift, "difference": effect, "n": n, "power": power})


def _difference(record: Record, plan: Plan, lift: float | None, difference: float | None) -> float | None:
    """The effect in the response's units, if one was given."""
    if lift is None and difference is None:
        return None
    if lift is not None and difference is not None:
        raise OptionError("Give the effect as lift= or as difference=, not both.")
    name, size = ("difference", difference) if lift is None else ("lift", lift)
    if not isinstance(size, numbers.Real) or isinstance(size, bool) or not 0 < abs(size) < math.inf:
        raise OptionError(f"{name} must be a single number other than 0, not {size!r}.")
    if lift is not None:
        check_ratio(record.spec, "lift")
        if plan.mean <= 0:
            raise OptionError(f"A lift needs a mean above 0, but it is {plan.mean:.4g}. Give difference=.")
    difference = float(size) if lift is None else lift * plan.mean
    least, most = plan.family.link.means
    if not least < plan.mean + difference < most:
        raise OptionError(
            f"A {name} of {size:g} takes the mean of {plan.mean:.4g} out of its range. Give a smaller one."
        )
    return difference


def _least(excess: Callable[[float], float], low: float, high: float) -> float:
    """The least value between `low` and `high` at which a rising function reaches 0."""
    if excess(low) >= 0:
        return low
    if not excess(high) > 0:
        raise OptionError("No experiment of this kind has that power. Give a larger n or effect, or a lower power.")
    return math.exp(scipy.optimize.brentq(lambda log: excess(math.exp(log)), math.log(low), math.log(high)))


def _warn_of_few_units(plain: Record, gradient: Array, variance: float) -> None:
    (changes,) = plain.rule_with_rows.covariance.changes
    largest = changes.scores.reduce(partial(_largest_squares, gradient @ (changes.whitener @ changes.axes).T))
    if (share := min(sum(sorted(largest)[-FEW_UNITS:]) / variance, 1)) > 0.5:
        warn(
            f"A few past {'clusters' if plain.facts.clusters else 'rows'} decide this answer: the largest {FEW_UNITS} "
            f"hold {share:.0%} of the variance, and the n needed is in proportion to it. Check their values, which "
            "influence() shows, and plan from a longer past if you can."
        )


def _largest_squares(direction: Array, scores: UnitScores) -> list[float]:
    """The largest parts that single units have in the variance. A row with repeats is that many units."""
    squares = (scores.X.dot(direction)[0] * scores.errors) ** 2
    top = np.argsort(squares)[-FEW_UNITS:]
    return squares[top].repeat(np.minimum(filled(scores.counts, len(squares))[top], FEW_UNITS).astype(int)).tolist()
