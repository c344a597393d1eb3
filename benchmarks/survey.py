"""How often 95% bounds cover on stratified samples of real heavy-tailed populations. "ols" is R's svyglm."""

import warnings

import numpy as np
import pandas as pd
from tqdm import trange

import robustlm
from benchmarks.common import arguments, show

# The population, whether clusters or rows are drawn, and how many in each stratum.
DESIGNS = [
    ("spending", False, 20),
    ("spending", False, 100),
    ("spending", True, 2),
    ("spending", True, 20),
    ("spending, log link", False, 20),
    ("spending, log link", True, 20),
    ("delays", False, 20),
    ("delays", True, 2),
]


def populations():
    """Each has strata, and within those, clusters of rows that belong together."""
    health = robustlm.datasets.load("randhie")
    person = health.groupby("zper")[["disea", "xage"]].transform("mean")
    health["stratum"] = 3 * pd.qcut(person["xage"], 5, labels=False) + pd.qcut(person["disea"], 3, labels=False)
    health["unit"] = health["zper"]
    flights = robustlm.datasets.load("flights").dropna()
    flights["stratum"], flights["unit"] = flights["month"], flights["day"]
    return {
        "spending": (health, "meddol ~ xage + female + disea", "gaussian"),
        "spending, log link": (health, "meddol ~ xage + female + disea", "tweedie"),
        "delays": (flights, "dep_delay ~ hour + origin", "gaussian"),
    }


def draw(strata, size, rng):
    """So many units with replacement from every stratum, large or small, so that the weights differ."""
    drawn = [
        (units[pick], label, len(units) / size)
        for units in strata
        for label, pick in enumerate(rng.integers(len(units), size=size))
    ]
    rows, labels, weights = zip(*drawn, strict=True)
    lengths = list(map(len, rows))
    return np.concatenate(rows), np.repeat(labels, lengths), np.repeat(weights, lengths)


def measure(population, formula, family, clustered, size, repeats):
    truth = robustlm.fit(formula, population, family=family, method="ols").params.to_numpy()
    population = population.reset_index(drop=True)
    strata = [
        [rows.to_numpy() for rows in part.groupby("unit").groups.values()]
        if clustered
        else part.index.to_numpy()[:, None]
        for _, part in population.groupby("stratum")
    ]
    rng, bounds = np.random.default_rng(0), {"catoni": [], "ols": []}
    for _ in trange(repeats, leave=False, disable=None):
        rows, labels, weights = draw(strata, size, rng)
        design = {"strata": "stratum", "cluster": labels if clustered else None, "weights": weights}
        fits = robustlm.compare(formula, population.take(rows), methods=list(bounds), family=family, **design).results
        for method, found in bounds.items():
            found.append(fits[method].conf_int().to_numpy().T)
    line, widths = {}, {}
    for method, found in bounds.items():
        lower, upper = np.swapaxes(found, 0, 1)
        covered, widths[method] = ((lower <= truth) & (truth <= upper)).mean(axis=0), upper - lower
        line |= {f"{method}: mean coverage": covered.mean(), f"{method}: least": covered.min()}
    return line | {"median ratio of widths": np.median(widths["catoni"] / widths["ols"])}


def main(argv=None):
    args, tables, lines = arguments(__doc__).parse_args(argv), populations(), {}
    with warnings.catch_warnings(action="ignore", category=robustlm.RobustlmWarning):
        for name, clustered, size in DESIGNS:
            label = f"{name}; {size} {'clusters' if clustered else 'rows'} in a stratum"
            lines[label] = measure(*tables[name], clustered, size, 2 if args.quick else 500)
    show("Coverage of the coefficients", pd.DataFrame.from_dict(lines, "index").rename_axis("sample"))


if __name__ == "__main__":
    main()
