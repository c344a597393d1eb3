"""The terms of a design that use some of the data's columns. Only they need building again when those change."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from robustlm.design.design import Spec
from robustlm.design.matrices import MatrixSpec
from robustlm.errors import OptionError, listing, suggestion
from robustlm.formula.factors import Factor
from robustlm.formula.terms import term_label
from robustlm.numerics.matrix import Array


@dataclass(frozen=True)
class Subdesign:
    spec: Spec  # it builds those terms and offsets alone
    positions: Array  # of its columns in the whole design
    reads: tuple[str, ...]  # all the data's columns that it needs

    @property
    def may_jump(self) -> bool:
        """Whether a term may be discontinuous, as any expression may. Plain columns and their products are smooth."""
        return not isinstance(self.spec, MatrixSpec) and not all(each.column for each in self.spec.formula.factors[1:])


def check_variables(spec: Spec, columns: Collection[str]) -> None:
    """Refuse a column that cannot be changed."""
    known = spec.columns
    for column in columns:
        if column not in known:
            raise OptionError(
                f"{column!r} is not a variable of the model.{suggestion(column, known)} "
                + (f"Name a column of the data that it uses: {listing(known, 20)}." if known else "It has none.")
            )
    for term in () if isinstance(spec, MatrixSpec) else spec.formula.absorbed:
        if _uses(term, columns):
            raise OptionError(
                f"{term_label(term)!r} is among the absorbed effects, so it cannot vary. Write factor(g) for it."
            )


def _uses(factors: Iterable[Factor], columns: Collection[str]) -> bool:
    return any(column in columns for factor in factors for column in factor.columns)


def subdesign(spec: Spec, columns: Collection[str]) -> Subdesign:
    check_variables(spec, columns)
    if isinstance(spec, MatrixSpec):
        positions = np.flatnonzero([name in columns for name in spec.names])
        names = [spec.names[j] for j in positions]
        return Subdesign(replace(spec, names=names, named=True), positions, tuple(names))
    whole = spec.formula
    terms = tuple(term for term in whole.terms if _uses(term, columns))
    offsets = tuple(each for each in whole.offsets if _uses([each], columns))
    formula, labels = replace(whole, terms=terms, offsets=offsets, absorbed=()), set(map(term_label, terms))
    before = [whole.predictors.index(factor) for factor in formula.predictors]
    memories = [spec.reader.memories[whole.factors.index(factor)] for factor in formula.factors]
    pieces = [
        replace(piece, codings=[replace(coding, factor=before.index(coding.factor)) for coding in piece.codings])
        for piece in spec.pieces
        if piece.term in labels
    ]
    reader = replace(spec.reader, formula=formula, memories=memories)
    cut = replace(spec, reader=reader, levels=[spec.levels[j] for j in before], pieces=pieces, absorbed=())
    return Subdesign(cut, np.flatnonzero([term in labels for term in spec.terms]), cut.columns)
