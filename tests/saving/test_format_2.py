"""Models of format 2 keep their coefficients, errors and predictions. Their estimated bounds follow today's rule."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from tests.data import mixed
from tests.saving.saved.make_v2 import FITS, HERE, answers


def assert_unchanged(res, name):
    (tidy, *same), (old_tidy, *old) = answers(res), json.loads((HERE / f"v2-{name}.expected").read_text())
    tidy, old_tidy = (np.reshape(each, (-1, 6)) for each in (tidy, old_tidy))
    assert_allclose(tidy[:, :2], old_tidy[:, :2], rtol=1e-7)
    if "estimated" in str(res.summary()):
        assert_allclose(np.diff(tidy[:, 4:]), np.diff(old_tidy[:, 4:]), rtol=0.35)
    else:
        assert_allclose(tidy[:, 3:], old_tidy[:, 3:], rtol=1e-7)
    if not res.fixed_effects:
        frame = res.get_prediction(pd.read_csv(HERE / "new.csv")).summary_frame()
        bounded = frame.columns.get_level_values(0).str.startswith("mean_")
        now, before = (np.reshape(each.pop(2), frame.shape) for each in (same, old))
        assert_allclose(now[:, ~bounded], before[:, ~bounded], rtol=1e-7)
        errors = frame.columns.get_level_values(0) == "mean_se"
        assert_allclose(now[:, errors], before[:, errors], rtol=0.1)
    for found, expected in zip(same, old, strict=True):
        assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("name", FITS)
def test_files(name):
    assert_unchanged(robustlm.load(HERE / f"v2-{name}.json"), name)


@pytest.mark.parametrize("name", ["balanced", "absorbed"])
def test_pickles(name):
    res = pickle.loads((HERE / f"v2-{name}.pickle").read_bytes())
    assert_unchanged(res, name)
    assert_allclose(res.fittedvalues, res.predict(mixed(300).loc[res.resid.index]), rtol=1e-6)


@pytest.mark.parametrize("name", FITS)
def test_a_migrated_model_can_be_saved_again(name, tmp_path):
    res = robustlm.load(HERE / f"v2-{name}.json")
    res.save(tmp_path / "again.json")
    for found, expected in zip(answers(robustlm.load(tmp_path / "again.json")), answers(res), strict=True):
        assert_allclose(found, expected, rtol=1e-12)
