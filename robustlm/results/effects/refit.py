"""Another method's answer to the same question."""

from __future__ import annotations

from dataclasses import replace

from robustlm.methods import Method
from robustlm.results.record import Record


def refitted(record: Record, method: Method) -> Record:
    """The same model and rows, fitted by `method`."""
    return Record.of(record.design, record.fit.with_method(replace(record.fit.options, method=method)))
