"""What the methods that combine block fits have in common."""

from __future__ import annotations

from dataclasses import dataclass

from robustlm.core.blocks import BlockFits, Dealer, block_count, variance_inflation
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.solver import Estimate
from robustlm.errors import check_count
from robustlm.methods.base import Method

PENALISED_BLOCK = 10  # a penalised block needs no 2d rows; this many will do


@dataclass(frozen=True)
class BlockMethod(Method):
    blocks: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.blocks is not None:
            check_count("blocks", self.blocks, 2)

    def dealer(self, problem: Problem) -> Dealer:
        rows_each = problem.width if self.blocks else 2 * problem.width
        if problem.penalty is not None:
            rows_each = min(rows_each, PENALISED_BLOCK)
        k = block_count(self.blocks, problem.delta, problem.n, rows_each, problem.census.clusters)
        return Dealer.of(problem.rows, k, problem.seed, problem.census.clusters > 0)


def combine(dealer: Dealer, fits: BlockFits, weights: Array) -> Estimate:
    """The weighted average of the block fits. A row's kept share is its block's weight beside the greatest."""
    coef = weights @ fits.coefs
    shares = weights.clip(0) / weights.max()
    return Estimate(
        coef,
        fits.converged,
        fits.n_iter,
        share=lambda part: dealer.per_row(part.chunk, shares),
        inflation=variance_inflation(fits.coefs, coef, fits.hessians.sum(axis=0)),
        details={"blocks": dealer.k},
    )
