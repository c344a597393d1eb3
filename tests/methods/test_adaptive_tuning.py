"""The adaptive method's tuning.

It was set by simulation, and no formula gives the right answer. So, apart from the limits that the manual states, these
tests record today's numbers, in order that they move only on purpose. They do not show that those numbers are right;
test_adaptive.py does that. After a deliberate change, check the benchmarks and record the numbers again.
"""

import warnings

import numpy as np
import pytest

import robustlm
from tests.data import design


def shifted(n, columns=2, sigma=1.75, slope=1.0):
    rng = np.random.default_rng(0)
    X = design(rng, n, columns)
    return X, slope * X[:, 1] + rng.lognormal(0, sigma, n)


def small_group():
    X, y = shifted(300, slope=0)
    X[:, 1] = np.arange(300) < 5
    return X, y


def symmetric(n, df):
    rng = np.random.default_rng(0)
    X = design(rng, n, 2)
    return X, X[:, 1] + rng.standard_t(df, n)


def rounded(n, slope):
    X, y = shifted(n, slope=slope)
    return X, np.rint(y)


def tied(n, rows, quantile):
    """So many rows, whatever their covariate, have the response at this quantile."""
    X, y = shifted(n)
    y[:rows] = np.quantile(y[rows:], quantile) - 0.001
    return X, y


SAMPLES = {
    "few rows": lambda: shifted(100),
    "many rows": lambda: shifted(10_000),
    "many columns": lambda: shifted(500, columns=12),
    "a sharp edge": lambda: shifted(2000, columns=4, sigma=3),
    "a blunt edge": lambda: shifted(1000, sigma=0.75),
    "slow progress": lambda: shifted(400, columns=20, sigma=1.5),
    "symmetric noise": lambda: symmetric(300, df=10),
    "nearly normal noise": lambda: symmetric(60, df=30),
    "a small group": small_group,
    "a heap of 0.4%": lambda: tied(3000, 12, 0.5),
    "a heap of 0.6%": lambda: tied(3000, 18, 0.5),
    "a few rows to each value": lambda: rounded(200, slope=20),
}
# The first slope and its standard error.
RECORDED = {
    "few rows": (0.9933, 0.04147),
    "many rows": (0.99897, 0.0007804),
    "many columns": (0.97932, 0.01491),
    "a sharp edge": (0.999157, 0.001364),
    "a blunt edge": (1.00514, 0.01284),
    "slow progress": (1.01186, 0.02265),
    "symmetric noise": (1.08907, 0.06045),
    "nearly normal noise": (1.0688, 0.157),
    "a small group": (-0.074, 1.063),
    "a heap of 0.4%": (0.998673, 0.001789),
    "a heap of 0.6%": (0.997582, 0.00207),
    "a few rows to each value": (19.93045, 0.05193),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_recorded_slope_and_standard_error(sample):
    res = robustlm.fit_matrix(*SAMPLES[sample](), method=robustlm.Adaptive(check=False))
    slope, se = RECORDED[sample]
    assert res.params.iloc[1] == pytest.approx(slope, abs=0.02 * se)
    assert res.bse.iloc[1] == pytest.approx(se, rel=0.005)


def reason_to_give_way(X, y, check):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", robustlm.RobustlmWarning)
        robustlm.fit_matrix(X, y, method=robustlm.Adaptive(check=check))
    return " ".join(str(each.message) for each in caught if "not the adaptive ones" in str(each.message))


def spreading(n, sigma, growth):
    """The noise's scale changes with the covariate, against the method's assumption."""
    X, noise = shifted(n, sigma=sigma, slope=0)
    return X, (noise - np.quantile(noise, 0.01)) * np.exp(growth * X[:, 1])


@pytest.mark.parametrize(
    ("n", "sigma", "unseen", "seen"), [(300, 0.1, 0.187, 0.198), (300, 1, -0.2665, -0.272), (1000, 3, 0.398, 0.412)]
)
def test_the_recorded_departure_at_which_the_check_gives_way(n, sigma, unseen, seen):
    """The gain in precision is slight, middling or vast, and the check's level falls as the gain rises."""
    assert not reason_to_give_way(*spreading(n, sigma, unseen), check=True)
    assert "do more than shift" in reason_to_give_way(*spreading(n, sigma, seen), check=True)


@pytest.mark.parametrize(("columns", "least"), [(2, 20), (10, 40)])
def test_it_needs_twenty_rows_and_four_for_each_column(columns, least):
    assert "too few rows" in reason_to_give_way(*shifted(least - 1, columns), check=False)
    assert "too few rows" not in reason_to_give_way(*shifted(least, columns), check=False)


@pytest.mark.parametrize(("quantile", "most"), [(0, 20), (0.5, 200)])
def test_a_heap_may_hold_a_fiftieth_of_the_rows_at_an_end_and_a_fifth_elsewhere(quantile, most):
    assert "share one value" not in reason_to_give_way(*tied(1000, most, quantile), check=False)
    assert "share one value" in reason_to_give_way(*tied(1000, most + 1, quantile), check=False)
