"""Functions that learn constants from the training rows and reuse them for new ones.

`learn` sees its argument as a source of chunks, so it also runs over partitions. States are plain data.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.quantiles import quantiles
from robustlm.core.rows import Rows
from robustlm.errors import counted, warn
from robustlm.formula.limits import allocate, check_columns

State = dict[str, Any]
MAX_DEGREE = 30


class Transform:
    def learn(self, source: Rows, label: str, /, *args: Any, **options: Any) -> State:
        """`source` yields (values, counts or None)."""
        return self._learn(source, label, *args, **options)  # type: ignore[attr-defined]

    def apply(self, state: State, x: Array, label: str) -> Array:
        raise NotImplementedError


def _sum(source: Rows, function: Any) -> Any:
    """Σ function(x) over the rows, where `function` gives (rows, ...)."""
    return source.reduce(lambda part: function(part[0]).sum(axis=0) if part[1] is None else part[1] @ function(part[0]))


def _count_and_mean(source: Rows) -> tuple[float, Any]:
    sums = _sum(source, lambda x: np.column_stack([np.ones(len(x)), x]))
    return sums[0], sums[1:] / sums[0] if len(sums) > 2 else sums[1] / sums[0]


def _whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if value != int(value) or not least <= value <= most:
        raise ValueError(
            f"{name} must be a whole number from {least}{f' to {most}' if most < math.inf else ' up'}, not {value!r}"
        )
    return int(value)


class Scale(Transform):
    """center, scale (R's, with n − 1) and standardize (patsy's, with n)."""

    def __init__(self, rescale: bool, ddof: int) -> None:
        self.rescale, self.ddof = rescale, ddof

    def _learn(
        self, source: Rows, label: str, center: Any = True, scale: Any = None, ddof: Any = None, rescale: Any = None
    ) -> State:
        scale = next(choice for choice in (scale, rescale, self.rescale) if choice is not None)
        n, mean = _count_and_mean(source)
        shift = mean if center is True else float(center)
        if scale is not True:
            return {"shift": shift, "unit": float(scale) or 1.0}
        about = shift if self.ddof else mean  # R takes the root mean square about the centre that it uses
        unit = np.sqrt(_sum(source, lambda x: (x - about) ** 2) / max(n - (self.ddof if ddof is None else ddof), 1))
        constant = unit <= 1e-14 * np.abs(mean)  # it comes out as 0, and is then reported as aliased
        return {"shift": shift, "unit": np.where(constant, np.inf, unit)}

    def apply(self, state: State, x: Array, label: str) -> Array:
        return (x - state["shift"]) / state["unit"]


class Poly(Transform):
    """R's orthonormal polynomials, by their three-term recurrence."""

    def _learn(self, source: Rows, label: str, degree: Any = 1, raw: bool = False) -> State:
        if np.ndim(degree):
            raise ValueError("poly takes one variable; cross several with *")
        degree = _whole("degree", degree, 1, MAX_DEGREE)
        if raw:
            return {"degree": degree}
        n, mean = _count_and_mean(source)
        centres, norms = [0.0], [math.sqrt(n)]
        for _ in range(degree):
            state = {"mean": mean, "centres": list(centres), "norms": [*norms, 1.0]}
            square, moment = _sum(source, lambda x, state=state: _next_moments(state, x))
            if not square > 1e-20 * (norms[1] ** 2 if len(norms) > 1 else 1e-8 * mean**2):
                raise ValueError("the degree must be less than the number of different values")
            centres.append(moment / square)
            norms.append(math.sqrt(square))
        return {"mean": mean, "centres": centres[:-1], "norms": norms}

    def apply(self, state: State, x: Array, label: str) -> Array:
        if "degree" in state:
            return x[:, None] ** np.arange(1, _whole("degree", state["degree"], 1, MAX_DEGREE) + 1)
        return np.transpose(_recurrence(state, x))


def _recurrence(state: State, x: Array) -> list[Array]:
    x, norms = x - state["mean"], state["norms"]
    lines = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for j, centre in enumerate(state["centres"]):
        lines.append(((x - centre) * lines[-1] - norms[j] * lines[-2]) / norms[j + 1])
    return lines[2:]


def _next_moments(state: State, x: Array) -> Array:
    squares = _recurrence(state, x)[-1] ** 2
    return np.column_stack([squares, squares * (x - state["mean"])])


def _knots(source: Rows, label: str, inner: int | None, knots: Any, bounds: Any, degree: int) -> Array:
    """The full knot sequence. Inner knots that are not given go at evenly spaced quantiles."""
    check_columns(inner or 0, label)
    n = _count_and_mean(source)[0]
    found = quantiles(source, np.linspace(0, 1, (inner or 0) + 2), n)
    low, high = (found[end] if bound is None else float(bound) for bound, end in zip(bounds, (0, -1), strict=True))
    knots = found[1:-1] if knots is None else np.sort(np.ravel(knots).astype(float))
    if not low < high or (knots < low).any() or (knots > high).any():
        raise ValueError(f"the knots must lie inside a range of some width, which here is {low:g} to {high:g}")
    # Ties can put a quantile on the boundary, where it would leave an empty piece; R moves it in too.
    inside = np.concatenate([[low], knots[(knots > low) & (knots < high)], [high]])
    knots = np.where(
        knots == low, low + (inside[1] - low) / 8, np.where(knots == high, high - (high - inside[-2]) / 8, knots)
    )
    return np.concatenate([[low] * (degree + 1), knots, [high] * (degree + 1)])


def _spline(knots: Any, degree: int, coefficients: Array | None = None) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - degree - 1) if coefficients is None else coefficients, degree)


class BasisSpline(Transform):
    """B-splines, with patsy's arguments and R's."""

    def _learn(
        self,
        source: Rows,
        label: str,
        df: Any = None,
        knots: Any = None,
        degree: Any = 3,
        include_intercept: bool = False,
        lower_bound: Any = None,
        upper_bound: Any = None,
        intercept: bool = False,
        boundary_knots: Any = None,
    ) -> State:
        degree, first = _whole("degree", degree, 0, MAX_DEGREE), int(not (intercept or include_intercept))
        least = degree + 1 - first
        inner = None if df is None or knots is not None else _whole("df", df, least) - least
        bounds = (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
        return {"knots": _knots(source, label, inner, knots, bounds, degree), "degree": degree, "first": first}

    def apply(self, state: State, x: Array, label: str) -> Array:
        knots = state["knots"]
        allocate(len(knots), len(x), label)
        if outside := np.count_nonzero((x < knots[0]) | (x > knots[-1])):
            warn(
                f"{label!r} is extrapolated as a polynomial in {counted(outside, 'row')} beyond its "
                "knots. ns() extrapolates more safely."
            )
        return _spline(knots, state["degree"])(x)[:, state["first"] :]


class NaturalSpline(Transform):
    """R's natural cubic splines, which are linear beyond the boundary knots."""

    def _learn(
        self,
        source: Rows,
        label: str,
        df: Any = None,
        knots: Any = None,
        intercept: bool = False,
        boundary_knots: Any = (None, None),
    ) -> State:
        least = 1 + bool(intercept)
        inner = None if df is None or knots is not None else _whole("df", df, least) - least
        return {"knots": _knots(source, label, inner, knots, boundary_knots, 3), "first": int(not intercept)}

    def apply(self, state: State, x: Array, label: str) -> Array:
        knots, first = state["knots"], state["first"]
        allocate(len(knots), len(x), label)
        ends = np.array([knots[0], knots[-1]])
        straight = np.linalg.qr(_spline(knots, 3)(ends, nu=2)[:, first:].T, mode="complete")[0][:, 2:]
        spline, inside = _spline(knots, 3, np.pad(straight, ((first, 0), (0, 0)))), np.clip(x, *ends)
        values, beyond = spline(inside), np.flatnonzero(x != inside)
        values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
        return values
