"""table, anova and load."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from robustlm.api.guard import public
from robustlm.errors import OptionError, listing
from robustlm.report.listing import Listing
from robustlm.report.table import Table
from robustlm.results import saving
from robustlm.results.anova import of_nested
from robustlm.results.columns import Column, descriptions
from robustlm.results.foreign import is_statsmodels, statsmodels_column
from robustlm.results.results import Results
from robustlm.results.tables import Style, tabulate


@public
def table(
    results: Sequence[object] | Mapping[str, object],
    *,
    title: str = "Regression results",
    digits: int = 3,
    labels: Mapping[str, str] | None = None,
    show: str = "intervals",
    stars: bool = False,
    exponentiate: bool = False,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
) -> Table:
    """Several fits side by side, for a report.

    Weights, clusters and absorbed effects get a row when any fit has them.

    Parameters
    ----------
    results : list or dict
        Our results, or statsmodels' regressions, which keep their own errors and take the level of our first fit.
        A dict's keys head the columns.
    title : str
    digits : int
        Significant digits.
    labels : dict, optional
        Names to show for some terms.
    show : {"intervals", "errors"}
        What goes under each coefficient.
    stars : bool
        Mark p-values below 0.05, 0.01 and 0.001.
    exponentiate : bool
        Show ratios; see :meth:`Results.tidy`. Standard errors stay on the log scale.
    keep, drop : str or list of str, optional
        The coefficients to show, and to leave out, as in :meth:`Results.summary`.

    Returns
    -------
    Table

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> fits = {"Robust": robustlm.fit("meddol ~ xage", df), "OLS": robustlm.fit("meddol ~ xage", df, method="ols")}
    >>> robustlm.table(fits, show="errors").as_csv().splitlines()[0]
    ',Robust,OLS'
    """
    if isinstance(results, Mapping):
        names, fits = list(map(str, results)), list(results.values())
    else:
        fits = list(results) if isinstance(results, Iterable) else [results]
        names = [f"({i + 1})" for i in range(len(fits))]
    if not fits or not all(isinstance(each, Results) or is_statsmodels(each) for each in fits):
        raise OptionError("table() takes a list or dict of one or more fitted regressions, robustlm's or statsmodels'.")
    if len(set(names)) < len(names):
        raise OptionError(f"The columns' names must differ as text, but they are {listing(names)}.")
    alpha = next((each.delta for each in fits if isinstance(each, Results)), 0.05)
    columns = [
        Column.of(each._record) if isinstance(each, Results) else statsmodels_column(each, alpha) for each in fits
    ]
    return tabulate(
        dict(zip(names, columns, strict=True)),
        Table(title, ["", *names], [], descriptions(columns)),
        Style(digits, show, stars, exponentiate),
        Listing(labels, keep, drop),
    )


@public
def anova(smaller: Results, larger: Results, *still_larger: Results) -> pd.DataFrame:
    """Test each fit against the next, a larger one on the same rows whose columns can make all of its own.

    It is the joint test of :meth:`Results.anova`, made in the larger fit, of the restrictions that give the smaller.

    Returns
    -------
    DataFrame
        A row for each step, with ``term``, ``statistic``, ``df`` and ``p.value``.

    Examples
    --------
    >>> robustlm.anova(res, res.update(". ~ ns(xage, 4) + female"))["df"].item()
    3
    """
    fits = (smaller, larger, *still_larger)
    if not all(isinstance(each, Results) for each in fits):
        raise OptionError(
            "anova() takes two or more of robustlm's fits, the smallest first. For one fit's terms, use res.anova()."
        )
    return pd.concat([of_nested(*step) for step in pairwise(each._record for each in fits)], ignore_index=True)


@public
def load(path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None) -> Results:
    """Read a model that :meth:`Results.save` wrote. No code from the file is run.

    It gives the same summary, coefficient bounds and predictions. What needs the training rows raises an error.

    Parameters
    ----------
    path : path
    functions : dict, optional
        Your own functions that the formula calls, by name.

    Returns
    -------
    Results

    Examples
    --------
    >>> res.save(folder / "model.json")
    >>> robustlm.load(folder / "model.json").params.equals(res.params)
    True
    """
    if functions is not None and not isinstance(functions, Mapping):
        raise OptionError(f"functions must be a dict from names to functions, not {functions!r}.")
    return Results(saving.load(path, functions or {}))
