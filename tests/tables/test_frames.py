"""Awkward columns, containers and gaps, each with its right result."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import robustlm
from tests.data import eight_rows, mixed, with_gap

LINE, SLOPE_WITH_GAP = [-4.96429, 3.96429], 4.01087


def ols(formula, data, **options):
    return robustlm.fit(formula, data, method="ols", **options)


@pytest.mark.parametrize(
    "dtype",
    ["Int64", "UInt8", "Float32", "Float64", "int64[pyarrow]", "double[pyarrow]", object, "Sparse[float]", "float16"],
)
def test_missing_numbers_of_any_type(dtype):
    res = ols("y ~ x", with_gap().astype({"x": dtype}))
    assert (res.nobs, res.params["x"]) == (7, pytest.approx(SLOPE_WITH_GAP, rel=1e-5))
    assert "7 used, 1 dropped" in str(res.summary())


@pytest.mark.parametrize(
    "dtype", ["boolean", "bool[pyarrow]", "string", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category", object]
)
@pytest.mark.parametrize("gap", [None, pd.NA])
def test_missing_levels_of_any_type(dtype, gap):
    levels = [False, True] if "bool" in str(dtype) else ["a", "b"]
    values = [gap if i == 2 else levels[i % 2] for i in range(8)]
    res = ols("y ~ x + k", eight_rows().assign(k=pd.Series(values, dtype=dtype)))
    assert_allclose(
        res.params[["x", f"k[T.{levels[1]}]"]], ols("y ~ x + k", with_gap().assign(k=np.arange(8) % 2)).params[1:]
    )


@pytest.mark.parametrize("kind", [int, float, Decimal, np.float32])
def test_numbers_in_an_object_column(kind):
    df = eight_rows().assign(x=pd.Series(map(kind, range(1, 9)), dtype=object))
    assert_allclose(ols("y ~ x", df).params, LINE, rtol=1e-5)


@pytest.mark.parametrize("levels", [["1", "2", "3", "1"], ["nan", "NA", "None", ""], [1, "a", 2.5, "b"]])
def test_text_that_is_just_a_factor(levels):
    res = ols("y ~ g", eight_rows().assign(g=pd.Series(levels * 2, dtype=object)))
    assert (res.nobs, len(res.params)) == (8, len(set(levels)))


DAYS = pd.Series(pd.date_range("2024-03-27", periods=8))


@pytest.mark.parametrize(
    "x",
    [
        DAYS,
        DAYS.dt.as_unit("s"),
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        DAYS.dt.date,
        DAYS.dt.to_period("D"),
        DAYS - DAYS[0],
        (DAYS - DAYS[0]).astype(object),
        DAYS.astype("timestamp[us][pyarrow]"),
        DAYS.dt.date.astype("date32[pyarrow]"),
    ],
)
def test_dates_and_durations_are_days(x):
    assert ols("y ~ x", eight_rows().assign(x=x)).params["x"] == pytest.approx(LINE[1], rel=1e-5)
    assert ols("y ~ center(x)", eight_rows().assign(x=x.drop(2))).params.iloc[1] == pytest.approx(
        SLOPE_WITH_GAP, rel=1e-5
    )


def test_dates_in_expressions():
    df = eight_rows().assign(end=DAYS, start=DAYS[0])
    assert ols("y ~ I(end - start)", df).params.iloc[1] == pytest.approx(LINE[1], rel=1e-5)
    assert list(ols("y ~ C(end.dt.month)", df).params.index) == ["Intercept", "C(end.dt.month)[T.4]"]


@pytest.mark.parametrize(("dtype", "unit"), [("int8", 15), ("uint8", 30), ("int64", 10**12), ("float16", 1000)])
@pytest.mark.parametrize("term", ["I(x**2)", "I(x * x)", "I(-x * x)", "x:I(x + 0)"])
def test_small_types_do_not_overflow(dtype, unit, term):
    df = eight_rows()
    assert_allclose(
        ols(f"y ~ {term}", df.assign(x=(df.x * unit).astype(dtype))).fittedvalues, ols("y ~ I(x^2)", df).fittedvalues
    )


def test_a_boolean_response():
    df = eight_rows()
    expected = ols("y ~ x", df.assign(y=1.0 * (df.y > 9))).params
    assert_allclose(ols("y ~ x", df.assign(y=df.y > 9)).params, expected)
    assert_allclose(ols("y > 9 ~ x", df).params, expected)


@pytest.mark.parametrize(
    "container",
    [
        pl.from_pandas,
        lambda df: pl.from_pandas(df).lazy(),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda df: df.to_dict("list"),
        lambda df: df.to_dict("records"),
    ],
)
def test_containers(container):
    df = (
        mixed()
        .assign(when=pd.date_range("2020", periods=600, tz="Asia/Tokyo"), flag=lambda df: df.z > 2)
        .astype({"f": "Int64"})
    )
    df.loc[1, "x"] = df.loc[2, "g"] = df.loc[3, "f"] = None
    formula = "y ~ x + g + when + flag"
    expected, res = robustlm.fit(formula, df, weights="w"), robustlm.fit(formula, container(df), weights="w")
    assert_frame_equal(res.conf_int(), expected.conf_int())
    pd.testing.assert_series_equal(res.predict(container(df)), expected.predict(df))
    assert_allclose(ols("y ~ C(f)", container(df)).conf_int(), ols("y ~ C(f)", df).conf_int())


def test_the_index_is_kept_and_the_frame_unchanged():
    df = with_gap().set_axis([5, 5, 1, 9, 9, 0, 3, 3])
    before = df.copy()

    def careless(values):
        values[:] = values * 2
        return values

    res = robustlm.fit("y ~ careless(x)", df, weights=df.y)
    assert list(res.resid.index) == [5, 5, 9, 9, 0, 3, 3]
    assert_frame_equal(df, before)


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "bs(x, df=3)", "I(x > 2)", "C(x > 4)", "poly(x, 2)"])
@pytest.mark.filterwarnings("ignore:.*dropped for missing values")
def test_gaps_are_dropped_before_transforms(term):
    df = with_gap().assign(unused=np.nan).reindex(range(10))
    assert_allclose(ols(f"y ~ {term}", df).params, ols(f"y ~ {term}", with_gap().dropna()).params)


def test_a_term_that_handles_gaps_keeps_the_row():
    assert ols("y ~ x.fillna(0) + is.na(x)", with_gap()).nobs == 8


def test_weights_and_clusters_follow_the_rows_that_are_kept():
    df = mixed().set_axis(np.arange(600) * 3)
    df.loc[0, "x"] = df.loc[3, "w"] = df.loc[6, "id"] = np.nan
    df.loc[9, "w"] = 0
    expected = robustlm.fit("y ~ x", df[4:], weights="w", cluster="id").conf_int()
    for weights, cluster in [
        ("w", "id"),
        (df.w[::-1], df.id.sample(frac=1, random_state=0)),
        (df.w.to_numpy(), list(df.id)),
    ]:
        res = robustlm.fit("y ~ x", df, weights=weights, cluster=cluster)
        assert_frame_equal(res.conf_int(), expected)
        assert "596 used, 3 dropped for missing values, 1 dropped for weight 0" in str(res.summary())


def test_a_named_index_serves_as_a_column_but_is_not_in_the_dot():
    df = mixed()[["y", "x", "g", "id"]]
    expected = robustlm.fit("y ~ x + g", df, cluster="id")
    res = robustlm.fit("y ~ . + g", df.set_index(["id", "g"]), cluster="id")
    assert_frame_equal(res.conf_int(), expected.conf_int())
    assert_allclose(res.predict(df.set_index("g")), expected.fittedvalues)


@pytest.mark.filterwarnings("ignore:.*dropped for missing values")
def test_unused_levels_go():
    df = eight_rows().astype({"g": "category"})
    assert_allclose(ols("y ~ g", df[df.g != "a"]).params, [8.5, 3.5, 19])
    assert_allclose(ols("y ~ g", df.assign(y=df.y.where(df.g != "a"))).params, [8.5, 3.5, 19])


def test_prediction_keeps_incomplete_rows():
    res, new = ols("y ~ x", eight_rows()), with_gap().set_axis(list("stuvwxyz"))
    for predicted in (res.predict(new), res.get_prediction(new).summary_frame()["mean_ci_lower"]):
        assert predicted.isna().to_dict() == {label: label == "u" for label in "stuvwxyz"}
    assert res.predict(new[:0]).empty
    assert res.predict({"x": [None]}).isna().all()
    assert ols("y ~ 1", eight_rows()).predict(new[:3]).tolist() == pytest.approx([12.875] * 3)


def test_prediction_with_other_types_and_fewer_levels():
    df = mixed().assign(flag=lambda df: df.z > 2, dummy=lambda df: 1 * (df.w > 2))
    res = ols("y ~ x + g + C(f) + flag + dummy", df)
    for new in (
        df[:1].astype({"g": "category", "f": float, "flag": int, "dummy": bool}),
        df[:1].astype({"f": str}),
        df.iloc[0].to_dict(),
        df.iloc[0],
    ):
        assert_allclose(res.predict(new), res.fittedvalues[:1])


def test_fit_matrix_takes_x_as_given():
    df = mixed()
    df.loc[4, "x"] = np.nan
    expected = robustlm.fit("y ~ 0 + x + z", df, weights="w")
    for X, y in [
        (df[["x", "z"]], df.y[::-1]),
        (df[["x", "z"]].to_numpy(), df.y.to_numpy()),
        (pl.from_pandas(df[["x", "z"]]), list(df.y)),
        (np.ma.masked_equal(df[["x", "z"]].fillna(-99).to_numpy(), -99), df.y),
    ]:
        res = robustlm.fit_matrix(X, y, weights=df.w)
        assert_allclose(res.conf_int(), expected.conf_int())
        assert_allclose(res.predict(X), expected.predict(df))
    assert_allclose(
        robustlm.fit_matrix(df[["x", "z"]], df.y, weights=df.w).predict(df[["z", "g", "x"]]), expected.predict(df)
    )


def test_single_precision_compares_as_in_pandas():
    df = mixed().assign(v=lambda df: (df.f / 10).astype(np.float32))
    for term, same in [
        ("I(v > 0.2)", "I(f > 2)"),
        ("I(2 * v == 0.6)", "I(f == 3)"),
        ("v.between(0.1, 0.2)", "I(f < 3)"),
        ("I(v %in% c(0.1, 0.3))", "I(f != 2)"),
        ("cut(v, c(0, 0.1, 1))", "I(f > 1)"),
        ("C(v)", "C(f)"),
    ]:
        res = ols(f"y ~ {term}", df)
        assert_allclose(res.params, ols(f"y ~ {same}", df).params)
        assert_allclose(res.predict({"v": df.f / 10}), res.fittedvalues)
    assert list(res.params.index[1:]) == ["C(v)[T.0.2]", "C(v)[T.0.3]"]
    assert_allclose(ols("y ~ C(v)", df.assign(v=df.f / 10)).predict(df), res.fittedvalues)


def test_statas_tagged_gaps_are_gaps(tmp_path):
    df = mixed(60).assign(x=lambda df: df.x.mask(df.index == 3), f=lambda df: df.f.mask(df.index == 4))
    df[["y", "x", "f"]].to_stata(tmp_path / "data.dta")
    tagged = pd.read_stata(tmp_path / "data.dta", convert_missing=True)
    assert not tagged.isna().any(axis=None)
    assert_allclose(ols("y ~ C(f) + x", tagged).params, ols("y ~ C(f) + x", df).params)


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", object])
@pytest.mark.parametrize("term", ["flag.fillna(False)", "flag.fillna(0)", "I(flag & !is.na(flag))"])
def test_booleans_with_gaps_can_be_filled(dtype, term):
    df = mixed().assign(flag=lambda df: (df.x > 0).astype("boolean").mask(df.f == 1).astype(dtype))
    res = ols(f"y ~ {term}", df)
    assert_allclose(res.params, ols("y ~ I(x > 0 & f > 1)", df).params)
    assert_allclose(res.predict(df[df.f > 1]), res.fittedvalues[df.f > 1])
    assert_allclose(res.predict({"flag": [None, False]}), res.params["Intercept"])


def test_polars_wide_integers():
    table = pl.from_pandas(with_gap()).with_columns(pl.col("x").cast(pl.Int128))
    assert ols("y ~ x", table).params["x"] == pytest.approx(SLOPE_WITH_GAP, rel=1e-5)
    huge = table.with_columns(pl.col("x") * 10**15 * 10**15)
    assert ols("y ~ x", huge).params["x"] == pytest.approx(SLOPE_WITH_GAP / 1e30, rel=1e-5)


def test_a_lazy_column_that_fails_matters_only_if_it_is_used():
    lazy = pl.from_pandas(eight_rows()).lazy().with_columns(bad=pl.col("g").cast(pl.Int64))
    res = ols("y ~ x", lazy)
    assert_allclose(res.params, LINE, rtol=1e-5)
    assert_allclose(res.predict(lazy), res.fittedvalues)
    for formula, table in [("y ~ bad", lazy), ("y ~ x", lazy.filter(pl.col("bad") > 0))]:
        with pytest.raises(robustlm.RobustlmError, match=r"cannot be (computed|collected): conversion"):
            ols(formula, table)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("dtype", [object, "category", pd.ArrowDtype(pa.binary())])
def test_bytes_are_text(encoding, dtype):
    text = mixed().replace({"g": {"a": "Ex", "b": "é"}})
    text.loc[:4, "g"] = None
    sas = text.assign(g=text.g.astype(object).map(lambda each: each.encode(encoding), "ignore").astype(dtype))
    unwanted = b"Ex"  # noqa: F841 - a condition uses it
    expected = ols("y ~ x + g", text[text.g != "Ex"])
    for subset in ('g != "Ex"', 'g != b"Ex"', "g != unwanted", '!(g %in% c("Ex"))', "g not in [unwanted]"):
        found = robustlm.fit("y ~ x + g", sas, method="ols", subset=subset)
        pd.testing.assert_series_equal(found.params, expected.params)
    for formula in ('y ~ I(g == "é")', 'y ~ relevel(g, ref="c")', "y ~ x | g"):
        assert_allclose(ols(formula, sas).predict(text), ols(formula, text).predict(sas))


@pytest.mark.parametrize("labelled", [{}, {0: "refused"}])
def test_amounts_that_became_a_category_get_a_warning(labelled):
    df = mixed().assign(amount=lambda df: (df.id * 50).astype(object).replace(labelled).astype("category"))
    with pytest.warns(robustlm.RobustlmWarning, match="'amount' is a category whose 40 levels look like numbers"):
        res = ols("y ~ amount", df)
    assert_allclose(ols("y ~ factor(amount)", df).params, res.params)
    assert len(ols("y ~ f", df.astype({"f": "category"})).params) == 3


@pytest.mark.parametrize(
    "fit",
    [
        lambda df: ols("y ~ x + z", df),
        lambda df: ols("y ~ x + z", pytest.importorskip("dask.dataframe").from_pandas(df, 2)),
        lambda df: ols("y ~ x", df, weights="z"),
        lambda df: robustlm.fit_matrix(df[["x", "z"]], df.y, method="ols"),
    ],
)
def test_losing_over_a_fifth_of_the_rows_gets_a_warning(fit):
    df = mixed()
    assert fit(df.assign(z=df.z.mask(df.index < 120))).nobs == 480
    with pytest.warns(robustlm.RobustlmWarning, match=r"121 of 600 rows are dropped .*\(121 in 'z'\)"):
        fit(df.assign(z=df.z.mask(df.index < 121)))


def test_a_zero_exposure_gets_advice_that_works():
    df = mixed().assign(years=lambda df: df.w * (df.index > 2))
    with pytest.raises(robustlm.RobustlmError, match=r"in 3 rows.*without exposure.*subset='years > 0'"):
        ols("cost ~ x + offset(log(years))", df, family="poisson")
    assert ols("cost ~ x + offset(log(years))", df, family="poisson", subset="years > 0").nobs == 597
    with pytest.raises(robustlm.RobustlmError, match=r"Drop those rows, or change the term\.$"):
        ols("cost ~ log(years)", df, family="poisson")
