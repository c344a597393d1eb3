"""A fit as maketables reads it, through that package's plug-in hooks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from robustlm.results.estimates import Estimates
from robustlm.results.record import Record

GLANCED = {"N": "nobs", "r2": "r.squared", "adj_r2": "adj.r.squared", "df_model": "df", "df_resid": "df.residual"}


@dataclass(frozen=True, eq=False)
class Equation:
    """One linear predictor, which is one column of a table."""

    __maketables_depvar__: str
    __maketables_coef_table__: pd.DataFrame
    __maketables_fixef_string__: str | None
    statistics: Mapping[str, float | str]

    def __maketables_stat__(self, key: str) -> float | str | None:
        return self.statistics.get(key)


def equations(record: Record, glance: pd.Series) -> list[Equation]:
    spec, wide, narrow = record.spec, Estimates.of(record, 0.05), Estimates.of(record, 0.1)
    columns = {"b": wide.value, "se": wide.se, "t": wide.statistic, "p": wide.p}
    columns |= {"ci95l": wide.lower, "ci95u": wide.upper, "ci90l": narrow.lower, "ci90u": narrow.upper}
    responses = (
        [f"{spec.response}: {each}" for each in spec.family.classes[1:]] if spec.family.per_class else [spec.response]
    )
    blocks = np.split(np.column_stack(list(columns.values())), len(responses))
    statistics = {key: glance[name] for key, name in GLANCED.items()} | {
        "se_type": "" if record.facts.penalised else record.rule.label
    }
    statistics |= {"r2_within": glance.get("within.r.squared"), "n_clusters": record.facts.clusters or None}
    absorbed = "+".join(each.label for each in spec.absorbed) or None
    return [
        Equation(response, pd.DataFrame(block, record.index, list(columns)), absorbed, statistics)
        for response, block in zip(responses, blocks, strict=True)
    ]
