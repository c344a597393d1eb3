"""Slow, literal transcriptions of the algorithms. They share no code with the package."""

import math

import numpy as np
from scipy import integrate, optimize, stats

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
