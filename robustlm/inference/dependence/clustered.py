"""Rows in the same cluster may be dependent in any way."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, MemoryRows, Rows, Streamed, collect, gather, times
from robustlm.errors import counted
from robustlm.inference.dependence.base import Dependence, Sums, Usual, Way, by
from robustlm.inference.sandwich import CELLS, Linearisation, Sandwich
from robustlm.inference.units import Units, cluster_units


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
        return Usual("CR1", [(small_sample_factor(sandwich, self.count), as_sums(group_scores(sandwich, self.codes)))])


def small_sample_factor(sandwich: Sandwich, clusters: float) -> float:
    n = sandwich.problem.n
    return clusters / (clusters - 1) * (n - 1) / max(n - len(sandwich.root), 1)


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
    fit = sandwich.lines
    whole = replace(gather(sandwich.rows), clusters=codes, levels=(), labels=None)
    sizes = np.bincount(codes)[codes]
    order = np.argsort(sizes * (int(codes.max()) + 1) + codes)
    distinct, starts, lengths = np.unique(sizes[order], return_index=True, return_counts=True)
    cells, batches = len(fit.coef) * max(len(fit.family.classes), 1), []
    for size, start, length in zip(distinct.tolist(), starts.tolist(), lengths.tolist(), strict=True):
        step = size * max(CELLS // (size * cells), 1)
        batches += [order[first : min(first + step, start + length)] for first in range(start, start + length, step)]
    chunks: Rows = MemoryRows(batches).map(whole.take)
    chunks = Streamed(chunks, lambda chunk: [chunk]) if fit.family.per_class else chunks
    return Way(chunks.map(partial(_batch_units, fit)), int(codes.max()) + 1, sign)


def _batch_units(fit: Linearisation, batch: Chunk) -> Units:
    return cluster_units(fit(batch), fit, int(np.count_nonzero(batch.clusters == batch.clusters[0])))
