"""A result as plain frames, with the column names of R's broom."""

from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame
from robustlm.fitting.influence import cooks_distance
from robustlm.results import rowwise
from robustlm.results.estimates import reported
from robustlm.results.prediction import predict
from robustlm.results.record import Record


def tidy(record: Record, alpha: float | None, exponentiate: bool) -> pd.DataFrame:
    found, classes = reported(record, alpha, exponentiate), rowwise.class_columns(record)
    names = record.spec.names
    labels: dict[str, list[Any]] = {"term": names}
    if classes:
        labels = {"y.level": [each for each in classes[1:] for _ in names], "term": names * (len(classes) - 1)}
    numbers = {
        "estimate": found.value,
        "std.error": found.se,
        "statistic": found.statistic,
        "p.value": found.p,
        "conf.low": found.lower,
        "conf.high": found.upper,
    }
    return pd.DataFrame({**labels, **numbers})


def glance(result: Any, record: Record) -> pd.DataFrame:
    totals, by_class = record.totals, rowwise.class_columns(record)
    has_sigma = record.spec.family.linear and result.df_resid > 0  # in R, another family's is not a spread of y
    row = {
        "r.squared": result.rsquared,
        "adj.r.squared": result.rsquared_adj,
        "sigma": np.sqrt(totals.squares / result.df_resid) if has_sigma else np.nan,
        "df": result.df_model,
        "df.residual": result.df_resid,
        "nobs": result.nobs,
        "method": result.method,
        "family": result.family,
        "delta": result.delta,
        "total.observed": np.nan if by_class else totals.observed,
        "total.fitted": np.nan if by_class else totals.fitted,
        "n.trimmed": int(totals.trimmed),
        "converged": result.converged,
    }
    if record.fixed_effects:
        row["within.r.squared"] = record.fixed_effects.within_rsquared
    return pd.DataFrame([row])


def augment(record: Record, new: object) -> pd.DataFrame:
    data = record.design.used_rows() if new is None else Frame(new).to_pandas()
    fitted = rowwise.fitted(record) if new is None else predict(record, data)
    if fitted.ndim == 1:
        added = {".fitted": fitted}
    else:
        likeliest = fitted.fillna(0).idxmax(axis=1).where(fitted.notna().all(axis=1))
        added = {".fitted": likeliest, **{f".prob.{each}": fitted[each] for each in fitted}}
    if new is None:
        rows = rowwise.influence(record, ())
        added |= {".resid": rows["residual"], ".hat": rows["leverage"], ".weight": rows["kept"]}
        added[".cooksd"] = cooks_distance(record.fit, rows["pull"], record.df_resid)
    return data.assign(**{name: column.array for name, column in added.items()})
