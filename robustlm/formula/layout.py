"""Which columns a formula makes, as patsy chooses them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import patsy

from robustlm.errors import FormulaError, LimitError, listing, warn
from robustlm.formula.limits import MAX_FACTORS_IN_TERM, brief, check_columns
from robustlm.formula.terms import Formula, term_label
from robustlm.numerics.matrix import Array

SPARSE_FROM = 8  # indicator columns in a term
SPARSE_CELLS = 50_000  # below this, dense is quicker whatever the width

LevelList = list[Hashable] | None  # None for a numeric factor
Plan = tuple[tuple[str, tuple[tuple[int, bool], ...]], ...]  # each piece's term, and its (factor, coded in full?)


@dataclass(frozen=True)
class Coding:
    """One factor's columns within a piece."""

    factor: int  # among the formula's predictors
    suffixes: list[str]
    indicators: Array | None = None  # for each level, the column that is 1, or −1
    contrasts: Array | None = None  # (levels, columns), for a coding that is not by indicators


@dataclass(frozen=True)
class Piece:
    """A run of columns: all products of its factors' columns, the first factor's varying fastest."""

    term: str
    codings: list[Coding]
    sparse: bool = False

    @cached_property
    def width(self) -> int:
        return math.prod([len(coding.suffixes) for coding in self.codings])


class _Prototype:
    """Stands for a factor while patsy decides which codings are redundant."""

    origin = None

    def __init__(self, number: int, categorical: bool) -> None:
        self.number, self.categorical = number, categorical

    def name(self) -> str:
        return f"f{self.number}"

    def memorize_passes_needed(self, state: object, environment: object) -> int:
        return 0

    def eval(self, state: object, data: object) -> Array:
        return np.array([False, True], bool if self.categorical else float)


@lru_cache(maxsize=256)
def _plan(formula: Formula, categorical: tuple[bool, ...]) -> Plan:
    prototypes = {factor: _Prototype(i, categorical[i]) for i, factor in enumerate(formula.predictors)}
    terms = ((), *formula.terms) if formula.intercept else formula.terms
    labels = {patsy.Term([prototypes[factor] for factor in term]): term_label(term) for term in terms}
    (design,) = patsy.design_matrix_builders([list(labels)], lambda: iter([{}]), patsy.EvalEnvironment([{}]))
    return tuple(
        (
            labels[term],
            tuple(
                (f.number, f.categorical and len(piece.contrast_matrices[f].column_suffixes) == 2)
                for f in piece.factors
            ),
        )
        for term, pieces in design.term_codings.items()
        for piece in pieces
    )


def lay_out(
    formula: Formula, levels: Sequence[LevelList], widths: Sequence[int], contrasts: Sequence[object], rows: int
) -> list[Piece]:
    """`widths` holds a numeric factor's columns, or a categorical one's levels."""
    categorical = tuple(each is not None for each in levels)
    least = {
        factor: (width - is_categorical, is_categorical)
        for factor, width, is_categorical in zip(formula.predictors, widths, categorical, strict=True)
    }
    for term in formula.terms:
        check_columns(math.prod(least[factor][0] for factor in term), term_label(term))
        if sum(least[factor][1] for factor in term) > MAX_FACTORS_IN_TERM:
            raise LimitError(
                f"{brief(term_label(term))} crosses more than {MAX_FACTORS_IN_TERM} categorical factors. "
                "Use lower-order interactions."
            )
    plan = _plan(formula, categorical)
    sizes = [math.prod(widths[i] - (categorical[i] and not full) for i, full in factors) for _, factors in plan]
    check_columns(sum(sizes), plan[sizes.index(max(sizes))][0], max(sizes))
    pieces = []
    for label, factors in plan:
        codings = [
            categorical_coding(i, formula.predictors[i].label, levels[i] or [], contrasts[i], full)
            if categorical[i]
            else numeric_coding(i, widths[i])
            for i, full in factors
        ]
        cells = math.prod(len(coding.suffixes) for coding in codings if coding.indicators is not None)
        pieces.append(Piece(label, codings, cells >= SPARSE_FROM and cells * rows >= SPARSE_CELLS))
    for factor, each in zip(formula.predictors, levels, strict=True):
        if each is not None and len(each) == 1:
            warn(
                f"{factor.label!r} is {each[0]!r} in every row used, so its effect cannot be estimated. "
                "Drop the term, or check any filter."
            )
    return [piece for piece in pieces if piece.width]


def numeric_coding(factor: int, width: int) -> Coding:
    return Coding(factor, [""] if width == 1 else [f"[{j}]" for j in range(width)])


def _contrast_matrix(contrast: Any, levels: Sequence[Hashable], full: bool) -> patsy.ContrastMatrix:
    """From anything that patsy's C() takes: a coding, its class, or a matrix."""
    contrast = patsy.Treatment() if contrast is None else contrast() if callable(contrast) else contrast
    if hasattr(contrast, "code_with_intercept"):
        return contrast.code_with_intercept(levels) if full else contrast.code_without_intercept(levels)
    if isinstance(contrast, patsy.ContrastMatrix):
        return contrast
    return patsy.ContrastMatrix(contrast, [f"[custom{j}]" for j in range(np.shape(contrast)[1])])


def categorical_coding(factor: int, label: str, levels: Sequence[Hashable], contrast: object, full: bool) -> Coding:
    try:
        coded = _contrast_matrix(contrast, levels, full)
        if len(coded.matrix) != len(levels) or not np.isfinite(coded.matrix).all():
            raise ValueError("it needs one row of numbers for each level")
    except Exception as error:
        raise FormulaError(
            f"Cannot apply the contrast in {label!r}: {error}. The levels are {listing(levels)}."
        ) from error
    matrix = np.asarray(coded.matrix, float)
    level, column = np.nonzero(matrix)
    if len(set(level.tolist())) < len(level) or (matrix[level, column] != 1).any():
        return Coding(factor, list(coded.column_suffixes), contrasts=matrix)
    indicators = np.full(len(levels), -1, np.int32)
    indicators[level] = column
    return Coding(factor, list(coded.column_suffixes), indicators)


def column_names(formula: Formula, pieces: Sequence[Piece]) -> list[str]:
    names = []
    for piece in pieces:
        parts = [
            [formula.predictors[coding.factor].label + suffix for suffix in coding.suffixes] for coding in piece.codings
        ]
        names += [":".join(combination[::-1]) or "Intercept" for combination in itertools.product(*parts[::-1])]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise FormulaError(f"Two coefficients would both be named {twice!r}. Rename the column or level that clashes.")
    return names


def constant_coefficients(pieces: Sequence[Piece], width: int) -> Array | None:
    """The intercept, or a factor coded in full; patsy puts either first."""
    first = pieces[0]
    if not all(coding.indicators is not None and coding.indicators.min() >= 0 for coding in first.codings):
        return None
    constant = np.zeros(width)
    constant[: first.width] = 1
    return constant


def dense_columns(pieces: Sequence[Piece]) -> Array:
    return np.flatnonzero([not piece.sparse for piece in pieces for _ in range(piece.width)])
