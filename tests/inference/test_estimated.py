import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from tests.data import METHODS, RESPONSES, design, lognormal, mixed


@pytest.mark.parametrize("options", [{}, {"method": "mom"}, {"method": "ols"}, {"cluster": "id"}, {"noise_sd": 4}])
def test_the_p_value_is_where_the_interval_reaches_zero(options):
    res = robustlm.fit("y ~ x + z + g + h", mixed(300), **options)
    informative = res.pvalues[res.pvalues < 0.95]
    assert len(informative) >= 2
    for term, p in informative.items():
        assert res.conf_int(p * 1.001).loc[term].prod() > 0
        assert res.conf_int(p * 0.999).loc[term].prod() <= 0


@pytest.mark.parametrize("giant", [1e6, 1e9, 1e12])
def test_beside_a_giant_the_p_value_is_still_where_an_end_crosses_zero(giant):
    rng = np.random.default_rng(0)
    for _ in range(40):
        X, y = design(rng, 40, 4), np.append(giant, lognormal(rng, 39))
        res = robustlm.fit_matrix(X, y)
        for term, p in res.pvalues[res.pvalues < 0.95].items():
            assert res.conf_int(p * (1 + 1e-6)).loc[term].prod() > 0 >= res.conf_int(p * (1 - 1e-6)).loc[term].prod()


@pytest.mark.parametrize("clusters", [8, 200])
def test_cluster_errors_are_leave_one_out_changes(clusters):
    """With so high a threshold nothing is trimmed, so the changes are those of least squares."""
    rng = np.random.default_rng(0)
    X, labels = design(rng, 700, 4), rng.integers(0, clusters, 700)
    y = rng.normal(size=700) + 3 * rng.normal(size=clusters)[labels]
    res = robustlm.fit_matrix(X, y, cluster=labels, method=robustlm.Catoni(threshold=1e6))
    changes = [np.linalg.lstsq(X[labels != g], y[labels != g], rcond=None)[0] - res.params for g in np.unique(labels)]
    assert_allclose(res._record.fit.rule.covariance.of(np.eye(4)), np.transpose(changes) @ changes, rtol=1e-7)


@pytest.mark.parametrize("family", RESPONSES)
def test_clusters_of_one_row_give_the_unclustered_errors(family):
    df, formula = mixed(200), f"{RESPONSES[family]} ~ x + g"
    plain, clustered = (
        robustlm.fit(formula, df, family=family),
        robustlm.fit(formula, df, family=family, cluster=np.arange(200)),
    )
    assert_allclose(clustered.params, plain.params)
    assert_allclose(clustered.bse, plain.bse, rtol=1e-7)


def test_cluster_bounds_cover_with_twenty_unequal_clusters():
    rng, covered = np.random.default_rng(0), []
    labels = np.repeat(np.arange(20), np.geomspace(5, 200, 20).astype(int))
    for _ in range(600):
        X = np.column_stack(
            [design(rng, len(labels), 2), rng.permutation(20)[labels] < 10, rng.normal(size=20)[labels]]
        )
        y = 2 * rng.normal(size=20)[labels] + lognormal(rng, len(labels), 1.0)
        covered.append(robustlm.fit_matrix(X, y, cluster=labels).conf_int().prod(axis=1) <= 0)
    assert np.mean(covered, axis=0).min() >= 0.95


def test_cluster_fixed_effects_get_finite_bounds():
    df = mixed()
    res = robustlm.fit("y ~ x + C(id)", df, cluster="id")
    assert (res.bse > 0.05).all()
    assert res.bse["x"] == pytest.approx(robustlm.fit("y ~ x + C(id)", df).bse["x"], rel=0.5)
    assert "single cluster" in str(res.summary())


@pytest.mark.parametrize("method", METHODS)
def test_a_dummy_for_one_row(method):
    df = mixed(200).assign(only=np.arange(200) == 0)
    res = robustlm.fit("y ~ x + only", df, method=method)
    assert np.isfinite(res.conf_int()).all(axis=None)
    assert res.bse["only[T.True]"] > 3 * res.bse["x"]
    if method in ("catoni", "ols"):
        without = robustlm.fit("y ~ x", df[1:], method=method)
        assert_allclose(res.conf_int().loc["x"], without.conf_int().loc["x"], rtol=0.03)
        assert "pooled variance" in str(res.summary())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [1, 5])
def test_standard_errors_track_the_sampling_spread(method, d):
    rng = np.random.default_rng(0)
    fits = [robustlm.fit_matrix(design(rng, 400, d), rng.normal(size=400), method=method) for _ in range(1000 // d)]
    ratio = np.sqrt(np.mean(np.square([res.bse for res in fits])) / np.mean(np.square([res.params for res in fits])))
    assert ratio == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("noise", [lambda rng, n: rng.normal(size=n), lognormal], ids=["gaussian", "lognormal"])
def test_coverage_of_coefficients_predictions_risk_and_joint_tests(noise):
    rng, rows = np.random.default_rng(0), []
    for _ in range(500):
        X, new = design(rng, 500, 4), design(rng, 200, 4)
        res, future = robustlm.fit_matrix(X, noise(rng, 500)), noise(rng, 200)
        frame = res.get_prediction(new).summary_frame()
        rows.append(
            {
                "coefficients": np.mean(res.conf_int().prod(axis=1) <= 0),
                "means": np.mean(frame.mean_ci_lower * frame.mean_ci_upper <= 0),
                "observations": np.mean((frame.obs_ci_lower <= future) & (future <= frame.obs_ci_upper)),
                "risk": np.sum(res.params**2) <= res.excess_risk_bound,
                "joint": res.wald_test("x1 = 0, x2 = 0, x3 = 0").pvalue > 0.05,
            }
        )
    coverage = pd.DataFrame(rows).mean()
    assert 0.94 <= coverage.pop("observations") <= 0.97
    assert coverage.pop("joint") >= 0.93  # one test for each draw, so two standard errors below 95%
    assert coverage.min() >= 0.95


def test_new_observations_under_the_log_link():
    train, new = mixed(4000), mixed(4000, seed=1)
    frame = robustlm.fit("I(cost + exp(x)/9) ~ x + z", train, family="poisson").get_prediction(new).summary_frame()
    assert 0.94 <= (new.cost + np.exp(new.x) / 9).between(frame.obs_ci_lower, frame.obs_ci_upper).mean() <= 0.97
    assert frame.min(axis=None) >= 0
