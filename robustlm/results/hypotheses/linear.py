"""Tests of linear hypotheses, on the fit's own bounds."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from robustlm.errors import OptionError, listing, warn
from robustlm.fitting.fit import NO_BOUNDS
from robustlm.fitting.joint import JointTest, Restrictions, certified_test, joint_test
from robustlm.formula.constraints import read_constraint
from robustlm.inference.bounds import ratio
from robustlm.inference.rule import Tangent
from robustlm.numerics.matrix import Array
from robustlm.report import cells
from robustlm.report.table import Table
from robustlm.results.presentation.summary import bounds_line
from robustlm.results.record import Record


def read_hypothesis(record: Record, hypothesis: object) -> tuple[Array, Array, list[str]]:
    if record.facts.penalised:
        raise OptionError(NO_BOUNDS)
    contrasts, null, names = read_constraint(hypothesis, record.names)
    for j in np.flatnonzero(np.isnan(record.params) & contrasts.any(axis=0)):
        raise OptionError(
            f"{record.names[j]!r} is aliased, so it has no estimate to test. Leave it out of the hypothesis."
        )
    if not contrasts.any(axis=1).all():
        raise OptionError("A restriction has no coefficient in it, so there is nothing to test. Drop that row.")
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

    def __init__(self, record: Record, hypothesis: object) -> None:
        contrasts, null, self._names = read_hypothesis(record, hypothesis)
        self._record = record
        are_coefficients = ((contrasts == 1).sum(axis=1) == 1).all() and np.count_nonzero(contrasts) == len(contrasts)
        if are_coefficients and not np.isnan(record.bounds.se).any():  # the rule says why an error is unknown
            self._bounds = record.bounds.take(np.searchsorted(record.facts.estimable, contrasts.argmax(axis=1)))
        else:
            self._bounds = record.bounds_of(Tangent.linear(contrasts, record.facts.params))
        self.effect, self.sd = self._bounds.estimate.copy(), self._bounds.se.copy()
        self.tvalue, self.pvalue = ratio(self.effect - null, self.sd), self._bounds.pvalues(null)
        self._statistic = self._bounds.statistic(null)

    def conf_int(self, alpha: float | None = None) -> Array:
        """The lower and upper bound of each contrast."""
        return np.transpose(self._bounds.interval(self._record.alpha(alpha)))

    def summary_frame(self, alpha: float | None = None) -> pd.DataFrame:
        """The numbers of the summary. Its t is the one that gives p, while ``tvalue`` is in standard errors."""
        values = np.column_stack([self.effect, self.sd, self._statistic, self.pvalue, self.conf_int(alpha)])
        return pd.DataFrame(values, self._names, ["coef", "std err", "t", "p", "lower", "upper"])

    def summary(self, *, digits: int = 4, alpha: float | None = None) -> Table:
        """The tests as a table."""
        frame = self.summary_frame(alpha)

        def cell(column: str, value: float) -> cells.Number:
            return cells.pvalue(value) if column == "p" else cells.number(value, digits)

        body = [[name, *map(cell, row.index, row, strict=True)] for name, row in frame.iterrows()]
        note = f"Bounds: {bounds_line(self._record, self._record.alpha(alpha))}."
        return Table("Tests of contrasts", ["", *frame.columns], body, notes=[note])

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def tested(record: Record, hypotheses: Mapping[str, Restrictions]) -> dict[str, JointTest]:
    test = joint_test if record.facts.noise_sd is None else partial(certified_test, bound=record.bounds_of)
    rule = record.rule_with_rows  # a penalised fit has none, and is refused here
    tests = {name: test(rule, record.facts.params, each) for name, each in hypotheses.items()}
    if untested := {name: test.obstacle for name, test in tests.items() if test.obstacle}:
        warn(
            f"There is no test of {listing(untested)}: {next(iter(untested.values()))}. "
            "Test fewer restrictions at a time, or use finer clusters."
        )
    return tests
