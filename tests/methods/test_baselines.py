import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import robustlm
from tests.data import RAND_FORMULA, design, lognormal, mixed

TERMS = "x + z + g * h"


def assert_same(ours, theirs, rtol):
    assert list(ours.params.index) == list(theirs.params.index)
    assert_allclose(ours.params, theirs.params, rtol=rtol)
    assert_allclose(ours.bse, theirs.bse, rtol=rtol)


def test_ols_equals_statsmodels(randhie):
    ours, theirs = robustlm.fit(RAND_FORMULA, randhie, method="ols"), smf.ols(RAND_FORMULA, randhie).fit(cov_type="HC3")
    assert_same(ours, theirs, 1e-8)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), rtol=1e-8)
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-7)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-7)
    for name in ("nobs", "df_model", "df_resid", "rsquared", "rsquared_adj"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_weights_and_clusters_equal_statsmodels(weighted, clustered):
    df = mixed()
    ours = robustlm.fit(
        f"y ~ {TERMS}", df, method="ols", weights="w" if weighted else None, cluster="id" if clustered else None
    )
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": df.id}} if clustered else {"cov_type": "HC3"}
    theirs = smf.wls(f"y ~ {TERMS}", df, weights=df.w if weighted else 1).fit(**errors)
    assert_same(ours, theirs, 1e-8)
    assert ours.rsquared == pytest.approx(theirs.rsquared)


@pytest.mark.parametrize(("family", "response"), [("poisson", "cost"), ("binomial", "yes")])
def test_families_equal_statsmodels(family, response):
    df = mixed()
    model = smf.glm(f"{response} ~ {TERMS}", df, family=getattr(sm.families, family.title())(), offset=np.log(df.w))
    ours = robustlm.fit(f"{response} ~ {TERMS} + offset(log(w))", df, method="ols", family=family)
    assert_same(ours, model.fit(cov_type="HC0", tol=1e-13), 1e-6)


def test_multinomial_equals_statsmodels():
    df = mixed()
    theirs = smf.mnlogit(f"code ~ {TERMS}", df.assign(code=df.kind.astype("category").cat.codes)).fit(
        cov_type="HC0", disp=False
    )
    ours = robustlm.fit(f"kind ~ {TERMS}", df, method="ols", family="multinomial")
    assert_same(ours, theirs, 1e-6)
    assert_allclose(ours.predict(df), theirs.predict(df), rtol=1e-6)
    assert list(ours.predict(df).columns) == ["low", "mid", "top"]


@pytest.mark.parametrize("method", ["catoni", "ols"])
def test_two_classes_are_the_same_in_both_class_families(method):
    df = mixed(150).assign(word=lambda df: np.where(df.yes, "yes", "no"))
    binomial = robustlm.fit("yes ~ x + g", df, family="binomial", method=method)
    assert_allclose(robustlm.fit("word ~ x + g", df, family="binomial", method=method).conf_int(), binomial.conf_int())
    multinomial = robustlm.fit("word ~ x + g", df, family="multinomial", method=method)
    assert_allclose(multinomial.conf_int(), binomial.conf_int(), rtol=1e-6)


def test_huber_equals_statsmodels():
    df = mixed()
    assert_same(
        robustlm.fit(f"y ~ {TERMS}", df, method="huber"),
        smf.rlm(f"y ~ {TERMS}", df).fit(conv="coefs", tol=1e-12, maxiter=500),
        1e-6,
    )


@pytest.mark.parametrize("n", [9, 400, 6000])
@pytest.mark.parametrize("kind", ["lognormal", "zeros", "ties", "dummies", "weighted"])
def test_lad_reaches_the_linear_programs_optimum(n, kind):
    rng = np.random.default_rng(n)
    X = design(rng, n, 4)
    y, weights = X.sum(axis=1) + lognormal(rng, n), rng.uniform(0.1, 5, n) if kind == "weighted" else np.ones(n)
    if kind == "zeros":
        y *= rng.random(n) < 0.3
    if kind == "ties":
        X, y = X.round(), y.round()
    if kind == "dummies":
        X[:, 1], X[:, 2] = np.arange(n) < 2, np.arange(n) % 2
    dual = optimize.linprog(
        -y, A_eq=sparse.csr_array(X.T), b_eq=np.zeros(4), bounds=np.column_stack([-weights, weights])
    )
    res = robustlm.fit_matrix(X, y, method="lad", weights=weights)
    assert weights @ np.abs(res.resid) == pytest.approx(-dual.fun, rel=1e-7)


def test_lad_errors_match_statsmodels():
    df = mixed(3000)
    ours, theirs = (
        robustlm.fit("y ~ x + z", df, method="lad"),
        smf.quantreg("y ~ x + z", df).fit(p_tol=1e-10, max_iter=5000),
    )
    assert_same(ours, theirs, 1e-4)
    assert "does not estimate the mean" in str(ours.summary())
