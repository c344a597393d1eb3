import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.saving import files, schema
from tests.data import mixed

SAVED = Path(__file__).with_name("saved")
STATEFUL = (
    "y ~ scale(x) + poly(z, 2):h + ns(w, 3) + bs(id, df=4) + cr(x, df=3, constraints='center'):z + C(g, "
    "Sum) + np.log(f) + I(x > x.median())"
)


def halve(values):
    return values / 2


def test_a_new_process_gives_the_same_answers(tmp_path):
    df = mixed()
    res = robustlm.fit(STATEFUL, df, cluster="id")
    res.save(tmp_path / "model.json")
    df.to_pickle(tmp_path / "new.pickle")
    script = (
        "import pandas as pd, robustlm; res = robustlm.load('model.json'); print(res.summary());"
        "pd.to_pickle((res.conf_int(0.01), "
        "res.get_prediction(pd.read_pickle('new.pickle')).summary_frame()), 'out.pickle')"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    bounds, predictions = pd.read_pickle(tmp_path / "out.pickle")
    assert printed == f"{res.summary()}\n"
    pd.testing.assert_frame_equal(bounds, res.conf_int(0.01), check_exact=True)
    pd.testing.assert_frame_equal(predictions, res.get_prediction(df).summary_frame(), rtol=1e-12)


@pytest.mark.parametrize("path", sorted(SAVED.glob("v1-*.json")), ids=lambda path: path.stem)
def test_files_of_format_1_open_whole(path):
    res, new = robustlm.load(path), pd.read_csv(SAVED / "new.csv")
    expected = json.loads((SAVED / "expected.json").read_text())[path.stem]
    frame, before = res.get_prediction(new).summary_frame(), np.array(expected["prediction"])
    column = frame.columns.get_level_values(0)
    assert_allclose(
        frame.loc[:, ~column.str.startswith("mean_")], before[:, ~column.str.startswith("mean_")], rtol=1e-9
    )
    # What a prediction's error borrows from the pooled variance follows today's rule.
    assert_allclose(frame.loc[:, column == "mean_se"], before[:, column == "mean_se"], rtol=0.1)
    assert res.model.formula[:30] in str(res.summary())
    if "estimated" not in str(res.summary()):
        assert_allclose(res.conf_int(), expected["conf_int"], rtol=1e-9)
        return
    # Format 1 had a wider rule. Today's starts from the normal quantile.
    (lower, upper), (old_lower, old_upper) = res.conf_int().to_numpy().T, np.transpose(expected["conf_int"])
    assert ((old_lower < lower) & (upper < old_upper)).all()
    assert ((upper - lower) / (old_upper - old_lower) > 0.95 * 1.96 / 2.72).all()


def test_a_file_holds_no_rows(tmp_path):
    for n in (500, 50_000):
        df = mixed(n)
        robustlm.fit("y ~ x + g", df, weights="w", cluster="id").save(tmp_path / f"{n}.json")
    text = (tmp_path / "50000.json").read_text()
    assert len(text) < 1.1 * len((tmp_path / "500.json").read_text())
    assert not any(repr(value) in text for value in df.y[:2000].tolist())


@pytest.mark.parametrize(
    "call",
    [
        lambda r: r.resid,
        lambda r: r.predict(),
        lambda r: r.influence(),
        lambda r: r.compare(),
        lambda r: r.average(),
        lambda r: r.plot(),
    ],
)
def test_what_needs_the_rows_says_so(call, tmp_path):
    robustlm.fit("y ~ x + z", mixed()).save(tmp_path / "model.json")
    with pytest.raises(robustlm.RobustlmError, match="needs the training rows"):
        call(robustlm.load(tmp_path / "model.json"))


def test_own_functions_are_passed_to_load_and_constants_are_kept(tmp_path):
    df, cutoff, rates = mixed(), np.float64(2.5), {"a": 1, "b": 4, "c": 2}  # noqa: F841
    res = robustlm.fit("y ~ halve(x) + I(z > cutoff)", df)
    res.save(tmp_path / "model.json")
    with pytest.raises(robustlm.RobustlmError, match="functions="):
        robustlm.load(tmp_path / "model.json")
    assert_allclose(robustlm.load(tmp_path / "model.json", functions={"halve": halve}).predict(df), res.fittedvalues)
    with pytest.raises(robustlm.RobustlmError, match=r"'\.map'"):
        robustlm.fit("y ~ g.map(rates)", df).save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("term", "change"),
    [
        ("open('ran', 'w').write('')", {}),
        ("__import__('os').mkdir('ran')", {}),
        ("eval(\"open('ran', 'w')\")", {}),
        ("x.to_csv('ran')", {}),
        ("x.apply('to_csv', args=('ran',))", {}),
        ("np.savetxt('ran', x)", {}),
        ("I(np).savetxt('ran', x)", {}),
        ("I([open('ran', 'w') for i in x])", {}),
        ("I(f\"{open('ran', 'w')}\")", {}),
        ("x.__class__", {}),
        ("os.mkdir('ran')", {"modules": {"os": "os"}}),
        ("I(x)", {"modules": {"z": "this"}}),
        ("open('ran', 'w')", {"functions": ["open"]}),
    ],
)
def test_loading_runs_no_code_from_the_file(term, change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    robustlm.fit("y ~ x", mixed()).save("model.json")
    document = json.loads(Path("model.json").read_text())
    document["model"]["spec"].update(change)
    document["model"]["spec"]["predictors"][0]["expression"] = f"I(x + {term})"
    Path("model.json").write_text(json.dumps({**document, "sha256": files._digest(document["model"])}))
    with pytest.raises(robustlm.RobustlmError, match=r"code|module|not one that a file can hold"):
        robustlm.load("model.json").predict(mixed())
    assert os.listdir() == ["model.json"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "not a robustlm model"),
        (lambda text: text.replace('"rows": 600', '"rows": 601'), "checksum"),
        (lambda text: text.replace(f'"version": {schema.VERSION}', '"version": 99'), "newer robustlm"),
    ],
)
def test_damaged_and_newer_files(spoil, message, tmp_path):
    path = tmp_path / "model.json"
    robustlm.fit("y ~ x", mixed()).save(path)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(robustlm.RobustlmError, match=message):
        robustlm.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text("old")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(robustlm.RobustlmError, match="No space"):
        robustlm.fit("y ~ x", mixed()).save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.json", "old")]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda res: pickle.loads(pickle.dumps(res))])
@pytest.mark.parametrize("options", [{}, {"method": "mom", "cluster": "id"}, {"lasso": "cv"}, {"noise_sd": 5}])
def test_pickle_and_deepcopy_keep_the_rows(clone, options):
    df = mixed().assign(x=lambda df: df.x.mask(df.index == 4))
    res = robustlm.fit("y ~ halve(x) + np.log(z) + g", df, **options)
    again = clone(clone(res))
    pd.testing.assert_frame_equal(again.augment(), res.augment())
    pd.testing.assert_frame_equal(again.average(by="h"), res.average(by="h"))
    assert str(again.compare()) == str(res.compare())


def test_comparisons_and_kernel_fits_pickle():
    df = mixed()
    comparison, curve = robustlm.compare("y ~ np.log(z)", df, cv=2), robustlm.kernel_ridge("y ~ np.log(z)", df)
    assert str(pickle.loads(pickle.dumps(comparison))) == str(comparison)
    assert_allclose(pickle.loads(pickle.dumps(curve)).predict(df), curve.fittedvalues)


def test_matrix_penalised_and_aliased_fits_are_saved(tmp_path):
    df = mixed().assign(twice=lambda df: 2 * df.x)
    with pytest.warns(robustlm.RobustlmWarning, match="aliased"):
        aliased = robustlm.fit("y ~ x + twice", df)
    for res in (
        aliased,
        robustlm.fit_matrix(df[["x", "z"]], df.y),
        robustlm.fit("y ~ x + g", df, lasso=0.1),
        robustlm.fit("y ~ x", df, noise_sd=5),
    ):
        res.save(tmp_path / "model.json")
        loaded = robustlm.load(tmp_path / "model.json")
        assert str(loaded.summary(0.2)) == str(res.summary(0.2))
        assert_allclose(loaded.cov_params(), res.cov_params())
        assert_allclose(loaded.predict(df), res.fittedvalues)


@pytest.mark.parametrize("method", ["catoni", "adaptive"])
def test_a_pickle_from_another_solver_keeps_its_coefficients(method, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    data = pd.DataFrame({"x": x, "y": 2 * x + rng.lognormal(size=400)})
    with monkeypatch.context() as earlier:
        earlier.setattr("robustlm.numerics.iteration.TOLERANCE", 1e-2)
        earlier.setattr("robustlm.methods.adaptive.shift.ROUNDS", 2)
        res = robustlm.fit("y ~ x", data, method=method)
    again = pickle.loads(pickle.dumps(res))
    assert_allclose(again.fittedvalues, res.fittedvalues, atol=1e-9)
    pd.testing.assert_frame_equal(again.average(), res.average(), rtol=0.02)


@pytest.mark.parametrize("path", ["file/model.json", "file/deeper/model.json", "long" * 100 + "/model.json", "."])
def test_a_path_that_cannot_be_written_gets_our_own_error(tmp_path, path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(robustlm.errors.SavedModelError, match="Cannot save to"):
        robustlm.fit("y ~ 1", {"y": [1, 2, 4]}, method="ols").save(tmp_path / path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("variable", ["g", "x", "f", "yes"])
def test_a_loaded_model_gives_effects_on_new_rows(variable, tmp_path):
    df = mixed(3000)
    res = robustlm.fit("cost ~ relevel(g, 'b') + x + C(f) + yes", df, family="poisson")
    res.save(tmp_path / "model.json")
    ours, expected = (each.effect(variable, new=df) for each in (robustlm.load(tmp_path / "model.json"), res))
    pd.testing.assert_frame_equal(ours, expected, rtol=0.02)
