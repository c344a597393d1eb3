"""Rows of the same time, or of nearby times, may be dependent: a series, or a panel with common shocks.

Times count by their order alone, so a gap only makes two of them neighbours.
"""

from __future__ import annotations

import math

import numpy as np

from robustlm.core.problem import Problem
from robustlm.errors import counted
from robustlm.inference.dependence.base import Dependence, Usual, Way, by
from robustlm.inference.dependence.clustered import as_sums, cluster_way, group_scores
from robustlm.inference.sandwich import Sandwich

FEWEST_RUNS = 5
GROWTH = 0.4  # of the runs with the times. Long runs cost degrees of freedom, and short ones coverage


class Serial(Dependence):
    label = "CR3 over runs of times"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        (self.times,) = problem.sample.groupings["serial"]
        self.periods = int(self.times.max()) + 1
        self.count = min(max(FEWEST_RUNS, round(self.periods**GROWTH)), self.periods)

    @staticmethod
    def applies(problem: Problem) -> bool:
        return "serial" in problem.sample.groupings

    def describe(self, columns: list[str | None]) -> str:
        return "serial over " + counted(self.periods, "time") + by(columns[0])

    def ways(self, sandwich: Sandwich) -> list[Way]:
        """Runs of consecutive times are nearly independent."""
        return [cluster_way(sandwich, self.times.astype(np.intp) * int(self.count) // self.periods)]

    def usual(self, sandwich: Sandwich) -> Usual:
        """Newey and West's sum at their lag, of each time's total score as Driscoll and Kraay take it.

        Bartlett's weights are those of the squares of a moving sum.
        """
        from scipy.ndimage import convolve1d

        lag = min(math.floor(4 * (self.periods / 100) ** (2 / 9)), self.periods - 1)
        scores = np.pad(group_scores(sandwich, self.times), ((0, 0), (lag, lag)))
        moving = convolve1d(scores, np.ones(lag + 1), mode="constant")
        name = "Newey-West" if self.periods == len(self.times) else "Driscoll-Kraay"
        return Usual(f"{name} (lag {lag})", [(1 / (lag + 1), as_sums(moving))])
