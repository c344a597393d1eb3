"""Hsu and Sabato's regression: the block fit whose median distance to the others is least."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from robustlm.errors import DataError, OptionError, check_choice, counted
from robustlm.methods.base import DefaultFit
from robustlm.methods.blockwise import BlockMethod
from robustlm.methods.blockwise.medians import generalized_median
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk
from robustlm.problems.blocks import BlockFits, Dealer, block_sums, fit_blocks
from robustlm.problems.plain import Problem
from robustlm.problems.solver import MAX_ITER, Estimate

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
    covariates : table, optional
        Other rows, which need no response, to take the second moments from. This is the paper's Algorithm 1: the
        table is split into as many parts as there are blocks, or used whole with ``distance="pooled"``.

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
    covariates: object = field(default=None, repr=False, compare=False)
    _table: int = field(default=0, init=False, repr=False)  # tables are compared by identity

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("distance", self.distance, ("block", "pooled", "held-out"))
        if self.covariates is not None:
            object.__setattr__(self, "_table", id(self.covariates))
            if self.distance == "held-out":
                raise OptionError("covariates= takes the place of distance='held-out'. Leave one of them out.")

    def fit(self, problem: Problem, default: DefaultFit) -> Estimate:
        sparse = problem.penalty is not None and problem.penalty.lasso.any()
        if sparse and (self.distance != "block" or self.covariates is not None):
            raise OptionError(
                "The lasso selects in Euclidean distance, so it cannot honour distance= or covariates=. Leave them out."
            )
        dealt = self.deal(problem, default)
        blocks, k = dealt.split(), dealt.dealer.k
        fitted = blocks.map(partial(_part, held=False)) if self.distance == "held-out" else blocks
        fits = fit_blocks(problem, fitted, k, default().coef, self.max_iter)
        hessians, sizes = fits.hessians, fits.sizes
        if self.distance == "held-out":
            _, hessians, sizes = block_sums(blocks.map(partial(_part, held=True)), problem.family, fits.coefs)
            if not sizes.all():
                raise DataError("The blocks are too small to hold rows out. Use fewer blocks or another distance=.")
        elif self.covariates is not None:
            hessians, sizes = _separate_moments(problem, self.covariates, fits.coefs)
        if self.distance == "pooled":
            hessians, sizes = np.broadcast_to(hessians.sum(axis=0), hessians.shape), np.full(k, sizes.sum())
        distances = _euclidean(problem, fits) if sparse else _distances(problem, fits, hessians, sizes)
        return dealt.combine(fits, np.eye(1, k, generalized_median(distances))[0])


def _part(blocks: list[Chunk], held: bool) -> list[Chunk]:
    return [block.take(np.flatnonzero((np.arange(len(block.y)) % HELD_OUT == 1) == held)) for block in blocks]


def _separate_moments(problem: Problem, table: object, coefs: Array) -> tuple[Array, Array]:
    """The Hessian that each part of the table expects at its block's fit, in working coordinates, and its size."""
    assert problem.sample.read is not None
    family, basis, rows = problem.family, problem.basis, problem.sample.read(table)
    if len(rows.y) < len(coefs):
        raise DataError(f"covariates= has {counted(len(rows.y), 'complete row')} for {len(coefs)} blocks. Add rows.")
    if basis.transform is not None:
        rows = replace(rows, X=Matrix(rows.X.dot(basis.transform.T)))
    parts = Dealer(len(coefs), problem.seed).split(rows)
    means = [family.mean(family.predictor(part, coef)) for part, coef in zip(parts, coefs, strict=True)]
    hessians = [family.hessian(part.X, mean, mean, None) for part, mean in zip(parts, means, strict=True)]
    return np.array(hessians), np.array([len(part.y) for part in parts])


def _distances(problem: Problem, fits: BlockFits, hessians: Array, sizes: Array) -> Array:
    """Entry (i, j) is (wᵢ − wⱼ)ᵀ(Σⱼ + λI)(wᵢ − wⱼ)."""
    columns = []
    for coef, hessian, size in zip(fits.coefs, hessians, sizes, strict=True):
        gaps = fits.coefs - coef
        columns.append(np.einsum("ij,ij->i", gaps @ hessian / size + gaps * problem.ridge, gaps))
    return np.transpose(columns)


def _euclidean(problem: Problem, fits: BlockFits) -> Array:
    standardised = fits.coefs * np.tile(problem.lengths, problem.family.outputs)
    return np.array([((standardised - point) ** 2).sum(axis=1) for point in standardised])
