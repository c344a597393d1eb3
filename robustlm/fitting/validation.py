"""How well predictions match responses: deviance, the Lorenz curve, and bounds for the gap within groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from robustlm.families.base import Family
from robustlm.families.gaussian import Gaussian
from robustlm.families.links import LOG
from robustlm.fitting.fit import Fit
from robustlm.fitting.means import Grouped, MeanFunction
from robustlm.fitting.options import Options
from robustlm.inference.dependence.independent import as_trials
from robustlm.methods import Catoni
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, MemoryRows, Rows, collect, filled, times, total
from robustlm.problems.plain import Sample

GROUPS_AT_ONCE = 200  # a fit's time grows with the cube of its columns

type Groupings = Mapping[str, Sequence[Array]]  # each row's codes for cluster= and its kin


class Outcomes(NamedTuple):
    """Responses beside their predictions, both for each unit of exposure."""

    rows: Grouped  # with the exposure in its weights, and the observed rate for its response
    fitted: Array

    @staticmethod
    def of(rows: Grouped, mean: MeanFunction, exposure: Array | None) -> Outcomes:
        chunk, fitted = rows.chunk, mean(rows.chunk)
        if exposure is None:
            return Outcomes(rows, fitted)
        y, fitted = (each / np.maximum(exposure, 1e-150) for each in (chunk.y, fitted))
        return Outcomes(rows._replace(chunk=replace(chunk, y=y, weights=times(chunk.weights, exposure))), fitted)

    def of_class(self, code: int) -> Outcomes:
        """In the multinomial family, whether each row is of one class, beside its probability."""
        chunk = self.rows.chunk
        return Outcomes(self.rows._replace(chunk=replace(chunk, y=1.0 * (chunk.y == code))), self.fitted[code])

    @property
    def rank(self) -> Array:
        """The fitted rate to 12 digits, so that rounding does not put equal risks in an order."""
        fraction, exponent = np.frexp(self.fitted)
        return np.ldexp(np.rint(fraction * 2.0**40), exponent - 40)


class Lorenz(NamedTuple):
    """Cumulative shares of exposure and of the response, from the least fitted rate to the greatest."""

    exposure: Array
    response: Array

    @property
    def gini(self) -> float:
        """Twice the area between the curve and the diagonal."""
        return float(1 - np.diff(self.exposure) @ (self.response[1:] + self.response[:-1]))


def lorenz(chunk: Chunk, mean: MeanFunction, exposure: Array | None) -> Lorenz:
    outcomes = Outcomes.of(Grouped(chunk, np.zeros(0, np.intp), 1), mean, exposure)
    rank, y, weights = outcomes.rank, outcomes.rows.chunk.y, outcomes.rows.chunk.case_weights
    order = np.argsort(rank)
    ends = np.flatnonzero(np.diff(rank[order], append=np.inf))  # tied rows make one straight piece
    sums = (np.append(0, np.cumsum(each[order])[ends]) for each in (filled(weights, len(y)), times(y, weights)))
    return Lorenz(*(each / (each[-1] if each[-1] > 0 else np.nan) for each in sums))


class Accuracy(NamedTuple):
    """Sums over rows. Those of several folds add, and their Gini indices are then averaged by their totals."""

    weight: float
    deviance: float
    squares: float
    observed: float
    fitted: float
    gini_total: float

    @staticmethod
    def of(chunk: Chunk, mean: MeanFunction, exposure: Array | None = None) -> Accuracy:
        """The sums for these rows. Under a log link the exposure is by default the exponential of the offset."""
        if exposure is None and chunk.offset is not None and mean.family.link is LOG:
            exposure = np.exp(chunk.offset)
        family, eta, weights = mean.family, mean.eta(chunk), chunk.case_weights
        fitted = family.mean(eta)
        squares = family.squared(family.observed(chunk.y) - fitted)
        sums = (
            filled(weights, len(squares)).sum(),
            2 * total(family.loss(chunk.y, eta), weights),
            total(squares, weights),
        )
        if family.per_class:
            return Accuracy(*sums, np.nan, np.nan, np.nan)
        observed = total(chunk.y, weights)
        return Accuracy(
            *sums, observed, total(fitted, weights), observed and observed * lorenz(chunk, mean, exposure).gini
        )

    @property
    def measures(self) -> dict[str, float]:
        size = abs(self.observed) or np.nan
        return {
            "deviance": self.deviance / self.weight,
            "gini": self.gini_total / size,
            "total_error": (self.fitted - self.observed) / size,
            "rmse": np.sqrt(self.squares / self.weight),
        }


def gap_bounds(outcomes: Rows, family: Family, fitted: Array, groupings: Groupings, alpha: float) -> Array:
    """The default method's bounds for the mean of observed less fitted in each group, whose `fitted` mean is given.

    The gaps are measured in each group's expected spread, since the bounds pool what the groups have in common.
    """
    count = len(fitted)
    spread = np.sqrt(np.maximum(filled(family.variance(fitted), count), 1e-100))
    gaps, batches = outcomes.map(partial(_gaps, spread, family.bounded)), -(-count // GROUPS_AT_ONCE)
    if batches == 1 and not groupings:
        return spread * _mean_bounds(gaps, count, {}, alpha)
    labels = collect(outcomes, lambda part: part.rows.chunk.labels) if groupings else np.zeros(0)
    bounds, order = np.full((2, count), np.nan), np.lexsort([fitted, outcomes.reduce(lambda part: part.rows.sizes())])
    for first in range(batches):
        groups = np.sort(order[first::batches])  # dealt out by size, so that each batch is like the whole
        chunk = Chunk.stack(gaps.reduce(partial(_within, groups)))
        own = _at_rows(groupings, np.searchsorted(labels, chunk.labels))
        units = chain(own.get("cluster", ()), own.get("serial", ()))
        if filled(chunk.counts, len(chunk.y)).sum() <= len(groups) or not all(map(np.any, units)):
            continue  # single rows, or a single cluster, show no spread
        chunk.clusters = own.get("cluster", [None])[0]
        bounds[:, groups] = _mean_bounds(MemoryRows(chunk.split()), len(groups), own, alpha)
    return spread * bounds


def _at_rows(groupings: Groupings, at: Array) -> Groupings:
    """The codes of some rows, numbered anew. Their strata keep all the units that were drawn."""
    per_row = {role: codes for role, codes in groupings.items() if role != "drawn"}
    own = {role: [np.unique(each[at], return_inverse=True)[1] for each in codes] for role, codes in per_row.items()}
    if "strata" in groupings:
        own["drawn"] = [groupings["drawn"][0][np.unique(groupings["strata"][1][at])]]
    return own


def _mean_bounds(gaps: Rows, count: int, groupings: Groupings, alpha: float) -> Array:
    sample = Sample(gaps, Gaussian(), list(map(str, range(count))), "gap", np.arange(0), np.ones(count), groupings)
    fit, bounds = Fit.of(sample, Options(Catoni(), alpha)), np.full((2, count), np.nan)
    bounds[:, fit.estimable] = fit.coefficient_bounds().interval(alpha)
    return bounds


def _gaps(spread: Array, are_shares: bool, outcomes: Outcomes) -> Chunk:
    """Observed less fitted, as a regression on the groups' indicators."""
    (chunk, groups, count), fitted = outcomes
    X = Matrix.indicators(groups, count)
    gaps = Chunk(X, chunk.y, fitted, chunk.weights, chunk.counts, labels=chunk.labels, number=chunk.number)
    if are_shares:
        gaps = as_trials(gaps)
    return replace(gaps, y=gaps.y_less_offset / spread[gaps.X.codes[:, 0]], offset=None)


def _within(groups: Array, gaps: Chunk) -> list[Chunk]:
    """The rows of some of the groups, with indicators for those alone."""
    counting = filled(gaps.case_weights, len(gaps.y)) > 0
    own = gaps.take(np.flatnonzero(np.isin(gaps.X.codes[:, 0], groups) & counting))
    return [replace(own, X=own.X.columns(groups))]
