"""table and load."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from robustlm.api.guard import public
from robustlm.errors import OptionError
from robustlm.report import cells
from robustlm.report.cells import Cell
from robustlm.report.table import Table
from robustlm.results import saving
from robustlm.results.results import Results
from robustlm.results.tables import side_by_side


@public
def table(
    results: Sequence[Results] | Mapping[str, Results],
    *,
    title: str = "Regression results",
    digits: int = 3,
    labels: Mapping[str, str] | None = None,
    show: str = "intervals",
    stars: bool = False,
) -> Table:
    """Several fits side by side, for a report.

    Parameters
    ----------
    results : list or dict of Results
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
    fits = (
        [results]
        if isinstance(results, Results)
        else list(results.values() if isinstance(results, Mapping) else results)
    )
    if not fits or not all(isinstance(each, Results) for each in fits):
        raise OptionError(
            "table() takes a list or dict of one or more robustlm results. For least squares, fit with method='ols'."
        )
    names = list(map(str, results)) if isinstance(results, Mapping) else [f"({i + 1})" for i in range(len(fits))]
    foot: list[list[Cell]] = [
        ["Response", *(each.model.endog_names for each in fits)],
        ["Method", *(each.method for each in fits)],
        ["Rows", *(cells.Number(str(each.nobs)) for each in fits)],
        ["R-squared", *(cells.aligned(f"{each.rsquared:z.3f}") for each in fits)],
    ]
    if any(not each._record.spec.family.linear for each in fits):
        foot.insert(2, ["Family", *(each.family for each in fits)])
    return side_by_side(
        {name: each._record for name, each in zip(names, fits, strict=True)}, title, digits, labels, show, stars, foot
    )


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
