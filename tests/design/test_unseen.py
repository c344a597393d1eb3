"""A level that a penalised factor has not seen gets the overall level."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.errors import DataError
from tests.fitting.portfolio import portfolio

TARIFF = "cost ~ x + band + postcode + offset(log(exposure))"


def with_new(rows, *factors):
    """Every other row has a new level."""
    return rows.assign(**{name: rows[name].mask(rows.index % 2 == 0, "new") for name in factors})


@pytest.mark.parametrize("postcodes", [5, 400])
@pytest.mark.parametrize("terms", ["postcode", "0 + postcode", "C(postcode, Sum)", "relevel(postcode, 'p004')"])
def test_it_is_buhlmanns_collective_premium(postcodes, terms):
    df = portfolio(postcodes=postcodes)
    groups = df.groupby("postcode").cost
    credibility = groups.size() / (groups.size() + 0.7 * len(df) / groups.ngroups)
    res = robustlm.fit(f"cost ~ {terms}", df, method="ols", ridge={"postcode": 0.7})
    found = res.predict(with_new(df, "postcode"))
    assert_allclose(found[::2], np.average(groups.mean(), weights=credibility))
    assert_allclose(found[1::2], res.fittedvalues[1::2])


@pytest.mark.parametrize(("ridge", "lasso"), [(0.5, 0), (0, 0.02), (0.5, 0.002), (0.5, 0.02)])
def test_it_is_glums_prediction_with_no_level(ridge, lasso):
    glum, df = pytest.importorskip("glum"), portfolio(postcodes=41)
    X = np.column_stack([df.x, pd.get_dummies(df.band, drop_first=True), pd.get_dummies(df.postcode)]).astype(float)
    own = np.arange(X.shape[1]) >= 4
    theirs = glum.GeneralizedLinearRegressor(
        family="tweedie", alpha=2, l1_ratio=0.5, P1=own * lasso / 41**0.5, P2=own * ridge / 41, gradient_tol=1e-9
    ).fit(X, df.cost, offset=np.log(df.exposure))
    ours = robustlm.fit(
        TARIFF, df, family="tweedie", method="ols", ridge={"postcode": ridge}, lasso={"postcode": lasso}
    )
    expected = theirs.predict(X * ~own, offset=np.log(df.exposure))
    assert_allclose(ours.predict(df.assign(postcode="new")), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "penalised"),
    [
        ("x * postcode", ["postcode", "x:postcode"]),
        ("band * postcode", ["postcode", "band:postcode"]),
        ("postcode * C(band, Helmert) + x", ["postcode", "band:postcode"]),
        ("band + band:postcode", ["band:postcode"]),
        ("postcode * bs(x, df=3)", ["postcode", "bs(x, df=3):postcode"]),
    ],
)
def test_under_a_ridge_interactions_give_the_mean_over_the_levels(terms, penalised):
    df = portfolio(600, 5)
    res = robustlm.fit(f"cost ~ {terms}", df, family="tweedie", ridge=dict.fromkeys(penalised, 0.3))
    each = [np.log(res.predict(df.assign(postcode=level))) for level in df.postcode.unique()]
    assert_allclose(np.log(res.predict(df.assign(postcode="new"))), np.mean(each, axis=0), atol=1e-10)


def test_random_slopes_and_a_second_factor_match_a_ridge_by_hand():
    df = portfolio(600, 5)
    postcode, region = (pd.get_dummies(df[name], dtype=float).to_numpy() for name in ("postcode", "region"))
    blocks = [np.column_stack([np.ones(600), df.x]), postcode, postcode * df[["x"]].to_numpy(), region]
    strengths = zip([0, 0.3, 2, 1], blocks, strict=True)
    penalty = np.concatenate([np.full(block.shape[1], each * np.mean(block**2)) for each, block in strengths])
    X = np.hstack(blocks)
    coef = np.linalg.solve(X.T @ X / 600 + np.diag(penalty), X.T @ df.cost / 600)
    ridge = {"postcode": 0.3, "x:postcode": 2, "region": 1}
    res = robustlm.fit("cost ~ x * postcode + region", df, method="ols", ridge=ridge)
    assert_allclose(res.predict(df.assign(postcode="new")), X[:, :2] @ coef[:2] + region @ coef[-3:])
    assert_allclose(res.predict(df.assign(postcode="new", region="new")), X[:, :2] @ coef[:2])


@pytest.mark.parametrize("band", ["band", "relevel(band, 'c')"])
def test_under_a_lasso_an_interaction_gives_the_median_over_the_levels(band):
    df = portfolio(600, 5)
    res = robustlm.fit(f"cost ~ {band} * postcode", df, method="ols", lasso={"postcode": 0.01, "band:postcode": 0.01})
    each = [res.predict(df.assign(postcode=level)) for level in df.postcode.unique()]
    assert_allclose(res.predict(df.assign(postcode="new")), np.median(each, axis=0))


def test_classes_get_the_mean_log_odds():
    df = portfolio(600, 5)
    res = robustlm.fit("band ~ x + C(f)", df, family="multinomial", method="ols", ridge={"f": 0.1})
    odds = np.exp(np.mean([np.log(res.predict(df.assign(f=level))) for level in (1, 2, 3)], axis=0))
    assert_allclose(res.predict(df.assign(f=9)), odds / odds.sum(axis=1, keepdims=True))


def test_scores_and_loaded_models_take_new_levels(tmp_path):
    df = portfolio()
    res, new = robustlm.fit(TARIFF, df, family="tweedie", lasso={"postcode": 0.02}), with_new(df, "postcode")
    # The lasso has put some levels at the overall level exactly, so one of them can stand for a new one.
    effects = res.predict(df.drop_duplicates("postcode").assign(x=0, band="a", exposure=1)).round(10)
    known = new.replace({"postcode": {"new": df.postcode[effects.index[effects == effects.mode()[0]][0]]}})
    res.save(tmp_path / "model.json")
    for each in (res, robustlm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        assert_allclose(each.predict(new), res.predict(known))
        assert_allclose(each.score(new), res.score(known), rtol=1e-6)
        pd.testing.assert_frame_equal(each.calibration(new, by="band"), res.calibration(known, by="band"))
    assert_allclose(res.average(new)["mean"], res.average(known)["mean"])
    assert_allclose(res.effect("band", new=new).estimate, res.effect("band", new=known).estimate)


@pytest.mark.parametrize(
    ("formula", "ridge", "factor"),
    [
        (TARIFF, {"postcode": 1}, "band"),
        (TARIFF, {"postcode": 1, "band": 0}, "band"),
        (TARIFF, 1, "postcode"),
        ("cost ~ x * postcode", {"postcode": 1}, "postcode"),
    ],
)
def test_other_factors_refuse_a_new_level_by_name(formula, ridge, factor):
    df = portfolio(600, 5)
    with pytest.raises(robustlm.RobustlmError, match=f"'{factor}' has the level 'new'"):
        robustlm.fit(formula, df, ridge=ridge).predict(with_new(df, factor))


@pytest.mark.parametrize("respell", [int, float, lambda code: code[1:], lambda code: f"{code} "])
def test_a_known_level_in_another_spelling_is_not_taken_for_a_new_one(respell):
    df = portfolio().assign(postcode=lambda df: df.postcode.str.replace("p", "01"))
    res = robustlm.fit("cost ~ x + factor(postcode)", df, ridge={"postcode": 0.5})
    with pytest.raises(DataError, match="which the fit saw only as '01"):
        res.predict(df.assign(postcode=df.postcode.map(respell)))
    assert res.predict(df.assign(postcode="01999")).notna().all()
