"""Joint tests as statsmodels' objects. It is imported on first use, since statsmodels is slow to load."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from robustlm.fitting.joint import JointTest


class TermTests(WaldTestResults):
    """The same table, with headings that do not promise Wald's own test."""

    @property
    def col_names(self) -> list[str]:
        return ["chi2", "p", "df constraint"]


def as_term_tests(tests: Mapping[str, JointTest]) -> TermTests:
    lines = {term: (test.statistic, test.pvalue, test.rank) for term, test in tests.items()}
    table = pd.DataFrame.from_dict(lines, "index", columns=["statistic", "pvalue", "df_constraint"])
    return TermTests(None, "chi2", None, table=table)


def as_chi2(test: JointTest) -> ContrastResults:
    result = ContrastResults(statistic=test.statistic, df_denom=test.rank, distribution="chi2", distargs=(test.rank,))
    result.pvalue = np.float64(test.pvalue)
    return result


def as_f(test: JointTest, df: float, own_pvalue: bool) -> ContrastResults:
    """With `own_pvalue`, F is the value whose tail is the test's p-value. Otherwise it is Wald's."""
    if not own_pvalue:
        return ContrastResults(F=test.statistic / test.rank, df_denom=df, df_num=test.rank)
    F = test.statistic / test.rank  # which stands where the p-value is too small to invert
    if test.pvalue > 1e-100:
        F = (1 / scipy.special.betaincinv(df / 2, test.rank / 2, test.pvalue) - 1) * df / test.rank
    result = ContrastResults(F=F, df_denom=df, df_num=test.rank)
    result.pvalue = np.float64(test.pvalue)
    return result
