"""A file that was edited and given a new checksum is refused on loading, or works."""

import copy
import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import robustlm
from robustlm.errors import SavedModelError
from robustlm.saving import files
from tests.data import mixed

GONE = object()
EDITS = [GONE, None, "text", -1, 0, 7, 0.5, True, [], {}, {"$float": "nan"}, {"$array": ["f", [1], [1.0]]}]
FITS = {
    "default": ("y ~ x + g", {"cluster": "id"}),
    "certified": ("y ~ x", {"noise_sd": 5}),
    "classes": ("kind ~ x", {"family": "multinomial", "method": "ols"}),
    "penalised": ("cost ~ x + g", {"family": "tweedie", "ridge": {"g": 0.1}}),
    "absorbed": ("y ~ x | g + h", {}),
}


def places(value, path=()):
    """Every place in the numerical parts, with the first two items of a list standing for the others."""
    items = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    for key, item in items:
        if key != "spec":
            yield (*path, key)
            yield from places(item, (*path, key))


def edited(model, path, value):
    owner = model = copy.deepcopy(model)
    for key in path[:-1]:
        owner = owner[key]
    if value is GONE:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    return model


def use(res, df):
    str(res.summary()), res.conf_int(0.01), res.cov_params(), res.glance(), res.predict(df), res.fixed_effects
    robustlm.table([res]).as_text()
    if not res.fixed_effects:
        res.get_prediction(df).summary_frame()


@pytest.mark.parametrize("name", [*FITS, "v1-matrix"])
def test_no_edit_ends_in_a_raw_error(name, tmp_path):
    path, df, rng = tmp_path / "model.json", mixed(200), np.random.default_rng(0)
    if name in FITS:
        robustlm.fit(FITS[name][0], df, **FITS[name][1]).save(path)
    document = json.loads((path if name in FITS else Path(__file__).with_name("saved") / f"{name}.json").read_text())
    outcomes, everywhere = [], list(places(document["model"]))
    for place in rng.permutation(len(everywhere))[:150]:
        model = edited(document["model"], everywhere[place], EDITS[rng.integers(len(EDITS))])
        path.write_text(json.dumps({**document, "model": model, "sha256": files._digest(model)}))
        try:
            res = robustlm.load(path)
        except SavedModelError:
            outcomes.append("refused")
            continue
        with warnings.catch_warnings(action="ignore"):
            use(res, df[:3])
        outcomes.append("works")
    assert 0 < outcomes.count("works") < outcomes.count("refused")
