import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import robustlm
from tests import published
from tests.data import design, lognormal, mixed
from tests.methods.test_papers import blocks_of


def two_point(rng, n):
    return ((rng.random(n) < 1 / n) - 1 / n) / np.sqrt(1 / n * (1 - 1 / n))


# Each has mean 0 and variance 1.
NOISES = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "student": lambda rng, n: rng.standard_t(2.1, n) / np.sqrt(21),
    "lognormal": lambda rng, n: lognormal(rng, n) / stats.lognorm.std(1.75),
    "pareto": lambda rng, n: (rng.pareto(2.2, n) - 1 / 1.2) / np.sqrt(2.2 / 1.44 / 0.2),
    "zeros": lambda rng, n: (
        ((rng.random(n) < 0.2) * rng.lognormal(size=n) - 0.2 * np.e**0.5) / np.sqrt(0.2 * np.e**2 - 0.04 * np.e)
    ),
    "two-point": two_point,
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("delta", [0.05, 0.005])
def test_coverage(noise, delta):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        res = robustlm.fit_matrix(design(rng, 300, 3), NOISES[noise](rng, 300), noise_sd=1, delta=delta)
        covered.append(res.conf_int().prod(axis=1) <= 0)
    assert res.certified
    assert np.mean(covered) >= 1 - delta


def test_the_bound_is_the_theorems_set_and_is_narrow():
    rng = np.random.default_rng(0)
    X, y, contrast = design(rng, 2000, 5), rng.normal(size=2000), np.array([0, 1, -1, 0, 0])
    res, limit = robustlm.fit_matrix(X, y, noise_sd=1), 2 * np.log(2 / 0.05)
    blocks = blocks_of(2000, round(np.sqrt(limit * 2000 / 5)))
    estimates = np.array([contrast @ np.linalg.lstsq(X[b], y[b], rcond=None)[0] for b in blocks])
    precisions = 1 / np.array([contrast @ np.linalg.inv(X[b].T @ X[b]) @ contrast for b in blocks])
    rate = np.sqrt(limit / precisions.sum())
    edges = [
        optimize.brentq(lambda t, to=to: published.phi(rate * (estimates - t) * precisions).sum() - to, -9, 9)
        for to in (limit, -limit)
    ]
    assert_allclose(res.t_test("x1 = x2").conf_int()[0], edges, rtol=1e-7)
    half_widths = np.diff(res.conf_int())[:, 0] / 2
    assert (half_widths <= 3.1 * np.sqrt(np.diag(np.linalg.inv(X.T @ X)))).all()


def test_a_contrast_that_few_blocks_see_falls_back_on_chebyshev():
    df = mixed().assign(rare=np.arange(600) < 2)
    lower, upper = robustlm.fit("y ~ rare", df, noise_sd=5).conf_int().iloc[1]
    assert (upper - lower) / 2 == pytest.approx(5 * np.sqrt((1 / 2 + 1 / 598) / 0.05))


def test_the_summary_states_the_assumptions_and_doubts_a_wrong_sigma():
    rng = np.random.default_rng(0)
    X, y = design(rng, 500, 2), rng.normal(size=500)
    honest, wrong = (" ".join(str(robustlm.fit_matrix(X, y, noise_sd=sd).summary()).split()) for sd in (1, 0.5))
    assert "assume independent rows" in honest
    assert "contradict" not in honest
    assert "contradict" in wrong
