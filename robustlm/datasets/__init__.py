"""Small heavy-tailed data sets. SOURCES.md, beside the files, gives their columns, sources and credit."""

from importlib.resources import files

import pandas as pd

from robustlm.errors import check_choice

NAMES = ("randhie", "flights")


def load(name: str) -> pd.DataFrame:
    """Read a data set that ships with robustlm.

    Parameters
    ----------
    name : {"randhie", "flights"}
        ``"randhie"``: yearly medical spending in the RAND Health Insurance Experiment, 20,190 person-years.
        Collected by the RAND Corporation, and prepared by Cameron and Trivedi (2005); public domain.

        ``"flights"``: delays of a sample of 20,000 flights from New York in 2013. Collected by the US Bureau of
        Transportation Statistics, and prepared by Hadley Wickham as nycflights13; CC0.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> len(robustlm.datasets.load("randhie"))
    20190
    """
    with (files(__name__) / f"{check_choice('data set', name, NAMES)}.csv.xz").open("rb") as file:
        return pd.read_csv(file, compression="xz")
