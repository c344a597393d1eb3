"""A model's state in a file: strict JSON with a version and a checksum, written atomically."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustlm.errors import SavedModelError
from robustlm.saving.schema import VERSION

FORMAT = "robustlm model"


def check_version(version: object) -> None:
    if type(version) is not int or version not in range(1, VERSION + 1):
        cause = (
            "a newer robustlm; upgrade to open it"
            if isinstance(version, int) and version > VERSION
            else "no robustlm; it is damaged"
        )
        raise SavedModelError(
            f"This model has format version {version!r}, and this release reads up to {VERSION}. "
            f"It was saved by {cause}."
        )


def write(state: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    version, model = state["version"], _encode({name: part for name, part in state.items() if name != "version"})
    text = json.dumps({"format": FORMAT, "version": version, "sha256": _digest(model), "model": model})
    target = Path(os.path.realpath(path))
    # The old file stays whole until the new one is on disk.
    partial = target.parent / f".{uuid.uuid4().hex}.tmp"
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
        with suppress(OSError):  # it has been renamed, or could never be made
            partial.unlink()


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The state in a file. One that is not a saved model raises Python's own errors, which `load` explains."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise SavedModelError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from error
    if document["format"] != FORMAT:
        raise ValueError("it holds something else")
    check_version(document["version"])
    if document["sha256"] != _digest(document["model"]):
        raise ValueError("its checksum does not match")
    return {**_decode(document["model"]), "version": document["version"]}


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _encode(value: Any) -> Any:
    """A value as strict JSON. A type that JSON lacks becomes an object with one tag, such as $array."""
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
