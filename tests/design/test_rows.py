"""Which rows a fit uses, and what is known of their groups."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import robustlm
from robustlm.data.groups import group
from robustlm.data.values import Coded
from robustlm.design.reading import read_design
from robustlm.design.request import Request
from robustlm.families import FAMILIES
from robustlm.formula.update import update_formula
from robustlm.numerics.rows import gather
from robustlm.saving import spec as storage
from tests.data import mixed

LIMIT = 2


def ols(formula, data, **options):
    return robustlm.fit(formula, data, method="ols", **options)


def with_gaps():
    df = mixed()
    return df.assign(z=df.z.mask(df.index % 7 == 0), x=df.x.mask(df.index % 50 == 1).mask(df.g == "a", np.inf))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, lambda df: dd.from_pandas(df, 3)])
def test_a_subset_is_the_same_as_filtering_first(table):
    df = with_gaps()
    data, expected = table(df), ols("y ~ scale(x) + g", df[(df.z > 2) & (df.g != "a")], weights="w")
    for subset in ("z > LIMIT & !(g %in% 'a')", "(z > 2) and g != 'a'", (data["z"] > 2) & (data["g"] != "a")):
        res = ols("y ~ scale(x) + g", data, weights="w", subset=subset)
        pd.testing.assert_frame_equal(res.conf_int(), expected.conf_int())
        assert str(res.summary()) == str(expected.summary())


def test_a_mask_with_gaps_and_another_order():
    df = mixed()
    mask = (df.z > 2).astype("boolean").mask(df.index < 9)
    expected = ols("y ~ 0 + x", df[9:].query("z > 2")).resid
    pd.testing.assert_series_equal(ols("y ~ 0 + x", df, subset=mask[::-1], missing="raise").resid, expected)
    pd.testing.assert_series_equal(robustlm.fit_matrix(df[["x"]], df.y, method="ols", subset=mask).resid, expected)


def test_two_cluster_columns_follow_the_rows_used():
    df = mixed().assign(h=lambda df: (df.index % 7).where(df.index > 0))
    expected = [pd.factorize(df[name][1:])[0] for name in ("id", "h")]
    for cluster in (["id", "h"], ("id", df.h), df[["id", "h"]]):
        design = read_design("y ~ x", df, Request(cluster=cluster))
        assert_array_equal(design.groupings["cluster"], expected)
        assert_array_equal(gather(design.rows).clusters, expected[0])
    assert read_design("y ~ x", df, Request(cluster=["id"])).extra_columns == {"cluster": "id"}


@pytest.mark.parametrize(
    "times",
    [
        [30, 2, 30, 10, None],
        pd.to_datetime(["2024-03-01", "2023-12-31", "2024-03-01", "2024-01-09", None]),
        ["2024Q3", "2023Q4", "2024Q3", "2024Q1", None],
        pd.Categorical(["Mar", "Jan", "Mar", "Feb", None], ["Dec", "Jan", "Feb", "Mar"], ordered=True),
        pd.Categorical([30, 2, 30, 10, None], [30, 10, 2]),
    ],
)
def test_times_become_dense_ranks(times):
    design = read_design("y ~ 1", {"y": range(5), "t": times}, Request(serial="t"))
    assert_array_equal(design.groupings["serial"], [[2, 0, 2, 1]])


def test_groups_of_any_columns():
    df = with_gaps().query("g != 'a'").assign(k=lambda df: df.f.where(df.f > 1))
    codes, labels = group([Coded.of(df.h), Coded.of(df.k)], ["h", "k"])
    grouped = df.groupby(["h", "k"], dropna=False)
    assert_array_equal(codes, grouped.ngroup())
    pd.testing.assert_frame_equal(labels.to_frame(index=False), grouped.size().index.to_frame(index=False))


@given(st.integers(0, 10_000), st.sampled_from(["gaussian", "poisson"]))
def test_singletons_and_zero_groups_go_until_none_is_left(seed, family):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.integers(0, [2, 12, 9, 2], (40, 4)), columns=list("yabc")).assign(f=rng.choice([1, 1, 2], 40))
    left, before = df, None
    while before != len(left):
        before = len(left)
        for keys in (["a"], ["b", "c"]):
            sums = left.groupby(keys)[["f", "y"]].transform("sum")
            left = left[(sums.f > 1) & ((sums.y > 0) | (family == "gaussian"))]
    assume(len(left))
    design = read_design("y ~ f | a + b:c", df, Request(FAMILIES[family], freq_weights="f"))
    assert list(design.used_rows().index) == list(left.index)
    assert design.singletons + design.zero_groups == 40 - len(left)
    first, second = (left.groupby(keys).ngroup() for keys in (["a"], ["b", "c"]))
    assert_array_equal(gather(design.rows).groups.T, [first, first.nunique() + second])
    assert design.sample.absorbed == [first.nunique(), second.nunique()]
    assert list(design.spec.absorbed[1].levels) == list(left.groupby(["b", "c"]).size().index)


def test_absorbed_levels_are_saved_and_found_in_new_rows():
    df = mixed().assign(day=lambda df: pd.Timestamp("2024") + pd.to_timedelta(df.f, "D"))[["y", "x", "id", "g", "day"]]
    design = read_design("y ~ . | id + g^day", df, Request())
    assert design.spec.names == ["x"]
    for spec in (design.spec, storage.from_state(storage.to_state(design.spec), {})):
        assert [absorbed.label for absorbed in spec.absorbed] == ["id", "g:day"]
        rows = spec.new_rows(df[:9].assign(id=df.id.mask(df.index == 0)).astype({"g": "category"}))
        assert_array_equal(rows.chunk.groups, gather(design.rows).groups[1:9])
        assert list(rows.positions) == list(range(1, 9))
        for change, named in (({"id": 77}, "'id' has the level 77"), ({"g": "q"}, r"'g:day' has the level \('q', ")):
            with pytest.raises(robustlm.RobustlmError, match=named):
                spec.new_rows(df[:2].assign(**change))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda df: robustlm.fit("y ~ 1 | g", df), r"factor\(g\)"),
        (lambda df: robustlm.kernel_ridge("y ~ x | g", df), "kernel_ridge"),
        (lambda df: robustlm.fit("y ~ x | g", dd.from_pandas(df, 2)), "Absorbed.*Dask"),
        (lambda df: robustlm.fit("y ~ x", dd.from_pandas(df, 2), serial="id"), "serial=.*Dask"),
        (lambda df: robustlm.fit("y ~ x", dd.from_pandas(df, 2), subset="x > x.mean()"), "mean.*Dask"),
        (lambda df: robustlm.fit("cbind(f, x) ~ z", df, family="binomial"), "negative or not whole"),
    ],
)
def test_refusals(call, name):
    with pytest.raises(robustlm.RobustlmError, match=name):
        call(mixed())


@pytest.mark.parametrize("table", [pd.DataFrame, lambda df: dd.from_pandas(df, 3)])
def test_successes_out_of_trials(table):
    df = mixed().assign(n=lambda df: df.id % 6, s=lambda df: np.minimum(df.f * df.yes, df.n))
    res = ols("cbind(s, n - s) ~ x + g", table(df), family="binomial", freq_weights="f")
    repeated = df.loc[df.index.repeat(df.f)].query("n > 0")
    expected = smf.glm("s + I(n - s) ~ x + g", repeated, family=sm.families.Binomial()).fit()
    assert_allclose(res.params, expected.params, rtol=1e-6)
    assert (res.nobs, res.df_resid) == (expected.nobs, expected.df_resid)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x * g", ". ~ . + z", "y ~ x + g + x:g + z"),
        ("y ~ x * g", "~ . - g:x", "y ~ x + g"),
        ("y ~ 0 + x + offset(z)", "log(.) ~ . + I(z).abs()", "log(y) ~ x + I(z).abs() + offset(z) - 1"),
        ("y ~ x + z", ". ~ .^2 - 1", "y ~ x + z + x:z - 1"),
        ("y ~ x + z", ". ~ . * g", "y ~ x + z + g + x:g + z:g"),
        ("y ~ 1", ". ~ . + x", "y ~ x"),
        ("y ~ x - 1", ". ~ . * g + 1", "y ~ x + g + x:g"),
        ("y ~ x", "z ~ . - x", "z ~ 1"),
        ("y / z ~ x", ". / 2 ~ .", "(y / z) / 2 ~ x"),
        ("y ~ .", ". ~ . - z", "y ~ x + g"),
        ("y ~ x | g", ". ~ . + z", "y ~ x + z | g"),
        ("y ~ x | g", ". ~ . | . + z", "y ~ x | g + z"),
        ("y ~ x | g", ". ~ . | 0", "y ~ x"),
        ("y ~ x + z | g", ". ~ x", "y ~ x | g"),
        ("y ~ x + z | g", "y ~ x", "y ~ x | g"),
        ("y ~ x + C(z)", ". ~ . - factor(z)", "y ~ x"),
        ("y ~ x * as.factor(z)", ". ~ . - C(z):x", "y ~ x + as.factor(z)"),
        ("y ~ x + np.log(z)", ". ~ . - log(z)", "y ~ x"),
        ("y ~ x + I(sqrt(z)^3) + offset(log(z))", ". ~ . - I(np.sqrt(z)**3) - offset(np.log(z))", "y ~ x"),
    ],
)
def test_update_syntax(old, change, new):
    df = mixed()[["y", "x", "z", "g"]].round({"z": 0})
    formula = read_design(old, df, Request()).spec.formula
    assert update_formula(formula, change, tuple(df)) == new


def test_a_design_can_be_read_again_after_its_variables_have_gone():
    def first(df):
        power, outside, weights, least = 2, df.z.to_numpy().copy(), df.w.to_numpy().copy(), -1  # noqa: F841
        design = read_design("y ~ I(x^power) + outside", df, Request(weights=weights, subset="x > least"))
        outside[:] = weights[:] = df["x"] = 1
        return design

    design = first(mixed())
    design = storage.rows_from_state(pickle.loads(pickle.dumps(storage.rows_to_state(design))), design.spec)
    again = read_design(design.spec.description, design.data, replace(design.request, missing="raise"))
    rows = mixed().query("x > -1")
    assert_allclose(gather(again.rows).X.dense[1:], [rows.x**2, rows.z])
    assert_allclose(gather(again.rows).weights, rows.w)
    assert again.spec.columns == ("x", "outside")


@pytest.mark.parametrize("table", [pd.DataFrame, lambda df: dd.from_pandas(df, 3)])
def test_a_sample_names_the_levels_behind_its_codes(table):
    df = mixed()
    sample = read_design("y ~ x + h:z + relevel(g, ref='c')", table(df), Request()).sample
    assert sample.factors == [("h", ["u", "v"]), ("relevel(g, ref='c')", ["c", "a", "b"])]
    counts = sample.rows.reduce(lambda chunk: np.bincount(chunk.levels[1], minlength=3))
    assert_array_equal(counts, df.g.value_counts()[["c", "a", "b"]])
    assert list(read_design("y ~ x", df, Request(serial="id")).sample.groupings) == ["serial"]
