"""A fit with absorbed effects as an ordinary one, on which bounds and diagnostics can work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, add, times
from robustlm.problems.absorbed.equations import Equations
from robustlm.problems.absorbed.factors import row_effects
from robustlm.problems.plain import Problem

ABSORBED = 1e-6  # of a column's standard deviation: with less than this left, the effects have taken all of it


@dataclass(frozen=True)
class WithinProblem(Problem):
    equations: Equations  # at the fit's own weights
    loadings: Array  # (levels, the design's columns)
    effects: Array  # the effects that go with the design's own columns
    params: Array
    offset_rounding: float

    def rounding(self, coef: Array) -> float:
        return super().rounding(coef) + self.offset_rounding

    def within(self, chunk: Chunk) -> Chunk:
        X = within(chunk.X, self.loadings, chunk.groups)
        for j in np.delete(np.arange(X.width), self.basis.kept):  # what is left of an absorbed column is rounding
            X.dense[j] *= np.abs(X.dense[j]) > ABSORBED * np.abs(self.loadings[:, j]).max()
        offset = row_effects(self.effects, chunk.groups) + chunk.X.dot(self.params) - X.dot(self.params)
        return replace(chunk, X=X, offset=add(offset, chunk.offset))

    def crossing_factors(self, clusterings: Sequence[Array]) -> list[int]:
        factors = self.equations.factors
        return [f for f in range(len(factors.sizes)) if not any(factors.nested(f, codes) for codes in clusterings)]

    @property
    def per_level_weight(self) -> Array:
        return self.equations.inverse


def within(X: Matrix, loadings: Array, groups: Array) -> Matrix:
    """The design's columns, less what the effects explain of them."""
    return Matrix(np.subtract(X.to_dense(), row_effects(loadings, groups).T, order="C"))


def effects_leverage(per_weight: Array, groups: Array, weights: Array | None) -> Array:
    """The effects' leverage for each unit of a row's weight. It takes the factors to be balanced."""
    leverage = per_weight.take(groups[:, 0])
    for codes in groups.T[1:]:
        leverage += per_weight.take(codes) * (1 - times(leverage, weights))
    return leverage
