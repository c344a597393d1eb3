"""Mean predictions over a grid: every row of a population, with some columns set to each of some values in turn.

Only the terms that use those columns are built again, and rows that they treat alike are first pooled into one.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.data.frames import PerRow
from robustlm.data.groups import group
from robustlm.data.values import Coded, as_floats
from robustlm.errors import DataError, DataWarning, LimitError, OptionError, listing
from robustlm.fitting.means import Estimands, Grouped, MeanFunction
from robustlm.numerics.matrix import Array, Matrix
from robustlm.numerics.rows import CHUNK_ROWS, Chunk, add
from robustlm.results.effects.population import Population, Portion, nothing_left
from robustlm.results.effects.settings import Settings
from robustlm.results.effects.subdesign import Subdesign, subdesign
from robustlm.results.prediction import Predictor

MOST_CELLS = 2 * 10**8  # the limit on the entries of all the gradients together
POOLED_CELLS = 2**21  # the limit on the entries of one portion's pooled design
LEAST_STEP = 1e-13  # as a share of the value; in a smaller step, rounding would swamp the difference
MOST_MOVE = 1e-4  # as a share of a column's range; over a longer step, its curvature would show
MOST_TRIES = 10


class Grid(NamedTuple):
    """Means, with an axis for the settings, the groups and the classes. Groups without weight are left out."""

    labels: pd.Index
    rows: Array  # in each group, with repeats
    weight: Array
    estimands: Estimands


def slope_grid(population: Population, settings: Settings, by: PerRow, variable: str) -> Grid:
    """The mean of each row's derivative in a numeric column."""
    with warnings.catch_warnings():
        if variable not in settings.columns:  # the least step takes the extreme rows past a spline's knots
            warnings.filterwarnings("ignore", ".* is extrapolated", DataWarning)
        return mean_grid(population, settings, by, variable)


def mean_grid(population: Population, settings: Settings, by: PerRow, variable: str | None = None) -> Grid:
    """The mean prediction for each setting and group. With a `variable`, the mean slope in it instead."""
    record = population.record
    predictor, changed = Predictor.of(record), [*settings.columns, *([variable] if variable else [])]
    editor = _Editor(subdesign(record.spec, changed))
    portions, labels = population.portions(editor.part.reads, by)
    if settings.count * len(labels) * (record.spec.family.outputs + 1) * len(predictor.params) > 2 * MOST_CELLS:
        raise LimitError(f"{settings.count:,} settings in {len(labels):,} groups are too many at once. Ask for fewer.")
    sums: _GridTotals | None = portions.reduce(partial(_totals, predictor.function, editor, settings, variable))
    if sums is None or not sums.weight.any():
        raise nothing_left()
    kept = sums.weight > 0
    totals = Estimands(sums.totals.value[:, kept], sums.totals.gradient[:, kept])
    return Grid(labels[kept], sums.rows[kept], sums.weight[kept], totals.scaled(1 / sums.weight[kept, None]))


@dataclass(frozen=True)
class _Editor:
    """Changes design rows as a change in some of the data's columns would."""

    part: Subdesign

    def build(self, table: pd.DataFrame) -> Chunk:
        chunk = self.part.spec.new_rows(table).chunk
        if chunk.X.length < len(table):
            raise DataError(
                f"A term in {listing(self.part.reads)} has no value in some rows once they are changed, as a lag or "
                "cut() outside its breaks has none. Compute the term as a column, or choose other values."
            )
        return chunk

    def without(self, chunk: Chunk, table: pd.DataFrame) -> Chunk:
        """The rows with the part's columns and offset at 0, ready for new values to be added."""
        own = self.build(table)
        if own.offset is not None and np.isinf(own.offset).any():
            raise DataError(f"An exposure of 0 in {listing(self.part.reads)} cannot be changed. Drop those rows.")
        return self.added(chunk, own, -1)

    def added(self, chunk: Chunk, own: Chunk, sign: float = 1.0) -> Chunk:
        """Add the part's `own` columns and offset to the rows, or with a `sign` of −1 subtract them."""
        X, D, positions = chunk.X, own.X, self.part.positions
        X = X.with_dense(X.dense.copy())
        D = Matrix(D.to_dense()) if X.is_dense else D
        for column, values in zip(np.searchsorted(X.dense_at, positions[D.dense_at]), D.dense, strict=True):
            X.dense[column] += values if sign > 0 else -values
        if not D.is_dense:
            codes = np.hstack([X.codes, positions.astype(X.codes.dtype)[D.codes]])
            X = Matrix(X.dense, X.width, X.dense_at, codes, np.hstack([X.values, sign * D.values]))
        return replace(chunk, X=X, offset=add(chunk.offset, None if own.offset is None else sign * own.offset))

    def rate(self, table: pd.DataFrame, variable: str, steps: Array) -> tuple[Chunk, Array]:
        """The derivative of the part's columns and offset, by central differences.

        With it comes how far each row's step moves the columns.
        """
        x = as_floats(table[variable])
        low, high = (self.build(table.assign(**{variable: at})) for at in (x - steps, x + steps))
        width, X = (x + steps) - (x - steps), high.X
        values = None if X.is_dense else (X.values - low.X.values) / width[:, None]
        X = Matrix((X.dense - low.X.dense) / width, X.width, X.dense_at, X.codes, values)
        rate = Chunk(X, high.y, None if high.offset is None else (high.offset - low.offset) / width)
        return rate, _moves(low, high) if self.part.may_jump else np.zeros(len(x))

    def accurate_rate(self, table: pd.DataFrame, variable: str) -> tuple[Chunk, Array]:
        """The derivative and each row's step, which shrinks where a term is steep, as log1p of an amount is at 0."""
        x = as_floats(table[variable])
        if np.isnan(x).any():
            raise no_slope(variable, "it is missing in some rows")
        steps, least = _first_steps(x), LEAST_STEP * np.abs(x)
        cramped = np.zeros(len(x), bool)  # rows whose last step left a term's domain
        for _ in range(MOST_TRIES):
            try:
                rate, moves = self.rate(table, variable, steps)
            except DataError:
                cause = "a term is undefined just beside some of its values"
                too_long = cramped = (x - steps < x.min()) | (x + steps > x.max())
            else:
                cause = "a term jumps at some of its values"
                too_long, cramped = (cramped | (moves > MOST_MOVE)) & (steps > least), np.zeros(len(x), bool)
                if not too_long.any():
                    return rate, steps
            steps = np.where(too_long, np.maximum(steps / 1000, least), steps)
        raise no_slope(variable, cause)


def _first_steps(x: Array) -> Array:
    """Steps that are small beside the column's spread and each value, as a logarithm needs, but well above rounding."""
    size, spread = np.abs(x), np.std(x) or np.abs(x).max() or 1.0
    if x.min() > 0:
        return np.minimum(1e-4 * x, np.maximum(1e-5 * spread, LEAST_STEP * x))
    return np.maximum(1e-5 * np.where(size > 0, np.clip(size, 1e-7 * spread, spread), spread), LEAST_STEP * size)


def _moves(low: Chunk, high: Chunk) -> Array:
    """For each row, the greatest change in any column, as a share of that column's range."""

    def columns(chunk: Chunk) -> list[Array]:
        X = chunk.X
        return [*X.dense, *(() if X.is_dense else X.values.T), *(() if chunk.offset is None else [chunk.offset])]

    moves = np.zeros(low.X.length)
    for below, above in zip(columns(low), columns(high), strict=True):
        middle = (below + above) / 2
        moves = np.maximum(moves, np.abs(above - below) / (np.ptp(middle) or np.inf))
    return moves


def no_slope(variable: str, cause: str) -> OptionError:
    return OptionError(f"{variable!r} has no average slope: {cause}. Compare two values, as with values=[30, 60].")


class _GridTotals(NamedTuple):
    rows: Array
    weight: Array
    totals: Estimands


def _totals(
    mean: MeanFunction, editor: _Editor, settings: Settings, variable: str | None, portion: Portion
) -> _GridTotals:
    rows, table = portion.rows, portion.table
    sizes = rows.sizes(), rows.total()
    if settings.columns:
        rows = rows._replace(chunk=editor.without(rows.chunk, table))
        rows, table = _pooled(mean, rows, table, [name for name in editor.part.reads if name not in settings.columns])
    parts, step = [], max(CHUNK_ROWS // len(table), 1)
    for start in range(0, settings.count, step):
        grid, values = _crossed(rows, table, settings, np.arange(start, min(start + step, settings.count)))
        if settings.columns:
            grid = grid._replace(chunk=editor.added(grid.chunk, editor.build(values)))
        parts.append(mean.sums(grid) if variable is None else _slope_sums(mean, editor, grid, values, variable))
    value, gradient = (np.concatenate(each) for each in zip(*parts, strict=True))
    shape = (settings.count, rows.n_groups, -1)
    return _GridTotals(*sizes, Estimands(value.reshape(shape), gradient.reshape(*shape, gradient.shape[-1])))


def _pooled(
    mean: MeanFunction, rows: Grouped, table: pd.DataFrame, partners: list[str]
) -> tuple[Grouped, pd.DataFrame]:
    """Pool the rows that agree in group and in the `partners`, the columns that share a term with those to be set.

    The means stay the same, and each setting then costs a few rows instead of all of them.
    """
    most = min(len(table) // 4, POOLED_CELLS // rows.chunk.X.width)
    if not mean.poolable or any(table[name][:256].nunique() > 128 for name in partners):
        return rows, table
    keys = [
        Coded(rows.groups, pd.RangeIndex(rows.n_groups), ordered=True),
        *(Coded.of(table[name]) for name in partners),
    ]
    cells, labels = group(keys, ["", *partners])
    if len(labels) > most:
        return rows, table
    example = np.empty(len(labels), np.intp)
    example[cells] = np.arange(len(cells))
    pooled = mean.pooled(Grouped(rows.chunk, cells, len(labels)))
    return Grouped(pooled, rows.groups[example], rows.n_groups), table.take(example)


def _crossed(rows: Grouped, table: pd.DataFrame, settings: Settings, chosen: Array) -> tuple[Grouped, pd.DataFrame]:
    """Every row under each of the `chosen` settings, with a group for each setting and group."""
    if not settings.columns:
        return rows, table
    length, count = len(table), len(chosen)
    setting, again = np.arange(count).repeat(length), np.tile(np.arange(length), count)
    if count > 1:
        rows = Grouped(rows.chunk.take(again), setting * rows.n_groups + rows.groups[again], count * rows.n_groups)
    columns = {name: table[name].array.take(again) for name in table if name not in settings.columns}
    for (name, values), place in zip(settings.columns.items(), np.unravel_index(chosen, settings.shape), strict=True):
        columns[name] = _like(table[name], values).array.take(place[setting])
    return rows, pd.DataFrame(columns, copy=False)


def _like(column: pd.Series, values: pd.Series) -> pd.Series:
    """Values in the type that the formula expects of the column."""
    if isinstance(column.dtype, pd.CategoricalDtype) and values.isin(column.dtype.categories).all():
        return values.astype(column.dtype)
    convert: Mapping[str, Callable[[pd.Series], pd.Series]] = {"M": pd.to_datetime, "m": pd.to_timedelta}
    if column.dtype.kind in convert and values.dtype.kind not in "iufb":
        try:
            return convert[column.dtype.kind](values)
        except ValueError, TypeError:
            raise DataError(f"{column.name!r} holds times, and {listing(values)} cannot be read as such.") from None
    return values.astype(bool) if column.dtype.kind == "b" and values.isin([0, 1]).all() else values


def _slope_sums(mean: MeanFunction, editor: _Editor, rows: Grouped, table: pd.DataFrame, variable: str) -> Estimands:
    rate, steps = editor.accurate_rate(table, variable)
    if editor.part.may_jump:
        # A row on a jump has the jump's height over its step for a slope, which grows as the step shrinks.
        own = mean.on_columns(editor.part.positions)
        steepness = np.abs(np.atleast_2d(own.eta(rate))).max(axis=0)
        steepest = steepness.argmax(keepdims=True)
        closer = editor.rate(table.take(steepest), variable, steps[steepest] / 8)[0]
        if np.abs(own.eta(closer)).max() > 4 * steepness.max() > 0:
            raise no_slope(variable, "a term jumps at some of its values")
    return mean.slope_sums(rows, rate, editor.part.positions)
