"""Effects and term tests on real data, beside least squares with HC3 errors; and what the calls cost."""

import re
import warnings

import numpy as np
import pandas as pd

import robustlm
from benchmarks.common import arguments, milliseconds, show, workload
from benchmarks.sets import GROUPS, frame, population

METHODS = {"catoni": "ours", "ols": "OLS"}
SCALES = ("difference", "lift")
# Each level's share of the rows, how much noisier the last is than the first, the rows, and the clusters.
DESIGNS = {
    "3 equal levels": ([1] * 3, 1, 1000, 0),
    "5 equal levels": ([1] * 5, 1, 2000, 0),
    "10 equal levels": ([1] * 10, 1, 1000, 0),
    "80/10/10": ([8, 1, 1], 1, 1000, 0),
    "small levels noisier": ([8, 4, 1, 1], 3, 600, 0),
    "4 levels, 40 clusters": ([1] * 4, 1, 800, 40),
}


def effect_draws(key, formula, family, size, draws):
    """Bounds for the formula's first two variables. The truth is the population's plain fit, on the sample's rows."""
    data, rng = frame(key), np.random.default_rng(0)
    columns = [word for word in dict.fromkeys(re.findall(r"\w+", formula)) if word in data]
    data, variables = data[columns].dropna(), [word for word in columns if word in formula.partition("~")[2]][:2]
    whole, found = robustlm.fit(formula, data, family=family, method="ols"), []
    for _ in range(draws):
        rows = data.sample(size, replace=True, random_state=rng)
        try:
            fits = robustlm.compare(formula, rows, family=family, methods=list(METHODS)).results
            # A fit to the true means has the true coefficients, and its effects take no pass over the population.
            exact = fits["ols"].update("truth ~ .", data=rows.assign(truth=whole.predict(rows).to_numpy()))
        except robustlm.RobustlmError:  # a level with nothing but zeros
            continue
        for variable, scale in ((variable, scale) for variable in variables for scale in SCALES):
            try:
                truth, *tables = (each.effect(variable, scale=scale) for each in (exact, *fits.values()))
            except robustlm.RobustlmError:  # a mean below 0 has no lift
                continue
            found.append(_judged(truth, dict(zip(METHODS.values(), tables, strict=True))).assign(scale=scale))
    return pd.concat(found)


def _judged(truth, tables):
    covered = {
        name: 100.0 * truth.estimate.between(table["conf.low"], table["conf.high"]) for name, table in tables.items()
    }
    ours, plain = (table["conf.high"] - table["conf.low"] for table in tables.values())
    return pd.DataFrame({"contrast": truth.term + truth.contrast, **covered, "width": np.log(ours / plain)})


def coverage(args):
    sets = dict(list(GROUPS[args.sets].items())[: 1 if args.quick else None])
    for family, size in (("gaussian", 250), ("gaussian", 1000), ("poisson", 600)):
        table = {}
        for key, formula in sets.items():
            if family == "gaussian" or population(key, formula)[1].min() >= 0:
                found = effect_draws(key, formula, family, size, 2 if args.quick else args.draws)
                means = found.groupby(["scale", "contrast"]).mean().groupby("scale").mean().stack()
                table[key[1]] = means.set_axis([": ".join(pair) for pair in means.index])
        table = pd.DataFrame(table).T.rename_axis("data")
        table.loc["mean"] = table.mean()
        table[table.filter(like="width").columns] = np.exp(table.filter(like="width"))
        show(f"{family}, {size:,} rows: coverage (%) of 95% bounds, and their width over OLS's", table)


def rejections(y, design, signal, draws):
    """The levels' means are equal, or alternately raised and lowered by about `signal` standard errors."""
    (shares, noisier, n, clusters), rng = design, np.random.default_rng(0)
    k, cluster = len(shares), np.arange(n) % clusters if clusters else None
    g = cluster % k if clusters else np.searchsorted(np.cumsum(shares) / sum(shares), (np.arange(n) + 0.5) / n)
    lift = np.exp(signal * np.sqrt((6 + k / 2) / n) * min(y.std() / y.mean(), 3) * (-1.0) ** g)
    pvalues = []
    for _ in range(draws):
        drawn = y.mean() + (rng.choice(y, n) - y.mean()) * np.geomspace(1, noisier, k)[g]
        drawn *= lift * (np.exp(0.2 * rng.normal(size=clusters))[cluster] if clusters else 1)
        fits = robustlm.compare("y ~ C(g)", {"y": drawn, "g": g}, methods=list(METHODS), cluster=cluster).results
        pvalues.append([res.anova()["p.value"].item() for res in fits.values()])
    return np.array(pvalues)


def tests(args):
    responses = [population(key, formula)[1] for key, formula in GROUPS[args.sets].items()][: 1 if args.quick else None]
    draws, table = 2 if args.quick else args.draws, {}
    for name, design in DESIGNS.items():
        null, shifted = (np.concatenate([rejections(y, design, signal, draws) for y in responses]) for signal in (0, 1))
        rates = {
            "size": null < 0.05,
            "power": shifted < 0.05,
            "at a true 5%": shifted < np.quantile(null, 0.05, axis=0),
        }
        table[name] = {
            f"{what}: {method}": 100 * rate
            for what, rejected in rates.items()
            for method, rate in zip(METHODS.values(), rejected.mean(axis=0), strict=True)
        }
    show("anova() on real responses (%)", pd.DataFrame(table).T.rename_axis("design"))


def speed(args):
    df, _ = workload(2000 if args.quick else 10**6, 10, levels=50)
    df = df.assign(d=np.arange(len(df)) % 2, cost=np.abs(df.y), yes=1 * (df.y > 0))
    models = [
        ("y ~ d * x0 + x1", "gaussian"),
        ("y ~ d + " + " + ".join(f"x{j}" for j in range(10)), "gaussian"),
        ("y ~ d + x0 + g", "gaussian"),
        ("y ~ d + x0 * g", "gaussian"),
        ("cost ~ d + ns(x0, 4) + g", "tweedie"),
        ("yes ~ d + x0 + g", "binomial"),
    ]
    table, budget = {}, 0.001 if args.quick else 1.0
    for formula, family in models:
        fit = milliseconds(lambda: robustlm.fit(formula, df, family=family).conf_int(), budget)  # noqa: B023
        res = robustlm.fit(formula, df, family=family)
        calls = {f"effect({name})": lambda res=res, name=name: res.effect(name) for name in ("d", "x0", "g")}
        calls |= {"anova": res.anova, "calibration": res.calibration}
        table[f"{formula[:30]}, {family}"] = {
            name: milliseconds(call, budget) / fit
            for name, call in calls.items()
            if name != "effect(g)" or "g" in formula
        }
    show(f"Time over that of a fit with bounds, at {len(df):,} rows", pd.DataFrame(table).T.rename_axis("model"), 2)


PARTS = {"coverage": coverage, "tests": tests, "speed": speed}


def main(argv=None):
    parser = arguments(__doc__, PARTS)
    parser.add_argument("--sets", choices=list(GROUPS), default="main")
    parser.add_argument("--draws", type=int, default=200, help="for each set")
    args = parser.parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robustlm.RobustlmWarning)
        for name in args.only:
            PARTS[name](args)


if __name__ == "__main__":
    main()
