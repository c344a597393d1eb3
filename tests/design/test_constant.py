"""A constant that the columns imply counts as an intercept."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from tests.data import mixed

DF = mixed().assign(a=lambda df: 1 * (df.g == "a"), b=lambda df: 3 * (df.g != "a"), far=lambda df: df.x + 1e5)


@pytest.mark.parametrize(
    "terms", ["C(g, Sum)", "x + a + b", "far + a + z + b", "bs(z, df=5, include_intercept=True)", "g:h", "x + a", "far"]
)
def test_formulas_agree_with_statsmodels(terms):
    expected = smf.ols(f"y ~ 0 + {terms}", DF).fit()
    for data in (DF, dd.from_pandas(DF, 2)):
        res = robustlm.fit(f"y ~ 0 + {terms}", data, method="ols")
        assert_allclose(res.params, expected.params, rtol=1e-6)
        assert (res.rsquared, res.df_model) == (pytest.approx(expected.rsquared), expected.df_model)


def test_the_default_fit_does_not_depend_on_how_the_constant_is_written():
    expected = robustlm.fit("y ~ x + a", DF)
    assert_allclose(robustlm.fit("y ~ 0 + x + a + b", DF).fittedvalues, expected.fittedvalues, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize("columns", [["g"], ["g", "h"]])
def test_a_matrix_of_dummies(columns):
    X = pd.get_dummies(DF[["far", *columns]], dtype=float).assign(none=0.0).iloc[:, ::-1]
    expected, res = sm.OLS(DF.y, X.assign(far=DF.x)).fit(), robustlm.fit_matrix(X, DF.y, method="ols")
    assert res.rsquared == pytest.approx(expected.rsquared)
    assert_allclose(res.predict(X), expected.fittedvalues, rtol=1e-6)


def test_one_row_is_enough_to_spoil_it():
    X = np.array(DF[["a", "b"]], float)
    X[-1] *= 2
    assert robustlm.fit_matrix(X, DF.y, method="ols").rsquared == pytest.approx(sm.OLS(DF.y, X).fit().rsquared)
