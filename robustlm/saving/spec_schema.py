"""What a saved spec holds, and what its formula may say. These names are the format: the classes' own may change."""

import datetime
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.types import KINDS
from robustlm.design.request import ROLES
from robustlm.formula.evaluation import Learned, Summary, live_nodes
from robustlm.formula.expressions import Node
from robustlm.formula.limits import MAX_DEGREE
from robustlm.formula.vocabulary.functions import ELEMENTWISE, FALLBACKS, FUNCTIONS
from robustlm.saving.migrations.format1_spec import OLD_MEANINGS
from robustlm.saving.shapes import NUMBER, WHOLE, Kinds, Maybe, Named, Such


def _distinct(values: object, kinds: Any) -> bool:
    return (
        isinstance(values, list)
        and all(isinstance(v, kinds) and v == v for v in values)
        and len({*values}) == len(values)
    )


LABEL = str | int | float | pd.Timestamp | pd.Timedelta
_LEVELS = Such("a list of distinct levels", lambda values: bool(_distinct(values, str | int | float) and values))
_DEGREE = Such("a degree", lambda value: type(value) is int and 0 <= value <= MAX_DEGREE)
_KNOTS = Such(
    "a rising list of knots",
    lambda knots: (
        isinstance(knots, list) and all(map(NUMBER.test, knots)) and len({*knots}) > 1 and knots == sorted(knots)
    ),
)
_POSITIVE = Such("a number above 0", lambda value: NUMBER.test(value) and value > 0)
_VALUE = Such(
    "a value",
    lambda value: isinstance(
        value, numbers.Real | np.bool_ | str | datetime.date | pd.Timedelta | np.ndarray | list | tuple
    ),
)

LEARNED: dict[str, dict[str, object]] = {
    "summary": {"value": _VALUE},
    "lookup": {"labels": [LABEL | tuple], "values": [LABEL]},
    "levels": {"levels": _LEVELS},
    "scaling": {
        "centre": [NUMBER],
        "unit": [Such("a unit", lambda unit: unit == np.inf or (NUMBER.test(unit) and unit != 0))],
    },
    "powers": {"degree": _DEGREE},
    "polynomials": {"mean": NUMBER, "centres": [NUMBER], "norms": [_POSITIVE]},
    "b_splines": {"knots": _KNOTS, "degree": _DEGREE, "intercept": bool},
    "natural_splines": {"knots": _KNOTS, "intercept": bool},
    "cubic_splines": {"knots": _KNOTS, "cyclic": bool, "constraints": Maybe([[NUMBER]])},
    "tensor": {"constraints": Maybe([[NUMBER]])},
    "own_transform": {"attributes": Named(object)},
}
COLUMN_TYPE = {
    "kind": Such("a type of column", KINDS.__contains__),
    "single_precision": bool,
    "time_zone": Maybe(str),
    "levels": Such("a list of distinct levels", lambda values: _distinct(values, LABEL)),
    "ordered": bool,
}
_FACTOR: dict[str, object] = {
    "name": str,
    "expression": str,
    "columns": [{"name": str, "needed": bool, "type": Maybe(COLUMN_TYPE)}],
    "learned": Named(Kinds(LEARNED)),
    "makes_gaps": bool,
    "row_by_row": bool,
}
CODING = {"factor": WHOLE, "suffixes": [str], "indicators": Maybe([WHOLE]), "contrasts": Maybe([[NUMBER]])}
ROLE_COLUMNS = Such(
    "the columns of the weights and groups",
    lambda roles: isinstance(roles, dict) and all(r in ROLES and isinstance(roles[r], str) for r in roles),
)
_FAMILY = {"name": str, "options": Named(NUMBER), "classes": [str | int | float]}
SPEC = Kinds(
    {
        "matrix": {"family": _FAMILY, "names": [str], "named": bool, "response": str, "constant": Maybe([NUMBER])},
        "formula": {
            "family": _FAMILY,
            "formula": str,
            "response": _FACTOR,
            "predictors": [{**_FACTOR, "levels": Maybe(_LEVELS)}],
            "offsets": [_FACTOR],
            "absorbed": [[{**_FACTOR, "levels": [LABEL]}]],
            "intercept": bool,
            "terms": [[WHOLE]],
            "blocks": [{"term": Maybe(WHOLE), "sparse": bool, "codings": [CODING]}],
            "roles": ROLE_COLUMNS,
            "constants": Named(object),
            "functions": [str],
            "modules": Named(str),
        },
    }
)

# Loading runs no code that the file chose, so an expression may reach only these.
NAMES = {*FUNCTIONS, *FALLBACKS, *OLD_MEANINGS, "int", "float", "bool", "str", "len"}
MODULES = {
    "numpy": {
        *ELEMENTWISE,
        *"log round absolute square power cbrt minimum maximum clip where isin isnan nan_to_num digitize".split(),
        *"mean median std min max pi e inf nan logical_and logical_or logical_not".split(),
    },
    "pandas": {"cut", "isna", "notna", "Timestamp", "Timedelta"},
    "math": {"pi", "e", "log", "sqrt", "exp"},
}
# Of a column. None of these calls a function or method that is named by an argument.
_ATTRIBUTES = {
    *"dt str year quarter month day days dayofweek weekday dayofyear hour minute total_seconds cat codes".split(),
    *"lower upper strip startswith endswith isin between clip abs round astype fillna isna notna shift diff".split(),
    *"mean median std min max sum quantile values".split(),
}


def forbidden(tree: Node, states: Mapping[str, Learned], own: set[str], modules: Mapping[str, str]) -> str | None:
    """The first thing that a prediction would reach and a file may not hold. `own` are the user's names."""
    nodes = [node for node in live_nodes(tree, states) if not isinstance(states.get(node.text), Summary)]
    owners = {id(node.args[0]) for node in nodes if node.kind == "attribute"}
    for node in nodes:
        if node.kind == "python" or "**" in node.keywords:
            return "Python's own syntax"
        if node.kind == "name" and (id(node) not in owners if node.name in modules else node.name not in NAMES | own):
            return f"the name {node.name!r}"
        if node.kind == "attribute":
            owner = node.args[0].name if node.args[0].kind == "name" else ""
            if node.name not in (MODULES.get(modules[owner], ()) if owner in modules else _ATTRIBUTES):
                return f"'.{node.name}'"
    return None
