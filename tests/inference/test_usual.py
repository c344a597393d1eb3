"""A baseline's errors with dependent rows: those of fixest, or NaN with the reason."""

import warnings

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.sandwich_covariance import cov_cluster

import robustlm
from robustlm import RobustlmWarning

CANCEL = "no standard error for .* the residuals cancel"


def panel(years=10, firms=30, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"firm": np.repeat(np.arange(firms), years), "year": np.tile(np.arange(years), firms)})
    df["x"] = rng.normal(size=len(df)) + rng.normal(size=years).cumsum()[df.year]
    df["y"] = 0.2 * df.x + rng.normal(size=len(df)) + rng.normal(size=years)[df.year] + df.firm / 10
    return df.assign(g=rng.choice(list("abc"), len(df)))


def ours_and_driscoll_kraay(formula, df):
    ours = robustlm.fit(formula, df, method="ols", serial="year")
    return ours, pyfixest.feols(formula, df, vcov="DK", vcov_kwargs={"time_id": "year", "panel_id": "firm"})


@pytest.mark.parametrize("years", [10, 20])
def test_a_panel_with_serial_has_the_driscoll_kraay_errors_of_fixest(years):
    ours, theirs = ours_and_driscoll_kraay("y ~ x | firm", panel(years))
    assert_allclose([ours.bse["x"], ours.pvalues["x"]], [theirs.se()["x"], theirs.pvalue()["x"]], rtol=1e-6)


def test_effects_nested_in_the_times_cost_no_degrees_of_freedom():
    """R's fixest leaves the 9 effects of years out of its small-sample factor, and pyfixest counts them."""
    ours, theirs = ours_and_driscoll_kraay("y ~ x | firm + year", panel())
    assert_allclose(ours.bse["x"] ** 2 * (300 - 31), theirs.se()["x"] ** 2 * (300 - 40), rtol=1e-6)


def event_study():
    df = panel()
    df["lag"] = np.where(df.firm < 15, df.year - 5, -1)
    return ("y ~ C(lag, Treatment(-1)) | firm + year", df), {"serial": "year"}, "lag"


def two_clusters():
    return ("y ~ firm", panel(firms=2)), {"cluster": "firm"}, "firm"


@pytest.mark.parametrize("case", [event_study, two_clusters])
def test_an_error_that_cancels_is_nan_and_every_call_says_why(case):
    arguments, options, variable = case()
    res = robustlm.fit(*arguments, method="ols", **options)
    with pytest.warns(RobustlmWarning, match=CANCEL):
        assert res.bse.isna().all() and res.pvalues.isna().all()
    assert any("the residuals cancel" in note for note in res.summary().notes)
    with pytest.warns(RobustlmWarning, match=CANCEL):
        assert res.effect(variable)["p.value"].isna().all()
    with pytest.warns(RobustlmWarning, match=CANCEL):
        assert np.isnan(res.t_test(np.eye(len(res.params))[-1:]).pvalue).all()
    assert (robustlm.fit(*arguments, **options).bse > 0.05).all()  # the advice is to use the default


def test_a_negative_two_way_variance_is_mended_as_fixest_does():
    """Every small panel that has one is checked, against statsmodels' three sums with the negative eigenvalues at 0."""
    mended = 0
    for seed in range(20):
        df = panel(4, 4, seed).assign(y=np.random.default_rng([seed, 1]).normal(size=16))
        plain = smf.ols("y ~ x + g", df).fit()
        firms, years, rows = (cov_cluster(plain, np.array(by), False) for by in (df.firm, df.year, df.index))
        matrix = (firms + years - rows) * 4 / 3 * 15 / plain.df_resid
        if matrix.diagonal().min() < 0:
            values, vectors = np.linalg.eigh(matrix)
            wanted = pd.Series(vectors**2 @ values.clip(0), plain.params.index) ** 0.5
            res = robustlm.fit("y ~ x + g", df, method="ols", cluster=["firm", "year"])
            assert_allclose(res.bse[wanted.index], wanted, rtol=1e-6)
            assert any("As in fixest" in note for note in res.summary().notes)
            mended += 1
    assert mended


@pytest.mark.parametrize("method", ["catoni", "ols"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_two_way_clustered_test_does_not_depend_on_the_units_of_y(method, unit):
    df = panel()
    first, second = (
        robustlm.fit("y ~ x * g", df.assign(y=df.y * each), method=method, cluster=["firm", "year"]).anova()["p.value"]
        for each in (1, unit)
    )
    assert first.notna().all()
    assert_allclose(second, first, rtol=1e-5)


def test_the_summary_names_a_glm_for_what_it_is():
    df = panel().assign(y=lambda df: np.exp(df.y))
    linear, glm = (robustlm.fit("y ~ x", df, method="ols", family=name).summary() for name in ("gaussian", "tweedie"))
    assert "least squares" in dict(linear.facts)["Method"]
    assert "GLM" in dict(glm.facts)["Method"] and "least squares" not in dict(glm.facts)["Method"]


def test_an_error_that_only_a_covariate_keeps_from_cancelling_is_doubted():
    rng, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(400), 10)
    df = pd.DataFrame({"unit": unit, "time": time, "x": rng.normal(size=400), "y": rng.normal(size=400)})
    df["lag"] = np.where(unit < 20, time - 5, -1)
    res = robustlm.fit("y ~ C(lag, Treatment(-1)) + x | unit + time", df, serial="time", method="ols")
    with pytest.warns(robustlm.errors.DataWarning, match="9 estimates is under a tenth"):
        res.conf_int()
    assert (res.update(method="catoni").pvalues > 0.05).all()


@pytest.mark.parametrize(("share", "doubted"), [(0.008, True), (0.012, False)])
def test_a_doubted_variance_is_under_a_hundredth_of_that_for_rows(share, doubted):
    y = np.tile([1.0, -1.0], 200) + np.tile([1, 1, -1, -1], 100) * np.sqrt(share / 2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        robustlm.fit("y ~ 1", {"y": y}, cluster=np.arange(400) // 2, method="ols").conf_int()
    assert bool(caught) == doubted
