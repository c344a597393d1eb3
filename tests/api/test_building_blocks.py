import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels

import robustlm
from tests import published
from tests.data import design, lognormal, mixed
from tests.inference.test_certified import NOISES
from tests.methods.test_papers import blocks_of, least_squares, regression

CERTIFIED = {"catoni": {"sd": 1}, "mom": {"sd": 1}, "smoothed": {"second_moment": 2}}


def test_means_follow_their_definitions():
    x = lognormal(np.random.default_rng(1), 280) + 1
    res = robustlm.fit("x ~ 1", {"x": x})
    assert_allclose(robustlm.mean(np.append(x, np.nan))[:3], [res.params.item(), *res.conf_int().iloc[0]])
    assert robustlm.mean(x, method="smoothed", second_moment=50).estimate == pytest.approx(
        published.robust_mean(x, 50, 0.05)
    )
    mom = robustlm.mean(x, method="mom", sd=3)
    assert mom.estimate == pytest.approx(
        np.median(np.random.default_rng(0).permutation(x).reshape(14, 20).mean(axis=1))
    )
    assert mom.upper - mom.estimate == pytest.approx(3 * np.sqrt(6 / 20))


@pytest.mark.parametrize("method", CERTIFIED)
@pytest.mark.parametrize("noise", ["gaussian", "lognormal", "two-point"])
def test_certified_means_cover(method, noise):
    rng = np.random.default_rng(0)
    means = [robustlm.mean(1 + NOISES[noise](rng, 200), method=method, **CERTIFIED[method]) for _ in range(200)]
    assert np.mean([each.certified and each.lower <= 1 <= each.upper for each in means]) >= 0.95
    assert max(each.upper - each.lower for each in means) < 1.5


def test_select_ignores_a_minority_in_any_metric():
    words = ["claims", "clams", "claim", "xxxxxxxxx", "claimz"]
    assert words[robustlm.select(words, lambda a, b: len(set(enumerate(a)) ^ set(enumerate(b))))] == "claim"
    assert robustlm.select([4], lambda a, b: 0) == 0


def test_covariance_is_the_median_block_in_spectral_norm():
    data = np.random.default_rng(0).normal(size=(700, 3)) * [3, 1, 0.5]
    data[0] = 1e6
    blocks = [np.cov(data[block].T) for block in blocks_of(700)]
    expected = blocks[robustlm.select(blocks, lambda a, b: np.linalg.norm(a - b, 2))]
    assert_allclose(robustlm.covariance(data), expected)
    assert_allclose(np.diag(expected), [9, 1, 0.25], rtol=0.4)
    shrunk = robustlm.covariance(pd.DataFrame(data, columns=list("abc")), shrink=2)
    assert_allclose(
        np.linalg.eigvalsh(shrunk.loc[list("abc")]), np.maximum(np.linalg.eigvalsh(expected) - 2, 0), atol=1e-12
    )


def test_descend_needs_no_options_on_a_badly_scaled_loss():
    rng = np.random.default_rng(0)
    X = design(rng, 2000, 3) * [1, 1e3, 1e-3]
    y = rng.random(2000) < expit(X @ [0.5, 1e-3, -1e3])
    run = robustlm.descend(lambda w: (expit(X @ w) - y)[:, None] * X, np.zeros(3))
    assert run.converged
    assert_allclose(run.params, robustlm.fit_matrix(X, y, family="binomial", method="ols").params, rtol=0.02)


def test_projected_descent_reaches_the_constrained_solution():
    rng = np.random.default_rng(0)
    X = design(rng, 3000, 3)
    y = X @ [1, -1, 2] + rng.normal(size=3000)
    res = robustlm.fit_matrix(X, y, method=robustlm.RobustDescent(project=lambda w: np.maximum(w, 0)))
    assert_allclose(res.params, np.insert(np.linalg.lstsq(X[:, [0, 2]], y, rcond=None)[0], 1, 0), atol=0.01)


def curve(n, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    df = (df - df.mean()) / df.std(ddof=0)
    return df.assign(y=5 + 3 * np.sin(2 * df.a) + df.b + lognormal(rng, n, 1.0))


@pytest.mark.parametrize(
    ("kernel", "metric"),
    [
        ("rbf", "rbf"),
        ("linear", "linear"),
        ("polynomial", "poly"),
        (lambda A, B: pairwise_kernels(A, B, "laplacian"), "laplacian"),
    ],
)
def test_kernel_ridge_against_a_transcription(kernel, metric):
    df = curve(140)
    K = pairwise_kernels(df[["a", "b"]], metric=metric)
    duals, values = [], []
    for block in blocks_of(140):
        # A huge constant in the kernel leaves the intercept free.
        model = KernelRidge(alpha=0.05 * len(block), kernel="precomputed").fit(
            K[np.ix_(block, block)] + 1e7, df.y[block]
        )
        duals.append(np.bincount(block, model.dual_coef_, 140))
        values.append(model.predict(K[:, block] + 1e7))
    chosen = robustlm.select(
        range(7),
        lambda i, j: np.mean((values[i] - values[j]) ** 2) + 0.05 * (duals[i] - duals[j]) @ K @ (duals[i] - duals[j]),
    )
    assert_allclose(
        robustlm.kernel_ridge("y ~ a + b", df, kernel=kernel, ridge=0.05).predict(df), values[chosen], atol=1e-4
    )


def test_kernel_ridge_learns_a_curve_despite_giants():
    df, new = curve(2100), curve(300, seed=1)
    df.loc[:1, "y"] = 1e8
    fitted = robustlm.kernel_ridge("y ~ a + b", df)
    assert np.mean((fitted.predict(new) - 5 - 3 * np.sin(2 * new.a) - new.b) ** 2) < 1
    assert_allclose(fitted.resid + fitted.fittedvalues, df.y)
    assert robustlm.kernel_ridge("y ~ x + g", mixed()).predict({"x": [0, None], "g": ["a", "b"]}).isna().tolist() == [
        False,
        True,
    ]


def test_kernel_ridge_holds_no_square_matrix():
    df = curve(7000)
    tracemalloc.start()
    robustlm.kernel_ridge("y ~ a + b", df, ridge=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 7000**2 / 5


@pytest.mark.parametrize("unit", [1e-80, 1e80])
def test_kernel_ridge_is_free_of_the_responses_unit(unit):
    x = np.random.default_rng(0).normal(size=200)
    y = np.sin(x) + np.random.default_rng(1).normal(size=200) / 4
    plain, scaled = (robustlm.kernel_ridge("y ~ x", {"x": x, "y": y * each}) for each in (1, unit))
    assert_allclose(scaled.fittedvalues / unit, plain.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("method", CERTIFIED)
def test_a_giant_does_not_lower_the_means_lower_bound(method):
    x = np.random.default_rng(0).lognormal(size=500)
    clean, *spoiled = (robustlm.mean(np.append(x, last), method=method).lower for last in (1, 1e3, 1e6, 1e90))
    assert 0.85 * np.exp(0.5) < clean <= min(spoiled)
    assert_allclose(spoiled, spoiled[0], rtol=1e-3)


def test_the_means_bounds_are_students_on_gaussian_values():
    x = np.random.default_rng(0).normal(size=2000)
    assert_allclose(robustlm.mean(x)[1:3], stats.ttest_1samp(x, 0).confidence_interval(), atol=0.03 * stats.sem(x))


def test_a_kernel_fits_pickle_names_none_of_our_classes():
    df, seen = mixed(200), set()
    curve = robustlm.kernel_ridge("y ~ log(z) + g + offset(x)", df, kernel="polynomial", degree=2)

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            seen.add(f"{module}.{name}")
            return super().find_class(module, name)

    restored = Watching(io.BytesIO(pickle.dumps(curve))).load()
    assert {name for name in seen if name.startswith("robustlm")} == {"robustlm.api.kernels.unpickle"}
    assert restored.resid.equals(curve.resid)
    assert restored.predict(df[:5]).equals(curve.predict(df[:5]))


def test_the_smoothed_mean_moves_with_its_values():
    assert robustlm.mean([5.0] * 10, method="smoothed").estimate == pytest.approx(5)
    x = lognormal(np.random.default_rng(0), 50)
    near, far = (robustlm.mean(x + shift, method="smoothed").estimate for shift in (0, 1000))
    assert far - near == pytest.approx(1000)


@pytest.mark.parametrize("wild", [np.inf, -np.inf, np.nan, 1.7e308])
@pytest.mark.parametrize("sound", [[1, 1.1], [1, 1.1, 1.3], [1, 1.1, 1.3, 0.9]])
def test_select_passes_over_what_is_not_finite(wild, sound):
    for candidates in ([wild, *sound], [*sound, wild]):
        assert candidates[robustlm.select(candidates, lambda a, b: abs(a - b))] in sound


def test_covariance_survives_a_value_that_overflows():
    data = np.random.default_rng(0).normal(size=(700, 2))
    data[0] = 1e200
    assert_allclose(robustlm.covariance(data), np.eye(2), atol=0.3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: robustlm.covariance({"a": x, "b": x * 1e200}), "'b' are beyond 1e±150"),
        (lambda x: robustlm.covariance({"a": x, "b": x * 1e-200}), "'b' are beyond 1e±150"),
        (lambda x: robustlm.covariance({"a": x, "b": 1.0 * (x == x.max())}), "'b' varies in too few rows"),
        (lambda x: robustlm.median_of_means(np.mean, (x, x[1:])), "one length"),
        (lambda x: robustlm.median_of_means(np.mean, x[:2]), "too few"),
        (lambda x: robustlm.median_of_means(str, x), "give distance="),
        (lambda x: robustlm.kernel_ridge("y ~ x", {"x": x, "y": x}, ridge="theory"), "needs norm_bound="),
        (lambda x: robustlm.kernel_ridge("y ~ x", {"x": x, "y": x}, noise_sd=1), "belongs to ridge='theory'"),
        (lambda x: robustlm.kernel_ridge("y ~ a", {"a": x * 1e-200, "y": x}), "'a' are beyond"),
        (lambda x: robustlm.kernel_ridge("y ~ a", {"a": x * 1e200, "y": x}, blocks=1), "'a' are beyond"),
        (lambda x: robustlm.kernel_ridge("y ~ a", {"a": x, "y": x * 1e200}), "'y' are beyond"),
        (lambda x: robustlm.select([np.nan, np.inf], lambda a, b: abs(a - b)), "No two candidates"),
        (lambda x: robustlm.kernel_ridge("y ~ x", {"x": x[:5], "y": x[5:10]}), "5 rows are too few.*blocks=1"),
        (lambda x: robustlm.kernel_ridge("y ~ x", {"x": x[:3], "y": x[5:8]}, blocks=1), "Give ridge= a number"),
    ],
)
def test_refusals_name_the_cause(call, cause):
    with pytest.raises(robustlm.RobustlmError, match=cause):
        call(np.random.default_rng(0).normal(size=100))


@pytest.mark.parametrize("seed", range(5))
def test_median_of_means_on_the_users_fit_is_algorithm_one(seed):
    X, y = regression(seed)
    other = design(np.random.default_rng(seed + 100), 70, 3) * [1, 9, 0.1]
    fits = [least_squares(X[block], y[block]) for block in blocks_of(len(y))]
    measured = robustlm.median_of_means(
        lambda block: least_squares(*block), (X, y), lambda a, b, rows: np.mean((rows @ (a - b)) ** 2), reference=other
    )
    assert_allclose(measured.candidates, fits)
    assert_allclose(measured.estimate, published.hsu_sabato(fits, [other[at].T @ other[at] for at in blocks_of(70)]))
    plain = robustlm.median_of_means(lambda block: least_squares(*block), (X, y))
    assert plain.block == np.argmin([np.median(np.sort(np.linalg.norm(fits - fit, axis=1))[1:]) for fit in fits])


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_median_of_means_splits_any_table(form):
    y = np.append(np.arange(69.0), 1e9)
    found = robustlm.median_of_means(lambda block: np.mean(np.asarray(block["y"])), form({"y": y.tolist()}))
    assert_allclose(found.candidates, [y[block].mean() for block in blocks_of(70)])
    assert found.estimate < 69


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_theorems_ridge(kernel):
    df = curve(700)
    df["y"] = 2 * df.a + np.random.default_rng(1).normal(0, 3, 700)
    radius = 1 if kernel == "rbf" else np.hypot(df.a, df.b).max()
    expected = np.sqrt(3**2 / 2 * radius**2 * np.log(1 / 0.01) / (5**2 * 700))
    options = {"kernel": kernel, "ridge": "theory", "norm_bound": 5, "delta": 0.01}
    assert robustlm.kernel_ridge("y ~ a + b", df, noise_sd=3, **options).ridge == pytest.approx(expected)
    assert robustlm.kernel_ridge("y ~ a + b", df, **options).ridge == pytest.approx(expected, rel=0.15)
