"""Results for each training row, under the frame's index."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from robustlm.data.frames import PandasData
from robustlm.data.partitions import DaskFrame
from robustlm.errors import check_choice
from robustlm.fitting.influence import Influence, Measures, kept_of
from robustlm.results.record import Record

type RowResults = PandasData | DaskFrame


def class_columns(record: Record) -> list[Hashable] | None:
    family = record.spec.family
    return list(family.classes) if family.per_class else None


def fitted(record: Record) -> RowResults:
    return record.design.per_row(record.fit.residuals(), lambda part: part.mean, class_columns(record))


def residuals(record: Record) -> RowResults:
    return record.design.per_row(record.fit.residuals(), lambda part: part.residual, class_columns(record))


def kept_shares(record: Record) -> RowResults:
    return record.design.per_row(record.fit.residuals(), partial(kept_of, share=record.fit.estimate.share), None)


def influence(record: Record, terms: Sequence[str]) -> RowResults:
    fit = record.fit.swept
    terms = [check_choice("term", term, record.names) for term in ([terms] if isinstance(terms, str) else terms)]
    contrasts = np.zeros((0, len(fit.estimate.coef)))
    if terms:
        to_design = np.column_stack([fit.problem.to_design(unit) for unit in np.eye(len(fit.estimate.coef))])
        contrasts = to_design[[record.names.index(term) for term in terms]]
    measure = replace(Influence.of(record.fit), whole_rows=record.spec.trials)
    columns = [*Measures._fields, *(f"pull[{term}]" for term in terms)]
    return record.design.per_row(fit.residuals(), lambda part: np.concatenate(measure(part, contrasts)), columns)
