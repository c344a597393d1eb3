"""Rows that share either of two clusters may be dependent (Cameron, Gelbach and Miller).

No units are independent. The variance is that of the first clusters, plus the second, less that of their crossing.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.errors import counted
from robustlm.inference.dependence.base import Dependence, Usual, Way, by
from robustlm.inference.dependence.clustered import as_sums, cluster_way, group_scores, small_sample_factor
from robustlm.inference.sandwich import Sandwich


class TwoWay(Dependence):
    label = "two-way CR3"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.first, self.second = problem.sample.groupings["cluster"]
        self.counts = int(self.first.max()) + 1, int(self.second.max()) + 1
        self.count = min(self.counts)

    @staticmethod
    def applies(problem: Problem) -> bool:
        return len(problem.sample.groupings.get("cluster", ())) == 2

    @cached_property
    def signed_codes(self) -> list[tuple[float, Array]]:
        crossed = np.unique(self.first * self.counts[1] + self.second, return_inverse=True)[1]
        return [(1.0, self.first), (1.0, self.second), (-1.0, crossed)]

    def describe(self, columns: list[str | None]) -> str:
        first, second = (counted(count, "cluster") + by(name) for count, name in zip(self.counts, columns, strict=True))
        return f"{first} and {second}"

    def ways(self, sandwich: Sandwich) -> list[Way]:
        return [cluster_way(sandwich, codes, sign) for sign, codes in self.signed_codes]

    def usual(self, sandwich: Sandwich) -> Usual:
        """All three sums take the small-sample factor of the fewer clusters, as in fixest."""
        factor = small_sample_factor(sandwich, self.first, self.second)
        terms = [(sign * factor, as_sums(group_scores(sandwich, codes))) for sign, codes in self.signed_codes]
        return Usual("two-way CR1", terms)
