"""Rows in the same cluster may be dependent in any way."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from robustlm.errors import counted
from robustlm.inference.absorbed import restored_clusters, spent
from robustlm.inference.covariance import UnitScores
from robustlm.inference.dependence.base import Dependence, UsualErrors, by
from robustlm.inference.sandwich import CELLS, Sandwich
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
    def codes(self) -> Array:
        return collect(self.problem.rows, lambda chunk: chunk.clusters)

    def describe(self, columns: list[str | None]) -> str:
        return counted(self.count, "cluster") + by(columns[0])

    def units(self, sandwich: Sandwich) -> list[Rows]:
        return [cluster_units(sandwich, self.codes)]

    def usual(self, sandwich: Sandwich) -> UsualErrors:
        codes = self.codes
        scores = as_units(group_scores(sandwich, codes), small_sample_factor(sandwich, codes))
        return UsualErrors("CR1", [scores], usual_df(self))


def usual_df(dependence: Dependence) -> float:
    """statsmodels takes the normal quantile. With absorbed effects under the identity link, fixest takes Student's."""
    problem = dependence.problem
    return dependence.df if problem.sample.absorbed and problem.family.linear else math.inf


def small_sample_factor(sandwich: Sandwich, *clusterings: Array) -> float:
    n, clusters = sandwich.problem.n, min(int(codes.max()) + 1 for codes in clusterings)
    return clusters / (clusters - 1) * (n - 1) / max(n - len(sandwich.root) - spent(sandwich.problem, *clusterings), 1)


def group_scores(sandwich: Sandwich, codes: Array) -> Array:
    """Σ score · x in each group, as (coefficients, groups)."""
    from scipy.sparse import csc_array

    groups = int(codes.max()) + 1

    def sums(chunk: Chunk) -> Array:
        terms = sandwich.loss.terms(sandwich.coef, chunk)
        counts = None if chunk.counts is None else chunk.counts.repeat(terms.per_row)
        entries = times(terms.scores, counts), chunk.clusters.repeat(terms.per_row), np.arange(len(terms.scores) + 1)
        return terms.X.group_sums(csc_array(entries, shape=(groups, len(terms.scores))))

    whole = replace(gather(sandwich.rows), clusters=codes, levels=(), labels=None)
    return Streamed(MemoryRows([whole]), sandwich.loss.pieces).reduce(sums).toarray().T


def as_units(scores: Array, factor: float) -> Rows:
    """Groups' total scores, whose squares are to be multiplied by `factor`."""
    return MemoryRows([UnitScores(Matrix(np.ascontiguousarray(scores)), np.full(scores.shape[1], math.sqrt(factor)))])


def cluster_units(sandwich: Sandwich, codes: Array) -> Rows:
    """Units from batches of whole clusters. Those in a batch have one size, so that they can be solved together."""
    problem, family = sandwich.problem, sandwich.problem.family
    crossing, leave_out = problem.crossing_factors([codes]), LeaveOut(sandwich.root, sandwich.whitener)
    whole = replace(gather(sandwich.rows.map(partial(_needed, with_groups=bool(crossing)))), clusters=codes)

    def units(batch: tuple[Array, int]) -> Units:
        terms, size = sandwich.loss.terms(sandwich.coef, whole.take(batch[0])), batch[1]
        if crossing:
            terms = restored_clusters(terms, size, problem.per_level_weight, crossing)
        return leave_out.clusters(terms, size)

    if not family.per_class:
        return MemoryRows(_batches(codes, BATCH_ROWS)).map(units)
    # The terms of several classes are far larger than the rows, so they are made anew in each pass.
    batches = MemoryRows(_batches(codes, CELLS // (len(sandwich.coef) * len(family.classes))))
    return Streamed(batches, lambda batch: [batch]).map(units)


def _needed(chunk: Chunk, with_groups: bool) -> Chunk:
    return replace(chunk, clusters=None, leverage=None, levels=(), groups=chunk.groups if with_groups else None)


def _batches(codes: Array, rows: int) -> list[tuple[Array, int]]:
    """The positions of about so many `rows` at a time, cluster by cluster, with the size of their clusters."""
    sizes, n = np.bincount(codes), len(codes)
    ranks = np.empty(len(sizes), np.int64)
    ranks[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    order = np.sort(ranks[codes] * n + np.arange(n)) % n  # several times as fast as argsort
    start, batches = 0, []
    for size, count in zip(*np.unique(sizes[sizes > 0], return_counts=True), strict=True):
        positions, step = order[start : start + size * count], size * max(rows // size, 1)
        batches += [(positions[first : first + step], int(size)) for first in range(0, len(positions), step)]
        start += len(positions)
    return batches
