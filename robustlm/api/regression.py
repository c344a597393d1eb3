"""fit, fit_matrix and compare."""

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from robustlm.api.guard import public
from robustlm.design.design import from_matrix
from robustlm.design.reading import read_with_loadings
from robustlm.design.request import Request
from robustlm.families import as_family
from robustlm.families.base import Family
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.methods import METHODS, Method, as_method
from robustlm.results.calls import fit_formula, setting_of, setting_of_design
from robustlm.results.comparison import Comparison, compared_options
from robustlm.results.results import Results, compare_fits, wrap

type NameOrValues = str | ArrayLike  # a column's name, or a value for each row
type StrengthOption = float | str | Mapping[str, float | str]


@public
def fit(
    formula: str,
    data: object,
    *,
    method: str | Method = "catoni",
    family: str | Family = "gaussian",
    delta: float = 0.05,
    weights: NameOrValues | None = None,
    freq_weights: NameOrValues | None = None,
    cluster: NameOrValues | Sequence[NameOrValues] | None = None,
    strata: NameOrValues | None = None,
    serial: NameOrValues | None = None,
    subset: NameOrValues | None = None,
    balance: bool | str | Sequence[str] = False,
    ridge: StrengthOption = 0.0,
    lasso: StrengthOption = 0.0,
    noise_sd: float | None = None,
    missing: str = "drop",
    seed: int = 0,
) -> Results:
    """Estimate a conditional mean, as least squares does, without letting a few extreme responses swing it.

    The default method caps the largest residuals, shares what it cut among all rows up to a limit, and fits the
    ordinary model to these adjusted responses. Its "bounds" are confidence intervals at the level 1 − `delta`.

    Parameters
    ----------
    formula : str
        In R's or patsy's spelling, such as ``"y ~ log(x) + factor(g)"``, ``"y ~ x | firm + year"`` for absorbed
        effects, or ``"cbind(successes, failures) ~ x"``. A formula is code: never take one from an untrusted source.
    data : table
        A pandas, polars, Arrow, DuckDB, Ibis or Dask table, or a dict of columns. It is not changed.
    method : str or options object
        ``"catoni"``, ``"adaptive"``, ``"mom"``, ``"geomed"``, ``"rgd"`` or ``"bjl"``; the baselines ``"ols"``,
        ``"lad"`` or ``"huber"``; or an object such as ``MedianOfMeans(blocks=9)``.
    family : {"gaussian", "poisson", "tweedie", "gamma", "binomial", "multinomial"} or Tweedie
        For a log link, use ``"poisson"`` for counts, ``"tweedie"`` for amounts with zeros and ``"gamma"`` for
        amounts above 0. They differ only in the variance that they expect, and no distribution is assumed.
    delta : float
        The chance that an interval misses the truth, so 0.05 gives 95% bounds. A smaller one also caps a little more.
    weights : str, Series or array, optional
        Sampling or precision weights. Their scale does not matter, and 0 drops a row. A Series is aligned by index.
    freq_weights : str, Series or array, optional
        How many times each row occurs.
    cluster : str, list of two str, Series or array, optional
        Labels of groups whose rows may be dependent. Two columns give two-way clusters.
    strata : str, Series or array, optional
        A survey's strata. The units drawn within each are those of ``cluster``, or else the rows. Pass the whole
        sample, and choose a domain with ``subset``.
    serial : str, Series or array, optional
        Each row's time, as dates, numbers or ordered categories. Rows near in time may be dependent.
    subset : str, Series or array, optional
        The rows to use: a condition such as ``"age > 40"``, or a mask. A row where it is missing is left out.
    balance : bool, str or list of str
        Make fitted totals equal observed ones: overall, or within each level of the named columns. The slopes stay
        robust, but an extreme response moves these totals as it moves any sum. A column that is not a factor of the
        model gets coefficients named ``balanced(column)``, and new rows then need that column.
    ridge, lasso : float, "cv" or dict
        Add ½·ridge·‖w‖² and lasso·‖w‖₁ to the mean loss, for the coefficients w of the standardised columns.
        The intercept is free. ``"cv"`` chooses by cross-validation. A penalised fit has no bounds.
        A dict such as ``{"postcode": "cv"}`` penalises the named terms alone, and draws all of a factor's levels
        toward their common mean, the small ones most.
    noise_sd : float, optional
        A known limit on the noise's standard deviation in every row. The bounds are then certified, which means that
        their coverage is a theorem.
    missing : {"drop", "raise"}
        What to do with rows that lack a value in a column that is used.
    seed : int
        The seed of any random blocks, folds and mini-batches.

    Returns
    -------
    Results

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> res = robustlm.fit("meddol ~ C(coins) + xage", data=df, cluster="zper")
    >>> round(float(res.params["xage"]), 1)
    5.5
    """
    request = Request(as_family(family), missing, weights, freq_weights, cluster, serial, subset, strata)
    options = Options(as_method(method), delta, ridge, lasso, noise_sd, seed, balance)
    return wrap(*fit_formula(formula, data, request, options))


@public
def fit_matrix(
    X: object,
    y: ArrayLike,
    *,
    method: str | Method = "catoni",
    family: str | Family = "gaussian",
    delta: float = 0.05,
    weights: NameOrValues | None = None,
    freq_weights: NameOrValues | None = None,
    cluster: NameOrValues | Sequence[NameOrValues] | None = None,
    strata: NameOrValues | None = None,
    serial: NameOrValues | None = None,
    subset: NameOrValues | None = None,
    balance: bool | str | Sequence[str] = False,
    ridge: StrengthOption = 0.0,
    lasso: StrengthOption = 0.0,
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
    request = Request(as_family(family), missing, weights, freq_weights, cluster, serial, subset, strata)
    options = Options(as_method(method), delta, ridge, lasso, noise_sd, seed, balance)
    options.check(setting_of(request, None))
    design = from_matrix(X, y, request)
    return wrap(design, Fit.of(design.sample, options))


@public
def compare(
    formula: str,
    data: object,
    *,
    methods: Sequence[str | Method] | None = None,
    cv: int | None = None,
    family: str | Family = "gaussian",
    delta: float = 0.05,
    weights: NameOrValues | None = None,
    freq_weights: NameOrValues | None = None,
    cluster: NameOrValues | Sequence[NameOrValues] | None = None,
    strata: NameOrValues | None = None,
    serial: NameOrValues | None = None,
    subset: NameOrValues | None = None,
    balance: bool | str | Sequence[str] = False,
    ridge: StrengthOption = 0.0,
    lasso: StrengthOption = 0.0,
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
    request = Request(as_family(family), missing, weights, freq_weights, cluster, serial, subset, strata)
    options = Options(METHODS["catoni"], delta, ridge, lasso, noise_sd, seed, balance)
    compared_options(methods, options, setting_of(request, data), cv)  # a refusal comes before the rows are read
    design = read_with_loadings(formula, data, request, options.balanced_by)
    chosen = compared_options(methods, options, setting_of_design(design), cv)
    return compare_fits(design, Fit.of(design.sample, next(iter(chosen.values()))), chosen, cv)
