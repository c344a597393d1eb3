"""Everything that robustlm raises or warns."""

import difflib
import importlib
import math
import numbers
import sys
import warnings
from collections.abc import Iterable
from types import FrameType, ModuleType
from typing import Any

import numpy as np


class RobustlmError(ValueError):
    """The root of every error that robustlm raises.

    Examples
    --------
    >>> try:
    ...     robustlm.fit("y ~ 1", {"y": [1, 2, 3]}, delta=2)
    ... except robustlm.RobustlmError as error:
    ...     print(error)
    delta must be a number between 0 and 1, not 2.
    """


class OptionError(RobustlmError, TypeError):
    """An option is unknown or out of range, or the chosen method cannot honour it."""


class FormulaError(RobustlmError):
    """The formula cannot be read or evaluated."""


class DataError(RobustlmError):
    """The data cannot be used as they stand."""


class FitError(RobustlmError):
    """The model has no finite estimate on these data."""


class LimitError(RobustlmError):
    """The job is past one of the stated limits."""


class SavedModelError(RobustlmError):
    """A model cannot be saved or loaded, or a loaded one lacks the rows that a call needs."""


class MissingExtraError(RobustlmError, ImportError):
    """An optional dependency is not installed."""


class RobustlmWarning(UserWarning):
    """The root of every warning that robustlm gives.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", robustlm.RobustlmWarning)
    ...     res = robustlm.fit("y ~ x + I(2 * x)", {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4]})
    """


class DataWarning(RobustlmWarning):
    """The fit went ahead, but the data or the formula look unintended."""


class ConvergenceWarning(RobustlmWarning):
    """An iteration stopped at its limit."""


def user_frame() -> tuple[FrameType, int]:
    """The nearest frame outside robustlm, and how far above the caller it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("robustlm", "functools"):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[RobustlmWarning] = DataWarning) -> None:
    """Warn at the user's line, however deep the call."""
    warnings.warn(message, category, stacklevel=user_frame()[1])


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module.partition(".")[0]}. From robustlm\'s folder, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items and count the rest."""
    items = list(items)
    shown = ", ".join(repr(item.item() if hasattr(item, "item") else item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(count: float | np.integer, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, ignoring case, spaces and punctuation."""
    if isinstance(name, numbers.Number):  # 22 is no misspelling of 2
        return ""

    def plain(text: object) -> str:
        return "".join(filter(str.isalnum, str(text).casefold()))

    by_plain = {plain(item): item for item in known}
    nearest = difflib.get_close_matches(plain(name), by_plain, n=1)
    return f" Did you mean {by_plain[nearest[0]]!r}?" if nearest else ""


def check_choice(option: str, value: object, choices: Iterable[str]) -> str:
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    raise OptionError(f"Unknown {option} {value!r}.{suggestion(value, choices)} Choose from {listing(choices, 20)}.")


def check_number(option: str, value: Any, *, below: float = math.inf, zero: bool = False) -> float:
    """Require a number in (0, below), or in [0, below) with `zero`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and (0 < value < below or (zero and value == 0)):
        return float(value)
    wanted = f"between 0 and {below:g}" if below < math.inf else "of at least 0" if zero else "above 0"
    raise OptionError(f"{option} must be a number {wanted}, not {value!r}.")


def check_count(option: str, value: Any, least: int = 1) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise OptionError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_flag(option: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{option} must be True or False, not {value!r}.")
    return bool(value)
