"""Each message names the column or term, the cause and the remedy."""

import sys

import numpy as np
import pandas as pd
import pytest

import robustlm
from tests.data import eight_rows, mixed, with_gap

B = eight_rows()
MONEY = ["1,250", "$3", "2,5", "4", "5", "6", "7", "8"]


def assert_names(caught, words):
    message = str(caught)
    assert all(word in message for word in words), message
    assert "patsy" not in message.lower()
    assert "_column_" not in message


@pytest.mark.parametrize(
    ("formula", "data", "words"),
    [
        ("y ~ x", B.assign(x=MONEY), ["'x'", "numbers as text", "'1,250'", "to_numeric", "factor(x)"]),
        ("y ~ x", B.assign(x=[1.5, 2, "n/a", 4, 5, 6, 7, 8]), ["'n/a'", "to_numeric"]),
        ("y ~ x", B.assign(x=B.x.astype(str)), ["numbers as text"]),
        ("y ~ x", B.assign(x=[f"id-{i}" for i in range(8)]), ["'x'", "identifier", "factor(x)"]),
        ("y ~ x", B.assign(x=["2024-01-05", "03/02/2024"] * 4), ["dates as text", "to_datetime"]),
        ("y ~ log(x)", B.assign(x=MONEY), ["log(x)", "'x' holds text", "to_numeric"]),
        ("y ~ I(g == 'a' & x > 0)", B.assign(x=MONEY), ["'x' holds text"]),
        ("y ~ x", {"y;x": ["1;2"]}, ["'y;x'", "sep="]),
        ("y ~ I(x * 2)", B.assign(x=B.x.astype(str)), ["I(x * 2)", "holds text"]),
        ("y ~ x", B.assign(y=[*"1234567", "#DIV/0!"]), ["'y'", "'#DIV/0!'", "to_numeric"]),
        ("g ~ x", B, ["'g'", "binomial"]),
        ("log(y - 4) ~ x", B, ["log(y - 4)", "2 rows", "log of zero"]),
        ("y ~ sqrt(x - 2)", B, ["sqrt(x - 2)", "1 row"]),
        ("y ~ x", B.assign(x=[np.inf, -np.inf, *range(6)]), ["'x'", "infinite in 2 rows"]),
        ("y ~ x", B.assign(x=B.x * 1e160), ["'x'", "Rescale"]),
        ("y ~ x", B.assign(x=B.x * 1j), ["'x'", "real numbers"]),
        ("y ~ x", B.assign(x=[[1]] * 8), ["'x'"]),
        ("y ~ x", B.assign(x=np.nan), ["0 usable rows of 8", "8 in 'x'"]),
        ("y ~ x", B[:0], ["0 usable rows", "empty"]),
        ("y ~ x", B[:2], ["2 usable rows", "2 coefficients"]),
        ("y ~ x + x**2", B, ["I(x^2)"]),
        ("y ~ x^2", B, ["I(x^2)"]),
        ("y ~ x * x", B, ["I(x * x)"]),
        ("y ~ 2 * x", B, ["I()"]),
        ("y ~ Unit_Price", B.rename(columns={"x": "unit price"}), ["'Unit_Price'", "mean 'unit price'", "'g'"]),
        ("y ~ unit price", B.rename(columns={"x": "unit price"}), ["`unit price`"]),
        ("y ~ x - gg", B, ["'gg'", "mean 'g'"]),
        ("y ~ id", B.rename(columns={"x": "ID"}), ["mean 'ID'"]),
        ("y ~ lg(x)", B, ["'lg'"]),
        ("y ~ Intercept", B.rename(columns={"x": "Intercept"}), ["'Intercept'", "Rename"]),
        ("y ~ x", pd.concat([B, B.x], axis=1), ["2 columns named 'x'"]),
        ("y + x", B, ["'~'"]),
        ("y + x ~ g", B, ["more than one response"]),
        ("y ~ x +", B, ["missing"]),
        ("y ~ log(x", B, ["closing ')'"]),
        ("y ~ x + (1 | g)", B, ["random", "cluster="]),
        ("y ~ 1 | g | x ~ z", B, ["instruments"]),
        ("y ~ 1 | x ~ z", B, ["instruments"]),
        ("y ~ g + [x ~ z]", B, ["instruments"]),
        ("y ~ 1 | g[x]", B, ["varying slopes"]),
        ("y ~ 1 | x", B, ["8 are alone"]),
        ("cbind(y, x) ~ g", B, ["cbind(successes, failures)", "binomial"]),
        ("y ~ x + y", B, ["also a predictor"]),
        ("y ~ 0", B, ["nothing to estimate"]),
        ("y ~ relevel(g, ref='z')", B, ["'z' is not a level", "'a'"]),
        ("y ~ poly(x, 9)", B, ["poly(x, 9)", "number of different values"]),
        ("y ~ x", "claims.csv", ["claims.csv", "read_csv"]),
        ("y ~ x", B.to_numpy(), ["fit_matrix"]),
        ("y ~ x", {"x": [1, 2], "y": [1]}, ["equally long"]),
        (B, "y ~ x", ["formula must be text"]),
    ],
)
def test_formulas_and_data(formula, data, words):
    with pytest.raises(robustlm.RobustlmError) as caught:
        robustlm.fit(formula, data)
    assert_names(caught.value, words)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"delta": delta}, ["delta", "between 0 and 1"]) for delta in (0, 1, -0.1, "0.05", np.nan, None, True)),
        ({"method": "OLS"}, ["mean 'ols'", "'catoni'"]),
        ({"family": "weibull"}, ["family", "'poisson'"]),
        ({"wieghts": "x"}, ["'wieghts'", "mean 'weights'"]),
        ({"exposure": B.x}, ["offset(log(exposure))"]),
        ({"offset": B.x}, ["offset(o)"]),
        ({"fpc": "g"}, ["no finite population correction", "strata="]),
        ({"cov_type": "HC1"}, ["unequal variances", "cluster="]),
        ({"blocks": 3}, ["MedianOfMeans(blocks"]),
        ({"missing": "raise"}, ["1 row", "'x'", "missing='drop'"]),
        ({"seed": None}, ["seed"]),
        ({"ridge": -1}, ["ridge"]),
        ({"lasso": "auto"}, ["'cv'"]),
        ({"method": "lad", "ridge": 1}, ["'lad'", "ridge"]),
        ({"method": "huber", "family": "poisson"}, ["'huber'", "poisson"]),
        ({"method": "mom"}, ["7 rows", "3 blocks"]),
        ({"noise_sd": 1, "cluster": "g"}, ["noise_sd", "clusters"]),
        ({"noise_sd": 1, "weights": "y"}, ["noise_sd", "weights"]),
        ({"noise_sd": 1, "ridge": 1}, ["noise_sd", "penalty"]),
        ({"noise_sd": 1, "family": "poisson"}, ["noise_sd", "poisson"]),
        ({"weights": -B.x}, ["negative in 7 rows"]),
        ({"weights": "Y"}, ["no column 'Y'", "mean 'y'"]),
        ({"weights": "g"}, ["'g'", "not numbers"]),
        ({"weights": ["1", "2", "3", "4", "5", "6", "#DIV/0!", "8"]}, ["not numbers, but '#DIV/0!'"]),
        ({"weights": [1, 2]}, ["2 values for 8 rows"]),
        ({"weights": B.x.set_axis(range(10, 18))}, ["index"]),
        ({"freq_weights": B.x / 3}, ["whole", "weights="]),
        ({"cluster": [1] * 8}, ["one cluster"]),
        ({"cluster": ["g", "x", "y"]}, ["one or two columns"]),
        ({"cluster": ["g", "X"]}, ["no column 'X'", "mean 'x'"]),
        ({"weights": ["y", "x"]}, ["one column"]),
        ({"cluster": "g", "serial": "x"}, ["serial=", "cluster=", "combined"]),
        ({"serial": "g"}, ["serial=", "'g'", "to_datetime"]),
        ({"serial": ["01/02/2024", "02/01/2024"] * 4}, ["serial=", "to_datetime"]),
        ({"serial": [3] * 8}, ["same time"]),
        ({"subset": "x"}, ["subset=", "true or false"]),
        ({"subset": [1, 0] * 4}, ["subset=", "true or false"]),
        ({"subset": [True]}, ["subset=", "1 value for 8 rows"]),
        ({"subset": "x > 99"}, ["subset= keeps none"]),
        ({"subset": "X > 2"}, ["'X'", "mean 'x'"]),
        ({"family": "binomial"}, ["'y'", "between 0 and 1", "7 rows"]),
    ],
)
def test_options(options, words):
    with pytest.raises(robustlm.RobustlmError) as caught:
        robustlm.fit("y ~ x", with_gap(), **options)
    assert_names(caught.value, words)


@pytest.mark.parametrize("method", ["catoni", "ols", "mom", "rgd", "bjl"])
@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("x > 0 ~ x + z", "binomial", ["separation", "'x'", "ridge="]),
        ("I(yes * (g != 'b')) ~ x + g", "binomial", ["separation", "'g' is 'b'"]),
        ("I(cost * (g != 'a')) ~ x + g", "poisson", ["always 0", "'g' is 'a'"]),
        ("cut(x, c(-9, 0, 1, 9)) ~ x", "multinomial", ["separation", "'x'"]),
        ("y ~ x", "poisson", ["'y'", "0 or more"]),
        ("I(0 * y) ~ x", "poisson", ["same value"]),
        ("kind ~ x", "binomial", ["3 classes", "multinomial"]),
    ],
)
def test_responses_that_a_family_cannot_fit(method, formula, family, words):
    with pytest.raises(robustlm.RobustlmError) as caught:
        robustlm.fit(formula, mixed(), family=family, method=method)
    assert_names(caught.value, words)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda res: res.predict(B.assign(g="E")), ["'g'", "'E'", "did not see"]),
        (lambda res: res.predict(B[["g"]]), ["no column 'x'"]),
        (lambda res: res.predict(B.assign(x="one")), ["'x'", "must be numbers"]),
        (lambda res: res.conf_int(95), ["alpha"]),
        (lambda res: res.t_test("q = 0"), ["hypothesis", "'x'"]),
        (lambda res: res.summary(labels={"X": "ex"}), ["mean 'x'"]),
        (lambda res: res.plot("qq"), ["'tail'"]),
        (lambda res: robustlm.table([res], show="both"), ["'intervals'"]),
        (lambda res: robustlm.MedianOfMeans(block=3), ["mean 'blocks'"]),
        (lambda res: robustlm.RobustDescent(step=1, gamma=1), ["not both"]),
        (lambda res: robustlm.fit("y ~ x", B, method=robustlm.RobustDescent(step=5)), ["diverges", "step="]),
        (lambda res: robustlm.fit("y ~ x", B, ridge=1).t_test("x"), ["penalised"]),
        (lambda res: robustlm.fit_matrix(B, B.y), ["'g'", "not numeric"]),
        (lambda res: robustlm.fit_matrix(np.eye(3), [1, 2]), ["2 values for 3 rows"]),
        (lambda res: robustlm.datasets.load("rand"), ["'randhie'"]),
    ],
)
def test_other_calls(call, words):
    with pytest.raises(robustlm.RobustlmError) as caught:
        call(robustlm.fit("y ~ x + g", B))
    assert_names(caught.value, words)


def scale(values):
    raise AssertionError("the formula's own scale() should be used")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: robustlm.fit("y ~ g", B.assign(g=["a", "A", "b", "b "] * 2)), ["'g'", "'A', 'a'", "'b', 'b '"]),
        (lambda: robustlm.fit("y ~ g", B.assign(g=["\u00e9", "e\u0301", "b", "b."] * 2)), ["'\u00e9'", "'b', 'b.'"]),
        (lambda: robustlm.compare("y ~ x + z", B.assign(z=2 * B.x)), ["'z'", "aliased"]),
        (lambda: robustlm.fit("y ~ x + g", B.assign(g="a")), ["'g'", "every row"]),
        (lambda: robustlm.fit("y ~ scale(x)", B), ["'scale'", "clashes"]),
        (lambda: robustlm.fit("y ~ x", B, weights=B.x[1:]), ["lacks 1 row"]),
        (lambda: robustlm.fit("y ~ bs(x, df=3)", B).predict({"x": [20]}), ["bs(x, df=3)", "beyond its knots"]),
    ],
)
def test_warnings_point_at_the_users_line(call, words):
    with pytest.warns(robustlm.RobustlmWarning) as caught:
        call()
    assert [warning.filename for warning in caught] == [__file__]
    assert_names(caught[0].message, words)


def test_a_prediction_that_needs_an_aliased_coefficient_warns():
    with pytest.warns(robustlm.RobustlmWarning, match="aliased"):
        res = robustlm.fit("y ~ x + z", B.assign(z=2 * B.x))
    with pytest.warns(robustlm.RobustlmWarning, match="1 row depend"):
        res.predict({"x": [1, 1], "z": [2, 5]})


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(robustlm.RobustlmError, match=r'pip install "\.\[plot\]"'):
        robustlm.fit("y ~ x", B).plot()
