"""Bounds for the mean at new rows, from summaries in design coordinates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.core.links import Link
from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import filled
from robustlm.inference.bounds import NormalBounds
from robustlm.inference.delta_bounds import DeltaBounds, borrowing
from robustlm.inference.moments import Largest
from robustlm.inference.units import Units

GIANTS = 6  # rows that a prediction's bounds can cut
GIANT = 0.8  # such a row kept less than this share


def _variances(gradient: Matrix, axes: Array, variances: Array) -> Array:
    """Each row's variance, and its model-based variance at a dispersion of 1."""
    sums = np.empty((2, gradient.length))
    weights = np.array([variances, np.ones(len(axes))])
    for some in gradient.slices(len(axes)):
        along = gradient.take(some).dot(axes)
        sums[:, some] = weights @ np.square(along, out=along)
    return sums


@dataclass(frozen=True)
class NormalMeanRule:
    axes: Array  # (axes, coefficients)
    variances: Array
    df: float

    def bounds(self, gradient: Matrix, linked: Array) -> NormalBounds:
        return NormalBounds(linked, np.sqrt(_variances(gradient, self.axes, self.variances)[0]), self.df)


class GiantErrors(NamedTuple):
    """The fields of Largest for single lines, before they are multiplied by p; then the trimmed error."""

    error: Array
    score: Array
    capped: Array
    counts: Array
    second: Array
    third: Array
    trimmed: Array


@dataclass(frozen=True)
class Giants:
    """The lines that the fit trimmed most."""

    kept: Array
    columns: Array  # (lines, coefficients)
    errors: Array  # (lines, the fields of GiantErrors)
    dropped: Array | float = 0.0  # Σ score · x over those that did not stay among them

    @staticmethod
    def of(units: Units) -> tuple[Giants, Array]:
        """Also gives a mask of the other lines."""
        m = len(units.scores)
        kept, others = filled(units.kept, m), np.ones(m, bool)
        at = np.flatnonzero(kept < GIANT)
        at = at[np.argsort(kept[at])[:GIANTS]]
        others[at] = False
        counts = filled(units.repeats, m)
        pearson = units.pearson[at]
        errors = [units.errors[at], units.scores[at], units.capped[at], counts[at], pearson**2, pearson**3]
        return Giants(kept[at], units.X.take(at).to_dense().T, np.transpose([*errors, units.trimmed[at]])), others

    def __add__(self, other: Giants) -> Giants:
        kept, columns, errors = (
            np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("kept", "columns", "errors")
        )
        stay, go = np.split(np.argsort(kept), [GIANTS])
        gone = GiantErrors(*errors[go].T)
        dropped = self.dropped + other.dropped + (gone.counts * gone.score) @ columns[go]
        return Giants(kept[stay], columns[stay], errors[stay], dropped)


@dataclass(frozen=True)
class DeltaMeanRule:
    """The rule of the coefficients, without its pass over the rows.

    A few giants are kept apart, so that each end can cut them. For the rest, a new row is treated as a cell of
    1/leverage typical rows, which is exact for a factor with identically distributed noise.
    """

    axes: Array  # (axes, coefficients)
    variances: Array  # of the trimmed effects
    to_centre: Array  # from the estimate to the default fit
    to_plain: Array  # from there toward the plain fit, without the giants
    giant_directions: Array  # (giants, coefficients)
    giant_errors: Array  # (giants, the fields of GiantErrors)
    dispersion: float  # of the trimmed errors
    pooled_second: float  # of the capped ones
    pooled_third: float
    skew: float  # of the sum of all trimmed errors
    information: float  # Σ over the rows
    lines: float
    units: float
    df: float
    inflation: float
    link: Link

    def bounds(self, gradient: Matrix, linked: Array) -> DeltaBounds:
        variance, model = _variances(gradient, self.axes, self.variances)
        unit = np.sqrt(np.maximum(model, 1e-300))
        variance, thinness = variance / unit**2, np.maximum(model * self.information, 1e-12)  # 1 at the data's centre
        informing, cubes = self.units / thinness, np.sqrt(np.minimum(thinness / self.lines, 1))
        giants, p = GiantErrors(*self.giant_errors.T[..., None]), gradient.dot(self.giant_directions) / unit
        largest = np.empty((len(Largest._fields), *p.shape))
        largest[:3], largest[3:] = p * giants[:3], giants[3:6]
        second = np.maximum(variance - (giants.counts * (p * giants.trimmed) ** 2).sum(axis=0), variance / 4)
        third = np.clip(self.skew * np.sqrt(thinness), -1, 1) * second * np.sqrt(second)
        shift, score = gradient.dot(np.array([self.to_centre, self.to_plain]))
        return DeltaBounds(
            estimate=linked,
            se=unit * np.sqrt(borrowing(variance, self.dispersion, informing)) * math.sqrt(self.inflation),
            centre=linked + shift,
            unit=unit,
            rest=np.array([score / unit, second, third]).T,
            largest=largest.transpose(2, 0, 1),
            informing=informing,
            pooled_second=np.full(len(unit), self.pooled_second),
            pooled_third=self.pooled_third * cubes,
            per_second=np.full(len(unit), 1 / self.lines),
            per_third=cubes / self.lines,
            widening=1.0,
            df=self.df,
            link=self.link,
            span=np.ones(len(unit)),
        )
