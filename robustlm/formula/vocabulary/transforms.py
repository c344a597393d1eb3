"""Functions that learn constants from the training rows and reuse them for new ones.

They learn from a source of (values, counts) chunks, so they honour frequency weights and run over partitions; patsy's
do neither. Each gives one of the classes below, whose fields are the constants.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import patsy
import scipy
from numpy.typing import ArrayLike

from robustlm.errors import counted, warn
from robustlm.formula.limits import MAX_DEGREE, allocate, check_columns, not_on_dask
from robustlm.numerics.matrix import Array
from robustlm.numerics.quantiles import quantiles
from robustlm.numerics.rows import Rows


class LearnedTransform(Protocol):
    def apply(self, x: Array, label: str) -> Array: ...


@dataclass(frozen=True)
class Transform:
    learn: Callable[..., LearnedTransform]  # from a source, the term's label, and the call's other arguments
    crosses: bool = False  # whether it acts on the products of all its positional arguments, and not on the first


def _sum(source: Rows, function: Callable[[Array], Array]) -> Array:
    """Σ function(x) over the rows, where `function` gives (rows, ...)."""
    return source.reduce(lambda part: function(part[0]).sum(axis=0) if part[1] is None else part[1] @ function(part[0]))


def _count_and_mean(source: Rows) -> tuple[float, Array]:
    sums = _sum(source, lambda x: np.column_stack([np.ones(len(x)), x]))
    return sums[0], sums[1:] / sums[0] if len(sums) > 2 else sums[1] / sums[0]


def _whole(name: str, value: float, least: int, most: float = math.inf) -> int:
    if value != int(value) or not least <= value <= most:
        raise ValueError(
            f"{name} must be a whole number from {least}{f' to {most}' if most < math.inf else ' up'}, not {value!r}"
        )
    return int(value)


@dataclass(frozen=True)
class Scaling:
    centre: Array | float
    unit: Array | float

    def apply(self, x: Array, label: str) -> Array:
        return (x - self.centre) / self.unit


def _scaling(
    default: tuple[bool, int],
    source: Rows,
    label: str,
    center: float = True,
    scale: float | None = None,
    ddof: int | None = None,
    rescale: bool | None = None,
) -> Scaling:
    """`default` is whether to rescale, and the ddof: 1 for R's scale, and 0 for patsy's standardize."""
    scale = next(choice for choice in (scale, rescale, default[0]) if choice is not None)
    n, mean = _count_and_mean(source)
    shift = mean if center is True else float(center)
    if scale is not True:
        return Scaling(shift, float(scale) or 1.0)
    about = shift if default[1] else mean  # R takes the root mean square about the centre that it uses
    unit = np.sqrt(_sum(source, lambda x: (x - about) ** 2) / max(n - (default[1] if ddof is None else ddof), 1))
    constant = unit <= 1e-14 * np.abs(mean)  # it comes out as 0, and is then reported as aliased
    return Scaling(shift, np.where(constant, np.inf, unit))


@dataclass(frozen=True)
class Powers:
    degree: int

    def apply(self, x: Array, label: str) -> Array:
        return x[:, None] ** np.arange(1, self.degree + 1)


@dataclass(frozen=True)
class Polynomials:
    """R's orthonormal polynomials, by their three-term recurrence."""

    mean: float
    centres: Sequence[float]
    norms: Sequence[float]

    def apply(self, x: Array, label: str) -> Array:
        x, norms = x - self.mean, self.norms
        columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
        for j, centre in enumerate(self.centres):
            columns.append(((x - centre) * columns[-1] - norms[j] * columns[-2]) / norms[j + 1])
        return np.transpose(columns[2:])

    def last_moments(self, x: Array) -> Array:
        squares = self.apply(x, "")[:, -1] ** 2
        return np.column_stack([squares, squares * (x - self.mean)])


def _poly(source: Rows, label: str, degree: int = 1, *, raw: bool = False) -> LearnedTransform:
    if np.ndim(degree):
        raise ValueError("poly takes one variable; cross several with *")
    degree = _whole("degree", degree, 1, MAX_DEGREE)
    if raw:
        return Powers(degree)
    n, mean = _count_and_mean(source)
    centres, norms = [0.0], [math.sqrt(n)]
    for _ in range(degree):
        square, moment = _sum(source, Polynomials(float(mean), list(centres), [*norms, 1.0]).last_moments)
        if not square > 1e-20 * (norms[1] ** 2 if len(norms) > 1 else 1e-8 * mean**2):
            raise ValueError("the degree must be less than the number of different values")
        centres.append(moment / square)
        norms.append(math.sqrt(square))
    return Polynomials(float(mean), centres[:-1], norms)


def _between(part: tuple[Array, Array | None], low: float, high: float) -> tuple[Array, Array | None]:
    values, counts = part
    inside = (low <= values) & (values <= high)
    return values[inside], None if counts is None else counts[inside]


def _knots(source: Rows, label: str, inner: int, knots: ArrayLike | None, bounds: ArrayLike, degree: int) -> Array:
    """The full knot sequence. Inner knots that are not given go at evenly spaced quantiles of the values in bounds."""
    check_columns(inner, label)
    given = np.array(bounds, float)  # None becomes NaN
    low, high = given if np.isnan(given).any() else np.sort(given)
    if not np.isnan(given).all():
        source = source.map(partial(_between, low=np.fmax(low, -np.inf), high=np.fmin(high, np.inf)))
    if not (n := _count_and_mean(source)[0]):
        raise ValueError("no value lies between the boundary knots")
    found = quantiles(source, np.linspace(0, 1, inner + 2), n)
    low, high = np.where(np.isnan(given), found[[0, -1]], [low, high])
    knots = found[1:-1] if knots is None else np.sort(np.ravel(knots).astype(float))
    if not low < high or not ((low <= knots) & (knots <= high)).all():
        raise ValueError(f"the knots must lie inside a range of some width, which here is {low:g} to {high:g}")
    # Ties can put a quantile on the boundary, where it would leave an empty piece; R moves it in too.
    inside = np.concatenate([[low], knots[(knots > low) & (knots < high)], [high]])
    knots = np.where(
        knots == low, low + (inside[1] - low) / 8, np.where(knots == high, high - (high - inside[-2]) / 8, knots)
    )
    return np.concatenate([[low] * (degree + 1), knots, [high] * (degree + 1)])


def _spline(knots: Array, degree: int, coefficients: Array | None = None) -> scipy.interpolate.BSpline:
    knots = np.array(knots)  # SciPy needs it aligned in memory, which an array from the network may not be
    return scipy.interpolate.BSpline(
        knots, np.eye(len(knots) - degree - 1) if coefficients is None else coefficients, degree
    )


@dataclass(frozen=True)
class BSplines:
    """Unlike patsy's, these go on beyond the boundary knots, as R's do."""

    knots: Array
    degree: int
    intercept: bool

    def apply(self, x: Array, label: str) -> Array:
        allocate(len(self.knots), len(x), label)
        if outside := np.count_nonzero((x < self.knots[0]) | (x > self.knots[-1])):
            warn(
                f"{label!r} is extrapolated as a polynomial in {counted(outside, 'row')} beyond its "
                "knots. ns() extrapolates more safely."
            )
        return _spline(self.knots, self.degree)(x)[:, 1 - self.intercept :]


def _bs(
    source: Rows,
    label: str,
    df: int | None = None,
    knots: ArrayLike | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float = math.nan,
    upper_bound: float = math.nan,
    intercept: bool = False,
    boundary_knots: ArrayLike | None = None,
) -> BSplines:
    """It takes patsy's arguments and R's."""
    degree, intercept = _whole("degree", degree, 0, MAX_DEGREE), bool(intercept or include_intercept)
    inner = 0 if df is None or knots is not None else _whole("df", df, degree + intercept) - degree - intercept
    bounds = (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
    return BSplines(_knots(source, label, inner, knots, bounds, degree), degree, intercept)


@dataclass(frozen=True)
class NaturalSplines:
    """R's natural cubic splines, which are linear beyond the boundary knots."""

    knots: Array
    intercept: bool

    def apply(self, x: Array, label: str) -> Array:
        knots, first = self.knots, 1 - self.intercept
        allocate(len(knots), len(x), label)
        ends = np.array([knots[0], knots[-1]])
        straight = np.linalg.qr(_spline(knots, 3)(ends, nu=2)[:, first:].T, mode="complete")[0][:, 2:]
        spline, inside = _spline(knots, 3, np.pad(straight, ((first, 0), (0, 0)))), np.clip(x, *ends)
        values, beyond = spline(inside), np.flatnonzero(x != inside)
        values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
        return values


def _ns(
    source: Rows,
    label: str,
    df: int | None = None,
    knots: ArrayLike | None = None,
    intercept: bool = False,
    boundary_knots: ArrayLike = (math.nan, math.nan),
) -> NaturalSplines:
    least = 1 + bool(intercept)
    inner = 0 if df is None or knots is not None else _whole("df", df, least) - least
    return NaturalSplines(_knots(source, label, inner, knots, boundary_knots, 3), bool(intercept))


@dataclass(frozen=True)
class CubicSplines:
    """patsy's cr and cc, with every constant given."""

    knots: Array
    cyclic: bool
    constraints: Array | None

    def apply(self, x: Array, label: str) -> Array:
        allocate(len(self.knots), len(x), label)
        low, *inner, high = self.knots
        splines = patsy.cc if self.cyclic else patsy.cr
        return splines(x, knots=inner, lower_bound=low, upper_bound=high, constraints=self.constraints)


def _constraints(source: Rows, given: ArrayLike | None, free: Callable[[Array], Array]) -> Array | None:
    """'center' makes the fitted curve sum to 0 over the rows."""
    if isinstance(given, str) and given == "center":
        return _sum(source, free)[None] / _count_and_mean(source)[0]
    return None if given is None else np.atleast_2d(np.asarray(given, float))


def _cubic(
    cyclic: bool,
    source: Rows,
    label: str,
    df: int | None = None,
    knots: ArrayLike | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: ArrayLike | None = None,
) -> CubicSplines:
    """As in patsy, the knots are at quantiles of the distinct values."""
    if not source.in_memory:
        raise not_on_dask(label)
    (x,) = source.reduce(lambda part: [np.unique(part[0])])
    low, high = x[0] if lower_bound is None else lower_bound, x[-1] if upper_bound is None else upper_bound
    spent = cyclic + (0 if constraints is None else len(np.atleast_2d(constraints)))
    count = None if df is None else _whole("df", df, max(2 - spent, 1)) + spent
    if knots is None:
        if count is None:
            raise ValueError("it needs df= or knots=")
        check_columns(count, label)
        knots = np.percentile(x[(low <= x) & (x <= high)], np.linspace(0, 100, count)[1:-1])
    every = np.concatenate([[low], np.unique(knots), [high]], dtype=float)
    if not (np.diff(every) > 0).all() or count not in (None, len(every)):
        raise ValueError(f"it needs as many distinct knots as df= implies, strictly between {low:g} and {high:g}")
    free = partial(CubicSplines(every, cyclic, None).apply, label=label)
    return CubicSplines(every, cyclic, _constraints(source, constraints, free))


@dataclass(frozen=True)
class Tensor:
    constraints: Array | None

    def apply(self, x: Array, label: str) -> Array:
        return patsy.te(x, constraints=self.constraints)


def products(bases: Sequence[Array], label: str) -> Array:
    """The columns of te() before any constraint."""
    width = math.prod(basis.shape[1] for basis in bases if basis.ndim == 2)
    check_columns(width, label)
    allocate(width, len(bases[0]), label)
    return patsy.te(*bases)


def _te(source: Rows, label: str, constraints: ArrayLike | None = None) -> Tensor:
    return Tensor(_constraints(source, constraints, np.asarray))


TRANSFORMS = {
    "center": Transform(partial(_scaling, (False, 0))),
    "scale": Transform(partial(_scaling, (True, 1))),
    "standardize": Transform(partial(_scaling, (True, 0))),
    "poly": Transform(_poly),
    "bs": Transform(_bs),
    "ns": Transform(_ns),
    "cr": Transform(partial(_cubic, False)),
    "cc": Transform(partial(_cubic, True)),
    "te": Transform(_te, crosses=True),
}
