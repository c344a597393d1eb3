"""Observed against fitted, on the training rows or on new ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array
from robustlm.core.quantiles import order_statistics
from robustlm.core.rows import Chunk, MemoryRows, Rows, filled
from robustlm.data.frames import Frame, is_partitioned
from robustlm.data.selection import Selection
from robustlm.design.dependence import CLUSTER_ROLES, read_groupings
from robustlm.design.part import part_of, variables
from robustlm.errors import DataError, LimitError, OptionError, check_count, listing
from robustlm.fitting.means import Grouped, MeanFunction
from robustlm.fitting.validation import Outcomes, Score, exposure_of, gap_bounds
from robustlm.formula.limits import MAX_COLUMNS
from robustlm.results.population import Block, Population, Values, nothing_left
from robustlm.results.prediction import Predictor
from robustlm.results.record import Record
from robustlm.results.rowwise import class_columns

FEW_VALUES = 30  # a numeric column with more is cut into bins, unless the model has it as a factor

Groupings = Mapping[str, Sequence[Array]]


def calibration(record: Record, new: object, by: Values, bins: int) -> pd.DataFrame:
    check_count("bins", bins)
    record.without_absorbed("calibration()")
    population, mean = Population(record, new, observed=True), Predictor.of(record).function
    dependence = {} if new is None else population.columns_for((*CLUSTER_ROLES, "serial"))
    blocks, labels = population.blocks(list(dependence.values()), by)
    groupings = record.design.groupings if new is None else {}
    if dependence:
        blocks, groupings = _with_dependence(blocks, dependence)
    size = "exposure" if blocks.reduce(partial(_exposed, mean)) else "weight" if population.weighted else None
    tables = []
    for component in range(len(class_columns(record) or [None])):
        outcomes = blocks.map(partial(_outcomes, mean, component))
        outcomes, index = _by_prediction(outcomes, bins) if by is None else _by_column(record, outcomes, labels, bins)
        tables.append(_table(record, outcomes, index, groupings, size))
    classes = class_columns(record)
    return pd.concat(tables, keys=classes, names=[record.spec.response]) if classes else tables[0]


def score(record: Record, new: object) -> pd.Series:
    return pd.Series(Score.of(observed_rows(record, new, "score()"), Predictor.of(record).function).measures)


def observed_rows(record: Record, new: object, what: str) -> Chunk:
    """All the rows at once, since a Lorenz curve sorts them."""
    record.without_absorbed(what)
    if new is None:
        record.in_memory(what)
    elif is_partitioned(new):
        raise OptionError(f"{what} sorts the rows, so it needs them in memory. Pass a sample, or use calibration().")
    blocks = Population(record, new, observed=True).blocks()[0]
    chunk = Chunk.stack(blocks.reduce(lambda block: [block.rows.chunk]))
    if not filled(chunk.mass, 1).any():
        raise nothing_left()
    return chunk


def _exposed(mean: MeanFunction, block: Block) -> bool:
    return exposure_of(block.rows.chunk.take(slice(1)), mean) is not None


def _outcomes(mean: MeanFunction, component: int, block: Block) -> Outcomes:
    return Outcomes.of(block.rows, mean, component)


def _with_dependence(blocks: Rows, columns: Mapping[str, str]) -> tuple[Rows, Groupings]:
    """New rows are dependent as the fit's were, if they have the same columns."""
    if not isinstance(blocks, MemoryRows):
        raise OptionError(f"Dependence by {listing(columns.values())} needs the new rows in memory. Pass a sample.")
    selection = Selection(Frame(pd.concat(block.table for block in blocks.chunks)), columns.values())
    if selection.dropped:
        raise DataError(f"{listing(selection.gaps)} is missing in some new rows. Fill it, or drop them.")
    groupings, changed = read_groupings(selection, columns), []
    edges = np.cumsum([len(block.table) for block in blocks.chunks])[:-1]
    clusters = np.split(groupings["cluster"][0], edges) if "cluster" in groupings else [None] * len(blocks.chunks)
    for (rows, table), codes in zip(blocks.chunks, clusters, strict=True):
        changed.append(Block(rows._replace(chunk=replace(rows.chunk, clusters=codes)), table))
    return MemoryRows(changed), groupings


def _by_prediction(outcomes: Rows, bins: int) -> tuple[Rows, pd.Index]:
    """Bins of equal exposure. Equal predictions share a bin, so there may be fewer."""
    ranked, mass = outcomes.map(lambda part: (part.rank, part.rows.chunk.mass)), _sums(outcomes).size.sum()
    starts, repeats = np.unique(order_statistics(ranked, np.arange(bins) * mass / bins), return_counts=True)
    edges = np.union1d(starts[1:], np.nextafter(starts[repeats > 1], np.inf))  # a tie that fills a bin stands alone
    binned = outcomes.map(lambda part: _regrouped(part, np.searchsorted(edges, part.rank, "right"), len(edges) + 1))
    return binned, pd.Index(np.cumsum(binned.reduce(lambda part: part.rows.total()) > 0), name="bin")


def _by_column(record: Record, outcomes: Rows, labels: pd.Index, bins: int) -> tuple[Rows, pd.Index]:
    if labels.dtype.kind not in "iufmM" or len(labels) <= max(bins, FEW_VALUES) or _is_factor(record, labels):
        return outcomes, labels
    sizes = _sums(outcomes).size[: len(labels) - labels.hasnans]
    places = np.minimum((np.cumsum(sizes) - sizes / 2) / sizes.sum() * bins, bins - 1).astype(np.intp)
    _, first, codes = np.unique(places, return_index=True, return_inverse=True)
    last = np.append(first[1:], len(sizes)) - 1
    index = pd.IntervalIndex.from_arrays(labels[first], labels[last], "both", name=labels.name)
    index, codes = index.insert(len(index), np.nan) if labels.hasnans else index, np.append(codes, len(index))
    return outcomes.map(lambda part: _regrouped(part, codes[part.rows.groups], len(index))), index


def _is_factor(record: Record, labels: pd.Index) -> bool:
    if labels.name not in variables(record.spec):
        return False
    return any(len(levels) > FEW_VALUES for _, levels in part_of(record.spec, [labels.name]).spec.factors)


def _regrouped(part: Outcomes, groups: Array, count: int) -> Outcomes:
    return part._replace(rows=Grouped(part.rows.chunk, groups, count))


class _Sums(NamedTuple):
    rows: Array
    size: Array
    observed: Array
    fitted: Array


def _sums(outcomes: Rows) -> _Sums:
    sums: _Sums | None = outcomes.reduce(
        lambda part: _Sums(part.rows.sizes(), *map(part.rows.total, (None, part.rows.chunk.y, part.fitted)))
    )
    if sums is None or not sums.size.any():
        raise nothing_left()
    return sums


def _table(record: Record, outcomes: Rows, index: pd.Index, groupings: Groupings, size: str | None) -> pd.DataFrame:
    family, sums = record.spec.family, _sums(outcomes)
    kept = sums.size > 0
    sums, codes = _Sums(*(each[kept] for each in sums)), np.maximum(np.cumsum(kept) - 1, 0)
    if len(sums.size) > MAX_COLUMNS:
        raise LimitError(f"calibration() takes up to {MAX_COLUMNS:,} groups, not {len(sums.size):,}. Merge some.")
    observed, fitted = sums.observed / sums.size, sums.fitted / sums.size
    lower = upper = np.full(len(fitted), np.nan)
    if sums.rows.sum() > len(fitted):
        outcomes = outcomes.map(lambda part: _regrouped(part, codes[part.rows.groups], len(fitted)))
        spread = np.sqrt(np.maximum(filled(family.variance(fitted), len(fitted)), 1e-100))
        lower, upper = (fitted + gap_bounds(outcomes, spread, groupings, record.facts.delta)).clip(*family.link.means)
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
