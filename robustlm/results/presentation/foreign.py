"""A statsmodels regression as a column of our tables, with its own numbers."""

import re
from typing import Any

import numpy as np

from robustlm.errors import OptionError
from robustlm.families import FAMILIES
from robustlm.report import cells
from robustlm.results.estimates import Estimates
from robustlm.results.presentation.columns import Column

# Models are known by the names of their classes, so that this file needs no import of statsmodels.
REGRESSIONS = {"RegressionModel", "GLM", "DiscreteModel", "RLM", "MixedLM"}
NOT_MEANS = {"RLM", "QuantReg"}
DISCRETE = {
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
    "MNLogit": ("multinomial", "logit"),
    "Poisson": ("poisson", "log"),
    **dict.fromkeys(["NegativeBinomial", "NegativeBinomialP"], ("negative binomial", "log")),
}


def _kinds(model: object) -> set[str]:
    return {kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("statsmodels.")}


def is_statsmodels(result: object) -> bool:
    return hasattr(result, "params") and bool(_kinds(getattr(result, "model", None)) & REGRESSIONS)


def statsmodels_column(result: Any, alpha: float) -> Column:
    """statsmodels' results have no common type, and which attributes they hold differs from model to model."""
    model, has_bounds = result.model, hasattr(result, "conf_int")  # a penalised fit has none
    if model.endog is None:
        raise OptionError("table() needs a statsmodels result with its rows, and remove_data() was called on this one.")
    family, link = _family(model)
    errors = f" with {result.cov_type} errors" if hasattr(result, "cov_type") else ""
    rsquared = None if _kinds(model) & NOT_MEANS else getattr(result, "rsquared", None)
    rows = getattr(model, "wnobs", None) or getattr(result, "nobs", None) or len(model.endog)
    return Column(
        estimates=_estimates(result, alpha, has_bounds),
        bounds=f"{cells.percent(1 - alpha)}, from statsmodels{errors}" if has_bounds else "none",
        has_bounds=has_bounds,
        described={
            "Response": model.endog_names if isinstance(model.endog_names, str) else ", ".join(model.endog_names),
            "Method": f"{type(model).__name__} (statsmodels)",
            "Family": family,
            "Weights": "yes" if np.any(_weights(model) != 1) else "",
            "Clusters": _clusters(result),
            "Rows": cells.Number(str(round(rows))),
            "R-squared": "" if rsquared is None else cells.fixed(rsquared, 3),
        },
        link=link,
        total_error=_total_error(result),
        aims_at_mean=not _kinds(model) & NOT_MEANS,
        converged=getattr(result, "converged", (getattr(result, "mle_retvals", None) or {}).get("converged", True)),
    )


def _family(model: Any) -> tuple[str, str]:
    if "GLM" in _kinds(model):
        family, link = (type(each).__name__.lower() for each in (model.family, model.family.link))
        if family not in FAMILIES or FAMILIES[family].link.name != link:
            return f"{family}, {link} link", link
        return ("" if FAMILIES[family].linear else family), link
    if "DiscreteModel" in _kinds(model):
        return DISCRETE.get(type(model).__name__, ("other", "model's own"))
    return "", "identity"


def _estimates(result: Any, alpha: float, has_bounds: bool) -> Estimates:
    model, params = result.model, np.asarray(result.params)
    names = list(map(str, getattr(result.params, "index", model.exog_names)))
    terms = [re.sub(r"\[.*?\](?=:|$)", "", name) for name in names]
    if params.ndim == 2:
        classes = [re.sub(r".*?\[(.*)\]$", r"\1", str(model._ynames_map[k + 1])) for k in range(params.shape[1])]
        names, terms = [f"{each}: {name}" for each in classes for name in names], terms * len(classes)
    value = params.T.ravel()
    se, statistic, p, lower, upper = np.full((5, len(names)), np.nan)
    if has_bounds:
        se, statistic, p = (np.asarray(each).T.ravel() for each in (result.bse, result.tvalues, result.pvalues))
        lower, upper = np.asarray(result.conf_int(alpha)).reshape(-1, 2).T
    slopes = len(names) - getattr(model, "k_extra", 0) if "MixedLM" not in _kinds(model) else model.k_fe
    return Estimates(names, terms, value, se, statistic, p, lower, upper, frozenset(names[slopes:]))


def _weights(model: Any) -> Any:
    if "GLM" in _kinds(model):
        return model.freq_weights * model.var_weights
    return model.weights if "WLS" in _kinds(model) else 1.0


def _total_error(result: Any) -> str:
    model = result.model
    if np.ndim(result.params) > 1:
        return ""
    weights, fitted = _weights(model) * getattr(model, "n_trials", 1), np.ravel(result.predict())
    return cells.total_error(*(float(np.sum(weights * each)) for each in (fitted, model.endog, np.abs(model.endog))))


def _clusters(result: Any) -> str:
    if "cluster" in getattr(result, "cov_type", ""):
        groups = np.asarray(result.cov_kwds["groups"])
        counts = [len(np.unique(each)) for each in groups.reshape(len(groups), -1).T]
    else:
        counts = [len(result.model.group_labels)] if hasattr(result.model, "group_labels") else []
    return ", ".join(f"{count:,}" for count in counts)
