"""Checking that the parts of a saved spec agree, beyond what its schema can say."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from robustlm.design.design import Spec
from robustlm.design.spec import FormulaSpec
from robustlm.errors import SavedModelError, listing
from robustlm.families.base import Family
from robustlm.formula.evaluation import Learned, Levels, Summary, live_nodes
from robustlm.formula.limits import MAX_DEGREE, check_columns
from robustlm.formula.vocabulary import transforms
from robustlm.formula.vocabulary.functions import FUNCTIONS
from robustlm.formula.vocabulary.patsy_internals import UsersTransform
from robustlm.saving.shapes import State, insist
from robustlm.saving.spec_schema import MODULES, forbidden


def check_parts(spec: Spec, state: State, factors: Sequence[State]) -> None:
    """`spec` was built from `state`, whose `factors` are given in the formula's order."""
    if isinstance(spec, FormulaSpec):
        _check_no_code(spec, state)
        _check_factors(spec, state, factors)
        _check_blocks(spec, state)
    else:
        insist(spec.constant is None or len(spec.constant) == len(spec.names), "the constant has the wrong length")
    insist(0 < len(spec.names) == len(set(spec.names)), "the coefficients' names are not distinct")
    _check_family(spec.family, state["family"])


def _check_family(family: Family, saved: State) -> None:
    classes = saved["classes"]
    insist(saved["options"].keys() == family.settings.keys(), "the family's options are wrong")
    least = 2 if family.most_classes else 0
    insist(least <= len(set(classes)) == len(classes) <= family.most_classes, "the classes are wrong")


def _check_no_code(spec: FormulaSpec, state: State) -> None:
    modules, own = {"np": "numpy", "pd": "pandas", **state["modules"]}, {*state["constants"], *state["functions"]}
    for factor, memory in zip(spec.formula.factors, spec.reader.memories, strict=True):
        if culprit := forbidden(factor.tree, memory.states, own, modules):
            raise SavedModelError(
                f"A saved model cannot hold {culprit} in {factor.label!r}, because loading never runs code from the "
                "file. Compute the term as a column, or put it in a function of your own and pass that to load."
            )
    if unknown := set(modules.values()) - set(MODULES):
        raise SavedModelError(
            f"A saved model cannot use the module {listing(sorted(unknown))}. Import the function by its own name."
        )


def _check_factors(spec: FormulaSpec, state: State, factors: Sequence[State]) -> None:
    formula, own = spec.formula, {*state["constants"], *state["functions"]}
    order = list(dict.fromkeys(i for term in state["terms"] for i in term))
    insist(all(state["terms"]) and order == list(range(len(spec.levels))), "the terms do not match the predictors")
    insist(len(formula.predictors) == len(spec.levels), "a predictor is repeated")
    insist(all(each.levels.is_unique and len(each.levels) for each in spec.absorbed), "absorbed levels are repeated")
    for position, (factor, saved) in enumerate(zip(formula.factors, factors, strict=True)):
        memory = spec.reader.memories[position]
        insist(factor.columns == tuple(c["name"] for c in saved["columns"]), f"{factor.label!r} lists other columns")
        for each in memory.types.values():
            pd.Timestamp(0, tz=each.zone)
        nodes = live_nodes(factor.tree, memory.states)
        insist(memory.states.keys() <= {n.text for n in nodes if n.columns}, f"{factor.label!r} has a stray constant")
        for node in nodes:
            learned = memory.states.get(node.text)
            if node.kind == "call" and node.args[0].kind == "name" and node.verb not in own:
                learns = isinstance(FUNCTIONS.get(node.verb), transforms.Transform)
                insist(learns == hasattr(learned, "apply"), f"{node.text!r} has the wrong kind of constants")
            width = _width(learned)
            if width and node is factor.tree:
                insist(width == spec.widths.get(position - 1, width), f"{node.text!r} makes other columns")


def _width(state: Learned | None) -> int | None:
    """The number of columns that a saved transform makes, found by applying it. None if that depends on its input."""
    if isinstance(state, transforms.Scaling):
        insist(len(np.ravel(state.centre - state.unit)), "a scaling is empty")
    elif isinstance(state, transforms.Tensor):
        if state.constraints is not None:
            return state.apply(np.ones((1, state.constraints.shape[1])), "").shape[1]
    elif state is not None and not isinstance(state, Summary | Levels | UsersTransform):
        check_columns(len(getattr(state, "knots", ())) - 2 * MAX_DEGREE, "knots")
        with warnings.catch_warnings(action="ignore"):
            columns = state.apply(np.zeros(1), "")
        insist(columns.ndim == 2 and columns.size, "a basis has no columns")
        return columns.shape[1]
    return None


def _check_blocks(spec: FormulaSpec, state: State) -> None:
    check_columns(sum(piece.width for piece in spec.pieces), spec.description)
    for piece, block in zip(spec.pieces, state["blocks"], strict=True):
        term, factors = block["term"], [coding.factor for coding in piece.codings]
        belongs = not factors if term is None else term >= 0 and factors and {*factors} <= {*state["terms"][term]}
        insist(belongs and piece.width and len({*factors}) == len(factors), f"the columns of {piece.term!r} are wrong")
        insist(
            not piece.sparse or any(c.indicators is not None for c in piece.codings), f"{piece.term!r} is not sparse"
        )
        for coding in piece.codings:
            levels, width, indicators = spec.levels[coding.factor], len(coding.suffixes), coding.indicators
            if levels is None:
                fits = indicators is None and coding.contrasts is None and width == spec.widths[coding.factor]
            elif indicators is None:
                fits = np.shape(coding.contrasts) == (len(levels), width)  # type: ignore[arg-type]
            else:
                fits = (
                    coding.contrasts is None and len(indicators) == len(levels) and {*indicators} <= {*range(-1, width)}
                )
            insist(fits, f"the coding of {piece.term!r} does not match its levels")
