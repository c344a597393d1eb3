"""What the block methods and the descent do with rare events and renamed levels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from tests.data import RESPONSES, mixed

BLOCK_METHODS = ["mom", "geomed"]


def claims(count, n=1000):
    return np.append(np.linspace(900, 1100, count + 2)[1:-1], np.zeros(n - count))


@pytest.mark.parametrize("method", BLOCK_METHODS)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("count", [1, 3, 5, 10, 25])
def test_rare_events_count(method, family, count):
    res = robustlm.fit("y ~ 1", {"y": claims(count)}, method=method, family=family)
    assert res.fittedvalues[0] == pytest.approx(count, rel=0.2)


@pytest.mark.parametrize("method", [*BLOCK_METHODS, robustlm.MedianOfMeans(blocks=41)])
@pytest.mark.parametrize("term", ["g", "dummy"])
@pytest.mark.parametrize("extras", [{}, {"cluster": "id"}, {"freq_weights": "f"}, {"weights": "f"}])
def test_events_that_are_rare_in_one_level_count(method, term, extras):
    df = pd.DataFrame({"y": np.append(claims(3), claims(600)), "g": np.repeat(["few", "many"], 1000), "f": 2})
    df = df.assign(dummy=1.0 * (df.g == "few"), id=np.arange(2000) % 250)
    assert robustlm.fit(f"y ~ {term}", df, method=method, **extras).fittedvalues[0] == pytest.approx(3, rel=0.3)


@pytest.mark.parametrize("method", BLOCK_METHODS)
def test_events_in_a_few_clusters_are_refused(method):
    with pytest.raises(robustlm.RobustlmError, match="too few clusters"):
        robustlm.fit("y ~ 1", {"y": claims(50), "id": np.arange(1000) // 25}, method=method, cluster="id")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("count", [1, 3, 10])
def test_the_descent_counts_rare_events_but_not_a_typo_among_them(family, count):
    res = robustlm.fit("y ~ 1", {"y": claims(count)}, method="rgd", family=family)
    assert res.fittedvalues[0] == pytest.approx(count, rel=0.1)
    assert res.weights[0] > 0.9
    spoiled = robustlm.fit("y ~ 1", {"y": np.append(claims(10), 1e9)}, method="rgd", family=family)
    assert spoiled.weights[1000] < 0.5


def test_the_mean_and_the_kernel_count_rare_events():
    for method in ("mom", "smoothed"):
        assert robustlm.mean(claims(3), method=method).estimate == pytest.approx(3, rel=0.2)
    certified = robustlm.mean(claims(3), method="mom", sd=60)
    assert certified.lower <= 3 <= certified.upper
    assert certified.estimate == 0  # the theorem is about the published estimator, which cannot count so few
    df = pd.DataFrame({"y": claims(3), "x": np.random.default_rng(0).normal(size=1000)})
    assert robustlm.kernel_ridge("y ~ x", df).fittedvalues.mean() == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize("method", [*BLOCK_METHODS, "rgd"])
@pytest.mark.parametrize("family", RESPONSES)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(names=st.permutations(list("abcd")))
def test_renaming_levels_changes_nothing(method, family, names):
    df = mixed(400).assign(g=np.tile(list("abcd"), 100))
    renamed = df.assign(g=df.g.map(dict(zip("abcd", names, strict=True))), h=df.h.map({"u": "z", "v": "y"}))
    before, after = (
        robustlm.fit(f"{RESPONSES[family]} ~ x + g + h", data, method=method, family=family) for data in (df, renamed)
    )
    assert_allclose(after.fittedvalues, before.fittedvalues, atol=1e-5)


def test_renaming_levels_with_identical_data_does_not_move_the_descent():
    y = np.tile(np.random.default_rng(0).lognormal(0, 2, 30), 4)
    before, after = (
        robustlm.fit("y ~ g", {"y": y, "g": np.repeat(list(names), 30)}, method="rgd") for names in ("abcd", "cadb")
    )
    assert_allclose(after.fittedvalues, before.fittedvalues, rtol=1e-5)
