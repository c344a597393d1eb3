"""The default: smoothly truncate the length of each row's whitened gradient, at a self-tuned level."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from robustlm.core import linalg
from robustlm.core.family import Family
from robustlm.core.influence import kept_share
from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk, Rows, times
from robustlm.core.scale import Largest
from robustlm.core.solver import MAX_ITER, Estimate, Residuals, Share, plain_fit, solve
from robustlm.errors import check_number
from robustlm.methods.base import DefaultFit, Method


@dataclass(frozen=True)
class Catoni(Method):
    """Options of the default method, ``"catoni"``.

    Parameters
    ----------
    threshold : float
        The truncation scale, as a multiple of the self-tuned level. Larger is nearer least squares.
    max_iter : int
        The most reweighting steps.

    Examples
    --------
    >>> data = {"y": [1, 2, 3, 2, 1, 2, 3, 2, 500]}
    >>> gentle = robustlm.fit("y ~ 1", data, method=robustlm.Catoni(threshold=4))
    >>> bool(gentle.params["Intercept"] > robustlm.fit("y ~ 1", data).params["Intercept"])
    True
    """

    name = "catoni"
    title = "smoothed truncation"

    threshold: float = 1.5
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("threshold", self.threshold)

    def fit(self, problem: Problem, default: DefaultFit | None = None) -> Estimate:
        plain = plain_fit(problem)
        atom, repeats = problem.census.atom(len(problem.family.classes))
        events = problem.n - repeats
        if not events:
            return replace(plain, plain=plain.coef)
        rows = _with_floors(problem, atom) if repeats > 1 and problem.gram is not None else problem.leveraged
        clipped = min(problem.width - math.log(problem.delta), events / 4)
        truncation = _Truncation(problem, clipped, self.threshold)
        return replace(solve(problem, rows, plain.coef, truncation.weigh, self.max_iter), plain=plain.coef)


class _Truncation:
    """Finds the scale at which about `clipped` rows are cut, and from it each row's kept share."""

    def __init__(self, problem: Problem, clipped: float, threshold: float) -> None:
        self.problem, self.clipped, self.threshold = problem, clipped, threshold
        self.least = 0.0

    def weigh(self, residuals: Rows, noise: float) -> tuple[Share, float]:
        problem, family = self.problem, self.problem.family
        level = residuals.reduce(partial(_largest, family=family, clipped=self.clipped)).level()
        if family.classes and not self.least:
            # Once the few misclassified rows are cut, the level could shrink for ever as the slopes grow.
            self.least = level / 2
        noise = noise if family.linear else 0.0  # residuals this small are not outliers
        scale = max(self.threshold * max(level, self.least), noise, 1e-150)
        share = partial(_share, family=family, scale=scale, delta=problem.delta)
        # Ten robust residual deviations: the steps then stop within 1e-7 of one.
        return share, 10 * level * math.sqrt(self.clipped / problem.width)


def _squared_lengths(part: Residuals, family: Family) -> Array:
    squares = family.squared(times(part.score, part.chunk.weights))
    squares *= part.chunk.leverage
    return squares


def _largest(part: Residuals, family: Family, clipped: float) -> Largest:
    return Largest.of(_squared_lengths(part, family), part.chunk.counts, clipped)


def _share(part: Residuals, family: Family, scale: float, delta: float) -> Array:
    squares = _squared_lengths(part, family)
    squares /= scale * scale
    share = kept_share(squares, delta)
    return share if part.chunk.floor is None else np.maximum(share, part.chunk.floor, out=share)


def _with_floors(problem: Problem, atom: float) -> Rows:
    """Protect rare events: a row that has far more leverage among the events than overall is kept.

    Otherwise three claims in an arm of zeros would be cut like outliers, and its mean would be near 0.
    """
    atoms = problem.rows.reduce(partial(_gram_at, atom=atom))
    whitener = linalg.invert_root(problem.root)
    values, vectors = np.linalg.eigh(whitener.T @ (problem.gram - atoms) @ whitener)
    directions = (whitener @ vectors)[:, values > 1e-8]
    values = values[values > 1e-8]
    if not values.size:
        return problem.leveraged
    inverse = (directions / values) @ directions.T
    return problem.leveraged.map(partial(_floored, atom=atom, inverse=inverse, most=1 / values[0]))


def _gram_at(chunk: Chunk, atom: float) -> Array:
    at = np.flatnonzero(chunk.y == atom)
    return chunk.X.take(at).gram(None if chunk.mass is None else chunk.mass[at])


def _floored(chunk: Chunk, atom: float, inverse: Array, most: float) -> Chunk:
    """`most` bounds the ratio of the two leverages, which rules out nearly every row of a large sample."""
    overall = times(chunk.leverage, chunk.weights)
    rare = np.flatnonzero((6 * (most - 1) * overall > 0.25) & (chunk.y != atom))
    if not rare.size:
        return chunk
    among_events = times(chunk.X.take(rare).quadratic(inverse), None if chunk.weights is None else chunk.weights[rare])
    floor = np.zeros(len(overall))
    floor[rare] = np.clip(6 * (among_events - overall[rare]) - 0.25, 0, 1)
    return replace(chunk, floor=floor)
