"""Effects and adjusted means, against R, statsmodels and predictions on edited frames."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

import robustlm
from robustlm.errors import DataError, DataWarning, OptionError
from tests.data import RAND_FORMULA, RESPONSES, mixed

R = pd.read_csv(Path(__file__).with_name("r_effects.csv"), index_col="case")
NUMBERS = ["estimate", "std.error"]
BOUNDS = ["conf.low", "conf.high"]
MEAN_BOUNDS = ["mean_ci_lower", "mean_ci_upper"]


@pytest.fixture(scope="module")
def df():
    return mixed()


def test_least_squares_equals_emmeans(df):
    res = robustlm.fit("y ~ g * h + g * x + z", df, method="ols")
    assert_allclose(res.average(at={"g": ["a", "b", "c"]})[["mean", "mean_se"]], R.loc["means"], rtol=1e-8)
    assert_allclose(res.effect("g", pairs="all")[NUMBERS], R.loc["pairs"], rtol=1e-8)
    assert_allclose(res.effect("g", at={"h": ["u", "v"], "x": 1})[NUMBERS], R.loc["at"], rtol=1e-8)
    assert_allclose(res.effect("x", by="g")[NUMBERS], R.loc["trends"], rtol=1e-7)


def test_a_log_link_equals_emmeans(df):
    res, at = robustlm.fit("cost ~ g * h + x", df, family="poisson", method="ols"), {"h": ["u", "v"], "x": 0.5}
    assert_allclose(res.average(at=at | {"g": list("abc")})[["mean", "mean_se"]], R.loc["log means"], rtol=1e-6)
    assert_allclose(res.effect("g", at=at, scale="ratio")[NUMBERS], R.loc["ratios"], rtol=1e-6)
    assert_allclose(res.effect("g", at=at)[NUMBERS], R.loc["log differences"], rtol=1e-6)


@pytest.mark.parametrize(("family", "model"), [("poisson", smf.poisson), ("binomial", smf.logit)])
def test_slopes_and_switches_equal_get_margeff(df, family, model):
    df, formula = df.assign(d=(df.h == "v") * 1), f"{RESPONSES[family]} ~ x + z + d"
    ours = robustlm.fit(formula, df, family=family, method="ols")
    theirs = model(formula, df).fit(cov_type="HC0", disp=False).get_margeff(dummy=True)
    found = pd.concat(ours.effect(name) for name in "xzd")
    assert_allclose(found[NUMBERS].T, [theirs.margeff, theirs.margeff_se], rtol=1e-5)
    assert_allclose(found[BOUNDS], theirs.conf_int(), rtol=1e-4)


def test_multinomial_slopes_equal_get_margeff(df):
    ours = robustlm.fit("kind ~ x + z", df, family="multinomial", method="ols").effect("x")
    theirs = sm.MNLogit(df.kind, sm.add_constant(df[["x", "z"]])).fit(cov_type="HC0", disp=False).get_margeff()
    assert ours["kind"].tolist() == ["low", "mid", "top"]
    assert_allclose(ours[NUMBERS].T, [theirs.margeff[0], theirs.margeff_se[0]], rtol=1e-5)


TERMS = ["h", "g:x", "g:h", "ns(x, 3)", "I(x * z)", "g:log(z)", "offset(log(z))", "C(id)", "C(id):x", "poly(z, 2)"]


@pytest.mark.filterwarnings("ignore::robustlm.errors.DataWarning")
@settings(max_examples=25)
@given(st.sets(st.sampled_from(TERMS), max_size=4), st.sampled_from(list(RESPONSES)), st.sampled_from([None, "w"]))
def test_an_effect_is_a_change_in_the_mean_prediction(terms, family, weights):
    df = mixed(3000).assign(id=lambda rows: rows.id % 20)  # enough for a factor to be stored sparsely
    formula = f"{RESPONSES[family]} ~ " + " + ".join(["g + x + z", *sorted(terms)])
    res = robustlm.fit(formula, df, family=family, weights=weights, method="ols")

    def means(**changes):
        predicted = res.predict(df.assign(**changes)).to_numpy()
        return np.array([np.average(predicted[df.h == h], 0, df.w[df.h == h] if weights else None) for h in "uv"])

    assert_allclose(res.effect("g", by="h").estimate, np.ravel([means(g=g) - means(g="a") for g in "bc"]), atol=1e-9)
    assert_allclose(res.average(by="h", at={"z": 2, "g": "b"})["mean"], means(z=2, g="b").ravel(), atol=1e-9)
    for name in "xz":
        slope = (means(**{name: df[name] + 1e-5}) - means(**{name: df[name] - 1e-5})) / 2e-5
        assert_allclose(res.effect(name, by="h").estimate, slope.ravel(), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}, {"weights": "w"}, {"method": "mom"}, {"noise_sd": 5}])
def test_in_an_additive_model_an_effect_is_a_coefficient(df, options):
    res, columns = robustlm.fit("y ~ g + x", df, **options), [*NUMBERS, *BOUNDS, "p.value"]
    assert_allclose(pd.concat([res.effect("g"), res.effect("x")])[columns], res.tidy()[columns][1:], rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
@pytest.mark.parametrize("method", ["catoni", "ols"])
def test_under_a_log_link_a_ratio_is_a_coefficient(df, family, method):
    """A baseline's bounds are those of the coefficient too. The default's invert the test of the difference."""
    res = robustlm.fit("cost ~ g + x + offset(log(z))", df, family=family, method=method)
    columns = ["estimate", *BOUNDS, "p.value"] if method == "ols" else ["estimate"]
    ratios = pd.concat([res.effect("g", scale="ratio"), res.effect("x", scale="ratio")])
    assert_allclose(ratios[columns], res.tidy(exponentiate=True)[columns][1:], rtol=1e-6)
    assert_allclose(res.effect("g", scale="lift")[["estimate", *BOUNDS]], ratios[["estimate", *BOUNDS]][:2] - 1)


@pytest.mark.parametrize(
    ("term", "variable", "contrasts"),
    [
        ("C(g, Treatment('c'))", "g", ["a - c", "b - c"]),
        ("relevel(g, ref='b')", "g", ["a - b", "c - b"]),
        ("C(g, Sum)", "g", ["b - a", "c - a"]),
        ("I(g == 'a')", "g", ["b - a", "c - a"]),
        ("C(f)", "f", ["2 - 1", "3 - 1"]),
        ("f", "f", ["slope"]),
        ("yes", "yes", ["1 - 0"]),
        ("flag", "flag", ["True - False"]),
        ("size", "size", ["b - c", "a - c"]),
    ],
)
def test_what_is_compared(df, term, variable, contrasts):
    df = df.assign(flag=df.yes > 0, size=pd.Categorical(df.g, list("cbad"), ordered=True))
    assert robustlm.fit(f"y ~ {term}", df).effect(variable).contrast.tolist() == contrasts


def test_values_new_rows_dates_and_matrices(df):
    df = df.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(df.id, "D"))
    res, new = robustlm.fit("y ~ x * z + day", df), mixed(40, seed=1).assign(day=df.day[:40])
    change = res.predict(new.assign(x=2)) - res.predict(new.assign(x=-1))
    assert res.effect("x", values=[-1, 2], new=new).estimate.item() == pytest.approx(change.mean())
    found = res.effect("x", values=[-1, 2], new=new, weights="w").estimate.item()
    assert found == pytest.approx(np.average(change, weights=new.w))
    assert res.effect("day", values=["2020-01-01", "2020-01-11"]).estimate.item() == pytest.approx(10 * res.params.day)
    matrix = robustlm.fit_matrix(sm.add_constant(df[["x", "yes"]]), df.cost, family="poisson")
    formula = robustlm.fit("cost ~ x + yes", df, family="poisson")
    for name in ("x", "yes"):
        pd.testing.assert_frame_equal(matrix.effect(name), formula.effect(name))


def test_an_offset_alone_has_an_effect(df):
    res = robustlm.fit("cost ~ x + offset(log(z))", df, family="poisson")
    assert res.effect("z", values=[1, 2], scale="ratio").estimate.item() == pytest.approx(2)
    assert res.effect("z").estimate.item() == pytest.approx((res.fittedvalues / df.z).mean())
    assert res.effect("x", values=[0, 1], new=df.assign(z=0)).estimate.item() == 0
    with pytest.raises(DataError, match="exposure of 0"):
        res.effect("z", values=[1, 2], new=df.assign(z=0))


def test_slopes_at_awkward_values(df):
    df = df.assign(tiny=np.exp(5 * df.x), clock=1.7e9 + 100 * df.z)
    res = robustlm.fit("y ~ log(tiny) + clock", df, method="ols")
    assert res.effect("tiny").estimate.item() == pytest.approx(res.params.iloc[1] * (1 / df.tiny).mean(), rel=1e-3)
    assert res.effect("clock").estimate.item() == pytest.approx(res.params.clock)
    assert np.isfinite(robustlm.fit("y ~ bs(z, df=5)", df).effect("z").estimate.item())  # and without a warning


@pytest.mark.parametrize("size", [1e-3, 2e4, 1e7, 1e12])
@pytest.mark.parametrize(
    ("term", "derivative"),
    [
        ("log1p(amount)", lambda x: 1 / (1 + x)),
        ("log(amount + 0.01)", lambda x: 1 / (0.01 + x)),
        ("sqrt(amount + 1)", lambda x: 0.5 / np.sqrt(1 + x)),
        ("np.arcsinh(amount)", lambda x: 1 / np.hypot(1, x)),
        ("I(amount ** 3)", lambda x: 3 * x**2),
    ],
)
def test_a_slope_is_exact_for_amounts_with_zeros(df, size, term, derivative):
    df = df.assign(amount=size * df.cost)
    res = robustlm.fit(f"y ~ {term}", df, method="ols")
    assert_allclose(res.effect("amount").estimate, res.params.iloc[1] * derivative(df.amount).mean(), rtol=1e-5)
    at = np.array([0, size])
    found = res.effect("amount", at={"amount": at}).estimate
    assert_allclose(found, res.params.iloc[1] * derivative(at), rtol=1e-5, atol=1e-9 * found.abs().max())


@pytest.mark.parametrize("response", ["log(z)", "np.log1p(z)", "I(z ** 0.5)", "I(1 / z)", "I(2 * sqrt(z))"])
@pytest.mark.parametrize("scale", ["lift", "ratio"])
def test_a_transformed_response_has_no_ratio(df, response, scale):
    with pytest.raises(OptionError, match=r"is transformed.*log link"):
        robustlm.fit(f"{response} ~ h", df).effect("h", scale=scale)


@pytest.mark.parametrize("response", ["I(100 * z)", "I(cost / z)", "I(log(z) > 1)", "pmin(z, 4)", "z.clip(upper=4)"])
def test_an_amount_that_the_formula_computes_has_a_ratio(df, response):
    res = robustlm.fit(f"{response} ~ h", df, method="ols")
    means = pd.Series(res.model.endog).groupby(df.h).mean()
    assert res.effect("h", scale="ratio").estimate.item() == pytest.approx(means.v / means.u)


@pytest.mark.parametrize("terms", ["h + g", "h", "h * x + g"])
def test_effects_by_group_need_an_interaction(df, terms):
    res = robustlm.fit(f"y ~ {terms}", df)
    for groups in [{"by": "g"}, {"by": df.g}, {"by": ["h", "g"]}, *([{"at": {"g": ["a", "b"]}}] * ("g" in terms))]:
        with pytest.warns(DataWarning, match="no term 'h:g'"):
            res.effect("h", **groups)
    for by in ("g", df.g.to_numpy()):
        assert len(res.update(". ~ . + h * g").effect("h", by=by)) == 3  # and there is no warning


def test_one_sided_and_adjusted_tests(df):
    res = robustlm.fit("y ~ g + x", df)
    plain, wide = res.effect("g", pairs="all"), res.effect("g", pairs="all", alpha=0.1)
    greater, less = (res.effect("g", pairs="all", alternative=side) for side in ("greater", "less"))
    assert_allclose([greater["conf.low"], less["conf.high"]], wide[BOUNDS].T)
    assert np.isposinf(greater["conf.high"]).all()
    assert_allclose(greater["p.value"] + less["p.value"], 1)
    assert_allclose(np.where(plain.estimate > 0, greater["p.value"], less["p.value"]), plain["p.value"] / 2)
    for method in ("holm", "bonferroni"):
        adjusted = res.effect("g", pairs="all", adjust=method)
        assert_allclose(adjusted["p.value"], multipletests(plain["p.value"], method=method)[1])
        assert_allclose(adjusted[BOUNDS], res.effect("g", pairs="all", alpha=0.05 / 3)[BOUNDS])


def test_a_lifts_p_value_is_where_its_bound_meets_zero(df):
    res = robustlm.fit("cost ~ h * x", df)
    p = res.effect("h", scale="lift")["p.value"].item()
    assert np.abs(res.effect("h", scale="lift", alpha=p)[BOUNDS].to_numpy()).min() < 1e-6


def test_an_empty_cell_has_no_effect(df):
    with pytest.warns(DataWarning):
        res = robustlm.fit("y ~ g * h", df[(df.g != "c") | (df.h != "v")])
    with pytest.warns(DataWarning, match="cannot tell 1 result"):
        assert res.effect("g").estimate.isna().tolist() == [False, True]


def test_a_penalised_fit_has_effects_without_bounds(df):
    res = robustlm.fit("y ~ g + x", df, ridge=0.1)
    assert_allclose(res.effect("g").estimate, res.params[1:3])
    assert res.effect("g")[[*BOUNDS, "p.value"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("formula", "call", "message"),
    [
        ("y ~ C(f)", {"variable": "C(f)"}, "not a variable of the model"),
        ("y ~ x", {"variable": "x", "at": {"z": 1}}, "'z' is not a variable"),
        ("y ~ x", {"variable": ["x"]}, "name of one column"),
        ("y ~ x", {"variable": "x", "values": [1]}, "two or more"),
        ("y ~ x", {"variable": "x", "values": [1, None]}, "none of them missing"),
        ("y ~ x", {"variable": "x", "pairs": "all"}, "is a number"),
        ("y ~ x", {"variable": "x", "scale": "percent"}, "Unknown scale"),
        ("y ~ x", {"variable": "x", "values": [-5, 0], "scale": "lift"}, "means above 0"),
        ("y ~ x + I(x > 0)", {"variable": "x"}, "cuts it into levels"),
        ("y ~ floor(x)", {"variable": "x"}, "flat in every row"),
        ("y ~ I(id * (id >= 20))", {"variable": "id"}, "jumps"),
        ("y ~ sqrt(id)", {"variable": "id"}, "undefined just beside"),
        ("y ~ gappy.fillna(0)", {"variable": "gappy"}, "missing in some rows"),
        ("y ~ x | id", {"variable": "id"}, "absorbed effects"),
        ("y ~ g", {"variable": "g", "at": {"g": "a"}}, "both compared and fixed"),
        ("y ~ g + h", {"variable": "g", "at": {"h": "u"}, "by": "h"}, "both in by="),
        ("y ~ g", {"variable": "g", "values": ["a", "d"]}, "did not see"),
        ("y ~ g", {"variable": "g", "weights": "x"}, "negative"),
        ("y ~ x.shift(1)", {"variable": "x", "values": [0, 1]}, "lag"),
    ],
)
def test_what_cannot_be_answered_is_refused(df, formula, call, message):
    with pytest.raises(robustlm.RobustlmError, match=message):
        robustlm.fit(formula, df.assign(gappy=df.x.mask(df.z > 4))).effect(**call)


def test_the_effect_on_the_treated(df):
    res = robustlm.fit("y ~ h * x", df)
    treated = res.effect("h", by="h").iloc[1]
    assert treated.estimate == pytest.approx(res.effect("h", new=df[df.h == "v"]).estimate.item())


def test_group_means_are_contrasts(df):
    res = robustlm.fit("cost ~ 0 + g", df, cluster="id")
    assert_allclose(res.average(by="g")[MEAN_BOUNDS], res.conf_int())
    assert_allclose(res.average(by="g")["total"], res.fittedvalues.groupby(df.g).sum())


def test_totals_are_in_the_users_weights():
    df = pd.DataFrame({"y": [100, 200, 300], "w": [1000, 2000, 3000]})
    for weights in ("w", df.w):
        res = robustlm.fit("y ~ 1", df, weights=weights, method="ols")
        for found in (res.average(), res.average(df)):
            assert_allclose(found[["rows", "weight", "total"]], [[3, 6000, 1_400_000]])
        assert res.average(weights=np.ones(3)).total.item() == pytest.approx(700)


def test_the_training_frame_has_the_training_rows_average(df):
    df = df.assign(no=df.f)
    fits = [
        robustlm.fit("y ~ x", df, weights="w", freq_weights="f"),
        robustlm.fit("cbind(yes, no) ~ x", df, family="binomial"),
    ]
    for res in fits:
        pd.testing.assert_frame_equal(res.average(df, by="g"), res.average(by="g"))


def test_groups_of_new_rows(df):
    res, new = robustlm.fit("y ~ x + g", df), mixed(50, seed=1)
    assert_allclose(res.average(new, by=["g", "h"])["total"], res.predict(new).groupby([new.g, new.h]).sum())
    assert_allclose(res.average(new, by=new.z > 3)["mean"], res.predict(new).groupby(new.z > 3).mean())
    assert res.average(new[:2], by=["g", "f"]).index.names == ["g", "f"]
    assert res.average(new[:2], by=["first", "second"]).index.tolist() == ["first", "second"]
    with pytest.warns(DataWarning, match="leave 3 rows out"):
        assert res.average(new.assign(x=new.x.mask(new.index < 3))).rows.item() == 47
    with pytest.raises(DataError, match="None of the rows"):
        res.average(new.assign(x=np.nan))


def test_a_giant_leaves_the_lower_bound_of_a_mean_alone(randhie):
    df = randhie.assign(meddol=randhie.meddol.mask(randhie.index == randhie.index[randhie.physlm == 1][0], 5e6))
    ours, plain = (
        robustlm.fit(RAND_FORMULA, df, family="poisson", method=method).average(by=df.physlm == 1).loc[True]
        for method in ("catoni", "ols")
    )
    clean = randhie.meddol[randhie.physlm == 1].mean()
    assert 0.8 * clean < ours.mean_ci_lower < clean
    assert plain.mean_ci_upper / 2 < ours.mean_ci_upper < 2 * plain.mean_ci_upper


def test_the_mean_over_many_levels_is_nearly_unbiased_and_covers():
    rng, truth = np.random.default_rng(0), np.exp(1.5**2 / 2)
    draws = ({"y": rng.lognormal(0, 1.5, 4000), "g": np.arange(4000) % 200} for _ in range(30))
    found = pd.concat(robustlm.fit("y ~ C(g)", rows).average() for rows in draws)
    assert found["mean"].mean() == pytest.approx(truth, rel=0.04)
    assert ((found.mean_ci_lower < truth) & (truth < found.mean_ci_upper)).mean() >= 0.85


@pytest.mark.filterwarnings("ignore:The model has no term")
@pytest.mark.parametrize("family", RESPONSES)
def test_very_many_groups_are_bounded_as_a_few_are(df, family):
    res = robustlm.fit(f"{RESPONSES[family]} ~ x + g", df, family=family, cluster="id")
    each, few = res.average(by=df.index), res.average(df[:5], by=df.index[:5])
    assert_allclose(each[MEAN_BOUNDS][: len(few)], few[MEAN_BOUNDS])
    # A prediction counts its informing clusters without the rows, which errs wide.
    wider = np.ravel(res.get_prediction().se_mean) / each["mean_se"]
    assert wider.between(1 - 1e-9, 1.15).all()
    each, few = res.effect("x", by=df.index), res.effect("x", new=df[:5], by=df.index[:5])
    assert_allclose(each[BOUNDS][: len(few)], few[BOUNDS])


@pytest.mark.filterwarnings("ignore:The model has no term")
@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_dask_gives_the_same(df, family):
    dd = pytest.importorskip("dask.dataframe")
    df = df.sort_values("g").assign(h=df.h.mask(df.index < 9), x=df.x.mask(df.index > 595))
    spread, formula = dd.from_pandas(df, 3, sort=False), f"{RESPONSES[family]} ~ g * x"
    there, here = (robustlm.fit(formula, rows, family=family, weights="w", method="ols") for rows in (spread, df))
    calls = [
        lambda res, rows: res.effect("g", by=["h", "f"]),
        lambda res, rows: res.effect("x"),
        lambda res, rows: res.average(rows.dropna(subset=["x"]), by="h", at={"g": ["c"]}),
    ]
    for call in calls:
        ours, theirs = (each.reset_index().select_dtypes("number") for each in (call(there, spread), call(here, df)))
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-9)
    with pytest.raises(OptionError, match="must name columns"):
        there.average(by=df.h)


def test_a_negative_level_is_subtracted_in_brackets(df):
    res = robustlm.fit("y ~ C(lag, Treatment(-1))", df.assign(lag=np.arange(len(df)) % 3 - 2))
    assert res.effect("lag")["contrast"].tolist() == ["-2 - (-1)", "0 - (-1)"]


def test_a_number_is_not_taken_for_a_misspelling(df):
    res = robustlm.fit("y ~ factor(k)", df.assign(k=np.arange(len(df)) % 3))
    with pytest.raises(DataError, match=r"level 22, which the fit did not see\. Its levels"):
        res.average(at={"k": 22})


def test_a_group_without_events_has_no_ratio():
    df = mixed().assign(yes=lambda df: df.yes * (df.g != "b"))
    for shift in range(5):  # rounding leaves the mean of 0 a little above it or below it
        with pytest.raises(OptionError, match="needs means above 0, but one is 0"):
            robustlm.fit("yes ~ g", df[shift:], method="ols").effect("g", scale="ratio")


@pytest.mark.parametrize("variable", ["arm", "x"])
@pytest.mark.parametrize(
    "options", [{"family": "poisson"}, {"family": "tweedie", "weights": "w"}, {"family": "poisson", "cluster": "c"}]
)
def test_absorbed_effects_give_a_large_difference_the_error_that_dummies_do(variable, options):
    rng, n = np.random.default_rng(0), 4000
    df = pd.DataFrame({"x": rng.uniform(-2, 2, n), "arm": rng.choice(["a", "b"], n), "w": rng.uniform(1, 2, n)})
    df["firm"], df["c"] = rng.integers(20, size=n), rng.integers(400, size=n)
    df["y"] = np.exp(0.5 * df.x + 1.5 * (df.arm == "b")) * rng.gamma(2, 0.5, n)
    absorbed, dummies = (robustlm.fit(f"y ~ arm + x {rest}", df, **options) for rest in ("| firm", "+ C(firm)"))
    assert_allclose(absorbed.effect(variable)["std.error"], dummies.effect(variable)["std.error"], rtol=0.03)


@pytest.mark.parametrize("variable", ["arm", "x"])
@pytest.mark.parametrize("options", [{}, {"cluster": "c"}, {"weights": "w"}])
def test_absorbed_effects_give_a_large_linear_lift_the_bounds_that_dummies_do(variable, options):
    rng, n = np.random.default_rng(0), 4000
    df = pd.DataFrame({"x": rng.uniform(0, 1, n), "arm": rng.choice(["a", "b"], n), "w": rng.uniform(1, 2, n)})
    df["firm"], df["c"] = rng.integers(20, size=n), rng.integers(400, size=n)
    df["y"] = (0.2 + 3 * df.x + 9 * (df.arm == "b")) * rng.gamma(4, 0.25, n)
    fits = (robustlm.fit(f"y ~ arm + x {rest}", df, **options) for rest in ("| firm", "+ C(firm)"))
    absorbed, dummies = (each.effect(variable, scale="lift").iloc[0] for each in fits)
    assert_allclose(*([each["std.error"], each["conf.high"] - each["conf.low"]] for each in (absorbed, dummies)), 0.1)


def test_a_lifts_bounds_are_nested_even_where_far_ratios_pass_the_test():
    rng = np.random.default_rng(201)
    df = pd.DataFrame({"arm": rng.integers(2, size=160), "x": rng.normal(size=160), "t": rng.integers(10, size=160)})
    df["y"] = np.append([1e5] * 3, rng.lognormal(size=160)[3:])
    res = robustlm.fit("y ~ arm + x", df, family="tweedie", cluster="t")
    lower = [res.effect("arm", scale="lift", alpha=alpha)["conf.low"].item() for alpha in (0.01, 0.05, 0.1)]
    assert -1 < lower[0] < lower[1] < lower[2]
