"""The one way in: a formula and any table as a design.

Each column that balance= names is given a term, so that predictions and saved models carry its loadings.
"""

from collections.abc import Sequence

from robustlm.data.frames import column_names, is_partitioned
from robustlm.design.design import Design, from_formula
from robustlm.design.distributed import from_partitions
from robustlm.design.request import Request
from robustlm.design.spec import FormulaSpec
from robustlm.design.terms import LOADING, FormulaTerms
from robustlm.errors import OptionError, listing, suggestion
from robustlm.formula.factors import column_factor
from robustlm.formula.update import update_formula

MOST_VALUES = 100  # of a column with fractions


def read_design(text: str, data: object, request: Request) -> Design:
    return (from_partitions if is_partitioned(data) else from_formula)(text, data, request)


def read_with_loadings(formula: str, data: object, request: Request, columns: Sequence[str]) -> Design:
    """Read a design with a term for each of balance='s `columns`, in place of any that an earlier fit added."""

    def changed(design: Design, change: str) -> Design:
        return read_design(
            update_formula(_spec(design).formula, f". ~ . {change}", tuple(columns)), design.data, request
        )

    design = read_design(formula, data, request)
    if earlier := [factor.label for factor in _spec(design).formula.predictors if factor.is_call_of(LOADING)]:
        design = changed(design, " ".join(f"- {label}" for label in earlier))
    for column in () if _spec(design).absorbed else columns:  # absorbed effects are refused with the other options
        terms = FormulaTerms(_spec(design))
        if terms.factor_of(column) is not None:
            continue
        _check(column, design.data, _spec(design))
        term = f"{LOADING}({column_factor(column).label})"
        loaded = changed(design, f"+ {term}")
        levels = next(levels for label, levels in _spec(loaded).factors if label == term)
        if len(levels) > MOST_VALUES and any(isinstance(level, float) and level % 1 for level in levels):
            raise OptionError(f"balance= needs groups, but {column!r} is continuous. Cut it into bands first.")
        # A slope on a column with two values already gives each its own effect.
        if terms.slope_of(column) is None or len(levels) > 2:
            design = loaded
    return design


def _spec(design: Design) -> FormulaSpec:
    assert isinstance(design.spec, FormulaSpec)
    return design.spec


def _check(column: str, data: object, spec: FormulaSpec) -> None:
    if column not in (names := column_names(data)):
        raise OptionError(
            f"balance= names {column!r}, which is not a column.{suggestion(column, names)} "
            f"The columns are {listing(names, 30)}."
        )
    if column in spec.formula.response.columns:
        raise OptionError(f"balance= names the response {column!r}, which new rows will not have. Name a predictor.")
    if spec.constant is None or len(spec.pieces[0].codings) > 1:
        raise OptionError(f"balance={column!r} needs a model with an intercept. Remove the '0 +' or '- 1'.")
