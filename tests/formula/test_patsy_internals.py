"""If one of these fails after an upgrade of patsy, mend robustlm/formula/vocabulary/patsy_internals.py."""

import re
from pathlib import Path

import numpy as np
import patsy
from numpy.testing import assert_allclose

import robustlm
from robustlm.data.values import Coded
from robustlm.formula.vocabulary import patsy_internals
from tests.data import mixed


class LessLeast:
    least = np.inf

    def memorize_chunk(self, x):
        self.least = min(self.least, x.min())

    def memorize_finish(self):
        pass

    def transform(self, x):
        return x - self.least


less_least = patsy.stateful_transform(LessLeast)


def test_c_still_gives_a_box_that_we_can_open():
    coded = patsy_internals.unboxed(patsy.builtins.C(["b", "a"], patsy.Sum, ["b", "a"]))
    assert isinstance(coded, Coded), "patsy.C no longer gives a _CategoricalBox"
    assert (list(coded.levels), coded.contrast) == (["b", "a"], patsy.Sum)


def test_a_stateful_transform_still_shows_its_class(tmp_path):
    assert patsy_internals.is_stateful(less_least), "patsy no longer sets __patsy_stateful_transform__"
    df = mixed()
    res = robustlm.fit("y ~ 0 + less_least(z)", df)
    assert_allclose(res.params, robustlm.fit("y ~ 0 + z", df.assign(z=df.z - df.z.min())).params)
    res.save(tmp_path / "model.json")
    loaded = robustlm.load(tmp_path / "model.json", functions={"less_least": less_least})
    assert_allclose(loaded.predict(df[:2]), res.fittedvalues[:2])


def test_all_other_uses_are_of_published_names():
    source = "".join(path.read_text() for path in Path(robustlm.__file__).parent.rglob("*.py"))
    assert "from patsy" not in source
    assert set(re.findall(r"\bpatsy\.(\w+)", source)) <= {*patsy.__all__, *patsy.builtins.__all__, "builtins"}
