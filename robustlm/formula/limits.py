"""The stated limits, checked before anything large is made."""

import os

import numpy as np

from robustlm.errors import LimitError, OptionError
from robustlm.numerics.matrix import Array

MAX_COLUMNS = 5000
MAX_CHARACTERS = 200_000
MAX_DEPTH = 40  # of brackets
MAX_NESTING = 150  # of operators
MAX_TOKENS = 5000  # in one factor
MAX_DEGREE = 30
MAX_RANGE = 10**6  # in a:b
MAX_REPEATS = 20_000_000  # rows, where a summary needs them repeated
MAX_FACTORS_IN_TERM = 8  # categorical ones; choosing their contrasts takes time exponential in this


def check_columns(count: float, term: str, in_term: float | None = None) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"The design would pass the limit of {MAX_COLUMNS:,} columns: {brief(term)} makes at least "
            f"{in_term or count:,.0f}. Drop terms or interactions, or merge rare levels."
        )


def allocate(columns: int, rows: int, term: str) -> Array:
    """An empty (columns, rows) array, if it and the working space that it implies fit in memory."""
    needed = 8 * columns * rows
    # Windows has no sysconf, but neither does it promise memory that it lacks.
    if needed < 2**28 or os.name == "nt" or 1.5 * needed < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        try:
            return np.empty((columns, rows))
        except MemoryError:
            pass
    raise LimitError(
        f"{rows:,} rows by {columns:,} columns need {needed / 1e9:,.1f} GB, which does not fit in memory; the widest "
        f"term is {brief(term)}. Drop terms, or pass a Dask DataFrame."
    )


def not_on_dask(term: str) -> OptionError:
    return OptionError(
        f"{term!r} needs a whole column at once, so it does not run on a Dask DataFrame. Compute it as a "
        "column first, or use center, scale, poly, bs or ns, which are learned over all partitions."
    )


def brief(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
