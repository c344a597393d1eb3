"""table, effects, anova and load."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from robustlm.api.guard import public
from robustlm.data.frames import PerRow
from robustlm.errors import OptionError, listing
from robustlm.report.listing import Listing
from robustlm.report.table import Table
from robustlm.results import saving
from robustlm.results.effects.averages import At
from robustlm.results.effects.effects import Question
from robustlm.results.effects.effects import effects as tables_of_effects
from robustlm.results.effects.population import Population
from robustlm.results.hypotheses.anova import of_nested
from robustlm.results.presentation.columns import Column, descriptions
from robustlm.results.presentation.foreign import is_statsmodels, statsmodels_column
from robustlm.results.presentation.scorecard import by_default, by_model, frame_column
from robustlm.results.presentation.tables import Style, own_rows, star_levels, tabulate
from robustlm.results.results import Results


@public
def table(
    results: Sequence[object] | Mapping[str, object],
    *,
    title: str = "Regression results",
    digits: int = 3,
    decimals: int | None = None,
    labels: Mapping[str, str] | None = None,
    show: str = "intervals",
    stars: bool | Sequence[float] = False,
    rows: Mapping[str, Sequence[object]] | None = None,
    exponentiate: bool = False,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
) -> Table:
    """Several fits side by side, for a report.

    Weights, clusters and absorbed effects get a row when any fit has them.

    Parameters
    ----------
    results : list or dict
        Our results, or statsmodels' regressions. Those keep their own errors, at our first fit's confidence level.
        The frames of ``effect``, ``average`` and ``relativities`` give a column each, and that of ``effects`` one for
        each model. An adaptive fit's effects get a further column, the default method's.
        A dict's keys head the columns.
    title : str
    digits : int
        Significant digits.
    decimals : int, optional
        A fixed number of decimals, in place of `digits`.
    labels : dict, optional
        Names to show for some coefficients, terms or variables. A factor's label goes before each of its levels.
    show : {"intervals", "errors"}
        What goes under each coefficient.
    stars : bool or list of float
        Mark p-values below 0.05, 0.01 and 0.001, or below your own levels, such as ``(0.1, 0.05, 0.01)``.
    rows : dict, optional
        Rows of your own for the foot, each with a value for every column, as in ``{"Mean of y": [3.1, 3.4]}``.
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
    style, given = Style(digits, show, star_levels(stars), exponentiate, decimals), _headed(results)
    alpha = next((each.delta for each in given.values() if isinstance(each, Results)), 0.05)
    if exponentiate and any(isinstance(each, pd.DataFrame) for each in given.values()):
        raise OptionError("Effects and averages cannot be exponentiated. For ratios, use effect(scale='ratio').")
    columns = {name: _column(each, alpha) for name, each in given.items()}
    foot = [*descriptions(list(columns.values())), *own_rows({} if rows is None else rows, list(columns), style)]
    return tabulate(columns, Table(title, ["", *columns], [], foot), style, Listing(labels, keep, drop))


def _headed(results: object) -> dict[str, object]:
    """What each column shows, under its heading."""
    if isinstance(results, Mapping):
        given = [(str(name), each) for name, each in results.items()]
    else:
        several = results if isinstance(results, Iterable) and not isinstance(results, pd.DataFrame) else [results]
        given = [(f"({i})", each) for i, each in enumerate(several, 1)]
    if not given or not all(isinstance(each, Results | pd.DataFrame) or is_statsmodels(each) for _, each in given):
        raise OptionError(
            "table() takes a list or dict of one or more fitted regressions, robustlm's or statsmodels', or of the "
            "frames of effect(), effects(), average() and relativities()."
        )
    headed: list[tuple[str, object]] = []
    for name, each in given:
        if isinstance(each, pd.DataFrame) and (models := by_model(each)):
            headed += [(model if len(given) == 1 else f"{name} {model}", own) for model, own in models.items()]
        else:
            headed.append((name, each))
    for name, each in list(headed):
        if isinstance(each, pd.DataFrame) and (default := by_default(each)) is not None:
            headed.append((f"{name} default", default))
    if len(dict(headed)) < len(headed):
        raise OptionError(
            f"The columns' names must differ as text, but they are {listing(name for name, _ in headed)}."
        )
    return dict(headed)


def _column(result: object, alpha: float) -> Column:
    if isinstance(result, Results):
        return Column.of(result._record)
    return frame_column(result) if isinstance(result, pd.DataFrame) else statsmodels_column(result, alpha)


@public
def effects(
    results: Mapping[str, Results],
    variable: str,
    *,
    values: Sequence[object] | None = None,
    by: PerRow = None,
    at: At = None,
    scale: str = "difference",
    pairs: str = "reference",
    adjust: str | None = None,
    alternative: str = "two-sided",
    between: bool = False,
    planned: float | None = None,
    new: object = None,
    weights: PerRow = None,
    alpha: float | None = None,
) -> pd.DataFrame:
    """:meth:`Results.effect` for several fits at once, such as the metrics of one experiment.

    `results` is a dict from names to fits, and the rest is as in that method. `adjust` covers the rows of all the fits
    together. Each fit counts its own rows or clusters against `planned`, so one with fewer of them has cautious bounds.

    Returns
    -------
    DataFrame
        The column ``model``, and then those of :meth:`Results.effect`. :func:`table` lays it out as a scorecard.

    Examples
    --------
    >>> fits = {"spending": res, "visits": res.update("mdvis ~ .")}
    >>> robustlm.effects(fits, "female", scale="lift", adjust="bh")["model"].tolist()
    ['spending', 'visits']
    """
    if not (isinstance(results, Mapping) and results and all(isinstance(each, Results) for each in results.values())):
        raise OptionError("effects() takes a dict from names to robustlm's fits, such as {'revenue': a, 'orders': b}.")
    question = Question(variable, values, scale, pairs, adjust, alternative, between, planned)
    populations = [Population(each._record, new, weights) for each in results.values()]
    tables = tables_of_effects(populations, question, by, at, alpha)
    if len({tuple(each.columns) for each in tables}) > 1:
        raise OptionError("A multinomial fit has rows for its classes, which the other fits lack. Ask it separately.")
    for name, each in zip(results, tables, strict=True):
        each.insert(0, "model", [name] * len(each), allow_duplicates=True)
    return pd.concat(tables, ignore_index=True)


@public
def anova(smaller: Results, larger: Results, *still_larger: Results) -> pd.DataFrame:
    """Compare nested fits of the same rows, from the smallest to the largest.

    Each fit is tested against the next. The test is made in the larger fit, of the restrictions that reduce it to the
    smaller one, and it is the same joint test as in :meth:`Results.anova`.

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

    It has the same coefficients, bounds and predictions, and can test any contrast. The file holds no rows, so the
    summary lacks the notes that name rows, and a call that needs the training rows raises an error.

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
