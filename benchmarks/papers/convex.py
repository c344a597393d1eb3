"""Noisy convex minimisation: oracle, plain and robust descent, beside the adaptive fit."""

import numpy as np
import pandas as pd
from tqdm import trange

import robustlm
from benchmarks.adaptive import adaptive
from benchmarks.common import lognormal, show, verdict

N, D, STEP, STEPS = 500, 2, 0.1, 100
NOISES = {"Gaussian": lambda rng, n: rng.normal(0, 20, n), "lognormal": lognormal}


def trial(rng, noise):
    """Each descent's final excess risk. The optimum is 0."""
    X, y, start = rng.normal(size=(N, D)), noise(rng, N), rng.uniform(-5, 5, D)
    plain = start
    for _ in range(STEPS):
        plain = plain - STEP * X.T @ (X @ plain - y) / N
    robust = robustlm.descend(lambda w: (X @ w - y)[:, None] * X, start, step=STEP, max_iter=STEPS, delta=0.005).params
    ends = {"oracle": start * (1 - STEP) ** STEPS, "plain": plain, "robust": robust}
    return {name: w @ w / 2 for name, w in {**ends, "adaptive": adaptive(X, y, delta=0.005)[0].params}.items()}


def run(args):
    rng = np.random.default_rng(0)
    risks = {
        name: pd.DataFrame([trial(rng, noise) for _ in trange(3 if args.quick else 250, desc=name, disable=None)]).agg(
            ["mean", "var"]
        )
        for name, noise in NOISES.items()
    }
    show("1. Excess risk after 100 steps", pd.concat(risks, names=["noise", "over trials"]))
    ratios = {name: frame.robust / frame.plain for name, frame in risks.items()}
    verdict("Robust descent is within 10% of plain descent on Gaussian noise", ratios["Gaussian"]["mean"] < 1.1)
    verdict("It has a lower mean and variance of the risk on lognormal noise", (ratios["lognormal"] < 1).all())
