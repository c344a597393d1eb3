"""A model with a log link as a rating table: a base rate, and the factors that multiply it."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustlm.design.spec import FormulaSpec
from robustlm.errors import OptionError, counted, warn
from robustlm.families.links import LOG
from robustlm.inference.rule import Tangent
from robustlm.numerics.matrix import Array, Matrix
from robustlm.report.cells import percent
from robustlm.results.effects.grid import mean_grid
from robustlm.results.effects.population import Population
from robustlm.results.effects.settings import Settings
from robustlm.results.effects.variables import Variable, band_starts
from robustlm.results.prediction import Predictor
from robustlm.results.record import Record

MOST_VALUES = 200  # a numeric variable with more is shown on a grid
GRID_STEPS = 40  # the steps of that grid, which hold equal exposure


class Axis(NamedTuple):
    """The values of one variable that the table shows."""

    values: pd.Index
    base: int  # the position of the value whose relativity is 1
    exposure: pd.Series  # of each value in the data
    places: pd.Series  # for each of those, the position that its exposure counts under

    @staticmethod
    def of(rows: Population, name: str) -> Axis:
        exposure, variable = rows.sizes([name]), Variable.of(rows, name)
        seen, known = exposure.index, exposure[exposure.index.notna()]
        shares = known.cumsum().to_numpy() / known.sum()
        shown = np.arange(len(seen))
        if variable.levels is None and len(seen) > MOST_VALUES:
            steps = np.searchsorted(shares[:-1], np.linspace(0, 1, GRID_STEPS + 1))
            bands = seen.get_indexer(band_starts(rows.record, name))
            shown = np.unique([*steps, *bands, len(known) - 1, len(seen) - 1])  # a missing value comes last
        places = np.searchsorted(shown, np.arange(len(seen)), "right") - 1
        base = seen.get_loc(variable.levels[variable.reference]) if variable.levels else np.searchsorted(shares, 0.5)
        return Axis(seen[shown], int(places[base]), exposure, pd.Series(places, seen))


def relativities(rows: Population, alpha: float | None) -> pd.DataFrame:
    record, spec = rows.record, rows.record.spec
    record.without_absorbed("relativities()")
    if spec.family.link is not LOG or not isinstance(spec, FormulaSpec):
        raise OptionError(
            "relativities() needs a formula and a log link, under which effects multiply. Use fit() with "
            "family='poisson', 'gamma' or 'tweedie'; for this model, see effect() and average(at=)."
        )
    if any(factor.lagged for factor in spec.formula.factors[1:]):
        raise OptionError("A lag reads other rows, so it has no relativities. Compute it as a column, and fit again.")
    alpha, tables = record.alpha(alpha), _tables(spec)
    axes = {names[0]: Axis.of(rows, names[0]) for names in tables if len(names) == 1}
    policy = rows.portions(spec.columns)[0].reduce(lambda portion: [portion.table[:1]])[0]
    policy = policy.assign(**{name: axis.values[[axis.base]] for name, axis in axes.items()})
    base = Population(record, policy, weights=1)

    contrasts = [_design_rows(base, {})[None]]
    labels = [pd.DataFrame({"variable": ["(base rate)"], "value": None, "exposure": rows.sizes(None).sum()})]
    for names in tables:
        own = {name: axes[name] for name in names}
        contrasts.append(_against_base(_design_rows(base, own), list(own.values())))
        labels.append(_cells(rows, own))
    table = pd.concat(labels, ignore_index=True)
    with np.errstate(over="ignore"):  # a level that one row informs may have no upper end
        table[["relativity", "conf.low", "conf.high"]] = np.exp(_bounded(record, np.vstack(contrasts), alpha)).T
    table = table[["variable", "value", "relativity", "conf.low", "conf.high", "exposure"]]
    table.attrs["bounds"] = f"{percent(1 - alpha)} bounds of the relativities"
    return table.rename_axis(columns=rows.roles.heading(spec))


def _tables(spec: FormulaSpec) -> list[tuple[str, ...]]:
    """Each variable, and then each set of variables that share a term."""
    used = [{column for factor in term for column in factor.columns} for term in spec.formula.terms]
    ordered = [[column for column in spec.columns if column in term] for term in used]
    found = (names for term in ordered for size in range(len(term)) for names in combinations(term, size + 1))
    return sorted(dict.fromkeys(found), key=len)


def _design_rows(base: Population, axes: dict[str, Axis]) -> Array:
    """The base policy's design row in each cell. Under a log link it is the gradient of the log of the prediction."""
    settings = Settings({name: pd.Series(axis.values) for name, axis in axes.items()})
    return mean_grid(base, settings, None).estimands.log().gradient.reshape(*settings.shape, -1)


def _against_base(design: Array, axes: Sequence[Axis]) -> Array:
    """Differences from the base along each axis in turn. In an interaction, that removes the main effects."""
    sizes = np.abs(design)
    for position, axis in enumerate(axes):
        design = design - design.take([axis.base], position)
    return np.where(np.abs(design) > 1e-12 * sizes, design, 0).reshape(-1, design.shape[-1])


def _cells(rows: Population, axes: dict[str, Axis]) -> pd.DataFrame:
    first, *others = axes.values()
    exposure, values = rows.sizes(list(axes)) if others else first.exposure, [axis.values for axis in axes.values()]
    places = [axis.places.reindex(exposure.index.get_level_values(name)) for name, axis in axes.items()]
    cells = pd.MultiIndex.from_product(values) if others else first.values
    totals = np.bincount(np.ravel_multi_index(places, list(map(len, values))), exposure, len(cells))
    return pd.DataFrame({"variable": ":".join(axes), "value": pd.Series(list(cells), dtype=object), "exposure": totals})


def _bounded(record: Record, contrasts: Array, alpha: float) -> Array:
    """Each contrast's estimate and bounds. A base level is 0 by definition."""
    numbers = np.zeros((3, len(contrasts)))
    numbers[0] = contrasts @ record.facts.params
    if record.facts.penalised:
        numbers[1:] = np.nan
        return numbers
    aliased = Predictor.of(record).aliased(Matrix(contrasts.T))
    if aliased.any():
        numbers[1:, aliased] = np.nan
        warn(
            f"The training rows cannot tell {counted(aliased.sum(), 'row')} of this table, as when a combination of "
            "levels never occurs. They have no bounds, and take aliased coefficients as 0, as predictions do."
        )
    if (free := contrasts.any(axis=1) & ~aliased).any():
        numbers[1:, free] = record.bounds_of(Tangent.linear(contrasts[free], record.facts.params)).interval(alpha)
    return numbers
