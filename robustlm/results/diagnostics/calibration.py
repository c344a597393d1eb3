"""Observed means against fitted ones, and the scores of predictions, on the training rows or on new ones."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.frames import Frame, PerRow, is_partitioned
from robustlm.data.selection import Selection
from robustlm.design.dependence import read_groupings
from robustlm.errors import DataError, OptionError, check_count, counted, listing, warn
from robustlm.fitting.means import Grouped, MeanFunction
from robustlm.fitting.validation import Accuracy, Groupings, Outcomes, gap_bounds
from robustlm.numerics.matrix import Array
from robustlm.numerics.quantiles import order_statistics
from robustlm.numerics.rows import Chunk, MemoryRows, Rows, filled
from robustlm.results.effects.population import Population, Portion, nothing_left
from robustlm.results.effects.roles import Roles
from robustlm.results.effects.subdesign import subdesign
from robustlm.results.prediction import Predictor
from robustlm.results.record import Record
from robustlm.results.rowwise import class_columns

FEW_VALUES = 30  # a numeric column with more is cut into bins, unless the model has it as a factor


def calibration(population: Population, by: PerRow, bins: int) -> pd.DataFrame:
    record, roles = population.record, population.roles
    check_count("bins", bins)
    record.without_absorbed("calibration()")
    if population.new is None and record.facts.clusters and not record.design.rows.in_memory:
        raise OptionError("calibration() with cluster= does not run on a Dask DataFrame. Pass whole clusters as new.")
    portions, labels = population.portions(list(roles.dependence.values()), by)
    groupings = record.design.groupings if population.new is None else _new_groupings(portions, roles)
    size = "exposure" if roles.exposure is not None else "weight" if population.weighted else None

    def tabulate(outcomes: Rows) -> pd.DataFrame:
        outcomes, index = _by_prediction(outcomes, bins) if by is None else _by_column(record, outcomes, labels, bins)
        return _table(record, outcomes, index, groupings, size)

    outcomes = portions.map(partial(_outcomes, Predictor.of(record).function))
    if classes := class_columns(record):
        tables = [tabulate(outcomes.map(partial(Outcomes.of_class, code=code))) for code in range(len(classes))]
        return pd.concat(tables, keys=classes, names=[record.spec.response])
    return tabulate(outcomes).rename_axis(columns=roles.heading(record.spec))


def score(population: Population) -> pd.Series:
    record, (chunk, exposure) = population.record, observed_rows(population, "score()")
    found = Accuracy.of(chunk, Predictor.of(record).function, exposure)
    return pd.Series(found.measures, name=population.roles.heading(record.spec))


def observed_rows(population: Population, what: str) -> tuple[Chunk, Array]:
    """All the rows in one chunk, since a Lorenz curve must sort them, together with their exposure."""
    population.record.without_absorbed(what)
    if population.new is None:
        population.record.in_memory(what)
    elif is_partitioned(population.new):
        raise OptionError(f"{what} sorts the rows, so it needs them in memory. Pass a sample, or use calibration().")
    portions: list[Portion] = population.portions()[0].reduce(lambda portion: [portion])
    chunk = Chunk.stack([portion.rows.chunk for portion in portions])
    if not filled(chunk.case_weights, 1).any():
        raise nothing_left()
    return chunk, np.concatenate([filled(portion.exposure, len(portion.table)) for portion in portions])


def _outcomes(mean: MeanFunction, portion: Portion) -> Outcomes:
    return Outcomes.of(portion.rows, mean, portion.exposure)


def _new_groupings(portions: Rows, roles: Roles) -> Groupings:
    """New rows are dependent as the fit's were, if they have the same columns."""
    if roles.lost_dependence:
        warn(
            f"The fit had {' and '.join(roles.lost_dependence)}, which the new rows lack, so these bounds may be too "
            "narrow. Name a column in the fit, and keep it in the new rows."
        )
    if not (columns := roles.dependence):
        return {}
    if not isinstance(portions, MemoryRows):
        raise OptionError(f"Dependence by {listing(columns.values())} needs the new rows in memory. Pass a sample.")
    selection = Selection(Frame(pd.concat(portion.table for portion in portions.chunks)), columns.values())
    if selection.dropped:
        raise DataError(f"{listing(selection.gaps)} is missing in some new rows. Fill it, or drop them.")
    return read_groupings(selection, columns)


def _by_prediction(outcomes: Rows, bins: int) -> tuple[Rows, pd.Index]:
    """Bins of equal exposure. Equal predictions share a bin, so there may be fewer."""
    ranked, mass = outcomes.map(lambda part: (part.rank, part.rows.chunk.case_weights)), _totals(outcomes).size.sum()
    starts, repeats = np.unique(order_statistics(ranked, np.arange(bins) * mass / bins), return_counts=True)
    edges = np.union1d(starts[1:], np.nextafter(starts[repeats > 1], np.inf))  # a tie that fills a bin stands alone
    binned = outcomes.map(lambda part: _regrouped(part, np.searchsorted(edges, part.rank, "right"), len(edges) + 1))
    return binned, pd.Index(np.cumsum(binned.reduce(lambda part: part.rows.total()) > 0), name="bin")


def _by_column(record: Record, outcomes: Rows, labels: pd.Index, bins: int) -> tuple[Rows, pd.Index]:
    if labels.dtype.kind not in "iufmM" or len(labels) <= max(bins, FEW_VALUES) or _is_factor(record, labels):
        return outcomes, labels
    sizes = _totals(outcomes).size[: len(labels) - labels.hasnans]
    places = np.minimum((np.cumsum(sizes) - sizes / 2) / sizes.sum() * bins, bins - 1).astype(np.intp)
    _, first, codes = np.unique(places, return_index=True, return_inverse=True)
    last = np.append(first[1:], len(sizes)) - 1
    index = pd.IntervalIndex.from_arrays(labels[first], labels[last], "both", name=labels.name)
    index, codes = index.insert(len(index), np.nan) if labels.hasnans else index, np.append(codes, len(index))
    return outcomes.map(lambda part: _regrouped(part, codes[part.rows.groups], len(index))), index


def _is_factor(record: Record, labels: pd.Index) -> bool:
    if labels.name not in record.spec.columns:
        return False
    return any(len(levels) > FEW_VALUES for _, levels in subdesign(record.spec, [labels.name]).spec.factors)


def _regrouped(part: Outcomes, groups: Array, count: int) -> Outcomes:
    return part._replace(rows=Grouped(part.rows.chunk, groups, count))


class _GroupTotals(NamedTuple):
    rows: Array
    size: Array
    observed: Array
    fitted: Array


def _totals(outcomes: Rows) -> _GroupTotals:
    sums: _GroupTotals | None = outcomes.reduce(
        lambda part: _GroupTotals(part.rows.sizes(), *map(part.rows.total, (None, part.rows.chunk.y, part.fitted)))
    )
    if sums is None or not sums.size.any():
        raise nothing_left()
    return sums


def _table(record: Record, outcomes: Rows, index: pd.Index, groupings: Groupings, size: str | None) -> pd.DataFrame:
    family, sums = record.spec.family, _totals(outcomes)
    kept = sums.size > 0
    sums, codes = _GroupTotals(*(each[kept] for each in sums)), np.maximum(np.cumsum(kept) - 1, 0)
    observed, fitted = sums.observed / sums.size, sums.fitted / sums.size
    lower = upper = np.full(len(fitted), np.nan)
    if sums.rows.sum() > len(fitted):
        outcomes = outcomes.map(lambda part: _regrouped(part, codes[part.rows.groups], len(fitted)))
        gaps = gap_bounds(outcomes, family, fitted, groupings, record.facts.delta)
        lower, upper = (fitted + gaps).clip(*family.link.means)
    if missing := np.count_nonzero(np.isnan(lower)):
        warn(
            f"There are too few rows or clusters to bound the means of {counted(missing, 'group')}. Merge some groups."
        )
    columns = {
        "rows": sums.rows,
        **({size: sums.size} if size else {}),
        "fitted": fitted,
        "observed": observed,
        "observed_ci_lower": np.minimum(lower, observed),
        "observed_ci_upper": np.maximum(upper, observed),
        "ratio": observed / np.where(fitted > 0, fitted, np.nan),
        "total_fitted": sums.fitted,
        "total_observed": sums.observed,
    }
    return pd.DataFrame(columns, index[kept])
