import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from tests.data import lognormal, summary_without_rows

SLOPES = ["x", "z"]
RESPONSES = {"gaussian": "y", "poisson": "cost", "tweedie": "cost", "gamma": "size"}


def panel(n=900, firms=60, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"firm": np.arange(n) % firms, "year": rng.integers(2000, 2008, n)})
    df["region"], df["w"], df["f"] = rng.choice(list("abc"), n), rng.uniform(0.5, 3, n), rng.integers(1, 4, n)
    level = rng.normal(size=firms)[df.firm] + 0.1 * (df.year - 2000)
    df["x"], df["z"], df["t"] = rng.normal(size=n) + level, rng.uniform(size=n), rng.uniform(0.5, 2, n)
    signal = 0.3 * df.x - 0.5 * df.z + level
    df["y"], df["size"] = signal + lognormal(rng, n, 1.2), np.exp(signal) * df.t * rng.lognormal(0, 0.8, n)
    df["cost"] = df["size"] * (rng.random(n) < 0.8)
    return df


def dummies(absorbed):
    return " + ".join(":".join(f"C({name})" for name in term.split(":")) for term in absorbed.split(" + "))


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("absorbed", ["firm", "year + firm", "firm + year + region", "firm + year:region"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "firm"}, {"freq_weights": "f"}])
@pytest.mark.filterwarnings("ignore:Not estimated")
def test_it_is_the_model_with_dummies(family, absorbed, options):
    df, start = panel(), f"{RESPONSES[family]} ~ x + z + offset(log(t))"
    ours, written = (
        robustlm.compare(formula, df, methods=["ols", "catoni"], family=family, **options).results
        for formula in (f"{start} | {absorbed}", f"{start} + {dummies(absorbed)}")
    )
    assert_allclose(ours["ols"].params, written["ols"].params[SLOPES], rtol=1e-7)
    assert_allclose(ours["ols"].fittedvalues, written["ols"].fittedvalues, rtol=1e-6, atol=1e-6)
    assert (ours["ols"].df_resid, ours["ols"].rsquared) == pytest.approx(
        (written["ols"].df_resid, written["ols"].rsquared)
    )
    ours, written = ours["catoni"], written["catoni"]
    assert (abs(ours.params - written.params[SLOPES]) < 0.05 * ours.bse).all()
    assert_allclose(ours.bse, written.bse[SLOPES], rtol=0.2)  # HC3 overstates what dummies take


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("cluster", [None, "firm", "region", ["firm", "year"]])
def test_the_plain_fit_is_pyfixests(family, cluster):
    pyfixest = pytest.importorskip("pyfixest")
    df, formula = panel(), f"{RESPONSES[family]} ~ x + z | firm + year"
    errors = "hetero" if cluster is None else {"CRV1": "+".join(np.atleast_1d(cluster))}
    expected = (pyfixest.feols if family == "gaussian" else pyfixest.fepois)(formula, df, vcov=errors)
    res = robustlm.fit(formula, df, method="ols", family=family, cluster=cluster)
    assert_allclose(res.params, expected.coef(), rtol=1e-6)
    assert_allclose(res.bse, expected.se(), rtol=1e-3)
    assert_allclose(np.diff(res.conf_int()), np.diff(expected.confint()), rtol=1e-3)


def test_clustered_errors_and_the_within_r_squared_are_those_of_demeaned_columns():
    df = panel()
    within = (df[["y", *SLOPES]] - df.groupby("firm")[["y", *SLOPES]].transform("mean")).assign(firm=df.firm)
    expected = smf.ols("y ~ x + z", within).fit(cov_type="cluster", cov_kwds={"groups": df.firm})
    res = robustlm.fit("y ~ x + z | firm", df, method="ols", cluster="firm")
    assert_allclose(res.bse, expected.bse[SLOPES])
    assert res.glance()["within.r.squared"].item() == pytest.approx(expected.rsquared)
    assert "firm (60 levels)" in str(res.summary())
    assert f"{expected.rsquared:.3f} within" in str(res.summary())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_fixed_effects_predictions_and_saving(family, tmp_path):
    df = panel()
    res = robustlm.fit(f"{RESPONSES[family]} ~ x + z | firm + year", df, family=family)
    firm, year = res.fixed_effects["firm"], res.fixed_effects["year"]
    eta = df[SLOPES] @ res.params + df.firm.map(firm) + df.year.map(year)
    assert year[2000] == 0
    assert_allclose(eta if family == "gaussian" else np.exp(eta), res.fittedvalues)
    res.save(tmp_path / "model.json")
    for again in (res, robustlm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        assert_allclose(again.predict(df[::7]), res.fittedvalues[::7])
        assert summary_without_rows(again) == summary_without_rows(res)
        assert again.fixed_effects["firm"].equals(firm)
        with pytest.raises(robustlm.RobustlmError, match="'firm' has the level 99"):
            again.predict(df.assign(firm=99))


def test_singletons_and_groups_of_zeros_are_dropped_and_counted():
    df = panel()
    df.loc[df.firm == 3, "cost"], df.loc[[0, 1], ["firm", "cost"]] = 0, [[100, 1], [101, 2]]
    res = robustlm.fit("cost ~ x | firm", df, family="poisson")
    assert res.nobs == 900 - 15 - 2
    assert "2 singletons dropped, 15 dropped in groups of zeros" in " ".join(str(res.summary()).split())


def test_a_covariate_that_the_effects_absorb_is_aliased():
    df = panel().assign(age=lambda df: df.year - df.firm % 7 * 3.3, twin=lambda df: df.x + df.firm)
    with pytest.warns(robustlm.RobustlmWarning, match="absorbed effects: 'age', 'twin'"):
        res = robustlm.fit("y ~ age + x + twin + z | firm + year", df)
    assert_allclose(res.conf_int().dropna(), robustlm.fit("y ~ x + z | firm + year", df).conf_int(), rtol=1e-6)
    assert_allclose(res.predict(df), res.fittedvalues)
    with pytest.warns(robustlm.RobustlmWarning, match="cannot tell"):
        assert res.effect("age").estimate.isna().all()
    with pytest.raises(robustlm.RobustlmError, match="explain all of 'age'"):
        robustlm.fit("y ~ age | firm + year", df)


@pytest.mark.parametrize("method", ["catoni", "ols"])
def test_rounding_is_not_significant_where_the_effects_explain_everything(method):
    df = panel().assign(y=lambda df: 1.7 * df.firm + df.year)
    assert robustlm.fit("y ~ x + z | firm + year", df, method=method).pvalues.min() > 0.05


def test_disconnected_sets_of_levels():
    df = panel().assign(year=lambda df: df.year + 100 * (df.firm >= 30))
    res = robustlm.fit("y ~ x + z | firm + year", df, method="ols")
    X = np.column_stack([df[SLOPES], pd.get_dummies(df[["firm", "year"]].astype(str))]).astype(float)
    assert_allclose(res.params, np.linalg.lstsq(X, df.y, rcond=None)[0][:2])
    assert res.df_resid == 900 - np.linalg.matrix_rank(X)
    assert res.fixed_effects["year"][[2000, 2100]].tolist() == [0, 0]
    with pytest.warns(robustlm.RobustlmWarning, match="1 row"):
        res.predict({"x": [0, 0], "z": [0, 0], "firm": [0, 0], "year": [2000, 2100]})


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_workers_who_rarely_change_firms(family):
    rng, worker = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    moved = (worker % 3 == 0) & (np.arange(1200) % 4 >= 2)
    df = panel(1200).assign(worker=worker, firm=worker // 3 + moved)  # a chain, joined by one mover at each link
    df["x"] = rng.normal(size=1200) + df.firm / 10
    X = np.column_stack([df.x, pd.get_dummies(df[["worker", "firm"]].astype(str)).iloc[:, :-1]]).astype(float)
    expected = sm.GLM(df["size"], X, sm.families.Gaussian() if family == "gaussian" else sm.families.Poisson()).fit()
    res = robustlm.fit("size ~ x | worker + firm", df, family=family, method="ols")
    assert_allclose(res.params, expected.params[:1], rtol=1e-7)


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.floats(0.01, 0.5), st.sampled_from(["", " + year", " + year + region"]))
def test_any_sparse_network_gives_the_least_squares_fit(seed, moving, more):
    rng, worker = np.random.default_rng(seed), np.repeat(np.arange(100), 4)
    firm = rng.integers(40, size=100)[worker] + (rng.random((100, 4)) < moving).cumsum(axis=1).ravel()
    df = panel(400, seed=seed).assign(worker=worker, firm=firm)
    df = df[df.groupby("firm").x.transform("size") > 1]
    res = robustlm.fit(f"y ~ x + z | worker + firm{more}", df, method="ols", weights="w")
    used, roots = df.loc[res.resid.index], np.sqrt(df.w[res.resid.index].to_numpy())
    X = np.column_stack([used[SLOPES], pd.get_dummies(used[list(res.fixed_effects)].astype(str))]).astype(float)
    assert_allclose(res.params, np.linalg.lstsq(X * roots[:, None], used.y * roots, rcond=1e-10)[0][:2], rtol=1e-7)
    assert robustlm.fit(f"size ~ x + z | worker + firm{more}", df, family="poisson").converged


def test_zeros_that_two_factors_separate_do_not_stop_the_fit():
    df = panel()
    extra = df[:8].assign(firm=[70] * 4 + [0] * 4, year=[1990] * 8, cost=[1.0, 2, 3, 4, 0, 0, 0, 0])
    res, without = (
        robustlm.fit("cost ~ x + z | firm + year", pd.concat(rows), family="poisson", method="ols")
        for rows in ([df, extra], [df, extra[:4]])
    )
    assert_allclose(res.params, without.params, rtol=1e-6)
    with pytest.raises(robustlm.RobustlmError, match=r"separation.*'never'"):
        robustlm.fit("cost ~ x + never | firm", df.assign(never=1.0 * (df.cost == 0) * (df.z > 0.5)), family="poisson")


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("firms", [20, 200])
def test_one_absurd_response(family, firms):
    df, response = panel(firms=firms), RESPONSES[family]
    formula = f"{response} ~ x + z | firm + year"
    clean = robustlm.fit(formula, df, family=family, cluster="firm")
    spoiled = robustlm.fit(formula, df.assign(**{response: df[response].mask(df.index == 5, 1e12)}), family=family)
    assert (abs(spoiled.params - clean.params) < 2 * clean.bse).all()
    assert spoiled.influence().kept.idxmin() == 5


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_mistyped_covariate(family):
    df, formula = panel(), f"{RESPONSES[family]} ~ x + z | firm + year"
    with pytest.warns(robustlm.RobustlmWarning, match="'x' is extreme in row 5:") as caught:
        robustlm.fit(formula, df.assign(x=df.x.mask(df.index == 5, 9999)), family=family)
    assert f"and {robustlm.fit(formula, df.drop(5), family=family).params['x']:.3g} without" in str(caught[0].message)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.floats(1e-6, 1e6))
def test_units_order_and_the_effects_own_size_do_not_matter(seed, unit):
    df = panel(200, 40, seed)
    changed = df.assign(y=(df.y + 50 * df.firm - df.year) * unit, x=df.x + 9 * df.year).sample(frac=1, random_state=0)
    res, again = robustlm.fit("y ~ x + z | firm + year", df), robustlm.fit("y ~ x + z | year + firm", changed)
    assert_allclose(again.conf_int() / unit, res.conf_int(), atol=1e-4 * res.bse.max())


@pytest.mark.parametrize(("times", "options"), [(2, {}), (5, {}), (5, {"cluster": "firm"})])
def test_errors_match_the_spread_and_bounds_cover(times, options):
    rng, (firm, year), found = np.random.default_rng(0), np.indices((100, times)).reshape(2, -1), []
    for _ in range(300):
        df = {"firm": firm, "year": year, "x": rng.normal(size=firm.size), "y": lognormal(rng, firm.size, 1.0)}
        res = robustlm.fit("y ~ x | firm + year", df, **options)
        found.append([res.params["x"] ** 2, res.bse["x"] ** 2, res.conf_int().loc["x"].prod() <= 0])
    spread, error, coverage = np.mean(found, axis=0)
    assert np.sqrt(error / spread) == pytest.approx(1, abs=0.15)
    assert coverage >= 0.93


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_rest_of_the_package_agrees_with_dummies(family):
    df, start = panel(), f"{RESPONSES[family]} ~ x * region + z"
    ours, written = (
        robustlm.fit(formula, df, family=family, method="ols")
        for formula in (f"{start} | firm + year", f"{start} + C(firm) + C(year)")
    )
    for call in (lambda res: res.effect("x", by="region"), lambda res: res.effect("region", scale="difference")):
        assert_allclose(call(ours).estimate, call(written).estimate, rtol=1e-6)
        assert_allclose(call(ours)["std.error"], call(written)["std.error"], rtol=0.2)  # no effects' errors
    assert_allclose(ours.effect("z", new=df[:50]).estimate, written.effect("z", new=df[:50]).estimate, rtol=1e-6)
    assert_allclose(ours.influence().leverage, written.influence().leverage, rtol=0.25)
    assert list(ours.compare().results) == ["ols", "catoni"]
    assert_allclose(ours.compare().shifts["ols"], written.compare(["ols"]).shifts["ols"][ours.params.index], atol=0.3)
    assert_allclose(ours.sensitivity().iloc[0], ours.params, rtol=1e-6)
    assert "Absorbed: firm" in robustlm.table([ours, written]).as_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "mom"}, "method='mom'"),
        ({"method": "adaptive"}, "method='adaptive'"),
        ({"family": "binomial"}, "binomial"),
        ({"ridge": 1}, "ridge="),
        ({"balance": True}, "balance="),
        ({"noise_sd": 1}, "certified"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, cause):
    with pytest.raises(robustlm.RobustlmError, match=f"Absorbed effects.*{cause}"):
        robustlm.fit("I(1 * (y > 0)) ~ x | firm", panel(), **options)


@pytest.mark.parametrize("call", ["average", "get_prediction"])
def test_means_have_no_bounds(call):
    with pytest.raises(robustlm.RobustlmError, match=f"{call}.*absorbed effects"):
        getattr(robustlm.fit("y ~ x | firm", panel()), call)()


@pytest.mark.parametrize("method", ["catoni", "ols"])
@pytest.mark.parametrize("absorbed", ["firm", "firm + year"])
def test_two_columns_that_together_separate_zeros_are_refused(method, absorbed):
    df = panel()
    df["other"] = df.x + (df.cost == 0) * df.z.clip(0)
    with pytest.raises(robustlm.RobustlmError, match=r"separation.*'other'"):
        robustlm.fit(f"cost ~ x + other | {absorbed}", df, family="poisson", method=method)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_an_absurd_predictor_in_an_interaction_does_not_stall_the_fit(family):
    df = panel(150, 3)
    df.loc[df.index[df.region == "c"][0], ["x", "cost"]] = 1e6, 1
    ours, written = (
        robustlm.fit(f"cost ~ x * region {rest}", df, family=family, method="ols") for rest in ("| firm", "+ C(firm)")
    )
    assert_allclose(ours.params, written.params[ours.params.index], rtol=1e-5)
