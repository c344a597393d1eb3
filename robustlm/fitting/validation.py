"""How well predictions match responses: deviance, the Lorenz curve, and bounds for the gap within groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.core.links import LOG
from robustlm.core.matrix import Array, Matrix
from robustlm.core.problem import Sample
from robustlm.core.rows import Chunk, Rows, filled, times, total
from robustlm.families.gaussian import Gaussian
from robustlm.fitting.fit import Fit
from robustlm.fitting.means import Grouped, MeanFunction
from robustlm.fitting.options import Options
from robustlm.methods import Catoni


class Outcomes(NamedTuple):
    """One component of the response beside its prediction, both for each unit of exposure."""

    rows: Grouped  # with the exposure in its weights, and the observed rate for its response
    fitted: Array

    @staticmethod
    def of(rows: Grouped, mean: MeanFunction, component: int = 0) -> Outcomes:
        chunk, family = rows.chunk, mean.family
        y, fitted = (np.atleast_2d(each)[component] for each in (family.observed(chunk.y), mean(chunk)))
        if (exposure := exposure_of(chunk, mean)) is not None:
            y, fitted = (each / np.maximum(exposure, 1e-150) for each in (y, fitted))
        return Outcomes(rows._replace(chunk=replace(chunk, y=y, weights=times(chunk.weights, exposure))), fitted)

    @property
    def rank(self) -> Array:
        """The fitted rate to 12 digits, so that rounding does not put equal risks in an order."""
        fraction, exponent = np.frexp(self.fitted)
        return np.ldexp(np.rint(fraction * 2.0**40), exponent - 40)


def exposure_of(chunk: Chunk, mean: MeanFunction) -> Array | None:
    return np.exp(chunk.offset) if chunk.offset is not None and mean.family.link is LOG else None


class Lorenz(NamedTuple):
    """Cumulative shares of exposure and of the response, from the least fitted rate to the greatest."""

    exposure: Array
    response: Array

    @staticmethod
    def of(rank: Array, y: Array, mass: Array | None) -> Lorenz:
        order = np.argsort(rank)
        ends = np.flatnonzero(np.diff(rank[order], append=np.inf))  # tied rows make one straight piece
        sums = (np.append(0, np.cumsum(each[order])[ends]) for each in (filled(mass, len(y)), times(y, mass)))
        return Lorenz(*(each / (each[-1] if each[-1] > 0 else np.nan) for each in sums))

    @property
    def gini(self) -> float:
        """Twice the area between the curve and the diagonal."""
        return float(1 - np.diff(self.exposure) @ (self.response[1:] + self.response[:-1]))


def lorenz(chunk: Chunk, mean: MeanFunction) -> Lorenz:
    outcomes = Outcomes.of(Grouped(chunk, np.zeros(0, np.intp), 1), mean)
    return Lorenz.of(outcomes.rank, outcomes.rows.chunk.y, outcomes.rows.chunk.mass)


class Score(NamedTuple):
    """Sums over rows. Those of several folds add, and their Gini indices are then averaged by their totals."""

    mass: float
    deviance: float
    squares: float
    observed: float
    fitted: float
    gini_total: float

    @staticmethod
    def of(chunk: Chunk, mean: MeanFunction) -> Score:
        family, eta, mass = mean.family, mean.eta(chunk), chunk.mass
        fitted = family.mean(eta)
        squares = family.squared(family.observed(chunk.y) - fitted)
        sums = filled(mass, len(squares)).sum(), 2 * total(family.loss(chunk.y, eta), mass), total(squares, mass)
        if family.per_class:
            return Score(*sums, np.nan, np.nan, np.nan)
        observed = total(chunk.y, mass)
        return Score(*sums, observed, total(fitted, mass), observed and observed * lorenz(chunk, mean).gini)

    @property
    def measures(self) -> dict[str, float]:
        size = abs(self.observed) or np.nan
        return {
            "deviance": self.deviance / self.mass,
            "gini": self.gini_total / size,
            "total_error": (self.fitted - self.observed) / size,
            "rmse": np.sqrt(self.squares / self.mass),
        }


def gap_bounds(outcomes: Rows, spread: Array, groupings: Mapping[str, Sequence[Array]], alpha: float) -> Array:
    """The default method's bounds for the mean of observed less fitted in each group.

    The gaps are measured in each group's expected `spread`, since the bounds pool what the groups have in common.
    """
    names, rows = list(map(str, range(len(spread)))), outcomes.map(partial(_gaps, spread))
    sample = Sample(rows, Gaussian(), names, "gap", np.arange(0), np.ones(len(spread)), groupings)
    fit, bounds = Fit.of(sample, Options(Catoni(), alpha)), np.full((2, len(spread)), np.nan)
    bounds[:, fit.estimable] = fit.bounds(fit.coefficient_contrasts).interval(alpha)
    return spread * bounds


def _gaps(spread: Array, outcomes: Outcomes) -> Chunk:
    chunk, groups, count = outcomes.rows
    codes = groups.astype(np.int32)[:, None]
    X = Matrix(np.zeros((0, len(groups))), count, np.arange(0), codes, np.ones(codes.shape))
    gaps = (chunk.y - outcomes.fitted) / spread[groups]
    return Chunk(X, gaps, None, chunk.weights, chunk.counts, chunk.clusters, labels=chunk.labels, number=chunk.number)
