"""Format 1 as format 2. Coefficients, errors and predictions stay; bounds follow today's rule.

Format 1 holds no largest effects, so its bounds cut none: they take its variance, skew and way to the plain fit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robustlm.design.design import Spec
from robustlm.design.spec import FormulaSpec
from robustlm.errors import counted
from robustlm.families.base import Family

State = Mapping[str, Any]


def upgrade(old: State, family: Family) -> State:
    facts, totals, caveats = old["facts"], old["totals"], old["caveats"]
    noise, rule, kind = old["noise_rule"], old["mean_rule"], old["bounds_kind"]
    return {
        "version": 2,
        "spec": old["spec"],
        "fit": _fit(facts),
        "fence": {"columns": np.zeros(0, np.intp), "limits": np.zeros((2, 0)), "edges": np.zeros((2, 0))},
        "totals": {
            **_renamed(totals, absolute="magnitude", squared_residuals="squares", r_squared="rsquared"),
            **_renamed(totals, rows_trimmed="trimmed", rows_negative="negative"),
            **_kept(totals, "observed fitted largest_row largest_share largest_kept"),
            "advised_family": "poisson",
        },
        "burdens": [],
        "caveats": {**_kept(caveats, "errors contradicted"), "unseen_directions": caveats["n_alone"]},
        "bounds": {"kind": kind, **_renamed(old["bounds"], estimate="estimate", standard_error="se")}
        | _BOUNDS[kind](old["bounds"], family),
        "covariance": old["covariance"],
        "excess_risk_bound": old["excess_risk"],
        "mean_bounds": rule and _mean_bounds(rule, family, facts["nobs"]),
        "observations": noise and {**_kept(noise, "quantiles power"), "rows": facts["nobs"]},
        "absorbed": None,
        "connections": [],
    }


def upgrade_rows(state: State, spec: Spec) -> dict[str, Any]:
    """Format 1 kept no request, but the rows tell what it was."""
    request = dict(state["extra_columns"])
    upgraded = {"request": request, "modules": {}, "variables": {}, "rows_of_trials": None, **state}
    if isinstance(spec, FormulaSpec):
        upgraded["variables"] = spec.reader.variables
    if "partitions" in state:
        return {**upgraded, "data": state["partitions"]}
    per_row = state["per_row"]
    for role, kept_as in {"weights": "weights", "freq_weights": "counts", "cluster": "clusters"}.items():
        if request.get(role) == f"{role}=":  # given as an array
            request[role] = np.full(len(state["data"]), np.nan)
            request[role][per_row["labels"]] = per_row[kept_as]
    groupings = {} if per_row["clusters"] is None else {"cluster": [per_row["clusters"]]}
    return {**upgraded, "groupings": groupings, "singletons": 0, "zero_groups": 0}


def _kept(old: State, names: str) -> dict[str, Any]:
    return {name: old[name] for name in names.split()}


def _renamed(old: State, **names: str) -> dict[str, Any]:
    return {new: old[name] for new, name in names.items()}


def _fit(facts: State) -> State:
    column = facts["extra_columns"].get("cluster", "=")
    clusters = counted(facts["clusters"], "cluster") + ("" if column.endswith("=") else f" by {column}")
    return {
        **_kept(facts, "method delta ridge lasso noise_sd clusters has_constant converged blocks estimable path"),
        **_renamed(facts, rows="nobs", rows_incomplete="dropped", rows_weightless="unweighted", roles="extra_columns"),
        **_renamed(facts, iterations="n_iter", coefficients="params", null_space="null"),
        "balanced_by": None,
        "rows_singleton": 0,
        "rows_in_zero_groups": 0,
        "dependence": clusters if facts["clusters"] else "",
        "remarks": [],
    }


def _estimated(old: State, family: Family) -> dict[str, Any]:
    unit, k = np.maximum(old["spread"], 1e-300), len(old["spread"])
    return {
        **{name: np.zeros(k) for name in ("pooled_second", "pooled_third", "second_per_square", "third_per_cube")},
        "centre": old["centre"],
        "unit": unit,
        "other_effects": np.column_stack(
            [(old["plain"] - old["centre"]) / unit, np.ones(k), old["skew"] * (not family.bounded)]
        ),
        "largest_effects": np.zeros((k, 6, 0)),
        "informing_units": np.ones(k),
        "widening": np.ones(k),
        "span": np.ones(k),
        "df": np.full(k, old["df"], float),
        "link": family.link.name,
    }


_BOUNDS: dict[str, Callable[[State, Family], dict[str, Any]]] = {
    "normal": lambda old, _: {"df": math.inf},
    "estimated": _estimated,
    "certified": lambda old, _: _renamed(
        old, plain="plain", plain_sd="sd", block_estimates="offsets", block_precisions="precisions"
    ),
}


def _mean_bounds(old: State, family: Family, rows: int) -> State:
    common = {"axes": old["axes"], "variances": old["variances"].clip(0)}
    if not old["shifts"].size:
        return {"kind": "normal", **common, "df": math.inf}
    to_centre, to_plain = old["shifts"]
    return {
        "kind": "estimated",
        **common,
        **_kept(old, "dispersion units df inflation"),
        "to_centre": to_centre,
        "to_plain": to_plain - to_centre,
        "giant_directions": np.zeros((0, len(to_centre))),
        "giant_errors": np.zeros((0, 7)),
        "pooled_second": old["dispersion"],
        "pooled_third": 0.0,
        "skew": old["skew"] * (not family.bounded),
        "information": old["curvature"],
        "score_terms": rows,
        "link": family.link.name,
    }
