"""How the 1 − δ quantile of the excess loss grows as δ falls."""

import numpy as np
import pandas as pd
from tqdm import trange

import robustlm
from benchmarks.adaptive import adaptive
from benchmarks.common import show, verdict

N, D, DELTAS = 1000, 3, np.array([0.1, 0.03, 0.01, 0.003, 0.001])


def run(args):
    rng, losses = np.random.default_rng(0), []
    for _ in trange(5 if args.quick else 20_000, disable=None):
        X, y = rng.normal(size=(N, D)), rng.standard_t(2.1, N)
        fits = [robustlm.fit_matrix(X, y, method="mom", delta=delta).params for delta in DELTAS]
        losses.append([w @ w for w in (np.linalg.lstsq(X, y, rcond=None)[0], adaptive(X, y)[0].params, *fits)])
    plain, learned, *blocks = np.transpose(losses)
    frame = pd.DataFrame(
        {"ols": np.quantile(plain, 1 - DELTAS), "mom": list(map(np.quantile, blocks, 1 - DELTAS, strict=True))},
        pd.Index(DELTAS, name="δ"),
    )
    frame["mom / ln(1/δ)"] = frame.mom / -np.log(DELTAS)
    frame["adaptive"] = np.quantile(learned, 1 - DELTAS)
    show("5. The 1 − δ quantile of the excess loss, t(2.1) noise", frame)
    power = np.polyfit(-np.log(DELTAS), np.log(frame.ols), 1)[0]
    verdict("mom grows no faster than ln(1/δ), to within 25%", frame.iloc[-1, 2] <= 1.25 * frame.iloc[0, 2])
    verdict(f"Least squares grows like a power of 1/δ above one half (fitted: {power:.2f})", power > 0.5)
