"""Tariffs and cost models beside a Tweedie GLM, plain or capped and loaded: deviance, steadiness, bounds and speed.

Each real set is a population, so its deviance is the expected one on new rows, and its plain fit is the truth.
With --french, the policies of freMTPL2 (R's CASdatasets) join them, from a CSV file with their claims summed as `loss`.
"""

import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy
from scipy.stats import gmean

import robustlm
from benchmarks.common import arguments, milliseconds, show, verdict, workload
from benchmarks.sets import GROUPS, frame, population

TWEEDIE = robustlm.Tweedie(1.5)
FRENCH = "C(age) + VehGas + Area + np.log(BonusMalus) + VehPower + np.minimum(VehAge, 20)"


class Book(NamedTuple):
    """A population of rates y, with their exposures, and how many rows a sample has."""

    X: np.ndarray
    y: np.ndarray
    exposure: np.ndarray
    size: int

    def fit(self, y=None, family=TWEEDIE, **options):
        return robustlm.fit_matrix(self.X, self.y if y is None else y, family=family, weights=self.exposure, **options)

    def samples(self, count, size=None):
        """Draws with replacement, passing over those that a plain GLM cannot fit in full."""
        rng, sizes = np.random.default_rng(0), np.abs(self.X).max(axis=0)
        while count:
            rows = rng.integers(len(self.y), size=size or self.size)
            sample = Book(self.X[rows], self.y[rows], self.exposure[rows], len(rows))
            if np.linalg.matrix_rank(sample.X[sample.y > 0] / sizes) == self.X.shape[1]:
                count -= 1
                yield sample

    def deviance(self, params):
        return 2 * np.average(TWEEDIE.loss(self.y, self.X @ params), weights=self.exposure)


def books(sets, french):
    found = {key[1]: population(key, formula) for key, formula in sets.items()}
    found = {name: Book(X, y, np.ones(len(y)), 1000) for name, (X, y) in found.items() if y.min() >= 0}
    if french is not None:
        df = pd.read_csv(french).assign(age=lambda df: pd.cut(df.DrivAge, [0, 21, 25, 35, 50, 70, 200]))
        X, exposure = np.asarray(patsy.dmatrix(FRENCH, df)), df.Exposure.to_numpy()
        found["French motor"] = Book(X, df.loss.to_numpy() / exposure, exposure, 50_000)
    return found


def capped_and_loaded(book):
    """Losses are capped at the 99th percentile of those above 0, and one factor then restores the total."""
    losses = book.y * book.exposure
    res = book.fit(np.minimum(losses, np.quantile(losses[losses > 0], 0.99)) / book.exposure, method="ols")
    params = res.params.to_numpy(copy=True)
    params[0] += np.log(losses.sum() / (res.fittedvalues @ book.exposure))
    return params


CONTENDERS = {
    "ours": lambda book: book.fit().params.to_numpy(),
    "balanced": lambda book: book.fit(balance=True).params.to_numpy(),
    "capped": capped_and_loaded,
    "GLM": lambda book: book.fit(method="ols").params.to_numpy(),
}


def _table(rows, apart=()):
    table = pd.DataFrame(rows).T.rename_axis("data")
    table.loc["geometric mean" + "".join(f", without {name}" for name in apart)] = gmean(table.drop(list(apart)))
    return table


def accuracy(group, french, draws):
    """Where the link blows up at far covariates, every fit is useless, and the worst sample decides the ratio."""
    excess, spread, useless = {}, {}, []
    for name, book in books(GROUPS[group], french).items():
        fits = np.array([[contender(sample) for contender in CONTENDERS.values()] for sample in book.samples(draws)])
        best = book.deviance(CONTENDERS["GLM"](book))
        above = np.apply_along_axis(book.deviance, 2, fits).mean(axis=0) - best
        useless += [name] * bool(above.min() > 100 * best)
        spreads = gmean(fits[..., 1:].std(axis=0), axis=1)
        excess[name], spread[name] = (dict(zip(CONTENDERS, each / each[-1], strict=True)) for each in (above, spreads))
    excess, spread = _table(excess, useless).drop(columns="GLM"), _table(spread).drop(columns=["balanced", "GLM"])
    show("Tweedie deviance on new rows: the excess over the best fit, as a multiple of the plain GLM's", excess)
    show("Standard deviation of the log relativities across samples, as a multiple of the plain GLM's", spread)
    overall = excess.iloc[-1]
    verdict("Deviance no worse than a GLM's, plain or capped and loaded", overall.ours <= min(1, overall.capped))
    verdict("Relativities steadier than the plain GLM's", spread.ours.iloc[-1] < 1)


def _covering(fits, truth):
    """`fits` holds pairs of results, ours and the GLM's."""
    lower, upper = np.transpose([[res.conf_int().to_numpy().T for res in pair] for pair in fits], (2, 1, 0, 3))
    covered, widths = 100 * ((lower <= truth) & (truth <= upper)).mean(axis=(1, 2)), upper - lower
    return {"coverage": covered[0], "GLM's": covered[1], "width": gmean(widths[0] / widths[1], axis=None)}


def _show_covering(title, rows):
    table = pd.DataFrame(rows).T.rename_axis("data")
    table.loc["mean"] = {**table.mean(), "width": gmean(table.width)}
    show(title, table)
    return table.loc["mean"]


def bounds(group, french, draws):
    populations = books(GROUPS[group], french)
    for family in ("poisson", "tweedie", "gamma"):
        rows = {}
        for name, book in populations.items():
            size = 600 if book.size == 1000 else book.size
            if family == "gamma":  # the severities alone
                paid = book.y > 0
                book, size = Book(book.X[paid], (book.y * book.exposure)[paid], np.ones(paid.sum()), 600), 600
            methods = ("catoni", "ols")
            fits = [
                [each.fit(family=family, method=method) for method in methods] for each in book.samples(draws, size)
            ]
            rows[name] = _covering(fits, book.fit(family=family, method="ols").params.to_numpy())
        mean = _show_covering(f"95% bounds with family={family!r}, beside the GLM's sandwich", rows)
        verdict(f"With {family}, coverage of 95% at a width of 1.35", mean.coverage >= 95 and mean.width <= 1.35)


# The response, the other terms, and the balanced column.
BALANCED = {
    ("sampleSelection", "RandHIE"): ("meddol", "xage + physlm", "coins"),
    ("AER", "CPS1988"): ("wage", "education + experience", "region"),
    ("AER", "NMES1988"): ("ovisits", "chronic + school", "health"),
    ("sandwich", "InstInnovation"): ("cites", "institutions + log(sales)", "sp500"),
}


def balance(group, french, draws):
    rows, rng = {}, np.random.default_rng(0)
    for key, (response, terms, column) in BALANCED.items():
        df = frame(key)
        for where, formula in (("in", f"{response} ~ {terms} + C({column})"), ("outside", f"{response} ~ {terms}")):
            fit = partial(robustlm.fit, formula, family=TWEEDIE, balance=column)
            samples = (df.take(rng.integers(len(df), size=1000)) for _ in range(draws))
            fits = [[fit(sample, method=method) for method in ("catoni", "ols")] for sample in samples]
            rows[f"{key[1]}, {column} {where} the model"] = _covering(fits, fit(df, method="ols").params.to_numpy())
    mean = _show_covering("95% bounds of a balanced Tweedie fit at 1,000 rows, beside a balanced GLM's", rows)
    verdict("Balanced fits cover 95%", mean.coverage >= 95)


def _costs(rows, columns, levels):
    """The workload's design, with a mean that depends on all of it, and a response for each variance function."""
    (df, formula), rng = workload(rows, columns, levels), np.random.default_rng(1)
    df["g"] = df.g.astype("category")
    mean = np.exp(0.2 * df.filter(like="x").sum(axis=1) + rng.normal(0, 0.3, levels)[df.g.cat.codes])
    severity = mean * rng.lognormal(0, 1.5, rows)
    responses = {"poisson": rng.poisson(mean), "tweedie": severity * (rng.random(rows) < 0.3), "gamma": severity}
    return df.drop(columns="y"), formula, responses


def speed(group, french, draws):
    import glum

    X, formula, responses = _costs(2500 * draws, 5, 40)
    rows = {}
    for family, y in responses.items():
        df, plain = X.assign(y=y), glum.GeneralizedLinearRegressor(family=family, link="log", drop_first=True)
        ours = partial(robustlm.fit, formula, df, family=family)
        jobs = {"fit": ours, "with bounds": lambda ours=ours: ours().conf_int(), "glum": partial(plain.fit, X, y)}
        rows[family] = {name: milliseconds(job, draws / 100) for name, job in jobs.items()}
    table = pd.DataFrame(rows).T.rename_axis("family").assign(ratio=lambda t: t.glum / t["with bounds"])
    show(f"Milliseconds for {len(X):,} rows, 5 slopes and 40 levels", table)
    verdict("A fit with bounds at twice glum's speed", (table.ratio >= 2).all())


def credibility(group, french, draws):
    """glum gets the 17 strongest of our 25 ridges, which is about where our walk ends."""
    import glum

    levels = 3 * draws
    X, formula, responses = _costs(800 * draws, 5, levels)
    y, rows = responses["tweedie"], {}
    for family, information in (("tweedie", np.sqrt(y.mean())), ("gaussian", 1)):
        grid, own = information * np.logspace(3, -5, 25)[:17] / levels, np.arange(5 + levels) >= 5
        search = glum.GeneralizedLinearRegressorCV(family=family, alphas=grid, l1_ratio=0, P2=1.0 * own, cv=5)
        start = time.perf_counter()
        ours = robustlm.fit(formula, X.assign(y=y), family=family, ridge={"g": "cv"}).ridge["g"]
        middle = time.perf_counter()
        theirs = search.fit(X, y).alpha_ * levels
        seconds = {"seconds": middle - start, "glum's seconds": time.perf_counter() - middle}
        rows[family] = {**seconds, "ridge": ours, "glum's ridge": theirs}
    table = pd.DataFrame(rows).T.rename_axis("family")
    show(f"A ridge on {levels} levels of {len(X):,} rows, by 5-fold cross-validation", table)
    verdict("Level with glum on the same grid", (table.seconds <= table["glum's seconds"]).all())


PARTS = {part.__name__: part for part in (accuracy, bounds, balance, speed, credibility)}


def main(argv=None):
    parser = arguments(__doc__, PARTS)
    parser.add_argument("--french", metavar="PATH", help="the French motor policies")
    parser.add_argument("--sets", choices=list(GROUPS), default="main")
    options = parser.parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robustlm.RobustlmWarning)
        for name in options.only:
            PARTS[name](options.sets, options.french, 4 if options.quick else 200)


if __name__ == "__main__":
    main()
