import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    TweedieRegressor,
)
from sklearn.utils.estimator_checks import check_estimator

import robustlm
from robustlm.errors import OptionError
from robustlm.sklearn import RobustClassifier, RobustRegressor
from tests.data import mixed

REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "Weights are free of scale, so a weight of 2 is not two rows."
}
TIGHT = {"alpha": 0, "solver": "newton-cholesky", "tol": 1e-10}


@pytest.fixture(scope="module")
def df():
    return mixed()


@pytest.mark.parametrize(
    "estimator",
    [
        RobustClassifier(),
        *(RobustRegressor(family=each) for each in ("gaussian", "poisson", "gamma", robustlm.Tweedie(1.2))),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings(
    "ignore:Not estimated", "ignore:The predictions for", "ignore::sklearn.exceptions.SkipTestWarning"
)
def test_check_estimator(estimator):
    assert len(check_estimator(estimator, expected_failed_checks=REPEATS)) > 40


@pytest.mark.parametrize(
    ("estimator", "response"), [(RobustRegressor(), "y"), (RobustClassifier(), "kind")], ids=["y", "kind"]
)
def test_the_scale_of_the_weights_does_not_matter(df, estimator, response):
    def coef(weights):
        return estimator.fit(df[["x", "z"]], df[response], weights).coef_

    for constant in (1, 100.5, np.float32(3), np.full(600, 100), [100.5] * 600):
        assert_allclose(coef(constant), coef(None), rtol=1e-6)
    for scale in (100, 100.5, 1e-3):
        assert_allclose(coef(scale * df.f), coef(df.f), rtol=1e-6)
    assert not np.allclose(coef(df.f), coef(None), rtol=1e-3)


@pytest.mark.parametrize("weights", [0, -1, np.nan, [1, 2], np.ones((600, 2)), [np.nan, *[1] * 599]])
def test_bad_weights_are_refused(df, weights):
    with pytest.raises(ValueError, match="weight"):
        RobustRegressor().fit(df[["x"]], df.y, weights)


@pytest.mark.parametrize(
    ("family", "theirs"),
    [
        ("gaussian", LinearRegression()),
        ("poisson", PoissonRegressor(**TIGHT)),
        ("gamma", GammaRegressor(**TIGHT)),
        ("tweedie", TweedieRegressor(power=1.5, **TIGHT)),
        (robustlm.Tweedie(1.2), TweedieRegressor(power=1.2, **TIGHT)),
    ],
    ids=repr,
)
def test_each_family_without_trimming_is_scikit_learns(df, family, theirs):
    X, y = df[["x", "z"]], df.cost + 0.1
    ours = RobustRegressor("ols", family=family).fit(X, y, df.w)
    theirs.fit(X, y, df.w)
    assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], rtol=1e-5)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-4)
    assert ours.__sklearn_tags__().target_tags.positive_only == theirs.__sklearn_tags__().target_tags.positive_only


@pytest.mark.parametrize("response", ["yes", "kind"])
def test_the_classifier_without_trimming_is_scikit_learns(df, response):
    X, y = df[["x", "z"]], df[response]
    ours = RobustClassifier("ols", ridge=0).fit(X, y, df.w)
    theirs = LogisticRegression(alpha=0, tol=1e-10).fit(X, y, df.w)
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("family", "words"), [("binomial", "RobustClassifier"), ("gama", "'gamma'")])
def test_a_family_that_the_regressor_cannot_take(df, family, words):
    with pytest.raises(OptionError, match=words):
        RobustRegressor(family=family).fit(df[["x"]], df.yes)


def test_too_few_rows_get_a_ridge_of_a_millionth():
    """The columns nearly agree, so that so faint a ridge shows."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 1)) + rng.normal(size=(6, 5)) / 1000, rng.normal(size=6)
    X /= X.std(axis=0)
    assert_allclose(RobustRegressor(method="ols").fit(X, y).coef_, Ridge(alpha=6 * 1e-6).fit(X, y).coef_, rtol=1e-4)
