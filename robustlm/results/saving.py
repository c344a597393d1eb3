"""A result as the state that saving/schema.py describes: in a file without the rows, or in a pickle with them."""

import copyreg
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from robustlm.design.design import Spec
from robustlm.errors import SavedModelError
from robustlm.fitting.absorbed import FixedEffects
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.fitting.totals import Burden, Totals
from robustlm.inference.bounds import NormalBounds
from robustlm.inference.certified import CertifiedBounds
from robustlm.inference.covariance import Covariance
from robustlm.inference.observation import NoiseRule
from robustlm.inference.usual import UsualRule
from robustlm.methods.default.bounds import DeltaBounds
from robustlm.methods.default.rule import DeltaRule
from robustlm.problems.absorbed.factors import Connection
from robustlm.results.facts import Facts
from robustlm.results.record import Record, Training
from robustlm.saving import files, schema
from robustlm.saving import spec as storage
from robustlm.saving.migrations import format1, format2
from robustlm.saving.shapes import Kinds, State

type Functions = Mapping[str, Callable[..., object]]

BOUNDS = {kind.kind: kind for kind in (NormalBounds, DeltaBounds, CertifiedBounds)}
RULES: dict[str, type] = {kind.kind: kind for kind in (UsualRule, DeltaRule)}
# The attribute behind a saved name, where they differ. When an attribute is renamed, only this changes.
ATTRIBUTES: dict[type, dict[str, str]] = {
    Facts: {
        "rows": "nobs",
        "roles": "extra_columns",
        "coefficients": "params",
        "null_space": "null",
    },
    Totals: {
        "absolute": "magnitude",
        "squared_residuals": "squares",
        "r_squared": "rsquared",
        "rows_trimmed": "trimmed",
        "rows_negative": "negative",
        "advised_family": "fitting_family",
    },
    NormalBounds: {"standard_error": "se"},
    DeltaBounds: {"standard_error": "se", "centre_error": "centre_se", "plain_error": "plain_se"},
    CertifiedBounds: {
        "standard_error": "se",
        "plain_sd": "sd",
        "block_estimates": "offsets",
        "block_precisions": "precisions",
    },
    FixedEffects: {"within_r_squared": "within_rsquared"},
}


def _saved(part: object, names: Iterable[str]) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, Covariance):
            return _saved(value, ["roots", "extra"])
        return list(value) if isinstance(value, tuple) else value.item() if isinstance(value, np.generic) else value

    attributes = ATTRIBUTES.get(type(part), {})
    return {name: plain(getattr(part, attributes.get(name, name))) for name in names}


def _of_kind(part: Any, kinds: Kinds) -> dict[str, Any]:
    return _saved(part, ["kind", *kinds.schemas[part.kind]])


def _built[T](kind: Callable[..., T], saved: State, **more: object) -> T:
    def own(name: str, value: Any) -> object:
        if name.endswith("covariance"):
            return value and _built(Covariance, value)
        return tuple(value) if isinstance(value, list) else value

    attributes = ATTRIBUTES.get(kind, {})  # type: ignore[call-overload]
    return kind(**{attributes.get(name, name): own(name, saved[name]) for name in saved if name != "kind"}, **more)


def to_state(record: Record) -> dict[str, Any]:
    facts, totals, effects = record.facts, record.totals, record.fixed_effects
    parts, rule = schema.parts(record.spec, len(facts.estimable)), None if facts.penalised else record.rule
    return {
        "version": schema.VERSION,
        "spec": storage.to_state(record.spec),
        "fit": _saved(facts, parts["fit"]),
        "totals": _saved(totals, schema.TOTALS),
        "burdens": [_saved(each, schema.BURDEN) for each in totals.burdens],
        "contradicted": record.contradicted,
        "bounds": _of_kind(record.bounds, parts["bounds"]),
        "covariance": record.saved.get("covariance"),  # only a model that an earlier release saved has one
        "excess_risk_bound": record.excess_risk,
        "rule": rule and _of_kind(rule, parts["rule"].schema),
        "observations": record.noise_rule and _saved(record.noise_rule, schema.OBSERVATIONS),
        "absorbed": effects and _saved(effects, parts["absorbed"].schema),
        "connections": [_saved(each, schema.CONNECTION) for each in effects.connections] if effects else [],
    }


def _record(state: State, spec: Spec, rows: State | None = None) -> Record:
    facts, bounds, rule = _built(Facts, state["fit"]), state["bounds"], state["rule"]
    observations, effects = state["observations"], state["absorbed"]
    connections = [_built(Connection, each) for each in state["connections"]]
    parts = {
        "bounds": None if facts.penalised else _built(BOUNDS[bounds["kind"]], bounds),
        "rule": rule and _built(RULES[rule["kind"]], rule),
        "covariance": state["covariance"],
        "totals": _built(Totals, state["totals"], burdens=tuple(_built(Burden, each) for each in state["burdens"])),
        "contradicted": state["contradicted"],
        "fixed_effects": effects and _built(FixedEffects, effects, connections=connections),
        "excess_risk": state["excess_risk_bound"],
        "noise_rule": observations and _built(NoiseRule, observations),
    }
    saved = {name: part for name, part in parts.items() if part is not None}
    if rows is None:
        return Record(spec, facts, None, saved)
    design, options = storage.rows_from_state(rows["design"], spec), Options(**rows["options"])
    refit = cache(lambda: Fit.restored(design.sample, options, facts.params, effects and effects["values"]))
    return Record(spec, facts, Training(design, options, refit), saved)


def _current(state: State, functions: Functions) -> tuple[State, Spec]:
    files.check_version(state["version"])
    spec = storage.from_state(state["spec"], functions)
    if state["version"] == 1:
        state = format1.upgrade(state, spec.family)
    if state["version"] == 2:
        state = format2.upgrade(state)
    return state, spec


def pickled(record: Record) -> tuple[State, Functions, State | None]:
    """The arguments with which `unpickled` rebuilds all of a record."""
    rows = None
    if record.training is not None:
        design, options, _ = record.training
        rows = {"design": storage.rows_to_state(design), "options": dict(vars(options))}
    return to_state(record), storage.own_functions(record.spec), rows


def unpickled(state: State, functions: Functions, rows: State | None = None) -> Record:
    return _record(*_current(state, functions), rows)


# Tests, predictions and other results hold a record, so their pickles name `unpickled`. It must stay where it is.
copyreg.pickle(Record, lambda record: (unpickled, pickled(record)))


def save(record: Record, path: str | os.PathLike[str]) -> None:
    """Whatever `load` would refuse is refused here, while the fit is still at hand."""
    state = to_state(record)
    storage.check_storable(state["spec"])
    try:
        schema.check_state(state, record.spec)
    except ValueError as error:
        raise SavedModelError(f"A file cannot hold this fit: {error}. Rescale the data, or use pickle.") from None
    files.write(state, path)


def load(path: str | os.PathLike[str], functions: Functions) -> Record:
    try:
        state: State = files.read(path)
        storage.check_storable(state["spec"])
        with np.errstate(all="ignore"):  # a migration meets the numbers before they are checked
            state, spec = _current(state, functions)
        schema.check_state(state, spec)
    except SavedModelError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise SavedModelError(
            f"{str(path)!r} is damaged or is not a robustlm model ({error}). Save it again with Results.save."
        ) from error
    return _record(state, spec)
