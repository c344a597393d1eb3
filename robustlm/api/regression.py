"""fit, fit_matrix and compare."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from robustlm.api.guard import public
from robustlm.core.family import Family
from robustlm.data.frames import is_partitioned
from robustlm.design.design import Design, from_formula, from_matrix
from robustlm.design.distributed import from_partitions
from robustlm.design.request import Request
from robustlm.errors import check_choice
from robustlm.families import as_family
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options, Setting
from robustlm.methods import METHODS, Method, as_method
from robustlm.results.comparison import Comparison, compared_options
from robustlm.results.results import Results, compare_fits, wrap


def _request(
    family: str | Family, missing: str, weights: Any, freq_weights: Any, cluster: Any, data: Any
) -> tuple[Request, Setting]:
    family = as_family(family)
    check_choice("missing", missing, ("drop", "raise"))
    setting = Setting(
        family, weights is not None or freq_weights is not None, cluster is not None, is_partitioned(data)
    )
    return Request(family, missing, weights, freq_weights, cluster), setting


def _design(formula: str, data: Any, request: Request) -> Design:
    return (from_partitions if is_partitioned(data) else from_formula)(formula, data, request)


@public
def fit(
    formula: str,
    data: Any,
    *,
    method: str | Method = "catoni",
    family: str | Family = "gaussian",
    delta: float = 0.05,
    weights: Any = None,
    freq_weights: Any = None,
    cluster: Any = None,
    ridge: float | str = 0.0,
    lasso: float | str = 0.0,
    noise_sd: float | None = None,
    missing: str = "drop",
    seed: int = 0,
) -> Results:
    """Estimate a conditional mean, as least squares does, without letting a few huge rows swing it.

    Parameters
    ----------
    formula : str
        In R's or patsy's spelling, such as ``"y ~ log(x) + factor(g)"``. A formula is code: never take one from an
        untrusted source.
    data : table
        A pandas, polars, Arrow or Dask table, or a dict of columns. It is not changed.
    method : str or options object
        ``"catoni"``, ``"mom"``, ``"geomed"``, ``"rgd"`` or ``"bjl"``; the baselines ``"ols"``, ``"lad"`` or
        ``"huber"``; or an object such as ``MedianOfMeans(blocks=9)``.
    family : {"gaussian", "poisson", "binomial", "multinomial"}
        ``"poisson"`` is a log link for any response of at least 0, counts or not.
    delta : float
        The chance that a bound fails. It also sets how much is trimmed.
    weights : str, Series or array, optional
        Sampling or precision weights. Their scale does not matter, and 0 drops a row. A Series is aligned by index.
    freq_weights : str, Series or array, optional
        How many times each row occurs.
    cluster : str, Series or array, optional
        Labels of groups whose rows may be dependent.
    ridge, lasso : float or "cv"
        Add ½·ridge·‖w‖² and lasso·‖w‖₁ to the mean loss, for the coefficients w of the standardised columns.
        The intercept is free. ``"cv"`` chooses by cross-validation. A penalised fit has no bounds.
    noise_sd : float, optional
        A known limit on the noise's standard deviation in every row. It makes the bounds certified.
    missing : {"drop", "raise"}
        What to do with rows that lack a value in a column that is used.
    seed : int
        For random blocks, folds and mini-batches.

    Returns
    -------
    Results

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> res = robustlm.fit("meddol ~ C(coins) + xage", data=df, cluster="zper")
    >>> round(float(res.params["xage"]))
    5
    """
    request, setting = _request(family, missing, weights, freq_weights, cluster, data)
    options = Options(as_method(method), delta, ridge, lasso, noise_sd, seed)
    options.check(setting)
    design = _design(formula, data, request)
    return wrap(design, Fit.of(design.sample, options))


@public
def fit_matrix(
    X: Any,
    y: Any,
    *,
    method: str | Method = "catoni",
    family: str | Family = "gaussian",
    delta: float = 0.05,
    weights: Any = None,
    freq_weights: Any = None,
    cluster: Any = None,
    ridge: float | str = 0.0,
    lasso: float | str = 0.0,
    noise_sd: float | None = None,
    missing: str = "drop",
    seed: int = 0,
) -> Results:
    """Like :func:`fit`, for a design matrix. X is used as given: no intercept is added.

    Parameters
    ----------
    X : array or table
        A row for each observation. An array's columns are named x1, x2, ..., and a constant one const.
    y : array or Series
        The response.

    Returns
    -------
    Results

    Examples
    --------
    >>> X = np.column_stack([np.ones(5), np.arange(5)])
    >>> robustlm.fit_matrix(X, 2 + 3 * X[:, 1]).params.round(6).to_dict()
    {'const': 2.0, 'x1': 3.0}
    """
    request, setting = _request(family, missing, weights, freq_weights, cluster, None)
    options = Options(as_method(method), delta, ridge, lasso, noise_sd, seed)
    options.check(setting)
    design = from_matrix(X, y, request)
    return wrap(design, Fit.of(design.sample, options))


@public
def compare(
    formula: str,
    data: Any,
    *,
    methods: Sequence[str | Method] | None = None,
    cv: int | None = None,
    family: str | Family = "gaussian",
    delta: float = 0.05,
    weights: Any = None,
    freq_weights: Any = None,
    cluster: Any = None,
    ridge: float | str = 0.0,
    lasso: float | str = 0.0,
    noise_sd: float | None = None,
    missing: str = "drop",
    seed: int = 0,
) -> Comparison:
    """Fit several methods to one design. Other parameters are those of :func:`fit`.

    Parameters
    ----------
    methods : list, optional
        Names or options objects. By default those of ``"catoni"``, ``"ols"``, ``"lad"`` and ``"huber"`` that can honour
        the other options.
    cv : int, optional
        Also measure held-out errors, with so many folds. Clusters stay whole.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> robustlm.compare("meddol ~ xage", df).metrics["total_error"].round(1).abs().to_dict()
    {'catoni': 0.0, 'ols': 0.0, 'lad': 0.8, 'huber': 0.7}
    """
    request, setting = _request(family, missing, weights, freq_weights, cluster, data)
    chosen = compared_options(methods, Options(METHODS["catoni"], delta, ridge, lasso, noise_sd, seed), setting, cv)
    design = _design(formula, data, request)
    return compare_fits(design, Fit.of(design.sample, next(iter(chosen.values()))), chosen, cv)
