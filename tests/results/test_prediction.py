"""Predictions with bounds."""

import tracemalloc

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import robustlm
from tests.data import mixed


def test_later_edits_to_the_rows_change_nothing():
    res, new = robustlm.fit("y ~ x", mixed()), mixed(5, seed=1)
    prediction, before = res.get_prediction(new), res.get_prediction(new).summary_frame(0.1)
    new.loc[:, "x"] = 100.0
    pd.testing.assert_frame_equal(prediction.summary_frame(0.1), before)
    assert_allclose(prediction.predicted_mean, before["mean"])
    assert_allclose(prediction.se_mean, before["mean_se"])


def test_class_errors_follow_from_the_covariance():
    df = mixed()
    res = robustlm.fit("kind ~ x + z", df, family="multinomial", method="ols")
    X, p = np.column_stack([np.ones(600), df.x, df.z]), res.predict(df).to_numpy()
    gradient = np.einsum("ik,ikj,id->ikjd", p, np.eye(3)[:, 1:] - p[:, None, 1:], X).reshape(600, 3, 6)
    variance = np.einsum("ika,ab,ikb->ik", gradient, res.cov_params(), gradient)
    assert_allclose(res.get_prediction(df).se_mean, np.sqrt(variance), rtol=1e-7)


def test_many_classes_need_little_memory():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=3000), "kind": rng.integers(30, size=3000)})
    res = robustlm.fit("kind ~ x", df, family="multinomial", method="ols")
    res.get_prediction(df[:1])
    tracemalloc.start()
    frame = res.get_prediction(df).summary_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * frame.to_numpy().nbytes
