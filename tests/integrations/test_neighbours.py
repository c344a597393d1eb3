import subprocess
import sys

import numpy as np
import pytest
from maketables import ETable
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import robustlm
import robustlm.integrations.stargazer
from robustlm.sklearn import RobustClassifier, RobustRegressor
from tests.data import mixed


@pytest.fixture(scope="module")
def res():
    return robustlm.fit("y ~ x + g", mixed())


def test_summary_col(res):
    text = summary_col([res, robustlm.fit("y ~ x", mixed(), method="lad")], stars=True).as_text()
    assert f"{res.params['x']:.4f}***" in text
    assert f"({res.bse['x']:.4f})" in text


def test_maketables_shows_our_intervals(res):
    table = ETable([res], coef_fmt="b:.3f \n [ci95l:.3f, ci95u:.3f]")
    assert "[{:.3f}, {:.3f}]".format(*res.conf_int().loc["x"]) in table.df.to_string()
    assert res.params.index.name is None


def test_stargazer_shows_our_intervals(res):
    table = Stargazer([res])
    table.show_confidence_intervals(True)
    for text in (table.render_html(), table.render_latex()):
        assert all(f"{edge:.3f}" in text for edge in res.conf_int().loc["x"])


def test_pipelines_and_grid_searches():
    df = mixed()
    X = df[["x", "z"]]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), RobustRegressor()), {"robustregressor__ridge": [0, 100]}, error_score="raise"
    ).fit(X, df.y)
    assert_allclose(search.predict(X), robustlm.fit("y ~ x + z", df).fittedvalues, atol=1e-6)
    grid = {"robustclassifier__method": ["catoni", "geomed"]}
    classes = GridSearchCV(make_pipeline(StandardScaler(), RobustClassifier()), grid, error_score="raise").fit(
        X, df.kind
    )
    assert classes.score(X, df.kind) > df.kind.value_counts(normalize=True).max()
    assert_allclose(classes.predict_proba(X).sum(axis=1), np.ones(600))


def test_importing_loads_no_heavy_neighbour():
    script = (
        "import sys, robustlm; print([m for m in ('statsmodels', 'sklearn', 'matplotlib', 'dask', "
        "'scipy.stats') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
