"""Telling when the loss falls for ever, so that no finite estimate exists, and saying which columns are at fault."""

from __future__ import annotations

import numpy as np

from robustlm.core.matrix import Array
from robustlm.core.problem import Problem
from robustlm.core.rows import Chunk
from robustlm.errors import FitError, listing

SUSPECT_AFTER = 8  # Newton steps; most finite estimates are found by then
SATURATED_AFTER = 80  # by then separated probabilities have rounded to 0 and 1
FLAT = 1e-8  # a row resists a direction if it goes against it by more than this share of the typical move


def refuse_separation(problem: Problem, steps: int, move: Array, coef: Array) -> None:
    """Raise if no row resists the last move, or the coefficients themselves."""
    if steps <= SUSPECT_AFTER:
        return
    family = problem.family

    def reach(chunk: Chunk) -> list[Array]:
        changes = [chunk.X.dot(family.shape(direction)) for direction in (move, coef)]
        return [np.array([(family.resistance(chunk.y, change), np.abs(change).max()) for change in changes])]

    for direction, (against, furthest) in zip((move, coef), np.max(problem.rows.reduce(reach), axis=0), strict=True):
        if against < FLAT * furthest:
            raise FitError(_message(problem, direction))
    if family.bounded and steps > SATURATED_AFTER:
        raise FitError(_message(problem, coef))


def _message(problem: Problem, direction: Array) -> str:
    sample = problem.sample
    lengths = np.sqrt(sample.rows.reduce(lambda chunk: chunk.X.squares()))
    effect = np.abs(problem.to_design(direction)).reshape(-1, len(sample.names)).max(axis=0) * lengths
    names = [sample.names[j] for j in np.argsort(-effect) if effect[j] > 1e-4 * effect.max()]
    names = [name for name in names if name != "Intercept"] or names
    cause = "separate the classes" if sample.family.classes else "pick out rows whose response is always 0"
    return (
        f"Perfect separation in {sample.response!r}: the columns {listing(names)} {cause}, so their coefficients "
        "are infinite. Drop the term, merge the level with another, or set a small ridge=."
    )
