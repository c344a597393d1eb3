"""Averages, tests, influence and comparisons."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from tests.data import METHODS, RAND_FORMULA, eight_rows, mixed

FORMULA = "y ~ x + z + g"


@pytest.fixture(scope="module")
def df():
    return mixed()


@pytest.fixture(scope="module")
def pair(df):
    return robustlm.fit(FORMULA, df, method="ols"), smf.ols(FORMULA, df).fit(cov_type="HC3")


def test_least_squares_predictions_and_tests_equal_statsmodels(df, pair):
    ours, theirs = pair
    assert_allclose(
        ours.get_prediction(df).summary_frame(0.1).iloc[:, :4],
        theirs.get_prediction(df).summary_frame(0.1).iloc[:, :4],
        rtol=1e-8,
    )
    for name in ("effect", "sd", "tvalue", "pvalue"):
        assert_allclose(
            getattr(ours.t_test("x = 2 * z + 1, g[T.b]"), name),
            getattr(theirs.t_test("x = 2 * z + 1, g[T.b]"), name),
            rtol=1e-7,
        )
    ours_joint, theirs_joint = (
        ours.wald_test("z = 0.5, g[T.c] = 0"),
        theirs.wald_test("z = 0.5, g[T.c] = 0", scalar=True),
    )
    assert_allclose([ours_joint.statistic, ours_joint.pvalue], [theirs_joint.statistic, theirs_joint.pvalue], rtol=1e-7)
    pd.testing.assert_frame_equal(
        ours.wald_test_terms().table, theirs.wald_test_terms(scalar=True).table, check_dtype=False
    )
    assert "chi2" in str(ours_joint)
    assert "Intercept" in str(ours.wald_test_terms())


@pytest.mark.parametrize("options", [{}, {"method": "mom"}, {"cluster": "id"}, {"noise_sd": 5}])
def test_a_test_of_one_coefficient_is_its_interval(df, options):
    res = robustlm.fit(FORMULA, df, **options)
    assert_allclose(res.t_test("z").conf_int()[0], res.conf_int().loc["z"])
    assert_allclose(res.t_test("2 * z").conf_int()[0], 2 * res.conf_int().loc["z"])
    assert res.wald_test("z = 0").pvalue == pytest.approx(res.pvalues["z"])
    assert "x - z = 0" in str(res.t_test("x = z"))


def test_prediction_bounds_do_not_depend_on_the_batch(df):
    res = robustlm.fit(FORMULA, df)
    assert_allclose(res.get_prediction(df[5:6]).summary_frame(), res.get_prediction().summary_frame()[5:6])
    alone = robustlm.fit("y ~ 1", df)
    assert_allclose(alone.get_prediction(df[:1]).conf_int(), alone.conf_int(), atol=0.05 * alone.bse.item())


def test_influence_of_least_squares_equals_statsmodels(df, pair):
    ours, theirs = pair[0].influence(["x"]), pair[1].get_influence()
    assert_allclose(ours.leverage, theirs.hat_matrix_diag)
    assert ours["pull[x]"][7] == pytest.approx(pair[1].params["x"] - smf.ols(FORMULA, df.drop(7)).fit().params["x"])
    assert_allclose(pair[0].augment()[".cooksd"], theirs.cooks_distance[0], rtol=0.01)


def test_most_of_what_was_trimmed_is_restored_to_the_total(df):
    res = robustlm.fit(FORMULA, df)
    assert 0 < df.y.sum() - res.fittedvalues.sum() < res.influence().trimmed.sum() / 2
    rows = res.influence()
    cut, shared = rows.trimmed.sum(), (rows.adjusted - df.y + rows.trimmed).sum()
    assert cut - shared == pytest.approx(df.y.sum() - res.fittedvalues.sum(), rel=1e-6)
    assert f"{cut:.4g} was cut in all, and {shared:.4g} shared" in " ".join(str(res.summary()).split())


def test_the_sensitivity_path(df, pair):
    res = robustlm.fit(FORMULA, df)
    path = res.sensitivity()
    assert_allclose(path.iloc[0], pair[1].params)
    assert_allclose(path.loc[1.5], res.params)
    assert path["Intercept"].iloc[-1] < path["Intercept"].iloc[0] - 0.3


def test_the_note_on_negative_fitted_values_appears_only_when_it_applies():
    assert "family='poisson'" in str(robustlm.fit("y ~ x", eight_rows(), method="ols").summary())
    assert robustlm.fit("y ~ x", mixed()).summary().notes == []


def test_comparison_holds_the_separate_fits(df):
    comparison = robustlm.compare(FORMULA, df, methods=METHODS, cluster="id")
    for method in METHODS:
        alone = robustlm.fit(FORMULA, df, method=method, cluster="id")
        assert_allclose(comparison.params[method], alone.params)
        assert_allclose(comparison.results[method].conf_int(), alone.conf_int())


def test_shifts_are_refits_without_the_most_influential_row(df):
    df = df.assign(y=df.y.mask(df.index == 17, 1e4)).set_axis(df.index + 100)
    comparison = robustlm.compare(FORMULA, df)
    assert comparison.influential_row == 117
    assert_allclose(comparison.shifts, robustlm.compare(FORMULA, df.drop(117)).params - comparison.params, atol=1e-6)
    assert comparison.metrics["shift"]["ols"] > 50 * comparison.metrics["shift"]["catoni"]


def test_held_out_errors_keep_clusters_whole(df):
    df = df.assign(id=df.id % 4)
    metrics = robustlm.compare(FORMULA, df, cluster="id", cv=4).metrics
    predicted = pd.concat([smf.ols(FORMULA, df[df.id != g]).fit().predict(df[df.id == g]) for g in range(4)])
    assert metrics.held_out_rmse["ols"] == pytest.approx(np.sqrt(np.mean((df.y - predicted) ** 2)))
    assert metrics.held_out_total_error["ols"] == pytest.approx(predicted.sum() / df.y.sum() - 1)


def test_the_usual_comparison_leaves_out_what_cannot_run(df):
    assert list(robustlm.compare("kind ~ x", df, family="multinomial", cv=3).metrics.index) == ["catoni", "ols"]
    assert list(robustlm.fit(FORMULA, df, method="mom", lasso="cv").compare().results) == [
        "mom",
        "catoni",
        "ols",
        "huber",
    ]
    assert [res.certified for res in robustlm.compare(FORMULA, df, noise_sd=5).results.values()] == [
        True,
        False,
        False,
        False,
    ]


def test_a_whole_report_on_the_rand_data(randhie):
    res = robustlm.fit(RAND_FORMULA, randhie, cluster="zper")
    by_plan = res.average(by="coins")
    assert randhie.groupby("coins").meddol.mean().between(by_plan.mean_ci_lower, by_plan.mean_ci_upper).all()
    plain = smf.ols(RAND_FORMULA, randhie).fit(cov_type="cluster", cov_kwds={"groups": randhie.zper})
    assert (res.bse / plain.bse).between(0.6, 1.02).all()  # capping steadies the plans that hold an extreme bill
    assert res.conf_int().loc["C(coins)[T.95]", 1] < 0
    assert_allclose(res.update(method=robustlm.Catoni(threshold=1e6)).bse, plain.bse, rtol=0.05)
    assert randhie.meddol.idxmax() in res.influence().query("kept < 0.9").index
    assert r"\toprule" in robustlm.table(res.compare(["catoni", "ols", "lad"]).results).as_latex()


@pytest.mark.parametrize(("row", "explained"), [(0, True), (1, False)])
def test_the_summary_says_why_more_was_shared_than_cut(row, explained):
    group = np.arange(2000) % 2
    y = 100.0**group * np.random.default_rng(0).exponential(size=2000)
    y[row] = 40 * 100.0**row
    res = robustlm.fit("y ~ group", {"y": y, "group": group}, family="gamma")
    rows = res.influence()
    assert (rows.adjusted.sum() > y.sum()) == explained
    assert any("More was shared than was cut" in note for note in res.summary().notes) == explained
