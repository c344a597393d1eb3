"""The restrictions on a model's coefficients that make it a smaller model, however the two code their columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from robustlm.core.basis import condition, gram_of
from robustlm.core.matrix import Array, Matrix
from robustlm.core.rows import Chunk, Rows
from robustlm.errors import OptionError, listing
from robustlm.fitting.fit import Fit
from robustlm.fitting.joint import Restrictions

SHARED = ("y", "weights", "counts", "clusters", "groups")


class Pair(NamedTuple):
    """The same rows in two designs."""

    smaller: Chunk
    larger: Chunk


def nesting(pairs: Rows, smaller_names: Sequence[str], larger: Fit) -> Restrictions:
    names, place = larger.sample.names, {name: j for j, name in enumerate(larger.sample.names)}
    ours = np.array([j for j, name in enumerate(smaller_names) if name in place], np.intp)
    theirs, width = np.array([place[smaller_names[j]] for j in ours], np.intp), len(names)
    differences, shifted, squares = pairs.reduce(partial(_survey, ours, theirs))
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
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    spanned *= lengths
    spanned /= np.maximum(np.linalg.norm(spanned, axis=1, keepdims=True), 1e-300)
    contrasts = scipy.linalg.null_space(np.vstack([spanned, np.zeros(width)]), 1e-8).T * lengths
    if not len(contrasts):
        raise OptionError("The two fits are the same model, so there is nothing to test.")
    contrasts /= np.abs(contrasts).max(axis=1, keepdims=True)  # on the scale of the coefficients
    outputs = larger.sample.family.outputs
    return Restrictions(np.kron(np.eye(outputs), contrasts), np.tile(contrasts @ shift, outputs))


def different_rows() -> OptionError:
    return OptionError(
        "anova() needs two fits to the same rows, with the same response, weights and clusters. If a column has "
        "missing values, drop those rows before both fits."
    )


def _shift(pair: Pair) -> Array:
    smaller, larger = (np.zeros(len(chunk.y)) if chunk.offset is None else chunk.offset for chunk in pair)
    return smaller - larger


def _survey(ours: Array, theirs: Array, pair: Pair) -> tuple[int, int, Array]:
    """Counts of differences in the rows and in the offsets. Columns of one name are compared through a random mix."""
    smaller, larger = pair
    squares = larger.X.squares()
    if not all(np.array_equal(getattr(smaller, name), getattr(larger, name)) for name in SHARED):
        return 1, 0, squares
    mix = np.random.default_rng(0).uniform(1, 2, len(ours)) / np.sqrt(np.where(squares > 0, squares, 1))[theirs]
    mixed = [chunk.X.dot(np.bincount(at, mix, chunk.X.width)) for chunk, at in zip(pair, (ours, theirs), strict=True)]
    return int(np.abs(mixed[0] - mixed[1]).max() > 1e-9), int(np.count_nonzero(_shift(pair))), squares


def _stacked(others: Array, pair: Pair) -> Chunk:
    """The larger's columns, then the smaller's other ones, then the difference in their offsets."""
    X, Z = pair.larger.X, pair.smaller.X.columns(others)
    dense = np.vstack([X.dense, Z.dense, _shift(pair)])
    dense_at = np.concatenate([X.dense_at, X.width + Z.dense_at, [X.width + Z.width]])
    sparse = [(each.codes + start, each.values) for each, start in ((X, 0), (Z, X.width)) if not each.is_dense]
    entries = (np.hstack(parts) for parts in zip(*sparse, strict=True))
    return replace(pair.larger, X=Matrix(dense, X.width + Z.width + 1, dense_at, *entries))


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
