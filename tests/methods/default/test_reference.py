"""The package must give the numbers of the dense reference, which shares no code or constant with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import robustlm
from tests import reference

POWERS = {"gaussian": None, "poisson": 1, "tweedie": 1.5, "gamma": 2}


def sample(n, columns=3):
    """A slope, a small group, a quiet group and lognormal noise."""
    rng = np.random.default_rng(n)
    X = np.column_stack([np.ones(n), rng.normal(size=n), np.arange(n) % 8 == 0, rng.normal(size=(n, columns - 3))])
    quiet = np.where(X[:, 2] == 1, 0.1, 1)
    return X, quiet * np.exp(0.3 * X[:, 1]) * rng.lognormal(0, 1.5, n), rng


def assert_same(res, dense, contrasts):
    expected = [dense.bounds(contrast) for contrast in contrasts]
    se, tested = np.array([each.se for each in expected]), res.t_test(contrasts)
    assert_allclose((tested.effect - [each.estimate for each in expected]) / se, 0, atol=1e-4)
    assert_allclose(tested.sd, se, rtol=1e-4)
    for alpha in (0.3, 0.01):
        assert_allclose((tested.conf_int(alpha) - [each.interval(alpha) for each in expected]).T / se, 0, atol=2e-3)
    assert_allclose(tested.pvalue, [each.pvalue() for each in expected], rtol=5e-3, atol=1e-12)


@pytest.mark.parametrize("family", POWERS)
@pytest.mark.parametrize("n", [30, 400])
@pytest.mark.parametrize("given", ["nothing", "weights", "clusters", "weights and clusters", "offset"])
@pytest.mark.filterwarnings("ignore:.*extreme")
def test_estimates_bounds_and_p_values(family, n, given):
    X, y, rng = sample(n)
    weights = rng.lognormal(0, 0.5, n) if "weights" in given else None
    clusters = rng.permutation(n) % (n // 5) if "clusters" in given else None
    y = y if clusters is None else y * rng.lognormal(0, 0.7, n // 5)[clusters]
    offset = rng.uniform(-1, 1, n) if given == "offset" else np.zeros(n)
    data = {"y": y, "x": X[:, 1], "g": X[:, 2], "o": offset}
    res = robustlm.fit("y ~ x + g + offset(o)", data, family=family, weights=weights, cluster=clusters)
    dense = reference.Fit(X, y, POWERS[family], weights, clusters, offset=offset)
    assert_same(res, dense, np.vstack([np.eye(3), [1, -2, 0.5]]))
    assert_allclose(res.influence()["adjusted"], dense.adjusted, atol=1e-4 * y.mean())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.filterwarnings("ignore:.*extreme")
def test_many_columns_rare_events_and_another_delta(family):
    X, y, rng = sample(3000, columns=25)
    assert_same(robustlm.fit_matrix(X, y, family=family), reference.Fit(X, y, POWERS[family]), np.eye(25))
    X, y = X[:, :2], y * (rng.random(3000) < 0.005)
    res = robustlm.fit_matrix(X, y, family=family, delta=0.01)
    assert_same(res, reference.Fit(X, y, POWERS[family], delta=0.01), np.eye(2))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.filterwarnings("ignore:.*extreme")
def test_a_model_without_an_intercept(family):
    X, y, _ = sample(200)
    X = X[:, 1:] + [1, 0]
    assert_same(robustlm.fit_matrix(X, y, family=family), reference.Fit(X, y, POWERS[family]), np.eye(2))


@pytest.mark.parametrize("clustered", [False, True])
def test_a_joint_test_adds_up_the_bounds_of_uncorrelated_contrasts(clustered):
    levels, y = np.arange(300) % 6, np.random.default_rng(0).lognormal(0, 1.5, 300)
    X, clusters = np.column_stack([np.ones(300), np.eye(6)[levels, 1:]]), np.arange(300) % 30 if clustered else None
    dense, k = reference.Fit(X, y, clusters=clusters), 5
    turns = linalg.eigh(dense.covariance[1:, 1:], dense.inverse[1:, 1:])[1]
    statistic = 0
    for contrast in np.pad(turns.T, ((0, 0), (1, 0))):
        bounds = dense.bounds(contrast)
        factor = min(bounds.se**2 / (contrast @ dense.pooled @ contrast), 1) ** (1 / 3)
        factor *= np.sqrt(1 - (k - 1) / 29) if clustered else 1
        statistic += stats.norm.isf(bounds.pvalue() / 2) ** 2 * factor ** ((1 - 1 / k) ** 2)
    test = robustlm.fit_matrix(X, y, cluster=clusters).wald_test(np.eye(6)[1:])
    assert_allclose([test.statistic, test.pvalue], [statistic, stats.chi2.sf(statistic, k)], rtol=1e-3)


def test_three_treated_clusters():
    X, y, _ = sample(300)
    clusters = np.arange(300) % 24
    assert_same(robustlm.fit_matrix(X, y, cluster=clusters), reference.Fit(X, y, clusters=clusters), np.eye(3))
