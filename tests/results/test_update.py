"""update, and the arrays on model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from robustlm.errors import OptionError
from tests.data import mixed

OPTIONS = {"family": "tweedie", "weights": "w", "cluster": "id", "subset": "z > 1.5", "delta": 0.1, "balance": "h"}


@pytest.mark.parametrize(
    "change",
    [{}, {"method": "ols"}, {"weights": None}, {"family": "poisson"}, {"balance": False}, {"data": mixed(seed=1)}],
)
def test_what_is_not_changed_stays(change):
    df = mixed()
    res = robustlm.fit("cost ~ x", df, **OPTIONS)
    direct = robustlm.fit("cost ~ x + g", **{"data": df, **OPTIONS, **change})
    for start in (res, pickle.loads(pickle.dumps(res))):
        pd.testing.assert_frame_equal(start.update(". ~ . + g", **change).tidy(), direct.tidy())


def test_it_remembers_the_rows_and_variables_of_the_first_call():
    def first():
        df, power = mixed(), 2  # noqa: F841 - the formula uses it
        res = robustlm.fit("y ~ I(z ** power)", df, weights=df.w.to_numpy())
        df.loc[:, "y"] = 0.0
        return res

    assert_allclose(first().update("~ . + x").params, robustlm.fit("y ~ I(z ** 2) + x", mixed(), weights="w").params)


def test_a_penalty_is_cross_validated_again():
    df = mixed()
    assert robustlm.fit("y ~ h", df, ridge="cv").update(". ~ x").ridge == robustlm.fit("y ~ x", df, ridge="cv").ridge


def test_matrices_and_refusals():
    df = mixed()
    res = robustlm.fit_matrix(df[["x", "z"]], df.y)
    assert_allclose(res.update(method="ols").params, np.linalg.lstsq(df[["x", "z"]], df.y, rcond=None)[0])
    with pytest.raises(OptionError, match="Call fit_matrix again"):
        res.update(weights=df.w)
    with pytest.raises(OptionError, match="Did you mean 'weights'"):
        robustlm.fit("y ~ x", df).update(weight="w")
    with pytest.raises(OptionError, match="no poisson family"):
        robustlm.fit("cost ~ x", df, method="lad").update(family="poisson")


def test_the_models_arrays_are_statsmodels_and_are_copies():
    df = mixed(3000).assign(x=lambda rows: rows.x.mask(rows.index < 5))
    for formula in ("y ~ C(id) + x", "y ~ x"):
        ours, theirs = robustlm.fit(formula, df).model, smf.ols(formula, df)
        ours.exog[:], ours.endog[:] = 0, 0
        assert_allclose(ours.exog, theirs.exog)
        assert_allclose(ours.endog, theirs.endog)


@pytest.mark.parametrize("change", [". ~ . - z", ". ~ . - g", ". ~ . - x:h", ". ~ . | . - h", ". ~ . - log10(z)"])
def test_a_removal_that_removes_nothing_is_refused(change):
    with pytest.raises(robustlm.RobustlmError, match="cannot remove"):
        robustlm.fit("y ~ x + log(z) | g", mixed()).update(change)


@pytest.mark.parametrize(
    "given",
    [
        lambda df: {"weights": df.w.to_numpy()},
        lambda df: {"weights": 1 / df.w},
        lambda df: {"freq_weights": df.f.tolist()},
        lambda df: {"subset": df.x > 0},
        lambda df: {"cluster": ["id", np.arange(len(df)) % 9]},
        lambda df: {"serial": df.id.to_numpy()},
    ],
)
def test_values_for_the_old_rows_are_not_applied_to_others(given):
    df, other = mixed(), mixed(seed=1)
    res = robustlm.fit("y ~ x", df, method="ols", **given(df))
    with pytest.raises(OptionError, match=f"{next(iter(given(df)))}= was given as values for the old rows"):
        res.update(data=other)
    direct = robustlm.fit("y ~ x", other, method="ols", **given(other))
    assert_allclose(res.update(data=other, **given(other)).params, direct.params)
    assert_allclose(res.update(data=df.assign(more=1)).params, res.params)


def test_a_column_given_as_a_series_is_read_from_the_new_rows():
    df, other = mixed(), mixed(seed=1)
    found = robustlm.fit("y ~ x", df, weights=df.w, cluster=df.id).update(data=other)
    assert_allclose(found.bse, robustlm.fit("y ~ x", other, weights="w", cluster="id").bse)


def test_a_variable_with_a_value_for_each_old_row_is_not_applied_to_others():
    df, other = mixed(), mixed(seed=1)
    outside = df.z.to_numpy()  # noqa: F841 - the formula uses it
    for res in (robustlm.fit("y ~ x + outside", df), robustlm.fit("y ~ x", df, subset="outside > 2")):
        with pytest.raises(OptionError, match="'outside' holds values for the old rows"):
            res.update(data=other)
    assert res.update(data=other.assign(outside=other.z)).nobs == (other.z > 2).sum()


def test_an_offset_in_two_spellings_counts_once():
    res = robustlm.fit("cost ~ x + offset(np.log(w))", mixed(200), family="poisson")
    assert_allclose(res.update(". ~ . + offset(log(w))").params, res.params)
