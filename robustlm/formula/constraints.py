"""Linear hypotheses about named coefficients."""

import numpy as np
import patsy

from robustlm.errors import OptionError, listing
from robustlm.numerics.matrix import Array


def read_constraint(hypothesis: object, names: list[str]) -> tuple[Array, Array, list[str]]:
    """R and q of Rβ = q, and each row in words. It takes what statsmodels' t_test takes."""
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(hypothesis)
        if not (np.isfinite(constraint.coefs).all() and np.isfinite(constraint.constants).all()):
            raise ValueError("its numbers are not finite")
    except (patsy.PatsyError, ValueError, TypeError, KeyError) as error:
        cause = getattr(error, "message", str(error))
        raise OptionError(
            f"Cannot read the hypothesis {str(hypothesis)[:80]!r}: {cause}. Write it like 'x1 = x2', "
            f"with the names {listing(names, 20)}."
        ) from None
    contrasts, null = constraint.coefs, constraint.constants.ravel()
    return contrasts, null, [_in_words(row, value, names) for row, value in zip(contrasts, null, strict=True)]


def _in_words(row: Array, value: float, names: list[str]) -> str:
    parts = [
        f"{'-' if row[j] < 0 else '+'} {'' if abs(row[j]) == 1 else f'{abs(row[j]):g} '}{names[j]}"
        for j in np.flatnonzero(row)
    ]
    return f"{' '.join(parts).removeprefix('+ ')} = {value + 0:g}"
