"""Format 2 as format 3. Coefficients, errors and predictions stay, and the bounds follow today's rule.

Format 2 kept the effects of its largest rows apart. They are added up here into the plain fit and its variance. Its
fence is dropped, so a far value of a predictor is no longer pulled in before a prediction.
"""

import re

import numpy as np

from robustlm.numerics.linalg import square_root
from robustlm.numerics.matrix import Array
from robustlm.saving.shapes import State


def upgrade(old: State) -> State:
    fit, bounds = old["fit"], old["bounds"]
    counts = re.findall(r"(?:^|^serial over | and )([\d,]+) (?:cluster|time)", fit["dependence"])
    sizes = [int(count.replace(",", "")) for count in counts]
    totals = {name: value for name, value in old["totals"].items() if not name.startswith("largest_")}
    inflation = (old["mean_bounds"] or {}).get("inflation", 1.0) if fit["blocks"] else 1.0
    same = ("spec", "burdens", "covariance", "excess_risk_bound", "observations", "absorbed", "connections")
    return {
        **{name: old[name] for name in same},
        "version": 3,
        "fit": {**fit, "grouping_sizes": sizes},
        "totals": {**totals, "cut": np.nan, "shared": np.nan},
        "contradicted": old["caveats"]["contradicted"],
        "bounds": _estimated_bounds(bounds, inflation) if bounds["kind"] == "estimated" else bounds,
        "rule": None if old["covariance"] is None else _rule(old, sizes),
    }


def _estimated_bounds(old: State, inflation: float) -> State:
    """A block method's variance was `inflation` times that of the default fit, around which the bounds lie."""
    score, second, third = old["other_effects"].T
    effects, scores, _, counts = old["largest_effects"].swapaxes(0, 1)[:4]
    of_gap, of_error = _logarithmic(old, old["unit"] * (counts * scores).sum(axis=1))
    squares = of_error**2 * (counts * effects**2).sum(axis=1)
    return {
        **{name: old[name] for name in ("kind", "estimate", "standard_error", "centre", "df")},
        "centre_error": old["standard_error"] / np.sqrt(inflation),
        "plain": old["centre"] + old["unit"] * (score + of_gap * (counts * scores).sum(axis=1)),
        "plain_error": old["unit"] * np.sqrt(old["widening"] * (second + squares)),
        "tail": old["unit"] * third / np.maximum(second, 1e-300) / 2,  # about the lean that the old skew gave at 95%
    }


def _logarithmic(bounds: State, changes: Array) -> Array:
    """Factors for the linear `changes` that the largest rows make to each coefficient, and for their errors.

    Under the log link a row that adds r times its group's total moves the plain fit by only ln(1 + r), with an error
    of r / (1 + r). A coefficient's "span" is its change for r = 1.
    """
    if bounds.get("link") != "log":
        return np.ones((2, *changes.shape))
    r = np.maximum(np.abs(changes) / np.maximum(bounds["span"], 1e-150), 1e-150)
    return np.array([np.log1p(r) / r, 1 / (1 + r)])


def _rule(old: State, sizes: list[int]) -> State:
    means, bounds = old["mean_bounds"] or _from_covariance(old), old["bounds"]
    axes, none = means["axes"], means["axes"][:0]
    root = np.sqrt(means["variances"])[:, None] * axes
    common = {
        "kind": means["kind"],
        "covariance": {"roots": [root], "extra": none},
        "model": axes,
        "label": old["caveats"]["errors"],
        "units": float(means.get("units", min(sizes, default=old["fit"]["rows"]))),
        "df": means["df"],
        "dependent": bool(sizes),
        "n_self_fitted": old["caveats"]["unseen_directions"],
    }
    if means["kind"] == "normal":
        return {**common, "by_rows": none, "mended": False}
    error, score, _, counts = means["giant_errors"].T[:4]
    directions, model = means["giant_directions"], np.sqrt(means["dispersion"]) * axes
    changes = (counts * score)[:, None] * directions[:, old["fit"]["estimable"]]
    of_gap, of_error = _logarithmic(bounds, changes).min(axis=2)  # by the coefficient that each row moves most
    plain_root = np.linalg.qr(np.vstack([root, directions * (np.sqrt(counts) * of_error * error)[:, None]]), mode="r")
    return {
        **common,
        "model": model,
        "to_centre": means["to_centre"],
        "to_plain": means["to_plain"] + (counts * of_gap * score) @ directions,
        "tail": 0 * means["to_plain"],
        "plain_covariance": {"roots": [plain_root], "extra": none},
        "pooled": model,
        "self_fitted": none,
        "leveraged": model * np.sqrt(min(len(bounds["estimate"]) / common["units"], 1)),  # the average leverage
        "covariance": {"roots": [np.sqrt(means["inflation"]) * root], "extra": none},
        "centre_covariance": common["covariance"],
    }


def _from_covariance(old: State) -> State:
    """A fit with absorbed effects kept no bounds for means, so its contrasts get Student's interval."""
    errors = np.sqrt(np.maximum(np.nan_to_num(old["covariance"].diagonal()), 1e-300))
    axes: Array = np.zeros((len(errors), len(old["fit"]["coefficients"])))
    axes[:, old["fit"]["estimable"]] = square_root(np.nan_to_num(old["covariance"]) / errors / errors[:, None]) * errors
    return {"kind": "normal", "axes": axes, "variances": np.ones(len(axes)), "df": float(np.min(old["bounds"]["df"]))}
