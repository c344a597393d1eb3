import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from tests.data import summary_without_rows
from tests.fitting.portfolio import portfolio

TARIFF = "cost ~ x + band + offset(log(exposure))"


@pytest.fixture(scope="module")
def df():
    return portfolio()


def assert_balanced(fitted, observed, df, balance, weights=1.0):
    for by in [np.zeros(len(df))] if balance is True else [df[name] for name in np.atleast_1d(balance)]:
        assert_allclose((weights * fitted).groupby(by).sum(), (weights * observed).groupby(by).sum(), rtol=1e-8)


@pytest.mark.parametrize("balance", [True, "band", "region", ["band", "region", "urban"]])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("cost ~ x + band + urban", "gaussian"),
        (TARIFF, "poisson"),
        (TARIFF, "tweedie"),
        ("severity ~ x + C(band, Sum) * urban", "gamma"),
        ("claimed ~ x + band", "binomial"),
    ],
)
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "freq_weights": "f", "cluster": "id"}, {"ridge": 0.1}, {"lasso": {"x": 0.01}}]
)
def test_totals_match_and_the_slope_stays(df, formula, family, balance, options):
    res = robustlm.fit(formula, df, family=family, balance=balance, **options)
    weights = df.w * df.f if "weights" in options else 1.0
    assert_balanced(res.fittedvalues, df[formula.split()[0]], df, balance, weights)
    assert_allclose(res.predict(df.head(7)), res.fittedvalues.head(7), rtol=1e-9)
    assert res.params["x"] == pytest.approx(robustlm.fit(formula, df, family=family, **options).params["x"], rel=1e-5)
    assert res.params.notna().all()
    assert "Balanced" in str(res.summary())


@pytest.mark.parametrize("method", ["catoni", "mom", "geomed", "rgd", "bjl", "adaptive", "ols", "lad", "huber"])
def test_every_method_is_balanced_within_its_bounds(df, method):
    df = df.assign(cost=df.x + df.severity / df["mean"])  # x only shifts the noise, as the adaptive method needs
    res = robustlm.fit("cost ~ x + band", df, method=method, balance=["band", "region"])
    assert_balanced(res.fittedvalues, df.cost, df, ["band", "region"])
    lower, upper = res.conf_int().T.to_numpy()
    assert (lower <= res.params).all() and (res.params <= upper).all()
    assert np.isfinite(res.get_prediction(df.head()).conf_int()).all(axis=None)
    assert "totals are off" not in str(res.summary())


def test_a_loading_is_the_groups_actual_over_expected(df):
    plain = robustlm.fit(TARIFF, df, family="tweedie").fittedvalues
    loaded = robustlm.fit(TARIFF, df, family="tweedie", balance="region").fittedvalues
    by_hand = df.cost.groupby(df.region).transform("sum") / plain.groupby(df.region).transform("sum")
    assert_allclose(loaded / plain, by_hand, rtol=1e-6)


@pytest.mark.parametrize(
    "formula", ["cost ~ 0 + band + x", "cost ~ band:region", "cost ~ x + x:band", "cost ~ .", "cost ~ C(band, Poly)"]
)
def test_any_coding_is_balanced(df, formula):
    df = df[["cost", "x", "band", "region"]]
    assert_balanced(robustlm.fit(formula, df, family="tweedie", balance="band").fittedvalues, df.cost, df, "band")


def test_many_levels_a_penalised_factor_and_an_absurd_claim():
    df = portfolio(20_000, 400).assign(cost=lambda df: df.cost.mask(df.index == 5, 1e9))
    res = robustlm.fit(TARIFF + " + postcode", df, family="tweedie", ridge={"postcode": 1.0}, balance="region")
    assert_balanced(res.fittedvalues, df.cost, df, "region")
    assert res.params["x"] == pytest.approx(0.3, abs=0.05)


def test_balancing_does_not_change_what_was_trimmed(df):
    df = df.assign(cost=df.cost.mask(df.index == 5, 1e7))
    plain, loaded = (robustlm.fit(TARIFF, df, family="tweedie", balance=balance) for balance in (False, "band"))
    assert_allclose(loaded.augment()[".weight"], plain.augment()[".weight"])


def test_saving_and_pickling(df, tmp_path):
    res = robustlm.fit(TARIFF, df, family=robustlm.Tweedie(1.7), balance=["band", "region"], weights="w")
    res.save(tmp_path / "model.json")
    thawed = pickle.loads(pickle.dumps(res))
    for again in (robustlm.load(tmp_path / "model.json"), thawed):
        assert summary_without_rows(again) == summary_without_rows(res)
        assert_allclose(again.get_prediction(df.head()).summary_frame(), res.get_prediction(df.head()).summary_frame())
    assert_allclose(thawed.fittedvalues, res.fittedvalues)


def test_dask_agrees_with_memory(df):
    dd = pytest.importorskip("dask.dataframe")
    options = {"family": "tweedie", "balance": ["band", "region"], "weights": "w"}
    spread, whole = robustlm.fit(TARIFF, dd.from_pandas(df, 3), **options), robustlm.fit(TARIFF, df, **options)
    assert_allclose(spread.params, whole.params, rtol=1e-6)
    assert_allclose(spread.conf_int(), whole.conf_int(), rtol=1e-5)


def test_compare_and_a_matrix(df):
    comparison = robustlm.compare("cost ~ x", df, balance="region", cv=3)
    assert_allclose(comparison.metrics["total_error"], 0, atol=1e-9)
    assert comparison.metrics["held_out_total_error"].abs().max() < 0.02
    res = robustlm.fit_matrix(np.column_stack([np.ones(len(df)), df.x]), df.cost, family="tweedie", balance=True)
    assert res.fittedvalues.sum() == pytest.approx(df.cost.sum())


def test_a_fits_own_formula_can_be_fitted_again(df):
    res = robustlm.fit("cost ~ x", df, balance="region")
    assert list(res.params.index) == ["Intercept", "balanced(region)[T.south]", "balanced(region)[T.west]", "x"]
    assert_allclose(robustlm.fit("cost ~ x + balanced(region)", df, balance="region").params, res.params)
    assert_allclose(robustlm.fit("cost ~ x + balanced(region)", df).params, robustlm.fit("cost ~ x", df).params)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("cost ~ x", {"balance": "regoin"}, "Did you mean 'region'"),
        ("cost ~ band", {"balance": "x"}, "continuous"),
        ("cost ~ x | band", {"balance": "region"}, "bsorbed"),
        ("cost ~ x", {"balance": 1}, "True, False"),
        ("cost ~ x", {"balance": []}, "True, False"),
        ("cost ~ x", {"balance": "cost"}, "the response"),
        ("cost ~ 0 + x", {"balance": True}, "intercept"),
        ("cost ~ 0 + x", {"balance": "region"}, "intercept"),
        ("band ~ x", {"balance": True, "family": "multinomial"}, "multinomial"),
        ("cost ~ x", {"balance": True, "noise_sd": 1}, "balance="),
        ("not_west ~ x", {"balance": "region", "family": "tweedie"}, "'west'"),
    ],
)
def test_refusals(df, formula, options, words):
    with pytest.raises(robustlm.RobustlmError, match=words):
        robustlm.fit(formula, df.assign(not_west=df.cost * (df.region != "west")), **options)


def test_the_summary_names_the_level_that_bears_the_trimming(df):
    giant = df.index[df.band == "c"][0]
    df = df.assign(cost=df.cost.mask(df.index == giant, 2000))
    res = robustlm.fit(TARIFF, df, family="tweedie", weights="w")
    ratio = (df.w * df.cost)[df.band == "c"].sum() / (df.w * res.fittedvalues)[df.band == "c"].sum()
    text = " ".join(str(res.summary()).split())
    assert f"came from band = 'c', whose observed mean is {ratio - 1:.0%} above its fitted mean" in text
    for options in ({"balance": True}, {"method": "ols"}):
        assert "Most of what" not in str(robustlm.fit(TARIFF, df, family="tweedie", **options).summary())


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "gamma"), ("I(y * (y > 1))", "tweedie"), ("floor(y)", "poisson"), ("I(1 * (x > 0))", "binomial")],
)
def test_the_advice_for_a_response_that_is_never_negative(response, family):
    x = np.linspace(-3, 3, 200)
    assert f"family='{family}'" in str(
        robustlm.fit(f"{response} ~ x", pd.DataFrame({"x": x, "y": np.exp(x)})).summary()
    )


def test_leaning_bounds_are_explained_once_and_only_then(df):
    df = df.assign(cost=df.cost.mask(df.index == 5, 1e4), calm=np.random.default_rng(0).normal(size=len(df)))
    assert str(robustlm.fit("cost ~ x + band", df).summary()).count("lean toward") == 1
    for formula, method in (("calm ~ x + band", "catoni"), ("cost ~ x", "ols"), ("I(2 * x) ~ x", "catoni")):
        assert "lean toward" not in str(robustlm.fit(formula, df, method=method).summary())


@pytest.mark.parametrize("balance", [True, "band", "region"])
@pytest.mark.parametrize("options", [{}, {"cluster": "id", "weights": "w"}, {"method": "ols"}, {"serial": "id"}])
def test_a_slope_keeps_its_bounds_and_the_total_has_those_of_a_sum(df, balance, options):
    plain, res = (robustlm.fit("cost ~ x + band", df, family="tweedie", balance=b, **options) for b in (False, balance))
    assert_allclose(res.tidy().iloc[-1, 1:].astype(float), plain.tidy().iloc[-1, 1:].astype(float), rtol=1e-4)
    assert res.wald_test_terms().table.loc["x", "pvalue"] == pytest.approx(plain.pvalues["x"], rel=1e-3)
    assert_allclose(np.sqrt(np.diag(res.cov_params())), res.bse)
    of_sum = robustlm.fit("cost ~ 1", df, **{"method": robustlm.Catoni(threshold=1e6)} | options).bse["Intercept"]
    if "serial" in options:  # with 17 runs each model borrows its own pooled variance, so sum the runs by hand
        time = df.id.rank(method="dense") - 1
        of_sum = np.linalg.norm(res.resid.groupby(17 * time // time.nunique()).sum()) * 17 / 16 / len(df)
    assert res.average()["mean_se"].item() == pytest.approx(of_sum, rel=0.05)


@pytest.mark.parametrize("method", ["catoni", "ols"])
def test_bounds_cover_when_the_model_leaves_out_the_balanced_column(method):
    population, rng = portfolio(100_000), np.random.default_rng(0)
    population["cost"] *= np.where(population.region == "west", 3, 1)
    options, new = {"family": "tweedie", "balance": "region"}, population.head(4)
    truth, covered, errors = robustlm.fit("cost ~ x", population, method="ols", **options), [], []
    values = np.append(truth.params, truth.predict(new))
    for _ in range(100):
        res = robustlm.fit("cost ~ x", population.take(rng.integers(100_000, size=2000)), method=method, **options)
        lower, upper = np.vstack([res.conf_int(), res.get_prediction(new).conf_int()]).T
        covered.append((lower <= values) & (values <= upper))
        errors.append(((res.params - truth.params) / res.bse).to_numpy())
    assert np.mean(covered) > (0.94 if method == "catoni" else 0.9)
    assert 0.8 < np.std(errors) < 1.2


def test_an_absurd_claim_moves_the_level_but_not_its_lower_bound(df):
    found = [
        robustlm.fit("cost ~ x", df.assign(cost=df.cost.mask(df.index == 5, giant)), family="tweedie", balance=True)
        for giant in (1e5, 1e9)
    ]
    assert found[1].params["Intercept"] > found[0].params["Intercept"] + 9
    assert found[1].conf_int().iloc[0, 0] == pytest.approx(found[0].conf_int().iloc[0, 0], abs=0.1)
    assert found[1].get_prediction({"x": [-0.5, 0.5]}).conf_int().to_numpy().min() > 0.3
