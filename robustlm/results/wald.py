"""Joint tests as statsmodels' objects. It is imported on first use, since statsmodels is slow to load."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from robustlm.fitting.joint import JointTest


class TermTests(WaldTestResults):
    """Its p-values are the fit's own, which need not be the tail of χ² beyond the statistic."""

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
    result = ContrastResults(F=test.statistic / test.rank, df_denom=df, df_num=test.rank)
    if own_pvalue:
        result.pvalue = np.float64(test.pvalue)
    return result
