"""What every method promises, in every family that it takes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import robustlm
from robustlm.numerics import rows
from tests.data import MEAN_METHODS, METHODS, RESPONSES, UNSPLIT_METHODS, mixed, summary_without_rows

CASES = [(method, family) for family in RESPONSES for method in (METHODS if family == "gaussian" else MEAN_METHODS)]
CASES += [("adaptive", "gaussian"), ("adaptive", "poisson")]
# Rows that are repeated look like more evidence than they are, and could set off the adaptive method's check.
UNSPLIT_CASES = [case for case in CASES if case[0] in UNSPLIT_METHODS]
UNSPLIT_CASES += [(robustlm.Adaptive(check=False), family) for family in ("gaussian", "poisson")]


@pytest.mark.parametrize(("method", "family"), CASES)
@pytest.mark.parametrize(
    "extras", [{}, {"weights": "w", "cluster": "id"}, {"freq_weights": "f"}], ids=["plain", "clustered", "repeated"]
)
def test_contract(method, family, extras, tmp_path):
    df = mixed().set_axis(np.arange(600)[::-1] * 2)
    formula, before = f"{RESPONSES[family]} ~ x + z + g", df.copy()
    res = robustlm.fit(formula, df, method=method, family=family, **extras)
    assert_frame_equal(df, before)
    assert (res.method, res.family, res.converged) == (method, family, True)
    assert res.params.equals(robustlm.fit(formula, df, method=method, family=family, **extras).params)

    tidy = res.tidy()
    assert ((tidy["conf.low"] <= tidy.estimate) & (tidy.estimate <= tidy["conf.high"])).all()
    assert ((tidy["p.value"] < 0.05) == (tidy["conf.low"] * tidy["conf.high"] > 0)).all()
    assert_allclose(np.diag(res.cov_params()), tidy["std.error"] ** 2)
    assert res.excess_risk_bound > 0

    assert res.weights.between(0, 1).all()
    assert res.resid.index.equals(df.index)
    assert_allclose(res.predict(df), res.fittedvalues, atol=1e-10)
    frame = res.get_prediction(df).summary_frame()
    assert ((frame["mean_ci_lower"] <= frame["mean"] + 1e-12) & (frame["mean"] <= frame["mean_ci_upper"] + 1e-12)).all(
        axis=None
    )
    average = res.average(by="h")
    assert ((average.mean_ci_lower <= average["mean"]) & (average["mean"] <= average.mean_ci_upper)).all()
    assert len(res.augment()) == len(res.influence()) == len(df)
    assert res.glance().shape[0] == 1
    assert res.wald_test_terms().table.pvalue["x"] < 0.01

    res.save(tmp_path / "model.json")
    for restored in (robustlm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        assert summary_without_rows(restored) == summary_without_rows(res)
        assert_frame_equal(restored.get_prediction(df).summary_frame(), frame)


@pytest.mark.parametrize("method", [*METHODS, "adaptive"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_of_the_response_and_columns(method, unit):
    df = mixed()
    res = robustlm.fit("y ~ x + z + g", df, method=method)
    scaled = robustlm.fit("y ~ x + z + g", df.assign(y=df.y * unit), method=method)
    assert_allclose(scaled.params / unit, res.params, rtol=1e-6)
    assert_allclose(scaled.conf_int() / unit, res.conf_int(), rtol=1e-6)
    moved = robustlm.fit("y ~ x + z + g", df.assign(x=df.x * unit, z=df.z + 1e6), method=method)
    assert_allclose(moved.fittedvalues, res.fittedvalues, atol=1e-5)


@pytest.mark.parametrize(("method", "family"), UNSPLIT_CASES)
@pytest.mark.parametrize("cluster", [None, "id"])
def test_frequency_weights_are_repeats(method, family, cluster):
    df, formula = mixed(300), f"{RESPONSES[family]} ~ x + z + g"
    weighted = robustlm.fit(formula, df, method=method, family=family, freq_weights="f", cluster=cluster)
    repeated = robustlm.fit(formula, df.loc[df.index.repeat(df.f)], method=method, family=family, cluster=cluster)
    assert weighted.nobs == repeated.nobs
    assert_allclose(weighted.params, repeated.params, rtol=1e-5, atol=1e-7)
    assert_allclose(weighted.conf_int(), repeated.conf_int(), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("method", [*METHODS, "adaptive"])
def test_the_scale_of_sampling_weights_does_not_matter(method):
    df = mixed()
    small, large = (robustlm.fit("y ~ x + g", df, method=method, weights=df.w * unit) for unit in (1e-6, 1e6))
    assert_allclose(small.conf_int(), large.conf_int(), rtol=1e-6)


@pytest.mark.parametrize(("method", "family"), UNSPLIT_CASES)
def test_chunking_changes_nothing(method, family, monkeypatch):
    df, formula = mixed(), f"{RESPONSES[family]} ~ x + z + g"
    whole = robustlm.fit(formula, df, method=method, family=family, weights="w")
    monkeypatch.setattr(rows, "CHUNK_ROWS", 70)
    chunked = robustlm.fit(formula, df, method=method, family=family, weights="w")
    assert_allclose(chunked.conf_int(), whole.conf_int(), rtol=1e-6)
    assert_allclose(chunked.weights, whole.weights, atol=1e-6)


@pytest.mark.parametrize(
    "method",
    [
        robustlm.Catoni(max_iter=1),
        robustlm.Adaptive(max_iter=1),
        robustlm.Huber(max_iter=1),
        robustlm.LeastAbsolute(1),
        robustlm.RobustDescent(max_iter=1),
        robustlm.RobustLoss(1),
    ],
    ids=lambda method: method.name,
)
def test_the_iteration_limit_is_reported(method):
    with pytest.warns(robustlm.RobustlmWarning, match="did not converge"):
        res = robustlm.fit("y ~ x", mixed(), method=method)
    assert not res.converged
    assert "did not converge" in str(res.summary())


@pytest.mark.parametrize("method", [*MEAN_METHODS, "adaptive"])
def test_an_offset_is_a_known_coefficient(method):
    df = mixed()
    with_offset = robustlm.fit("y ~ x + offset(2 * z)", df, method=method)
    assert_allclose(with_offset.params, robustlm.fit("I(y - 2 * z) ~ x", df, method=method).params, rtol=1e-6)
    once, twice = (
        robustlm.fit(f"cost ~ x + offset(log({k} * z))", df, method=method, family="poisson") for k in (1, 2)
    )
    assert_allclose(once.params - twice.params, [np.log(2), 0], atol=1e-5)


def test_results_cannot_be_changed():
    df = mixed()
    res = robustlm.fit("y ~ x", df)
    params, resid = res.params, res.resid
    spoiled = res.params
    spoiled.iloc[0], spoiled.index.name = 99.0, "renamed"
    df.loc[:, ["x", "y"]] = 0.0
    with pytest.raises(AttributeError):
        res.params = spoiled
    pd.testing.assert_series_equal(res.params, params)
    pd.testing.assert_series_equal(res.resid, resid)
