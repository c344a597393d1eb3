"""Rows in the same cluster may be dependent in any way."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.errors import counted
from robustlm.inference.absorbed import restored_clusters, spent
from robustlm.inference.covariance import UnitScores
from robustlm.inference.dependence.base import Dependence, UsualErrors, by
from robustlm.inference.sandwich import CELLS, Loss, Sandwich
from robustlm.inference.units import LeaveOut, Units
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import ArrayWhereKnown, Chunk, MemoryRows, Rows, Streamed, collect, gather, times
from robustlm.problems.plain import Problem

BATCH_ROWS = 2**14  # the width has no say, so that two fits to the same rows make the same batches
PADDING = 1.9  # the most that one cluster of a batch is larger than another


class Clustered(Dependence):
    label = "CR3"
    usual_label = "CR1"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.count = problem.overview.clusters
        self.sizes = (self.count,)

    @property
    def groupings(self) -> list[ArrayWhereKnown]:
        """Each grouping's codes. They are None over partitions, where each chunk holds whole clusters and its codes."""
        rows = self.problem.rows
        return [collect(rows, lambda chunk: chunk.clusters) if rows.in_memory else None]

    def describe(self, columns: list[str | None]) -> str:
        named = zip(self.sizes, columns, strict=False)
        return " and ".join(counted(count, "cluster") + by(name) for count, name in named)

    def units(self, sandwich: Sandwich) -> list[Rows]:
        return [cluster_units(sandwich, codes) for codes in self.groupings]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        """With two-way clusters, all three sums take the small-sample factor of the fewer clusters, as in fixest."""
        groupings = self.groupings
        factor = small_sample_factor(sandwich, self.count, *groupings[:2])
        scores = [as_units(group_scores(sandwich, codes), factor) for codes in groupings]
        return UsualErrors(self.usual_label, scores, usual_df(self))


def usual_df(dependence: Dependence) -> float:
    """statsmodels takes the normal quantile. With absorbed effects under the identity link, fixest takes Student's."""
    problem = dependence.problem
    return dependence.df if problem.sample.absorbed and problem.family.linear else math.inf


def small_sample_factor(sandwich: Sandwich, clusters: float, *clusterings: Array) -> float:
    n = sandwich.problem.n
    return clusters / (clusters - 1) * (n - 1) / max(n - len(sandwich.root) - spent(sandwich.problem, *clusterings), 1)


def _whole_clusters(sandwich: Sandwich, codes: Array | None, with_groups: bool = False) -> Rows:
    """Chunks that split no cluster. In memory that is one chunk, whose clusters are the `codes`."""
    rows = sandwich.rows.map(partial(_needed, with_groups=with_groups))
    return rows if codes is None else MemoryRows([replace(gather(rows), clusters=codes)])


def _needed(chunk: Chunk, with_groups: bool) -> Chunk:
    return replace(chunk, leverage=None, levels=(), groups=chunk.groups if with_groups else None)


def group_scores(sandwich: Sandwich, codes: Array | None) -> Rows:
    """Σ score · x in each group, as (coefficients, groups). In memory one array holds all the groups."""
    return _whole_clusters(sandwich, codes).map(partial(_group_scores, sandwich.loss, sandwich.coef))


def _group_scores(loss: Loss, coef: Array, whole: Chunk) -> Array:
    first, last = int(whole.clusters.min()), int(whole.clusters.max())

    def sums(chunk: Chunk) -> Array:
        terms = loss.terms(coef, chunk)
        counts = None if chunk.counts is None else chunk.counts.repeat(terms.per_row)
        groups = (chunk.clusters - first).repeat(terms.per_row)
        return terms.X.group_sums(times(terms.scores, counts), groups, last + 1 - first)

    return Streamed(MemoryRows([whole]), loss.pieces).reduce(sums).toarray().T


def as_units(scores: Rows, factor: float) -> Rows:
    """Groups' total scores, whose squares are to be multiplied by `factor`."""
    root = math.sqrt(factor)
    return scores.map(lambda each: UnitScores(Matrix(np.ascontiguousarray(each)), np.full(each.shape[1], root)))


class _Batch(NamedTuple):
    """Clusters of about one size, which can be solved together. The smaller are padded with rows that count for 0."""

    whole: Chunk
    order: Array  # the rows' positions, cluster by cluster
    starts: Array  # in that order
    sizes: Array

    @property
    def rows(self) -> Chunk:
        place, sizes = np.arange(self.sizes.max()), self.sizes[:, None]
        chunk = self.whole.take(self.order[self.starts[:, None] + np.minimum(place, sizes - 1)].ravel())
        real = place < sizes
        return chunk if real.all() else replace(chunk, counts=times(1.0 * real.ravel(), chunk.counts))


def cluster_units(sandwich: Sandwich, codes: ArrayWhereKnown) -> Rows:
    """Units from batches of whole clusters."""
    problem, family = sandwich.problem, sandwich.problem.family
    crossing = problem.crossing_factors([codes])
    restore = partial(restored_clusters, per_weight=problem.per_level_weight, factors=crossing) if crossing else None
    units = partial(_units, sandwich.loss, sandwich.coef, LeaveOut(sandwich.root, sandwich.whitener), restore)
    whole = _whole_clusters(sandwich, codes, with_groups=bool(crossing))
    if whole.in_memory and not family.per_class:
        return MemoryRows(_batches(BATCH_ROWS, gather(whole))).map(units)
    # Partitions are not kept, and nor are the terms of several classes, which are far larger than the rows.
    rows = CELLS // (len(sandwich.coef) * len(family.classes)) if family.per_class else BATCH_ROWS
    return Streamed(whole, partial(_batches, rows)).map(units)


def _units(loss: Loss, coef: Array, leave_out: LeaveOut, restore: Callable | None, batch: _Batch) -> Units:
    terms, size = loss.terms(coef, batch.rows), int(batch.sizes.max())
    return leave_out.clusters(terms if restore is None else restore(terms, size), size)


def _batches(rows: int, whole: Chunk) -> list[_Batch]:
    """About so many `rows` at a time. A batch for every size would cost more than the padding does."""
    codes = whole.clusters - whole.clusters.min()
    sizes, n = np.bincount(codes), len(codes)
    order = np.sort(codes * np.int64(n) + np.arange(n)) % n  # several times as fast as argsort
    starts, sizes = (np.cumsum(sizes) - sizes)[sizes > 0], sizes[sizes > 0]
    bands, batches = np.floor(np.log(sizes) / math.log(PADDING)), []
    for band in np.unique(bands):
        members = np.flatnonzero(bands == band)
        members = members[np.argsort(sizes[members], kind="stable")]
        for some in np.array_split(members, min(int(sizes[members].sum()) // rows + 1, len(members))):
            batches.append(_Batch(whole, order, starts[some], sizes[some]))
    return batches
