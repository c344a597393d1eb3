import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from tests.data import mixed

LOG = sm.families.links.Log()


@pytest.fixture(scope="module")
def df():
    return mixed(200).assign(positive=lambda df: df.cost + 0.1)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ 0 + g + x", "y ~ 0 + x"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_glance_is_statsmodels(df, formula, weights):
    ours = robustlm.fit(formula, df, method="ols", weights=weights, cluster="id").glance().iloc[0]
    w = df[weights] if weights else np.ones(len(df))
    theirs = smf.wls(formula, df, weights=w).fit()
    assert_allclose(
        ours[["r.squared", "adj.r.squared", "df", "df.residual", "nobs"]].astype(float),
        [theirs.rsquared, theirs.rsquared_adj, theirs.df_model, theirs.df_resid, theirs.nobs],
    )
    assert_allclose(
        ours[["sigma", "total.observed", "total.fitted"]].astype(float),
        [np.sqrt(theirs.scale), w @ df.y, w @ theirs.fittedvalues],
    )


@pytest.mark.parametrize(
    ("response", "family", "their_family"),
    [
        ("y", "gaussian", sm.families.Gaussian()),
        ("cost", "poisson", sm.families.Poisson()),
        ("positive", "gamma", sm.families.Gamma(LOG)),
        ("cost", "tweedie", sm.families.Tweedie(LOG, 1.5)),
        ("yes", "binomial", sm.families.Binomial()),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_augment_is_statsmodels(df, response, family, their_family, weighted):
    formula, w = f"{response} ~ x + g", df.w / df.w.mean() if weighted else None
    ours = robustlm.fit(formula, df, method="ols", family=family, weights=w, cluster="id").augment()
    theirs = smf.glm(formula, df, family=their_family, var_weights=w).fit(
        scale=1.0 if response == "yes" else "X2", tol=1e-13
    )
    influence = theirs.get_influence(observed=False)
    assert_allclose(ours[".fitted"], theirs.fittedvalues, rtol=1e-5)
    assert_allclose(ours[".resid"], theirs.resid_response, atol=1e-4)
    assert_allclose(ours[".hat"], influence.hat_matrix_diag, rtol=1e-4)
    assert_allclose(ours[".cooksd"], influence.cooks_distance[0], rtol=1e-4, atol=1e-9)


def test_a_repeated_row_has_the_measures_of_one_of_its_repeats(df):
    ours = robustlm.fit("y ~ x", df, method="ols", freq_weights="f").augment()
    influence = smf.ols("y ~ x", df.loc[df.index.repeat(df.f)]).fit().get_influence()
    assert_allclose(ours[".hat"].repeat(df.f), influence.hat_matrix_diag)
    assert_allclose(ours[".cooksd"].repeat(df.f), influence.cooks_distance[0])


def test_no_row_of_an_exact_fit_is_influential(df):
    assert robustlm.fit("I(2 * x + 0.1) ~ x", df).augment()[".cooksd"].max() < 0.01


@pytest.mark.parametrize(("response", "family"), [("cost", "poisson"), ("yes", "binomial"), ("kind", "multinomial")])
def test_a_model_with_no_terms_explains_nothing_and_only_a_linear_one_has_sigma(df, response, family):
    found = robustlm.fit(f"{response} ~ 1", df, method="ols", family=family).glance().iloc[0]
    assert found["adj.r.squared"] == pytest.approx(0, abs=1e-8)
    assert np.isnan(found["sigma"])


def test_a_row_with_no_exposure_has_bounds_of_zero(df):
    res = robustlm.fit("cost ~ x + offset(log(z))", df, family="poisson")
    assert (res.get_prediction(df.head(1).assign(z=0.0)).summary_frame() == 0).all(axis=None)


def test_a_row_of_trials_is_measured_whole(df):
    ours = robustlm.fit("cbind(yes, f) ~ x", df, method="ols", family="binomial").augment()
    influence = smf.glm("yes + f ~ x", df, family=sm.families.Binomial()).fit(tol=1e-13).get_influence(observed=False)
    assert_allclose(ours[".hat"], influence.hat_matrix_diag, rtol=1e-4)
    assert_allclose(ours[".cooksd"], influence.cooks_distance[0], rtol=1e-4)
