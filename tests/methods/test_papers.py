"""The papers' estimators, against transcriptions and in simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.numerics.matrix import Matrix
from robustlm.numerics.rows import Chunk
from robustlm.problems.blocks import Dealer
from tests import published
from tests.data import RESPONSES, design, lognormal, mixed


def regression(seed, n=140, d=3):
    rng = np.random.default_rng(seed)
    X = design(rng, n, d)
    return X, X.sum(axis=1) + lognormal(rng, n)


def blocks_of(n, k=7):
    dealt = Dealer(k, 0).deal(Chunk(Matrix(np.zeros((1, n))), np.zeros(n)))
    assert sorted(dealt.positions) == list(range(n))
    return np.split(dealt.positions, dealt.edges[1:-1])


def least_squares(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("distance", ["block", "pooled", "held-out"])
def test_median_of_means(seed, distance):
    X, y = regression(seed)
    fitted = measured = blocks_of(len(y))
    if distance == "held-out":
        fitted, measured = [np.delete(block, slice(1, None, 5)) for block in fitted], [block[1::5] for block in fitted]
    moments = [X.T @ X / len(y) if distance == "pooled" else X[block].T @ X[block] / len(block) for block in measured]
    expected = published.hsu_sabato([least_squares(X[block], y[block]) for block in fitted], moments)
    assert_allclose(
        robustlm.fit_matrix(X, y, method=robustlm.MedianOfMeans(distance=distance)).params, expected, rtol=1e-8
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_penalised_median_of_means(seed, penalty):
    from sklearn.linear_model import Lasso, Ridge

    X, y = regression(seed, d=3 if penalty == "ridge" else 30)
    X[:, 1:] = (X[:, 1:] - X[:, 1:].mean(axis=0)) / X[:, 1:].std(axis=0)
    fits, moments = [], []
    for block in blocks_of(len(y)):
        model = Ridge(0.4 * len(block)) if penalty == "ridge" else Lasso(0.4, tol=1e-13, max_iter=10**6)
        fits.append(np.append(model.fit(X[block, 1:], y[block]).intercept_, model.coef_))
        moments.append(
            X[block].T @ X[block] / len(block) + np.diag([0, 0.4, 0.4]) if penalty == "ridge" else np.eye(30)
        )
    assert_allclose(
        robustlm.fit_matrix(X, y, method="mom", **{penalty: 0.4}).params, published.hsu_sabato(fits, moments), atol=1e-6
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("metric", ["design", "euclidean"])
@pytest.mark.parametrize("k", [3, 7, 20])
def test_geometric_median(seed, metric, k):
    X, y = regression(seed)
    root = np.linalg.cholesky(X.T @ X) if metric == "design" else np.eye(3)
    fits = np.array([least_squares(X[block], y[block]) for block in blocks_of(len(y), k)])
    expected = published.vardi_zhang(fits @ root, 3000) @ np.linalg.inv(root)
    assert_allclose(robustlm.fit_matrix(X, y, method=robustlm.GeometricMedian(k, metric)).params, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"step": 0.01, "budget": 4 * 40}, [0.01] * 4),
        ({"gamma": 2.0, "max_iter": 3}, [1 / 4, 1 / 6, 1 / 8]),
        ({"step": 0.1, "max_iter": 3, "variance": 9.0}, [0.1] * 3),
        ({"step": 0.1, "max_iter": 3, "project": lambda w: np.clip(w, -0.5, 0.5)}, [0.1] * 3),
    ],
)
def test_robust_descent(options, steps):
    X, y = regression(0, n=40)

    def gradients(w):
        return (X @ w - y)[:, None] * X

    extra = {name: options[name] for name in ("variance", "project") if name in options}
    expected = published.robust_descent(gradients, least_squares(X, y), steps, 0.005, **extra)
    res = robustlm.fit_matrix(X, y, method=robustlm.RobustDescent(keep_path=True, **options), delta=0.005)
    assert_allclose(res.path, expected, rtol=1e-9)
    assert_allclose(robustlm.descend(gradients, expected[0], delta=0.005, **options).params, expected[-1], rtol=1e-9)


def test_preconditioned_descent_finds_the_robust_gradients_root():
    X, y = regression(1, n=60)
    X[:, 1] = 1e5 + 30 * X[:, 1]
    whitened = np.linalg.qr(X)[0]
    at_start = (y - X @ least_squares(X, y))[:, None] * whitened
    axes = np.linalg.svd(at_start / np.linalg.norm(at_start, axis=1, keepdims=True) ** 0.5)[2]
    gradients = robustlm.fit_matrix(X, y, method="rgd").resid.to_numpy()[:, None] * whitened @ axes.T
    assert_allclose([published.robust_mean(each, np.mean(each**2) / 2, 0.05) for each in gradients.T], 0, atol=1e-7)


def test_projection_holds_on_an_ill_conditioned_design():
    X, y = regression(1)
    X[:, 1] += 1e5
    res = robustlm.fit_matrix(
        X, y, method=robustlm.RobustDescent(step=1e-11, max_iter=3, project=lambda w: np.clip(w, -0.1, 0.1))
    )
    assert np.abs(res.params).max() == pytest.approx(0.1)


@pytest.mark.parametrize(
    "options", [{"batch_size": 50}, {"coordinates": 1}, {"batch_size": 50, "step": 0.02, "budget": 20_000}]
)
def test_random_descents_reach_the_solution(options):
    rng = np.random.default_rng(0)
    X = design(rng, 1000, 3)
    y = X.sum(axis=1) + rng.normal(size=1000)
    run = robustlm.descend(
        lambda w, rows: (X[rows] @ w - y[rows])[:, None] * X[rows], np.zeros(3), rows=1000, **options
    )
    assert_allclose(run.params, 1, atol=0.15)
    assert run.evaluations == run.n_iter * options.get("batch_size", 1000) <= options.get("budget", np.inf)


@pytest.mark.parametrize("seed", range(3))
def test_brownlees_joly_lugosi(seed):
    X, y = regression(seed)
    assert_allclose(robustlm.fit_matrix(X, y, method="bjl").params, published.brownlees(X, y), atol=1e-5)


def test_lighter_error_tails_than_least_squares():
    rng, methods, errors = np.random.default_rng(0), ["ols", "mom", "geomed", "rgd"], []
    for _ in range(1000):
        X, y = design(rng, 500, 5), lognormal(rng, 500)
        errors.append([np.sum(robustlm.fit_matrix(X, y, method=method).params ** 2) for method in methods])
    plain, *others = np.quantile(errors, 0.99, axis=0)
    assert max(others) < plain


@pytest.mark.parametrize("method", ["mom", "geomed"])
@pytest.mark.parametrize("coded", ["g", "dummy"])
def test_blocks_without_a_rare_level_do_not_vote_zero(method, coded):
    df = mixed().assign(g=["rare"] * 2 + ["common"] * 598, dummy=[1] * 2 + [0] * 598)
    df["y"] = df.x + 100 * df.dummy + np.random.default_rng(0).normal(size=600)
    assert robustlm.fit(f"y ~ x + {coded}", df, method=method).fittedvalues[:2].mean() == pytest.approx(
        df.y[:2].mean(), abs=3
    )


def test_blocks_share_out_levels_and_keep_clusters_whole():
    df = mixed().assign(g=["rare"] * 7 + ["common"] * 593)
    assert robustlm.fit("y ~ x + g + h", df, method="mom").weights[:7].sum() == 1
    assert (robustlm.fit("y ~ x", df, method="mom", cluster="id").weights.groupby(df.id).nunique() == 1).all()


def test_blocks_shrink_on_small_data():
    assert "3 blocks" in str(robustlm.fit("y ~ x", mixed(14), method="mom").summary())


@pytest.mark.parametrize("method", ["mom", "geomed"])
def test_separated_blocks_stay_finite(method):
    for seed in range(25):
        res = robustlm.fit("yes ~ x + z", mixed(70, seed), family="binomial", method=method)
        assert res.params.abs().max() < 15


@pytest.mark.parametrize("method", ["mom", "geomed"])
def test_block_methods_resist_a_wrong_covariate(method):
    df = mixed()
    df.loc[3, "x"] = 1e4
    with pytest.warns(robustlm.RobustlmWarning, match="'x' is extreme in row 3:"):
        res = robustlm.fit("y ~ x", df, method=method)
    # The row is in the fit, and flattens least squares. So it is the median of the blocks that resists it.
    assert res.nobs == len(df)
    assert abs(robustlm.fit("y ~ x", df, method="ols").params["x"]) < 0.01
    assert res.params["x"] == pytest.approx(1.8, abs=0.7)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("distance", ["block", "pooled"])
@pytest.mark.parametrize("shift", [0, 1e4])
def test_second_moments_from_a_separate_table(seed, distance, shift):
    X, y = regression(seed)
    other = design(np.random.default_rng(seed + 100), 70, 3) * [1, 9, 0.1]
    parts = blocks_of(70) if distance == "block" else [np.arange(70)] * 7
    fits = [least_squares(X[block], y[block]) for block in blocks_of(len(y))]
    expected = published.hsu_sabato(fits, [other[part].T @ other[part] / len(part) for part in parts])
    method = robustlm.MedianOfMeans(distance=distance, covariates={"a": other[:, 1] + shift, "b": other[:, 2]})
    res = robustlm.fit("y ~ a + b", {"y": y, "a": X[:, 1] + shift, "b": X[:, 2]}, method=method)
    assert_allclose(res.fittedvalues, X @ expected, atol=1e-7)


@pytest.mark.parametrize("family", RESPONSES)
def test_the_training_rows_as_the_separate_table_give_the_pooled_distance(family):
    df, formula = mixed(), f"{RESPONSES[family]} ~ x + g"
    methods = [robustlm.MedianOfMeans(distance="pooled", covariates=table) for table in (None, df[["x", "g"]])]
    assert methods[0] != methods[1]
    own, separate = (robustlm.fit(formula, df, method=method, family=family) for method in methods)
    assert_allclose(separate.params, own.params)


@pytest.mark.parametrize("shift", [0, 1e4])
def test_descent_from_a_given_start(shift):
    X, y = regression(0, n=40)
    X[:, 1] += shift
    start, step = np.array([3.0, -2.0, 0.5]), 0.1 / (1 + shift**2)
    expected = published.robust_descent(lambda w: (X @ w - y)[:, None] * X, start, [step] * 3, 0.05)
    for given in (start, {"x2": 0.5, "const": 3, "x1": -2}):
        method = robustlm.RobustDescent(start=given, step=step, max_iter=3, keep_path=True)
        assert_allclose(robustlm.fit_matrix(X, y, method=method).path, expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(("terms", "ridge"), [("x + g", 0), ("x + g", 0.1), ("x + I(2 * x) + g", 0)])
def test_another_fits_coefficients_can_be_the_start(family, terms, ridge):
    df, formula = mixed(), f"{RESPONSES[family]} ~ {terms}"
    start = robustlm.fit(formula, df, family=family, ridge=ridge).params
    method = robustlm.RobustDescent(start=start, keep_path=True)
    res = robustlm.fit(formula, df, family=family, ridge=ridge, method=method)
    assert_allclose(np.nan_to_num(np.asarray(res.path)[0]), np.nan_to_num(np.ravel(start, "F")), atol=1e-10)
    assert res.converged


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (lambda: robustlm.RobustDescent(start=[1, 2, 3]), "2 finite numbers"),
        (lambda: robustlm.RobustDescent(start=[1, np.nan]), "2 finite numbers"),
        (lambda: robustlm.RobustDescent(start={"x": 1}), "must name each"),
        (lambda: robustlm.RobustDescent(start="zero"), "must be numbers"),
        (lambda: robustlm.MedianOfMeans(covariates={"x": [1, 2]}), "2 complete rows for 7 blocks"),
        (lambda: robustlm.MedianOfMeans(covariates={"z": range(9)}), "'x'"),
        (lambda: robustlm.MedianOfMeans(covariates=mixed(), distance="held-out"), "takes the place"),
    ],
)
def test_a_bad_start_or_table_is_refused(method, cause):
    with pytest.raises(robustlm.RobustlmError, match=cause):
        robustlm.fit("y ~ x", mixed(), method=method())
