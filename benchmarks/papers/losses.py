"""Robust gradients against a robust objective, as the dimension grows."""

import time

import numpy as np
import pandas as pd
from tqdm import tqdm

import robustlm
from benchmarks.adaptive import adaptive
from benchmarks.common import lognormal, show, verdict

N = 500


def trial(rng, d):
    X, y = rng.normal(size=(N, d)), lognormal(rng, N)
    row = {}
    for name, method in {
        "rgd": robustlm.RobustDescent(step=0.1, max_iter=30, variance_multiple=d**-0.5),
        "bjl": "bjl",
    }.items():
        start = time.perf_counter()
        w = robustlm.fit_matrix(X, y, method=method, delta=0.005).params
        row |= {f"{name} risk": w @ w / 2, f"{name} ms": 1000 * (time.perf_counter() - start)}
    w = adaptive(X, y, delta=0.005)[0].params
    return row | {"adaptive risk": w @ w / 2}


def run(args):
    rng, rows = np.random.default_rng(0), {}
    for d in tqdm([2, 4, 8, 16, 32, 64], disable=None):
        trials = pd.DataFrame([trial(rng, d) for _ in range(2 if args.quick else 250)])
        rows[d] = pd.concat([trials.filter(like="risk").mean(), trials.filter(like="ms").median()])
    frame = pd.DataFrame(rows).T.rename_axis("d")
    show("2. Mean excess risk and median time", frame)
    verdict("rgd has the lower risk at every d", (frame["rgd risk"] < frame["bjl risk"]).all())
    verdict("rgd is the faster at every d", (frame["rgd ms"] < frame["bjl ms"]).all())
