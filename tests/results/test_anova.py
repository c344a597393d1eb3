"""Joint tests, against car::Anova and statsmodels, and by their size and power."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from robustlm.errors import DataWarning, OptionError
from tests.data import RESPONSES, lognormal, mixed

R = pd.read_csv(Path(__file__).with_name("r_effects.csv"), index_col="case")
NUMBERS = ["statistic", "df", "p.value"]


@pytest.fixture(scope="module")
def df():
    return mixed()


@pytest.mark.parametrize(
    ("case", "formula", "options"),
    [
        ("anova", "y ~ g * h + g * x + z", {}),
        ("anova clustered", "y ~ g * h + g * x + z", {"cluster": "id"}),
        ("anova weighted", "y ~ g * h * x + poly(z, 2)", {"weights": "w"}),
        ("anova log", "cost ~ g * h + x", {"family": "poisson"}),
    ],
)
def test_least_squares_equals_cars_type_two(df, case, formula, options):
    found = robustlm.fit(formula, df, method="ols", **options).anova()
    assert_allclose(found[["statistic", "df"]], R.loc[case], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}])
@pytest.mark.parametrize("family", RESPONSES)
def test_no_coding_of_a_factor_matters(df, family, options):
    plain, other = (
        robustlm.fit(f"{RESPONSES[family]} ~ {g} * {x}", df, family=family, **options).anova()
        for g, x in (("g", "x"), ("C(g, Sum)", "I(x + 5)"))
    )
    assert plain.term.tolist() == ["g", "x", "g:x"]
    assert_allclose(plain[NUMBERS], other[NUMBERS], rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "id"}, {"noise_sd": 5}, {"method": "lad"}, {"balance": True}, {"family": "tweedie"}]
)
def test_a_term_of_one_column_has_its_coefficients_p_value(df, options):
    res = robustlm.fit("cost ~ h + z", df, **options)
    assert_allclose(res.anova()["p.value"], res.pvalues[1:], rtol=1e-6)


def test_a_certified_joint_test_is_bonferronis(df):
    res = robustlm.fit("y ~ x + z + g", df, noise_sd=4)
    assert res.wald_test("x = 0, z = 0").pvalue == pytest.approx(2 * res.pvalues[["x", "z"]].min())
    assert 0 < res.update(". ~ x * g").anova()["p.value"][0] < 0.001


def test_size_and_power_under_skew():
    rng, g, rates = np.random.default_rng(0), np.arange(600) % 4, []
    for shift, count in ((0, 1000), (0.7, 300)):
        draws = ({"y": lognormal(rng, 600, 1.2) + shift * (g == 0), "g": g} for _ in range(count))
        fits = (robustlm.compare("y ~ C(g)", rows, methods=["catoni", "ols"]).results.values() for rows in draws)
        rates.append(np.mean([[res.anova()["p.value"].item() < 0.05 for res in pair] for pair in fits], axis=0))
    assert 0.02 < rates[0][0] < 0.07
    assert rates[1][0] > rates[1][1] - 0.07


def test_size_with_many_restrictions_for_the_clusters():
    rng, c, g = np.random.default_rng(0), np.arange(360) % 12, np.arange(360) // 12 % 10
    draws = ({"y": rng.normal(size=360) + rng.normal(size=(12, 10))[c, g], "g": g} for _ in range(150))
    assert (
        np.mean([robustlm.fit("y ~ C(g)", rows, cluster=c).anova()["p.value"].item() < 0.05 for rows in draws]) < 0.08
    )


@pytest.mark.parametrize("cluster", [None, "id"])
def test_f_test_equals_statsmodels(df, cluster):
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": df.id}} if cluster else {"cov_type": "HC3"}
    ours = robustlm.fit("y ~ z + g", df, method="ols", cluster=cluster).f_test("z = 0.5, g[T.c] = 0")
    theirs = smf.ols("y ~ z + g", df).fit(**errors).f_test("z = 0.5, g[T.c] = 0")
    for name in ("fvalue", "pvalue", "df_num", "df_denom"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
    res = robustlm.fit("y ~ z + g", df, cluster=cluster)
    assert res.f_test("z, g[T.c]").pvalue == res.wald_test("z, g[T.c]").pvalue


@pytest.mark.parametrize("method", ["catoni", "ols"])
@pytest.mark.parametrize(("formula", "cluster"), [("y ~ x + C(id)", "g"), ("y ~ x + C(id)", "id")])
def test_too_few_clusters_give_no_test(df, method, formula, cluster):
    res = robustlm.fit(formula, df, cluster=cluster, method=method)
    with pytest.warns(DataWarning, match="no test of 'C.id.': .* units cannot tell"):
        assert res.anova()["p.value"].isna().tolist() == [False, True]


def test_restrictions_that_are_no_hypothesis(df):
    res = robustlm.fit("y ~ x + z", df)
    with pytest.raises(OptionError, match="contradict"):
        res.wald_test("x = 0, x = 4")
    for test in (res.wald_test, res.t_test, res.f_test):
        with pytest.raises(OptionError, match="no coefficient"):
            test(np.array([[0, 1, 0], [0, 0, 0]]))
    assert res.wald_test("x = 2, 2 * x = 4").pvalue == pytest.approx(res.wald_test("x = 2").pvalue)
    assert "P>chi2" not in str(res.wald_test_terms())


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
@pytest.mark.parametrize("reference", [0, 3, 5])
def test_a_factor_that_another_is_nested_in_has_no_test(df, family, reference):
    df, response = df.assign(store=df.id % 6, region=df.id % 2), RESPONSES[family]
    smaller = robustlm.fit(f"{response} ~ x + C(region)", df, family=family, method="ols")
    res = smaller.update(f". ~ . + C(store, Treatment({reference}))")
    with pytest.warns(DataWarning, match="no test of 'C.region.'"):
        found = res.anova()
    assert found["df"][1] == 0
    assert found["p.value"].isna().tolist() == [False, True, False]
    assert_allclose(found[NUMBERS][2:], robustlm.anova(smaller, smaller.update(". ~ . + C(store)"))[NUMBERS], 1e-5)


@pytest.mark.filterwarnings("ignore::robustlm.errors.DataWarning")
@pytest.mark.parametrize("terms", ["{g} * h + x", "{g} + C(k) + x", "I(1e9 * x) + {g} + I(x + (g == 'a')) + z"])
def test_with_aliased_columns_the_degrees_of_freedom_are_those_of_two_models(df, terms):
    df = df[(df.g != "c") | (df.h != "v")].assign(k=lambda rows: np.where(rows.g == "a", 0, 1 + rows.id % 2))
    plain, other = (robustlm.fit("y ~ " + terms.format(g=g), df).anova() for g in ("g", "C(g, Treatment('c'))"))
    assert_allclose(plain[NUMBERS], other[NUMBERS], rtol=1e-4)

    def rank(terms):
        X = smf.ols("y ~ " + " + ".join(terms), df).exog
        return np.linalg.matrix_rank(X / np.maximum(np.linalg.norm(X, axis=0), 1), 1e-8)

    for term, count in zip(plain.term, plain["df"], strict=True):
        others = [each for each in plain.term if each != term and term not in each.split(":")]
        assert count == rank([*others, term]) - rank(others)


def test_several_fits_have_a_row_for_each_step(df):
    a, b, c = (robustlm.fit(f"y ~ {terms}", df) for terms in ("x", "x + g", "x * g + z"))
    steps = pd.concat([robustlm.anova(a, b), robustlm.anova(b, c)], ignore_index=True)
    pd.testing.assert_frame_equal(robustlm.anova(a, b, c), steps)
    assert steps["df"].tolist() == [2, 3]


def test_aliased_terms_matrices_and_no_terms(df):
    with pytest.warns(DataWarning):
        assert robustlm.fit("y ~ x + I(2 * x)", df).anova()["df"].tolist() == [0, 0]
    assert robustlm.fit_matrix(df[["x", "z"]].assign(one=1), df.y).anova().term.tolist() == ["x", "z"]
    assert robustlm.fit("y ~ 1", df).anova().empty


@pytest.mark.parametrize(
    ("smaller", "larger", "hypothesis"),
    [
        ("x", "x + g", "g[T.b], g[T.c]"),
        ("I(x + z)", "x + z", "x = z"),
        ("I(g == 'a')", "g", "g[T.b] = g[T.c]"),
        ("f", "C(f)", "0.5 * C(f)[T.3] = C(f)[T.2]"),
        ("poly(z, 2)", "z + I(z ** 2) + I(z ** 3)", "I(z ** 3)"),
        ("offset(0.5 * z)", "z", "z = 0.5"),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nested_fits_however_they_are_coded(df, smaller, larger, hypothesis, family):
    smaller, larger = (robustlm.fit(f"cost ~ {terms}", df, family=family) for terms in (smaller, larger))
    direct = larger.wald_test(hypothesis)
    assert_allclose(
        robustlm.anova(smaller, larger)[NUMBERS], [[direct.statistic, direct.df_denom, direct.pvalue]], 1e-5
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("kind ~ x", {"family": "multinomial"}),
        ("y ~ x | id", {"cluster": "id"}),
        ("cost ~ x | id", {"family": "poisson"}),
    ],
)
def test_an_added_term_has_its_own_test(df, formula, options):
    smaller = robustlm.fit(formula, df, **options)
    larger = smaller.update(". ~ . + g")
    pd.testing.assert_frame_equal(robustlm.anova(smaller, larger), larger.anova()[1:].reset_index(drop=True))


def test_a_line_within_a_wide_factor_and_on_dask():
    df = mixed(3000)
    fits = [robustlm.fit(formula, df, method="ols") for formula in ("y ~ id + x", "y ~ C(id) + x")]
    found = robustlm.anova(*fits)
    assert found["df"].item() == 38
    spread = pytest.importorskip("dask.dataframe").from_pandas(df, 2)
    pd.testing.assert_frame_equal(robustlm.anova(*(each.update(data=spread) for each in fits)), found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": ". ~ z + g"}, "cannot make 'x'"),
        ({"formula": ". ~ 1"}, "smaller fit first"),
        ({"formula": ". ~ I(2 * x)"}, "same model"),
        ({"formula": "cost ~ x + z"}, "same rows"),
        ({"formula": ". ~ . + z", "subset": "z > 2"}, "same rows"),
        ({"formula": ". ~ . + z", "weights": "w"}, "same rows"),
        ({"formula": ". ~ . + z", "data": mixed().assign(x=np.arange(600))}, "same rows"),
        ({"formula": ". ~ . + z | id"}, "absorbed"),
        ({"formula": ". ~ . + z", "ridge": 1}, "penalised"),
    ],
)
def test_fits_that_cannot_be_compared(df, change, message):
    res = robustlm.fit("y ~ x", df)
    with pytest.raises(OptionError, match=message):
        robustlm.anova(res, res.update(**change))


@pytest.mark.parametrize("n", [60_000, 100_000])
def test_large_fits_of_very_different_widths_can_be_compared(n):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": rng.lognormal(size=n), "x": rng.normal(size=n), "g": rng.integers(40, size=n)})
    smaller, larger = robustlm.fit("y ~ x", df), robustlm.fit("y ~ x + C(g)", df)
    assert robustlm.anova(smaller, larger)["statistic"].item() == pytest.approx(larger.anova()["statistic"].iloc[1])
