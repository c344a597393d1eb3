"""Making fitted totals equal observed ones: the actuary's cap and load.

The method's slopes stay. Each group's η then moves by the constant that solves Σ w (y − μ) = 0 there, which is a
plain fit under the link's canonical family, with the method's η as an offset.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.errors import DataError, OptionError, listing
from robustlm.families import CANONICAL
from robustlm.families.base import Canonical, Family
from robustlm.families.links import IDENTITY
from robustlm.families.residuals import Residuals, Share, evaluate
from robustlm.fitting.options import Options
from robustlm.inference.rule import Rule
from robustlm.methods import LeastSquares, Method
from robustlm.methods.base import DefaultFit
from robustlm.methods.catoni import default_on
from robustlm.methods.default.measure import delta_rule
from robustlm.numerics import linalg
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, level_sums, times
from robustlm.problems.plain import Problem, Sample, prepare
from robustlm.problems.solver import Estimate, plain_fit
from robustlm.problems.terms import Grouping


class _Stage(NamedTuple):
    problem: Problem
    estimate: Estimate


@dataclass(frozen=True, kw_only=True)
class Balanced(Estimate):
    slopes: _Stage
    levels: _Stage


class Balance:
    """The groups whose totals are balanced. Their indicators Z are the constant and all but the reference levels."""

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
        parts = [Matrix(chunk.X.dot(self.dense.T))]
        for each in self.factors:
            levels = Matrix.indicators(chunk.levels[each.factor or 0], len(each.levels))
            parts.append(levels.columns(np.arange(1, levels.width)))
        return Matrix.side_by_side(parts)

    def without_loadings(self, problem: Problem) -> Problem:
        """The user's own model. The added columns are emptied, so that the others keep their places."""
        if not self.loadings:
            return problem
        kept = np.ones(len(problem.sample.names))
        kept[self.loadings] = 0
        return problem.on(replace(problem.sample, rows=problem.sample.rows.map(partial(_emptied, kept))))

    def estimate(self, problem: Problem, whole: Estimate, options: Options) -> Estimate:
        """Balance a fit. `whole` is the method's fit of all the problem's columns, and says which rows are capped."""
        own = self.without_loadings(problem).at(options.ridge, options.lasso)
        fitted = options.method.fit(own, default_on(own)) if self.loadings else whole
        params = own.to_design(fitted.coef)
        groups = self._groups(problem, params)
        loaded = plain_fit(groups)
        return Balanced(
            problem.from_design(params + self.directions @ groups.to_design(loaded.coef)),
            fitted.converged,
            fitted.n_iter,
            share=partial(_share_at, whole.share, problem.family, whole.coef),
            rows=whole.rows,
            blocks=fitted.blocks,
            path=fitted.path,
            remarks=fitted.remarks,
            slopes=_Stage(own, fitted),
            levels=_Stage(groups, loaded),
        )

    def _groups(self, problem: Problem, params: Array) -> Problem:
        """The regression on Z, with the method's η as its offset."""
        sample, family, (q, k) = problem.sample, problem.sample.family, (self.directions.shape[1], self.dense.shape[1])
        rows = sample.rows.map(
            lambda chunk: replace(chunk, X=self.indicators(chunk), offset=family.predictor(chunk, params))
        )
        names, constant = ["balance="] * q, np.eye(1, q)[0]
        groups = Sample(rows, CANONICAL[family.link], names, sample.response, np.arange(k), constant, sample.groupings)
        return prepare(replace(groups, rows_of_trials=sample.rows_of_trials), problem.delta, problem.seed)

    def rule(self, problem: Problem, estimate: Estimate, method: Method, default: DefaultFit) -> Rule:
        """The coefficients move by P δβ + M δγ, where β is the method's own fit and γ the loadings with β held still.

        M turns loadings into coefficients, and P is what balancing leaves of a change in β.
        """
        assert isinstance(estimate, Balanced)
        (own, fitted), (groups, loaded) = estimate.slopes, estimate.levels
        slopes = method.rule(own, fitted, default_on(own, method) if self.loadings else default)
        if isinstance(method, LeastSquares) and isinstance(own.family, Canonical) and not self.loadings:
            return slopes  # its own equations balance it
        levels = LeastSquares().rule(groups, loaded, default) if method.baseline else _sums_rule(groups, loaded)
        # A change in the coefficients moves the groups' totals by Mᵀ G times it, and the loadings take that back.
        moved = problem.sample.rows.reduce(
            partial(_slope_gram, problem.sample.family, problem.to_design(estimate.coef))
        )
        M = groups.basis.to_working(self.directions)
        P = np.eye(len(moved)) - M @ linalg.solve(linalg.cholesky(M.T @ moved @ M), M.T @ moved)
        folded = problem.basis.to_design(problem.basis.from_design(np.eye(len(P)))).T  # aliased columns into the others
        return slopes.mapped(folded @ P) + levels.mapped(folded @ self.directions)


def _sums_rule(groups: Problem, loaded: Estimate) -> Rule:
    """A balanced total has the standard error of a plain sum, and the default's bounds for a mean."""
    robust = default_on(groups)()
    to_centre = groups.to_design(robust.coef - loaded.coef)
    return delta_rule(groups, robust).for_estimate(to_centre, delta_rule(groups, loaded).covariance)


def _slope_gram(family: Family, params: Array, chunk: Chunk) -> Array:
    """G = Σ w μ′ x xᵀ."""
    return chunk.X.gram(times(family.link.slope(evaluate(chunk, family, params).mean), chunk.case_weights))


def _emptied(kept: Array, chunk: Chunk) -> Chunk:
    X = chunk.X
    values = None if X.is_dense else X.values * kept[X.codes]
    return replace(chunk, X=Matrix(X.dense * kept[X.dense_at, None], X.width, X.dense_at, X.codes, values))


def _share_at(share: Share, family: Family, coef: Array, part: Residuals) -> Array | None:
    """The shares that the method kept, which loading an extreme response back must not change."""
    return share(evaluate(part.chunk, family, coef))


def _check_totals(sample: Sample, column: str, grouping: Grouping) -> None:
    link, factor, levels = sample.family.link, grouping.factor, grouping.levels
    if factor is None or link is IDENTITY:
        return
    sizes = sample.factor_sizes
    above, below = sample.rows.reduce(lambda chunk: level_sums(chunk, link.room(chunk.y), sizes))[factor]
    if (stuck := np.flatnonzero((above == 0) != (below == 0))).size:
        value, named = int(above[stuck[0]] > 0), listing(levels[j] for j in stuck.tolist())
        raise DataError(
            f"{sample.response!r} is {value} in every row where {column!r} is {named}, and no {link.name}-link fit "
            "can balance that. Merge the level with another, or balance on a coarser column."
        )
