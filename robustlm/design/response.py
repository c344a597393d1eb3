"""The response: its family, its classes and its range."""

import numpy as np

from robustlm.data.values import Coded, Numbers, Value
from robustlm.errors import DataError, FormulaError, counted, listing
from robustlm.families.base import Family
from robustlm.formula.layout import categorical_coding
from robustlm.formula.levels import LevelsSeen, examples, recode, warn_of_similar_levels
from robustlm.numerics.matrix import Array


def response_value(value: Value, label: str, family: Family, counts_trials: bool = False) -> Value:
    """Booleans are 0 and 1 except in the class families, and multinomial numbers are labels."""
    if isinstance(value, Coded):
        if not family.most_classes and all(isinstance(level, bool) for level in value.levels.tolist()):
            return Numbers(np.array(value.levels, float)[value.codes])
        return value
    if counts_trials:
        _check_trials(value.columns(), label, family)
        return value
    if value.width != 1:
        raise DataError(f"The response {label!r} has {value.width} columns. Fit one response at a time.")
    if not family.per_class:
        return value
    y = value.columns()[0]
    return Coded.of(y if (y % 1).any() else y.astype(np.int64))


def _check_trials(columns: Array, label: str, family: Family) -> None:
    if len(columns) != 2 or family.most_classes != 2:
        raise DataError(
            f"The response {label!r} must be cbind(successes, failures), with family='binomial'. "
            "Fit other responses one at a time."
        )
    if count := np.count_nonzero(((columns < 0) | (np.abs(columns - columns.round()) > 1e-7)).any(axis=0)):
        raise DataError(
            f"{label!r} counts successes and failures, but is negative or not whole in {counted(count, 'row')}. "
            "The second column is the trials less the successes; for shares, fit the share itself."
        )


def trials(response: Value) -> Array | None:
    """Each row's successes plus failures, if that is what the response holds."""
    return response.columns().round().sum(axis=0) if isinstance(response, Numbers) and response.width == 2 else None


def choose_family(family: Family, label: str, seen: LevelsSeen | None) -> Family:
    if seen is None:
        return family
    if not family.most_classes:
        raise DataError(
            f"The response {label!r} holds text or categories, such as {examples(seen)}. "
            "If these are numbers, convert "
            "them with pandas.to_numeric; if classes, use family='binomial' or 'multinomial'."
        )
    if not 2 <= seen.count <= family.most_classes:
        needs = (
            f"from 2 to {family.most_classes}" if family.per_class else "exactly 2; for more use family='multinomial'"
        )
        raise DataError(
            f"The response {label!r} has {seen.count:,} class{'es' if seen.count > 1 else ''} "
            f"({listing(seen.used, 5)}), and the {family.name} family needs {needs}."
        )
    classes = seen.levels(label)
    warn_of_similar_levels(label, classes)
    if (contrast := seen.template.contrast) is not None:
        indicators = categorical_coding(0, label, classes, contrast, full=False).indicators
        if indicators is None or np.count_nonzero(indicators < 0) != 1:
            raise FormulaError(f"The response {label!r} takes no contrast but Treatment, which names its first class.")
        classes.insert(0, classes.pop(int(indicators.argmin())))
    return family.with_classes(classes)


def encode_response(value: Value, label: str, family: Family) -> Array:
    if isinstance(value, Coded):
        return recode(label, value, list(family.classes)).astype(float)
    y = value.columns()[0]
    if (sizes := trials(value)) is not None:
        return y.round() / sizes
    if objection := family.objection(y, label):
        raise DataError(objection)
    return y
