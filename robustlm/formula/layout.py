"""Which columns a formula makes, as patsy chooses them."""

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

type LevelList = list[Hashable] | None  # None for a numeric factor
type CodingPlan = list[tuple[str, list[tuple[int, bool]]]]  # each piece's term, and which factors are coded in full


@dataclass(frozen=True)
class Coding:
    """How one factor is turned into columns within a piece: by indicators, by contrasts, or as its own numbers."""

    factor: int  # among the formula's predictors
    suffixes: list[str]
    indicators: Array | None = None  # for each level, the column that is 1, or −1
    contrasts: Array | None = None  # (levels, columns), for a coding that is not by indicators


@dataclass(frozen=True)
class Piece:
    """Consecutive columns of one term: all products of its factors' columns, the first factor's varying fastest."""

    term: str
    codings: list[Coding]
    sparse: bool = False

    @cached_property
    def width(self) -> int:
        return math.prod([len(coding.suffixes) for coding in self.codings])


@lru_cache(maxsize=256)
def _plan(formula: Formula, categorical: tuple[bool, ...]) -> CodingPlan:
    """Ask patsy which factors to code in full, by giving it a stand-in with two values for each factor."""
    stand_ins = {factor: patsy.LookupFactor(str(i)) for i, factor in enumerate(formula.predictors)}
    data = {str(i): np.array([0, 1], bool if has_levels else float) for i, has_levels in enumerate(categorical)}
    terms = ((), *formula.terms) if formula.intercept else formula.terms
    labels = {patsy.Term([stand_ins[factor] for factor in term]): term_label(term) for term in terms}
    (design,) = patsy.design_matrix_builders([list(labels)], lambda: iter([data]), patsy.EvalEnvironment([{}]))
    plan = []
    for term, pieces in design.term_codings.items():
        for piece in pieces:
            full = [factor for factor, coding in piece.contrast_matrices.items() if len(coding.column_suffixes) == 2]
            plan.append((labels[term], [(int(factor.name()), factor in full) for factor in piece.factors]))
    return plan


def lay_out(
    formula: Formula, levels: Sequence[LevelList], widths: Sequence[int], contrasts: Sequence[object], rows: int
) -> list[Piece]:
    """The design's columns, in pieces. `widths` counts a numeric factor's columns, or a categorical one's levels."""
    categorical = tuple(each is not None for each in levels)
    with_levels = set(itertools.compress(formula.predictors, categorical))
    for term in formula.terms:
        if len(with_levels.intersection(term)) > MAX_FACTORS_IN_TERM:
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
            else Coding(i, [""] if widths[i] == 1 else [f"[{j}]" for j in range(widths[i])])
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
    """Coefficients that give 1 on every row: those of the intercept or a fully coded factor, which patsy puts first."""
    first = pieces[0]
    if not all(coding.indicators is not None and coding.indicators.min() >= 0 for coding in first.codings):
        return None
    constant = np.zeros(width)
    constant[: first.width] = 1
    return constant


def dense_columns(pieces: Sequence[Piece]) -> Array:
    return np.flatnonzero([not piece.sparse for piece in pieces for _ in range(piece.width)])
