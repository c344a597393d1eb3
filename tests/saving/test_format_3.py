"""Models of format 3 give the numbers that they gave when they were saved."""

import json
import pickle

import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.saving import schema
from tests.data import stratified
from tests.saving.saved.make_v3 import FITS, HERE, PICKLED, answers


def expected(name):
    return json.loads((HERE / f"v3-{name}.expected").read_text())


def test_the_current_version_has_files():
    assert list(HERE.glob(f"v{schema.VERSION}-*.json"))


@pytest.mark.parametrize("name", FITS)
def test_files(name):
    for found, saved in zip(answers(robustlm.load(HERE / f"v3-{name}.json"), name), expected(name), strict=True):
        assert_allclose(found, saved, rtol=1e-7)


@pytest.mark.parametrize("name", PICKLED)
def test_pickles(name):
    res = pickle.loads((HERE / f"v3-{name}.pickle").read_bytes())
    assert_allclose(answers(res, name)[0], expected(name)[0], rtol=1e-7)
    assert_allclose(res.fittedvalues, res.predict(stratified().loc[res.resid.index]), rtol=1e-6)
