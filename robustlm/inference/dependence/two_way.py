"""Rows that share either of two clusters may be dependent (Cameron, Gelbach and Miller).

No units are independent. The variance is that of the first clusters, plus the second, less that of their crossing.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from robustlm.errors import counted
from robustlm.inference.dependence.base import Dependence, UsualErrors, by
from robustlm.inference.dependence.clustered import as_units, cluster_units, group_scores, small_sample_factor, usual_df
from robustlm.inference.sandwich import Sandwich
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows
from robustlm.problems.plain import Problem


class TwoWay(Dependence):
    label = "two-way CR3"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.first, self.second = problem.sample.groupings["cluster"]
        self.sizes = int(self.first.max()) + 1, int(self.second.max()) + 1
        self.count = min(self.sizes)

    @cached_property
    def groupings(self) -> list[Array]:
        crossing = np.unique(self.first * self.sizes[1] + self.second, return_inverse=True)[1]
        return [self.first, self.second, crossing]

    def describe(self, columns: list[str | None]) -> str:
        first, second = (counted(count, "cluster") + by(name) for count, name in zip(self.sizes, columns, strict=True))
        return f"{first} and {second}"

    def units(self, sandwich: Sandwich) -> list[Rows]:
        return [cluster_units(sandwich, codes) for codes in self.groupings]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        """All three sums take the small-sample factor of the fewer clusters, as in fixest."""
        factor = small_sample_factor(sandwich, self.count, self.first, self.second)
        scores = [as_units(group_scores(sandwich, codes), factor) for codes in self.groupings]
        return UsualErrors("two-way CR1", scores, usual_df(self))
