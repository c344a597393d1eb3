"""A regression whose coefficients are the slopes and then all the absorbed effects."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from robustlm.errors import DataError, counted, listing
from robustlm.families.base import Family
from robustlm.families.links import LOG
from robustlm.families.residuals import Curvature, residuals_at
from robustlm.numerics import linalg
from robustlm.numerics.basis import ChangeOfBasis, gram_of, independent_columns
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, Rows, add, collect, filled, times
from robustlm.problems.absorbed.equations import Equations
from robustlm.problems.absorbed.factors import Factors, row_effects
from robustlm.problems.absorbed.within import ABSORBED, WithinProblem, effects_leverage, within
from robustlm.problems.plain import Problem, Sample, checked_rows, column_moments

EXACT = 1e-9  # the tolerance of a solution that no later step refines
SWEEPS = 3  # over the factors, for a start under the log link


@dataclass(frozen=True)
class AbsorbedProblem(Problem):
    """The dense columns are the design's, less their regression on the effects. `gram` and `root` are theirs alone."""

    equations: Equations
    loadings: Array  # (levels, the design's columns): that regression

    def on(self, sample: Sample) -> AbsorbedProblem:
        return prepare_absorbed(sample, self.delta, self.seed)

    @property
    def slopes(self) -> int:
        return len(self.gram)

    @property
    def width(self) -> int:
        return self.slopes + self.equations.factors.levels

    @cached_property
    def lengths(self) -> Array:
        return np.sqrt(np.concatenate([self.gram.diagonal(), self.equations.totals]) / self.n)

    @property
    def separable(self) -> Array:
        """An effect may be infinite without harm, so the steps for absorbed effects have a check of their own."""
        return np.zeros(self.width, bool)

    def whiten(self, coef: Array) -> Array:
        """The slopes' columns can be nearly collinear, and their separate lengths would then overstate a step."""
        return np.append(self.root @ coef[: self.slopes] / np.sqrt(self.n), (coef * self.lengths)[self.slopes :])

    def to_design(self, coef: Array) -> Array:
        return self.basis.to_design(coef[: self.slopes])

    def from_design(self, params: Array) -> Array:
        """Here `params` are the slopes and then the effects that go with them."""
        slopes, effects = np.split(params, [self.basis.width])
        return np.append(self.basis.from_design(slopes), effects + self.loadings @ slopes)

    def effects(self, coef: Array) -> Array:
        """The effects that go with the design's own columns, and not with the demeaned ones."""
        return coef[self.slopes :] - self.loadings @ self.to_design(coef)

    def regression(self, values: Rows) -> Array:
        weighted = collect(values, lambda pair: pair[1]) * self.equations.weights
        slopes = linalg.solve(self.root, self.columns_within @ weighted)
        return np.append(slopes, self.equations.solve(weighted[:, None], 1e-6))

    @cached_property
    def columns_within(self) -> Array:
        return collect(self.rows, lambda chunk: chunk.X.dense)

    @cached_property
    def leveraged(self) -> Rows:
        inverse, per_weight = linalg.invert(self.root), self.equations.inverse

        def with_leverage(chunk: Chunk) -> Chunk:
            of_slopes = Matrix(chunk.X.dense).quadratic(inverse)
            return replace(chunk, leverage=of_slopes + effects_leverage(per_weight, chunk.groups, chunk.weights))

        return self.rows.map(with_leverage)

    def swept(self, rows: Rows, coef: Array, curvature: Curvature | None) -> tuple[WithinProblem, Rows, Array]:
        """By Frisch and Waugh, the slopes are those of the columns less their regression on the effects.

        The rest of the linear predictor becomes an offset.
        """
        slopes, offsets = np.split(coef, [self.slopes])
        equations, loadings, change = self.equations, self.loadings, None
        if curvature is not None:
            residuals = residuals_at(rows, self.family, coef)
            weights = equations.weights * collect(residuals, lambda part: filled(curvature(part), len(part.mean)))
            equations = equations.reweighted(weights)
            # Under the identity link only capping changes the weights, and the columns are already nearly swept.
            change = equations.regress(self.columns_within, 1e-4 if self.family.linear else EXACT)
            loadings, offsets = loadings + self.basis.to_design(change), offsets + change @ slopes

        def ordinary(chunk: Chunk) -> Chunk:
            chunk = replace(chunk, X=Matrix(chunk.X.dense), leverage=None)
            X = chunk.X if change is None else within(chunk.X, change, chunk.groups)
            return replace(chunk, X=X, offset=add(row_effects(offsets, chunk.groups), chunk.offset))

        rows = rows.map(ordinary)
        gram = self.gram if change is None else rows.reduce(gram_of)
        shared = {field.name: getattr(self, field.name) for field in fields(Problem)}
        shared |= {"rows": rows, "gram": gram, "root": linalg.cholesky(gram), "start": slopes, "constant": None}
        problem = WithinProblem(
            **shared,
            equations=equations,
            loadings=loadings,
            effects=self.effects(coef),
            params=self.to_design(coef),
            offset_rounding=self.rounding(coef),
        )
        return problem, rows, slopes


def prepare_absorbed(sample: Sample, delta: float, seed: int) -> AbsorbedProblem:
    family, k = sample.family, len(sample.names)
    rows, overview = checked_rows(sample, k + 2)
    sums, squares = rows.reduce(column_moments)
    factors = Factors(collect(rows, lambda chunk: chunk.groups.T).T.copy(), sample.absorbed)
    equations = Equations(factors, collect(rows, lambda chunk: filled(chunk.case_weights, len(chunk.y))))
    means = sums / overview.n
    loadings, response_effects = _regressed(rows, equations, means, family)
    rows = rows.map(lambda chunk: replace(chunk, X=within(chunk.X, loadings, chunk.groups)))
    gram = rows.reduce(gram_of)
    basis = _estimable(sample, gram, squares, overview.n * means**2)
    rows = rows.map(partial(_with_indicators, kept=basis.kept, levels=factors.levels))
    gram, slopes = gram[np.ix_(basis.kept, basis.kept)], len(basis.kept)
    if overview.n <= slopes + factors.levels and overview.n <= slopes + factors.rank:
        raise DataError(
            f"There are {counted(overview.n, 'usable row')} for {counted(slopes, 'coefficient')} and "
            f"{counted(factors.rank, 'absorbed effect')}; a fit needs more rows than that. Absorb coarser factors."
        )
    root, constant = linalg.cholesky(gram), np.zeros(slopes + factors.levels)
    constant[slopes:][factors.span(0)] = 1
    if family.linear:
        start = np.append(linalg.solve(root, rows.reduce(partial(_moment, effects=response_effects))), response_effects)
    else:
        start = np.append(np.zeros(slopes), _proportional_start(rows, equations))
    ordinary = sample, rows, family, basis, overview, gram, root, start, constant, delta, seed
    return AbsorbedProblem(*ordinary, equations, loadings)


def _regressed(rows: Rows, equations: Equations, means: Array, family: Family) -> tuple[Array, Array]:
    """The effects of each column and, under squared loss, of the response. Centring first saves their digits."""

    def centred(chunk: Chunk) -> Array:
        columns = chunk.X.to_dense() - means[:, None]
        return np.vstack([columns, chunk.y_less_offset]) if family.linear else columns

    effects = equations.regress(collect(rows, centred), EXACT)
    loadings = effects[:, : len(means)].copy()
    loadings[equations.factors.span(0)] += means
    return loadings, effects[:, -1].copy()


def _estimable(sample: Sample, gram: Array, squares: Array, of_means: Array) -> ChangeOfBasis:
    floors = ABSORBED * np.sqrt(np.maximum(squares - of_means, 1e-14 * squares))
    kept, null = independent_columns(gram, floors)
    if not len(kept):
        raise DataError(
            f"The absorbed effects explain all of {listing(sample.names)}, so there is nothing left to fit. "
            "Add a term that varies within their groups, or absorb fewer factors."
        )
    return ChangeOfBasis(len(gram), kept, np.eye(len(gram))[:, kept], null)


def _with_indicators(chunk: Chunk, kept: Array, levels: int) -> Chunk:
    dense, k = chunk.X.dense if len(kept) == chunk.X.width else chunk.X.dense[kept], len(kept)
    return replace(chunk, X=Matrix(dense, k + levels, np.arange(k), chunk.groups + k, np.ones(chunk.groups.shape)))


def _moment(chunk: Chunk, effects: Array) -> Array:
    return np.dot(chunk.X.dense, times(chunk.y_less_offset - row_effects(effects, chunk.groups), chunk.case_weights))


def _exposure(chunk: Chunk) -> Array:
    return np.ones(len(chunk.y)) if chunk.offset is None else LOG.inverse(chunk.offset)


def _proportional_start(rows: Rows, equations: Equations) -> Array:
    """Scale each factor in turn so that its levels' totals are met. Newton's steps overshoot from further off."""
    factors, effects = equations.factors, np.zeros(equations.factors.levels)
    observed = factors.sums(equations.weights * collect(rows, lambda chunk: chunk.y))
    fitted = equations.weights * collect(rows, _exposure)
    for factor in [*range(len(factors.sizes))] * SWEEPS:
        span, codes = factors.span(factor), factors.codes[factor]
        totals = np.bincount(codes, fitted, factors.sizes[factor])
        ratio = np.divide(observed[span], totals, out=np.full(len(totals), 1e-3), where=observed[span] > 0)
        effects[span] += np.log(ratio)
        fitted *= ratio[codes]
    return effects
