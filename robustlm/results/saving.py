"""A result as versioned state: in a JSON file without the rows, or in a pickle with them."""

from __future__ import annotations

import hashlib
import json
import math
import os
import uuid
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.absorbed.factors import Connection
from robustlm.core.fence import Fence
from robustlm.core.links import LINKS, Link
from robustlm.errors import RobustlmError, SavedModelError
from robustlm.fitting.absorbed import FixedEffects
from robustlm.fitting.options import Options
from robustlm.fitting.totals import Totals
from robustlm.inference.bounds import NormalBounds
from robustlm.inference.certified import CertifiedBounds
from robustlm.inference.delta_bounds import DeltaBounds
from robustlm.inference.observation import NoiseRule
from robustlm.inference.prediction import DeltaMeanRule, NormalMeanRule
from robustlm.results.record import Caveats, Facts, Record
from robustlm.saving import spec as storage
from robustlm.saving.format1 import upgrade

FORMAT = "robustlm model"
# The fields of the dataclasses named in this file are the format. To change one: raise the version, make
# `from_state` upgrade older states, and add a file of the new version to the tests.
VERSION = 2
BOUNDS = {kind.kind: kind for kind in (NormalBounds, DeltaBounds, CertifiedBounds)}
PARTS: dict[str, Any] = {"totals": Totals, "caveats": Caveats, "noise_rule": NoiseRule}


def _fields(part: Any) -> dict[str, Any] | None:
    if part is None:
        return None
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    return {name: value.name if isinstance(value, Link) else value for name, value in values.items()}


def _built(kind: Any, values: Mapping[str, Any]) -> Any:
    return kind(**{name: LINKS[value] if name == "link" else value for name, value in values.items()})


def to_state(record: Record) -> dict[str, Any]:
    return {
        "version": VERSION,
        "spec": storage.to_state(record.spec),
        "facts": {**vars(record.facts), "fence": _fields(record.facts.fence)},
        "mean_rule": _fields(record.mean_rule),
        "bounds_kind": record.bounds.kind,
        "bounds": _fields(record.bounds),
        "covariance": None if record.facts.penalised else record.covariance,
        "excess_risk": record.excess_risk,
        "fixed_effects": _fields(record.fixed_effects),
        **{name: _fields(getattr(record, name)) for name in PARTS},
    }


def from_state(state: Mapping[str, Any], functions: Mapping[str, Any], rows: Mapping[str, Any] | None = None) -> Record:
    _check_version(state["version"])
    spec = storage.from_state(state["spec"], functions)
    state = upgrade(state, spec.family) if state["version"] == 1 else state
    known = {name: None if state[name] is None else kind(**state[name]) for name, kind in PARTS.items()}
    known |= {name: state[name] for name in ("covariance", "excess_risk") if state[name] is not None}
    if effects := state.get("fixed_effects"):
        connections = [Connection(*each) for each in effects["connections"]]
        known["fixed_effects"] = FixedEffects(**{**effects, "connections": connections})
    rule = state["mean_rule"]
    known["mean_rule"] = rule and _built(DeltaMeanRule if "link" in rule else NormalMeanRule, rule)
    facts = Facts(**{**state["facts"], "fence": Fence(**state["facts"]["fence"])})
    training = None if rows is None else (storage.rows_from_state(rows["design"], spec), Options(**rows["options"]))
    return Record(spec, facts, training, bounds=_built(BOUNDS[state["bounds_kind"]], state["bounds"]), **known)


def pickled(record: Record) -> tuple[Any, ...]:
    """The arguments with which `from_state` rebuilds all of a record."""
    rows = (
        None
        if record.training is None
        else {"design": storage.rows_to_state(record.design), "options": _fields(record.training[1])}
    )
    return to_state(record), storage.own_functions(record.spec), rows


def _check_version(version: Any) -> None:
    if version not in range(1, VERSION + 1):
        cause = (
            "a newer robustlm; upgrade to open it"
            if isinstance(version, int) and version > VERSION
            else "no robustlm; it is damaged"
        )
        raise SavedModelError(
            f"This model has format version {version!r}, and this release reads up to {VERSION}. "
            f"It was saved by {cause}."
        )


def save(record: Record, path: Any) -> None:
    state = to_state(record)
    storage.check_storable(state["spec"])
    version, model = state.pop("version"), _encode(state)
    text = json.dumps({"format": FORMAT, "version": version, "sha256": _digest(model), "model": model})
    target = Path(path).resolve()
    # The old file stays whole until the new one is on disk.
    partial = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("x", encoding="utf-8") as file:
            if target.is_file():
                partial.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise SavedModelError(
            f"Cannot save to {str(path)!r}: {error.strerror}. Check the folder and its permissions."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def load(path: Any, functions: Mapping[str, Any]) -> Record:
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise ValueError("it holds something else")
        _check_version(document["version"])
        if document["sha256"] != _digest(document["model"]):
            raise ValueError("its checksum does not match")
        state = _decode(document["model"])
        storage.check_storable(state["spec"])
        return from_state({**state, "version": document["version"]}, functions)
    except OSError as error:
        raise SavedModelError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from error
    except RobustlmError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SavedModelError(
            f"{str(path)!r} is damaged or is not a robustlm model ({error}). Save it again with Results.save."
        ) from error


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _encode(value: Any) -> Any:
    """Strict JSON. What that lacks becomes an object with one tag."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        plain = value.dtype.kind != "f" or np.isfinite(value).all()
        items = value.ravel().tolist()
        return {"$array": [value.dtype.kind, list(value.shape), items if plain else _encode(items)]}
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return {"$time" if isinstance(value, pd.Timestamp) else "$duration": value.isoformat()}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | np.ndarray):
        return [_encode(item) for item in value]
    if isinstance(value, tuple | set | frozenset | range):
        return {"$tuple": [_encode(item) for item in value]}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item) for key, item in value.items()}
        return {"$pairs": [[_encode(key), _encode(item)] for key, item in value.items()]}
    raise SavedModelError(
        f"The formula uses a {type(value).__name__}, which a file cannot hold. Use numbers, "
        "text or lists, or keep the model with pickle."
    )


_KINDS = {"b": bool, "i": np.int64, "u": np.uint64, "f": float, "U": str}
_TAGS: dict[str, Any] = {
    "$array": lambda kind, shape, items: np.array(items, _KINDS[kind]).reshape(shape),
    "$tuple": lambda *items: items,
    "$pairs": lambda *pairs: dict(pairs),
    "$float": float,
    "$time": pd.Timestamp,
    "$duration": pd.Timedelta,
}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    for tag in value.keys() & _TAGS.keys():
        return _TAGS[tag](*_decode(value[tag])) if isinstance(value[tag], list) else _TAGS[tag](value[tag])
    return {key: _decode(item) for key, item in value.items()}
