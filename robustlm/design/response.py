"""The response: its family, its classes and its range."""

from __future__ import annotations

import numpy as np

from robustlm.core.families import Family, make_family
from robustlm.core.matrix import Array
from robustlm.data.values import Coded, Numbers
from robustlm.errors import DataError, counted, listing
from robustlm.formula.levels import Seen, examples, recode, warn_of_twins

MAX_CLASSES = 100


def response_value(value: Numbers | Coded, label: str, family: str) -> Numbers | Coded:
    """Booleans are 0 and 1 except in the class families, and multinomial numbers are labels."""
    if isinstance(value, Coded):
        if family not in ("binomial", "multinomial") and all(isinstance(level, bool) for level in value.levels):
            return Numbers(np.array(value.levels, float)[value.codes])
        return value
    if value.width != 1:
        raise DataError(f"The response {label!r} has {value.width} columns. Fit one response at a time.")
    if family != "multinomial":
        return value
    y = value.lines()[0]
    return Coded.of(y if (y % 1).any() else y.astype(np.int64))


def choose_family(name: str, label: str, seen: Seen | None) -> Family:
    if seen is None:
        return make_family(name)
    if name not in ("binomial", "multinomial"):
        raise DataError(
            f"The response {label!r} holds text or categories, such as {examples(seen)}. "
            "If these are numbers, convert "
            "them with pandas.to_numeric; if classes, use family='binomial' or 'multinomial'."
        )
    if not 2 <= seen.count <= (2 if name == "binomial" else MAX_CLASSES):
        needs = "exactly 2; for more use family='multinomial'" if name == "binomial" else f"from 2 to {MAX_CLASSES}"
        raise DataError(
            f"The response {label!r} has {seen.count:,} class{'es' * (seen.count > 1)} "
            f"({listing(seen.used, 5)}), and the {name} family needs {needs}."
        )
    classes = seen.levels(label)
    warn_of_twins(label, classes)
    return make_family(name, classes)


def encode_response(value: Numbers | Coded, label: str, family: Family) -> Array:
    if isinstance(value, Coded):
        return recode(label, value, list(family.classes)).astype(float)
    y = value.lines()[0]
    if not family.linear and (count := np.count_nonzero((y < 0) | (y > (1 if family.classes else np.inf)))):
        allowed, remedy = (
            ("between 0 and 1", f"Recode it, or write factor({label})")
            if family.classes
            else ("0 or more", "Use family='gaussian'")
        )
        raise DataError(
            f"The {family.name} family needs a response that is {allowed}, "
            f"but {label!r} is not in {counted(count, 'row')}. {remedy}."
        )
    return y
