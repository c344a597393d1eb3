from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import robustlm
from tests.data import eight_rows, mixed

FROM_R = pd.read_csv(Path(__file__).with_name("r_reference.csv"))
R_FORMULAS = [name for name in FROM_R if "~" in name]


def ols(formula, data, **options):
    return robustlm.fit(formula, data, method="ols", **options)


@pytest.mark.parametrize("formula", R_FORMULAS)
@pytest.mark.filterwarnings("ignore:.*is extrapolated")
def test_predictions_equal_r(formula):
    df = FROM_R.drop(columns=R_FORMULAS)
    res = ols(formula, df[:40])
    assert_allclose(res.fittedvalues, FROM_R[formula][:40], rtol=1e-8, atol=1e-9)
    assert_allclose(res.predict(df[40:]), FROM_R[formula][40:], rtol=1e-8, atol=1e-9)


def double(values):
    return 2 * values


KNOTS, RATE = [2, 3], {"a": 1.0, "b": 4.0, "c": 2.0}


@pytest.mark.parametrize(
    "terms",
    [
        "z + g*h + x:g",
        "0 + g:h + x",
        "g:h",
        "x:g:h + z",
        "C(g, Sum) * C(h, Helmert)",
        "C(g, Treatment('b')) + C(f, Poly)",
        "C(g, Treatment(reference=1)):x + C(f, Diff)",
        "0 + C(g, Sum)",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, [[1, 2], [3, 5], [0, 1]])",
        "np.log(z) + I(x**2) + Q('w')",
        "center(x) + standardize(z)",
        "bs(z, df=5) + bs(x, 4, degree=2):h",
        "bs(z, knots=KNOTS)",
        "cr(z, df=4, constraints='center')",
        "0 + cc(z, df=3)",
        "te(cr(x, df=3), cr(z, df=3), constraints='center')",
        "double(center(x)) + g.map(RATE)",
        "I(x > 0) + I(g == 'a') + I((z > 2) & (f == 1))",
        "x.shift(1) + z.clip(2, 4) + g.str.upper()",
        "I(x - x.mean()) + np.where(z > 3, 1, 0)",
        "C(f * 2) + C(id // 20)",
        "np.column_stack([x, z])",
        "(x + z + g)**2 - x:z",
        "I(df.x * 2) + df['z']",
    ],
)
def test_what_patsy_gets_right_is_unchanged(terms):
    df = mixed()
    y, X = patsy.dmatrices(f"y ~ {terms}", df, return_type="dataframe")
    res = robustlm.fit(f"y ~ {terms}", df, method="ols")
    assert list(res.params.index) == list(X.columns)
    assert_allclose(res.params, np.linalg.lstsq(X, y["y"], rcond=None)[0], rtol=1e-7, atol=1e-10)


def test_terms_keep_the_users_spelling():
    df = mixed().rename(columns={"x": "unit price", "z": "unit.cost", "w": "class"})
    res = ols("y ~ `unit price` + I(unit.cost^2) + factor(h) + log(class) + class", df)
    assert list(res.params.index) == [
        "Intercept",
        "factor(h)[T.v]",
        "`unit price`",
        "I(unit.cost^2)",
        "log(class)",
        "class",
    ]


def test_the_dot_leaves_out_weights_clusters_and_removed_columns():
    df = mixed()[["y", "x", "g", "w", "id", "z"]].assign(z=np.nan)
    res = ols("y ~ . - z", df, weights="w", cluster="id")
    assert list(res.params.index) == ["Intercept", "g[T.b]", "g[T.c]", "x"]
    assert res.nobs == len(df)
    assert "w" not in ols("y ~ . - z", df, weights=df.w).params
    assert "w" in ols("y ~ . - z", df, weights=1 / df.w).params


def test_names_of_columns_and_variables_do_not_hide_functions():
    C, I, log, Intercept = 1, 2, 3, 4  # noqa: E741, F841
    df, formula = mixed(), "y ~ C(g) + I(x^2) + log(z)"
    expected = ols(formula, df).params
    assert_allclose(robustlm.fit(formula, df.assign(C=1, I=2, log=3, Intercept=4), method="ols").params, expected)
    assert_allclose(
        ols("y ~ C(C) + I(I^2) + log(log)", df.rename(columns={"g": "C", "x": "I", "z": "log"})).params, expected
    )


def test_the_callers_arrays_lose_the_same_rows():
    df = mixed()
    outside, shuffled = df.z.to_numpy(), df.w.sample(frac=1, random_state=0)  # noqa: F841
    df.loc[3, "x"] = np.nan
    assert_allclose(
        robustlm.fit("y ~ x + log(outside) + shuffled", df).params, robustlm.fit("y ~ x + log(z) + w", df).params
    )


def test_predictions_use_the_training_constants():
    df, power = mixed(), [2]
    res = robustlm.fit("y ~ I((x - x.mean())^power[0]) + poly(scale(z), 2) + ns(w, 3) + I(f / np.std(f))", df)
    power[0] = 3
    assert_allclose(res.predict(df[:1]), res.fittedvalues[:1])


def test_python_inside_a_lambda_keeps_its_meaning():
    res = ols("y ~ x.apply(lambda v: v > 2 and v or 9)", eight_rows())
    assert_allclose(res.params, ols("y ~ ifelse(x > 2, x, 9)", eight_rows()).params)


def test_scale_is_rs():
    df = eight_rows()
    assert ols("y ~ scale(x)", df).params.iloc[1] == pytest.approx(3.96429 * df.x.std(), rel=1e-5)


def test_a_formula_of_very_many_terms():
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 1201))).add_prefix("x")
    assert len(ols("x0 ~ " + " + ".join(df.columns[1:]), df).params) == 1201
