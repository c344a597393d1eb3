"""The advice in an error, a warning or a summary, followed on the input that caused it, leads to a sound result."""

import ast
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm import RobustlmError, RobustlmWarning


def portfolio(n=2000):
    """The mean of y is exp(0.3 x), and 40% more in arm b."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=n), "arm": rng.choice(["a", "b"], n), "g": rng.choice(list("uvw"), n)})
    df["y"] = np.exp(0.3 * df.x) * np.where(df.arm == "b", 1.4, 1) * rng.gamma(2, 0.5, n)
    return df.assign(firm=rng.integers(0, 40, n), years=rng.uniform(0.5, 2, n))


def refusal(call, *arguments, **options):
    with pytest.raises(RobustlmError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def notes(res):
    return " ".join(res.summary().notes)


def advised(option, text):
    """The value that the text gives for an option."""
    return ast.literal_eval(re.search(rf"""{option}=(\{{.*?\}}|'.*?'|".*?"|\d+)""", text)[1])


def assert_finds_the_lift(res):
    lift = res.effect("arm", scale="lift").iloc[0]
    assert 0.2 < lift["conf.low"] < 0.4 < lift["conf.high"] < 0.7


def test_a_lift_of_a_logged_response():
    text = refusal(robustlm.fit("log(y) ~ arm + x", portfolio()).effect, "arm", scale="lift")
    assert_finds_the_lift(robustlm.fit("y ~ arm + x", portfolio(), family=advised("family", text)))


@pytest.mark.parametrize(("response", "family"), [("log(y)", "gaussian"), ("y", "gamma")])
def test_zeros_where_none_may_be(response, family):
    df = portfolio().assign(y=lambda df: df.y.mask(df.index % 10 == 0, 0))
    text = refusal(robustlm.fit, f"{response} ~ arm + x", df, family=family)
    assert_finds_the_lift(robustlm.fit("y ~ arm + x", df, family=advised("family", text)))


@pytest.mark.parametrize("offset", ["log(years)", "log(cars * years)", "0 * x + log(years)"])
def test_an_exposure_of_zero(offset):
    df = portfolio().assign(years=lambda df: df.years.mask(df.index < 5, 0), y=lambda df: df.y * df.years)
    df, formula = df.assign(cars=2), f"y ~ arm + x + offset({offset})"
    text = refusal(robustlm.fit, formula, df, family="poisson")
    res = robustlm.fit(formula, df, family="poisson", subset=advised("subset", text))
    assert res.nobs == len(df) - 5
    assert_finds_the_lift(res)


def test_negative_fitted_values_with_a_skewed_predictor():
    df = portfolio().assign(pre=lambda df: np.exp(1.5 * df.x), y=lambda df: df.y * np.exp(2 * df.x))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobustlmWarning)
        text = notes(robustlm.fit("y ~ arm + pre", df))
    assert "write log(x)" in text
    res = robustlm.fit("y ~ arm + log(pre)", df, family=advised("try family", text))
    assert_finds_the_lift(res)


@pytest.mark.parametrize("subset", [None, "years > 0.6"])
def test_a_mistyped_predictor(subset):
    df = portfolio().assign(
        years=lambda df: df.years.mask(df.index == 7, 1), x=lambda df: df.x.mask(df.index == 7, 9999)
    )
    with pytest.warns(RobustlmWarning, match="extreme") as caught:
        res = robustlm.fit("y ~ arm + x", df, subset=subset)
    followed = res.update(subset=advised("subset", str(caught[0].message)))
    assert_allclose(followed.params, robustlm.fit("y ~ arm + x", df.drop(7), subset=subset).params)


@pytest.mark.parametrize(
    ("terms", "interactions"),
    [("x + g", []), ("x + C(g)", []), ("0 + g + x", []), ("x * g", ["x:g"]), ("arm * g", ["arm:g"])],
)
def test_a_level_without_claims_borrows_from_the_others(terms, interactions):
    df = portfolio(300).assign(g=lambda df: df.g.mask(df.index < 4, "none"), y=lambda df: df.y.mask(df.index < 4, 0))
    text = refusal(robustlm.fit, f"y ~ {terms}", df, family="poisson")
    assert "interactions there too" in text
    ridge = advised("ridge", text) | dict.fromkeys(interactions, "cv")
    res = robustlm.fit(f"y ~ {terms}", df, family="poisson", ridge=ridge)
    assert res.converged and res.fittedvalues[:4].between(1e-3, df.y.mean() * 2).all()


def test_separated_classes_with_a_small_ridge():
    df = portfolio(300).assign(yes=lambda df: df.x > 0)
    assert "small ridge=" in refusal(robustlm.fit, "yes ~ x", df, family="binomial")
    res = robustlm.fit("yes ~ x", df, family="binomial", ridge=1e-3)
    assert res.converged and ((res.fittedvalues > 0.5) == df.yes).mean() > 0.97


def test_more_coefficients_than_rows():
    df = portfolio(5)
    assert "ridge= or lasso=" in refusal(robustlm.fit, "y ~ x * years + poly(x, 3)", df)
    for penalty in ("ridge", "lasso"):
        assert robustlm.fit("y ~ x * years + poly(x, 3)", df, **{penalty: 0.1}).converged


def test_a_level_that_bears_the_cap_is_balanced_where_it_can_be():
    df = portfolio().assign(y=lambda df: df.y.mask(df.index == 0, 2000))
    assert re.search(r"came from g = .*balance=", notes(robustlm.fit("y ~ x + g", df)))
    totals = df.assign(fit=robustlm.fit("y ~ x + g", df, balance="g").fittedvalues).groupby("g")[["y", "fit"]].sum()
    assert_allclose(totals.fit, totals.y)
    for res in (robustlm.fit("y ~ x + g | firm", df), robustlm.fit("y ~ x + g", df, noise_sd=50)):
        assert "came from g" in notes(res) and "balance=" not in notes(res)


@pytest.mark.parametrize("options", [{"balance": True}, {"noise_sd": 2}, {"ridge": 1e-6}])
def test_what_absorbed_effects_refuse_works_with_dummies(options):
    assert "factor(g)" in refusal(robustlm.fit, "y ~ x | firm", portfolio(), **options)
    assert robustlm.fit("y ~ x + factor(firm)", portfolio(), **options).params["x"] == pytest.approx(0.37, abs=0.08)


@pytest.mark.parametrize("method", [robustlm.Catoni, robustlm.Huber, robustlm.RobustDescent, robustlm.LeastAbsolute])
def test_more_iterations(method):
    df = portfolio().assign(y=lambda df: df.y**3)
    with pytest.warns(RobustlmWarning, match="did not converge") as caught:
        res = robustlm.fit("y ~ x", df, method=method(max_iter=1))
    text = str(caught[0].message)
    assert method.__name__ in text
    assert res.update(method=method(max_iter=advised("max_iter", text))).converged


def test_an_effect_by_groups_without_their_interaction():
    df = portfolio().assign(y=lambda df: df.y.mask((df.arm == "b") & (df.g == "u"), df.y / 1.4))
    with pytest.warns(RobustlmWarning, match="'arm:g'"):
        robustlm.fit("y ~ arm + g + x", df, family="gamma").effect("arm", by="g")
    lifts = robustlm.fit("y ~ arm * g + x", df, family="gamma").effect("arm", by="g", scale="lift", alpha=0.01)
    assert ((lifts["conf.low"] < [0, 0.4, 0.4]) & (lifts["conf.high"] > [0, 0.4, 0.4])).all()


def test_stores_nested_in_regions():
    df = portfolio().assign(store=lambda df: df.arm + df.firm.astype(str))
    with pytest.warns(RobustlmWarning, match="aliased"):
        res = robustlm.fit("y ~ arm + store", df)
    with pytest.warns(RobustlmWarning, match="give the inner ones as cluster="):
        res.anova()
    assert robustlm.fit("y ~ arm", df, cluster="store").anova()["p.value"].item() < 1e-6


def test_times_as_text():
    df = portfolio().assign(day=pd.date_range("2020-01-01", periods=2000).strftime("%m/%d/%Y"))
    assert "to_datetime" in refusal(robustlm.fit, "y ~ x", df, serial="day")
    followed = robustlm.fit("y ~ x", df.assign(day=pd.to_datetime(df.day)), serial="day")
    assert_allclose(followed.bse, robustlm.fit("y ~ x", df, serial=np.arange(2000)).bse)
