"""The check that covariates only shift the noise: no function of the residuals may then depend on them.

This is Hausman's test in its score form. Beside the trimmed mean, which is the default's own equation, it tries the
body, the spread and each tail, where a departure shows long before a heavy-tailed mean can reveal it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from robustlm.families.links import Link
from robustlm.methods.adaptive.distribution import Distribution, residuals
from robustlm.methods.adaptive.parts import Shifted
from robustlm.methods.adaptive.rule import standard_error
from robustlm.methods.adaptive.score import tanh_steps
from robustlm.methods.adaptive.shift import Shift
from robustlm.methods.default.cap import rows_to_cap
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, times

FEATURES = ("mean", "body", "spread", "lower tail", "upper tail")
# A false alarm costs the whole gain in precision, so its chance is PRICE over that gain, within these limits.
PRICE, LEAST_FALSE_ALARMS, MOST_FALSE_ALARMS = 0.03, 1e-5, 0.01
SLACK = 0.05  # of a feature's variance is kept, for where ψ takes nearly all and second-order terms remain


@dataclass(frozen=True)
class _Features:
    centres: Array  # of steps in the body and in each tail
    widths: Array
    limits: Array  # of what the mean keeps
    link: Link

    @staticmethod
    def of(noise: Distribution, cut: float, least_width: float, link: Link) -> _Features:
        low, first, middle, third, high = noise.quantiles(np.array([0.1, 0.25, 0.5, 0.75, 0.9]))
        widths = np.maximum([third - first, first - low, high - third], least_width)
        return _Features(np.array([middle, low, high]), widths, noise.quantiles(np.array([cut, 1 - cut])), link)

    def values(self, residuals: Array) -> Array:
        """In the order of FEATURES."""
        mean = self.link.inverse(np.clip(residuals, *self.limits) - self.centres[0])
        body, *tails = tanh_steps(residuals, self.centres, self.widths)
        return np.array([mean, body, body**2, *tails])

    def slopes(self, residuals: Array) -> Array:
        mean, body, _, *tails = self.values(residuals)
        inside = 1.0 * (np.clip(residuals, *self.limits) == residuals)
        steps = (1 - np.square([body, *tails])) / self.widths[:, None]
        return np.array([times(inside, self.link.slope(mean)), steps[0], 2 * body * steps[0], *steps[1:]])


def departure(parts: Shifted, shift: Shift, least_width: float) -> str | None:
    """The feature of the noise that depends most on the covariates, if chance cannot explain it."""
    problem, noise = parts.shifted, shift.noise
    overview = problem.overview
    cut = rows_to_cap(problem, problem.width) / overview.effective
    features = _Features.of(noise, cut, least_width, parts.whole.family.link)
    values, errors = features.values(noise.values), shift.score(noise.values).values / shift.slope
    means, mean_slopes = values @ noise.shares, features.slopes(noise.values) @ noise.shares
    values -= means[:, None]
    # Solving for the slopes has taken out of each feature its share of the errors.
    variances = ((values - np.outer(mean_slopes, errors)) ** 2 + SLACK * values**2) @ noise.shares
    critical = _critical(values[0] ** 2 @ noise.shares / mean_slopes[0] ** 2 / shift.variance, problem.width - 1)

    def centred(chunk: Chunk) -> Array:
        return features.values(residuals(chunk, shift.coef)) - means[:, None]

    def unexplained(feature: int, chunk: Chunk) -> Array:
        return centred(chunk)[feature] - mean_slopes[feature] * shift.errors(chunk)

    sums = problem.rows.reduce(lambda chunk: chunk.X.tdot(times(centred(chunk), chunk.case_weights)))
    sums -= np.outer(sums @ parts.constant, problem.gram @ parts.constant / overview.weight_sum)
    squares = np.einsum("ij,ji->i", sums, linalg.solve(problem.root, sums.T))
    statistics = squares / variances * overview.weight_sum / overview.squared_weights
    for j in np.argsort(-statistics)[: np.count_nonzero(statistics > critical)]:
        # That variance is for independent rows and even weights. An alarm must stand up to the rows' own.
        if (squares[j] / standard_error(parts, partial(unexplained, j), sums[j])) ** 2 > critical:
            return FEATURES[j]
    return None


def _critical(gain: float, slopes: int) -> float:
    false_alarms = min(max(PRICE / gain, LEAST_FALSE_ALARMS), MOST_FALSE_ALARMS)
    return scipy.special.chdtri(slopes, false_alarms / len(FEATURES))
