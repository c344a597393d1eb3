"""A saved spec is checked in full on loading."""

import copy
import json
import re
import warnings
from functools import reduce
from operator import getitem

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.design.design import from_matrix
from robustlm.design.reading import read_design
from robustlm.design.request import Request
from robustlm.errors import SavedModelError
from robustlm.families import FAMILIES
from robustlm.saving import spec as storage
from tests.data import mixed

DF = mixed(80).assign(
    size=lambda df: pd.Categorical.from_codes(df.id % 3, ["small", "medium", "large"], ordered=True),
    day=lambda df: pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(df.id * 31, "h"),
)
FORMULAS = [
    "y ~ scale(x) + poly(z, 2):h + poly(w, 2, raw=TRUE) + offset(log(w))",
    "y ~ ns(x, 2) + bs(z, df=4) + C(g, Sum)",
    "y ~ te(cr(x, df=3), cc(z, df=3), constraints='center') + cr(w, df=3, constraints='center')",
    "y ~ I(x > x.median()) + I(size > 'small') + day.dt.hour + as.numeric(factor(f)) + z.clip(*z.quantile([0.1, 0.9]))",
    "y ~ x | g + h^f",
]
SPOILERS = [None, True, -1, 7, 0.5, float("nan"), "text", [], [None], {}]


def places(value, path=()):
    """Each part, but of a long list only the ends."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        if isinstance(value, dict) or isinstance(value[key], dict) or key in (0, len(value) - 1):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def edits(state):
    for *path, last in places(state):
        for spoiler in [*SPOILERS, ...]:
            edited = copy.deepcopy(state)
            parent = reduce(getitem, path, edited)
            if spoiler is ...:
                del parent[last]
            else:
                parent[last] = spoiler
            yield (*path, last, spoiler), edited


@pytest.mark.parametrize("formula", [*FORMULAS, "kind ~ x", None])
def test_an_edit_is_refused_on_loading_or_leaves_a_spec_that_works(formula):
    request = Request(FAMILIES["multinomial"] if formula == "kind ~ x" else robustlm.Tweedie(1.3), weights=DF.w)
    data = DF.assign(y=DF.cost + 1)
    design = read_design(formula, data, request) if formula else from_matrix(DF[["x", "z"]], data.y, request)
    accepted = total = 0
    for edit, state in edits(storage.to_state(design.spec)):
        total += 1
        try:
            storage.check_storable(state)
            spec = storage.from_state(state, {})
        except SavedModelError:
            continue
        accepted += 1
        try:
            with warnings.catch_warnings(action="ignore", category=robustlm.RobustlmWarning):
                X = spec.new_rows(design.used_rows()[:9]).chunk.X
        except robustlm.RobustlmError:
            # Another level, type, name or constant is a valid model, but one for other data.
            assert {"levels", "type", "names", "named", "value", "values", "labels", "learned"} & set(edit[:-1]), edit
        else:
            assert X.width == len(spec.names) == len(spec.terms), edit
            assert np.isfinite(X.dense).all(), edit
    assert 0 < accepted < total / 4


@pytest.mark.parametrize("formula", FORMULAS[:4])
def test_a_file_has_no_private_names_and_predicts_the_same(formula, tmp_path):
    res = robustlm.fit(formula, DF, method="ols")
    res.save(tmp_path / "model.json")
    assert not re.search(
        r'"_\w|_column_', json.dumps(json.loads((tmp_path / "model.json").read_text())["model"]["spec"])
    )
    new = DF[:5].astype({"size": str}).assign(day=DF.day.dt.tz_convert("UTC"))
    assert_allclose(robustlm.load(tmp_path / "model.json").predict(new), res.fittedvalues[:5])


@pytest.mark.parametrize("zone", ["UTC", "-03:30", "dateutil/Asia/Tokyo", dateutil.tz.tzoffset("odd", 3600)])
def test_time_zones_are_kept(zone, tmp_path):
    res = robustlm.fit("y ~ day.dt.hour", DF.assign(day=DF.day.dt.tz_convert(zone)))
    res.save(tmp_path / "model.json")
    assert_allclose(robustlm.load(tmp_path / "model.json").predict(DF), res.fittedvalues)


def test_the_family_keeps_its_options_and_classes():
    for formula, family in [("cost ~ x", robustlm.Tweedie(1.3)), ("kind ~ x", FAMILIES["multinomial"])]:
        spec = read_design(formula, DF, Request(family)).spec
        assert storage.from_state(storage.to_state(spec), {}).family == spec.family


def test_a_file_remembers_that_a_term_cannot_predict(tmp_path):
    def ranks(values):
        return values.rank()

    robustlm.fit("y ~ ranks(x)", DF).save(tmp_path / "model.json")
    with pytest.raises(robustlm.RobustlmError, match="other rows"):
        robustlm.load(tmp_path / "model.json", functions={"ranks": ranks}).predict(DF)


def test_the_rows_behind_a_summary_are_not_kept():
    spec = read_design("y ~ I(x - x[g == 'a'].mean())", DF, Request()).spec
    learned = storage.to_state(spec)["predictors"][0]["learned"]
    assert learned == {"x[g == 'a'].mean()": {"kind": "summary", "value": pytest.approx(DF.x[DF.g == "a"].mean())}}
