"""A regression with a ridge or a lasso, on centred columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from robustlm.numerics import linalg
from robustlm.numerics.basis import ChangeOfBasis, drop_aliased, gram_of, standardise
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Rows
from robustlm.problems.cells import Recoding
from robustlm.problems.penalty import Penalty, Strength
from robustlm.problems.plain import (
    Problem,
    Sample,
    check_width,
    checked_rows,
    column_moments,
    constant_start,
    with_leverage,
)

WIDE = 300  # past this many columns, a penalised fit does without the full XᵀWX
LIGHT = 1e-3  # the ridge in `root`, since a penalty lets the columns be collinear


def any_strength(*strengths: Strength) -> bool:
    return any(any(each.values()) if isinstance(each, Mapping) else each for each in strengths)


@dataclass(frozen=True)
class PenalisedProblem(Problem):
    spread: Array  # the columns' standard deviations; 0 for the intercept, and one for all of a named factor's levels
    named: Mapping[str, Array]  # the columns of each term that has a strength of its own
    free: Array  # the columns that no strength reaches
    others_free: bool  # whether every column outside the named terms is free
    penalty: Penalty = field(kw_only=True)

    def on(self, sample: Sample) -> PenalisedProblem:
        return prepare_penalised(sample, self.delta, self.seed, list(self.named), self.others_free)

    @property
    def leveraged(self) -> Rows:
        """The rows carry their leverage from the start, so that every strength shares it."""
        return self.rows

    @property
    def typical_information(self) -> float:
        """The information in a row at the mean response, which is the unit in which a ridge is measured."""
        family = self.family
        information = None if family.bounded else family.information(np.asarray(self.overview.y_sum / self.n))
        return 1.0 if information is None else float(information)

    @property
    def separable(self) -> Array:
        """A penalty keeps its own columns finite. The intercept alone is finite too, since the response varies."""
        return np.tile(np.isin(np.arange(self.width), self.free) & self.others_free, self.family.outputs)

    def at(self, ridge: Strength, lasso: Strength) -> Self:
        """The problem with these strengths on the standardised coefficients."""
        ridges, lassos = self._per_column(ridge) * self.spread**2, self._per_column(lasso) * self.spread
        outputs = self.family.outputs
        penalty = replace(self.penalty, ridge=np.tile(ridges, outputs), lasso=np.tile(lassos, outputs))
        if outputs > 1:
            # A shift common to all classes changes nothing, so this only pins the first one's free coefficients at 0.
            penalty.ridge[: self.width] += self.lengths**2 * (ridges + lassos == 0)
        return replace(self, penalty=penalty)

    def _per_column(self, strength: Strength) -> Array:
        strengths = np.zeros(self.width)
        if isinstance(strength, Mapping):
            for name, value in strength.items():
                strengths[self.named.get(name, [])] = value
        else:
            strengths[:] = strength
        strengths[self.free] = 0
        return strengths


@dataclass(frozen=True)
class WideProblem(PenalisedProblem):
    """A problem too wide for XᵀWX. Its `gram` is a diagonal that stands in for that, to measure steps and leverage."""

    has_gram = False

    def whiten(self, coef: Array) -> Array:
        return (self.family.shape(coef) * self.lengths).ravel()

    def regression(self, values: Rows) -> None:
        return None


def prepare_penalised(
    sample: Sample, delta: float, seed: int, names: Sequence[str] = (), others_free: bool = False
) -> PenalisedProblem:
    """The strengths are 0 until `at` sets them. `names` are the terms that get their own."""
    rows, overview = checked_rows(sample, 2)
    n, family = overview.n, sample.family.under_penalty()
    recoding = Recoding.of(sample, sample.terms.named(names) if sample.terms else [])
    recoded = recoding.recoded(replace(sample, rows=rows))
    rows, inner, spread = _standardised(recoded, recoding, n, others_free)
    basis = recoding.then(inner)
    check_width(sample, basis)
    named = dict(zip(names, map(inner.positions, recoding.members), strict=True))
    free = inner.positions(recoding.unnamed) if others_free else np.flatnonzero(spread == 0)
    kind = PenalisedProblem if len(spread) <= min(WIDE, n / 2) else WideProblem
    if kind is WideProblem:
        squares = n * np.where(spread > 0, spread, 1.0) ** 2
        gram, root = np.diag(squares), np.diag(np.sqrt(squares))
        rows = rows.map(lambda chunk: replace(chunk, leverage=chunk.X.squared().dot(1 / squares)))
    else:
        gram = rows.reduce(gram_of)
        light = LIGHT * n * spread**2
        light[free] = 0  # or the leverage would depend on how the free terms are coded
        root = linalg.cholesky(gram + np.diag(light))
        rows = with_leverage(rows, linalg.invert_root(root))
    level = np.zeros(len(spread)) if recoded.constant is None else recoded.constant[inner.kept] * (spread == 0)
    start, constant = constant_start(family, overview, level), level if level.any() else None
    shared = (sample, rows, family, basis, overview, gram, root, start, constant, delta, seed)
    penalty = Penalty(0 * start, 0 * start, np.isin(np.arange(len(start)), inner.positions(recoding.longest_run)))
    return kind(*shared, spread, named, free, others_free, penalty=penalty)


def _standardised(sample: Sample, recoding: Recoding, n: float, others_free: bool) -> tuple[Rows, ChangeOfBasis, Array]:
    """Centre a recoded sample's dense columns, drop those that no penalty would tell apart, and give their spread."""
    sums, squares = sample.rows.reduce(column_moments)
    rows, basis, spread = standardise(sample.rows, sums / n, sample.dense_at, sample.constant, n, recoding.first_cell)
    for cells in recoding.members:
        if cells.size and cells[0] >= recoding.first_cell:  # one scale, so that a small level is shrunk the most
            spread[cells] = np.sqrt(squares[cells].mean() / n) or 1.0
    if others_free and (free := basis.positions(recoding.unnamed)).size:
        rows, basis = drop_aliased(rows, basis, free, sample.dense_at)
    return rows, basis, spread[basis.kept]
