"""Slow, literal transcriptions of the algorithms. They share no code with the package."""

import math

import numpy as np
from scipy import integrate, optimize, special, stats

ROOT2 = math.sqrt(2)


def psi(u):
    u = min(max(u, -ROOT2), ROOT2)
    return u - u**3 / 6


def smoothed(a, b):
    """E psi(a + bZ), by adaptive quadrature between the kinks."""
    if b == 0:
        return psi(a)
    low, high = (-ROOT2 - a) / b, (ROOT2 - a) / b
    ends = np.clip([low, high], -12, 12)
    middle = integrate.quad(lambda z: psi(a + b * z) * math.exp(-z * z / 2), *ends, epsabs=1e-14, epsrel=1e-12)[0]
    return psi(ROOT2) * (stats.norm.sf(high) - stats.norm.cdf(low)) + middle / math.sqrt(2 * math.pi)


def soft(a, delta):
    return smoothed(a, abs(a) / (2 * math.log(1 / delta)) ** 0.25)


def phi(t):
    return np.sign(t) * np.log(1 + np.abs(t) + t**2 / 2)


def self_tuned(lengths, cut):
    return optimize.brentq(lambda t: np.minimum(lengths**2 / t**2, 1).sum() - cut, 1e-12, 1e12, xtol=1e-15, maxiter=500)


def kept(lengths, scale, delta):
    return np.array([soft(value / scale, delta) / (value / scale) for value in lengths])


def default_fit(X, y, family="gaussian", delta=0.05):
    """The default method, where no event is rare and no covariate far. The first column is the constant."""
    (n, d), L = X.shape, math.log(1 / delta)
    mean = {"gaussian": lambda eta: eta, "poisson": np.exp, "binomial": special.expit}[family]
    root_leverage = np.sqrt(np.diag(X @ np.linalg.inv(X.T @ X) @ X.T))
    events = n - max(np.sum(y == value) for value in (0, y.min(), y.max()))
    cut = min(1 + 1.5 * min(d - 1, 9) + L, events / 4)

    def shares(r):
        level = self_tuned(root_leverage / 2 if family == "binomial" else np.abs(r) * root_leverage, cut)
        return kept(np.abs(r) * root_leverage, 1.5 * level, delta)

    def score(w):
        r = y - mean(X @ w)
        return X.T @ (shares(r) * r)

    w = optimize.root(score, optimize.root(lambda w: X.T @ (y - mean(X @ w)), np.zeros(d)).x, tol=1e-12).x
    if family == "binomial":
        return w
    r, cut = y - mean(X @ w), min(1 + L, events / 4)
    level = self_tuned(np.abs(r), cut)
    missing = np.maximum(kept(np.abs(r), 1.5 * 1.5 * level, delta), shares(r)) @ r
    if family == "poisson":
        return w + np.eye(d)[0] * math.log(1 + missing / mean(X @ w).sum())
    room = np.minimum(np.abs(r), 0.15 * level * math.sqrt(cut / n))
    return w + np.linalg.lstsq(X, missing * room / room.sum(), rcond=None)[0]


def robust_mean(x, v, delta):
    s = math.sqrt(len(x) * v / (2 * math.log(1 / delta)))
    return s * np.mean([soft(value / s, delta) for value in x])


def robust_descent(gradients, w, steps, delta, variance=None, project=lambda w: w):
    path = [w := project(w)]  # the algorithm starts inside the set
    for step in steps:
        G = gradients(w)
        bounds = np.mean(G**2, axis=0) / 2 if variance is None else [variance] * len(w)
        w = project(w - step * np.array([robust_mean(G[:, j], bounds[j], delta) for j in range(len(w))]))
        path.append(w)
    return np.array(path)


def hsu_sabato(fits, moments):
    k = len(fits)
    radii = [
        np.median([(fits[i] - fits[j]) @ moments[j] @ (fits[i] - fits[j]) for j in range(k) if j != i])
        for i in range(k)
    ]
    return fits[np.argmin(radii)]


def vardi_zhang(points, steps=20000):
    z = points.mean(axis=0)
    for _ in range(steps):
        distances = np.linalg.norm(points - z, axis=1)
        away = distances > 0
        target = (points[away] / distances[away, None]).sum(axis=0) / (1 / distances[away]).sum()
        force = np.linalg.norm(((points[away] - z) / distances[away, None]).sum(axis=0))
        stay = min(1, (~away).sum() / force) if force else 1
        z = (1 - stay) * target + stay * z
    return z


def brownlees(X, y):
    start = np.linalg.lstsq(X, y, rcond=None)[0]
    alpha = math.sqrt(2 / (len(y) * np.var((y - X @ start) ** 2 / 2)))

    def risk(w):
        losses = (y - X @ w) ** 2 / 2
        return optimize.brentq(lambda level: phi(alpha * (losses - level)).sum(), 0, losses.max(), xtol=1e-15)

    return optimize.minimize(risk, start, method="BFGS", jac="3-point", options={"gtol": 1e-9}).x


def estimated_bounds(X, y, coef, shares, contrast, alpha=0.05):
    n, d = X.shape
    inverse, r = np.linalg.inv(X.T @ X), y - X @ coef
    leverage, p = np.diag(X @ inverse @ X.T), X @ inverse @ contrast
    e, nu = r / (1 - leverage), np.sum(p**2) ** 2 / np.sum(p**4)
    z, t = stats.norm.isf(alpha / 2), stats.t.isf(alpha / 2, n - d)
    large = (p * e) ** 2 > np.sum(p**2) * np.sum((shares * e) ** 2 * leverage) / d / 32
    large &= stats.rankdata(-np.abs(p * e)) <= 16

    def reach(s):
        phi = s * p * e
        cuttable = (phi < 0) & large

        def excess(tau):
            return np.sum(np.where(cuttable, np.minimum(phi**2, tau**2), phi**2)) - (z * tau) ** 2

        k = np.where(
            cuttable, np.minimum(optimize.brentq(excess, 1e-9, 1e9, xtol=1e-15, maxiter=500) / np.abs(phi), 1), 1
        )
        v, eps = np.sum((k * phi) ** 2), e * np.minimum(k, 4 * shares)
        u = np.mean(eps**2) * np.sum(p**2)
        own, pooled = max(np.sum((k * phi) ** 3), 0) / v, max(s * np.sum(p**3) * np.mean(eps**3), 0) / u
        borrowed = 10 / (10 + nu) * max(1 - nu / 100, 0) * max(u - v, 0)
        return max(s * np.sum(k * p * r) + t * math.sqrt(v + borrowed) + (2 * z * z + 1) / 6 * (own + pooled), 0)

    return contrast @ coef - reach(-1), contrast @ coef + reach(1)
