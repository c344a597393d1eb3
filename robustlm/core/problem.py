"""A regression made ready for any method: rows in working coordinates, a family and a penalty."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from robustlm.core import linalg
from robustlm.core.basis import Basis, condition, gram_of, standardise
from robustlm.core.census import Census, Columns
from robustlm.core.family import Family
from robustlm.core.iteration import LONGEST_LINK_STEP, Iteration
from robustlm.core.matrix import Array
from robustlm.core.penalty import Penalty
from robustlm.core.rows import Chunk, Rows, filled, times
from robustlm.errors import DataError, FitError, counted, listing

NOISE = 100  # rounding errors
WIDE = 300  # past this many columns, a penalised fit does without the full XᵀX


@dataclass(frozen=True)
class Sample:
    """The rows of a regression, with what is known of their columns."""

    rows: Rows
    family: Family
    names: list[str]
    response: str
    dense_at: Array
    constant: Array | None  # coefficients that give 1 on every row, if there are any
    groupings: Mapping[str, Sequence[Array]] = field(default_factory=dict)  # codes behind cluster= and serial=
    factors: Sequence[tuple[str, Sequence[Hashable]]] = ()  # the label and levels behind each of `Chunk.levels`
    read: Callable[[object], Chunk] | None = None  # the complete rows of another table, which needs no response


@dataclass(frozen=True)
class Problem:
    """What a method needs. Coefficients are flat, class by class, in working coordinates."""

    sample: Sample
    rows: Rows
    family: Family
    basis: Basis
    census: Census
    columns: Columns
    gram: Any  # XᵀWX; None for a wide penalised design
    start: Array
    constant: Any  # the coefficients that give 1 on every row, or None if none do
    delta: float
    seed: int
    spread: Any = None  # the columns' standard deviations, if there is a penalty
    penalty: Penalty | None = None

    @property
    def n(self) -> float:
        return self.census.n

    @property
    def width(self) -> int:
        return len(self.basis.kept)

    @cached_property
    def lengths(self) -> Array:
        """Each working column's root mean square."""
        if self.gram is None:
            return np.where(self.spread > 0, self.spread, 1.0)
        return np.sqrt(self.gram.diagonal() / self.n)

    @cached_property
    def root(self) -> Array:
        """The Cholesky factor of XᵀWX, with a light ridge if a penalty lets the columns be collinear."""
        if self.spread is None:
            return linalg.cholesky(self.gram)
        return linalg.cholesky(self.gram + np.diag(1e-3 * self.n * self.spread**2))

    @property
    def typical_information(self) -> float:
        """Of a row at the mean response, by which a ridge is to be measured."""
        family = self.family
        information = None if family.bounded else family.information(np.asarray(self.census.y_sum / self.n))
        return 1.0 if information is None else float(information)

    def whiten(self, coef: Array) -> Array:
        """Coordinates whose length is the root mean square of the linear predictor."""
        coef = self.family.shape(coef)
        return (coef * self.lengths if self.gram is None else np.dot(coef, self._whitening)).ravel()

    @cached_property
    def _whitening(self) -> Array:
        return self.root.T / math.sqrt(self.n)

    def iteration(self, start: Array, accelerate: bool) -> Iteration:
        return Iteration(start, self.whiten, accelerate, math.inf if self.family.linear else LONGEST_LINK_STEP)

    def rounding(self, coef: Array) -> float:
        """The size of the rounding error in the linear predictor."""
        return 4 * linalg.ROUNDING * sum(np.dot(np.abs(coef).reshape(-1, self.width), self.lengths).tolist())

    def noise(self, coef: Array) -> float:
        """A residual below this may be nothing but rounding."""
        return NOISE * self.rounding(coef)

    @cached_property
    def leveraged(self) -> Rows:
        """The rows with their leverage; a wide design takes it from the diagonal of XᵀWX."""
        if self.gram is None:
            return self.rows.map(partial(_with_diagonal_leverage, scales=1 / (self.n * self.lengths**2)))
        inverse = linalg.invert(self.root)
        return self.rows.map(lambda chunk: replace(chunk, leverage=chunk.X.quadratic(inverse)))

    def penalised(self, ridge: float, lasso: float, start: Array | None = None) -> Problem:
        """This problem with a penalty on its standardised coefficients."""
        spread = np.tile(self.spread, self.family.outputs)
        penalty = Penalty(ridge * spread**2, lasso * spread)
        if self.family.outputs > 1:
            # A shift common to all classes' intercepts changes nothing, so this only pins the first at 0.
            penalty.ridge[: self.width] += self.lengths**2 * (self.spread == 0)
        problem = replace(self, penalty=penalty, start=self.start if start is None else start)
        problem.__dict__.update({name: self.__dict__[name] for name in ("leveraged", "root") if name in self.__dict__})
        return problem

    def to_design(self, coef: Array) -> Array:
        """Working coefficients as those of the design, with 0 for aliased columns."""
        return self.family.reported(self.basis.to_design(self.family.shape(coef))).ravel()


class _Survey(NamedTuple):
    census: Census
    gram: Any  # XᵀWX, or under a penalty only its diagonal
    sums: Array  # XᵀW1
    moment: Array | None  # XᵀWy, where least squares is the start


def prepare(sample: Sample, delta: float, seed: int, penalised: bool = False) -> Problem:
    """Survey the rows in one pass and choose working coordinates."""
    family, rows, spread = sample.family, sample.rows, None
    survey = partial(_survey, family=family, constant=sample.constant, penalised=penalised)
    census, gram, sums, moment = rows.reduce(survey)
    if census.weighted:  # scaled to average 1, so that their own scale cannot matter
        census = census.with_unit_weights() if 1e-50 < census.mass / census.n < 1e50 else census
        weight = census.mass / census.n * census.mean_weight
        rows = rows.map(lambda chunk: replace(chunk, weights=chunk.weights / weight))
        if census.mass == census.n:
            gram, sums, moment = gram / weight, sums / weight, None if moment is None else moment / weight
        else:  # the sums may have left the range of floats
            census, gram, sums, moment = rows.reduce(survey)
            census.mean_weight = weight
    _check(sample, census, penalised)
    means, squares = sums / census.n, (gram if penalised else gram.diagonal()) / census.n
    at = sample.dense_at
    columns = Columns(census.least[:-1], census.greatest[:-1], means[at], squares[at] - means[at] ** 2)
    if penalised:
        rows, basis, spread = standardise(rows, means, at, sample.constant, census.n)
        gram = rows.reduce(gram_of) if len(spread) <= min(WIDE, census.n / 2) else None
        family = family.under_penalty()
    else:
        rows, gram, basis = condition(rows, gram, at, sample.constant)
    if not len(basis.kept):
        raise DataError(f"Every column ({listing(sample.names)}) is 0 in all rows, so there is nothing to fit.")
    problem = Problem(sample, rows, family, basis, census, columns, gram, means, None, delta, seed, spread)
    if spread is not None:
        level = np.divide(1, means[basis.kept], out=np.zeros(len(spread)), where=spread == 0)
    else:
        if basis.transform is not None:
            sums, moment = rows.reduce(lambda chunk: (_sums(chunk), _moment(chunk) if family.linear else None))
        level = sample.constant if sample.constant is not None and basis.transform is None else None
        level = linalg.solve(problem.root, sums) if level is None else level
    # The start is least squares or, where that is out of reach, as near as can be to the family's constant.
    start = (
        level * family.start(census.y_sum / census.exposure) if moment is None else linalg.solve(problem.root, moment)
    )
    constant = level if sample.constant is not None and level.any() else None
    vars(problem).update(start=np.tile(start, family.outputs), constant=constant)
    return problem


def _survey(chunk: Chunk, family: Family, constant: Array | None, penalised: bool) -> _Survey:
    with np.errstate(over="ignore", invalid="ignore"):  # `_check` reports overflow
        gram = chunk.X.squares(chunk.mass) if penalised else gram_of(chunk)
        sums = _sums(chunk) if penalised or constant is None else np.dot(gram, constant)
        return _Survey(
            Census.of(chunk, family), gram, sums, _moment(chunk) if family.linear and not penalised else None
        )


def _sums(chunk: Chunk) -> Array:
    return chunk.X.tdot(filled(chunk.mass, len(chunk.y)))


def _moment(chunk: Chunk) -> Array:
    return chunk.X.tdot(times(chunk.y if chunk.offset is None else chunk.y - chunk.offset, chunk.mass))


def _with_diagonal_leverage(chunk: Chunk, scales: Array) -> Chunk:
    X = chunk.X
    leverage = scales[X.dense_at] @ X.dense**2
    if not X.is_dense:
        leverage += (scales[X.codes] * X.values**2).sum(axis=1)
    return replace(chunk, leverage=leverage)


def _check(sample: Sample, census: Census, penalised: bool) -> None:
    least, greatest = census.range
    family, d = sample.family, len(sample.names)
    if census.n <= (1 if penalised else d):
        raise DataError(
            f"There {'is' if census.n == 1 else 'are'} {counted(census.n, 'usable row')} for "
            f"{counted(d, 'coefficient')}; a fit needs more rows than coefficients. "
            "Add rows, drop terms, or set ridge= or lasso=."
        )
    sizes = [max(-least, greatest), *np.maximum(-census.least, census.greatest).tolist()]
    extreme = [
        sample.names[sample.dense_at[j - 1]] if j else sample.response
        for j, size in enumerate(sizes[:-1])
        if size and not 1e-100 <= size <= 1e100
    ]
    if extreme:
        raise DataError(f"The values of {listing(extreme)} are beyond 1e±100, where sums overflow. Rescale them.")
    if not family.linear and least == greatest and (greatest == 0 or (family.classes and greatest >= 1)):
        raise FitError(
            f"The response {sample.response!r} has the same value in every row, so the {family.name} family "
            "has no finite estimate. Check the response and any filter on the rows."
        )
