"""A regression made ready for any method: rows in working coordinates, a family and a penalty."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robustlm.core import linalg
from robustlm.core.basis import Basis, condition, gram_of, standardise
from robustlm.core.family import Family
from robustlm.core.iteration import LONGEST_LINK_STEP, Iteration
from robustlm.core.links import LOG
from robustlm.core.matrix import Array
from robustlm.core.penalty import Penalty
from robustlm.core.rows import Chunk, Rows, times, total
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
    precision: Array | None = None  # each column's relative rounding error, if any is stored coarsely
    factors: Sequence[tuple[str, Sequence[Hashable]]] = ()  # the label and levels behind each of `Chunk.levels`
    read: Callable[[object], Chunk] | None = None  # the complete rows of another table, which needs no response


@dataclass(slots=True)
class Census:
    """Counts and sums of the response."""

    n: float  # rows, with repeats
    mass: float
    y_sum: float
    exposure: float  # Σ exp(offset), under the log link
    tally: dict[float, float]  # how often the least value, the greatest, 0 and each class occur
    weighted: bool
    clusters: int

    @staticmethod
    def of(chunk: Chunk, family: Family) -> Census:
        y, counts, mass = chunk.y, chunk.counts, chunk.mass
        values = {float(y.min()), float(y.max()), 0.0, *range(len(family.classes))}
        tally: dict[float, Any] = {
            value: np.count_nonzero(y == value) if counts is None else counts @ (y == value) for value in values
        }
        n = len(y) if counts is None else counts.sum()
        mass_sum = n if chunk.weights is None else mass.sum()
        exposed = chunk.offset is not None and family.link is LOG
        exposure = total(family.mean(chunk.offset), mass) if exposed else mass_sum
        clusters = 0 if chunk.clusters is None else int(chunk.clusters.max()) + 1
        return Census(n, mass_sum, total(y, mass), exposure, tally, chunk.weights is not None, clusters)

    def __add__(self, other: Census) -> Census:
        tally = Counter(self.tally)
        tally.update(other.tally)
        sums = (getattr(self, name) + getattr(other, name) for name in ("n", "mass", "y_sum", "exposure"))
        return Census(*sums, dict(tally), self.weighted, max(self.clusters, other.clusters))  # type: ignore[call-arg]

    @property
    def range(self) -> tuple[float, float]:
        seen = [value for value, count in self.tally.items() if count]
        return min(seen), max(seen)

    def atom(self, classes: int) -> tuple[float, float]:
        """The most frequent of 0, the least value, the greatest and the classes, with its count."""
        atom = max((0.0, *self.range, *range(classes)), key=self.tally.__getitem__)
        return atom, self.tally[atom]


@dataclass(frozen=True)
class Problem:
    """What a method needs. Coefficients are flat, class by class, in working coordinates."""

    sample: Sample
    rows: Rows
    family: Family
    basis: Basis
    census: Census
    gram: Any  # XᵀWX; None for a wide penalised design
    start: Array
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


def prepare(sample: Sample, delta: float, seed: int, penalised: bool = False) -> Problem:
    """Survey the rows in one pass and choose working coordinates."""
    family = sample.family
    census, gram, moment = sample.rows.reduce(partial(_survey, family=family, penalised=penalised))
    _check(sample, census, gram, penalised)
    rows, spread = sample.rows, None
    if census.weighted:
        rows, gram, moment, census = _with_unit_weights(rows, gram, moment, census)
    if penalised:
        rows, basis, spread = standardise(rows, moment / census.n, sample.dense_at, sample.constant, census.n)
        gram = rows.reduce(gram_of) if len(spread) <= min(WIDE, census.n / 2) else None
        family = family.under_penalty()
    else:
        rows, gram, basis = condition(rows, gram, sample.dense_at, sample.constant)
    if not len(basis.kept):
        raise DataError(f"Every column ({listing(sample.names)}) is 0 in all rows, so there is nothing to fit.")
    # Class models start at 0, the others at least squares or, where that is out of reach, the best constant.
    start = np.zeros(len(basis.kept) * family.outputs)
    problem = Problem(sample, rows, family, basis, census, gram, start, delta, seed, spread)
    if family.classes:
        return problem
    if spread is not None:
        start[spread == 0] = census.n / moment[basis.kept][spread == 0]
    else:
        moment = moment if basis.transform is None else rows.reduce(partial(_moment, of_response=family.linear))
        start[:] = linalg.solve(problem.root, moment)
    if penalised or not family.linear:
        start *= family.start(census.y_sum / census.exposure)
    return problem


def _survey(chunk: Chunk, family: Family, penalised: bool) -> tuple[Census, Array | None, Array]:
    with np.errstate(over="ignore", invalid="ignore"):  # `_check` reports overflow
        gram = None if penalised else gram_of(chunk)
        return Census.of(chunk, family), gram, _moment(chunk, family.linear and not penalised)


def _moment(chunk: Chunk, of_response: bool) -> Array:
    """XᵀW times the response less its offset, or times ones."""
    target = np.ones(len(chunk.y)) if not of_response else chunk.y if chunk.offset is None else chunk.y - chunk.offset
    return chunk.X.tdot(times(target, chunk.mass))


def _with_unit_weights(rows: Rows, gram: Any, moment: Array, census: Census) -> tuple[Rows, Any, Array, Census]:
    """Scale the sampling weights to average 1, so that their own scale cannot matter."""
    unit = census.n / census.mass
    rows = rows.map(lambda chunk: replace(chunk, weights=chunk.weights * unit))
    census = replace(census, mass=census.n, y_sum=census.y_sum * unit, exposure=census.exposure * unit)
    return rows, None if gram is None else gram * unit, moment * unit, census


def _with_diagonal_leverage(chunk: Chunk, scales: Array) -> Chunk:
    X = chunk.X
    leverage = scales[X.dense_at] @ X.dense**2
    if not X.is_dense:
        leverage += (scales[X.codes] * X.values**2).sum(axis=1)
    return replace(chunk, leverage=leverage)


def _check(sample: Sample, census: Census, gram: Array | None, penalised: bool) -> None:
    least, greatest = census.range
    family, d = sample.family, len(sample.names)
    if census.n <= (1 if penalised else d):
        raise DataError(
            f"There {'is' if census.n == 1 else 'are'} {counted(census.n, 'usable row')} for "
            f"{counted(d, 'coefficient')}; a fit needs more rows than coefficients. "
            "Add rows, drop terms, or set ridge= or lasso=."
        )
    extreme = [sample.response] if max(-least, greatest) > 1e100 or 0 < max(-least, greatest) < 1e-100 else []
    if gram is not None and not 1e-200 < gram.diagonal().min() <= gram.diagonal().max() < 1e200:
        extreme += [
            name for name, size in zip(sample.names, gram.diagonal(), strict=True) if size and not 1e-200 < size < 1e200
        ]
    if extreme:
        raise DataError(f"The values of {listing(extreme)} are beyond 1e±100, where sums overflow. Rescale them.")
    if not family.linear and least == greatest and (greatest == 0 or (family.classes and greatest >= 1)):
        raise FitError(
            f"The response {sample.response!r} has the same value in every row, so the {family.name} family "
            "has no finite estimate. Check the response and any filter on the rows."
        )
