import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

import robustlm
from tests.data import lognormal, mixed


def problem(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))) * rng.uniform(0.1, 50, d) + rng.normal(0, 100, d)
    standardised = StandardScaler().fit_transform(X)
    return np.column_stack([np.ones(n), X]), standardised, standardised[:, :3] @ [3, -2, 2], rng


@pytest.mark.parametrize(("n", "d"), [(200, 8), (40, 120), (60, 500)])
@pytest.mark.parametrize(("ridge", "lasso"), [(0.3, 0), (0, 0.2), (0.1, 0.05), (0, 0.01)])
def test_equals_scikit_learn(n, d, ridge, lasso):
    X, standardised, signal, rng = problem(n, d)
    y = signal + rng.normal(size=n)
    model = (
        linear_model.ElasticNet(ridge + lasso, l1_ratio=lasso / (ridge + lasso), tol=1e-13, max_iter=10**6)
        if lasso
        else linear_model.Ridge(n * ridge)
    )
    res = robustlm.fit_matrix(X, y, method="ols", ridge=ridge, lasso=lasso)
    assert_allclose(res.params[1:] * X[:, 1:].std(axis=0), model.fit(standardised, y).coef_, atol=1e-6)
    assert_allclose(res.predict(X), model.predict(standardised), atol=1e-6)
    assert ((res.params[1:] == 0) == (model.coef_ == 0)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_class_families_equal_scikit_learn(classes, penalty):
    X, standardised, signal, rng = problem(200, 5)
    y = np.digitize(signal + 3 * rng.logistic(size=200), [0] if classes == 2 else [-2, 2])
    model = linear_model.LogisticRegression(
        alpha=200 * 0.02, l1_ratio=float(penalty == "lasso"), solver="saga", tol=1e-11, max_iter=10**5, random_state=0
    )
    res = robustlm.fit_matrix(
        X, y, method="ols", family="binomial" if classes == 2 else "multinomial", **{penalty: 0.02}
    )
    expected = model.fit(standardised, y).predict_proba(standardised)
    assert_allclose(res.predict(X), expected[:, 1] if classes == 2 else expected, atol=1e-6)


def test_poisson_ridge_equals_scikit_learn():
    X, standardised, signal, rng = problem(200, 5)
    y = rng.poisson(np.exp(signal / 4))
    model = linear_model.PoissonRegressor(alpha=0.3, solver="newton-cholesky", tol=1e-12).fit(standardised, y)
    assert_allclose(
        robustlm.fit_matrix(X, y, method="ols", family="poisson", ridge=0.3).predict(X),
        model.predict(standardised),
        rtol=1e-6,
    )


@pytest.mark.parametrize("method", ["catoni", "ols", "mom"])
def test_a_faint_penalty_leaves_a_multinomial_offset_alone(method):
    df, formula = mixed(), "kind ~ x + offset(z / 2)"
    faint, free = (robustlm.fit(formula, df, method=method, family="multinomial", ridge=ridge) for ridge in (1e-10, 0))
    assert_allclose(faint.predict(df), faint.fittedvalues, atol=1e-10)
    assert_allclose(faint.params, free.params, atol=1e-3)


def test_wide_factors_are_standardised_too():
    df = mixed(4000).assign(id=lambda df: "c" + df.id.astype(str))
    dummies = np.column_stack([df.id.str.get_dummies().iloc[:, 1:], df.x])
    standardised = StandardScaler().fit_transform(dummies)
    expected = linear_model.Lasso(0.03, tol=1e-13).fit(standardised, df.y).predict(standardised)
    assert_allclose(robustlm.fit("y ~ id + x", df, method="ols", lasso=0.03).predict(df), expected, atol=1e-6)


@pytest.mark.parametrize("method", ["catoni", "rgd", "mom", "geomed", "huber"])
def test_the_lasso_finds_the_signal_with_more_columns_than_rows(method):
    X, _, signal, rng = problem(280, 320)
    res = robustlm.fit_matrix(X, signal + lognormal(rng, 280, 1.0), method=method, lasso=0.4)
    sizes = (res.params[1:] * X[:, 1:].std(axis=0)).abs()
    assert set(sizes.nlargest(3).index) == {"x1", "x2", "x3"}
    assert res.bse.isna().all()
    assert res.conf_int().isna().all(axis=None)
    assert "penalised fit is biased" in str(res.summary())


def test_the_default_meets_its_penalised_equation():
    X, standardised, signal, rng = problem(300, 10)
    res = robustlm.fit_matrix(X, signal + lognormal(rng, 300), lasso=0.3, ridge=0.1)
    slopes = res.params[1:].to_numpy() * X[:, 1:].std(axis=0)
    pull = standardised.T @ (res.influence().adjusted - res.fittedvalues) / 300 - 0.1 * slopes
    assert_allclose(pull[slopes != 0], 0.3 * np.sign(slopes[slopes != 0]), atol=1e-5)
    assert (np.abs(pull[slopes == 0]) <= 0.3).all()


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_cross_validation_is_not_swung_by_a_giant(penalty):
    X, _, signal, rng = problem(150, 60)
    y = signal + lognormal(rng, 150, 1.0)
    y[0] = 1e7
    chosen = robustlm.fit_matrix(X, y, **{penalty: "cv"})
    errors = [
        np.mean((res.fittedvalues - signal) ** 2)
        for res in (chosen, robustlm.fit_matrix(X, y), robustlm.fit_matrix(X, y, **{penalty: 1e3}))
    ]
    assert errors[0] < min(errors[1:])
    assert_allclose(robustlm.fit_matrix(X, y, **{penalty: getattr(chosen, penalty)}).params, chosen.params)


@pytest.mark.parametrize(("family", "response"), [("poisson", "cost"), ("binomial", "yes"), ("multinomial", "kind")])
def test_cross_validation_in_other_families(family, response):
    res = robustlm.fit(f"{response} ~ x + z + g + h", mixed(300), family=family, lasso="cv", cluster="id")
    assert res.lasso > 0
    assert np.abs(res.params.loc["x"]).max() > 0.1


@pytest.mark.parametrize(
    ("formula", "family", "lasso"),
    [
        ("cost ~ x + g", "gaussian", {"g": 0.02}),
        ("cost ~ x + C(id)", "tweedie", {"id": 0.002}),
        ("cost ~ x + z + I(x + z)", "gaussian", 0.001),
        ("kind ~ x + g", "multinomial", {"g": 0.002}),
    ],
)
def test_the_descent_takes_a_lasso_on_collinear_columns(formula, family, lasso):
    df = mixed()
    res = robustlm.fit(formula, df, family=family, method="rgd", lasso=lasso)
    assert res.converged and np.abs(res.params).max(axis=None) < 10
    assert_allclose(res.predict(df), res.fittedvalues, atol=1e-10)
    # With a bound so wide that nothing is truncated, the descent must end at the plain lasso.
    method = robustlm.RobustDescent(variance_multiple=1e12, start=np.zeros(res.params.size))
    untruncated, plain = (robustlm.fit(formula, df, family=family, method=m, lasso=lasso) for m in (method, "ols"))
    assert_allclose(untruncated.fittedvalues, plain.fittedvalues, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"step": 0.01, "max_iter": 3}, {"start": [5, 5]}])
def test_every_iterate_of_a_projected_descent_is_in_the_set(options):
    method = robustlm.RobustDescent(project=lambda coef: coef.clip(-0.5, 0.5), keep_path=True, **options)
    assert np.abs(robustlm.fit("y ~ x", mixed(), method=method).path).max(axis=None) <= 0.5 + 1e-12
