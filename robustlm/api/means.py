"""Robust estimates of a mean and of a covariance matrix."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustlm.api.guard import public
from robustlm.design.matrices import complete_rows, read_matrix
from robustlm.errors import DataError, OptionError, check_choice, check_count, check_number
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.fitting.tuning import mean_sample
from robustlm.inference.certified import certified_mean
from robustlm.methods import METHODS
from robustlm.methods.blockwise.events import Events
from robustlm.methods.covariance import median_covariance
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import gather
from robustlm.numerics.smoothing import smoothed_mean
from robustlm.problems.blocks import default_count


class Mean(NamedTuple):
    """A mean with its 1 − δ bounds, and whether they are a theorem."""

    estimate: float
    lower: float
    upper: float
    certified: bool


@public
def mean(
    x: ArrayLike,
    *,
    method: str = "catoni",
    delta: float = 0.05,
    sd: float | None = None,
    second_moment: float | None = None,
    seed: int = 0,
) -> Mean:
    """Estimate the mean of heavy-tailed values. Missing ones are dropped.

    Parameters
    ----------
    x : array or Series
    method : {"catoni", "mom", "smoothed"}
        The default regression on an intercept, the median of block means, or Holland's smoothed truncation. That is
        about the default's estimate, or about 0 if `second_moment` is given.
    delta : float
        The chance that the bounds fail.
    sd : float, optional
        A known limit on the standard deviation. It certifies the bounds of ``"catoni"`` and ``"mom"``.
    second_moment : float, optional
        A known limit on E x². It certifies the bounds of ``"smoothed"``.
    seed : int
        For the blocks of ``"mom"``.

    Returns
    -------
    Mean
        With ``estimate``, ``lower``, ``upper`` and ``certified``.

    Examples
    --------
    >>> round(robustlm.mean([1, 2, 3, 4, 40] * 200).estimate)
    10
    """
    check_choice("method", method, ("catoni", "mom", "smoothed"))
    options = Options(METHODS["catoni"], delta, seed=seed)
    name, limit, other = ("second_moment", second_moment, sd) if method == "smoothed" else ("sd", sd, second_moment)
    if other is not None:
        raise OptionError(f"method={method!r} is certified by {name}= alone. Give that, or choose another method.")
    limit = None if limit is None else check_number(name, limit)
    if not hasattr(x, "__len__") or isinstance(x, str):
        raise DataError(f"x must be an array or a Series of numbers, not {x!r}.")
    columns = read_matrix(x)[1]
    values = complete_rows(columns, ["x"] * len(columns))[0][0]
    if len(columns) > 1 or len(values) < 2:
        raise DataError(f"x must be one column with at least 2 values, but has {len(columns)} with {len(values)}.")
    default = Fit.of(mean_sample(values), options)
    estimate, half = default.params.item(), None  # `half` is the half-width that an estimator's own theorem gives
    if method != "catoni":
        estimate, half = (_median_of_means if method == "mom" else _smoothed)(values, default, limit)
    if half is None:
        bounds = default.coefficient_bounds() if limit is None else certified_mean(values, limit, estimate)
        lower, upper = (edge.item() for edge in bounds.interval(delta))
    else:
        lower, upper = estimate - half, estimate + half
    # Both papers' estimators would take rare events for outliers. A theorem is about the estimator as it is, though.
    events = Events.of(default.problem) if limit is None else None
    if events is not None and events.rare(default_count(delta), gather(default.problem.rows)).size:
        estimate = default.params.item()
    return Mean(estimate, min(lower, estimate), max(upper, estimate), limit is not None)


def _median_of_means(values: Array, default: Fit, sd: float | None) -> tuple[float, float | None]:
    n, delta = len(values), default.options.delta
    k = min(default_count(delta), n) if sd is None else math.ceil(-4.5 * math.log(delta))
    if k > n:
        raise DataError(
            f"The certified median of means needs {k} values at this delta, and has {n}. Use method='catoni'."
        )
    blocks = np.array_split(np.random.default_rng(default.options.seed).permutation(values), k)
    return float(np.median([block.mean() for block in blocks])), None if sd is None else sd * math.sqrt(6 / (n // k))


def _smoothed(values: Array, default: Fit, second_moment: float | None) -> tuple[float, float | None]:
    delta, centre = default.options.delta, default.params.item()
    if second_moment is None:
        return centre + float(smoothed_mean(values - centre, np.mean((values - centre) ** 2), delta)), None
    half = math.sqrt(second_moment / len(values)) * (math.sqrt(-2 * math.log(delta)) + 1)
    return float(smoothed_mean(values, second_moment, delta)), half


@public
def covariance(data: object, *, delta: float = 0.05, shrink: float = 0.0, seed: int = 0) -> pd.DataFrame | Array:
    """Estimate a covariance matrix as the median of block covariances in spectral norm. Incomplete rows are dropped.

    Parameters
    ----------
    data : array or table
        Numeric columns. The norm depends on their units, so make those comparable.
    delta : float
        Smaller values use more blocks.
    shrink : float
        Lower each eigenvalue by this much, down to 0, which gives a low-rank estimate.
    seed : int

    Returns
    -------
    DataFrame or ndarray
        Labelled if the data are.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> robustlm.covariance(df[["outpdol", "drugdol"]]).shape
    (2, 2)
    """
    _, columns, names = read_matrix(data)
    labels = names or [f"x{j + 1}" for j in range(len(columns))]
    matrix = median_covariance(
        complete_rows(columns, labels)[0],
        labels,
        check_number("delta", delta, below=1),
        check_number("shrink", shrink, zero=True),
        check_count("seed", seed, 0),
    )
    return matrix if names is None else pd.DataFrame(matrix, names, names)
