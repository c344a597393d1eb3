"""A fit with absorbed effects as an ordinary one, on which bounds and diagnostics can work.

By Frisch and Waugh, the slopes are those of the columns less their regression on the effects. The rest of the linear
predictor becomes an offset.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from robustlm.core import linalg
from robustlm.core.absorbed.equations import Equations
from robustlm.core.absorbed.factors import row_effects
from robustlm.core.absorbed.problem import ABSORBED, EXACT, AbsorbedProblem, effects_leverage, within
from robustlm.core.basis import gram_of
from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Problem
from robustlm.core.residuals import Residuals, residuals_at
from robustlm.core.rows import Chunk, add, collect, filled, times
from robustlm.core.solver import Estimate


@dataclass(frozen=True)
class WithinProblem(Problem):
    equations: Equations  # at the fit's own weights
    loadings: Array  # (levels, the design's columns)
    effects: Array  # those that go with the design's own columns
    params: Array
    offset_rounding: float

    def rounding(self, coef: Array) -> float:
        return super().rounding(coef) + self.offset_rounding

    def within(self, chunk: Chunk) -> Chunk:
        X = within(chunk, self.loadings)
        for j in np.delete(np.arange(X.width), self.basis.kept):  # what is left of an absorbed column is rounding
            X.dense[j] *= np.abs(X.dense[j]) > ABSORBED * np.abs(self.loadings[:, j]).max()
        offset = row_effects(self.effects, chunk.groups) + chunk.X.dot(self.params) - X.dot(self.params)
        return replace(chunk, X=X, offset=add(offset, chunk.offset))

    def effects_leverage(self, part: Residuals, factors: Sequence[int] | slice = slice(None)) -> Array:
        """What the effects of these factors add to each row's leverage."""
        weights = times(self.family.information(part.mean), part.chunk.weights)
        return times(effects_leverage(self.equations.inverse, part.chunk.groups[:, factors], weights), weights)


def as_ordinary(
    problem: AbsorbedProblem, estimate: Estimate, responses: Callable[[Residuals], Array]
) -> tuple[WithinProblem, Estimate]:
    """The columns are swept at the curvature that the fit has at these `responses`."""
    family, k, equations = problem.family, problem.slopes, problem.equations
    residuals = residuals_at(estimate.rows or problem.rows, family, estimate.coef)
    loadings, change = problem.loadings, None
    if not family.linear:
        curvature = collect(
            residuals, lambda part: filled(family.curvature(responses(part), part.mean), len(part.mean))
        )
        equations = equations.reweighted(equations.weights * curvature)
        change = equations.solve((problem.columns_within * equations.weights).T, EXACT).effects
        loadings = loadings + problem.basis.to_design(change)
    slopes = estimate.coef[:k]
    offsets = estimate.coef[k:] if change is None else estimate.coef[k:] + change @ slopes

    def ordinary(part: Residuals) -> Chunk:
        chunk, offset = part.chunk, row_effects(offsets, part.chunk.groups)
        X = Matrix(chunk.X.dense)
        X = X if change is None else within(replace(chunk, X=X), change)
        offset = add(offset, chunk.offset)
        return replace(chunk, X=X, offset=offset, kept=estimate.share(part), leverage=None, floor=None)

    rows = residuals.map(ordinary)
    gram = problem.gram if change is None else rows.reduce(gram_of)
    shared = {field.name: getattr(problem, field.name) for field in fields(Problem)}
    shared |= {"rows": rows, "gram": gram, "root": linalg.cholesky(gram), "start": slopes, "constant": None}
    ordinary_problem = WithinProblem(
        **shared,
        equations=equations,
        loadings=loadings,
        effects=problem.effects(estimate.coef),
        params=problem.to_design(estimate.coef),
        offset_rounding=problem.rounding(estimate.coef),
    )
    return ordinary_problem, replace(estimate, coef=slopes, share=_as_kept, rows=None)


def _as_kept(part: Residuals) -> Array | None:
    return part.chunk.kept
