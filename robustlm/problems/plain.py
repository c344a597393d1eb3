"""A regression made ready for any method: a family, and rows in working coordinates."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.errors import DataError, FitError, counted, listing
from robustlm.families.base import Family
from robustlm.families.residuals import Curvature
from robustlm.numerics import linalg, threads
from robustlm.numerics.basis import ChangeOfBasis, condition, gram_of
from robustlm.numerics.iteration import LONGEST_LINK_STEP, Iteration
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, MemoryRows, Rows, filled, times
from robustlm.problems.overview import Columns, Overview, Usual
from robustlm.problems.terms import Terms

NOISE = 100  # rounding errors
BLAS_WIDTH = 1000  # from so many columns, the work between the passes gains more from BLAS's threads than they cost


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
    absorbed: Sequence[int] = ()  # how many levels each absorbed factor has
    terms: Terms | None = None
    rows_of_trials: int | None = None  # how many there are, if they and not their single trials are the units

    def cores(self) -> AbstractContextManager[object]:
        """Keeps the cores for the passes. If a product between them woke BLAS's threads, those would spin on."""
        shared = isinstance(self.rows, MemoryRows) and self.rows.is_split() and len(self.names) < BLAS_WIDTH
        return threads.borrow_cores() if shared else nullcontext()


@dataclass(frozen=True)
class Problem:
    """What a method needs. Coefficients are flat, class by class, in working coordinates."""

    sample: Sample
    rows: Rows
    family: Family
    basis: ChangeOfBasis
    overview: Overview
    columns: Columns
    gram: Array  # XᵀWX
    root: Array  # its Cholesky factor
    start: Array
    constant: Array | None  # the coefficients that give 1 on every row, if there are any
    delta: float
    seed: int

    @property
    def census(self) -> Overview:
        return self.overview

    @property
    def n(self) -> float:
        return self.overview.n

    @property
    def width(self) -> int:
        return len(self.gram)

    def on(self, sample: Sample) -> Problem:
        """A problem of the same kind for other rows."""
        return prepare(sample, self.delta, self.seed)

    @cached_property
    def usual(self) -> Usual:
        return self.overview.usual(len(self.family.classes))

    @cached_property
    def lengths(self) -> Array:
        """Each working column's root mean square."""
        return np.sqrt(self.gram.diagonal() / self.n)

    @cached_property
    def whitener(self) -> Array:
        """Columns that XᵀWX makes orthonormal."""
        return linalg.invert_root(self.root)

    def whiten(self, coef: Array) -> Array:
        """Coordinates whose length is the root mean square of the linear predictor."""
        return np.dot(self.family.shape(coef), self.root.T).ravel() / math.sqrt(self.n)

    def iteration(self, start: Array, accelerate: bool) -> Iteration:
        return Iteration(start, self.whiten, accelerate, math.inf if self.family.linear else LONGEST_LINK_STEP)

    def rounding(self, coef: Array) -> float:
        """The size of the rounding error in the linear predictor."""
        return 4 * linalg.ROUNDING * scipy.linalg.blas.dasum((self.family.shape(coef) * self.lengths).ravel())

    def noise(self, coef: Array) -> float:
        """A residual below this may be nothing but rounding."""
        return NOISE * self.rounding(coef)

    @cached_property
    def leveraged(self) -> Rows:
        """The rows with their leverage."""
        return with_leverage(self.rows, self.whitener)

    def regression(self, values: Rows) -> Array | None:
        """The least-squares coefficients for a source of (chunk, a value for each row). None if too dear."""
        return linalg.solve(self.root, values.reduce(lambda pair: pair[0].X.tdot(times(pair[1], pair[0].case_weights))))

    def swept(self, rows: Rows, coef: Array, curvature: Curvature | None) -> tuple[Problem, Rows, Array]:
        """The problem, these rows of it and these coefficients, with any absorbed effects swept out of the columns.

        The sweep weights the rows by their `curvature`, where None stands for that of least squares.
        """
        return self, rows, coef

    def within(self, chunk: Chunk) -> Chunk:
        """Other rows of the design, swept as the problem's own were."""
        return chunk

    def crossing_factors(self, clusterings: Sequence[Array]) -> list[int]:
        """The absorbed factors that are nested in none of the clusterings."""
        return []

    @property
    def per_level_weight(self) -> Array:
        """1 over the total weight of each absorbed level."""
        return np.zeros(0)

    def to_design(self, coef: Array) -> Array:
        """Working coefficients as those of the design, with 0 for aliased columns."""
        return self.family.reported(self.basis.to_design(self.family.shape(coef))).ravel()

    def from_design(self, params: Array) -> Array:
        """The inverse of `to_design`. An aliased column's coefficient is folded into the others."""
        lines = params.reshape(-1, self.basis.width)
        lines = np.pad(lines, ((self.family.outputs - len(lines), 0), (0, 0)))  # a penalty frees the first class too
        return self.basis.from_design(lines).ravel()


def with_leverage(rows: Rows, whitener: Array) -> Rows:
    inverse = whitener @ whitener.T
    return rows.map(lambda chunk: replace(chunk, leverage=chunk.X.quadratic(inverse)))


class Moments(NamedTuple):
    """What a kind of problem wants from its first pass."""

    sums: Array  # XᵀW1
    squares: Array  # the diagonal of XᵀWX
    products: tuple[Array, ...] = ()  # any other sums in which the weights are a factor


class Survey(NamedTuple):
    rows: Rows  # with weights that average 1, so that their own scale cannot matter
    overview: Overview
    columns: Columns
    moments: Moments


def survey(sample: Sample, moments_of: Callable[[Chunk], Moments], fewest_rows: int) -> Survey:
    """One pass over the rows, and a check that they can be fitted."""
    rows, summarise = sample.rows, partial(_summarise, family=sample.family, moments_of=moments_of)
    overview, moments = rows.reduce(summarise)
    if overview.weighted:
        weight = overview.weight_sum / overview.n
        if math.isinf(weight):
            raise DataError(
                "The weights are so large that their sum overflows. Rescale them; their scale does not matter."
            )
        rows = rows.map(lambda chunk: replace(chunk, weights=chunk.weights / weight))
        if 1e-50 < weight < 1e50:
            sums, squares, products = moments
            moments = Moments(sums / weight, squares / weight, tuple(each / weight for each in products))
            overview = overview.with_unit_weights()
        else:  # the sums may have left the range of floats
            overview, moments = rows.reduce(summarise)
            overview.mean_weight = weight
    _check(sample, overview, fewest_rows)
    means, squares = moments.sums[sample.dense_at] / overview.n, moments.squares[sample.dense_at] / overview.n
    return Survey(
        rows, overview, Columns(overview.least[:-1], overview.greatest[:-1], means, squares - means**2), moments
    )


def prepare(sample: Sample, delta: float, seed: int) -> Problem:
    """Survey the rows and choose working coordinates."""
    family, constant = sample.family, sample.constant
    found = survey(sample, partial(_moments, constant=constant, linear=family.linear), len(sample.names) + 1)
    overview, (sums, _, (gram, *moment)) = found.overview, found.moments
    rows, gram, basis = condition(found.rows, gram, sample.dense_at, constant)
    check_width(sample, basis)
    root = linalg.cholesky(gram)
    if basis.transform is not None:
        sums, *moment = rows.reduce(lambda chunk: (column_sums(chunk), _moment(chunk)))
    level = linalg.solve(root, sums) if constant is None or basis.transform is not None else constant
    # The start is least squares or, where that is out of reach, as near as can be to the family's constant.
    start = linalg.solve(root, moment[0]) if family.linear else constant_start(family, overview, level)
    constant = None if constant is None else level
    return Problem(sample, rows, family, basis, overview, found.columns, gram, root, start, constant, delta, seed)


def constant_start(family: Family, overview: Overview, level: Array) -> Array:
    return np.tile(level * family.start(overview.y_sum / overview.exposure), family.outputs)


def _summarise(chunk: Chunk, family: Family, moments_of: Callable[[Chunk], Moments]) -> tuple[Overview, Moments]:
    with np.errstate(over="ignore", invalid="ignore"):  # `_check` reports overflow
        return Overview.of(chunk, family), moments_of(chunk)


def _moments(chunk: Chunk, constant: Array | None, linear: bool) -> Moments:
    gram = gram_of(chunk)
    sums = column_sums(chunk) if constant is None else np.dot(gram, constant)
    return Moments(sums, gram.diagonal(), (gram, _moment(chunk)) if linear else (gram,))


def column_sums(chunk: Chunk) -> Array:
    return chunk.X.tdot(filled(chunk.case_weights, len(chunk.y)))


def column_moments(chunk: Chunk) -> Moments:
    """Without XᵀWX."""
    return Moments(column_sums(chunk), chunk.X.squares(chunk.case_weights))


def _moment(chunk: Chunk) -> Array:
    return chunk.X.tdot(times(chunk.y_less_offset, chunk.case_weights))


def check_width(sample: Sample, basis: ChangeOfBasis) -> None:
    if not len(basis.kept):
        raise DataError(f"Every column ({listing(sample.names)}) is 0 in all rows, so there is nothing to fit.")


def _check(sample: Sample, overview: Overview, fewest_rows: int) -> None:
    least, greatest = overview.range
    family, d = sample.family, len(sample.names)
    if overview.n < fewest_rows:
        raise DataError(
            f"There {'is' if overview.n == 1 else 'are'} {counted(overview.n, 'usable row')} for "
            f"{counted(d, 'coefficient')}; a fit needs more rows than coefficients. "
            "Add rows, drop terms, or set ridge= or lasso=."
        )
    sizes = [max(-least, greatest), *np.maximum(-overview.least, overview.greatest).tolist()]
    extreme = [
        sample.names[sample.dense_at[j - 1]] if j else sample.response
        for j, size in enumerate(sizes[:-1])
        if size and not 1e-100 <= size <= 1e100
    ]
    if extreme:
        raise DataError(f"The values of {listing(extreme)} are beyond 1e±100, where sums overflow. Rescale them.")
    unit = sizes[0] if family.linear and sizes[0] else 1.0
    if apart := [
        sample.names[j]
        for j, size in zip(sample.dense_at, sizes[1:-1], strict=True)
        if size and not 1e-140 < unit / size < 1e140
    ]:
        raise DataError(
            f"The values of {sample.response!r} and of {listing(apart)} are over 1e140 apart, so the variance of "
            "a coefficient would leave the range of floats. Rescale them."
        )
    if not family.linear and least == greatest and (greatest == 0 or (family.classes and greatest >= 1)):
        raise FitError(
            f"The response {sample.response!r} has the same value in every row, so the {family.name} family "
            "has no finite estimate. Check the response and any filter on the rows."
        )
