"""Rows in the same cluster may be dependent in any way."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, MemoryRows, Rows, Streamed, collect, gather, times
from robustlm.errors import counted
from robustlm.inference.absorbed import spent
from robustlm.inference.dependence.base import Dependence, Sums, Usual, Way, by
from robustlm.inference.sandwich import CELLS, Sandwich
from robustlm.inference.units import cluster_units


class Clustered(Dependence):
    label = "CR3"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.count = problem.census.clusters

    @staticmethod
    def applies(problem: Problem) -> bool:
        return problem.census.clusters > 0

    @property
    def codes(self) -> Array:
        return collect(self.problem.rows, lambda chunk: chunk.clusters)

    def describe(self, columns: list[str | None]) -> str:
        return counted(self.count, "cluster") + by(columns[0])

    def ways(self, sandwich: Sandwich) -> list[Way]:
        return [cluster_way(sandwich, self.codes)]

    def usual(self, sandwich: Sandwich) -> Usual:
        codes = self.codes
        return Usual("CR1", [(small_sample_factor(sandwich, codes), as_sums(group_scores(sandwich, codes)))])


def small_sample_factor(sandwich: Sandwich, *clusterings: Array) -> float:
    n, clusters = sandwich.problem.n, min(int(codes.max()) + 1 for codes in clusterings)
    return clusters / (clusters - 1) * (n - 1) / max(n - len(sandwich.root) - spent(sandwich.problem, *clusterings), 1)


def group_scores(sandwich: Sandwich, codes: Array) -> Array:
    """Σ score · x in each group, as (coefficients, groups)."""
    from scipy.sparse import csc_array

    fit, groups = sandwich.lines, int(codes.max()) + 1

    def sums(chunk: Chunk) -> Array:
        lines = fit(chunk)
        counts = None if lines.counts is None else lines.counts.repeat(lines.per_row)
        entries = times(lines.scores, counts), chunk.clusters.repeat(lines.per_row), np.arange(len(lines.scores) + 1)
        return lines.X.group_sums(csc_array(entries, shape=(groups, len(lines.scores))))

    whole = replace(gather(sandwich.rows), clusters=codes, levels=(), labels=None)
    return Streamed(MemoryRows([whole]), fit.pieces).reduce(sums).toarray().T


def as_sums(scores: Array) -> Rows:
    return MemoryRows([Sums(Matrix(np.ascontiguousarray(scores)), np.ones(scores.shape[1]))])


def cluster_way(sandwich: Sandwich, codes: Array, sign: float = 1.0) -> Way:
    """Units from batches of whole clusters, all of one size within a batch, so that they can be solved together."""
    fit = sandwich.lines_for(codes)
    whole = gather(sandwich.rows.map(lambda chunk: replace(chunk, clusters=None, groups=None, levels=(), labels=None)))
    sizes, n = np.bincount(codes), len(codes)
    ranks = np.empty(len(sizes), np.int64)
    ranks[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    order = np.sort(ranks[codes] * n + np.arange(n)) % n  # several times as fast as argsort
    cells, start, batches = len(fit.coef) * max(len(fit.family.classes), 1), 0, []
    for size, count in zip(*np.unique(sizes[sizes > 0], return_counts=True), strict=True):
        rows, step = order[start : start + size * count], size * max(CELLS // (size * cells), 1)
        batches += [(rows[first : first + step], int(size)) for first in range(0, len(rows), step)]
        start += len(rows)
    source: Rows = MemoryRows(batches)
    source = Streamed(source, lambda batch: [batch]) if fit.family.per_class else source
    return Way(source.map(lambda batch: cluster_units(fit(whole.take(batch[0])), fit, batch[1])), len(sizes), sign)
