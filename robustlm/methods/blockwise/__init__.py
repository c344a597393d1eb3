"""What the methods that combine block fits have in common."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustlm.errors import DataError, check_count
from robustlm.methods.base import DefaultFit, Method
from robustlm.methods.blockwise.events import Events
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows
from robustlm.problems.blocks import BlockFits, Dealer, block_count, variance_inflation
from robustlm.problems.plain import Problem
from robustlm.problems.solver import Estimate

PENALISED_BLOCK = 10  # a penalised block needs no 2d rows; this many will do


@dataclass(frozen=True)
class BlockMethod(Method):
    blocks: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.blocks is not None:
            check_count("blocks", self.blocks, 2)

    def deal(self, problem: Problem, default: DefaultFit) -> Blocks:
        rows_each = problem.width if self.blocks else 2 * problem.width
        if problem.penalty:
            rows_each = min(rows_each, PENALISED_BLOCK)
        remedy = "Use the default method, or fewer terms or blocks"
        k = block_count(self.blocks, problem.delta, problem.n, rows_each, remedy, problem.overview.clusters)
        return Blocks.of(problem, k, default)


class Blocks(NamedTuple):
    """An assignment of rows to blocks, and the rows that it applies to."""

    dealer: Dealer
    rows: Rows

    @staticmethod
    def of(problem: Problem, k: int, default: DefaultFit) -> Blocks:
        """A block without events would estimate 0, so every block gets a part of each rare event, once capped."""
        dealer = Dealer.of(problem.rows, k, problem.seed, problem.overview.clusters > 0)
        if (events := Events.of(problem)) is None:
            return Blocks(dealer, problem.rows)
        fit = default()
        common = events.rare_shares(k, problem.family, fit)
        blocks = Blocks(replace(dealer, usual=events.usual, common=common), fit.rows or problem.rows)
        if problem.overview.clusters:
            seen = blocks.split().reduce(lambda parts: np.array([(part.y != events.usual).any() for part in parts]))
            if 2 * np.count_nonzero(seen) <= k:
                raise DataError(
                    f"{problem.sample.response!r} varies in too few clusters for most of {k} blocks to see it vary. "
                    "Use the default method, or fewer blocks."
                )
        return blocks

    def split(self) -> Rows:
        return self.rows.map(self.dealer.split)

    def combine(self, fits: BlockFits, weights: Array) -> Estimate:
        """The weighted average of the block fits. A row's kept share is its block's weight beside the greatest."""
        coef, dealer = weights @ fits.coefs, self.dealer
        shares = weights.clip(0) / weights.max()
        return Estimate(
            coef,
            fits.converged,
            fits.n_iter,
            share=lambda part: dealer.per_row(part.chunk, shares),
            rows=self.rows,
            inflation=variance_inflation(fits.coefs, coef, fits.hessians.sum(axis=0)),
            blocks=dealer.k,
        )
