import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import signal, stats

import robustlm
from tests.data import METHODS, RESPONSES, lognormal, mixed


def autoregressive(rng, shape, rho, noise=lambda rng, size: rng.normal(size=size)):
    return signal.lfilter([1], [1, -rho], noise(rng, (*shape[:-1], shape[-1] + 50)))[..., 50:]


def panel(units=30, times=20):
    return mixed(units * times).assign(unit=np.repeat(np.arange(units), times), t=np.tile(np.arange(times), units))


def covers(x, y, **dependence):
    bounds = robustlm.fit_matrix(np.column_stack([np.ones(x.size), x.ravel()]), y.ravel(), **dependence).conf_int()
    return bounds.prod(axis=1) <= 0


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_series_gets_statsmodels_hac(family):
    import statsmodels.api as sm

    df = mixed(300).assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(300) ** 2 // 50 + range(300), "D")
    )
    link = sm.families.Gaussian() if family == "gaussian" else sm.families.Poisson()
    expected = smf.glm("cost ~ x + g", df, family=link).fit(cov_type="HAC", cov_kwds={"maxlags": 5}, tol=1e-12)
    res = robustlm.fit("cost ~ x + g", df.sample(frac=1, random_state=0), family=family, method="ols", serial="day")
    assert_allclose(res.bse[expected.bse.index], expected.bse, rtol=1e-6)
    assert "Newey-West (lag 5)" in str(res.summary())


def test_a_panel_gets_driscoll_and_kraays_errors():
    df = panel()
    options = {"time": df.t.to_numpy(), "maxlags": 2, "use_correction": False}
    expected = smf.ols("y ~ x + z", df).fit(cov_type="hac-groupsum", cov_kwds=options)
    assert_allclose(robustlm.fit("y ~ x + z", df, method="ols", serial="t").cov_params(), expected.cov_params())


def test_two_way_errors_are_the_signed_sum_of_one_way_ones():
    df = mixed().assign(region=lambda df: np.arange(len(df)) % 12)
    model, crossed = smf.ols("y ~ x + z", df), df.groupby(["id", "region"]).ngroup()
    first, second, both = (
        model.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}).cov_params()
        for groups in (df.id, df.region, crossed)
    )
    res = robustlm.fit("y ~ x + z", df, method="ols", cluster=["id", "region"])
    assert_allclose(res.cov_params(), (first + second - both) * 12 / 11 * 599 / 597)


def test_a_second_way_inside_the_first_changes_no_bound():
    df = panel().assign(part=lambda df: df.unit * 4 + df.t % 4)
    both, one = (robustlm.fit("y ~ x + z", df, cluster=cluster) for cluster in (["unit", "part"], "unit"))
    assert_allclose(both.conf_int(), one.conf_int(), rtol=0.05)


@pytest.mark.parametrize("dependence", [{"serial": "t"}, {"cluster": ["unit", "t"]}], ids=["serial", "two-way"])
@pytest.mark.parametrize(
    ("method", "family"), [*((method, "gaussian") for method in METHODS), *(("catoni", name) for name in RESPONSES)]
)
def test_with_every_method_and_family(dependence, method, family, tmp_path):
    df = panel()
    res = robustlm.fit(f"{RESPONSES[family]} ~ x + g", df, method=method, family=family, weights="w", **dependence)
    lower, upper = res.conf_int().to_numpy().T
    assert (lower < upper).all()
    res.save(tmp_path / "model.json")
    again = robustlm.load(tmp_path / "model.json")
    assert_allclose(again.get_prediction(df[:3]).summary_frame(), res.get_prediction(df[:3]).summary_frame())


def test_bounds_cover_under_autoregressive_noise():
    rng, times = np.random.default_rng(0), np.arange(300)
    draws = ((autoregressive(rng, (300,), 0.7), autoregressive(rng, (300,), 0.7, mild)) for _ in range(400))
    assert np.mean([covers(x, y, serial=times) for x, y in draws], axis=0).min() >= 0.93


def mild(rng, size):
    return lognormal(rng, size, 1.0)


@pytest.mark.filterwarnings("ignore:.*is extreme")  # the predictor is lognormal too
def test_bounds_cover_under_two_way_noise():
    rng, (units, times) = np.random.default_rng(0), np.indices((30, 10))

    def shocks():
        return rng.normal(size=(30, 1)) + rng.normal(size=10) + mild(rng, (30, 10))

    draws = [covers(shocks(), shocks(), cluster=[units.ravel(), times.ravel()]) for _ in range(300)]
    assert np.mean(draws, axis=0).min() >= 0.93


def test_one_treated_cluster_does_not_reject_by_chance():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    X = np.column_stack([np.ones(600), labels == 0])
    noises = (rng.normal(size=30)[labels] + mild(rng, 600) for _ in range(400))
    rejections = sum(robustlm.fit_matrix(X, y, cluster=labels).pvalues.iloc[1] < 0.05 for y in noises)
    assert stats.binomtest(rejections, 400, 0.05, "greater").pvalue > 0.01
