import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from tests.data import METHODS, REFERENCE, UNSPLIT_METHODS, eight_rows, mixed, needs_reference

NIST_DIGITS = {"Filip": 7, "Wampler5": 5, "Wampler4": 7}
NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{i}" for i in range(1, 6))]


@needs_reference
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name):
    text = (REFERENCE / "nist" / f"{name}.dat").read_text()
    certified = np.array([float(value) for value in re.findall(r"^\s+B\d+\s+(\S+)\s+\S+\s*$", text, re.MULTILINE)])
    df = pd.DataFrame(np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]))
    df.columns = ["y", *(f"x{j}" for j in range(1, df.shape[1]))]
    powers = " + ".join(f"I(x1^{power})" for power in range(1, len(certified)))
    terms = "0 + x1" if name.startswith("NoInt") else "." if name == "Longley" else powers
    assert_allclose(
        robustlm.fit(f"y ~ {terms}", df, method="ols").params, certified, rtol=10.0 ** -NIST_DIGITS.get(name, 8)
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("extra", ["I(2 * x)", "one", "I(0 * x)", "I(x + z / 3)"])
def test_the_later_column_is_aliased(method, extra):
    df = mixed().assign(one=0.1 * 3)
    with pytest.warns(robustlm.RobustlmWarning, match="aliased"):
        res = robustlm.fit(f"y ~ x + z + {extra}", df, method=method)
    reference = robustlm.fit("y ~ x + z", df, method=method)
    assert np.isnan(res.params[extra])
    assert_allclose(res.conf_int()[:3], reference.conf_int(), rtol=1e-6)
    assert_allclose(res.predict(df), reference.fittedvalues, atol=1e-6)
    assert "aliased" in str(res.summary())


@pytest.mark.parametrize("method", UNSPLIT_METHODS)
def test_large_offsets_do_no_harm(method):
    df = eight_rows().assign(y=lambda df: df.y.add([0.1, 0, 0.3, 0, 0, 0.2, 0, 0]))
    slope = robustlm.fit("y ~ x", df, method=method).params["x"]
    assert robustlm.fit("y ~ x", df.assign(x=1.7e12 + 86400 * df.x), method=method).params[
        "x"
    ] * 86400 == pytest.approx(slope)
    assert robustlm.fit("y ~ x", df.assign(y=df.y + 1e9), method=method).params["x"] == pytest.approx(slope)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("truth", [(0.2, 0.3), (7, 0), (0, 0)])
@pytest.mark.parametrize("n", [12, 300])
def test_exact_fits_are_quiet_and_finite(method, truth, n):
    x = np.arange(1.0, n + 1)
    res = robustlm.fit("y ~ x", {"x": x, "y": truth[0] + truth[1] * x}, method=method)
    assert_allclose(res.params, truth, atol=1e-9)
    assert np.isfinite(res.tidy().iloc[:, 1:]).all(axis=None)
    assert truth[1] or res.pvalues["x"] > 0.05
    assert "dominates" not in str(res.summary())


@pytest.mark.parametrize(
    "terms", ["g + x", "0 + g", "0 + g + t", "g + region + t", "g:x + h", "g + g:x + h:z", "region + g + share"]
)
@pytest.mark.filterwarnings("ignore:Not estimated", "ignore:The design matrix")
def test_wide_factors_match_statsmodels(terms):
    df = mixed(4000)
    level = np.random.default_rng(1).integers(0, 60, len(df))
    df = df.assign(g=[f"g{i}" for i in level], region=[f"r{i // 3}" for i in level], share=level / 7, t=1.7e9 + df.z)
    res = robustlm.fit(f"y ~ {terms}", df, method="ols")
    reference = smf.ols(f"y ~ {terms}", df.assign(t=df.t - 1.7e9)).fit()
    assert not res._record.fit.problem.rows.chunks[0].X.is_dense
    assert res.params.notna().sum() == reference.model.rank
    assert_allclose(res.fittedvalues, reference.fittedvalues, atol=1e-7)
    assert_allclose(res.predict(df), reference.fittedvalues, atol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ cigs + packs", "y ~ packs + cigs"])
@pytest.mark.parametrize("through_text", [False, True])
def test_a_multiple_in_single_precision_is_aliased(formula, through_text):
    df = mixed().assign(cigs=lambda df: df.id * (df.g == "a"))
    df["packs"] = (df.cigs / 20).astype(np.float32)
    if through_text:
        df["packs"] = [float(f"{value:.15g}") for value in df.packs]
    with pytest.warns(robustlm.RobustlmWarning, match="aliased"):
        res = robustlm.fit(formula, df, method="ols")
    assert_allclose(res.params, [*smf.ols(formula.split("+")[0], df).fit().params, np.nan])


def test_single_precision_alone_aliases_nothing():
    df = mixed().assign(year=lambda df: (2000 + 5 * df.z).astype(np.float32))
    res = robustlm.fit("y ~ year + I(as.numeric(year)^2) + I(as.numeric(year)^3)", df, method="ols")
    assert_allclose(res.fittedvalues, robustlm.fit("y ~ poly(year, 3)", df, method="ols").fittedvalues, atol=1e-5)


@pytest.mark.parametrize("method", ["catoni", "ols", "huber"])
@pytest.mark.parametrize("scale", [1e97, 1e-97])
def test_extreme_units_that_cancel_change_nothing(method, scale):
    df = mixed()
    scaled, usual = (robustlm.fit("y ~ x", rows, method=method) for rows in (df[["x", "y"]] * scale, df))
    assert_allclose(scaled.conf_int().loc["x"], usual.conf_int().loc["x"], rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"family": "tweedie", "cluster": "id", "balance": "g"}])
@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_scale_of_the_weights_changes_nothing(options, scale):
    df = mixed()
    scaled, usual = (robustlm.fit("cost ~ x", df, weights=weights, **options) for weights in (df.w * scale, df.w))
    assert_allclose(scaled.tidy().iloc[:, 1:], usual.tidy().iloc[:, 1:], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ I(x * 1e170)", {"ridge": 1}, r"1e170\)' are beyond"),
        ("I(y * 1e97) ~ I(x * 1e-97)", {}, "1e140 apart"),
        ("y ~ x", {"weights": np.full(600, 1e308)}, "weights are so large"),
        ("I(1 * (y == max(y))) ~ x", {"family": "poisson", "ridge": "cv"}, "in only 1 row"),
        ("I(1 * (y == max(y))) ~ x", {"family": "binomial", "lasso": "cv"}, "in only 1 row"),
    ],
)
def test_extremes_name_their_cause(formula, options, words):
    with pytest.raises(robustlm.RobustlmError, match=words):
        robustlm.fit(formula, mixed(), **options)
