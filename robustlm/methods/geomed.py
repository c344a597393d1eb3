"""Minsker's estimator: the geometric median of the block fits."""

from dataclasses import dataclass, replace

import numpy as np

from robustlm.errors import check_choice
from robustlm.methods.base import DefaultFit
from robustlm.methods.blockwise import BlockMethod
from robustlm.methods.blockwise.medians import geometric_median
from robustlm.problems.blocks import fit_blocks
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate


@dataclass(frozen=True)
class GeometricMedian(BlockMethod):
    """Options of ``"geomed"``, Minsker's geometric median of block fits.

    Parameters
    ----------
    blocks : int, optional
        As for :class:`MedianOfMeans`.
    metric : {"design", "euclidean"}
        Measure distances by the change in the fitted values, which no unit affects, or in the coefficients.
    max_iter : int
        The most steps, on a block and toward the median.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> robustlm.fit("meddol ~ xage", df, method=robustlm.GeometricMedian(metric="euclidean")).converged
    True
    """

    name = "geomed"
    title = "geometric median of block fits"

    metric: str = "design"
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("metric", self.metric, ("design", "euclidean"))

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        blocks = self.deal(problem, default)
        fits = fit_blocks(problem, blocks.split(), blocks.dealer.k, default().coef, self.max_iter)
        place = problem.whiten if self.metric == "design" else problem.to_design
        weights, converged, steps = geometric_median(np.array([place(coef) for coef in fits.coefs]), self.max_iter)
        return replace(blocks.combine(fits, weights), converged=converged and fits.converged, n_iter=steps)
