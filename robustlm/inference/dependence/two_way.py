"""Rows that share either of two clusters may be dependent (Cameron, Gelbach and Miller).

No units are independent. The variance is that of the first clusters, plus the second, less that of their crossing.
"""

from functools import cached_property

import numpy as np

from robustlm.inference.dependence.clustered import Clustered
from robustlm.numerics.matrix import Array
from robustlm.problems.plain import Problem


class TwoWay(Clustered):
    label = "two-way CR3"
    usual_label = "two-way CR1"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.first, self.second = problem.sample.groupings["cluster"]
        self.sizes = int(self.first.max()) + 1, int(self.second.max()) + 1
        self.count = min(self.sizes)

    @cached_property
    def groupings(self) -> list[Array]:
        crossing = np.unique(self.first * self.sizes[1] + self.second, return_inverse=True)[1]
        return [self.first, self.second, crossing]
