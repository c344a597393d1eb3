"""Coverage, width and interval score of nominal 95% bounds, beside least squares with HC3."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

import robustlm
from benchmarks.common import show
from benchmarks.sets import population, samples

SIZES = (60, 250, 1000, 5000)


def measure(draws, truth, **options):
    """Gneiting and Raftery's interval score is the width, plus 2/α times any miss. Lower is better."""
    found = []
    for X, y in draws:
        try:
            comparison = robustlm.fit_matrix(X, y, **options).compare(["catoni", "ols"])
        except robustlm.FitError:  # a level with only zeros, under a log link
            continue
        found.append([res.conf_int().to_numpy().T for res in comparison.results.values()])
    lower, upper = np.transpose(found, (2, 1, 0, 3))
    misses = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    coverage, widths, scores = (
        100 * (misses == 0).mean(axis=1),
        upper - lower,
        (upper - lower + 40 * misses).mean(axis=1),
    )
    return {
        "coverage": coverage[0].mean(),
        "OLS's": coverage[1].mean(),
        "under 90 (%)": 100 * (coverage[0] < 90).mean(),
        "OLS's under 90": 100 * (coverage[1] < 90).mean(),
        "width": gmean(widths[0] / widths[1], axis=None),
        "score": gmean(scores[0] / scores[1]),
    }


def overall(frame):
    return {**frame.mean(), **{name: gmean(frame[name]) for name in ("width", "score")}}


def _show(title, table):
    frame = pd.DataFrame(table).T.rename_axis("data")
    frame.loc["mean"] = overall(frame)
    show(title, frame)


def bounds(title, sets, draws):
    populations = {key[1]: population(key, formula) for key, formula in sets.items()}
    for size in SIZES:
        count = max(draws // (4 if size > 1000 else 2), 3)
        table = {
            name: measure(samples(X, y, count, size), np.linalg.lstsq(X, y, rcond=None)[0])
            for name, (X, y) in populations.items()
        }
        _show(f"{title}: bounds at {size:,} rows", table)


def log_link(title, sets, draws):
    table = {}
    for key, formula in sets.items():
        X, y = population(key, formula)
        if y.min() >= 0:
            truth = robustlm.fit_matrix(X, y, family="poisson", method="ols").params.to_numpy()
            table[key[1]] = measure(samples(X, y, max(draws // 4, 3), 600), truth, family="poisson")
    _show(f"{title}: bounds under the log link at 600 rows, beside Poisson's sandwich", table)


def gaussian(draws):
    rng = np.random.default_rng(0)

    def regressions(n):
        for _ in range(draws):
            yield np.column_stack([np.ones(n), rng.normal(size=(n, 3)), rng.random(n) < 0.3]), rng.normal(size=n)

    show(
        "Bounds on Gaussian noise",
        pd.DataFrame({n: measure(regressions(n), 0) for n in SIZES[:3]}).T.rename_axis("rows"),
    )
