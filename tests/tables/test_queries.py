"""DuckDB relations, Ibis tables and polars' lazy frames give what the same rows give in pandas."""

import pickle
from decimal import Decimal

import duckdb
import ibis
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import robustlm
from tests.data import mixed

OPTIONS = {"family": "tweedie", "weights": "w", "cluster": ["id", "day"], "subset": "z > 1.5"}


@pytest.fixture(params=["duckdb", "ibis", "polars"])
def lazy(request):
    return {
        "duckdb": lambda df: duckdb.connect().from_df(df),
        "ibis": ibis.memtable,
        "polars": lambda df: pl.from_pandas(df).lazy(),
    }[request.param]


@pytest.fixture(scope="module")
def df():
    df = mixed().assign(when=pd.date_range("2020", periods=600), price=lambda df: df.f.map(lambda f: Decimal(f) / 4))
    day = df.when.dt.day.astype("Int64").mask(df.index == 9)
    return df.assign(x=df.x.mask(df.index < 5), g=df.g.mask(df.index > 595), day=day)


def test_a_lazy_table_serves_wherever_a_table_does(lazy, df):
    table = lazy(df)
    ours, expected = (robustlm.fit("cost ~ x + g + when + price", each, **OPTIONS) for each in (table, df))
    assert_frame_equal(ours.tidy(), expected.tidy())
    assert_frame_equal(pickle.loads(pickle.dumps(ours)).update(". ~ x").tidy(), expected.update(". ~ x").tidy())
    assert_allclose(ours.predict(table), expected.predict(df))
    assert_allclose(ours.get_prediction(table).summary_frame(), expected.get_prediction(df).summary_frame())
    assert_allclose(ours.augment(table)[".fitted"], expected.predict(df))
    assert_allclose(ours.augment().y, expected.augment().y)
    assert_frame_equal(ours.update(". ~ . + kind").tidy(), expected.update(". ~ . + kind").tidy())
    assert_frame_equal(expected.update(data=table).tidy(), expected.tidy())
    assert_frame_equal(ours.update(balance="h").tidy(), expected.update(balance="h").tidy())
    assert_allclose(ours.average(by="yes"), expected.average(by="yes"))
    complete = df.dropna()
    assert_allclose(ours.average(lazy(complete), by="h"), expected.average(complete, by="h"))
    assert_allclose(ours.score(lazy(complete)), expected.score(complete))


def test_a_mean_alone_a_dot_and_a_matrix(lazy):
    df = mixed()[["y", "x", "z"]]
    assert_allclose(robustlm.fit("y ~ 1", lazy(df), method="ols").predict(lazy(df)), np.full(600, df.y.mean()))
    assert_allclose(robustlm.fit("y ~ .", lazy(df)).params, robustlm.fit("y ~ x + z", df).params)
    res = robustlm.fit_matrix(lazy(df[["x", "z"]]), df.y)
    assert_allclose(res.predict(lazy(df)), robustlm.fit_matrix(df[["x", "z"]], df.y).fittedvalues)
    with pytest.raises(robustlm.RobustlmError, match="no column 'v'"):
        robustlm.fit("y ~ x", lazy(df), weights="v")


def test_a_fit_runs_the_query_once_and_only_for_its_columns(df):
    runs = []

    def counting(name):
        return pl.col(name).map_batches(lambda column: runs.append(name) or column, pl.Float64)

    table = pl.from_pandas(df).lazy().with_columns(map(counting, ["x", "z", "w", "y"]))
    robustlm.fit("cost ~ x", table, **OPTIONS).summary()
    assert sorted(runs) == ["w", "x", "z"]


def test_later_columns_are_matched_to_their_rows_in_any_order():
    df = mixed().round({"x": 0, "y": 0})  # so that many rows agree in the fit's columns
    res = robustlm.fit("y ~ x", duckdb.connect().from_df(df).order("random()"), method="ols")
    expected = robustlm.fit("y ~ x", df, method="ols")
    assert_allclose(res.average(by="g"), expected.average(by="g"))
    assert_allclose(res.update(". ~ . + z + g").params, expected.update(". ~ . + z + g").params)
    found = res.augment(duckdb.connect().from_df(df).order("random()"))
    assert_allclose(found[".fitted"], expected.predict(found))


def test_a_source_that_changes_or_closes_changes_no_result(df):
    connection = duckdb.connect()
    connection.from_df(df).create("policies")
    res = robustlm.fit("y ~ g", connection.table("policies"))
    before = res.average(by="g")
    connection.execute("update policies set y = 0 where h = 'u'")
    with pytest.raises(robustlm.RobustlmError, match="run again for 'h', and gave other rows"):
        res.average(by="h")
    connection.close()
    with pytest.raises(robustlm.RobustlmError, match="'h' cannot be computed"):
        res.average(by="h")
    assert_frame_equal(res.average(by="g"), before)


@pytest.mark.parametrize("make", [ibis.memtable, lambda df: duckdb.connect().from_df(df)])
def test_a_lazy_column_is_given_by_name(make):
    table = make(mixed())
    with pytest.raises(robustlm.RobustlmError, match=r"weights= is a lazy column.*give its name"):
        robustlm.fit("y ~ x", table, weights=table["w"])
