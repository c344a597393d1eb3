"""Planned looks, several metrics, segments and power, against formulas, statsmodels, tea-tasting and simulation."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestIndPower

import robustlm
from robustlm.errors import DataWarning, OptionError

BOUNDS = ["conf.low", "conf.high"]
NUMBERS = ["estimate", "std.error", *BOUNDS, "p.value"]


def users(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    arm, appetite = rng.integers(2, size=n), rng.gamma(4, 0.25, n)
    device, orders = rng.choice(["desktop", "phone", "tablet"], n), 1 + rng.poisson(appetite)
    revenue = orders * appetite * rng.gamma(3, 10, n) * (1 + 0.3 * arm * (device == "phone"))
    before, store = appetite * rng.gamma(8, 8, n), rng.integers(n // 10, size=n)
    return pd.DataFrame(
        {"arm": arm, "device": device, "before": before, "orders": orders, "revenue": revenue, "store": store}
    )


@pytest.fixture(scope="module")
def df():
    return users()


FITS = [
    {},
    {"method": "ols"},
    {"weights": "orders"},
    {"freq_weights": "orders"},
    {"cluster": "store"},
    {"family": "poisson"},
]


@pytest.mark.parametrize("times", [1, 3, 100, 10_000])
def test_a_planned_look_follows_the_reflection_rule(df, times):
    res = robustlm.fit("revenue ~ arm", df, method="ols")
    value, se = res.params["arm"], res.bse["arm"]
    shift = np.sqrt(times)
    half, p = norm.isf(0.05 / 4) * shift * se, min(1, 4 * norm.sf(value / se / shift))
    found = res.effect("arm", planned=times * len(df))
    assert_allclose(found[NUMBERS].iloc[0], [value, se, value - half, value + half, p])
    above, below = (res.effect("arm", planned=times * len(df), alternative=side) for side in ("greater", "less"))
    assert_allclose(above[BOUNDS].iloc[0], [value - norm.isf(0.025) * shift * se, np.inf])
    assert_allclose([above["p.value"].item(), below["p.value"].item()], [2 * norm.sf(value / se / shift), 1])


def test_an_effect_whose_p_value_underflows_is_found_at_an_early_look(df):
    res = robustlm.fit("I(revenue + 200 * arm) ~ arm", df, method="ols")
    assert res.pvalues["arm"] == 0
    assert_allclose(res.effect("arm", planned=1000 * len(df))["p.value"], 4 * norm.sf(res.tvalues["arm"] / 1000**0.5))


@pytest.mark.parametrize("options", FITS)
@pytest.mark.parametrize("scale", ["difference", "lift"])
def test_a_planned_bound_touches_the_null_at_its_p_value(df, options, scale):
    res = robustlm.fit("revenue ~ arm + log(before)", df, **options)
    planned = 2 * (df.store.nunique() if "cluster" in options else res.nobs)
    p, single = (res.effect("arm", scale=scale, planned=each)["p.value"].item() for each in (planned, None))
    assert_allclose(p, 4 * norm.sf(norm.isf(single / 2) / np.sqrt(2)))
    assert abs(res.effect("arm", scale=scale, planned=planned, alpha=p)["conf.low"].item()) < 1e-6
    early = res.effect("arm", scale=scale, planned=1e6 * planned).iloc[0]
    assert early["conf.low"] < 0 < early["conf.high"] and early["p.value"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"serial": "store"}, "serial="),
        ({"cluster": ["store", "orders"]}, "two-way"),
        ({"noise_sd": 100}, "noise_sd="),
        ({"ridge": 0.1}, "penalty"),
    ],
)
def test_plans_refuse_what_their_rule_does_not_cover(df, options, cause):
    res = robustlm.fit("revenue ~ arm", df, **options)
    with pytest.raises(OptionError, match=f"planned= does not cover .*{cause}"):
        res.effect("arm", planned=10**6)
    with pytest.raises(OptionError, match=rf"power\(\) does not cover .*{cause}"):
        res.power(lift=0.1, power=0.8)


def test_a_look_past_the_plan_is_refused(df):
    with pytest.raises(OptionError, match="4,000 rows, past the planned 3,999"):
        robustlm.fit("revenue ~ arm", df).effect("arm", planned=3999)
    with pytest.raises(OptionError, match="400 clusters, past the planned 399"):
        robustlm.fit("revenue ~ arm", df, cluster="store").effect("arm", planned=399)


@pytest.mark.parametrize(("adjust", "theirs"), [("bh", "fdr_bh"), ("holm", "holm"), ("bonferroni", "bonferroni")])
@pytest.mark.parametrize("planned", [None, 5000])
def test_several_fits_are_adjusted_together(df, adjust, theirs, planned):
    fits = {name: robustlm.fit(f"{name} ~ arm * device", df) for name in ("revenue", "orders")}
    fits["by store"] = fits["revenue"].update(family="poisson", cluster="store")
    options = {"by": "device", "scale": "lift", "planned": planned}
    found = robustlm.effects(fits, "arm", adjust=adjust, **options)
    apart = pd.concat(res.effect("arm", **options) for res in fits.values())
    assert found.columns.tolist() == ["model", *apart.columns]
    assert found["model"].tolist() == np.repeat(list(fits), 3).tolist()
    rejected, p = multipletests(apart["p.value"], method=theirs)[:2]
    assert_allclose(found["p.value"], p)
    alpha = 0.05 / 9 * (rejected.sum() if adjust == "bh" else 1)
    assert_allclose(
        found[BOUNDS], pd.concat(res.effect("arm", alpha=alpha, **options) for res in fits.values())[BOUNDS]
    )
    assert adjust == "holm" or ((found["conf.low"] > 0) | (found["conf.high"] < 0)).tolist() == rejected.tolist()
    assert robustlm.table(found).header == ["", *fits]


def test_an_unknown_effect_is_no_test(df):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        res = robustlm.fit("revenue ~ arm * device", df.query("arm == 0 or device != 'tablet'"))
        raw, adjusted = (res.effect("arm", by="device", adjust=each)["p.value"] for each in (None, "bh"))
    assert_allclose(adjusted, [*multipletests(raw[:2], method="fdr_bh")[1], np.nan])


def test_effects_refuses_fits_that_do_not_go_together(df):
    res = robustlm.fit("revenue ~ arm", df)
    for fits, cause in [
        ([res], "takes a dict"),
        ({}, "takes a dict"),
        ({"a": res, "b": res.update(delta=0.1)}, "Give alpha="),
        ({"a": res, "b": res.update("device ~ .", family="multinomial")}, "multinomial"),
    ]:
        with pytest.raises(OptionError, match=cause):
            robustlm.effects(fits, "arm")


def test_between_is_the_interaction(df):
    formula, names = "revenue ~ arm * device", ["arm:device[T.phone]", "arm:device[T.tablet]"]
    linear, theirs = robustlm.fit(formula, df, method="ols"), smf.ols(formula, df).fit(cov_type="HC3")
    found = linear.effect("arm", by="device", between=True)
    assert found[["contrast", "device"]].values.tolist() == [["1 - 0, against desktop", g] for g in ("phone", "tablet")]
    assert_allclose(found[BOUNDS], theirs.conf_int().loc[names])
    logged, theirs = linear.update(family="poisson"), smf.poisson(formula, df).fit(cov_type="HC0", disp=False)
    found = logged.effect("arm", by="device", between=True, scale="lift")
    assert_allclose(found[BOUNDS], np.expm1(theirs.conf_int().loc[names]), rtol=1e-5)
    assert_allclose(found["p.value"], theirs.pvalues[names], rtol=1e-4)


@pytest.mark.parametrize("options", FITS)
def test_between_compares_each_contrast_with_its_own_in_the_first_group(df, options):
    res = robustlm.fit("revenue ~ device * arm + log(before)", df, **options)
    for scale, compare in {"difference": np.subtract, "ratio": np.divide}.items():
        apart = res.effect("device", by="arm", pairs="all", scale=scale)["estimate"].to_numpy()
        found = res.effect("device", by="arm", pairs="all", scale=scale, between=True)
        assert_allclose(found["estimate"], compare(apart[1::2], apart[::2]))
        assert found["p.value"][0] < 0.05  # only phones gain


@pytest.mark.parametrize("variable", ["arm", "before"])
@pytest.mark.parametrize(("family", "scale"), [("gaussian", "difference"), ("poisson", "lift")])
def test_rounding_is_no_difference_between_groups(df, variable, family, scale):
    res = robustlm.fit("revenue ~ arm + before + device", df, family=family)
    with pytest.warns(DataWarning, match="no term"):
        found = res.effect(variable, by="device", scale=scale, between=True)
    assert (found["estimate"] == 0).all() and (found["p.value"] == 1).all()


def test_between_needs_groups(df):
    with pytest.raises(OptionError, match="two or more groups"):
        robustlm.fit("revenue ~ arm", df).effect("arm", between=True)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_power_equals_statsmodels(df, share):
    res, size = robustlm.fit("I(revenue - 100) ~ 1", df), 3 / df.revenue.std()
    controls = TTestIndPower().solve_power(size, alpha=0.05, power=0.8, ratio=share / (1 - share))
    assert_allclose(res.power(difference=3, power=0.8, share=share)["n"], controls / (1 - share), rtol=2e-3)


def test_the_power_for_a_rate_equals_rs():
    """The example of power.prop.test has n = 76.7 in each arm. It pools the variance under the null, as we do not."""
    res = robustlm.fit("y ~ 1", {"y": [0, 1] * 500}, family="binomial")
    assert_allclose(res.power(difference=0.25, power=0.9)["n"], 2 * 76.7, rtol=0.03)


@pytest.mark.parametrize("options", FITS)
def test_the_three_answers_agree(df, options):
    res, design = robustlm.fit("revenue ~ log(before)", df, **options), {"share": 0.8, "looks": True, "alpha": 0.1}
    plan = res.power(lift=0.02, power=0.9, **design)
    assert plan.index.tolist() == ["lift", "difference", "n", "power"]
    assert_allclose(res.power(n=plan["n"], power=0.9, **design), plan, rtol=1e-3)
    assert_allclose(res.power(n=plan["n"], difference=plan["difference"], **design), plan, rtol=1e-3)
    assert_allclose(res.power(lift=0.02, power=0.9, share=0.8), plan)


@pytest.mark.parametrize("options", FITS)
def test_the_planned_error_is_that_of_the_experiment(df, options):
    """An A/A test on the same rows has the standard error that the plan foresees."""
    rng = np.random.default_rng(1)
    past = robustlm.fit("revenue ~ log(before)", df, **options)
    units = df.store.nunique() if "cluster" in options else past.nobs
    test = past.update(". ~ . + arm", data=df.assign(arm=rng.integers(2, size=400)[df.store]))
    foreseen = past.power(n=units, power=0.5)["difference"] / norm.isf(0.025)
    assert_allclose(foreseen, test.effect("arm")["std.error"], rtol=0.08)


def test_repeating_rows_within_clusters_adds_no_power(df):
    once = robustlm.fit("revenue ~ before", df).power(lift=0.05, power=0.8)
    thrice = robustlm.fit("revenue ~ before", pd.concat([df.reset_index()] * 3), cluster="index")
    assert_allclose(thrice.power(lift=0.05, power=0.8), once, rtol=5e-3)


@pytest.mark.parametrize("options", FITS)
def test_power_says_when_a_few_rows_decide_it(df, options):
    res = robustlm.fit("revenue ~ 1", df.assign(revenue=df.revenue.mask(df.orders.eq(1).cumsum() == 1, 1e9)), **options)
    with pytest.warns(DataWarning, match="A few past (rows|clusters) decide this answer"):
        res.power(lift=0.05, power=0.8)


@pytest.mark.parametrize(
    ("formula", "call", "cause"),
    [
        ("revenue ~ 1", {"lift": 0.1}, "takes two"),
        ("revenue ~ 1", {"lift": 0.1, "difference": 1}, "not both"),
        ("revenue ~ 1", {"lift": 0.1, "n": 100, "power": 0.8}, "takes two"),
        ("revenue ~ 1", {"lift": 0, "power": 0.8}, "other than 0"),
        ("revenue ~ 1", {"lift": "5%", "power": 0.8}, "other than 0"),
        ("revenue ~ 1", {"lift": 1e-12, "power": 0.8}, "No experiment"),
        ("revenue ~ 1", {"lift": 0.1, "power": 80}, "between 0 and 1"),
        ("revenue ~ 1", {"lift": 0.1, "power": 0.01}, "above alpha"),
        ("revenue ~ 1", {"lift": 0.1, "n": 30, "share": 0.05}, "at least 40"),
        ("revenue ~ 1", {"lift": 0.1, "n": 100, "looks": 14}, "True or False"),
        ("log(revenue) ~ 1", {"lift": 0.1, "power": 0.8}, "transformed"),
        ("I(revenue - 1000) ~ 1", {"lift": 0.1, "power": 0.8}, "mean above 0"),
        ("revenue ~ 0 + before", {"lift": 0.1, "power": 0.8}, "intercept"),
        ("revenue ~ before | store", {"lift": 0.1, "power": 0.8}, "absorbed"),
    ],
)
def test_power_refuses_what_it_cannot_answer(df, formula, call, cause):
    res = robustlm.fit(formula, df)
    with pytest.raises(OptionError, match=cause):
        res.power(**call)


@pytest.mark.parametrize(
    ("metric", "columns", "formula", "options", "rtol"),
    [
        ("Mean", ["revenue"], "revenue ~ arm", {}, 1e-3),
        ("Mean", ["revenue", "before"], "revenue ~ arm + before", {}, 3e-3),
        ("RatioOfMeans", ["revenue", "orders"], "I(revenue / orders) ~ arm", {"weights": "orders"}, 2e-3),
    ],
)
def test_the_plain_versions_equal_tea_tasting(df, metric, columns, formula, options, rtol):
    """They differ by terms of order 1 / n, such as HC3's correction. Its power has equal variances, and ours do not."""
    tea = pytest.importorskip("tea_tasting")
    theirs = getattr(tea, metric)(*columns, use_t=False, rel_effect_size=0.05)
    result, ours = theirs.analyze(df, 0, 1, "arm"), robustlm.fit(formula, df, method="ols", **options)
    for scale, name in {"difference": "effect_size", "lift": "rel_effect_size"}.items():
        expected = [getattr(result, name + end) for end in ("", "_ci_lower", "_ci_upper")]
        assert_allclose(
            ours.effect("arm", scale=scale)[["estimate", *BOUNDS]].iloc[0], expected, atol=rtol * np.ptp(expected)
        )
    plan = ours.update(". ~ . - arm").power(lift=0.05, power=0.8)
    assert_allclose(plan["n"] / (1 + 0.05 / 2), theirs.solve_power(df, "n_obs")[0].n_obs, rtol=2 * rtol)


def test_a_linearised_ratio_with_a_covariate_equals_tea_tasting(df):
    tea = pytest.importorskip("tea_tasting")
    df = df.assign(earlier=1 + df.before // 50)
    theirs = tea.RatioOfMeans("revenue", "orders", "before", "earlier", use_t=False).analyze(df, 0, 1, "arm")

    def linearised(top, bottom):
        ratio = top.sum() / bottom.sum()
        return ratio + (top - ratio * bottom) / bottom.mean()

    data = df.assign(y=linearised(df.revenue, df.orders), x=linearised(df.before, df.earlier))
    ours = robustlm.fit("y ~ arm + x", data, method="ols").effect("arm")
    expected = [theirs.effect_size, theirs.effect_size_ci_lower, theirs.effect_size_ci_upper]
    assert_allclose(ours[["estimate", *BOUNDS]].iloc[0], expected, atol=0.01 * np.ptp(expected))


def test_an_adaptive_fit_shows_the_defaults_answer(tmp_path):
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=2000)
    data = {"arm": arm, "y": rng.lognormal(0, 1.5, 2000) * (1 + 0.1 * arm)}
    default = robustlm.fit("y ~ arm", data, family="poisson")
    res, asked = default.update(method="adaptive"), {"scale": "lift", "planned": 3000}
    theirs = [f"default.{name}" for name in NUMBERS]
    for each in (res, pickle.loads(pickle.dumps(res))):
        assert_allclose(each.effect("arm", **asked)[theirs], default.effect("arm", **asked)[NUMBERS])
        for own, line in zip(*(fit.summary(exponentiate=True).body for fit in (each, default)), strict=True):
            assert own[-3:] == [line[1], *line[-2:]] and own[1] != line[1]
    both = robustlm.effects({"a": res, "b": default}, "arm", adjust="bonferroni")
    assert_allclose(both[theirs], robustlm.effects({"a": default, "b": default}, "arm", adjust="bonferroni")[NUMBERS])
    scorecard, plain = robustlm.table({"a": res.effect("arm")}), robustlm.table(default.effect("arm"))
    assert scorecard.header == ["", "a", "a default"]
    assert [[name, theirs] for name, _, theirs in scorecard.body] == plain.body

    res.save(tmp_path / "model.json")
    loaded = robustlm.load(tmp_path / "model.json")
    assert "a loaded model cannot show" in " ".join(loaded.summary().notes)
    with pytest.warns(DataWarning, match="cannot show the default"):
        assert loaded.effect("arm", values=[0, 1], new=data)[theirs].isna().all(axis=None)


@pytest.mark.parametrize("family", ["poisson", "tweedie", "gamma"])
def test_a_plan_foresees_the_error_of_the_arms_coefficient(family):
    rng = np.random.default_rng(0)
    x, arm = rng.uniform(-2, 2, 40_000), np.arange(40_000) % 2
    data = {"x": x, "arm": arm, "y": np.exp(1.2 * x) * rng.exponential(size=40_000)}
    lift = robustlm.fit("y ~ x", data, family=family).power(n=40_000, power=0.5)["lift"]
    assert_allclose(lift / norm.isf(0.025), robustlm.fit("y ~ x + arm", data, family=family).bse["arm"], rtol=0.03)


def test_a_0_or_1_response_is_planned_as_a_proportion_in_any_family():
    linear, logistic = (
        robustlm.fit("y ~ 1", {"y": [1] * 9500 + [0] * 500}, family=f) for f in ("gaussian", "binomial")
    )
    assert_allclose(linear.power(lift=-0.04, power=0.8), logistic.power(lift=-0.04, power=0.8), rtol=2e-3)
    with pytest.raises(robustlm.RobustlmError, match="out of its range"):
        linear.power(lift=0.2, power=0.8)


def test_the_plan_for_a_holdout_allows_for_the_defaults_lean():
    rng = np.random.default_rng(0)
    past = robustlm.fit("y ~ 1", {"y": rng.negative_binomial(0.5, 1 / 3, 100_000)})
    n, welchs = (int(each.power(lift=0.3, power=0.8, share=0.95)["n"]) for each in (past, past.update(method="ols")))
    arm = np.arange(n) % 20 > 0
    X, orders = np.column_stack([np.ones(n), arm]), rng.negative_binomial(0.5 + 0.15 * arm, 1 / 3, (400, n))
    assert 0.73 < np.mean([robustlm.fit_matrix(X, y).pvalues["x1"] < 0.05 for y in orders]) < 0.87
    assert n > 1.2 * welchs
