"""Experiments, joint tests and dependent rows, each beside its usual peer and its target. Tests are at the 5% level."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import signal, stats

import robustlm
from benchmarks import sets
from benchmarks.common import milliseconds, show, show_targets, workload
from benchmarks.estimators import Estimate, covered, package, plain, run, stacked, width
from benchmarks.panels import panels

USERS, HOLDOUT = 2000, 100
DETECTABLE = 2  # a lift's size in standard errors, at which a normal test has about half power
PERIODS = 100


def responses(args):
    """The sixteen most skewed responses of the heavy-tailed sets."""
    chosen = list(sets.ALL.items())[: 1 if args.quick else None]
    return sorted((sets.population(key, formula)[1] for key, formula in chosen), key=stats.skew)[-16:]


def experiment(y, small, gain, args):
    """Our estimates and Welch's of the first `small` users' mean less the others', who gain so many standard errors."""
    rng, arm = np.random.default_rng([len(y), small, gain]), np.arange(USERS) < small
    lift = gain * y.std() / y.mean() * np.sqrt(1 / small + 1 / (USERS - small))
    draws = rng.choice(y, (args.repeats, USERS)) * np.where(arm, 1, 1 + lift)
    ours = stacked([args.default(np.column_stack([np.ones(USERS), arm]), each) for each in draws])
    first, others = draws[:, arm], draws[:, ~arm]
    welch = stats.ttest_ind(first, others, axis=1, equal_var=False).confidence_interval()
    return Estimate(*(each[:, 1] for each in ours)), Estimate(first.mean(axis=1) - others.mean(axis=1), *welch)


def experiments(args):
    ys = responses(args)

    def scenario(small, gain):
        """Ours and Welch's. Each array has a row for each sample and a column for each response."""
        return [Estimate(*each) for each in np.transpose([experiment(y, small, gain, args) for y in ys], (1, 2, 3, 0))]

    def below(each):
        return 100 * np.mean(each.upper < 0)

    def above(each):
        return 100 * np.mean(each.lower > 0)

    equal, holdout = scenario(USERS // 2, 0), scenario(HOLDOUT, 0)
    biases = (np.mean(each.coef.mean(axis=0) / each.coef.std(axis=0)) for each in holdout)
    error, welchs_error = (np.mean(each.coef**2, axis=0) for each in holdout)
    rows = [
        ("Equal arms: false positives (%)", *(below(each) + above(each) for each in equal), "Welch's, within 1"),
        ("Equal arms: power (%)", *map(below, scenario(USERS // 2, DETECTABLE)), "Welch's, within 1"),
        ("5% holdout, A/A: bias in its own deviations", *biases, "within 0.1"),
        (
            "The same: false positives, worse side (%)",
            *(max(below(each), above(each)) for each in holdout),
            "at most 3",
        ),
        ("The same: Welch's squared error over ours, median", np.median(welchs_error / error), 1, "at least 1.5"),
        ("Power when the large arm gains (%)", *map(below, scenario(HOLDOUT, DETECTABLE)), "at least 38"),
    ]
    show_targets(
        f"{len(ys)} heavy-tailed responses, resampled {args.repeats} times into {USERS:,} users", rows, "Welch"
    )


def skewed_predictor(args):
    rng = np.random.default_rng(0)
    xs, noises = rng.lognormal(0, 2, (10 * args.repeats, 150)), rng.normal(size=(10 * args.repeats, 150))
    draws = [(sm.add_constant(x), 1 + x + x * noise) for x, noise in zip(xs, noises, strict=True)]
    fits = (stacked([estimate(X, y) for X, y in draws]) for estimate in (args.default, plain))
    row = ("The slope's coverage (%)", *(100 * covered(each, 1)[:, 1].mean() for each in fits), "at least HC3's")
    show_targets("A lognormal(0, 2) predictor with noise in proportion, at 150 rows", [row], "HC3")


def rejections(y, levels, n, clusters, repeats):
    """Whether our test and the plain Wald test reject equal means. A cluster lies in one level and shares a shock."""
    rng, cluster = np.random.default_rng(len(y)), np.arange(n) % clusters if clusters else None
    for _ in range(repeats):
        shocks = np.exp(0.2 * rng.normal(size=clusters))[cluster] if clusters else 1
        data = {"y": rng.choice(y, n) * shocks, "g": np.arange(n) % levels}
        fits = (robustlm.fit("y ~ C(g)", data, method=method, cluster=cluster) for method in ("catoni", "ols"))
        yield [res.anova()["p.value"].item() < 0.05 for res in fits]


def joint_tests(args):
    designs = {  # the levels, the rows and the clusters
        "3 equal levels": (3, 1000, 0),
        "5 equal levels": (5, 2000, 0),
        "10 equal levels": (10, 1000, 0),
        "4 levels, 40 clusters": (4, 800, 40),
    }
    rows = []
    for name, design in designs.items():
        rejected = [each for y in responses(args) for each in rejections(y, *design, max(args.repeats // 2, 1))]
        rows.append((name, *100 * np.mean(rejected, axis=0), "3.5 to 6"))
    show_targets("The size of anova() on the heavy-tailed responses (%)", rows, "plain")


def autoregression(rng, correlation, count):
    """Stationary Gaussian series. Their first hundred periods are dropped, so that the start is forgotten."""
    return signal.lfilter([1], [1, -correlation], rng.normal(size=(count, 100 + PERIODS)))[:, 100:]


def serial(args):
    rng, rows = np.random.default_rng(0), []
    for correlation in (0, 0.5, 0.8):
        xs, ys = (autoregression(rng, correlation, 5 * args.repeats) for _ in range(2))
        ours, theirs = (
            stacked([estimate(sm.add_constant(x), y, serial=np.arange(PERIODS)) for x, y in zip(xs, ys, strict=True)])
            for estimate in (package, plain)
        )
        coverages = (100 * covered(each, 0).mean() for each in (ours, theirs))
        ratio = stats.gmean(width(ours) / width(theirs))
        rows.append((f"Correlation {correlation}: coverage (%)", *coverages, "near 95"))
        rows.append((f"Correlation {correlation}: width", ratio, 1, "" if correlation else "at most 1.35"))
    show_targets(f"serial= on {PERIODS} periods, with an AR(1) predictor and noise", rows, "Newey and West")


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


PARTS = {"experiments": experiments, "predictor": skewed_predictor}
PACKAGE_PARTS = {"joint": joint_tests, "serial": serial, "panels": panels, "speed": speed}


def main(argv=None):
    run(__doc__, PARTS, PACKAGE_PARTS, argv, repeats=400)


if __name__ == "__main__":
    main()
