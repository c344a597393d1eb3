"""Experiments of 2,000 rows on a real response: power and false positives at the 5% level."""

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

import robustlm
from benchmarks.common import show
from benchmarks.sets import population

ROWS = 2000
DETECTABLE = 2.1  # standard errors, at which a normal test has 55% power


def rejections(responses, treated, lift, draws):
    rng, arm = np.random.default_rng(0), np.arange(ROWS) < treated
    y = rng.choice(responses, (draws, ROWS)) * np.where(arm, 1 + lift, 1)
    X, capped = np.column_stack([np.ones(ROWS), arm]), np.minimum(y, np.quantile(y, 0.99, axis=1, keepdims=True))
    welch, winsorised = (ttest_ind(each[:, arm], each[:, ~arm], axis=1, equal_var=False).pvalue for each in (y, capped))
    ours = [robustlm.fit_matrix(X, each).conf_int().iloc[1].prod() > 0 for each in y]
    return {"ours": np.mean(ours), "Welch": np.mean(welch < 0.05), "winsorised": np.mean(winsorised < 0.05)}


def trials(title, sets, draws):
    responses = {key[1]: population(key, formula)[1] for key, formula in sets.items()}
    for arms, treated in (("equal arms", ROWS // 2), ("90/10", ROWS // 10)):
        table = {}
        for name, y in responses.items():
            lift = DETECTABLE * y.std() / y.mean() * np.sqrt(1 / treated + 1 / (ROWS - treated))
            table[name] = {
                f"{what}: {test}": 100 * rate
                for what, size in (("power", lift), ("false", 0))
                for test, rate in rejections(y, treated, size, draws).items()
            }
        frame = pd.DataFrame(table).T.rename_axis("data")
        frame.loc["mean"] = frame.mean()
        show(f"{title}: experiments with {arms} (%)", frame)
