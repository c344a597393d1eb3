"""Differences in differences: units of a real panel are resampled, and a third get a 20% lift in the later years."""

import numpy as np
import pandas as pd

import robustlm
from benchmarks.common import show
from benchmarks.sets import frame

PANELS = {  # the response, the unit and the time
    ("wooldridge", "airfare"): ("passen * fare", "id", "year"),
    ("wooldridge", "countymurders"): ("murders", "countyid", "year"),
    ("plm", "EmplUK"): ("emp", "firm", "year"),
    ("Ecdat", "PatentsRD"): ("patent", "fi", "year"),
}
UNITS, LIFT = 300, 0.2
FORMULA = "y ~ D | unit + time"


def wide(key, response, unit, time):
    """The five years in which most units are seen, for the units that are seen in all of them."""
    table = frame(key).assign(y=lambda df: df.eval(response)).pivot_table("y", unit, time)
    return table[sorted(table.count().nlargest(5).index)].dropna().to_numpy()


def experiment(values, rng):
    unit, time = np.indices((UNITS, values.shape[1])).reshape(2, -1)
    D = 1.0 * ((unit % 3 == 0) & (time >= 2))
    y = values[rng.integers(len(values), size=UNITS)].ravel() * (1 + LIFT * D)
    return pd.DataFrame({"y": y, "D": D, "unit": unit, "time": time})


def measure(values, family, draws):
    rng, found = np.random.default_rng(0), []
    truth = LIFT * values[:, 2:].mean() if family == "gaussian" else np.log1p(LIFT)
    for _ in range(draws):
        fits = robustlm.compare(
            FORMULA, experiment(values, rng), methods=["catoni", "ols"], family=family, cluster="unit"
        )
        found.append([[res.params["D"], *res.conf_int().loc["D"]] for res in fits.results.values()])
    error, lower, upper = np.transpose(found) - truth
    coverage = 100 * (lower * upper <= 0).mean(axis=1)
    return {
        "bias / spread": error[0].mean() / error[0].std(),
        "RMS error / plain": np.sqrt(np.divide(*(error**2).mean(axis=1))),
        "coverage": coverage[0],
        "plain fit's": coverage[1],
        "width": np.exp(np.log(np.divide(*(upper - lower))).mean()),
    }


def panels(args):
    table = {
        (key[1], family): measure(wide(key, *columns), family, args.repeats)
        for key, columns in PANELS.items()
        for family in ("gaussian", "poisson")
    }
    show(f"Differences in differences on {UNITS} units", pd.DataFrame(table).T.rename_axis(["data", "family"]))
