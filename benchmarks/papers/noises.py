"""Regression under four noise families at 15 levels."""

import itertools

import numpy as np
import pandas as pd
from scipy import optimize, stats
from tqdm import tqdm

import robustlm
from benchmarks.adaptive import adaptive
from benchmarks.common import show, verdict

N, D, TEST_ROWS = 30, 5, 1000
METHODS = {
    "ols": {"method": "ols"},
    "lad": {"method": "lad"},
    "geomed": {"method": robustlm.GeometricMedian(max(2, N // (2 * D)), "euclidean")},
    "mom": {"method": "mom"},
    "rgd": {"method": robustlm.RobustDescent(step=0.01, budget=40 * N), "delta": 0.005},
    "catoni": {},
}


def with_sd(family, low, high, sd):
    return family(optimize.brentq(lambda shape: family(shape).std() - sd, low, high))


FAMILIES = {
    "log-logistic": lambda sd: with_sd(stats.fisk, 2.0001, 50, sd),
    "lognormal": lambda sd: with_sd(stats.lognorm, 0.01, 3, sd),
    "normal": lambda sd: stats.norm(0, sd),
    "triangular": lambda sd: stats.triang(0.5, scale=sd * 24**0.5),
}


def trial(rng, noise):
    """Each method's test RMSE less that of the true coefficients."""
    k = rng.integers(500, size=D)
    truth = np.pi / 4 + (-1.0) ** k * k * np.pi / 8
    X, errors = rng.normal(size=(N + TEST_ROWS, D)), noise.rvs(N + TEST_ROWS, random_state=rng) - noise.mean()
    y = X @ truth + errors
    fits = {name: robustlm.fit_matrix(X[:N], y[:N], **options).params.to_numpy() for name, options in METHODS.items()}
    fits["adaptive"] = adaptive(X[:N], y[:N])[0].params.to_numpy()
    return {
        name: np.sqrt(np.mean((y[N:] - X[N:] @ w) ** 2)) - np.sqrt(np.mean(errors[N:] ** 2)) for name, w in fits.items()
    }


def run(args):
    rng, rows = np.random.default_rng(0), {}
    for name, sd in tqdm(
        list(itertools.product(FAMILIES, np.linspace(0.3, 20, 2 if args.quick else 15))), disable=None
    ):
        noise = FAMILIES[name](sd)
        rows[name, sd] = pd.DataFrame([trial(rng, noise) for _ in range(2 if args.quick else 250)]).mean()
    frame = pd.DataFrame(rows).T.groupby(level=0).mean().rename_axis("noise")
    show("3. Excess test RMSE, averaged over the levels", frame)
    light, heavy = frame.loc[["normal", "triangular"]], frame.loc[["log-logistic", "lognormal"]]
    verdict("rgd is within 5% of least squares on light tails", (light.rgd < 1.05 * light.ols).all())
    verdict("rgd beats least squares on heavy tails", (heavy.rgd < heavy.ols).all())
    verdict("rgd beats geomed and mom on every family", (frame.rgd < frame[["geomed", "mom"]].min(axis=1)).all())
    verdict("rgd matches LAD on heavy tails, to 5%", (heavy.rgd < 1.05 * heavy.lad).all())
