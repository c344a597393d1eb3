"""Format 1 as format 2. Coefficients, errors and predictions stay; bounds follow today's rule.

The result goes straight on to format2.py, so the parts of format 2 which that migration discards are left out.
"""

import math
from typing import Any

import numpy as np

from robustlm.design.design import Spec
from robustlm.design.spec import FormulaSpec
from robustlm.errors import counted
from robustlm.families.base import Family
from robustlm.saving.shapes import State


def upgrade(old: State, family: Family) -> State:
    facts, totals, caveats = old["facts"], old["totals"], old["caveats"]
    noise, rule = old["noise_rule"], old["mean_rule"]
    return {
        "version": 2,
        "spec": old["spec"],
        "fit": _fit(facts),
        "totals": {
            **_renamed(totals, absolute="magnitude", squared_residuals="squares", r_squared="rsquared"),
            **_renamed(totals, rows_trimmed="trimmed", rows_negative="negative"),
            **_kept(totals, "observed fitted"),
            "advised_family": "poisson",
        },
        "burdens": [],
        "caveats": {**_kept(caveats, "errors contradicted"), "unseen_directions": caveats["n_alone"]},
        "bounds": _bounds(old["bounds"], old["bounds_kind"], family),
        "covariance": old["covariance"],
        "excess_risk_bound": old["excess_risk"],
        "mean_bounds": rule and _mean_bounds(rule),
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


def _bounds(old: State, kind: str, family: Family) -> State:
    common = {"kind": kind, **_renamed(old, estimate="estimate", standard_error="se")}
    if kind == "normal":
        return {**common, "df": math.inf}
    if kind == "certified":
        blocks = _renamed(old, block_estimates="offsets", block_precisions="precisions")
        return {**common, **blocks, "plain": old["plain"], "plain_sd": old["sd"]}
    skew = np.zeros_like(old["skew"]) if family.bounded else old["skew"]
    unit, k = np.maximum(old["spread"], 1e-300), len(old["spread"])
    return {
        **common,
        "centre": old["centre"],
        "unit": unit,
        "other_effects": np.column_stack([(old["plain"] - old["centre"]) / unit, np.ones(k), skew]),
        "largest_effects": np.zeros((k, 6, 0)),
        "widening": np.ones(k),
        "df": np.full(k, old["df"], float),
    }


def _mean_bounds(old: State) -> State:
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
    }
