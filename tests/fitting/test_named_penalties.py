import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from robustlm.numerics import rows
from tests.fitting.portfolio import portfolio

TARIFF = "cost ~ x + band + postcode + offset(log(exposure))"


@pytest.fixture(scope="module")
def df():
    return portfolio()


@pytest.mark.parametrize("postcodes", [40, 400])
def test_a_ridge_gives_each_level_buhlmanns_credibility(postcodes):
    df = portfolio(postcodes=postcodes)
    groups = df.groupby("postcode").cost
    credibility = groups.size() / (groups.size() + 0.7 * len(df) / groups.ngroups)
    collective = np.average(groups.mean(), weights=credibility)
    expected = df.postcode.map(credibility * groups.mean() + (1 - credibility) * collective)
    for formula in ("cost ~ postcode", "cost ~ 0 + postcode"):
        assert_allclose(robustlm.fit(formula, df, method="ols", ridge={"postcode": 0.7}).fittedvalues, expected)


@pytest.mark.parametrize("postcodes", [40, 400])
@pytest.mark.parametrize(("ridge", "lasso"), [(0.5, 0), (0, 0.02), (0.5, 0.02)])
def test_a_plain_fit_is_glums(ridge, lasso, postcodes):
    glum, df = pytest.importorskip("glum"), portfolio(postcodes=postcodes)
    levels = pd.get_dummies(df.postcode, dtype=float)
    X = np.column_stack([df.x, pd.get_dummies(df.band, drop_first=True, dtype=float), levels])
    k, own = levels.shape[1], np.arange(X.shape[1]) >= 4
    theirs = glum.GeneralizedLinearRegressor(
        family="tweedie", alpha=2, l1_ratio=0.5, P1=own * lasso / k**0.5, P2=own * ridge / k, gradient_tol=1e-9
    ).fit(X, df.cost, sample_weight=df.w, offset=np.log(df.exposure))
    ours = robustlm.fit(
        TARIFF, df, family="tweedie", method="ols", weights="w", ridge={"postcode": ridge}, lasso={"postcode": lasso}
    )
    assert_allclose(ours.fittedvalues, theirs.predict(X, offset=np.log(df.exposure)), rtol=1e-5)


@pytest.mark.parametrize("coding", ["C(postcode, Treatment('p007'))", "C(postcode, Sum)", "C(postcode, Helmert)"])
@pytest.mark.parametrize("penalty", [{"ridge": {"postcode": 1.0}}, {"lasso": {"postcode": 0.02}}])
@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_the_coding_does_not_matter(df, coding, penalty, family):
    first, other = (
        robustlm.fit(f"cost ~ x + band + {term}", df, family=family, **penalty) for term in ("postcode", coding)
    )
    assert_allclose(other.fittedvalues, first.fittedvalues, rtol=1e-5, atol=1e-6)
    assert_allclose(other.predict(df.head()), first.fittedvalues.head(), rtol=1e-5)


def test_nor_does_the_coding_of_a_free_term(df):
    first, other = (
        robustlm.fit(f"cost ~ x * {term} + postcode", df, family="tweedie", ridge={"postcode": 1.0})
        for term in ("band", "C(band, Helmert)")
    )
    assert_allclose(other.fittedvalues, first.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "term", "without"),
    [
        ("cost ~ x + band + {}", "{}", "cost ~ x + band"),
        ("cost ~ 0 + band + {}", "{}", "cost ~ band"),
        ("cost ~ x + x:{}", "x:{}", "cost ~ x"),
        ("cost ~ x:{}", "{}:x", "cost ~ x"),
        ("cost ~ band * {}", "band:{}", "cost ~ band + region"),
        ("cost ~ band + band:{}", "band:{}", "cost ~ band"),
        ("cost ~ bs(x, df=3) * {}", "bs(x, df=3):{}", "cost ~ bs(x, df=3) + region"),
        ("cost ~ x + C({}, Helmert)", "C({}, Helmert)", "cost ~ x"),
        ("cost ~ x + {}", "x", "cost ~ region"),
    ],
)
def test_a_strong_penalty_removes_the_term_and_nothing_else(df, formula, term, without):
    def fitted(factor, strength):
        penalty = {term.format(factor): strength}
        return robustlm.fit(formula.format(factor), df, method="ols", ridge=penalty).fittedvalues

    assert_allclose(fitted("region", 1e9), robustlm.fit(without, df, method="ols").fittedvalues, atol=1e-6)
    assert_allclose(
        fitted("region", 1e-9), robustlm.fit(formula.format("region"), df, method="ols").fittedvalues, atol=1e-5
    )
    assert_allclose(fitted("region", 1), fitted("relevel(region, 'west')", 1), atol=1e-8)


@pytest.mark.parametrize("method", ["catoni", "mom", "geomed", "rgd", "bjl", "ols"])
def test_every_method_leaves_the_other_slopes_free(df, method):
    res = robustlm.fit(TARIFF, df, family="tweedie", method=method, ridge={"postcode": 1e3})
    assert res.params.filter(like="postcode").abs().max() < 0.01
    assert res.params["x"] == pytest.approx(0.3, abs=0.15)


def test_classes_are_treated_alike(df):
    first, other = (
        robustlm.fit(
            "band ~ x + postcode", data, family="multinomial", ridge={"postcode": 1}, method="ols"
        ).fittedvalues
        for data in (df, df.replace({"band": {"a": "z"}, "postcode": {"p000": "q"}}))
    )
    assert_allclose(first, other[list("zbcd")], atol=1e-7)


def test_a_free_column_can_be_aliased_and_a_penalised_level_can_be_all_zeros(df):
    df = df.assign(cost=df.cost * (df.postcode != "p000"))
    with pytest.warns(robustlm.RobustlmWarning, match="aliased"):
        res = robustlm.fit("cost ~ x + I(2 * x) + postcode", df, family="tweedie", ridge={"postcode": 1})
    assert list(res.params.index[res.params.isna()]) == ["I(2 * x)"]
    assert_allclose(
        res.predict(df), robustlm.fit("cost ~ x + postcode", df, family="tweedie", ridge={"postcode": 1}).fittedvalues
    )


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_cross_validation_beats_both_extremes(penalty):
    df = portfolio(12_000, 350)

    def error(formula, **options):
        return np.mean(np.log(robustlm.fit(formula, df, family="tweedie", **options).fittedvalues / df["mean"]) ** 2)

    chosen = error(TARIFF, **{penalty: {"postcode": "cv"}})
    assert chosen < min(error(TARIFF + " - postcode"), error(TARIFF, ridge={"postcode": 0.01}))


def test_the_strengths_are_reported_saved_and_shared(df, tmp_path):
    res = robustlm.fit(TARIFF, df, family="tweedie", ridge={"postcode": "cv"}, lasso={"band": 0.001}, cluster="id")
    assert res.lasso == {"band": 0.001}
    assert f"ridge = {res.ridge['postcode']:.4g} on postcode" in str(res.summary())
    assert_allclose(robustlm.fit(TARIFF, df, family="tweedie", ridge=res.ridge, lasso=res.lasso).params, res.params)
    res.save(tmp_path / "model.json")
    thawed = pickle.loads(pickle.dumps(res))
    for again in (robustlm.load(tmp_path / "model.json"), thawed):
        assert (again.ridge, str(again.summary())) == (res.ridge, str(res.summary()))
        assert_allclose(again.predict(df), res.fittedvalues)
    assert_allclose(thawed.fittedvalues, res.fittedvalues)
    assert [each.ridge for each in res.compare().results.values()] == [res.ridge] * 2


def test_dask_and_a_matrix(df):
    dd = pytest.importorskip("dask.dataframe")
    options = {"family": "tweedie", "ridge": {"postcode": 1.0}}
    assert_allclose(
        robustlm.fit(TARIFF, dd.from_pandas(df, 3), **options).params, robustlm.fit(TARIFF, df, **options).params, 1e-5
    )
    by_matrix = robustlm.fit_matrix(df[["x", "w"]].assign(const=1), df.cost, ridge={"x": 2})
    assert_allclose(by_matrix.fittedvalues, robustlm.fit("cost ~ x + w", df, ridge={"x": 2}).fittedvalues)


@pytest.mark.parametrize(
    ("formula", "ridge", "words"),
    [
        ("cost ~ x + postcode", {"postcod": 1}, "Did you mean 'postcode'"),
        ("cost ~ x", {"Intercept": 1}, "not a term that can be penalised"),
        ("cost ~ band:x + region:x", {"region:x": 1}, "lower-order terms"),
        ("cost ~ x", {"x": -1}, "at least 0"),
        ("cost ~ x", {"x": "auto"}, "'cv'"),
        ("cost ~ x", {0: 1}, "names of terms"),
        ("cost ~ C(band)", {"band": 1, "C(band)": 2}, "two spellings"),
        ("cost ~ band * region", {"band": 1}, "Name 'band:region' too"),
    ],
)
def test_refusals(df, formula, ridge, words):
    with pytest.raises(robustlm.RobustlmError, match=words):
        robustlm.fit(formula, df, ridge=ridge)


def test_the_descent_takes_a_start_but_no_fixed_step(df):
    def fit(**options):
        return robustlm.fit("cost ~ x + band", df, ridge={"band": 1}, method=robustlm.RobustDescent(**options))

    assert_allclose(fit(start=np.zeros(5)).params, fit().params, atol=1e-4)
    with pytest.raises(robustlm.RobustlmError, match="named factor"):
        fit(step=0.1)


@given(st.integers(0, 10_000), st.floats(0.01, 100), st.sampled_from(["ridge", "lasso"]))
@example(87, 0.1263081090936762, "lasso")
def test_renaming_the_levels_changes_no_premium(seed, strength, penalty):
    df = portfolio(150, 8, seed)
    names = df.postcode.unique()
    renamed = df.assign(postcode=df.postcode.map(dict(zip(names, names[::-1], strict=True))))
    options = {"family": "tweedie", "method": "ols", "balance": True, penalty: {"postcode": strength / 50}}
    first, other = (robustlm.fit("cost ~ x + postcode", rows, **options).fittedvalues for rows in (df, renamed))
    assert_allclose(first, other, rtol=1e-5)
    assert first.sum() == pytest.approx(df.cost.sum())


@pytest.mark.parametrize("method", ["ols", "catoni"])
@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_a_lasso_with_many_minima_converges_quickly(method, family):
    """A weak lasso leaves half of the levels on each side of 0, where a common shift costs nothing."""
    for seed in range(80, 90):
        df = portfolio(150, 8, seed)
        res = robustlm.fit("cost ~ x + postcode", df, family=family, method=method, lasso={"postcode": 0.0025})
        assert res.converged and res.n_iter < 40


@pytest.mark.parametrize("cluster", ["postcode", "district"])
@pytest.mark.parametrize("postcodes", [6, 40])
def test_clusters_that_hold_whole_levels_do_not_switch_off_credibility(postcodes, cluster):
    df = portfolio(postcodes=postcodes).assign(district=lambda df: df.postcode.str[-1])
    options = {"family": "tweedie", "ridge": {"postcode": "cv"}}
    assert robustlm.fit(TARIFF, df, cluster=cluster, **options).ridge == robustlm.fit(TARIFF, df, **options).ridge


def test_a_free_factor_may_be_at_its_reference_level_in_a_whole_chunk(monkeypatch):
    rng = np.random.default_rng(0)
    store = np.append(np.zeros(1500, int), rng.integers(30, size=1500))
    df = pd.DataFrame({"store": store, "g": rng.choice(list("abc"), 3000), "y": rng.lognormal(size=3000)})
    whole = robustlm.fit("y ~ C(store) + g", df, ridge={"g": 1}, method="bjl")
    monkeypatch.setattr(rows, "CHUNK_ROWS", 500)
    assert_allclose(whole.update().params, whole.params, atol=1e-6)
