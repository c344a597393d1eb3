import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from robustlm.numerics import iteration, rows
from tests.data import RAND_FORMULA, design, lognormal, mixed


def mean_of(values, **options):
    return robustlm.fit("y ~ 1", {"y": values}, **options).params["Intercept"]


@given(st.integers(0, 10_000), st.sampled_from([15, 40, 300]), st.floats(1e-6, 1e6), st.floats(-1e4, 1e4))
def test_fitted_values_are_equivariant(seed, n, unit, shift):
    df = mixed(n, seed)
    fitted = robustlm.fit("y ~ x + C(h)", df).fittedvalues
    changed = df.assign(y=df.y * unit, x=(df.x + shift) / unit).sample(frac=1, random_state=seed)
    again = robustlm.fit("y ~ C(h, Sum) + x", changed).fittedvalues.sort_index() / unit
    assert_allclose(again, fitted, atol=1e-6 * np.abs(fitted).max())


def squared_errors(noise, draws=1000):
    rng, errors = np.random.default_rng(0), []
    for _ in range(draws):
        X, y = design(rng, 500, 5), noise(rng, 500)
        errors.append(
            [np.sum(robustlm.fit_matrix(X, y).params ** 2), np.sum(np.linalg.lstsq(X, y, rcond=None)[0] ** 2)]
        )
    return np.transpose(errors)


def test_as_good_as_least_squares_on_gaussian_noise():
    ours, plain = squared_errors(lambda rng, n: rng.normal(size=n))
    assert ours.mean() <= 1.03 * plain.mean()


def test_a_far_lighter_error_tail_on_lognormal_noise():
    ours, plain = np.quantile(squared_errors(lognormal, 3000), 0.99, axis=1)
    assert plain >= 3 * ours


def test_the_log_link_beats_plain_poisson_on_zero_heavy_costs():
    rng, errors = np.random.default_rng(0), []
    truth = np.array([1, 0.3, -0.3, 0.2, 0])
    for _ in range(1000):
        X = design(rng, 500, 5)
        y = np.exp(X @ truth) * (rng.random(500) < 0.2) / 0.2 * rng.lognormal(-(1.75**2) / 2, 1.75, 500)
        errors.append(
            [
                np.sum((robustlm.fit_matrix(X, y, family="poisson", method=m).params - truth) ** 2)
                for m in ("catoni", "ols")
            ]
        )
    ours, plain = np.quantile(errors, 0.99, axis=0)
    assert plain >= 1.5 * ours


def test_it_estimates_the_mean_of_skewed_data():
    assert mean_of([1, 2, 3, 4, 40] * 200) == pytest.approx(10, rel=0.01)
    assert mean_of([0] * 998 + [500, 1500]) == pytest.approx(2, rel=0.05)
    arms = {"y": [0] * 8 + [10, 30] + [0] * 7 + [20, 40, 60], "arm": [0] * 10 + [1] * 10}
    assert 6 <= robustlm.fit("y ~ arm", arms).params["arm"] <= 10


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rare_events_far_above_all_others_are_capped_but_stay_inside_the_bounds(family):
    y = np.concatenate([np.zeros(497), [300, 500, 800], np.random.default_rng(0).gamma(5, 1, 500)])
    res = robustlm.fit("y ~ arm", {"y": y, "arm": np.repeat(["a", "b"], 500)}, family=family)
    arm = res.average(by="arm").loc["a"]
    assert arm["mean"] < 3.2 < arm.mean_ci_upper


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rare_events_of_the_usual_size_are_not_outliers(family):
    y = np.concatenate([np.zeros(497), [3, 5, 8], np.random.default_rng(0).gamma(5, 1, 500)])
    res = robustlm.fit("y ~ arm", {"y": y, "arm": np.repeat(["a", "b"], 500)}, family=family)
    assert res.fittedvalues[0] == pytest.approx(0.032, rel=0.02)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_one_giant_among_zeros_and_claims(family):
    y = np.concatenate([np.zeros(900), np.random.default_rng(0).normal(10, 1, 100), [1e12]])
    assert 0.8 <= robustlm.fit("y ~ 1", {"y": y}, family=family).fittedvalues[0] <= 1.5


def test_one_giant_is_resisted_and_named():
    y = pd.Series(np.append(np.random.default_rng(0).normal(size=500), 1e12), index=[*range(500), "claim-7"])
    res = robustlm.fit("y ~ 1", {"y": y})
    assert abs(res.params["Intercept"]) < 0.3
    assert "Row 'claim-7' dominates" in str(res.summary())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("giant", [1e6, 1e12])
@pytest.mark.parametrize("row", [0, 5, 11])
def test_one_giant_in_a_regression(family, n, giant, row):
    df = mixed(n)
    df.loc[:3, "g"] = "0"  # a thin reference level
    clean = robustlm.fit("cost ~ x + g", df.assign(cost=df.cost + df.z), family=family)
    spoiled = robustlm.fit("cost ~ x + g", df.assign(cost=(df.cost + df.z).mask(df.index == row, giant)), family=family)
    assert abs(spoiled.params["x"] - clean.params["x"]) < 3 * clean.bse["x"]


def test_the_rand_totals(randhie):
    errors = robustlm.fit(RAND_FORMULA, randhie).compare().metrics["total_error"]
    assert abs(errors["catoni"]) < 0.03
    assert errors["lad"] < -0.6
    assert errors["huber"] < -0.6


@pytest.mark.parametrize("kind", ["plain", "weighted", "small group", "skewed column", "giant"])
def test_a_large_sample_stops_within_a_thousandth_of_an_error_of_the_root(kind, monkeypatch):
    rng, n = np.random.default_rng(0), 200_000
    X, y = design(rng, n, 3), lognormal(rng, n)
    if kind == "small group":
        X[:, 1], y[0] = np.arange(n) < 30, 3000
    elif kind == "skewed column":
        X[:, 1] = np.exp(X[:, 1])
        y *= X[:, 1]
    elif kind == "giant":
        y[0] = 1e9
    options = {"weights": rng.lognormal(size=n)} if kind == "weighted" else {}
    res = robustlm.fit_matrix(X, y, **options)
    monkeypatch.setattr(iteration, "TOLERANCE", 1e-13)
    root = robustlm.fit_matrix(X, y, **options)
    assert (np.abs(res.params - root.params) < 1e-3 * root.bse).all()
    assert res.n_iter == 2 or kind != "plain"


@pytest.mark.parametrize("options", [{"cluster": "id"}, {"serial": "id"}, {"method": "rgd"}])
@pytest.mark.parametrize("start", [0, 860], ids=["first chunk", "last chunk"])
def test_rare_events_in_one_chunk_alone_count_as_in_one_table(options, start, monkeypatch):
    rng, n = np.random.default_rng(0), 900
    df = pd.DataFrame({"y": rng.lognormal(size=n) * (rng.random(n) < 0.5), "arm": 0, "id": np.arange(n) // 3})
    df.loc[start : start + 39, ["y", "arm"]] = 0, 1
    df.loc[[start, start + 10, start + 20], "y"] = 9
    whole = robustlm.fit("y ~ arm", df, **options)
    monkeypatch.setattr(rows, "CHUNK_ROWS", 300)
    split = robustlm.fit("y ~ arm", df, **options)
    assert_allclose([split.params, split.bse], [whole.params, whole.bse], rtol=1e-6)
