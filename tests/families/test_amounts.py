"""Gamma and Tweedie with everything that a fit can be given."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.sklearn import RobustRegressor
from tests.data import MEAN_METHODS, REFERENCE, needs_reference, summary_without_rows
from tests.fitting.portfolio import portfolio

FAMILIES = pytest.mark.parametrize(
    ("response", "family"), [("severity", "gamma"), ("cost", "tweedie"), ("cost", robustlm.Tweedie(1.9))], ids=str
)
TERMS = " ~ x + band + offset(log(exposure))"


@pytest.fixture(scope="module")
def df():
    return portfolio(2000)


@FAMILIES
@pytest.mark.parametrize("method", [*MEAN_METHODS, "adaptive"])
def test_every_method_finds_the_slope_and_is_saved(df, response, family, method, tmp_path):
    res = robustlm.fit(response + TERMS, df, family=family, method=method, weights="w", cluster="id")
    lower, upper = res.conf_int(alpha=0.01).loc["x"]
    assert 0 < lower < 0.3 < upper < 0.8
    res.save(tmp_path / "model.json")
    for again in (robustlm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        assert_allclose(again.get_prediction(df.head()).summary_frame(), res.get_prediction(df.head()).summary_frame())
        assert summary_without_rows(again) == summary_without_rows(res)


@FAMILIES
@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"lasso": 0.02}])
def test_repeats_and_partitions_change_nothing(df, response, family, options):
    dd = pytest.importorskip("dask.dataframe")
    counted = robustlm.fit(response + TERMS, dd.from_pandas(df, 2), family=family, freq_weights="f", **options)
    repeated = robustlm.fit(response + TERMS, df.loc[df.index.repeat(df.f)], family=family, **options)
    assert_allclose(counted.tidy().iloc[:, 1:], repeated.tidy().iloc[:, 1:], rtol=1e-4, atol=1e-6)


@FAMILIES
def test_one_absurd_claim_on_one_day_of_exposure(df, response, family):
    spoiled = df.copy()
    spoiled.loc[0, [response, "exposure"]] = 1e8, 1 / 365
    clean, res = (robustlm.fit(response + TERMS, rows, family=family) for rows in (df, spoiled))
    assert (abs(res.params - clean.params) < 2 * clean.bse).all()
    assert robustlm.fit(response + TERMS, spoiled, family=family, method="ols").converged


@FAMILIES
def test_the_regressor_is_the_formulas_fit(df, response, family):
    options = {"family": family, "ridge": {"urban": 1.0}, "balance": True}
    model = RobustRegressor(**options).fit(df[["x", "urban"]], df[response], sample_weight=df.exposure)
    res = robustlm.fit(f"{response} ~ x + urban", df, weights="exposure", **options)
    assert_allclose(model.predict(df[["x", "urban"]]), res.fittedvalues, rtol=1e-6)


@needs_reference
def test_french_motor_policies():
    df = pd.read_csv(REFERENCE / "french_motor.csv.xz")
    young = "I(1 * (DrivAge <= 21))"
    for family in ("poisson", "tweedie", robustlm.Tweedie(1.9)):
        res = robustlm.fit(f"loss ~ {young} + log(BonusMalus) + offset(log(Exposure))", df, family=family)
        assert res.converged and np.exp(res.conf_int().loc[young, 0]) > 1.3
    assert robustlm.fit(f"I(loss / claims) ~ {young} + Area", df, family="gamma", subset="loss > 0").converged


def test_a_plain_fit_settles_beside_an_extreme_response():
    """The rounding of its score is larger than the tolerance. In a few of these samples the steps never get shorter."""
    for rng in map(np.random.default_rng, range(60)):
        df = pd.DataFrame({"g": rng.integers(12, size=600), "x": rng.normal(size=600), "y": rng.lognormal(0, 1.5, 600)})
        df.loc[5, "y"] = 1e13
        res = robustlm.fit("y ~ C(g) + x", df, family="poisson", method="ols")
        assert res.converged
        assert_allclose(res.fittedvalues.groupby(df.g).sum(), df.y.groupby(df.g).sum(), rtol=3e-3)
