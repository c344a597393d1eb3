"""Making fitted totals equal observed ones: the actuary's cap and load.

The method's slopes stay. Each group's η then moves by the constant that solves Σ w (y − μ) = 0 there, which is a
plain fit under the link's canonical family, with the method's η as an offset.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from robustlm.core.family import Family
from robustlm.core.links import IDENTITY, LOG, LOGIT
from robustlm.core.matrix import Array, Matrix
from robustlm.core.penalised import PenalisedProblem
from robustlm.core.problem import Problem, Sample, prepare
from robustlm.core.residuals import Residuals, Share, evaluate
from robustlm.core.rows import Chunk, filled, times
from robustlm.core.solver import Estimate, plain_fit
from robustlm.core.terms import Grouping
from robustlm.errors import DataError, OptionError, listing
from robustlm.families import FAMILIES
from robustlm.fitting.options import Options
from robustlm.inference.delta import DeltaRule
from robustlm.inference.rule import Rule
from robustlm.methods import Catoni, Method
from robustlm.methods.base import DefaultFit

AnyProblem = TypeVar("AnyProblem", Problem, PenalisedProblem)
CANONICAL = {IDENTITY: FAMILIES["gaussian"], LOG: FAMILIES["poisson"], LOGIT: FAMILIES["binomial"]}


class Balance:
    """The groups of one sample. Their indicators Z are the constant and every level but each factor's first."""

    def __init__(self, sample: Sample, options: Options) -> None:
        if sample.constant is None:
            raise OptionError("balance= moves the model's constant, and this one has none. Give it an intercept.")
        self.groupings: list[Grouping] = []
        for column in options.balanced_by:
            assert sample.terms is not None
            self.groupings.append(sample.terms.grouping(column))
            _check_totals(sample, column, self.groupings[-1])
        self.factors = [each for each in self.groupings if each.factor is not None]
        slopes = [each.indicators for each in self.groupings if each.factor is None]
        self.dense = np.column_stack([sample.constant, *slopes])
        self.directions = np.hstack([self.dense, *(each.indicators[:, 1:] for each in self.factors)])  # X · these = Z
        self.loadings = [column for each in self.groupings for column in each.loadings]

    def indicators(self, chunk: Chunk) -> Matrix:
        """Z, from a chunk of the design."""
        dense = np.ascontiguousarray(chunk.X.dot(self.dense.T))
        if not self.factors:
            return Matrix(dense)
        levels = np.column_stack([chunk.levels[each.factor or 0] for each in self.factors])
        firsts = np.cumsum([len(dense), *(len(each.levels) - 1 for each in self.factors[:-1])])
        codes = (firsts + levels - 1).astype(np.int32) * (levels > 0)
        return Matrix(dense, self.directions.shape[1], np.arange(len(dense)), codes, 1.0 * (levels > 0))

    def without_loadings(self, problem: AnyProblem) -> AnyProblem:
        """The user's own model. The added columns are emptied, so that the others keep their places."""
        if not self.loadings:
            return problem
        kept = np.ones(len(problem.sample.names))
        kept[self.loadings] = 0
        return problem.on(replace(problem.sample, rows=problem.sample.rows.map(partial(_emptied, kept))))

    def estimate(self, problem: Problem, whole: Estimate, options: Options) -> Estimate:
        """`whole` is the method's fit of all the problem's columns, and says which rows are trimmed."""
        own, fitted = self.without_loadings(problem), whole
        if own is not problem:
            own = own.at(options.ridge, options.lasso) if isinstance(own, PenalisedProblem) else own
            fitted = options.method.fit(own, cache(partial(Catoni().fit, own)))
        params = own.to_design(fitted.coef)
        coef = problem.basis.from_design(params + self.shift(problem, params))
        share = partial(_share_at, whole.share, problem.family, whole.coef)
        return replace(whole, coef=coef, share=share, converged=fitted.converged, n_iter=fitted.n_iter)

    def shift(self, problem: Problem, params: Array) -> Array:
        """The change in the design's coefficients that balances them."""
        sample, (q, k) = problem.sample, (self.directions.shape[1], self.dense.shape[1])
        family = sample.family
        rows = sample.rows.map(
            lambda chunk: replace(chunk, X=self.indicators(chunk), offset=family.predictor(chunk, params))
        )
        groups = Sample(rows, CANONICAL[family.link], ["balance="] * q, sample.response, np.arange(k), np.eye(1, q)[0])
        loading = prepare(groups, problem.delta, problem.seed)
        return self.directions @ loading.to_design(plain_fit(loading).coef)

    def rule(self, problem: Problem, estimate: Estimate, method: Method, default: DefaultFit) -> Rule:
        """A balanced fit claims the mean, whatever its method aims at."""
        return (
            method.rule(problem, estimate, default) if method.aim == "mean" else DeltaRule(problem, estimate, default())
        )


def _emptied(kept: Array, chunk: Chunk) -> Chunk:
    X = chunk.X
    values = None if X.is_dense else X.values * kept[X.codes]
    return replace(chunk, X=Matrix(X.dense * kept[X.dense_at, None], X.width, X.dense_at, X.codes, values))


def _share_at(share: Share, family: Family, coef: Array, part: Residuals) -> Array | None:
    """The shares that the method kept, which loading a giant back must not change."""
    return share(evaluate(part.chunk, family, coef))


def _check_totals(sample: Sample, column: str, grouping: Grouping) -> None:
    link, factor, levels = sample.family.link, grouping.factor, grouping.levels
    if factor is None or link is IDENTITY:
        return

    def room(chunk: Chunk) -> Array:
        inside: Sequence[Array] = (chunk.y > link.means[0], chunk.y < link.means[1])
        mass = filled(chunk.mass, len(chunk.y))
        return np.array([np.bincount(chunk.levels[factor], times(rows, mass), len(levels)) for rows in inside])

    above, below = sample.rows.reduce(room)
    if (stuck := np.flatnonzero((above == 0) != (below == 0))).size:
        value, named = int(above[stuck[0]] > 0), listing(levels[j] for j in stuck.tolist())
        raise DataError(
            f"{sample.response!r} is {value} in every row where {column!r} is {named}, and no {link.name}-link fit "
            "can balance that. Merge the level with another, or balance on a coarser column."
        )
