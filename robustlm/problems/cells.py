"""Recoding penalised factors with a column for every level, so that none is the reference.

The terms below a factor stay free to take up what its levels share, so a penalty draws them toward their common mean.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.numerics.basis import ChangeOfBasis
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk
from robustlm.problems.plain import Sample
from robustlm.problems.terms import NamedTerm


class _Run(NamedTuple):
    """Sparse columns that split one numeric column, or the constant, among a term's cells."""

    first: int
    factors: tuple[int, ...]
    sizes: tuple[int, ...]
    values: Array  # the design's coefficients that give the column


@dataclass(frozen=True)
class Recoding:
    """The new columns are those that pass unchanged, then any margins, then the cells."""

    passing: Array  # of the design
    margins: Array  # (margins, design columns): a term's own mean, where no other term holds it, as in y ~ 0 + g
    runs: list[_Run]
    transform: Array  # (design columns, new columns)
    members: list[Array]  # each term's new columns

    @staticmethod
    def of(sample: Sample, terms: Sequence[NamedTerm]) -> Recoding:
        d, coded = len(sample.names), [(term, term.in_cells) for term in terms if term.in_cells is not None]
        passing = np.setdiff1d(np.arange(d), [column for term, _ in coded for column in term.columns])
        sums = [(term.columns, whole) for term, in_cells in coded for whole in in_cells.sum(axis=2).T]
        margins = np.array([whole for own, whole in sums if np.allclose(np.delete(whole, own), 0)]).reshape(-1, d)
        blocks, runs, members = [np.eye(d)[:, passing], margins.T], [], []
        for term in terms:
            if term.in_cells is None:
                members.append(np.searchsorted(passing, term.columns))
                continue
            first, (_, numeric, cells) = sum(block.shape[1] for block in blocks), term.in_cells.shape
            sizes = tuple(len(sample.factors[j][1]) for j in term.factors)
            runs += [
                _Run(first + k * cells, term.factors, sizes, term.in_cells[:, k].sum(axis=1)) for k in range(numeric)
            ]
            blocks.append(term.in_cells.reshape(d, -1))
            members.append(first + np.arange(numeric * cells))
        return Recoding(passing, margins, runs, np.hstack(blocks), members)

    @property
    def first_cell(self) -> int:
        return len(self.passing) + len(self.margins)

    @property
    def unnamed(self) -> Array:
        """The new columns that belong to none of the terms."""
        return np.setdiff1d(np.arange(self.first_cell), [column for own in self.members for column in own])

    @property
    def longest_run(self) -> range:
        return max((range(run.first, run.first + math.prod(run.sizes)) for run in self.runs), key=len, default=range(0))

    def recoded(self, sample: Sample) -> Sample:
        """The sample in the new columns. Its constant is among the unchanged ones, or is a margin."""
        if not self.runs:
            return sample
        passing, margins, width = self.passing, self.margins, self.transform.shape[1]
        still_dense = np.flatnonzero(np.isin(passing, sample.dense_at))
        dense_at = np.append(still_dense, np.arange(len(passing), self.first_cell))
        if (constant := sample.constant) is not None:
            is_constant = np.isclose(margins, constant).all(axis=1)
            constant = np.concatenate([constant[passing], is_constant, np.zeros(width - self.first_cell)])
        rows = sample.rows.map(partial(_recoded, passing, margins, self.runs, width, dense_at))
        return replace(sample, rows=rows, dense_at=dense_at, constant=constant)

    def then(self, inner: ChangeOfBasis) -> ChangeOfBasis:
        """The change of basis to the design from coordinates that follow these. An unused margin aliases nothing."""
        assert inner.null is not None and inner.transform is not None
        if not self.runs:
            return inner
        d, null = len(self.transform), inner.null @ self.transform.T
        kept = np.setdiff1d(np.arange(d), self.passing[~np.isin(np.arange(len(self.passing)), inner.kept)])
        return ChangeOfBasis(
            d, kept, self.transform @ scipy.sparse.csc_array(inner.transform), null[(np.abs(null) > 1e-9).any(axis=1)]
        )


def _recoded(passing: Array, margins: Array, runs: list[_Run], width: int, dense_at: Array, chunk: Chunk) -> Chunk:
    old = chunk.X.columns(passing)
    codes = [run.first + np.ravel_multi_index([chunk.levels[j] for j in run.factors], run.sizes) for run in runs]
    values = [chunk.X.dot(run.values) for run in runs]
    if not old.is_dense:
        # Each sparse entry belongs to one term in all rows, so the first row tells which belong to unchanged terms.
        unchanged = np.isin(chunk.X.codes[:1], passing).any(axis=0)
        codes, values = [*old.codes.T[unchanged], *codes], [*old.values.T[unchanged], *values]
    dense = np.vstack([old.dense, *map(chunk.X.dot, margins)])
    return replace(
        chunk, X=Matrix(dense, width, dense_at, np.column_stack(codes).astype(np.int32), np.column_stack(values))
    )
