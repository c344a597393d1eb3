"""The default estimate and its bounds in dense NumPy, for the package to be compared with. It checks no input.

The estimate caps the few scores that are large enough to swing the fit, shares most of what was cut among all rows,
and fits the ordinary model to the adjusted responses. `power` is None for the identity link. Under the log link it is
the power of the mean to which the variance is proportional.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import interpolate, optimize, special, stats

PER_SLOPE, MOST_SLOPES = 1.5, 9  # so many more rows are capped for each slope, up to so many slopes
EVENTS_EACH = 4  # at most one event in so many is capped
THRESHOLD = 1.5  # the cap, as a multiple of the self-tuned level
GENTLER = 1.5  # the cap on what is shared out, as a multiple of the cap of a fit with one column
QUIET = 0.5  # under the identity link, a row whose noise is under this share of the usual gets a smaller load
PRIOR_UNITS = 10  # the pooled variance counts as so many units
SELF_SUFFICIENT = 100  # a contrast that so many units inform borrows none of the pooled variance
TAIL = 0.5  # the tail starts at this share of the cap
LEAN = 0.8  # a bound leans by t times this share of the tail's load
FREEDOM = 3  # degrees of freedom for each unit that informs a contrast
NEGLIGIBLE = 1e-3  # a leverage or a loss of curvature below this makes no difference
LOAD_GRID = np.geomspace(2**-10, 1, 41)  # the caps at which the loads are found, as shares of the top cap


def smoothed(a, delta):
    """Catoni and Giulini's g(a) = E ψ(a (1 + ε)) for a > 0, where ε is normal with variance 1 / √(2 ln(1/δ)).

    ψ(u) is u − u³/6 up to |u| = √2 and flat beyond. Quadrature between those two kinks is exact to rounding.
    """
    spread, (nodes, weights) = (-2 * np.log(delta)) ** -0.25, special.roots_legendre(100)
    low, high = (np.clip((kink / a - 1) / spread, -10, 10) for kink in (-np.sqrt(2), np.sqrt(2)))
    z = (high + low) / 2 + np.outer(nodes, high - low) / 2
    u = a * (1 + spread * z)
    between = weights @ ((u - u**3 / 6) * stats.norm.pdf(z)) * (high - low) / 2
    return between + 2 * np.sqrt(2) / 3 * (special.ndtr(-high) - special.ndtr(low))


@cache
def _log_smoothed(delta):
    """A spline of ln g against ln a. It is within 1e-10 of the quadrature, and far quicker."""
    logs = np.linspace(np.log(1e-6), np.log(1e6), 8000)
    return interpolate.CubicSpline(logs, np.log(smoothed(np.exp(logs), delta)))


def kept(a, delta=0.05):
    """g(a)/a: the share of a score that is kept, when the score is a times its cap."""
    a = np.maximum(np.abs(a), 1e-6)
    return np.exp(_log_smoothed(delta)(np.log(np.minimum(a, 1e6)))) / a


def level(a, rows):
    """The t with Σ min(a²/t², 1) = rows."""
    squares = np.sort(a * a)
    room = rows - np.arange(len(a))[::-1]
    return np.sqrt((np.cumsum(squares)[room > 1e-9] / room[room > 1e-9]).min()) + 1e-150


@dataclass
class Model:
    X: np.ndarray
    w: np.ndarray
    power: float | None
    offset: np.ndarray | float = 0.0
    delta: float = 0.05

    def gram(self, factor=1.0):
        return (self.X.T * (self.w * factor)) @ self.X

    def at(self, y, coef):
        """Each row's mean, score, expected curvature and observed curvature."""
        eta, p = self.X @ coef + self.offset, self.power
        if p is None:
            return eta, y - eta, np.ones(len(y)), np.ones(len(y))
        mu = np.exp(eta)
        info = mu ** (2 - p)
        return mu, (y / mu - 1) * info, info, (2 - p + (p - 1) * y / mu) * info

    def share(self, score, cap):
        """The share of each score that is kept. Under the log link the mean bounds a negative one, so it is whole."""
        shares = kept(score / cap, self.delta)
        return shares if self.power is None else np.where(score > 0, shares, 1)

    def solve(self, y, caps=None):
        """The plain fit; or the capped one, if `caps` gives each row's cap for the current scores."""
        if caps:
            coef = self.solve(y)
        else:
            start = 0.0 if self.power is None else np.log(self.w @ y / np.sum(self.w * np.exp(self.offset)))
            coef = np.linalg.solve(self.gram(), self.X.T @ (self.w * start))
        for _ in range(2000):
            _, score, info, curvature = self.at(y, coef)
            k = self.share(score, caps(score)) if caps else 1.0
            step = np.linalg.solve(self.gram(k * (info + k * (curvature - info))), self.X.T @ (self.w * k * score))
            move = np.abs(self.X @ step).max()
            coef = coef + (step if self.power is None else step * 1.5 / max(move, 1.5))
            if move <= 1e-9 * (np.abs(k * score).mean() if self.power is None else 1):
                break
        return coef

    def left_out(self, score, curvature, clusters, leaving=None):
        """A row for each unit: how the coefficients would change without it (HC3, or CR3 with clusters)."""
        whole, curvature = self.gram(curvature), curvature if leaving is None else leaving
        if clusters is None:
            directions = self.X @ np.linalg.inv(whole)
            hat = self.w * curvature * (directions * self.X).sum(1)
            return directions * (self.w * score / np.maximum(1 - hat, 1e-6))[:, None]
        changes = []
        for rows in (np.flatnonzero(clusters == g) for g in np.unique(clusters)):
            X, w = self.X[rows], self.w[rows]
            others = whole - (X.T * (w * curvature[rows])) @ X
            changes.append(np.linalg.pinv(others, 1e-10) @ (X.T @ (w * score[rows])))
        return np.array(changes)


def rows_to_cap(y, w, columns, delta):
    """About so many rows are capped. Responses tied at 0, at the least or at the greatest value are not events."""
    tied = max((y == 0).sum(), (y == y.min()).sum(), (y == y.max()).sum())
    events = min(len(y) - tied, w.sum() ** 2 / (w @ w))
    return min(1 + PER_SLOPE * min(columns - 1, MOST_SLOPES) - np.log(delta), max(events, 1) / EVENTS_EACH)


class Fit:
    """`coef` is the estimate, `plain` the ordinary fit, and `adjusted` the capped and loaded responses."""

    def __init__(self, X, y, power=None, weights=None, clusters=None, delta=0.05, offset=None):
        w = np.ones(len(y)) if weights is None else weights / weights.mean()
        offset = 0.0 if offset is None else offset
        model = Model(X, w, power, offset, delta)
        self.model, self.y, self.clusters = model, y, clusters

        # 1. Cap: no row's whitened gradient is longer than a self-tuned level.
        # Under the identity link, a fit with an offset is the fit to the response less the offset.
        rows = rows_to_cap(y - offset if power is None else y, w, X.shape[1], delta)
        inverse = np.linalg.inv(model.gram())
        length = w * np.sqrt(((X @ inverse) * X).sum(1))

        def caps(score):
            return THRESHOLD * level(score * length, rows) / length

        mu, score, info, _ = model.at(y, model.solve(y, caps))
        cap = caps(score)
        self.kept = model.share(score, cap)

        # 2. Load: each row gets its portion of what its cap would take from the scores of all rows.
        scores, sizes = w * score, np.abs(self.kept * score)
        if power is None:
            noise = X @ (inverse @ (X.T @ (w * sizes))) / np.average(sizes, weights=w)
            info = np.clip(noise / QUIET, 1e-6, 1) ** 2
        portion = info / (w @ info)
        top = GENTLER * THRESHOLD * level(scores, min(rows, 1 - np.log(delta)))
        grid = top * LOAD_GRID
        sums = np.array([model.share(scores, each) @ scores for each in grid])

        def excess(over):
            return portion * np.interp(np.log(w * over), np.log(grid), sums[-1] - sums)

        total = np.maximum(model.share(scores, top) - self.kept, 0) @ scores  # the loads must add up to this
        self.load = excess(cap) + portion * (total - w @ excess(cap))
        if power is not None:
            self.load = self.load.clip(0)  # so that no adjusted response is negative

        # 3. Refit: the estimate is the plain fit to the capped and loaded responses.
        self.adjusted = mu + (self.kept * score + self.load) * (1 if power is None else mu / info)
        self.coef, self.plain = model.solve(self.adjusted), model.solve(y)

        # 4. The bounds need the two fits' covariances, and what the tail adds to the coefficients.
        _, score, info, _ = model.at(self.adjusted, self.coef)
        self.curvature = info * np.minimum(self.kept**2 + NEGLIGIBLE, 1)
        changes = model.left_out(score, self.curvature, clusters)
        self.covariance, self.units = changes.T @ changes, len(changes)
        self.inverse, self.dispersion = np.linalg.inv(model.gram(self.curvature)), np.mean(w * score**2 / info)
        self.tail = self.inverse @ (X.T @ (w * excess(TAIL * cap)))
        self.pooled = self.dispersion * self.inverse
        if clusters is not None:  # the rows of a cluster are pooled with their average correlation
            member = clusters == np.unique(clusters)[:, None]
            pearson, sizes = score * np.sqrt(w / info), member.sum(axis=1)
            products = np.sum((member @ pearson) ** 2) - pearson @ pearson
            correlation = np.clip(products / (sizes @ (sizes - 1)) / self.dispersion, 0, 1)
            shared = (member * np.sqrt(w * self.curvature)) @ X @ self.inverse
            self.pooled = (1 - correlation) * self.pooled + correlation * self.dispersion * shared.T @ shared
        _, score, info, curvature = model.at(y, self.plain)
        changes = model.left_out(score, curvature, clusters, np.minimum(curvature, info + score.clip(0) / 2))
        self.plain_covariance = changes.T @ changes

    def informing(self, contrast):
        """The effective number of units that inform a contrast."""
        parts = self.model.w * self.curvature * (self.model.X @ (self.inverse @ contrast)) ** 2
        hats = self.model.w * self.curvature * ((self.model.X @ self.inverse) * self.model.X).sum(axis=1)
        if self.clusters is not None:
            codes = np.unique(self.clusters, return_inverse=True)[1]
            whitened = self.model.X @ np.linalg.cholesky(self.inverse) * np.sqrt(self.model.w * self.curvature)[:, None]
            norms = [np.linalg.norm(whitened[codes == g].T @ whitened[codes == g]) for g in range(self.units)]
            parts, hats = np.bincount(codes, parts), np.minimum(norms, 1)
        # Past the point where nothing is borrowed, a lower limit that needs no pass over the rows will do.
        return max(
            min(parts.sum() ** 2 / (parts @ parts), SELF_SUFFICIENT),
            parts.sum() / (parts @ np.maximum(hats, NEGLIGIBLE)),
        )

    def degrees_of_freedom(self, informing):
        if self.clusters is None:
            return min(FREEDOM * informing, self.units - len(self.coef))
        return np.clip((informing - 1) * min(informing - 1, FREEDOM), 1, self.units - 1)

    def bounds(self, contrast):
        informing, variance = self.informing(contrast), contrast @ self.covariance @ contrast
        pooled = contrast @ self.pooled @ contrast
        borrowed = PRIOR_UNITS / (PRIOR_UNITS + informing) * max(1 - informing / SELF_SUFFICIENT, 0)
        return Bounds(
            estimate=contrast @ self.coef,
            se=np.sqrt(variance + borrowed * max(pooled - variance, 0)),
            plain=contrast @ self.plain,
            plain_se=np.sqrt(contrast @ self.plain_covariance @ contrast),
            tail=contrast @ self.tail,
            df=self.degrees_of_freedom(informing),
        )


@dataclass
class Bounds:
    """These six numbers give a contrast's interval at every α."""

    estimate: float
    se: float
    plain: float
    plain_se: float
    tail: float
    df: float

    def end(self, side, alpha):
        """The lower end for a side of −1, and the upper end for +1."""
        t, gap = -special.stdtrit(self.df, alpha / 2), side * (self.plain - self.estimate)
        # Extreme responses that pulled the plain fit the other way make up gap² of its variance, and do not count here.
        plain_se = np.sqrt(max(self.plain_se**2 - min(gap, 0) ** 2, 0))
        lean = LEAN * max(side * self.tail, 0)  # a small group may not have had its extreme responses yet
        return self.estimate + side * (max(t * self.se, gap + t * plain_se) + t * lean)

    def interval(self, alpha=0.05):
        return self.end(-1, alpha), self.end(1, alpha)

    def pvalue(self, null=0.0):
        """The α at which an end of the interval reaches the null, found by search."""
        side = 1 if null > self.estimate else -1

        def beyond(log_alpha):
            return side * (self.end(side, np.exp(log_alpha)) - null)

        if beyond(0) >= 0:
            return 1.0
        if beyond(-200) < 0:
            return 0.0
        return np.exp(optimize.brentq(beyond, -200, 0))
