"""The units' effects on contrasts, as sums that chunks can merge.

With p = cᵀH⁻¹x, a line's effect is p · error, and q = p √information is its part in the model-based variance.
Contrasts are scaled so that Σ q² = 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.rows import filled, times, total
from robustlm.inference.units import Units

LARGEST = 16  # an end cuts fewer than z² effects, so this many are enough down to α = 0.0001
SELF_SUFFICIENT = 100  # a contrast that so many units inform borrows nothing
LARGE = 1 / 32  # of the typical variance; a smaller squared effect is never cut, which spares searching most rows


class Pool(NamedTuple):
    """Sums over all units, which no contrast affects. ε is a line's capped Pearson error."""

    second: float  # Σ ε²
    third: float  # Σ ε³
    products: float  # Σ ε ε′ over the ordered pairs of lines in a unit
    pairs: float
    trimmed: float  # Σ ε², of the trimmed errors
    length: float  # of the trimmed effects
    information: float
    responsive: float  # Σ information · ψ′: what is left of it where truncation flattens the score
    unseen: Array | None
    n_unseen: int
    weighty: int  # rows with so much leverage that a contrast might rest on few

    @staticmethod
    def of(units: Units) -> Pool:
        pearson, kept, repeats, m = units.pearson, units.kept, units.repeats, len(units.scores)
        weighted, weights, products, pairs = times(pearson, repeats), times(units.information, repeats), 0.0, 0.0
        second, third = np.dot(pearson, weighted), np.dot(pearson * pearson, weighted)
        if units.size > 1 or units.copies is not None:
            sizes = units.per_unit(np.ones(m))
            products = total(units.per_unit(pearson) ** 2, units.counts) - second
            pairs = total(sizes * (sizes - 1), units.counts)
        information = m if weights is None else weights.sum()
        # Where the score is u − cu³, ψ′ is the cube of the kept share to first order, and both fall to 0 together.
        responsive = information if kept is None else np.dot(kept * kept, times(kept, weights))
        scaled = units.trimmed if units.information is None else units.trimmed / units.information
        trimmed = np.dot(scaled, times(units.trimmed, repeats))
        hats = 0.0 if units.leverage is None else times(units.leverage, units.information)
        weighty = int(np.count_nonzero(hats > 1 / SELF_SUFFICIENT))
        sums = second, third, products, pairs, trimmed, units.length, information, responsive
        return Pool(*sums, units.unseen, units.n_unseen, weighty)


class Largest(NamedTuple):
    """Units that an end of an interval may cut. Each field is (contrasts, units)."""

    effect: Array
    score: Array  # the effect without the correction for leverage
    capped: Array  # the effect of the capped errors
    counts: Array
    second: Array  # the unit's part in the pool
    third: Array


class Rest(NamedTuple):
    """Sums over the other units. They are kept apart, because taking giants off a grand total would cancel."""

    score: Array
    second: Array
    third: Array

    @staticmethod
    def of(effect: Array, score: Array, counts: Array) -> Array:
        squares = effect * effect * counts
        return total(np.array([score * counts, squares, squares * effect]), None)


@dataclass(frozen=True, slots=True)
class Effects:
    rest: Array  # the fields of Rest
    largest: Array  # the fields of Largest

    @staticmethod
    def of(rest: Array, candidates: Array) -> Effects:
        """Keep each contrast's largest candidates, and add the others to the rest."""
        if candidates.shape[2] <= LARGEST:
            return Effects(rest, candidates)
        table = Largest(*candidates)
        top = np.arange(len(table.effect))[:, None], np.argpartition(-np.abs(table.effect), LARGEST)[:, :LARGEST]
        others = table.counts.copy()
        others[top] = 0
        return Effects(rest + Rest.of(table.effect, table.score, others), candidates[:, *top])

    def __add__(self, other: Effects) -> Effects:
        return Effects.of(self.rest + other.rest, np.concatenate([self.largest, other.largest], axis=2))


class Moments(NamedTuple):
    """For each contrast."""

    effects: Effects
    trimmed: Array  # Σ (trimmed effect)²
    cubes: Array  # Σ q³
    concentration: Array  # Σ (Σ q² in a unit)², which is 1 over the number of units that really inform the contrast
    coherence: Array  # Σ (Σ q in a unit)², through which noise that a unit's lines share acts
    pushes: Array  # Σ |p| information and Σ p information, where they are asked for


class Wanted(NamedTuple):
    """What can be spared, since every power of p is a pass over contrasts × rows."""

    large: float  # an effect whose square is below this is never cut
    concentration: bool
    pushes: bool


def moments(units: Units, directions: Array, wanted: Wanted) -> Moments:
    if units.leverage is not None:
        return _of_rows(units, units.leverage, directions, wanted)
    p = units.X.dot(directions)
    q = p if units.information is None else p * np.sqrt(units.information)
    effect, score, capped, trimmed, coherent, share, cubes = (
        units.per_unit(factor * lines)
        for factor, lines in (
            *((p, errors) for errors in (units.errors, units.scores, units.capped, units.trimmed)),
            *((q, power) for power in (1.0, q, q * q)),
        )
    )
    pearson = units.pearson
    own = [filled(units.counts, effect.shape[1]), units.per_unit(pearson**2), units.per_unit(pearson**2 * pearson)]
    effects = _split(np.zeros((3, len(p))), np.array([effect, score, capped]), np.array(own), wanted.large)
    pushes = units.per_unit(times(np.array([np.abs(p), p]), units.information)) if wanted.pushes else 0 * share
    sums = trimmed**2, cubes, share**2, coherent**2, pushes
    return Moments(effects, *(total(each, units.counts) for each in sums))


def _of_rows(units: Units, leverage: Array, directions: Array, wanted: Wanted) -> Moments:
    """For single lines the errors factor out of the sums. Since p² ≤ leverage, only a few rows can be large."""
    X, counts, information = units.X, units.counts, filled(units.information, units.X.length)
    squares, scores = units.errors * units.errors, units.scores.copy()
    candidates = (squares * leverage > wanted.large).nonzero()[0]
    squares[candidates] = scores[candidates] = 0
    weights = times(information, counts)
    of_second, of_trimmed = times(squares, counts), times(units.trimmed * units.trimmed, counts)
    of_third = of_second * units.errors
    of_cubes = weights if units.information is None else weights * np.sqrt(information)
    second, trimmed, third, cubes, concentration, push = np.zeros((6, len(directions)))
    for some in X.slices(len(directions)):
        p = X.take(some).dot(directions)
        power = p * p
        second += np.dot(power, of_second[some])
        trimmed += np.dot(power, of_trimmed[some])
        power *= p
        third += np.dot(power, of_third[some])
        cubes += np.dot(power, of_cubes[some])
        if wanted.concentration:
            concentration += np.dot(np.multiply(power, p, out=power), weights[some] * information[some])
        if wanted.pushes:
            push += np.dot(np.abs(p, out=p), weights[some])
    score = directions @ X.tdot(times(scores, counts))
    pushes = np.array([push, directions @ X.tdot(weights) if wanted.pushes else push])
    effects = Effects(np.array([score, second, third]), np.zeros((len(Largest._fields), len(directions), 0)))
    few = X.take(candidates)
    for some in few.slices(len(directions), least=1024) if candidates.size else ():
        at = candidates[some]
        pearson = units.capped[at] / np.sqrt(information[at])
        own = np.array([np.ones(len(at)) if counts is None else counts[at], pearson**2, pearson**2 * pearson])
        errors = np.array([units.errors[at], units.scores[at], units.capped[at]])
        more = _split(effects.rest, few.take(some).dot(directions) * errors[:, None], own, wanted.large)
        effects = Effects.of(more.rest, np.concatenate([effects.largest, more.largest], axis=2))
    return Moments(effects, trimmed, cubes, concentration, np.ones(len(directions)), pushes)


def _split(rest: Array, effects: Array, own: Array, large: float) -> Effects:
    """`effects` holds the first three fields of Largest, and `own` the other three, which no contrast affects."""
    is_large = effects[0] * effects[0] > large
    some = np.logical_or.reduce(is_large).nonzero()[0]
    candidates = np.empty((len(Largest._fields), len(is_large), len(some)))
    candidates[:3], candidates[3:] = effects[:, :, some], own[:, None, some]
    candidates *= is_large[:, some]
    return Effects.of(rest + Rest.of(effects[0], effects[1], own[0] * ~is_large), candidates)
