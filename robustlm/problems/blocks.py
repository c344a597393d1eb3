"""Random blocks of rows, and the fit on each, all blocks in the same passes."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustlm.errors import DataError, LimitError, counted
from robustlm.families.base import Family
from robustlm.families.residuals import evaluate, newton_sums
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, Rows, collect, filled, times
from robustlm.problems.plain import Problem

SEPARATED_AFTER = 15  # Newton steps; a block with a finite estimate is there long before
MAX_BLOCKS = 5000


def default_count(delta: float) -> int:
    """The odd number at or above 2 ln(1/δ), and at least 3."""
    return max(3, math.ceil(-2 * math.log(delta)) | 1)


def block_count(asked: int | None, delta: float, n: float, rows_each: int, remedy: str, clusters: int = 0) -> int:
    """The number asked for, or the default shrunk until every block has `rows_each` rows."""
    room = int(min(n // rows_each, clusters or math.inf))
    k = asked or min(default_count(delta), (room - 1) | 1)
    if k > MAX_BLOCKS:
        raise LimitError(f"blocks={k:,} is past the limit of {MAX_BLOCKS:,}. Ask for fewer.")
    if k > room or (not asked and k < 3):
        units = counted(n, "row") + (f" in {counted(clusters, 'cluster')}" if clusters else "")
        raise DataError(f"{units} are too few for {asked or 3} blocks of {counted(rows_each, 'row')} each. {remedy}.")
    return int(k)


class Dealt(NamedTuple):
    """Positions in a chunk, block after block. A repeated row may be in several, each with part of its count."""

    positions: Array
    counts: Array | None
    edges: list[int]

    @property
    def blocks(self) -> Array:
        return np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))


@dataclass(frozen=True)
class Dealer:
    """Assigns rows to k blocks at random, stratified by level so that rare levels are shared out.

    If most responses are one `usual` value, the others (events) are stratified too. The rarest are `common` to all.
    """

    k: int
    seed: int
    block_of_cluster: Array | None = None
    usual: float | None = None
    common: Callable[[Chunk], tuple[Array, Array]] | None = None  # their positions, and the share of each that counts

    @staticmethod
    def of(rows: Rows, k: int, seed: int, clustered: bool) -> Dealer:
        if not clustered:
            return Dealer(k, seed)
        # Clusters go whole, the largest first and back and forth, which evens out the blocks' sizes.
        sizes = np.bincount(collect(rows, lambda chunk: chunk.clusters))
        shuffled = np.random.default_rng(seed).permutation(len(sizes))
        turn = np.empty(len(sizes), np.intp)
        turn[shuffled[np.argsort(-sizes[shuffled], kind="stable")]] = np.arange(len(sizes)) % (2 * k)
        return Dealer(k, seed, np.minimum(turn, 2 * k - 1 - turn))

    def deal(self, chunk: Chunk) -> Dealt:
        k, generator = self.k, np.random.default_rng([self.seed, *chunk.number])
        positions, counts = generator.permutation(len(chunk.y)), chunk.counts
        common, kept = (positions[:0], np.zeros(0)) if self.common is None else self.common(chunk)
        if common.size:
            positions = positions[~np.isin(positions, common)]
        if self.usual is not None:
            positions = positions[np.argsort(chunk.y[positions] == self.usual, kind="stable")]
        if chunk.levels:
            positions = positions[np.argsort(_rarest_level(chunk.levels)[positions], kind="stable")]
        first = int(generator.integers(k))
        if self.block_of_cluster is not None:
            blocks = self.block_of_cluster[chunk.clusters[positions]]
            counts = None if counts is None else counts[positions]
        elif counts is None:
            blocks = (np.arange(len(positions)) + first) % k
        else:
            positions, counts, blocks = _deal_copies(positions, counts[positions], k, first)
        if common.size:
            parts = kept / k * filled(chunk.counts, len(chunk.y))[common]
            counts = np.append(filled(counts, len(positions)), np.repeat(parts, k))
            positions = np.append(positions, np.repeat(common, k))
            blocks = np.append(blocks, np.tile(np.arange(k), len(common)))
        order = np.argsort(blocks.astype(np.uint16), kind="stable")
        edges = [0, *np.cumsum(np.bincount(blocks, minlength=k)).tolist()]
        return Dealt(positions[order], None if counts is None else counts[order], edges)

    def split(self, chunk: Chunk) -> list[Chunk]:
        """The chunk's part of each block."""
        dealt = self.deal(chunk)
        ordered = replace(replace(chunk, labels=None).take(dealt.positions), counts=dealt.counts)
        return [ordered.take(slice(start, stop)) for start, stop in itertools.pairwise(dealt.edges)]

    def per_row(self, chunk: Chunk, per_block: Array) -> Array:
        """A value for each block as one for each row, averaged over a row's copies."""
        dealt = self.deal(chunk)
        values = np.bincount(dealt.positions, times(per_block[dealt.blocks], dealt.counts), len(chunk.y))
        return values if chunk.counts is None else values / chunk.counts


def _rarest_level(levels: tuple[Array, ...]) -> Array:
    """For each row, the rank by rarity of the rarest factor level that it has."""
    sizes = [np.bincount(codes) for codes in levels]
    # A tie goes to the level that is seen first, which no renaming changes.
    firsts = [np.full(len(size), len(levels[0])) for size in sizes]
    for first, codes in zip(firsts, levels, strict=True):
        np.minimum.at(first, codes, np.arange(len(codes)))
    ranks = np.argsort(np.lexsort((np.concatenate(firsts), np.concatenate(sizes)))).astype(np.uint16)
    ranks_by_factor = np.split(ranks, np.cumsum([len(size) for size in sizes]))
    return np.min([rank[codes] for rank, codes in zip(ranks_by_factor, levels, strict=False)], axis=0)


def _deal_copies(positions: Array, counts: Array, k: int, first: int) -> tuple[Array, Array, Array]:
    """Deal each row's copies round the blocks, as if the row were written out that many times."""
    hands = np.minimum(counts, k).astype(np.intp)
    row = np.repeat(np.arange(len(counts)), hands)
    turn = np.arange(len(row)) - np.repeat(np.cumsum(hands) - hands, hands)
    dealt_before = (np.cumsum(counts) - counts + first).astype(np.int64)
    return positions[row], np.ceil((counts[row] - turn) / k), (dealt_before[row] + turn) % k


def block_sums(blocks: Rows, family: Family, coefs: Array) -> tuple[Array, Array, Array]:
    """The score, the Hessian and the total weight of each block, at its own coefficients."""
    k, p = coefs.shape

    def sums(parts: list[Chunk]) -> tuple[Array, Array, Array]:
        scores, hessians, sizes = np.zeros((k, p)), np.zeros((k, p, p)), np.zeros(k)
        for j, part in enumerate(parts):
            if len(part.y):
                scores[j], hessians[j] = newton_sums(evaluate(part, family, coefs[j]), family)
                sizes[j] = len(part.y) if part.case_weights is None else part.case_weights.sum()
        return scores, hessians, sizes

    return blocks.reduce(sums)


class BlockFits(NamedTuple):
    coefs: Array  # (blocks, coefficients)
    hessians: Array  # of each block's summed loss
    sizes: Array
    converged: bool
    n_iter: int


def fit_blocks(problem: Problem, blocks: Rows, k: int, anchor: Array, max_iter: int) -> BlockFits:
    """Minimise the penalised loss on every block, starting from `anchor`, the full-sample fit.

    A direction that a block cannot identify stays at the anchor. A block whose steps do not settle has
    separated classes; it starts again with a ridge toward the anchor that is worth one average row.
    """
    family, penalty, rounding = problem.family, problem.penalty, problem.rounding(anchor)
    iterations = [problem.iteration(anchor, accelerate=False) for _ in range(k)]
    moving, tethered = np.ones(k, bool), np.zeros(k, bool)
    for count in range(1, max_iter + 1):
        coefs = np.array([iteration.point for iteration in iterations])
        scores, hessians, sizes = block_sums(blocks, family, coefs)
        if count == 1:
            tether = hessians.sum(axis=0) / sizes.sum()
            whitener = linalg.invert_root(linalg.cholesky(tether))
        scores[tethered] -= (coefs[tethered] - anchor) @ tether
        hessians[tethered] += tether
        for j in np.flatnonzero(moving):
            if penalty:
                step = penalty.step(hessians[j], scores[j], coefs[j], sizes[j])
            else:
                step = linalg.pseudo_inverse(hessians[j], whitener)[0] @ scores[j]
            if family.linear:  # the quadratic model is exact
                iterations[j].point, moving[j] = coefs[j] + step, False
            else:
                moving[j] = not iterations[j].advance(step, step @ hessians[j] @ step, 1.0, rounding)
        if not moving.any():
            break
        if count == SEPARATED_AFTER:
            tethered = moving.copy()
            for j in np.flatnonzero(tethered):
                iterations[j] = problem.iteration(anchor, accelerate=False)
    return BlockFits(np.array([iteration.point for iteration in iterations]), hessians, sizes, not moving.any(), count)


def variance_inflation(coefs: Array, estimate: Array, metric: Array) -> float:
    """The variance of `estimate` over that of the blocks' average, from the spread of the block fits.

    The estimate is the average plus an offset that is independent of it when the fits are normal.
    """
    k, average = len(coefs), coefs.mean(axis=0)
    spread = np.einsum("ki,ki->", (coefs - average) @ metric, coefs - average) / (k * (k - 1))
    return 1 + float((estimate - average) @ metric @ (estimate - average) / spread) if spread > 0 else 1.0
