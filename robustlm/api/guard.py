"""What every public function does around its work."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from robustlm.errors import LimitError, OptionError, listing, suggestion
from robustlm.methods import METHODS

P = ParamSpec("P")
R = TypeVar("R")


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Give an unknown keyword, and running out of memory, an error of our own."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        for option in options.keys() - known:
            owners = [type(method).__name__ for method in METHODS.values() if option in vars(method)]
            hint = (
                f" It belongs to a method: pass method=robustlm.{owners[0]}({option}=...)."
                if owners
                else suggestion(option, known)
            )
            raise OptionError(f"{function.__name__}() has no option {option!r}.{hint} It takes {listing(known, 20)}.")
        try:
            return function(*args, **options)
        except MemoryError as error:
            raise LimitError(
                f"The job does not fit in memory ({error}). Use fewer terms or rows, or a Dask DataFrame."
            ) from None

    return checked
