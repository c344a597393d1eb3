"""The bounds must cost no power, and one giant must not ruin them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import robustlm
from tests.data import RESPONSES, design, mixed


def width(res, term):
    return np.diff(res.conf_int().loc[term]).item()


def test_on_gaussian_noise_the_width_is_that_of_least_squares():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(100):
        X, y = design(rng, 250, 4), rng.normal(size=250)
        ratios.append(
            np.diff(robustlm.fit_matrix(X, y).conf_int()) / np.diff(sm.OLS(y, X).fit(cov_type="HC3").conf_int())
        )
    assert 1 < stats.gmean(ratios, axis=None) <= 1.03


def rejections(costs, treated, lift, draws):
    rng, arm, found = np.random.default_rng(0), np.arange(2000) < treated, []
    for _ in range(draws):
        y = rng.choice(costs, 2000) * np.where(arm, 1 + lift, 1)
        ours = robustlm.fit_matrix(np.column_stack([np.ones(2000), arm]), y).conf_int().iloc[1].prod() > 0
        error = np.hypot(y[arm].std(ddof=1) / treated**0.5, y[~arm].std(ddof=1) / (2000 - treated) ** 0.5)
        found.append([ours, abs(y[arm].mean() - y[~arm].mean()) > 1.96 * error])
    return np.mean(found, axis=0)


def test_an_experiment_has_welchs_power_and_fewer_false_positives(randhie):
    costs = randhie.drugdol.to_numpy()
    ours, welch = rejections(costs, 1000, 0.25, 1000)
    assert 0.3 < welch < ours + 0.02
    ours, welch = rejections(costs, 200, 0.0, 1000)
    assert ours <= 0.05 < welch


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "id"}])
def test_a_growing_giant_lowers_no_lower_bound_and_spares_other_groups(family, options):
    df = mixed(3000).assign(cost=lambda df: df.cost + df.z)
    row = df.index == df.index[df.g == "b"][0]
    clean, large, absurd = (
        robustlm.fit("cost ~ g", df.assign(cost=df.cost.mask(row, size * 4)), family=family, **options)
        for size in (1, 1e4, 1e12)
    )
    assert absurd.conf_int().loc["g[T.b]", 0] >= large.conf_int().loc["g[T.b]", 0] - 1e-3 * clean.bse["g[T.b]"]
    assert absurd.conf_int().loc["g[T.b]", 0] >= clean.conf_int().loc["g[T.b]", 0] - clean.bse["g[T.b]"]
    assert width(absurd, "g[T.c]") <= 2 * width(clean, "g[T.c]")


@given(st.integers(0, 10_000), st.sampled_from(["gaussian", "poisson"]), st.sampled_from([20, 200]))
def test_intervals_widen_as_alpha_falls(seed, family, n):
    res = robustlm.fit(f"I({RESPONSES[family]} + z) ~ z + h", mixed(n, seed), family=family)
    lower, upper = np.array([res.conf_int(alpha) for alpha in (0.5, 0.2, 0.05, 0.01, 1e-4)]).T
    assert (np.diff(lower) <= 0).all()
    assert (np.diff(upper) >= 0).all()


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}, {"balance": True}, {"method": "adaptive"}])
@pytest.mark.filterwarnings("ignore::robustlm.RobustlmWarning")
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_under_a_log_link_bounds_follow_a_columns_unit(options, unit):
    df = mixed()
    res, again = (
        robustlm.fit("cost ~ x + g", rows, family="tweedie", **options) for rows in (df, df.assign(x=df.x / unit))
    )
    assert_allclose(again.conf_int().loc["x"] / unit, res.conf_int().loc["x"], rtol=1e-5)
    assert again.wald_test("3 * x = 0").pvalue == pytest.approx(res.pvalues["x"], rel=1e-3)
    assert_allclose(again.effect("x", scale="ratio")["p.value"], res.effect("x", scale="ratio")["p.value"], rtol=1e-3)


def test_the_standard_error_is_the_spread_that_resampling_shows(randhie):
    rng, df = np.random.default_rng(0), randhie[["meddol", "xage", "female", "physlm"]].assign(one=1)
    X, y = df.drop(columns="meddol").to_numpy(), df.meddol.to_numpy()
    fits = [robustlm.fit_matrix(X[rows], y[rows]) for rows in rng.integers(len(y), size=(400, 2000))]
    errors = np.sqrt(np.mean(np.square([res.bse for res in fits]), axis=0))
    assert_allclose(errors, np.std([res.params for res in fits], axis=0), rtol=0.15)


def test_each_threshold_has_its_own_standard_error(randhie):
    hard, none = (robustlm.fit("meddol ~ female", randhie, method=robustlm.Catoni(t)).bse for t in (0.2, 1e6))
    assert_allclose(none, smf.ols("meddol ~ female", randhie).fit(cov_type="HC3").bse, rtol=1e-6)
    assert (hard < 0.85 * none).all()


def test_two_of_a_thousand_against_all_but_two():
    df = pd.DataFrame({"arm": [0, 0, 1, 1], "yes": [1, 0, 1, 0], "n": [2, 998, 998, 2]})
    likelihood = smf.glm("yes ~ arm", df, family=sm.families.Binomial(), freq_weights=df.n).fit()
    res = robustlm.fit("yes ~ arm", df, family="binomial", freq_weights="n")
    assert_allclose(res.conf_int(), likelihood.conf_int(), rtol=0.02)
    assert res.pvalues["arm"] < 1e-20


def test_proportions_with_counts_are_trials():
    df = pd.DataFrame({"p": [0.10, 0.11, 0.12, 0.12], "arm": [0, 0, 1, 1], "n": 100})
    likelihood = smf.glm("p ~ arm", df, family=sm.families.Binomial(), freq_weights=df.n).fit()
    for method in ("catoni", "ols"):
        res = robustlm.fit("p ~ arm", df, family="binomial", freq_weights="n", method=method)
        assert res.pvalues["arm"] == pytest.approx(likelihood.pvalues["arm"], abs=0.01)


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial"])
def test_the_excess_risk_bound_holds_for_the_linear_predictor(family):
    rng, truth, held = np.random.default_rng(0), np.array([-2, 0.5, -0.3]), []
    for _ in range(200):
        X = design(rng, 500, 3)
        eta = X @ truth
        y = eta + rng.logistic(size=500) > 0 if family == "binomial" else np.exp(eta) * rng.lognormal(-0.5, 1, 500)
        res = robustlm.fit_matrix(X, y, family=family)
        held.append(np.mean((X @ res.params - eta) ** 2) / res.excess_risk_bound)
    assert 0.2 < np.quantile(held, 0.95) <= 1


@pytest.mark.parametrize(("n", "alphas"), [(20, (0.05, 0.001)), (5000, (1e-3, 1e-6))])
def test_a_new_observations_interval_widens_past_what_the_rows_can_tell(n, alphas):
    prediction = robustlm.fit("y ~ x", mixed(n)).get_prediction({"x": [0.0]})
    usual, rare = (np.diff(prediction.conf_int(obs=True, alpha=alpha)).item() for alpha in alphas)
    assert rare > 2 * usual
