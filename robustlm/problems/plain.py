"""A regression made ready for any method: a family, and rows in working coordinates."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, Self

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
from robustlm.problems.overview import Overview, Usual
from robustlm.problems.penalty import Penalty, Strength
from robustlm.problems.terms import TermLookup

NOISE = 100  # a residual within this many rounding errors of 0 may be an exact fit
ROUGH = 3e-4  # the tolerance of a fit that serves only to be scored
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
    terms: TermLookup | None = None
    rows_of_trials: int | None = None  # how many rows of trials there are, if each row is an independent unit

    @property
    def factor_sizes(self) -> list[int]:
        return [len(levels) for _, levels in self.factors]

    def cores(self) -> AbstractContextManager[object]:
        """Keep the cores for the passes. If a product between passes woke BLAS's threads, those would spin on."""
        shared = isinstance(self.rows, MemoryRows) and len(self.rows.chunks) > 1 and len(self.names) < BLAS_WIDTH
        return threads.borrow_cores() if shared else nullcontext()


@dataclass(frozen=True)
class Problem:
    """What a method needs. Coefficients are flat, class by class, in working coordinates."""

    has_gram: ClassVar[bool] = True  # whether `gram` is all of XᵀWX, and not a diagonal that stands in for it

    sample: Sample
    rows: Rows
    family: Family
    basis: ChangeOfBasis
    overview: Overview
    gram: Array  # XᵀWX
    root: Array  # its Cholesky factor
    start: Array
    constant: Array | None  # the coefficients that give 1 on every row, if there are any
    delta: float
    seed: int
    penalty: Penalty | None = field(default=None, kw_only=True)
    rough: bool = field(default=False, kw_only=True)  # whether `start` is a neighbouring fit, and ROUGH is close enough

    @property
    def n(self) -> float:
        return self.overview.n

    @property
    def width(self) -> int:
        return len(self.gram)

    def on(self, sample: Sample) -> Problem:
        """A problem of the same kind for other rows."""
        return prepare(sample, self.delta, self.seed)

    def with_rows(self, rows: Rows, family: Family) -> Self:
        """Changed rows, in the same working coordinates."""
        return replace(self, rows=rows, family=family, overview=rows.reduce(partial(_overview, family)))

    def at(self, ridge: Strength, lasso: Strength) -> Self:
        """The problem with these strengths for its penalty, if it has one."""
        return self

    @property
    def ridge(self) -> Array:
        return np.zeros(len(self.start)) if self.penalty is None else self.penalty.ridge

    @property
    def separable(self) -> Array:
        """A mask of the coefficients that separation could send to infinity, and that the solver is to watch."""
        return np.ones(len(self.start), bool)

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
        longest = math.inf if self.family.linear else LONGEST_LINK_STEP
        return Iteration(start, self.whiten, accelerate, longest, ROUGH if self.rough else None)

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
        """The least-squares coefficients for (chunk, a value for each row) pairs, or None if there are too many."""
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
        by_class = params.reshape(-1, self.basis.width)
        missing = self.family.outputs - len(by_class)  # under a penalty the reference class has coefficients too
        return self.basis.from_design(np.pad(by_class, ((missing, 0), (0, 0)))).ravel()


def with_leverage(rows: Rows, whitener: Array) -> Rows:
    inverse = whitener @ whitener.T
    return rows.map(lambda chunk: replace(chunk, leverage=chunk.X.quadratic(inverse)))


def checked_rows(sample: Sample, fewest_rows: int) -> tuple[Rows, Overview]:
    """Check that the rows can be fitted, and scale their weights to average 1, so that their scale cannot matter."""
    rows, summarise = sample.rows, partial(_overview, sample.family)
    overview = rows.reduce(summarise)
    if overview.weighted:
        if math.isinf(mean_weight := overview.weight_sum / overview.n):
            raise DataError(
                "The weights are so large that their sum overflows. Rescale them; their scale does not matter."
            )
        rows = rows.map(lambda chunk: replace(chunk, weights=chunk.weights / mean_weight))
        overview = replace(rows.reduce(summarise), mean_weight=mean_weight)
    _check(sample, overview, fewest_rows)
    return rows, overview


def _overview(family: Family, chunk: Chunk) -> Overview:
    with np.errstate(over="ignore", invalid="ignore"):  # `_check` reports overflow
        return Overview.of(chunk, family)


def prepare(sample: Sample, delta: float, seed: int) -> Problem:
    """Check the rows, choose working coordinates, and find a start."""
    family, constant = sample.family, sample.constant
    rows, overview = checked_rows(sample, len(sample.names) + 1)
    gram, with_y = rows.reduce(lambda chunk: (gram_of(chunk), with_response(chunk) if family.linear else None))
    rows, gram, basis = condition(rows, gram, sample.dense_at, constant)
    check_width(sample, basis)
    root, level = linalg.cholesky(gram), constant
    if level is None or basis.transform is not None:
        sums, with_y = rows.reduce(lambda chunk: (column_sums(chunk), with_response(chunk)))
        level = linalg.solve(root, sums)
    # The start is least squares or, under another link, as near as can be to a constant mean.
    start = linalg.solve(root, with_y) if family.linear else constant_start(family, overview, level)
    return Problem(
        sample, rows, family, basis, overview, gram, root, start, None if constant is None else level, delta, seed
    )


def constant_start(family: Family, overview: Overview, level: Array) -> Array:
    return np.tile(level * family.start(overview.y_sum / overview.exposure), family.outputs)


def column_sums(chunk: Chunk) -> Array:
    return chunk.X.tdot(filled(chunk.case_weights, len(chunk.y)))


def column_moments(chunk: Chunk) -> tuple[Array, Array]:
    """Each column's weighted sum, and its weighted sum of squares."""
    return column_sums(chunk), chunk.X.squares(chunk.case_weights)


def with_response(chunk: Chunk) -> Array:
    """XᵀWy."""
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
    response_size = max(-least, greatest)
    sizes = np.maximum(-overview.least, overview.greatest)[:-1].tolist()
    columns = [(sample.names[j], size) for j, size in zip(sample.dense_at, sizes, strict=True)]
    variables = [(sample.response, response_size), *columns]
    if extreme := [name for name, size in variables if size and not 1e-100 <= size <= 1e100]:
        raise DataError(f"The values of {listing(extreme)} are beyond 1e±100, where sums overflow. Rescale them.")
    unit = response_size if family.linear and response_size else 1.0
    if apart := [name for name, size in columns if size and not 1e-140 < unit / size < 1e140]:
        raise DataError(
            f"The values of {sample.response!r} and of {listing(apart)} are over 1e140 apart, so the variance of "
            "a coefficient would leave the range of floats. Rescale them."
        )
    if not family.linear and least == greatest and (greatest == 0 or (family.classes and greatest >= 1)):
        raise FitError(
            f"The response {sample.response!r} has the same value in every row, so the {family.name} family "
            "has no finite estimate. Check the response and any filter on the rows."
        )
