"""Models of format 2 give the numbers that they gave when they were saved."""

import json
import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.saving import schema
from tests.data import mixed
from tests.saving.saved.make_v2 import FITS, HERE, answers


def assert_unchanged(res, name):
    for found, expected in zip(answers(res), json.loads((HERE / f"v2-{name}.expected").read_text()), strict=True):
        assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("name", FITS)
def test_files(name):
    assert_unchanged(robustlm.load(HERE / f"v2-{name}.json"), name)


@pytest.mark.parametrize("name", ["balanced", "absorbed"])
@pytest.mark.skipif(int(pd.__version__[0]) < 3, reason="the pickles hold frames of pandas 3")
def test_pickles(name):
    res = pickle.loads((HERE / f"v2-{name}.pickle").read_bytes())
    assert_unchanged(res, name)
    assert_allclose(res.fittedvalues, res.predict(mixed(300).loc[res.resid.index]), rtol=1e-6)


def test_the_current_version_has_files():
    assert list(HERE.glob(f"v{schema.VERSION}-*.json"))
