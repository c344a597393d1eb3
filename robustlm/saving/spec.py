"""A spec as plain data, and back. Reading one from a file never runs code that the file chose."""

from __future__ import annotations

import ast
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Matrix
from robustlm.core.rows import PER_ROW, Chunk, MemoryRows, gather
from robustlm.data.frames import Frame
from robustlm.design.absorbed import Absorbed
from robustlm.design.design import Design, Spec
from robustlm.design.distributed import PartitionedDesign, partitioned_design
from robustlm.design.matrices import MatrixSpec
from robustlm.design.reader import Reader
from robustlm.design.request import PER_ROW_OPTIONS, Request
from robustlm.design.spec import FormulaSpec
from robustlm.errors import SavedModelError, listing
from robustlm.families import as_family
from robustlm.formula.factors import Factor
from robustlm.formula.functions import ELEMENTWISE, FALLBACKS, FUNCTIONS
from robustlm.formula.layout import Coding, Piece
from robustlm.formula.levels import plain
from robustlm.formula.terms import Formula, Term, parse, term_label

_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Call, ast.keyword, ast.Attribute, ast.List, ast.Tuple),
    *(ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.unaryop, ast.boolop, ast.cmpop),
)
_BUILTINS = {"int", "float", "bool", "str", "min", "max", "len"}
_MODULES = {
    "numpy": {
        *ELEMENTWISE,
        *"log absolute square power cbrt minimum maximum clip where isin isnan nan_to_num digitize".split(),
        *"mean median std min max pi e inf nan logical_and logical_or logical_not".split(),
    },
    "pandas": {"cut", "isna", "notna", "Timestamp", "Timedelta"},
    "math": {"pi", "e", "log", "sqrt", "exp"},
}
# Of a column. None of these calls a function or method that is named by an argument.
_ATTRIBUTES = {
    *"dt str year quarter month day days dayofweek weekday dayofyear hour minute total_seconds".split(),
    *"lower upper strip startswith endswith isin between clip abs round astype fillna isna notna shift diff".split(),
    *"mean median std min max sum quantile values".split(),
}


def to_state(spec: Spec) -> dict[str, Any]:
    """The caller's functions are left out, and listed by name."""
    family = {"family": spec.family.name, "classes": list(spec.family.classes), "settings": spec.family.settings}
    if isinstance(spec, MatrixSpec):
        return {
            "names": spec.names,
            "named": spec.named,
            "response": spec.response,
            "constant": spec.constant,
            **family,
        }
    formula, variables = spec.reader.formula, spec.reader.variables
    modules = {name: value.__name__ for name, value in variables.items() if inspect.ismodule(value)}
    return {
        "formula": formula.text,
        "columns": list(formula.mentioned),
        "unlisted": sorted(formula.unlisted),
        "extra_columns": spec.reader.extra_columns,
        "modules": modules,
        "functions": sorted(own_functions(spec)),
        "constants": {name: value for name, value in variables.items() if name not in modules and not callable(value)},
        "states": spec.reader.states,
        "levels": spec.levels,
        "pieces": [asdict(piece) for piece in spec.pieces],
        "absorbed": [_levels_to_state(absorbed.levels) for absorbed in spec.absorbed],
        **family,
    }


def _levels_to_state(levels: pd.Index) -> list[Any]:
    """For each factor of an absorbed term, its label in each group."""
    parts = (levels.get_level_values(i) for i in range(levels.nlevels))
    return [part.tolist() if part.dtype.kind in "biufmM" else list(map(plain, part)) for part in parts]


def _absorbed_from_state(term: Term, parts: list[Any]) -> Absorbed:
    levels = pd.MultiIndex.from_arrays(parts, names=[factor.label for factor in term])
    return Absorbed(term_label(term), levels if len(parts) > 1 else levels.get_level_values(0))


def own_functions(spec: Spec) -> dict[str, Any]:
    variables = {} if isinstance(spec, MatrixSpec) else spec.reader.variables
    return {name: value for name, value in variables.items() if callable(value)}


def check_storable(state: Mapping[str, Any]) -> None:
    """Raise unless the formula holds only columns, constants, operators and known functions."""
    if "formula" not in state:
        return
    modules = {"np": "numpy", "pd": "pandas", **state["modules"]}
    allowed = {*FUNCTIONS, *FALLBACKS, *_BUILTINS, *state["constants"], *state["functions"], *modules}
    for factor in _formula(state).factors:
        if (culprit := _forbidden(factor, allowed, modules, state["functions"])) is not None:
            raise SavedModelError(
                f"A saved model cannot hold {culprit} in {factor.label!r}, "
                "because loading never runs code from the file. "
                "Compute the term as a column, or put it in a function of your own and pass that to load."
            )
    if unknown := set(modules.values()) - set(_MODULES):
        raise SavedModelError(
            f"A saved model cannot use the module {listing(sorted(unknown))}. Import the function by its own name."
        )


def _forbidden(factor: Factor, allowed: set[str], modules: Mapping[str, str], own: list[str]) -> str | None:
    nodes = list(ast.walk(factor.tree()))
    dotted = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if not isinstance(node, _SYNTAX) or (isinstance(node, ast.keyword) and node.arg is None):
            return f"the syntax {type(node).__name__}"
        if isinstance(node, ast.Name) and node.id not in factor.slots:
            bare_module = node.id in modules and id(node) not in dotted
            if node.id not in allowed or node.id.startswith("_") or bare_module:
                return f"the name {node.id!r}"
        if isinstance(node, ast.Attribute):
            owner = getattr(node.value, "id", "")
            if owner in own or node.attr not in (_MODULES.get(modules[owner], ()) if owner in modules else _ATTRIBUTES):
                return f"'.{node.attr}'"
    return None


def _formula(state: Mapping[str, Any]) -> Formula:
    return parse(state["formula"], tuple(state["columns"]), frozenset(state["unlisted"]))


def from_state(state: Mapping[str, Any], functions: Mapping[str, Any]) -> Spec:
    """Call `check_storable` first on a state that came from a file."""
    family = replace(as_family(state["family"]), **state.get("settings", {})).with_classes(state["classes"])
    if "formula" not in state:
        return MatrixSpec(state["names"], state["named"], state["response"], family, state["constant"])
    if absent := [name for name in state["functions"] if not callable(functions.get(name))]:
        raise SavedModelError(
            f"The formula calls your own {listing(absent)}, and a file holds no code. "
            f"Pass it in: robustlm.load(path, functions={{{absent[0]!r}: {absent[0]}}})."
        )
    variables = {
        **state["constants"],
        **_imported(state["modules"]),
        **{name: functions[name] for name in state["functions"]},
    }
    reader = Reader(_formula(state), variables, state["states"], state["extra_columns"], family)
    pieces = [
        Piece(piece["term"], [Coding(**coding) for coding in piece["codings"]], piece["sparse"])
        for piece in state["pieces"]
    ]
    absorbed = map(_absorbed_from_state, reader.formula.absorbed, state.get("absorbed", ()))
    return FormulaSpec(reader, family, state["levels"], pieces, list(absorbed))


_COUNTS = ("dropped", "unweighted")
_IN_MEMORY = ("positions", "extra_columns", "groupings", "absorbed", "singletons", "zero_groups")


def rows_to_state(design: Design) -> dict[str, Any]:
    """The training rows for a pickle, as arrays and frames, so that it does not depend on our classes."""
    request = design.request
    modules = {name: value.__name__ for name, value in request.variables.items() if inspect.ismodule(value)}
    state = {
        **{name: getattr(design, name) for name in _COUNTS},
        "data": design.data,
        "request": {name: getattr(request, name) for name in ("missing", *PER_ROW_OPTIONS)},
        "modules": modules,
        "variables": {name: value for name, value in request.variables.items() if name not in modules},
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


def rows_from_state(state: Mapping[str, Any], spec: Any) -> Design:
    state = state if "request" in state else _upgraded_rows(state, spec)
    variables = {**state["variables"], **_imported(state["modules"])}
    request, counts = Request(spec.family, **state["request"], variables=variables), {n: state[n] for n in _COUNTS}
    if "partitions" in state:
        return partitioned_design(spec, state["data"], state["partitions"], request, **counts)
    rows = MemoryRows(Chunk(Matrix(**state["matrix"]), **state["per_row"]).split())
    in_memory = {name: state[name] for name in _IN_MEMORY}
    return Design(spec, rows, Frame(state["data"]), request=request, **counts, **in_memory)


def _upgraded_rows(state: Mapping[str, Any], spec: Spec) -> dict[str, Any]:
    """Format 1 kept no request, but the rows tell what it was."""
    request = dict(state["extra_columns"])
    upgraded = {"request": request, "modules": {}, "variables": {}, **state}
    if isinstance(spec, FormulaSpec):
        upgraded["variables"] = spec.reader.variables
    if "partitions" in state:
        return {**upgraded, "data": state["partitions"]}
    per_row = state["per_row"]
    for role, kept_as in {"weights": "weights", "freq_weights": "counts", "cluster": "clusters"}.items():
        if request.get(role) == f"{role}=":  # given as an array
            request[role] = np.full(len(state["data"]), np.nan)
            request[role][per_row["labels"]] = per_row[kept_as]
    groupings = {} if per_row["clusters"] is None else {"cluster": [per_row["clusters"]]}
    return {**upgraded, "groupings": groupings, "absorbed": [], "singletons": 0, "zero_groups": 0}


def _imported(modules: Mapping[str, str]) -> dict[str, Any]:
    return {name: importlib.import_module(module) for name, module in modules.items()}
