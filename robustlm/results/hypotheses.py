"""Tests of linear hypotheses, on the fit's own bounds."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array
from robustlm.errors import OptionError
from robustlm.fitting.fit import NO_BOUNDS
from robustlm.fitting.joint import joint_test
from robustlm.formula.constraints import read_constraint
from robustlm.inference.bounds import ratio
from robustlm.report import cells
from robustlm.report.table import Table
from robustlm.results.record import Record
from robustlm.results.summary import bounds_line


def _hypothesis(record: Record, hypothesis: Any) -> tuple[Array, Array, list[str]]:
    if record.facts.penalised:
        raise OptionError(NO_BOUNDS)
    contrasts, null, names = read_constraint(hypothesis, record.names)
    for j in np.flatnonzero(np.isnan(record.params) & contrasts.any(axis=0)):
        raise OptionError(
            f"{record.names[j]!r} is aliased, so it has no estimate to test. Leave it out of the hypothesis."
        )
    return contrasts, null, names


class TTest:
    """Tests of single contrasts, from :meth:`Results.t_test`. It prints as its summary.

    Attributes
    ----------
    effect, sd, tvalue, pvalue : ndarray
        Each contrast's estimate, its standard error, and the test of the hypothesised value.

    Examples
    --------
    >>> res = robustlm.fit("meddol ~ C(coins)", robustlm.datasets.load("randhie"))
    >>> res.t_test("C(coins)[T.25] = C(coins)[T.50]").conf_int().shape
    (1, 2)
    """

    def __init__(self, record: Record, hypothesis: Any) -> None:
        contrasts, null, self._names = _hypothesis(record, hypothesis)
        self._record = record
        if ((contrasts == 1).sum(axis=1) == 1).all() and np.count_nonzero(contrasts) == len(contrasts):
            self._bounds = record.bounds.take(np.searchsorted(record.facts.estimable, contrasts.argmax(axis=1)))
        else:
            self._bounds = record.fit.bounds(record.fit.working(contrasts))
        self.effect, self.sd = self._bounds.estimate.copy(), self._bounds.se.copy()
        self.tvalue, self.pvalue = ratio(self.effect - null, self.sd), self._bounds.pvalues(null)

    def conf_int(self, alpha: float | None = None) -> Array:
        """The lower and upper bound of each contrast."""
        return np.transpose(self._bounds.interval(self._record.alpha(alpha)))

    def summary_frame(self, alpha: float | None = None) -> pd.DataFrame:
        """The numbers of the summary."""
        values = np.column_stack([self.effect, self.sd, self.tvalue, self.pvalue, self.conf_int(alpha)])
        return pd.DataFrame(values, self._names, ["coef", "std err", "t", "p", "lower", "upper"])

    def summary(self, *, digits: int = 4, alpha: float | None = None) -> Table:
        """The tests as a table."""
        frame = self.summary_frame(alpha)
        body = [
            [
                name,
                *(
                    cells.pvalue(value) if column == "p" else cells.number(value, digits)
                    for column, value in row.items()
                ),
            ]
            for name, row in frame.iterrows()
        ]
        return Table(
            "Tests of contrasts",
            ["", *frame.columns],
            body,
            notes=[f"Bounds: {bounds_line(self._record, self._record.alpha(alpha))}."],
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def wald_test(record: Record, hypothesis: Any) -> Any:
    from statsmodels.stats.contrast import ContrastResults

    contrasts, null, _ = _hypothesis(record, hypothesis)
    statistic, pvalue, rank = joint_test(record.fit, contrasts, null)
    result = ContrastResults(statistic=statistic, df_denom=rank, distribution="chi2", distargs=(rank,))
    result.pvalue = np.float64(pvalue)
    return result


def wald_test_terms(record: Record) -> Any:
    from statsmodels.stats.contrast import WaldTestResults

    estimable, unit = record.facts.estimable, np.eye(len(record.names))
    terms = np.array(record.spec.terms)[estimable % len(record.spec.names)]
    tests = {
        str(term): joint_test(record.fit, *_hypothesis(record, unit[estimable[terms == term]])[:2])
        for term in dict.fromkeys(terms)
    }
    return WaldTestResults(
        None,
        "chi2",
        None,
        table=pd.DataFrame.from_dict(tests, "index", columns=["statistic", "pvalue", "df_constraint"]),
    )
