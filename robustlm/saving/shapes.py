"""Checking plain data against a written schema.

A schema is a type, a union of types, a list of one schema, a dict of exactly the keys allowed, or a class here.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustlm.errors import listing

type State = Mapping[str, Any]  # a saved model or a part of one, as plain data


@dataclass(frozen=True)
class Such:
    """Any value that passes a test."""

    wanted: str
    test: Callable[[Any], bool]


@dataclass(frozen=True)
class Maybe:
    schema: object


@dataclass(frozen=True)
class Named:
    """A dict with any text as keys."""

    schema: object


@dataclass(frozen=True)
class Kinds:
    """A dict whose "kind" says which other keys it has."""

    schemas: Mapping[str, Mapping[str, object]]


NUMBER = Such(
    "a finite number", lambda value: type(value) is not bool and isinstance(value, int | float) and math.isfinite(value)
)
WHOLE = Such("a whole number", lambda value: type(value) is int)


def listed(value: Any) -> Any:
    """An array as the nested lists that a schema describes. Anything else is returned as it is."""
    return value.tolist() if isinstance(value, np.ndarray) else value


def insist(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def check(value: Any, schema: Any, where: str) -> None:
    """Raise ValueError, naming the place, unless the value fits."""
    match schema:
        case Such(wanted, test):
            insist(test(value), f"{where} is not {wanted}")
        case Maybe(inner):
            if value is not None:
                check(value, inner, where)
        case Named(inner):
            insist(isinstance(value, dict) and all(isinstance(key, str) for key in value), f"{where} is not an object")
            check(value, dict.fromkeys(value, inner), where)
        case Kinds(schemas):
            insist(isinstance(value, dict) and value.get("kind") in list(schemas), f"{where} is of no known kind")
            check(value, {"kind": str, **schemas[value["kind"]]}, where)
        case [inner]:
            insist(isinstance(value, list), f"{where} is not a list")
            for item in value:
                check(item, inner, f"an item of {where}")
        case dict():
            insist(
                isinstance(value, dict) and value.keys() == schema.keys(), f"{where} needs just {listing(schema, 20)}"
            )
            for key, inner in schema.items():
                check(value[key], inner, f"{where}.{key}")
        case _:
            insist(isinstance(value, schema), f"{where} has the wrong type")
