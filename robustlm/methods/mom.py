"""Hsu and Sabato's regression: the block fit whose median distance to the others is least."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from robustlm.core.blocks import BlockFits, block_sums, fit_blocks
from robustlm.core.matrix import Array
from robustlm.core.medians import generalized_median
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk
from robustlm.core.solver import MAX_ITER, Estimate
from robustlm.errors import DataError, OptionError, check_choice
from robustlm.methods.base import DefaultFit
from robustlm.methods.blockwise import BlockMethod

HELD_OUT = 5  # one row in so many of each block


@dataclass(frozen=True)
class MedianOfMeans(BlockMethod):
    """Options of ``"mom"``, Hsu and Sabato's median-of-means regression.

    Parameters
    ----------
    blocks : int, optional
        By default the odd number at or above 2 ln(1/δ), or fewer so that each block has 2d rows.
    distance : {"block", "pooled", "held-out"}
        Whose second moments measure the distance to block j's fit: that block's, all rows', or those of
        a fifth of its rows that are kept out of the fit. The lasso uses Euclidean distance.
    max_iter : int
        The most Newton steps on a block.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> robustlm.fit("meddol ~ xage", df, method=robustlm.MedianOfMeans(blocks=9)).method
    'mom'
    """

    name = "mom"
    title = "median of means"

    distance: str = "block"
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("distance", self.distance, ("block", "pooled", "held-out"))

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        sparse = problem.penalty is not None and problem.penalty.lasso.any()
        if sparse and self.distance != "block":
            raise OptionError("The lasso selects in Euclidean distance, so it cannot honour distance=. Leave it out.")
        dealt = self.deal(problem, default)
        blocks, k = dealt.split(), dealt.dealer.k
        fitted = blocks.map(partial(_part, held=False)) if self.distance == "held-out" else blocks
        fits = fit_blocks(problem, fitted, k, default().coef, self.max_iter)
        hessians, masses = fits.hessians, fits.masses
        if self.distance == "held-out":
            _, hessians, masses = block_sums(blocks.map(partial(_part, held=True)), problem.family, fits.coefs)
            if not masses.all():
                raise DataError("The blocks are too small to hold rows out. Use fewer blocks or another distance=.")
        elif self.distance == "pooled":
            hessians, masses = np.broadcast_to(hessians.sum(axis=0), hessians.shape), np.full(k, masses.sum())
        distances = _euclidean(problem, fits) if sparse else _distances(problem, fits, hessians, masses)
        return dealt.combine(fits, np.eye(1, k, generalized_median(distances))[0])


def _part(blocks: list[Chunk], held: bool) -> list[Chunk]:
    return [block.take(np.flatnonzero((np.arange(len(block.y)) % HELD_OUT == 1) == held)) for block in blocks]


def _distances(problem: Problem, fits: BlockFits, hessians: Array, masses: Array) -> Array:
    """Entry (i, j) is (wᵢ − wⱼ)ᵀ(Σⱼ + λI)(wᵢ − wⱼ)."""
    ridge = 0.0 if problem.penalty is None else problem.penalty.ridge
    columns = []
    for coef, hessian, mass in zip(fits.coefs, hessians, masses, strict=True):
        gaps = fits.coefs - coef
        columns.append(np.einsum("ij,ij->i", gaps @ hessian / mass + gaps * ridge, gaps))
    return np.transpose(columns)


def _euclidean(problem: Problem, fits: BlockFits) -> Array:
    standardised = fits.coefs * np.tile(problem.lengths, problem.family.outputs)
    return np.array([((standardised - point) ** 2).sum(axis=1) for point in standardised])
