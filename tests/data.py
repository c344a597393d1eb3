"""Data and noises that several test files use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

REFERENCE = Path(__file__).parents[2] / "shared" / "data"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="the outside reference data are absent")

METHODS = ["catoni", "mom", "geomed", "rgd", "bjl", "ols", "lad", "huber"]
MEAN_METHODS = METHODS[:6]
UNSPLIT_METHODS = [method for method in METHODS if method not in ("mom", "geomed")]
RAND_FORMULA = "meddol ~ C(coins) + xage + female + disea + physlm + linc"


def summary_without_rows(res):
    """The summary as a saved file gives it back: without the notes that name rows, or a second method's answer."""
    summary = res.summary()
    notes = [note for note in summary.notes if note not in res._record.row_notes and not note.startswith("An adaptive")]
    return summary.facts, [line[:7] for line in summary.body], notes


def eight_rows():
    return pd.DataFrame({"x": np.arange(1, 9), "y": [3, 4, 8, 9, 10, 14, 15, 40], "g": list("aabbccdd")})


def with_gap():
    return eight_rows().assign(x=[1, 2, np.nan, 4, 5, 6, 7, 8])


def lognormal(rng, size, sigma=1.75):
    return rng.lognormal(0, sigma, size) - np.exp(sigma**2 / 2)


def design(rng, n, d):
    return np.column_stack([np.ones(n), rng.normal(size=(n, d - 1))])


def mixed(n=600, seed=0):
    """Two numbers, two factors, weights, clusters, and a response for each family."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 5, n)})
    df["g"], df["h"] = rng.choice(list("abc"), n), rng.choice(["u", "v"], n)
    df["w"], df["f"], df["id"] = rng.uniform(0.5, 3, n), rng.integers(1, 4, n), rng.integers(0, 40, n)
    signal = 0.6 * df.x + 0.2 * df.z - 0.5 * (df.g == "b")
    df["y"] = 1 + 3 * signal + lognormal(rng, n, 1.2)
    df["cost"] = np.exp(signal) * rng.lognormal(0, 1, n) * (rng.random(n) < 0.7)
    df["yes"] = (signal + rng.logistic(size=n) > 0.5).astype(int)
    utilities = np.outer(signal, [0, 1, -0.7]) + rng.gumbel(size=(n, 3))
    df["kind"] = np.array(["low", "mid", "top"])[utilities.argmax(axis=1)]
    return df


RESPONSES = {"gaussian": "y", "poisson": "cost", "binomial": "yes", "multinomial": "kind"}


def stratified():
    """Eight strata with two or three units each. One unit lacks `gappy`, and another has `some_w` of 0."""
    df, rng = mixed(), np.random.default_rng(1)
    df["stratum"] = rng.integers(0, 8, len(df))
    df["psu"] = rng.integers(0, 2 + df.stratum % 2)
    df["y"] += df.stratum
    df["gappy"] = df.x.mask((df.stratum == 0) & (df.psu == 0))
    df["some_w"] = df.w.mask((df.stratum == 1) & (df.psu == 0), 0)
    return df
