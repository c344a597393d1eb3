"""The restrictions on a model's coefficients that make it a smaller model, however the two code their columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robustlm.errors import OptionError, listing
from robustlm.fitting.fit import Fit
from robustlm.fitting.joint import Restrictions
from robustlm.numerics.basis import condition, gram_of
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import Chunk, Rows

SHARED = ("y", "weights", "counts", "clusters", "groups")
ROUNDING = 1e-8  # in a direction of length 1


class Pair(NamedTuple):
    """The same rows in two designs."""

    smaller: Chunk
    larger: Chunk


class Aliasing(NamedTuple):
    """Changes in the coefficients that a test must ignore. They are for columns of length 1, so units do not matter."""

    directions: Array
    lengths: Array  # of the design's columns

    @staticmethod
    def of(directions: Array, squares: Array) -> Aliasing:
        lengths = np.sqrt(np.where(squares > 0, squares, 1))
        scaled = directions * lengths
        return Aliasing(scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300), lengths)

    def dropping(self, columns: Array, given: Array, outputs: int) -> Restrictions | None:
        """What the model loses without these `columns`, once the `given` ones are gone. It may lose nothing."""
        gone = _at_right_angles(self.directions, given)
        lost = _at_right_angles(np.vstack([self.directions, gone]), columns | given)
        if not len(lost):
            return None
        contrasts, assumed = (self._for_coefficients(each, outputs) for each in (lost, gone))
        return Restrictions(contrasts, np.zeros(len(contrasts)), assumed if len(assumed) else None)

    def _for_coefficients(self, contrasts: Array, outputs: int) -> Array:
        contrasts = contrasts * self.lengths
        return np.kron(np.eye(outputs), contrasts / np.abs(contrasts).max(axis=1, keepdims=True))


def _at_right_angles(directions: Array, columns: Array) -> Array:
    """A basis of the contrasts of these columns that no direction changes."""
    touched = columns & directions.any(axis=0)
    _, singular, axes = np.linalg.svd(directions[:, touched])
    free, plain = axes[np.count_nonzero(singular > ROUNDING) :], np.flatnonzero(columns & ~touched)
    basis = np.zeros((len(plain) + len(free), len(columns)))
    basis[np.arange(len(plain)), plain], basis[len(plain) :, touched] = 1, free
    return basis


def nesting(pairs: Rows, smaller_names: Sequence[str], larger: Fit) -> Restrictions:
    names, place = larger.sample.names, {name: j for j, name in enumerate(larger.sample.names)}
    ours = np.array([j for j, name in enumerate(smaller_names) if name in place], np.intp)
    theirs, width = np.array([place[name] for name in smaller_names if name in place], np.intp), len(names)
    differences, shifted, squares = pairs.reduce(partial(_differences, ours, theirs))
    if differences:
        raise different_rows()
    others = np.delete(np.arange(len(smaller_names)), ours)
    spanned, shift = np.eye(width)[theirs], np.zeros(width)
    if others.size or shifted:
        stacked = pairs.map(partial(_stacked, others))
        *made, shift = _in_terms_of(stacked, width, [*(smaller_names[j] for j in others.tolist()), "its offset"])
        spanned = np.vstack([spanned, *made])
    if larger.problem.basis.null is not None:
        spanned = np.vstack([spanned, larger.problem.basis.null])
    everything = np.ones(width, bool)
    restrictions = Aliasing.of(spanned, squares).dropping(everything, ~everything, larger.sample.family.outputs)
    if restrictions is None:
        raise OptionError("The two fits are the same model, so there is nothing to test.")
    return restrictions._replace(null=restrictions.contrasts @ np.tile(shift, larger.sample.family.outputs))


def different_rows() -> OptionError:
    return OptionError(
        "anova() needs two fits to the same rows, with the same response, weights and clusters. If a column has "
        "missing values, drop those rows before both fits."
    )


def _shift(pair: Pair) -> Array:
    smaller, larger = (np.zeros(len(chunk.y)) if chunk.offset is None else chunk.offset for chunk in pair)
    return smaller - larger


def _differences(ours: Array, theirs: Array, pair: Pair) -> tuple[int, int, Array]:
    """Whether the rows differ, how many offsets do, and each column's sum of squares.

    Columns that share a name are compared all at once, through one random linear combination.
    """
    smaller, larger = pair
    squares = larger.X.squares()
    if not all(np.array_equal(getattr(smaller, name), getattr(larger, name)) for name in SHARED):
        return 1, 0, squares
    mix = np.random.default_rng(0).uniform(1, 2, len(ours)) / np.sqrt(np.where(squares > 0, squares, 1))[theirs]
    mixed = [chunk.X.dot(np.bincount(at, mix, chunk.X.width)) for chunk, at in zip(pair, (ours, theirs), strict=True)]
    return int(np.abs(mixed[0] - mixed[1]).max() > 1e-9), int(np.count_nonzero(_shift(pair))), squares


def _stacked(others: Array, pair: Pair) -> Chunk:
    """The larger's columns, then the smaller's other ones, then the difference in their offsets."""
    parts = [pair.larger.X, pair.smaller.X.columns(others), Matrix(_shift(pair)[None])]
    return replace(pair.larger, X=Matrix.side_by_side(parts))


def _in_terms_of(stacked: Rows, width: int, added: Sequence[str]) -> Array:
    """For each added column, the coefficients that make it from the first `width`."""
    gram, dense_at = stacked.reduce(lambda chunk: (gram_of(chunk), [chunk.X.dense_at]))
    basis = condition(stacked, gram, dense_at[0], None)[2]
    if (outside := basis.kept[basis.kept >= width] - width).size:
        raise OptionError(
            f"The first fit is not nested in the second, which cannot make {listing([added[j] for j in outside], 4)}. "
            "Give the smaller fit first."
        )
    assert basis.null is not None
    return -np.linalg.lstsq(basis.null[:, width:], basis.null[:, :width], rcond=None)[0]
