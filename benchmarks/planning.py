"""Planning an experiment and looking at it early: false positives, power, and whether power() keeps its word."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import robustlm
from benchmarks.common import arguments, show

USERS, LIFT = 7000, 0.25  # of each experiment with looks


def simulated(rng, n):
    """Four users in five spend nothing, and the rest a lognormal amount that their earlier spending foretells."""
    appetite = rng.lognormal(0, 0.8, n)
    revenue = (rng.random(n) < 0.2) * appetite * rng.lognormal(3, 0.8, n)
    return pd.DataFrame({"pre": appetite * rng.gamma(4, 20, n), "revenue": revenue})


def experiment(rng, past, n, lift, share=0.5):
    """Users are drawn from the past ones, and the treated have their revenue multiplied by 1 + lift."""
    rows, arm = past.sample(int(n), replace=True, random_state=rng, ignore_index=True), rng.random(int(n)) < share
    return rows.assign(arm=1 * arm, revenue=rows["revenue"] * (1 + lift * arm))


def findings(rows, count):
    """Whether a single look, any of `count` unguarded looks, and any of as many planned looks finds an effect."""
    unguarded = planned = False
    for look in range(count, 0, -1):
        so_far = rows[: len(rows) * look // count]
        res = robustlm.fit("revenue ~ arm", so_far)
        found = res.pvalues["arm"] < 0.05
        if look == count:
            single = found
        if found:  # a planned look finds nothing that an unguarded one misses
            unguarded, planned = True, res.effect("arm", planned=len(rows))["p.value"].item() < 0.05
        if planned:
            break
    return {"one look": single, "unguarded": unguarded, "planned=": planned}


def looks(count, past, runs):
    rng, rates = np.random.default_rng(0), {}
    for lift in (0, LIFT):
        found = pd.DataFrame(findings(experiment(rng, past, USERS, lift), count) for _ in range(runs))
        rates[f"{lift:.0%}"] = 100 * found.mean()
    show(f"Found in {count} looks at {USERS:,} users, in % of {runs} runs", pd.DataFrame(rates).T.rename_axis("lift"))


def sizes(past, runs):
    rng, lines = np.random.default_rng(0), []
    for formula, lift, share, daily in [
        ("revenue ~ 1", 0.1, 0.5, False),
        ("revenue ~ pre", 0.1, 0.5, False),
        ("revenue ~ 1", 0.2, 0.5, False),
        ("revenue ~ pre", 0.2, 0.5, False),
        ("revenue ~ pre", 0.2, 0.5, True),
        ("revenue ~ pre", 0.2, 0.1, False),
        ("revenue ~ pre", 0.2, 0.9, False),
    ]:
        n = robustlm.fit(formula, past).power(lift=lift, power=0.8, share=share, looks=daily)["n"]
        fits = (robustlm.fit(f"{formula} + arm", experiment(rng, past, n, lift, share)) for _ in range(runs))
        found = [res.effect("arm", planned=n if daily else None)["p.value"].item() < 0.05 for res in fits]
        lines.append([formula, lift, share, daily, n, 100 * np.mean(found)])
    table = pd.DataFrame(lines, columns=["model", "lift", "share", "looks", "n", "power"]).set_index("model")
    show(f"The power reached at the last look with the n planned for 80%, in {runs} runs", table)


PARTS = {"daily": partial(looks, 14), "frequent": partial(looks, 100), "sizes": sizes}


def main(argv=None):
    parser = arguments(__doc__, PARTS)
    parser.add_argument("--data", help="a CSV file of past users, with the columns pre and revenue")
    parser.add_argument("--runs", type=int, default=400)
    args = parser.parse_args(argv)
    past = pd.read_csv(args.data)[["pre", "revenue"]] if args.data else simulated(np.random.default_rng(0), 100_000)
    with warnings.catch_warnings(action="ignore", category=robustlm.RobustlmWarning):
        for name in args.only:
            PARTS[name](past, 1 if args.quick else args.runs)


if __name__ == "__main__":
    main()
