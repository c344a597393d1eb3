"""The saved format: every name and shape in a model's state, but for its spec, which spec_schema.py describes.

To change it: raise VERSION, write a migration like those in migrations/, and add sample files to the tests.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robustlm.design.design import Spec
from robustlm.families import FAMILIES
from robustlm.inference.observation import LEVELS
from robustlm.methods import METHODS
from robustlm.problems.penalised import any_strength
from robustlm.saving.shapes import Kinds, Maybe, State, Such, check, insist
from robustlm.saving.spec_schema import ROLE_COLUMNS

VERSION = 3
LARGEST = 1e300


def number(least: float = -LARGEST, most: float = LARGEST, nan: bool = False) -> Such:
    def test(value: object) -> bool:
        if not (isinstance(value, float) or (type(value) is int and abs(value) < 2**63)):
            return False
        return least <= value <= most or (nan and math.isnan(value))

    return Such(f"a number from {least:g} to {most:g}", test)


def array(
    *shape: int | None, least: float = -LARGEST, most: float = LARGEST, kind: str = "f", nan: bool = False
) -> Such:
    """None stands for any length."""

    def test(value: object) -> bool:
        if not (isinstance(value, np.ndarray) and value.dtype.kind == kind and value.ndim == len(shape)):
            return False
        fits = all(wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True))
        return fits and bool(((least <= value) & (value <= most) | (nan & (value != value))).all())

    return Such(f"an array of shape {shape}, with values from {least:g} to {most:g}", test)


def one_of(choices: Mapping[str, object]) -> Such:
    return Such(f"one of {', '.join(choices)}", list(choices).__contains__)


COUNT = Such("a count", lambda value: type(value) is int and 0 <= value < 2**63)
REAL, SIZE, POSITIVE, DF = number(), number(0), number(1e-300), number(1, math.inf)
STRENGTH = Such(
    "a penalty's strength, or one for each term",
    lambda value: all(map(SIZE.test, value.values() if isinstance(value, dict) else [value])),
)


def _fit(width: int, p: int) -> dict[str, object]:
    """For `width` columns and p coefficients, which go class by class."""
    return {
        "method": one_of(METHODS),
        "delta": number(1e-300, 1 - 1e-16),
        "ridge": STRENGTH,
        "lasso": STRENGTH,
        "noise_sd": Maybe(POSITIVE),
        "balanced_by": Maybe([str]),  # empty for the overall total
        "rows": Such("a count above 0", lambda value: COUNT.test(value) and value > 0),
        "rows_incomplete": COUNT,
        "rows_weightless": COUNT,
        "rows_singleton": COUNT,
        "rows_in_zero_groups": COUNT,
        "clusters": COUNT,
        "dependence": str,
        "grouping_sizes": [COUNT],
        "roles": ROLE_COLUMNS,
        "has_constant": bool,
        "converged": bool,
        "iterations": COUNT,
        "blocks": Maybe(COUNT),
        "remarks": [str],
        "coefficients": array(p),  # 0 where aliased
        "estimable": array(None, least=0, most=p - 1, kind="i"),
        "null_space": Maybe(array(None, width)),
        "path": Maybe(array(None, p)),
    }


TOTALS = {
    "observed": REAL,
    "fitted": REAL,
    "absolute": SIZE,
    "squared_residuals": number(0, math.inf),
    "r_squared": number(-math.inf, 1, nan=True),
    "rows_trimmed": SIZE,
    "rows_negative": SIZE,
    "cut": number(nan=True),  # NaN after a migration
    "shared": number(nan=True),
    "advised_family": one_of(FAMILIES),
}
BURDEN = {"factor": str, "level": str, "share": SIZE, "actual_over_expected": REAL}


def _bounds(k: int) -> Kinds:
    """For the k estimable coefficients. docs/mathematics.md has the rules that read these."""
    each, sizes = array(k), array(k, least=0)
    common = {"estimate": each, "standard_error": array(k, least=0, nan=True)}
    return Kinds(
        {
            "normal": {**common, "df": DF},
            "estimated": {
                **common,
                "centre": each,
                "centre_error": sizes,
                "plain": each,
                "plain_error": sizes,
                "tail": each,
                "df": array(k, least=1, most=math.inf),
            },
            "certified": {
                **common,
                "plain": each,
                "plain_sd": array(k, least=1e-300),
                "block_estimates": array(k, None),
                "block_precisions": array(k, None, least=0),
            },
        }
    )


def _rule(p: int) -> Kinds:
    """For any contrast of the p coefficients. A root R stands for the matrix RᵀR, which is a sum over all rows."""
    vector, root = array(p), array(None, p)
    covariance = {"roots": [root], "extra": root}
    common = {
        "covariance": covariance,
        "model": root,
        "label": str,
        "units": number(1),
        "df": DF,
        "dependent": bool,
        "n_self_fitted": COUNT,
    }
    estimated = {
        **dict.fromkeys(["to_centre", "to_plain", "tail"], vector),
        **dict.fromkeys(["pooled", "self_fitted", "leveraged"], root),
        "centre_covariance": Maybe(covariance),
        "plain_covariance": covariance,
    }
    return Kinds({"normal": {**common, "by_rows": root, "mended": bool}, "estimated": common | estimated})


OBSERVATIONS = {"quantiles": array(len(LEVELS)), "power": number(0, 1), "rows": number(1)}
SETS = array(None, least=0, kind="i")
CONNECTION = {"earlier": COUNT, "later": COUNT, "earlier_sets": SETS, "later_sets": SETS}


def _absorbed(levels: int) -> dict[str, object]:
    return {"values": array(levels), "rank": COUNT, "within_r_squared": number(-math.inf, 1, nan=True)}


def parts(spec: Spec, estimable: int) -> dict[str, Any]:
    """The schema of each part, for a model with this spec."""
    width = len(spec.names)
    p = width * spec.family.outputs
    return {
        "version": int,
        "spec": object,
        "fit": _fit(width, p),
        "totals": TOTALS,
        "burdens": [BURDEN],
        "contradicted": bool,
        "bounds": _bounds(estimable),
        # Only a migrated model has this. Otherwise the rule gives it.
        "covariance": Maybe(array(estimable, estimable, least=-math.inf, most=math.inf, nan=True)),
        "excess_risk_bound": number(0, math.inf, nan=True),
        "rule": Maybe(_rule(p)),
        "observations": Maybe(OBSERVATIONS),
        "absorbed": Maybe(_absorbed(sum(len(each.levels) for each in spec.absorbed))),
        "connections": [CONNECTION],
    }


def check_state(state: State, spec: Spec) -> None:
    """Raise ValueError unless every part fits its schema, and they agree with each other."""
    fit, bounds, rule = state["fit"], state["bounds"], state["rule"]
    check(state, parts(spec, len(fit["estimable"])), "the model")
    penalised = any_strength(fit["ridge"], fit["lasso"])
    insist(
        len(fit["estimable"]) and (np.diff(fit["estimable"]) > 0).all(), "the estimable coefficients are not in order"
    )
    insist(penalised == (rule is None), "the rule for the bounds does not go with the penalty")
    insist(
        (state["observations"] is None) == bool(penalised or spec.absorbed or spec.family.classes),
        "the observations' quantiles do not go with the fit",
    )
    insist((fit["noise_sd"] is None) == (bounds["kind"] != "certified"), "the bounds do not go with noise_sd")
    if bounds["kind"] == "certified":
        insist(bounds["block_estimates"].shape == bounds["block_precisions"].shape, "the blocks' parts differ")
    for name, part in (rule or {}).items():
        if name.endswith("covariance") and part is not None:
            insist(len(part["roots"]) in (1, 3), "a covariance needs one root, or three for two-way clusters")
    _check_absorbed(state, [len(each.levels) for each in spec.absorbed])


def _check_absorbed(state: State, sizes: list[int]) -> None:
    insist((state["absorbed"] is None) == (not sizes), "the absorbed effects do not go with the formula")
    insist([pair["later"] for pair in state["connections"]] == [*range(1, len(sizes))], "a connection is missing")
    for pair in state["connections"]:
        insist(
            pair["earlier"] < pair["later"]
            and all(len(pair[f"{side}_sets"]) == sizes[pair[side]] for side in ("earlier", "later")),
            "a connection does not match the absorbed levels",
        )
