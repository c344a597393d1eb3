"""The counts and cut-offs that the manual gives for blocks, folds, runs and penalties, each worked out afresh."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.fitting import tuning
from tests import reference
from tests.data import design, lognormal


@pytest.mark.parametrize(("times", "runs"), [(32, 3 + 4), (243, 3 + 9), (1024, 3 + 16)])
def test_a_series_has_the_bounds_of_its_runs_as_clusters(times, runs):
    rng, t = np.random.default_rng(0), np.arange(times)
    X, y = design(rng, times, 2), lognormal(rng, times, 1)
    serial, clustered = robustlm.fit_matrix(X, y, serial=t), robustlm.fit_matrix(X, y, cluster=t * runs // times)
    assert_allclose(serial.conf_int(), clustered.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("spare", [9, 10])
def test_rows_of_trials_are_the_units_from_ten_beyond_the_coefficients(spare):
    rng, n = np.random.default_rng(0), spare + 2
    rows = pd.DataFrame({"x": rng.normal(size=n), "won": rng.integers(1, 20, n)}).eval("lost = 20 - won")
    trials = rows.loc[rows.index.repeat(20)].reset_index()
    trials["y"] = 1 * (trials.index % 20 < trials.won)
    expected = robustlm.fit("y ~ x", trials, family="binomial", cluster="index" if spare == 10 else None)
    assert_allclose(robustlm.fit("cbind(won, lost) ~ x", rows, family="binomial").bse, expected.bse, rtol=1e-5)


@pytest.mark.parametrize(("step", "power"), [(17, 0.5), (18, 1)])
def test_counts_spread_like_the_root_of_the_mean_below_a_dispersion_of_three(step, power):
    """The counts are 100 ± step and 400 ± 2 step, so the dispersion is 2.89 or 3.24."""
    x, signs = np.repeat([0, 1], 200), np.tile([-1, 1], 200)
    res = robustlm.fit("y ~ x", {"x": x, "y": 100 * 4**x + signs * step * 2**x}, family="poisson")
    frame = res.get_prediction({"x": [0, 1]}).summary_frame()
    low, high = frame.obs_ci_upper - frame.obs_ci_lower
    assert high / low == pytest.approx(4**power, rel=0.02)


@pytest.mark.parametrize(("events", "n", "rare"), [(20, 500, True), (21, 500, False), (10, 31, True), (10, 30, False)])
def test_events_are_shared_if_under_three_to_a_block_and_under_a_third_of_the_rows(events, n, rare):
    y = np.append(np.linspace(9, 11, events), np.zeros(n - events))
    weights = robustlm.fit("y ~ 1", {"y": y}, method=robustlm.MedianOfMeans(blocks=7)).weights[:events]
    # An event that is dealt whole is in the chosen block or out of it.
    assert set(np.ceil(weights)) == ({1} if rare else {0, 1})


def test_a_penalised_block_needs_ten_rows():
    rng = np.random.default_rng(0)
    X, y = design(rng, 30, 12), rng.normal(size=30)
    assert robustlm.fit_matrix(X, y, method="mom", ridge=1).weights.sum() == 10
    with pytest.raises(robustlm.RobustlmError, match="29 rows are too few for 3 blocks"):
        robustlm.fit_matrix(X[:29], y[:29], method="mom", ridge=1)


def test_a_fifth_of_each_block_is_held_out_of_its_fit():
    y = np.random.default_rng(0).normal(size=30)
    res = robustlm.fit("y ~ 1", {"y": y}, method=robustlm.MedianOfMeans(blocks=3, distance="held-out"))
    block = y[res.weights == 1]
    assert len(block) == 10
    assert min(abs(np.mean(fitted) - res.params["Intercept"]) for fitted in combinations(block, 8)) < 1e-10


@pytest.mark.parametrize(
    ("n", "columns", "diagonal"), [(40, 20, False), (40, 21, True), (610, 300, False), (610, 301, True)]
)
def test_a_penalised_cap_takes_its_leverage_from_a_light_ridge_or_only_the_diagonal(n, columns, diagonal):
    """The light ridge shows in two columns that nearly agree. The penalty is so strong that only the mean is fitted."""
    rng = np.random.default_rng(0)
    X, y = design(rng, n, columns), lognormal(rng, n)
    X[:, 1] = X[:, 2] + X[:, 1] / 20
    Z = (X[:, 1:] - X[:, 1:].mean(axis=0)) / X[:, 1:].std(axis=0)
    gram = n * np.eye(columns - 1) if diagonal else Z.T @ Z + 0.001 * n * np.eye(columns - 1)
    lengths = np.sqrt(1 / n + (Z * np.linalg.solve(gram, Z.T).T).sum(axis=1))
    kept, rows = np.ones(n), reference.rows_to_cap(y, np.ones(n), columns, 0.05)
    for _ in range(50):
        scores = (y - np.average(y, weights=kept)) * lengths
        kept = reference.kept(scores / (reference.THRESHOLD * reference.level(scores, rows)))
    assert_allclose(robustlm.fit_matrix(X, y, ridge=1e9).weights, kept, atol=1e-4)


def test_cross_validation_needs_a_cluster_for_each_of_five_folds():
    rng = np.random.default_rng(0)
    X = design(rng, 60, 2)
    y = X[:, 1] + rng.normal(size=60) / 10
    res = robustlm.fit_matrix(X, y, method="ols", ridge="cv", cluster=np.arange(60) % 5)
    assert_allclose(res.params, [0, 1], atol=0.05)
    with pytest.raises(robustlm.RobustlmError, match="4 clusters are too few"):
        robustlm.fit_matrix(X, y, method="ols", ridge="cv", cluster=np.arange(60) % 4)


@pytest.mark.parametrize(("failures", "chosen"), [(5, 6), (6, 0)])
def test_the_search_for_a_ridge_ends_after_six_strengths_that_are_clearly_worse(failures, chosen, monkeypatch):
    """The held-out losses are scripted, with a second and deeper dip. The ridges fall from 1,000, three to a decade."""
    losses = iter([1.0, *[2.0] * failures, 0.5, *[2.0] * 25])
    monkeypatch.setattr(tuning, "robust_mean", lambda *_: next(losses))
    rng = np.random.default_rng(0)
    res = robustlm.fit_matrix(design(rng, 30, 2), rng.normal(size=30), method="ols", ridge="cv")
    assert res.ridge == pytest.approx(10 ** (3 - chosen / 3))


@pytest.mark.parametrize(("signal", "ridge"), [(0.6455, 1), (0.655, 10 ** (-1 / 3))])
def test_the_recorded_signal_at_which_a_named_ridge_weakens(signal, ridge):
    """No formula says how hard the held-out losses should be capped. This records today's choice, which that moves."""
    rng, g = np.random.default_rng(0), np.arange(100) % 10
    data = {"g": g.astype(str), "y": signal * rng.normal(size=10)[g] + rng.lognormal(0, 1, 100)}
    assert robustlm.fit("y ~ g", data, method="ols", ridge={"g": "cv"}).ridge["g"] == pytest.approx(ridge)
