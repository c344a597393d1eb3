"""What the names in a formula refer to, when they are not columns."""

import builtins
import copy
import inspect
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from robustlm.errors import user_frame, warn
from robustlm.formula.expressions import unknown_name
from robustlm.formula.terms import Formula
from robustlm.formula.vocabulary.functions import FALLBACKS, FUNCTIONS


def caller_variables(formula: Formula) -> dict[str, object]:
    """The caller's variables that the formula mentions."""
    frame, _ = user_frame()
    scopes = (frame.f_globals, frame.f_locals)
    return {name: scope[name] for scope in scopes for name in formula.names if name in scope}


def called_names(formula: Formula) -> frozenset[str]:
    nodes = (node for factor in formula.factors if factor.names for node in factor.tree.walk())
    return frozenset(node.verb for node in nodes if node.kind == "call" and node.args[0].kind == "name")


def _bare_names(formula: Formula) -> set[str]:
    return {factor.tree.name for factor in formula.factors if factor.tree.kind == "name"}


def per_row_variables(formula: Formula, variables: Mapping[str, object], rows: int) -> dict[str, object]:
    """The caller's variables that hold a value for each row, and so must lose the same rows as the columns."""
    bare = _bare_names(formula)
    return {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray | pd.Series | pd.DataFrame) or (isinstance(value, list) and name in bare)
        if np.ndim(value) and len(value) == rows and name not in called_names(formula)
    }


def bind(formula: Formula, variables: Mapping[str, object], columns: Iterable[str]) -> dict[str, object]:
    """The caller's variables that the formula really uses. A formula's own functions cannot be hidden."""
    bound, bare = {}, _bare_names(formula)
    for name, spelled in formula.names.items():
        value, called = variables.get(name), name in called_names(formula)
        if name in bare:
            raise unknown_name(spelled, columns)
        if name in FUNCTIONS and name not in FALLBACKS and (called or name not in variables or name[0].isupper()):
            if inspect.isfunction(value) and value.__module__.partition(".")[0] not in ("numpy", "patsy"):
                warn(
                    f"Your function {name!r} clashes with the formula's own {name}(), which is used. "
                    "Rename yours to use it."
                )
        elif name in FALLBACKS and value is FALLBACKS[name]:
            continue  # the caller's np is ours, and a module would not pickle
        elif name in variables and (callable(value) or not called or name not in FALLBACKS):
            # Constants are copied, so that changing them later does not change the predictions.
            bound[name] = copy.copy(value) if isinstance(value, list | dict | set | np.ndarray) else value
        elif name not in FALLBACKS and not hasattr(builtins, name):
            raise unknown_name(spelled, columns)
    return bound
