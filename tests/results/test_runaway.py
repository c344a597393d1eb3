"""A log link on a skewed predictor is caught, and the advice mends the fit."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import robustlm


def experiment(seed, zeros=0):
    """The arm raises revenue by a tenth."""
    rng = np.random.default_rng(seed)
    pre, arm = rng.lognormal(3, 1.3, 3000), rng.integers(2, size=3000)
    pre[:zeros] = 0
    y = (1 + pre) * (1 + 0.1 * arm) * rng.lognormal(0, 0.5, 3000)
    return pd.DataFrame({"y": y, "arm": arm, "pre": pre, "z": rng.normal(size=3000)})


def warned(*args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", robustlm.RobustlmWarning)
        robustlm.fit(*args, **options)
    return [str(each.message) for each in caught if "fitted total" in str(each.message)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("zeros", "advice"), [(0, "log(pre)"), (100, "log1p(pre)")])
def test_the_predictor_to_log_is_named(seed, zeros, advice):
    data = experiment(seed, zeros)
    (message,) = warned("y ~ arm + z + pre", data, family="gamma")
    assert re.search(r"Write (\S+) in its place", message)[1] == advice
    res = robustlm.fit(f"y ~ arm + z + {advice}", data, family="gamma")
    assert res.params["arm"] == pytest.approx(np.log(1.1), abs=0.06)
    assert res.fittedvalues.sum() == pytest.approx(data.y.sum(), rel=0.15)


def test_the_advice_on_negative_fitted_values_can_be_followed():
    data = experiment(0).eval("y = y * pre**0.2")
    summary = " ".join(str(robustlm.fit("y ~ arm + pre", data).summary()).split())
    assert "try family='gamma', and write log(x) or log1p(x) for any skewed predictor x." in summary
    res = robustlm.fit("y ~ arm + log(pre)", data, family="gamma")
    assert res.params["arm"] == pytest.approx(np.log(1.1), abs=0.06)


def test_an_interaction_is_not_wrapped_in_a_logarithm():
    (message,) = warned("y ~ arm + pre:factor(arm)", experiment(0), family="gamma")
    assert "pre" in message and "log(" not in message


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ arm + log(pre)", {"family": "gamma", "weights": np.full(3000, 50.0)}),
        ("y ~ log(pre) | arm", {"family": "gamma"}),
        ("y ~ arm + pre", {"family": "poisson"}),
        ("y ~ arm + pre", {}),
    ],
)
def test_a_sound_total_raises_no_alarm(formula, options):
    assert warned(formula, experiment(0), **options) == []


@pytest.mark.parametrize("balance", [True, "arm"])
def test_balancing_does_not_hide_it(balance):
    rng = np.random.default_rng(1)
    before = rng.lognormal(3, 1.5, 3000)
    data = {"arm": rng.integers(2, size=3000), "before": before, "y": before * rng.lognormal(0, 0.7, 3000)}
    with pytest.warns(robustlm.errors.DataWarning) as caught:
        robustlm.fit("y ~ arm + before", data, family="gamma", balance=balance)
    assert any("Before balancing" in str(each.message) and "Write log(before)" in str(each.message) for each in caught)
