"""A term is a function of its own row and of what was learned, or prediction is refused."""

import pickle
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from tests.data import mixed

pytestmark = pytest.mark.filterwarnings("ignore:.*(aliased|every row)")

DF = mixed(120).assign(
    size=lambda df: pd.Categorical.from_codes(df.id % 3, ["small", "medium", "large"], ordered=True),
    shop=lambda df: pd.Categorical(df.g, ["c", "a", "b"]),
    day=lambda df: pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(df.id * 31, "h"),
    flag=lambda df: df.z > 3,
    v=lambda df: (df.f / 10).astype(np.float32),
)


def ols(formula, data=DF, **options):
    return robustlm.fit(formula, data, method="ols", **options)


def winsorised(values):
    return values.clip(upper=values.quantile(0.99))


def lumped(labels):
    return labels.where(labels.map(labels.value_counts()) > 3, -1)


def doubled(values):
    return 2 * values


LEARNED = [
    "I(x - np.percentile(x, [25, 75])[0])",
    "x.clip(*x.quantile([.05, .95]))",
    "I(x > x.describe()['mean'])",
    "I(g == g.mode()[0])",
    "g.map(g.value_counts())",
    "g.map(x.groupby(g).mean().to_dict())",
    "I(x - x[g == 'a'].mean())",
    "I(x / x.iloc[0] / len(x))",
    "cut(x, quantile(x), include.lowest=TRUE)",
    "bs(x, knots=quantile(x, c(0.3, 0.6)))",
    "shop.cat.codes",
    "pd.get_dummies(shop, drop_first=True)",
    "as.numeric(factor(id))",
    "I(size > 'small')",
    "day.dt.hour",
    "I(~flag)",
    "I(v > 0.2)",
    "I(x * np.ones(x.shape[0]))",
    "doubled(scale(x))",
    "patsy.center(x)",
]
REFUSED = [
    "x.rank()",
    "x.cumsum()",
    "x.groupby(g).transform('mean')",
    "pd.get_dummies(g, drop_first=True)",
    "pd.qcut(x, 4)",
    "pd.cut(x, 3, labels=False)",
    "g.astype('category').cat.codes",
    "id.duplicated()",
    "winsorised(x)",
    "lumped(id)",
    "I(x / x.size)",
    "x.apply(lambda each: each - x.mean())",
    "I(x + np.arange(120))",
]


def as_typed(rows):
    """As they might come from elsewhere."""
    rows = rows.astype({"size": str, "shop": str, "g": "category", "flag": int, "id": float})
    return rows.assign(day=rows.day.dt.tz_convert("UTC"), v=rows.f / 10)


@pytest.mark.parametrize("term", LEARNED)
def test_what_can_be_learned_is(term):
    res = robustlm.fit(f"y ~ {term}", DF, method="ols")
    again = pickle.loads(pickle.dumps(res)) if "patsy" not in term else res
    for rows in ([7], [3, 1], list(range(100, 105))):
        assert_allclose(res.predict(DF.iloc[rows]), res.fittedvalues.iloc[rows])
        assert_allclose(again.predict(as_typed(DF.iloc[rows])), res.fittedvalues.iloc[rows])


@pytest.mark.parametrize("term", REFUSED)
def test_what_cannot_be_learned_fits_but_does_not_predict(term):
    res = ols(f"y ~ {term}")
    assert res.nobs == len(DF)
    for model in (res, pickle.loads(pickle.dumps(res))):
        with pytest.raises(robustlm.RobustlmError, match="depends on the other rows"):
            model.predict(DF[:3])
    with pytest.raises(robustlm.RobustlmError, match=r"Dask|Cannot evaluate"):
        ols(f"y ~ {term}", dd.from_pandas(DF.sort_values(["g", "id"], ignore_index=True), 3))


STEPS = [
    *("{}.rank()", "{}.abs()", "scale({})", "doubled({})", "winsorised({})", "({} - z.median())", "({} * (g == 'a'))"),
    *("{}.groupby(h).transform('max')", "{}.cummax()", "pmin({}, quantile(w, 0.4))", "ifelse(size < 'large', {}, 0)"),
    *("({} + h.map(z.groupby(h).sum()))", "{}.sort_values().values.dot(z.values) * w", "({} + shop.cat.codes)"),
]


@cache
def _fitted(term, spread):
    return ols(f"y ~ I({term})", dd.from_pandas(DF, 3) if spread else DF)


@settings(max_examples=120)
@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=3),
    st.lists(st.integers(0, len(DF) - 1), min_size=1, max_size=6),
    st.sampled_from([False, False, False, True]),
)
def test_any_training_rows_predict_their_fitted_values_or_are_refused(steps, rows, spread):
    term = "x"
    for step in steps:
        term = step.format(f"pd.Series({term})")
    try:
        predicted = _fitted(term, spread).predict(DF.iloc[rows])
    except robustlm.RobustlmError as error:
        assert "other rows" in str(error) or "Dask" in str(error)
        assert spread or any(word in term for word in ("rank", "winsorised", "transform", "cummax"))
    else:
        assert_allclose(predicted, _fitted(term, False).fittedvalues.iloc[rows], rtol=1e-8)


def test_a_lag_looks_back_in_the_whole_table():
    df = DF.assign(y=DF.y.mask(DF.index == 5), x=DF.x.mask(DF.index == 9))
    y, X = patsy.dmatrices("y ~ x.shift(1) + x.groupby(g).diff()", df)
    res = ols("y ~ x.shift(1) + x.groupby(g).diff()", df)
    assert_allclose(res.params, np.linalg.lstsq(X, y[:, 0], rcond=None)[0])
    assert_allclose(res.predict(df)[res.fittedvalues.index], res.fittedvalues)
    for call in (res.predict, res.get_prediction, res.average):
        with pytest.raises(robustlm.RobustlmError, match="Dask"):
            call(dd.from_pandas(df, 3))


def test_a_lag_excuses_nothing_else():
    for term in ("x.rolling(3).std()", "I(1 / (x - x.shift()))", "scale(z.pct_change(2))", "I(x.shift() - x.mean())"):
        res = ols(f"y ~ {term}")
        assert_allclose(res.predict(DF[50:60])[2:], res.fittedvalues.loc[52:59])
    for term in ("x.shift(1).rank()", "x.cumsum().diff(3)"):
        with pytest.raises(robustlm.RobustlmError, match="other rows"):
            ols(f"y ~ {term}").predict(DF[50:60])


@pytest.mark.parametrize("term", ["x.ffill()", "x.groupby(g).transform(lambda each: each.fillna(each.mean()))"])
def test_gaps_filled_from_other_rows(term):
    res = ols(f"y ~ {term}", DF.assign(x=DF.x.mask(DF.index % 9 == 4)))
    assert res.nobs == len(DF)
    with pytest.raises(robustlm.RobustlmError, match="other rows"):
        res.predict(DF[:3])


def test_categories_that_differ_between_partitions():
    df = DF.sort_values("g", ignore_index=True)[["y", "g"]]
    spread = ols("y ~ g.cat.codes", dd.from_pandas(df, 5).astype({"g": "category"}))
    assert_allclose(spread.params, ols("y ~ g.cat.codes", df.astype({"g": "category"})).params)


@pytest.mark.parametrize(
    ("term", "change", "words"),
    [
        ("day", {"day": 2020}, "'day' must be dates"),
        ("center(day)", {"day": 2020.5}, "'day' must be dates"),
        ("day.dt.hour", {"day": pd.Timestamp("2024")}, "with a time zone"),
        ("x", {"x": pd.Timestamp("2024")}, "'x' must be numbers"),
        ("log(z)", {"z": pd.Timedelta(days=2)}, "'z' must be numbers"),
        ("I(~flag)", {"flag": 2}, "'flag' must be booleans"),
        ("I(size > 'small')", {"size": "huge"}, "'huge'"),
        ("shop.cat.codes", {"shop": "d"}, "'d'"),
    ],
)
def test_a_change_of_type_is_refused(term, change, words):
    with pytest.raises(robustlm.RobustlmError, match=words):
        ols(f"y ~ {term}").predict(DF[:2].assign(**change))


def test_a_new_row_without_exposure_predicts_nothing():
    res, new = ols("cost ~ x + offset(log(w))", family="poisson"), DF[:3].assign(w=[*DF.w[:2], 0])
    assert_allclose(res.predict(new), [*res.fittedvalues[:2], 0])
    assert_allclose(res.get_prediction(new).summary_frame().iloc[2], 0, atol=1e-200)
    assert res.average(new)["total"].item() == pytest.approx(res.fittedvalues[:2].sum(), rel=1e-6)
    with pytest.raises(robustlm.RobustlmError, match="log of zero"):
        ols("y ~ x + offset(log(w))").predict(new)


def test_later_edits_to_the_table_change_nothing():
    df = DF.copy()
    res = ols("y ~ doubled(x) + g", df)
    df.loc[:, "x"], df.loc[:, "g"] = 0.0, "a"
    assert_allclose(res.predict(DF), res.fittedvalues)
    assert_allclose(res.augment().x, DF.x)


@pytest.mark.parametrize(
    "terms",
    [
        "I(x - x.mean()) + I(z / sd(z)) + I(w > median(w))",
        "x.clip(*x.quantile([0.2, 0.9])) + I(z - z[g == 'a'].mean()) + g.map(g.value_counts())",
        "cr(x, df=4, constraints='center') + cc(z, df=3, constraints='center')",
        "te(cr(x, df=3), cr(z, df=3), constraints='center')",
    ],
)
def test_frequency_weights_equal_repeated_rows(terms):
    repeated = ols(f"y ~ {terms}", DF.loc[DF.index.repeat(DF.f)])
    assert_allclose(ols(f"y ~ {terms}", freq_weights="f").params, repeated.params, rtol=1e-8)


def test_frequency_weights_refuse_what_would_differ():
    with pytest.raises(robustlm.RobustlmError, match="freq_weights would repeat"):
        ols("y ~ x.rank()", freq_weights="f")
    with pytest.raises(robustlm.RobustlmError, match="center"):
        ols("y ~ I(x - x.mean())", freq_weights=DF.f * 10**9)
