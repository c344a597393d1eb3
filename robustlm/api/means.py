"""mean and covariance."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustlm.api.guard import public
from robustlm.core.blocks import default_count
from robustlm.core.events import Events
from robustlm.core.influence import smoothed_mean
from robustlm.core.matrix import Array
from robustlm.core.rows import gather
from robustlm.design.matrices import complete_rows, read_matrix
from robustlm.errors import DataError, OptionError, check_choice, check_count, check_number
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.fitting.tuning import mean_sample
from robustlm.inference.certified import certified_mean
from robustlm.methods import METHODS
from robustlm.methods.blockwise import EVENTS_EACH
from robustlm.methods.covariance import median_covariance


class Mean(NamedTuple):
    """A mean with its 1 − δ bounds, and whether they are a theorem."""

    estimate: float
    lower: float
    upper: float
    certified: bool


@public
def mean(
    x: Any,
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
    lines = read_matrix(x)[1]
    values = complete_rows(lines, ["x"] * len(lines))[0][0]
    if len(lines) > 1 or len(values) < 2:
        raise DataError(f"x must be one column with at least 2 values, but has {len(lines)} with {len(values)}.")
    default = Fit.of(mean_sample(values), options)
    estimate = centre = float(default.params[0])
    n, L = len(values), -math.log(delta)
    if method == "mom":
        k = math.ceil(4.5 * L) if limit else min(default_count(delta), n)
        centre, half = _median_of_means(values, k, seed), (limit or 0) * math.sqrt(6 / (n // k))
        events = Events.of(default.problem)
        # Rare events would be common to all blocks, which then agree with the default.
        if events is None or not events.fewer_than(EVENTS_EACH * k, gather(default.problem.rows)).size:
            estimate = centre
    elif method == "smoothed":
        origin = 0.0 if limit else estimate
        estimate = centre = origin + float(
            smoothed_mean(values - origin, limit or np.mean((values - origin) ** 2), delta)
        )
        half = math.sqrt((limit or 0) / n) * (math.sqrt(2 * L) + 1)
    if limit is not None and method != "catoni":
        return Mean(estimate, min(centre - half, estimate), max(centre + half, estimate), True)
    bounds = default.bounds(default.coefficient_contrasts) if limit is None else certified_mean(values, limit, estimate)
    lower, upper = bounds.interval(delta)
    return Mean(estimate, min(float(lower[0]), estimate), max(float(upper[0]), estimate), limit is not None)


def _median_of_means(values: Array, k: int, seed: int) -> float:
    if k > len(values):
        raise DataError(
            f"The certified median of means needs {k} values at this delta, and has {len(values)}. Use method='catoni'."
        )
    blocks = np.array_split(np.random.default_rng(seed).permutation(values), k)
    return float(np.median([block.mean() for block in blocks]))


@public
def covariance(data: Any, *, delta: float = 0.05, shrink: float = 0.0, seed: int = 0) -> Any:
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
    _, lines, names = read_matrix(data)
    labels = names or [f"x{j + 1}" for j in range(len(lines))]
    matrix = median_covariance(
        complete_rows(lines, labels)[0],
        labels,
        check_number("delta", delta, below=1),
        check_number("shrink", shrink, zero=True),
        check_count("seed", seed, 0),
    )
    return matrix if names is None else pd.DataFrame(matrix, names, names)
