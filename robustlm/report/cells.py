"""Numbers as table cells."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple


class Number(NamedTuple):
    """A formatted number, split where it lines up with its column. It is never the user's text, so is not escaped."""

    head: str
    tail: str = ""

    @property
    def is_bracketed(self) -> bool:
        """Whether it is an interval or an error, which is centred under its estimate."""
        return self.head.startswith(("[", "("))

    def __str__(self) -> str:
        return self.head + self.tail


type Cell = str | Number  # a plain string may be the user's, and is escaped


def on_point(rows: Sequence[Sequence[Cell]]) -> list[bool]:
    """For each column, whether it holds only bare numbers, which line up on the point. Any other is centred.

    The first row is the header.
    """
    return [
        all(not cell.is_bracketed if isinstance(cell, Number) else not cell for cell in column)
        for _, *column in zip(*rows, strict=True)
    ]


def spell(value: float, digits: int) -> str:
    """At least `digits` significant digits, with an exponent only where the plain form would be hard to read."""
    if not math.isfinite(value):
        return str(value).replace("nan", "NA")
    if value == 0:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if -4 <= exponent < 7 else f"{value:.{digits - 1}e}"


def telling_apart(lower: float, upper: float, digits: int) -> int:
    """`digits`, or a few more where the ends of an interval would look the same, as in [1.00, 1.00]."""
    return next((more for more in range(digits, digits + 5) if spell(lower, more) != spell(upper, more)), digits)


def aligned(text: str) -> Number:
    """Split at the decimal point, or where it would be."""
    point = re.match(r"[^\d]*[\d,]*", text).end()  # type: ignore[union-attr]
    return Number(text[:point], text[point:])


def number(value: float, digits: int) -> Number:
    return aligned(spell(value, digits))


def fixed(value: float, decimals: int) -> Number:
    return aligned(f"{value:z.{decimals}f}".replace("nan", "NA"))


def pvalue(value: float) -> Number:
    return aligned("NA" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}")


def total_error(fitted: float, observed: float, magnitude: float) -> str:
    """A percentage, or the difference where the observed total is near 0 beside `magnitude`, which is Σ|y|."""
    if abs(observed) <= 0.2 * magnitude:
        return spell(0.0 if abs(fitted - observed) <= 1e-12 * magnitude else fitted - observed, 3)
    return f"{(fitted - observed) / abs(observed):+z.1%}".replace("+nan%", "NA").replace("+0.0%", "0.0%")


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"
