"""The one way in: a formula and any table as a design."""

from __future__ import annotations

from robustlm.data.frames import is_partitioned
from robustlm.design.design import Design, from_formula
from robustlm.design.distributed import from_partitions
from robustlm.design.request import Request


def read_design(text: str, data: object, request: Request) -> Design:
    return (from_partitions if is_partitioned(data) else from_formula)(text, data, request)
