"""The default's coverage, width and error on real data, beside the plain fit with HC3 errors.

Each population's plain fit is the truth. Percentages are averaged over the populations and sample sizes, and ratios
are geometric means. An error is the mean squared distance from the true fitted values. With few repeats the high
percentiles read low, and chance alone makes more coefficients look poorly covered.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy.stats import gmean

import robustlm
from benchmarks import corpus, peers, sets
from benchmarks.common import show, show_targets, with_geometric_mean
from benchmarks.estimators import covered, interval_score, package, plain, run, stacked, width

SIZES, LOG_LINK_SIZE = (100, 1000), 600


def paired_fits(population, size, args, power=None):
    """The default's and the plain fit's estimates on the same samples, and the percentage that only we refuse."""
    pairs, refused = [], 0
    for rows in population.samples(size, args.repeats):
        X, y = population.X[rows], population.y[rows]
        try:
            theirs = plain(X, y, power)
        except robustlm.RobustlmError:  # under a log link, a level with only zeros
            continue
        try:
            pairs.append((args.default(X, y, power), theirs))
        except robustlm.RobustlmError:
            refused += 1
    return [stacked(each) for each in zip(*pairs, strict=True)], 100 * refused / args.repeats


def linear(population, size, args):
    (ours, theirs), refused = paired_fits(population, size, args)
    X, y, truth = population.X, population.y, population.truth
    coverage, peers_coverage = (100 * covered(each, truth).mean(axis=0) for each in (ours, theirs))
    error, peers_error = (
        np.einsum("ij,jk,ik->i", each.coef - truth, X.T @ X / len(y), each.coef - truth) for each in (ours, theirs)
    )
    # The bias is taken against each sample's own plain fit, which leaves far less simulation noise.
    bias = np.mean((ours.coef - theirs.coef) @ X.mean(axis=0))
    return {
        "coverage": coverage.mean(),
        "hc3": peers_coverage.mean(),
        "coverage less HC3's": coverage.mean() - peers_coverage.mean(),
        "3 points less": 100 * np.mean(coverage < peers_coverage - 3),
        "width": gmean(width(ours) / width(theirs)),
        "score": gmean(interval_score(ours, truth) / interval_score(theirs, truth)),
        "median error": np.median(peers_error) / np.median(error),
        "98th percentile": np.quantile(peers_error, 0.98) / np.quantile(error, 0.98),
        "total's bias": 100 * bias / y.mean() if y.min() >= 0 else np.nan,
        "refused": refused,
    }


def deviance(population, coef, power):
    """The Tweedie deviance over the population, less the terms that do not depend on the fit."""
    eta, y = np.clip(population.X @ coef, -200, 200), population.y
    if power == 1:
        return np.mean(np.exp(eta) - y * eta)
    return np.mean(np.exp((2 - power) * eta) / (2 - power) - y * np.exp((1 - power) * eta) / (1 - power))


def log_link(population, power, args):
    fits, refused = paired_fits(population, LOG_LINK_SIZE, args, power)
    if not fits:
        return {}
    least = deviance(population, plain(population.X, population.y, power).coef, power)
    ours, theirs = ([deviance(population, coef, power) - least for coef in each.coef] for each in fits)
    median, high = np.quantile(theirs, [0.5, 0.95]) / np.quantile(ours, [0.5, 0.95])
    return {"median deviance": median, "95th percentile": high, "refused": refused}


def warned(population, size, args):
    """The percentage of fits from the formula that warn of extreme predictors. A fifth of the samples are tried."""
    found = []
    for rows in population.samples(size, max(args.repeats // 5, 1)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", robustlm.RobustlmWarning)
            robustlm.fit(population.formula, population.data.iloc[rows].reset_index(drop=True))
        ours = [str(each.message) for each in caught if issubclass(each.category, robustlm.RobustlmWarning)]
        found.append(any("extreme" in message.lower() for message in ours))
    return {"warned": 100 * np.mean(found)}


def measured(measure, populations, settings, args):
    """A row for each population at each setting, which is a sample size or a power of the variance."""
    table = {(each.name, setting): measure(each, setting, args) for each in populations for setting in settings}
    return pd.DataFrame(table.values(), pd.MultiIndex.from_tuples(table, names=["data", "setting"]))


def show_worst(figure, low_is_bad):
    """The five populations that do worst, at whichever setting they do worst."""
    worst = figure.dropna().sort_values(ascending=low_is_bad).groupby("data").head(1).head(5)
    show(f"The worst five: {figure.name}", worst.to_frame())


def whole_corpus(args):
    populations = list(itertools.islice(corpus.populations(), 2 if args.quick else None))
    fits = measured(linear, populations, SIZES, args)
    logs = measured(log_link, [each for each in populations if each.y.min() >= 0], (1, 1.5), args).dropna()
    alarms = measured(warned, populations, SIZES, args).warned if args.default is package else pd.Series([np.nan])
    rows = [
        ("Coverage (%)", fits.coverage.mean(), fits.hc3.mean(), "1 point above HC3's"),
        ("Coefficients covered 3 points less often (%)", fits["3 points less"].mean(), "", "at most 1"),
        ("Width", gmean(fits.width), 1, "at most 1.08"),
        ("Interval score", gmean(fits.score), 1, "at most 1.02"),
        ("Least squares' error over ours: median", gmean(fits["median error"]), 1, "at least 1.03"),
        ("The same: 98th percentile", gmean(fits["98th percentile"]), 1, "at least 1.45"),
        ("Log links, the GLM's excess deviance over ours: median", gmean(logs["median deviance"]), 1, "at least 1"),
        ("The same: 95th percentile", gmean(logs["95th percentile"]), 1, "at least 2"),
        ("Fits that warn of extreme predictors (%)", alarms.mean(), "", "at most 3"),
        ("The total's bias (%)", fits["total's bias"].mean(), 0, "within 3"),
        ("Samples that only we refuse (%)", pd.concat([fits.refused, logs.refused]).mean(), "", "0"),
    ]
    title = f"The corpus: {len(populations)} regressions, with {args.repeats} samples each of 100 and 1,000 rows"
    show_targets(f"{title}. Log links are Poisson's and Tweedie's, at 600 rows", rows, "plain")
    for figure in (fits["coverage less HC3's"], fits["median error"], logs["median deviance"], fits["total's bias"]):
        show_worst(figure, low_is_bad=True)
    for figure in (fits.width, fits.score):
        show_worst(figure, low_is_bad=False)


def heavy_tailed(args):
    """The chosen sets have their own formulas, with more columns and heavier tails than most of the corpus."""
    chosen = list(sets.ALL.items())[: 1 if args.quick else None]
    populations = [corpus.Population(key[1], formula, sets.frame(key)) for key, formula in chosen]
    fits = measured(linear, populations, (250, 1000), args)
    rows = [
        ("Coverage (%)", fits.coverage.mean(), fits.hc3.mean(), "1 point above HC3's"),
        ("Width", gmean(fits.width), 1, "about 1.06"),
        ("The total's bias (%)", fits["total's bias"].mean(), 0, "within 3"),
    ]
    show_targets(f"{len(chosen)} heavy-tailed sets, at 250 and 1,000 rows", rows, "plain")
    show_worst(fits["total's bias"], low_is_bad=True)


def gaussian(args):
    rng, rows = np.random.default_rng(0), []
    for n, target in ((60, ""), (250, "about 1.01"), (1000, "about 1.01")):
        X = np.column_stack([np.ones(n), rng.normal(size=(n, 3)), rng.random(n) < 0.3])
        noises = rng.normal(size=(5 * args.repeats, n))
        ours, theirs = (stacked([estimate(X, y) for y in noises]) for estimate in (args.default, plain))
        rows.append((f"Coverage at {n:,} rows (%)", *(100 * covered(each, 0).mean() for each in (ours, theirs)), "95"))
        rows.append((f"Width at {n:,} rows", gmean(width(ours) / width(theirs)), 1, target))
    show_targets("Gaussian noise", rows, "plain")


def other_estimators(args):
    """Huber's and LAD's fits beside the package's default, on the heavy-tailed sets at 500 rows."""
    errors = {}
    for key, formula in list(sets.ALL.items())[: 1 if args.quick else None]:
        X, y = sets.population(key, formula)
        truth = np.linalg.lstsq(X, y, rcond=None)[0]
        errors[key[1]] = pd.DataFrame(peers.evaluate(sets.samples(X, y, args.repeats), truth, X.T @ X / len(y))[0])
    for level in (0.5, 0.98):
        quantiles = pd.DataFrame({name: each.quantile(level) for name, each in errors.items()}).T.rename_axis("data")
        ratios = quantiles.drop(columns="catoni").div(quantiles.catoni, axis=0)
        show(f"Each peer's error over the default's, at the {level:.0%} quantile", with_geometric_mean(ratios))


PARTS = {"corpus": whole_corpus, "heavy-tailed": heavy_tailed, "gaussian": gaussian}
PACKAGE_PARTS = {"peers": other_estimators}


def main(argv=None):
    run(__doc__, PARTS, PACKAGE_PARTS, argv, repeats=100)


if __name__ == "__main__":
    main()
