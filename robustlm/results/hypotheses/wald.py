"""Joint tests as statsmodels' objects. It is imported on first use, since statsmodels is slow to load."""

import numpy as np
import pandas as pd
import scipy
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from robustlm.fitting.joint import JointTest, Restrictions
from robustlm.results.hypotheses.linear import read_hypothesis, tested
from robustlm.results.record import Record


class TermTests(WaldTestResults):
    """statsmodels' table of term tests, with headings that do not promise Wald's own test."""

    @property
    def col_names(self) -> list[str]:
        return ["chi2", "p", "df constraint"]


def wald_test_terms(record: Record) -> TermTests:
    """For each term, the test that all of its estimable coefficients are 0."""
    estimable, positions = record.facts.estimable, np.arange(len(record.names))
    terms = np.array(record.spec.terms)[estimable % len(record.spec.names)]
    contrasts = {str(term): 1.0 * (estimable[terms == term, None] == positions) for term in dict.fromkeys(terms)}
    tests = tested(record, {term: Restrictions(rows, np.zeros(len(rows))) for term, rows in contrasts.items()})
    rows = {term: (test.statistic, test.pvalue, test.rank) for term, test in tests.items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["statistic", "pvalue", "df_constraint"])
    return TermTests(None, "chi2", None, table=table)


def _joint(record: Record, hypothesis: object) -> JointTest:
    contrasts, null, names = read_hypothesis(record, hypothesis)
    label = ", ".join([*names[:3], "..."] if len(names) > 3 else names)
    return tested(record, {label: Restrictions(contrasts, null)})[label]


def wald_test(record: Record, hypothesis: object) -> ContrastResults:
    test = _joint(record, hypothesis)
    result = ContrastResults(statistic=test.statistic, df_denom=test.rank, distribution="chi2", distargs=(test.rank,))
    result.pvalue = np.float64(test.pvalue)
    return result


def f_test(record: Record, hypothesis: object) -> ContrastResults:
    """Under normal bounds F is Wald's statistic over its rank. Otherwise it is the F whose tail is our p-value."""
    test, df = _joint(record, hypothesis), record.rule.units - 1 if record.facts.clusters else record.df_resid
    if "strata" in record.facts.extra_columns:
        df = record.rule.df
    F = test.statistic / test.rank
    if record.bounds.kind == "normal":
        return ContrastResults(F=float(F), df_denom=df, df_num=test.rank)
    if test.pvalue > 1e-100:  # a smaller p-value cannot be inverted, so Wald's F stands
        F = (1 / scipy.special.betaincinv(df / 2, test.rank / 2, test.pvalue) - 1) * df / test.rank
    result = ContrastResults(F=float(F), df_denom=df, df_num=test.rank)
    result.pvalue = np.float64(test.pvalue)
    return result
