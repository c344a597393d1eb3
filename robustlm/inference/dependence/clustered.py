"""Rows in the same cluster may be dependent in any way."""

from __future__ import annotations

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
from robustlm.numerics.rows import Chunk, MemoryRows, Rows, Streamed, collect, gather, times
from robustlm.problems.plain import Problem

BATCH_ROWS = 2**14  # the width has no say, so that two fits to the same rows make the same batches


class Clustered(Dependence):
    label = "CR3"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.count = problem.overview.clusters

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.overview.clusters > 0

    @property
    def codes(self) -> Array | None:
        """None over partitions, where each chunk holds whole clusters and their codes."""
        rows = self.problem.rows
        return collect(rows, lambda chunk: chunk.clusters) if rows.in_memory else None

    def describe(self, columns: list[str | None]) -> str:
        return counted(self.count, "cluster") + by(columns[0])

    def units(self, sandwich: Sandwich) -> list[Rows]:
        return [cluster_units(sandwich, self.codes)]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        codes = self.codes
        factor = small_sample_factor(sandwich, self.count, *([] if codes is None else [codes]))
        scores = _whole_clusters(sandwich, codes).map(partial(_group_scores, sandwich.loss, sandwich.coef))
        return UsualErrors("CR1", [scores.map(partial(_unit_scores, factor))], usual_df(self))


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


def group_scores(sandwich: Sandwich, codes: Array) -> Array:
    """Σ score · x in each group, as (coefficients, groups)."""
    return _whole_clusters(sandwich, codes).reduce(partial(_group_scores, sandwich.loss, sandwich.coef))


def _group_scores(loss: Loss, coef: Array, whole: Chunk) -> Array:
    from scipy.sparse import csc_array

    first, last = int(whole.clusters.min()), int(whole.clusters.max())

    def sums(chunk: Chunk) -> Array:
        terms = loss.terms(coef, chunk)
        counts = None if chunk.counts is None else chunk.counts.repeat(terms.per_row)
        groups = (chunk.clusters - first).repeat(terms.per_row)
        entries = times(terms.scores, counts), groups, np.arange(len(groups) + 1)
        return terms.X.group_sums(csc_array(entries, shape=(last + 1 - first, len(groups))))

    return Streamed(MemoryRows([whole]), loss.pieces).reduce(sums).toarray().T


def as_units(scores: Array, factor: float) -> Rows:
    """Groups' total scores, whose squares are to be multiplied by `factor`."""
    return MemoryRows([_unit_scores(factor, scores)])


def _unit_scores(factor: float, scores: Array) -> UnitScores:
    return UnitScores(Matrix(np.ascontiguousarray(scores)), np.full(scores.shape[1], math.sqrt(factor)))


class _Batch(NamedTuple):
    """Clusters of one size, which can be solved together."""

    whole: Chunk
    positions: Array  # cluster by cluster
    size: int


def cluster_units(sandwich: Sandwich, codes: Array | None) -> Rows:
    """Units from batches of whole clusters."""
    problem, family = sandwich.problem, sandwich.problem.family
    crossing = [] if codes is None else problem.crossing_factors([codes])
    restore = partial(restored_clusters, per_weight=problem.per_level_weight, factors=crossing) if crossing else None
    units = partial(_units, sandwich.loss, sandwich.coef, LeaveOut(sandwich.root, sandwich.whitener), restore)
    whole = _whole_clusters(sandwich, codes, with_groups=bool(crossing))
    if whole.in_memory and not family.per_class:
        return MemoryRows(_batches(BATCH_ROWS, gather(whole))).map(units)
    # Partitions are not kept, and nor are the terms of several classes, which are far larger than the rows.
    rows = CELLS // (len(sandwich.coef) * len(family.classes)) if family.per_class else BATCH_ROWS
    return Streamed(whole, partial(_batches, rows)).map(units)


def _units(loss: Loss, coef: Array, leave_out: LeaveOut, restore: Callable | None, batch: _Batch) -> Units:
    terms = loss.terms(coef, batch.whole.take(batch.positions))
    return leave_out.clusters(terms if restore is None else restore(terms, batch.size), batch.size)


def _batches(rows: int, whole: Chunk) -> list[_Batch]:
    """About so many `rows` at a time."""
    codes = whole.clusters - whole.clusters.min()
    sizes, n = np.bincount(codes), len(codes)
    ranks = np.empty(len(sizes), np.int64)
    ranks[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    order = np.sort(ranks[codes] * n + np.arange(n)) % n  # several times as fast as argsort
    start, batches = 0, []
    for size, count in zip(*np.unique(sizes[sizes > 0], return_counts=True), strict=True):
        positions, step = order[start : start + size * count], size * max(rows // size, 1)
        batches += [_Batch(whole, positions[at : at + step], int(size)) for at in range(0, len(positions), step)]
        start += len(positions)
    return batches
