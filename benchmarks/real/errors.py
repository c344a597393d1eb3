"""The error of the fitted means and of their total, in samples of 500 rows."""

import numpy as np
import pandas as pd

import robustlm
from benchmarks.common import show, with_geometric_mean
from benchmarks.peers import evaluate
from benchmarks.sets import population, samples


def errors(title, sets, draws):
    ratios = {0.5: {}, 0.99: {}}
    for key, formula in sets.items():
        X, y = population(key, formula)
        found, _ = evaluate(samples(X, y, draws), np.linalg.lstsq(X, y, rcond=None)[0], X.T @ X / len(y))
        for level, table in ratios.items():
            quantiles = pd.DataFrame(found).quantile(level)
            table[key[1]] = quantiles.drop("catoni") / quantiles["catoni"]
    for level, table in ratios.items():
        frame = with_geometric_mean(pd.DataFrame(table).T.rename_axis("data"))
        show(f"{title}: each peer's error over the default's, at the {level:.0%} quantile", frame)


def totals(title, sets, draws):
    """The bias is taken against each sample's own plain fit, which leaves far less simulation noise."""
    table = {}
    for key, formula in sets.items():
        X, y = population(key, formula)
        fits = [
            (robustlm.fit_matrix(*rows).params, np.linalg.lstsq(*rows, rcond=None)[0]) for rows in samples(X, y, draws)
        ]
        ours, plain = (np.array(fits) @ X.mean(axis=0) / y.mean() - 1).T
        table[key[1]] = {"bias (%)": 100 * np.mean(ours - plain), "squared error / OLS": ours @ ours / (plain @ plain)}
    frame = pd.DataFrame(table).T.rename_axis("data")
    frame.loc["mean"] = frame.mean()
    show(f"{title}: the population's total", frame)
