"""A warning that a log link has blown up a skewed predictor."""

import numpy as np

from robustlm.design.design import Design
from robustlm.families.links import LOG
from robustlm.families.residuals import residuals_at
from robustlm.fitting.balance import Balanced
from robustlm.fitting.fit import Fit
from robustlm.numerics.rows import total
from robustlm.problems.plain import column_sums

SEVERALFOLD = 2  # capping lowers a total, and chance seldom raises one by more than a few tenths


def runaway_total(design: Design, fit: Fit) -> list[str]:
    """A message if the fitted total is several times the observed one. It names the column that reaches furthest."""
    spec, problem = design.spec, fit.problem
    if spec.family.link is not LOG or fit.options.method.baseline or not design.rows.in_memory:
        return []
    # Balancing would hide it, by lowering all the other means until the total is right.
    own, estimate = fit.estimate.slopes if isinstance(fit.estimate, Balanced) else (problem, fit.estimate)
    residuals = residuals_at(own.rows, own.family, estimate.coef)
    ratio = residuals.reduce(lambda part: total(part.mean, part.chunk.case_weights)) / problem.overview.y_sum
    if ratio < SEVERALFOLD:
        return []
    ends, slopes = np.array([problem.overview.least, problem.overview.greatest])[:, :-1], fit.params[spec.dense_at]
    means = design.rows.reduce(column_sums)[spec.dense_at] / problem.overview.mean_weight / problem.n
    reach = (slopes * (ends - means)).max(axis=0)
    remedy = "Try family='poisson', which keeps the total."
    if reach.max(initial=0) > np.log(ratio):  # so this column alone can account for it
        j = reach.argmax()
        name, least = spec.names[spec.dense_at[j]], ends[0, j]
        if least >= 0 and slopes[j] > 0 and spec.terms[spec.dense_at[j]] == name and ":" not in name:
            logarithm = "log" if least > 0 else "log1p"
            remedy = f"The log link makes the mean exponential in {name!r}. Write {logarithm}({name}) in its place."
        else:
            remedy = f"The log link makes the mean exponential in {name!r}. Take the logarithm of a skewed predictor."
    what = "Before balancing, the fitted total" if fit.balance else "The fitted total"
    return [f"{what} is {ratio:.3g} times the observed one, so do not rely on this fit's means. {remedy}"]
