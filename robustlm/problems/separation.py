"""Telling when the loss falls for ever, so that no finite estimate exists, and saying which columns are at fault."""

import numpy as np

from robustlm.errors import FitError, listing
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import Chunk, level_sums
from robustlm.problems.plain import Problem, Sample

SUSPECT_AFTER = 8  # Newton steps; most finite estimates are found by then
SATURATED_AFTER = 80  # by then separated probabilities have rounded to 0 and 1
FLAT = 1e-8  # a row resists a direction if it goes against it by more than this share of the typical move


def refuse_separation(problem: Problem, steps: int, move: Array, coef: Array) -> None:
    """Raise an error if the loss falls for ever along the last move, or along the coefficients themselves."""
    family = problem.family
    if steps <= SUSPECT_AFTER or family.linear or not (separable := problem.separable).any():
        return
    move, coef = move * separable, coef * separable

    def reach(chunk: Chunk) -> list[Array]:
        changes = [chunk.X.dot(family.shape(direction)) for direction in (move, coef)]
        return [np.array([(family.resistance(chunk.y, change), np.abs(change).max()) for change in changes])]

    for direction, (against, furthest) in zip((move, coef), np.max(problem.rows.reduce(reach), axis=0), strict=True):
        if against < FLAT * furthest and against <= FLAT * _ordinary_move(problem, direction):
            raise FitError(_message(problem, direction))
    if family.bounded and steps > SATURATED_AFTER:
        raise FitError(_message(problem, coef))


def _ordinary_move(problem: Problem, direction: Array) -> float:
    """The change in η for a typical row. Beside the change for a code such as 999,999,999, all would seem to be 0."""

    def logs(chunk: Chunk) -> Array:
        sizes = np.abs(chunk.X.dense)
        return np.array([np.log(np.where(sizes > 0, sizes, 1)).sum(axis=1), np.count_nonzero(sizes, axis=1)])

    sample = problem.sample
    typical, (sums, counts) = np.ones(len(sample.names)), sample.rows.reduce(logs)
    typical[sample.dense_at] = np.exp(sums / np.maximum(counts, 1))
    return float((np.abs(problem.to_design(direction)).reshape(-1, len(typical)) @ typical).max())


def _message(problem: Problem, direction: Array) -> str:
    sample = problem.sample
    if (message := _levels_message(sample, problem.to_design(direction))) is not None:
        return message
    lengths = np.sqrt(sample.rows.reduce(lambda chunk: chunk.X.squares()))
    effect = np.abs(problem.to_design(direction)).reshape(-1, len(sample.names)).max(axis=0) * lengths
    names = [sample.names[j] for j in np.argsort(-effect) if effect[j] > 1e-4 * effect.max()]
    names = [name for name in names if name != "Intercept"] or names
    cause = "separate the classes" if sample.family.classes else "pick out rows whose response is always 0"
    return (
        f"Perfect separation in {sample.response!r}: the columns {listing(names)} {cause}, so their coefficients "
        "are infinite. Drop the term, merge the level with another, or set a small ridge=."
    )


def _levels_message(sample: Sample, direction: Array) -> str | None:
    """Name the levels themselves, since a reference level has no column, and its fault would fall on all the others."""
    family, sizes = sample.family, sample.factor_sizes
    if family.per_class or not sizes:
        return None

    def tallies(chunk: Chunk) -> tuple[Array, ...]:
        values = np.vstack([family.link.room(chunk.y), np.ones(len(chunk.y)), np.abs(chunk.X.dot(direction))])
        return level_sums(chunk, values, sizes)

    for (label, levels), (above, below, rows, change) in zip(sample.factors, sample.rows.reduce(tallies), strict=True):
        change = change / np.maximum(rows, 1e-300)
        stuck = np.flatnonzero(((above == 0) | (below == 0)) & (change > 1e-3 * change.max()))
        if 0 < len(stuck) < len(levels):
            same = "always the same" if family.classes else "always 0"
            return (
                f"Perfect separation in {sample.response!r}: it is {same} where {label!r} is "
                f"{listing(levels[j] for j in stuck.tolist())}, so the effect there is infinite. Merge the level with "
                f"another, or let it borrow from the others with ridge={{{label!r}: 'cv'}}. "
                "Name any of its interactions there too."
            )
    return None
