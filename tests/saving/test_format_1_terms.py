"""Models of format 1 keep their names and predictions, even where a spelling now means something else."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustlm
from tests.saving.saved.terms import make

FOLDER = Path(make.__file__).parent
EXPECTED = dict(map(json.loads, (FOLDER / "expected.txt").read_text().splitlines()))
FUNCTIONS = {"halve": make.halve, "their_bs": make.their_bs}

pytestmark = pytest.mark.filterwarnings("ignore:.*is extrapolated")


def assert_unchanged(res, expected):
    assert (res.model.formula, list(res.params.index)) == (expected["formula"], expected["names"])
    assert_allclose(res.predict(make.table(16, 1)), np.array(expected["predicted"], float), rtol=1e-9)


@pytest.mark.parametrize("name", [name for name in EXPECTED if (FOLDER / f"{name}.json").exists()])
def test_files_and_their_copies(name, tmp_path):
    res = robustlm.load(FOLDER / f"{name}.json", functions=FUNCTIONS)
    assert_unchanged(res, EXPECTED[name])
    res.save(tmp_path / "again.json")
    assert_unchanged(robustlm.load(tmp_path / "again.json", functions=FUNCTIONS), EXPECTED[name])


@pytest.mark.parametrize("name", ["names", "weighted"])
def test_pickles(name):
    res = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert_unchanged(res, EXPECTED[name])
    assert_unchanged(pickle.loads(pickle.dumps(res)), EXPECTED[name])
    assert_allclose(res.predict(make.table(120, 0)).dropna(), res.fittedvalues)
