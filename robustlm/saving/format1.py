"""Format 1 as the present format. Coefficients, errors and predictions stay; bounds follow today's rule.

Format 1 holds no largest effects, so its bounds cut none: they take its variance, skew and way to the plain fit.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robustlm.core.family import Family
from robustlm.errors import counted

State = Mapping[str, Any]


def upgrade(state: State, family: Family) -> State:
    facts, caveats, noise, rule = state["facts"], state["caveats"], state["noise_rule"], state["mean_rule"]
    column = facts["extra_columns"].get("cluster", "=")
    clusters = counted(facts["clusters"], "cluster") + ("" if column.endswith("=") else f" by {column}")
    return {
        **state,
        "facts": {**facts, "dependence": clusters if facts["clusters"] else "", "remarks": (), "fence": {}},
        "caveats": {
            "errors": caveats["errors"],
            "n_unseen": caveats["n_alone"],
            "contradicted": caveats["contradicted"],
        },
        "bounds": _bounds(state["bounds"], family) if state["bounds_kind"] == "estimated" else state["bounds"],
        "mean_rule": rule and _mean_rule(rule, family, facts["nobs"]),
        "noise_rule": noise and {**noise, "rows": facts["nobs"]},
    }


def _bounds(old: State, family: Family) -> State:
    unit, k = np.maximum(old["spread"], 1e-300), len(old["spread"])
    skew = old["skew"] * (not family.bounded)
    return {
        **{name: old[name] for name in ("estimate", "se", "centre", "df")},
        **{name: np.zeros(k) for name in ("pooled_second", "pooled_third", "per_second", "per_third")},
        "unit": unit,
        "rest": np.column_stack([(old["plain"] - old["centre"]) / unit, np.ones(k), skew]),
        "largest": np.zeros((k, 6, 0)),
        "informing": np.ones(k),
        "widening": 1.0,
        "link": family.link.name,
    }


def _mean_rule(old: State, family: Family, rows: int) -> State:
    if not old["shifts"].size:
        return {"axes": old["axes"], "variances": old["variances"], "df": math.inf}
    to_centre, to_plain = old["shifts"]
    return {
        **{name: old[name] for name in ("axes", "variances", "dispersion", "units", "df", "inflation")},
        "to_centre": to_centre,
        "to_plain": to_plain - to_centre,
        "giant_directions": np.zeros((0, len(to_centre))),
        "giant_errors": np.zeros((0, 7)),
        "pooled_second": old["dispersion"],
        "pooled_third": 0.0,
        "skew": old["skew"] * (not family.bounded),
        "information": old["curvature"],
        "lines": rows,
        "link": family.link.name,
    }
