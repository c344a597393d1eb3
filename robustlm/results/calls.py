"""From the arguments of a call to a design and a fit, at first or with some of them changed."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from robustlm.data.frames import column_names, is_partitioned
from robustlm.design.design import Design
from robustlm.design.matrices import MatrixSpec
from robustlm.design.reading import read_with_loadings
from robustlm.design.request import PER_ROW_OPTIONS, Request
from robustlm.errors import OptionError, check_choice, listing
from robustlm.families import as_family
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options, Setting
from robustlm.formula.tokens import tokenize
from robustlm.formula.update import update_formula
from robustlm.methods import as_method
from robustlm.results.record import Record


def setting_of(request: Request, data: object) -> Setting:
    weighted = request.weights is not None or request.freq_weights is not None
    dependent = any(given is not None for given in (request.cluster, request.serial, request.strata))
    return Setting(request.family, weighted, dependent, is_partitioned(data))


def setting_of_design(design: Design) -> Setting:
    known = setting_of(design.request, None)
    return known._replace(partitioned=not design.rows.in_memory, absorbed=bool(design.spec.absorbed))


def fit_formula(formula: str, data: object, request: Request, options: Options) -> tuple[Design, Fit]:
    options.check(setting_of(request, data))  # before the rows are read
    design = read_with_loadings(formula, data, request, options.balanced_by)
    options.check(setting_of_design(design))
    return design, Fit.of(design.sample, options)


def updated(record: Record, formula: str | None, changes: Mapping[str, Any]) -> tuple[Design, Fit]:
    design, of_fit = record.design, [field.name for field in fields(Options)]
    of_rows = [field.name for field in fields(Request) if field.name != "variables"]
    for name in changes:
        check_choice("option", name, ["data", *of_fit, *of_rows])
    converters = {"method": as_method, "family": as_family}
    changes = {name: converters[name](value) if name in converters else value for name, value in changes.items()}
    options = replace(record.fit.asked, **{name: changes[name] for name in of_fit if name in changes})
    request = replace(design.request, **{name: changes[name] for name in of_rows if name in changes})
    if isinstance(design.spec, MatrixSpec):
        if formula is not None or changes.keys() - of_fit:
            raise OptionError(f"After fit_matrix, update() changes only {listing(of_fit)}. Call fit_matrix again.")
        options.check(setting_of(request, None))
        return design, Fit.of(design.sample, options)
    data, old = changes.get("data", design.data), design.spec.formula
    text = old.text if formula is None else update_formula(old, formula, column_names(data))
    if "data" in changes and not _has_the_same_rows(data, design.data):
        request = replace(request, **_as_names(design, set(PER_ROW_OPTIONS) - changes.keys()))
        _check_variables(design, f"{text} {request.subset if isinstance(request.subset, str) else ''}", data)
    return fit_formula(text, data, request, options)


def _has_the_same_rows(new: object, old: object) -> bool:
    """Whether a table is the old one, perhaps with more columns."""
    if not (isinstance(new, pd.DataFrame) and isinstance(old, pd.DataFrame)):
        return new is old
    return all(name in new and column.equals(new[name]) for name, column in old.items())


def _as_names(design: Design, options: Iterable[str]) -> dict[str, Any]:
    """Per-row options as they carry over to other rows. Only names do, and df.w counts as the name of its column."""
    own = design.request.named_columns(design.frame) if design.rows.in_memory else frozenset()

    def name_of(option: str, given: Any) -> Any:
        if given is None or isinstance(given, str):
            return given
        if option != "subset" and isinstance(given, pd.Series) and str(given.name) in own:
            return str(given.name)
        if option == "cluster" and isinstance(given, list | tuple) and len(given) <= 2:
            return [name_of(option, each) for each in given]
        if isinstance(given, list | tuple) and len(given) == 1:
            return name_of(option, given[0])
        raise OptionError(
            f"{option}= was given as values for the old rows, so it cannot be applied to other data. "
            f"Pass {option}= again with data=, or {option}=None to do without it."
        )

    return {option: name_of(option, getattr(design.request, option)) for option in sorted(options)}


def _check_variables(design: Design, text: str, new: object) -> None:
    """A variable of the caller's that held a value for each old row says nothing about other rows."""
    mentioned = {token.text.partition(".")[0] for token in tokenize(text)}.difference(column_names(new))
    for name, value in design.request.variables.items():
        if name in mentioned and design.rows.in_memory and getattr(value, "shape", ())[:1] == (design.frame.length,):
            raise OptionError(
                f"{name!r} holds values for the old rows, so it cannot be applied to other data. "
                "Make it a column of the new data."
            )
