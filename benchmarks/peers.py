"""The estimators that the accuracy suites compare, from a design matrix with its intercept first."""

import warnings

import numpy as np
from scipy.optimize import brentq
from sklearn.linear_model import HuberRegressor

import robustlm


def _adaptive_huber(X, y, clipped):
    """Huber regression whose threshold τ solves Σ min(r²/τ², 1) = clipped."""
    coef = np.linalg.lstsq(X, y, rcond=None)[0]
    for _ in range(500):
        sizes = np.abs(y - X @ coef) + 1e-300
        if np.count_nonzero(sizes > 1e-9 * sizes.max()) <= clipped:
            break
        tau = brentq(
            lambda tau, sizes=sizes: (np.minimum(sizes / tau, 1) ** 2).sum() - clipped,
            1e-9 * sizes.max(),
            1e3 * sizes.max(),
        )
        roots = np.sqrt(np.minimum(1, tau / sizes))
        coef, previous = np.linalg.lstsq(X * roots[:, None], y * roots, rcond=None)[0], coef
        if np.abs(X @ (coef - previous)).max() < 1e-7 * tau:
            break
    return coef


def ada_huber(X, y):
    """The rule of the R package adaHuber: the slopes first, then the intercept again as a Huber mean."""
    n, slopes = len(y), X.shape[1] - 1
    coef = _adaptive_huber(X, y, slopes + np.log(n * slopes))
    coef[0] = _adaptive_huber(X[:, :1], y - X[:, 1:] @ coef[1:], np.log(n))[0]
    return coef


def sklearn_huber(X, y):
    means, spreads = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = HuberRegressor(max_iter=500).fit((X[:, 1:] - means) / spreads, y / y.std())
    return np.append(model.intercept_ - means @ (model.coef_ / spreads), model.coef_ / spreads) * y.std()


def fit_all(X, y):
    """Each estimator's coefficients, and the intervals of the default and of least squares."""
    fits = {name: robustlm.fit_matrix(X, y, method=name) for name in ("catoni", "ols", "huber", "lad")}
    coefs = {name: res.params.to_numpy() for name, res in fits.items()}
    coefs |= {"HuberRegressor": sklearn_huber(X, y), "adaHuber": ada_huber(X, y)}
    return coefs, {name: fits[name].conf_int().to_numpy() for name in ("catoni", "ols")}


def evaluate(draws, truth, moments):
    """From (X, y) draws: each estimator's errors, and the coverage and width of the two intervals."""
    coefs, intervals = zip(*(fit_all(X, y) for X, y in draws), strict=True)
    gaps = {name: np.array([each[name] for each in coefs]) - truth for name in coefs[0]}
    errors = {name: np.einsum("ij,jk,ik->i", gap, moments, gap) for name, gap in gaps.items()}
    bounds, widths = {}, {}
    for name in intervals[0]:
        lower, upper = np.array([each[name] for each in intervals]).transpose(2, 0, 1)
        coverage, widths[name] = (
            100 * ((lower <= truth) & (truth <= upper)).mean(axis=0),
            np.median(upper - lower, axis=0),
        )
        bounds |= {f"{name} mean": coverage.mean(), f"{name} worst": coverage.min()}
    return errors, {**bounds, "width ratio": np.mean(widths["catoni"] / widths["ols"])}
