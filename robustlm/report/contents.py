"""What a table holds, whatever format it is written in."""

from collections.abc import Sequence
from dataclasses import dataclass

from robustlm.report.cells import Cell


@dataclass(frozen=True)
class Contents:
    title: str
    header: Sequence[str]
    body: Sequence[Sequence[Cell]]
    foot: Sequence[Sequence[Cell]] = ()
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
