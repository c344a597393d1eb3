"""A survey's units, clusters or rows, are drawn apart within each stratum. Only their spread within it is noise."""

import numpy as np

from robustlm.errors import counted
from robustlm.inference.dependence.base import Dependence, UsualErrors, by
from robustlm.inference.dependence.clustered import as_units, cluster_units, group_scores
from robustlm.inference.sandwich import Sandwich
from robustlm.inference.units import Units
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Rows
from robustlm.problems.plain import Problem


class Stratified(Dependence):
    label = "stratified CR3"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.codes, strata = problem.sample.groupings["strata"]
        self.count = int(self.codes.max()) + 1
        self.stratum = np.empty(self.count, np.intp)  # of each unit
        self.stratum[self.codes] = strata
        (self.drawn,) = problem.sample.groupings["drawn"]  # the units in each stratum, with those that have no row left
        self.sizes = (self.count, len(self.drawn)) if problem.overview.clusters else (len(self.drawn),)

    def describe(self, columns: list[str | None]) -> str:
        strata = ("1 stratum" if len(self.drawn) == 1 else f"{len(self.drawn):,} strata") + by(columns[-1])
        return f"{counted(self.count, 'cluster')}{by(columns[0])} in {strata}" if len(columns) > 1 else strata

    @property
    def df(self) -> float:
        return float(self.drawn.sum() - len(self.drawn))

    def units(self, sandwich: Sandwich) -> list[Rows]:
        """The residuals' sums are centred too, or differences between strata would pass for correlation in clusters."""
        uncentred = cluster_units(sandwich, self.codes)
        totals = uncentred.reduce(lambda units: self._totals(_changes_and_residuals(units), units.codes))

        def centre(units: Units) -> Units:
            centred = self._centred(_changes_and_residuals(units), units.codes, totals)
            return units._replace(left_out=units.left_out._replace(X=Matrix(centred[:-1])), centred=centred[-1])

        return [uncentred.map(centre)]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        """Taylor linearisation with replacement, as in R's survey package."""
        scores, codes = group_scores(sandwich, self.codes), np.arange(self.count)
        centred = scores.map(lambda each: self._centred(each, codes, self._totals(each, codes)))
        return UsualErrors("survey", [as_units(centred, 1)], self.df)

    def _totals(self, values: Array, codes: Array) -> Array:
        return np.array([np.bincount(self.stratum[codes], line, len(self.drawn)) for line in values])

    def _centred(self, values: Array, codes: Array, totals: Array) -> Array:
        """Values whose squares add up to m / (m − 1) · Σ (value − mean)², over the m units drawn in each stratum.

        Units without rows have the value 0. If k units have rows, taking 1 − √(1 − k / m) of their own mean from each
        gives that same sum without the others.
        """
        present = np.bincount(self.stratum)
        centres = totals / present * (1 - np.sqrt(1 - present / self.drawn))
        strata = self.stratum[codes]
        return (values - centres[:, strata]) * np.sqrt(self.drawn / (self.drawn - 1))[strata]


def _changes_and_residuals(units: Units) -> Array:
    return np.vstack([units.left_out.X.dense, units.per_unit(units.pearson)])
