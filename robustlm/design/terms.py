"""The terms that ridge=, lasso= and balance= name, free of the way their factors happen to be coded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy

from robustlm.data.values import Numbers
from robustlm.design.matrices import MatrixSpec
from robustlm.design.spec import FormulaSpec
from robustlm.errors import OptionError, listing, suggestion
from robustlm.formula.filling import fill
from robustlm.formula.terms import term_label
from robustlm.numerics.matrix import Array
from robustlm.problems.terms import Grouping, NamedTerm

LOADING = "balanced"  # balanced(region) is the term that balance="region" adds, if the formula lacks that factor


def terms_of(spec: FormulaSpec | MatrixSpec) -> FormulaTerms | MatrixTerms:
    return FormulaTerms(spec) if isinstance(spec, FormulaSpec) else MatrixTerms(spec)


def _unknown(name: str, labels: Sequence[str]) -> OptionError:
    return OptionError(
        f"The penalty names {name!r}, which is not a term that can be penalised.{suggestion(name, labels)} "
        f"The terms are {listing(labels, 20)}."
    )


@dataclass(frozen=True)
class MatrixTerms:
    """Each column is a term."""

    spec: MatrixSpec

    def named(self, names: Sequence[str]) -> list[NamedTerm]:
        columns = self.spec.term_factors
        if unknown := [name for name in names if name not in columns]:
            raise _unknown(unknown[0], list(columns))
        return [NamedTerm(np.array([*columns[name]])) for name in names]

    def grouping(self, column: str) -> Grouping:
        raise OptionError("A matrix has no factors, so fit_matrix takes only balance=True. Use fit with a formula.")


@dataclass(frozen=True)
class FormulaTerms:
    spec: FormulaSpec
    _coded: dict[str, NamedTerm] = field(default_factory=dict)  # so that the folds of a cross-validation share them

    def named(self, names: Sequence[str]) -> list[NamedTerm]:
        labels, factors = [self.label(name) for name in names], self.spec.term_factors
        for label in labels:
            if labels.count(label) > 1:
                raise OptionError(f"The penalties name {label!r} in two spellings. Use one.")
            for other in factors.keys() - labels:
                if factors[label] < factors[other] <= factors[label].union(self.spec.categorical):
                    raise OptionError(
                        f"{other!r} is free and contains {label!r}, so a penalty on that would depend on the "
                        f"reference level. Name {other!r} too."
                    )
        return [self._term(label) for label in labels]

    def label(self, name: str) -> str:
        """A term's label, in any order of its factors. A column stands for the one term that is made of it alone."""
        formula = self.spec.formula
        terms = [term for term in formula.terms if not term[0].is_call_of(LOADING)]
        parts = sorted(name.replace(" ", "").split(":"))
        found = [term for term in terms if sorted(term_label(term).replace(" ", "").split(":")) == parts]
        found = found or [term for term in terms if sorted(c for f in term for c in f.columns) in (parts, [name])]
        if len(found) != 1:
            raise _unknown(name, [term_label(term) for term in terms])
        return term_label(found[0])

    def _term(self, label: str) -> NamedTerm:
        if label not in self._coded:
            columns, categorical = np.flatnonzero(np.array(self.spec.terms) == label), self.spec.categorical
            factors = tuple(j for j, i in enumerate(categorical) if i in self.spec.term_factors[label])
            self._coded[label] = NamedTerm(columns, factors, self._in_cells(label) if factors else None)
        return self._coded[label]

    def _in_cells(self, label: str) -> Array:
        """Lay the term and its margins out on a grid with one row for each cell and numeric column, and invert that."""
        spec, factors = self.spec, self.spec.term_factors[label]
        categorical, numeric = sorted(factors.intersection(spec.categorical)), factors.difference(spec.categorical)
        within = [numeric <= {coding.factor for coding in piece.codings} <= factors for piece in spec.pieces]
        pieces = [replace(piece, sparse=False) for piece, inside in zip(spec.pieces, within, strict=True) if inside]
        sizes = {c.factor: len(c.suffixes) for piece in pieces for c in piece.codings if c.factor in numeric}
        sizes |= {i: len(spec.levels[i] or ()) for i in categorical}
        grid = dict(zip(sizes, np.indices(list(sizes.values())).reshape(len(sizes), -1), strict=True))
        values = [
            Numbers(np.eye(sizes[i])[:, grid[i]]) if i in numeric else grid.get(i) for i in range(len(spec.levels))
        ]
        columns = np.flatnonzero(np.repeat(within, [piece.width for piece in spec.pieces]))
        rows = math.prod(sizes.values())
        on_grid = fill(pieces, values, rows).dense if pieces else np.zeros((0, rows))
        constant = None if numeric or within[0] else spec.constant  # where another term holds it
        try:
            with_constant = np.vstack([on_grid, np.ones((int(constant is not None), rows))])
            grid_lu = scipy.sparse.linalg.splu(scipy.sparse.csc_array(with_constant.T))
        except ValueError, RuntimeError:  # not square, or singular
            raise OptionError(
                f"The formula does not give each level of {label!r} an effect of its own. Add the lower-order terms, "
                "and use a contrast of full rank."
            ) from None
        inverse = grid_lu.solve(np.eye(rows))
        in_cells = np.zeros((len(spec.names), rows)) if constant is None else np.outer(constant, inverse[-1])
        in_cells[columns] = inverse[: len(columns)]
        return in_cells.reshape(len(spec.names), -1, math.prod(sizes[i] for i in categorical))

    def factor_of(self, column: str) -> tuple[int, str] | None:
        """A predictor with the column's own groups, and the smallest term that gives each an effect."""
        predictors, categorical = self.spec.formula.predictors, self.spec.categorical
        found = [
            (len(factors), i, label)
            for label, factors in self.spec.term_factors.items()
            for i in factors
            if factors.issubset(categorical) and predictors[i].columns == (column,)
            if predictors[i].keeps_groups
        ]
        return min(found)[1:] if found else None

    def slope_of(self, column: str) -> str | None:
        """The term that is the column itself."""
        return next((t[0].label for t in self.spec.formula.terms if len(t) == 1 and t[0].column == column), None)

    def grouping(self, column: str) -> Grouping:
        spec, nothing = self.spec, np.zeros(0, np.intp)
        if (found := self.factor_of(column)) is None:
            return Grouping(None, (), 1.0 * (np.array(spec.terms) == self.slope_of(column))[:, None], nothing)
        (predictor, label), categorical = found, self.spec.categorical
        term, factor = self._term(label), categorical.index(predictor)
        assert term.in_cells is not None
        cells = term.in_cells.reshape(-1, *(len(spec.levels[categorical[j]] or ()) for j in term.factors))
        indicators = cells.sum(axis=tuple(1 + axis for axis, j in enumerate(term.factors) if j != factor))
        added = spec.formula.predictors[predictor].is_call_of(LOADING)
        return Grouping(factor, spec.levels[predictor] or (), indicators, term.columns if added else nothing)
