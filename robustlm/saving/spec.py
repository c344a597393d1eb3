"""A spec as plain data, and back. Reading one from a file never runs code that the file chose."""

import importlib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame
from robustlm.data.types import ColumnType
from robustlm.data.values import plain
from robustlm.design.absorbed import Absorbed
from robustlm.design.design import Design, Spec
from robustlm.design.distributed import PartitionedDesign, partitioned_design
from robustlm.design.matrices import MatrixSpec
from robustlm.design.reader import Reader
from robustlm.design.request import PER_ROW_OPTIONS, Request
from robustlm.design.spec import FormulaSpec
from robustlm.errors import SavedModelError, listing
from robustlm.families import FAMILIES, as_family
from robustlm.families.base import Family
from robustlm.formula.evaluation import Learned, Levels, Memory, Summary
from robustlm.formula.expressions import read_expression
from robustlm.formula.factors import Factor, column_factor
from robustlm.formula.layout import Coding, Piece
from robustlm.formula.terms import Formula, term_label
from robustlm.formula.tokens import tokenize
from robustlm.formula.vocabulary import transforms
from robustlm.formula.vocabulary.patsy_internals import UsersTransform
from robustlm.numerics.matrix import Matrix
from robustlm.numerics.rows import PER_ROW, Chunk, MemoryRows, gather
from robustlm.saving.migrations import format1, format1_spec
from robustlm.saving.migrations.format1_spec import OLD_MEANINGS
from robustlm.saving.shapes import State, check, listed
from robustlm.saving.spec_checks import check_parts
from robustlm.saving.spec_schema import CODING, COLUMN_TYPE, LABEL, LEARNED, SPEC

# The class of each kind in LEARNED, whose fields are in the schema's order.
_CLASSES: dict[str, type] = {
    "summary": Summary,
    "levels": Levels,
    "scaling": transforms.Scaling,
    "powers": transforms.Powers,
    "polynomials": transforms.Polynomials,
    "b_splines": transforms.BSplines,
    "natural_splines": transforms.NaturalSplines,
    "cubic_splines": transforms.CubicSplines,
    "tensor": transforms.Tensor,
    "own_transform": UsersTransform,
}
_ARRAYS = {"centre", "unit", "knots", "constraints"}


def to_state(spec: Spec) -> dict[str, Any]:
    """In the shape of `spec_schema.SPEC`. The caller's functions are left out, and listed by name."""
    family = _family_to_state(spec.family)
    if isinstance(spec, MatrixSpec):
        own = {"names": spec.names, "named": spec.named, "response": spec.response, "constant": listed(spec.constant)}
        return {"kind": "matrix", "family": family, **own}
    reader, formula = spec.reader, spec.formula
    factors = (_factor_to_state(reader, position) for position in range(len(formula.factors)))
    positions = {factor: i for i, factor in enumerate(formula.predictors)}
    terms = {term_label(term): i for i, term in enumerate(formula.terms)}
    modules, variables = _split_variables(reader.variables)
    return {
        "kind": "formula",
        "family": family,
        "formula": formula.text,
        "response": next(factors),
        "predictors": [{**next(factors), "levels": levels} for levels in spec.levels],
        "offsets": [next(factors) for _ in formula.offsets],
        "absorbed": [
            [{**next(factors), "levels": _labels(each.levels.get_level_values(i))} for i in range(each.levels.nlevels)]
            for each in spec.absorbed
        ],
        "intercept": formula.intercept,
        "terms": [[positions[factor] for factor in term] for term in formula.terms],
        "blocks": [_block(piece, terms[piece.term] if piece.codings else None) for piece in spec.pieces],
        "roles": reader.extra_columns,
        "constants": {name: value for name, value in variables.items() if not callable(value)},
        "functions": sorted(own_functions(spec)),
        "modules": modules,
    }


def _labels(labels: Sequence[object]) -> list[object]:
    return [label if isinstance(label, LABEL) else plain(label) for label in labels]


def _split_variables(variables: Mapping[str, object]) -> tuple[dict[str, str], dict[str, object]]:
    """Split the caller's variables into the modules, given by their names, and all the others."""
    modules = {name: value.__name__ for name, value in variables.items() if inspect.ismodule(value)}
    return modules, {name: variables[name] for name in variables if name not in modules and name not in OLD_MEANINGS}


def own_functions(spec: Spec) -> dict[str, Any]:
    variables = {} if isinstance(spec, MatrixSpec) else _split_variables(spec.reader.variables)[1]
    return {name: value for name, value in variables.items() if callable(value)}


def _family_to_state(family: Family) -> State:
    """A family of the user's own stands for itself, which only a pickle can hold."""
    name = family.name if type(FAMILIES.get(family.name)) is type(family) else family
    return {"name": name, "options": {k: float(v) for k, v in family.settings.items()}, "classes": list(family.classes)}


def _factor_to_state(reader: Reader, position: int) -> State:
    factor, memory = reader.formula.factors[position], reader.memories[position]
    types = {
        name: dict(zip(COLUMN_TYPE, each._replace(levels=_labels(each.levels)), strict=True))  # type: ignore[arg-type]
        for name, each in memory.types.items()
    }
    return {
        "name": factor.label,
        "expression": factor.tree.text,
        "columns": [{"name": c, "needed": c not in factor.sees_missing, "type": types.get(c)} for c in factor.columns],
        "learned": {text: _learned_to_state(state) for text, state in memory.states.items()},
        "makes_gaps": factor.makes_missing,
        "row_by_row": not memory.needs_other_rows,
    }


def _learned_to_state(state: Learned) -> State:
    if isinstance(state, Summary) and isinstance(state.value, pd.Series):
        return {"kind": "lookup", "labels": state.value.index.tolist(), "values": state.value.tolist()}
    kind = next(kind for kind, each in _CLASSES.items() if isinstance(state, each))
    pairs = zip(LEARNED[kind], vars(state).values(), strict=True)
    return {"kind": kind, **{k: listed(np.atleast_1d(v)) if k in _ARRAYS and v is not None else v for k, v in pairs}}


def _block(piece: Piece, term: int | None) -> State:
    codings = [{name: listed(getattr(coding, name)) for name in CODING} for coding in piece.codings]
    return {"term": term, "sparse": bool(piece.sparse), "codings": codings}


def from_state(state: State, functions: Mapping[str, Any]) -> Spec:
    """Rebuild a spec that was saved in any format. Call `check_storable` first on a state that came from a file."""
    state = _current(state)
    if absent := [name for name in state.get("functions", ()) if not callable(functions.get(name))]:
        raise SavedModelError(
            f"The formula calls your own {listing(absent)}, and a file holds no code. "
            f"Pass it in: robustlm.load(path, functions={{{absent[0]!r}: {absent[0]}}})."
        )
    own = {name: functions[name] for name in state.get("functions", ())}
    return _spec(state, {**state.get("constants", {}), **_imported(state.get("modules", {})), **own})


def _current(state: State) -> State:
    return format1_spec.upgrade(state) if isinstance(state["family"], str) else state


def _spec(state: State, variables: Mapping[str, object]) -> Spec:
    saved = state["family"]
    family = replace(as_family(saved["name"]), **saved["options"]).with_classes(saved["classes"])
    if state["kind"] == "matrix":
        return MatrixSpec(state["names"], state["named"], state["response"], family, _array(state["constant"]))
    predictors = [_factor(each) for each in state["predictors"]]
    formula = Formula(
        state["formula"],
        _factor(state["response"]),
        state["intercept"],
        tuple(tuple(predictors[i] for i in term) for term in state["terms"]),
        tuple(map(_factor, state["offsets"])),
        tuple(tuple(map(_factor, term)) for term in state["absorbed"]),
    )
    factors = _factors(state)
    reader = Reader(
        formula,
        {**{name: OLD_MEANINGS[name] for name in formula.names if name in OLD_MEANINGS}, **variables},
        [_memory(each) for each in factors],
        state["roles"],
        family,
    )
    pieces = [
        Piece(
            term_label(() if block["term"] is None else formula.terms[block["term"]]),
            [
                Coding(c["factor"], c["suffixes"], _array(c["indicators"], np.int32), _array(c["contrasts"]))
                for c in block["codings"]
            ],
            block["sparse"],
        )
        for block in state["blocks"]
    ]
    levels = [each["levels"] for each in state["predictors"]]
    return FormulaSpec(reader, family, levels, pieces, [_absorbed(term) for term in state["absorbed"]])


def _array(values: list[Any] | None, kind: type = float) -> np.ndarray | None:
    return None if values is None else np.array(values, kind)


def _factors(state: State) -> list[State]:
    """In the order of `Formula.factors`."""
    if state["kind"] == "matrix":
        return []
    absorbed = [factor for term in state["absorbed"] for factor in term]
    return [state["response"], *state["predictors"], *state["offsets"], *absorbed]


def _factor(state: State) -> Factor:
    text, needed = state["expression"], {column["name"]: column["needed"] for column in state["columns"]}
    tokens = tokenize(text)
    bare = len(tokens) == 1 and text in needed
    tree = column_factor(text).tree if bare else read_expression(text, tokens, needed)
    return Factor(
        tree.code, state["name"], tree, frozenset(name for name in needed if not needed[name]), state["makes_gaps"]
    )


def _memory(state: State) -> Memory:
    saved = {column["name"]: column["type"] for column in state["columns"] if column["type"]}
    types = {name: ColumnType(*map(each.get, COLUMN_TYPE)) for name, each in saved.items()}
    types = {name: each._replace(levels=tuple(each.levels)) for name, each in types.items()}
    return Memory(types, {text: _learned(each) for text, each in state["learned"].items()}, not state["row_by_row"])


def _learned(state: State) -> Learned:
    if state["kind"] == "lookup":
        return Summary(pd.Series(state["values"], pd.Index(state["labels"])))
    return _CLASSES[state["kind"]](*(_array(state[k]) if k in _ARRAYS else state[k] for k in LEARNED[state["kind"]]))


def _absorbed(term: Sequence[State]) -> Absorbed:
    names = [factor["name"] for factor in term]
    levels = pd.MultiIndex.from_arrays([factor["levels"] for factor in term], names=names)
    return Absorbed(":".join(names), levels if len(term) > 1 else levels.get_level_values(0))


def check_storable(state: State) -> None:
    """Raise SavedModelError unless a saved spec fits the schema, its parts agree, and its formula holds no code."""
    try:
        state = _current(state)
        if isinstance(state["family"]["name"], Family):
            raise SavedModelError("A file cannot hold a family of your own. Keep the model with pickle.")
        check(state, SPEC, "spec")
        check_parts(_spec(state, {}), state, _factors(state))
    except SavedModelError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError, RecursionError) as error:
        raise SavedModelError(
            f"The model's formula is damaged, or is not one that a file can hold ({str(error).rstrip('.')}). "
            "Save it again, or keep it with pickle."
        ) from error


_COUNTS = ("dropped", "unweighted", "rows_of_trials")
_IN_MEMORY = ("positions", "extra_columns", "groupings", "singletons", "zero_groups")


def rows_to_state(design: Design) -> dict[str, Any]:
    """The training rows for a pickle, as arrays and frames, so that it does not depend on our classes."""
    request = design.request
    modules, variables = _split_variables(request.variables)
    state = {
        **{name: getattr(design, name) for name in _COUNTS},
        "data": design.data,
        "request": {name: getattr(request, name) for name in ("missing", *PER_ROW_OPTIONS)},
        "modules": modules,
        "variables": variables,
    }
    if isinstance(design, PartitionedDesign):
        return {**state, "partitions": design.source}
    chunk = gather(design.rows)
    return {
        **state,
        **{name: getattr(design, name) for name in _IN_MEMORY},
        "matrix": {name: getattr(chunk.X, name) for name in ("dense", "width", "dense_at", "codes", "values")},
        "per_row": {name: getattr(chunk, name) for name in (*PER_ROW, "levels")},
    }


def rows_from_state(state: Mapping[str, Any], spec: Spec) -> Design:
    state = state if "request" in state else format1.upgrade_rows(state, spec)
    variables = {**state["variables"], **_imported(state["modules"])}
    request, counts = Request(spec.family, **state["request"], variables=variables), {n: state[n] for n in _COUNTS}
    if isinstance(spec, FormulaSpec) and "partitions" in state:
        return partitioned_design(spec, state["data"], state["partitions"], request, **counts)
    per_row = {name: state["per_row"].get(name) for name in (*PER_ROW, "levels")}  # earlier formats had other names
    rows = MemoryRows(Chunk(Matrix(**state["matrix"]), **per_row).split())
    in_memory = {name: state[name] for name in _IN_MEMORY}
    return Design(spec, rows, Frame(state["data"]), request=request, **counts, **in_memory)


def _imported(modules: Mapping[str, str]) -> dict[str, Any]:
    return {name: importlib.import_module(module) for name, module in modules.items()}
