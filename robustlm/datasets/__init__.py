"""Small heavy-tailed data sets. SOURCES.md, beside the files, gives their columns, sources and credit."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd

from robustlm.errors import check_choice

NAMES = ("randhie",)


def load(name: str) -> pd.DataFrame:
    """Read a data set that ships with robustlm.

    Parameters
    ----------
    name : {"randhie"}
        ``"randhie"``: yearly medical spending in the RAND Health Insurance Experiment, 20,190 person-years, in the public
        domain. Collected by the RAND Corporation, and prepared by Cameron and Trivedi (2005).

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
