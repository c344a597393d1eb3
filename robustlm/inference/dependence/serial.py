"""Rows of the same time, or of nearby times, may be dependent: a series, or a panel with common shocks.

Times count by their order alone, so a gap only makes two of them neighbours.
"""

import math

import numpy as np
import scipy

from robustlm.errors import counted
from robustlm.inference.dependence.base import Dependence, UsualErrors, by
from robustlm.inference.dependence.clustered import as_units, cluster_units, group_scores, small_sample_factor, usual_df
from robustlm.inference.sandwich import Sandwich
from robustlm.numerics.rows import Rows
from robustlm.problems.plain import Problem

# T times are cut into FIRST_RUNS + T^GROWTH runs. Long runs cost degrees of freedom, and short ones coverage.
FIRST_RUNS, GROWTH = 3, 0.4


class Serial(Dependence):
    label = "CR3 over runs of times"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        (self.times,) = problem.sample.groupings["serial"]
        self.periods = int(self.times.max()) + 1
        self.count = min(FIRST_RUNS + round(self.periods**GROWTH), self.periods)
        self.sizes = (self.periods,)

    def describe(self, columns: list[str | None]) -> str:
        return "serial over " + counted(self.periods, "time") + by(columns[0])

    def units(self, sandwich: Sandwich) -> list[Rows]:
        """Runs of consecutive times are nearly independent."""
        return [cluster_units(sandwich, self.times.astype(np.intp) * int(self.count) // self.periods)]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        """Newey and West's sum, of each time's total score as Driscoll and Kraay take it.

        The lag is that of statsmodels. A panel with absorbed effects gets fixest's lag, factor and quantile instead.
        """
        panel, factor, df = self.periods < len(self.times), 1.0, math.inf
        lag = min(math.floor(4 * (self.periods / 100) ** (2 / 9)), self.periods - 1)
        if panel and self.problem.sample.absorbed:
            lag, factor = math.floor(self.periods**0.25), small_sample_factor(sandwich, self.periods, self.times)
            df = math.inf if math.isinf(usual_df(self)) else self.periods - 1.0
        # Bartlett's weights are those of the squares of a moving sum.
        padded = group_scores(sandwich, self.times).map(lambda scores: np.pad(scores, ((0, 0), (lag, lag))))
        moving = padded.map(lambda scores: scipy.ndimage.convolve1d(scores, np.ones(lag + 1), mode="constant"))
        name = "Driscoll-Kraay" if panel else "Newey-West"
        return UsualErrors(f"{name} (lag {lag})", [as_units(moving, factor / (lag + 1))], df)
