"""Times from a DataFrame to intervals, beside peers in the same run."""

import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import Lasso
from tqdm import tqdm

import robustlm
from benchmarks.common import arguments, milliseconds, peak_bytes, show, workload

SHAPES = [(200, 3, 0), (10_000, 10, 0), (1_000_000, 20, 0), (300_000, 5, 50)]
R_SCRIPT = """
args <- commandArgs(TRUE); n <- as.integer(args[2]); names <- strsplit(args[3], ",")[[1]]
df <- as.data.frame(matrix(readBin(args[1], "double", n * length(names)), n, dimnames = list(NULL, names)))
if ("g" %in% names) df$g <- paste("level", df$g)
timed <- function(job) {
  times <- c()
  while (sum(times) < 1 || (length(times) < 3 && sum(times) < 5)) {
    start <- Sys.time(); job(); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  1000 * median(times)
}
cat(timed(function() confint(lm(y ~ ., df))), timed(function() confint.default(MASS::rlm(y ~ ., df))))
"""


def ours(formula, df, **options):
    return robustlm.fit(formula, df, **options).conf_int()


def ols(formula, df):
    return smf.ols(formula, df).fit(cov_type="HC3").conf_int()


def absorbing(formula, df):
    import pyfixest

    return pyfixest.feols(formula.replace("+ g", "| g"), df, vcov="hetero").confint()


def label(n, d, levels):
    return f"{n:,} × {d}" + f" + {levels:,} levels" * bool(levels)


def in_r(df):
    if not shutil.which("Rscript"):
        return np.nan, np.nan
    with tempfile.TemporaryDirectory() as folder:
        numeric = df.assign(g=pd.factorize(df.g)[0]) if "g" in df else df
        numeric.to_numpy(float).T.tofile(Path(folder, "data"))
        Path(folder, "time.R").write_text(R_SCRIPT)
        command = ["Rscript", "time.R", "data", str(len(df)), ",".join(df.columns)]
        return map(float, subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.split())


def default(shapes, timed):
    rows = {}
    for shape in tqdm(shapes, "default", disable=None):
        df, formula = workload(*shape)
        gappy = df.astype(dict.fromkeys(df.columns[:2], "Float64")).assign(x0=lambda df: df.x0.mask(df.index % 50 == 0))
        row = {"robustlm": timed(partial(ours, formula, df)), "statsmodels OLS": timed(partial(ols, formula, df))}
        row["R lm"], row["R rlm"] = in_r(df)
        row["× statsmodels"], row["× R lm"] = row["statsmodels OLS"] / row["robustlm"], row["R lm"] / row["robustlm"]
        row["× pyfixest"] = timed(partial(absorbing, formula, df)) / row["robustlm"] if "g" in df else np.nan
        row["× with gaps"] = row["statsmodels OLS"] / timed(partial(ours, formula, gappy))
        row["peak / design"] = peak_bytes(partial(ours, formula, df)) / (8 * shape[0] * (shape[1] + max(shape[2], 1)))
        rows[label(*shape)] = row
    show("The default method (ms)", pd.DataFrame(rows).T.rename_axis("rows × predictors"))


def method_jobs(df, formula):
    """For each job: ours, the peer's name, the peer's call, and the target multiple of its speed."""
    signal = df.x0 / 2 + df.x1 / 4
    rng, fit = np.random.default_rng(0), partial(ours, formula, df)
    counts, classes = df.assign(y=rng.poisson(np.exp(signal))), df.assign(y=1 * (signal > rng.logistic(size=len(df))))
    res, plain = robustlm.fit(formula, df), smf.ols(formula, df).fit()
    X = pd.get_dummies(df.drop(columns="y"), dtype=float)
    least_squares = "OLS", partial(ols, formula, df)
    rlm = "RLM", lambda: smf.rlm(formula, df).fit().conf_int()

    def glm(data, family):
        return "GLM", lambda: smf.glm(formula, data, family=family).fit().conf_int()

    return {
        "mom": (partial(fit, method="mom"), *least_squares, 2),
        "geomed": (partial(fit, method="geomed"), *least_squares, 2),
        "huber": (partial(fit, method="huber"), *rlm, 10),
        "rgd": (partial(fit, method="rgd"), *rlm, 1),
        "bjl": (partial(fit, method="bjl"), *rlm, 1),
        "lad": (partial(fit, method="lad"), "QuantReg", lambda: smf.quantreg(formula, df).fit().conf_int(), 5),
        "poisson": (partial(ours, formula, counts, family="poisson"), *glm(counts, sm.families.Poisson()), 2),
        "binomial": (partial(ours, formula, classes, family="binomial"), *glm(classes, sm.families.Binomial()), 2),
        "lasso": (lambda: robustlm.fit(formula, df, lasso=0.1).params, "Lasso", lambda: Lasso(0.1).fit(X, df.y), 1 / 3),
        "predict": (partial(res.predict, df), "predict", partial(plain.predict, df), 2),
        "get_prediction": (
            lambda: res.get_prediction(df).summary_frame(),
            "get_prediction",
            lambda: plain.get_prediction(df).summary_frame(),
            2,
        ),
    }


def methods(shapes, timed):
    table = {}
    for shape in shapes:
        peers = {}
        for name, (job, peer, peer_job, target) in tqdm(
            method_jobs(*workload(*shape)).items(), label(*shape), disable=None
        ):
            if peer_job not in peers:
                peers[peer_job] = timed(peer_job)
            table.setdefault(name, {"peer": peer, "target": float(target)})[label(*shape)] = peers[peer_job] / timed(
                job
            )
    show(
        "Other methods and calls (multiples of the peer's speed)",
        pd.DataFrame.from_dict(table, "index").rename_axis("job"),
    )


def others(scale, timed):
    base, formula = workload(200_000 // scale, 5, 10)
    splines = "y ~ bs(x0, df=5) + x1 * g + x2:x3 + np.log(np.abs(x4))"
    wide, many, small = (
        workload(5000 // scale, 500 // scale),
        workload(200_000 // scale, 5, 200 // scale),
        [workload(100, 3, seed=i) for i in range(1000 // scale)],
    )
    polars = pl.from_pandas(base)
    jobs = {
        "5,000 × 500": lambda fit: fit(*wide[::-1]),
        "200,000 × 5 + 200 levels": lambda fit: fit(*many[::-1]),
        "200,000 rows, splines and interactions": lambda fit: fit(splines, base),
        "200,000 × 5 + 10 levels, polars": lambda fit: fit(formula, polars if fit is ours else polars.to_pandas()),
        "1,000 fits of 100 × 3": lambda fit: [fit(*each[::-1]) for each in small],
    }
    rows = {
        name: {"robustlm": timed(partial(job, ours)), "statsmodels OLS": timed(partial(job, ols))}
        for name, job in tqdm(jobs.items(), disable=None)
    }
    frame = pd.DataFrame(rows).T.rename_axis("workload")
    show("Other workloads (ms)", frame.assign(multiple=frame["statsmodels OLS"] / frame["robustlm"]))


def calls(scale, timed):
    """Each call is timed on a new fit, so that nothing is cached, and the fit's own time is taken off."""
    table = {}
    with tempfile.TemporaryDirectory() as folder:
        for n in (200, 1_000_000 // scale):
            df, formula = workload(n, 10, 5)
            fit, ids = partial(robustlm.fit, formula, df), np.arange(n) // 5
            jobs = {
                "summary": lambda res: str(res.summary()),
                "average(by=)": lambda res: res.average(by="g"),
                "t_test": lambda res: res.t_test("x0 = x1"),
                "wald_test_terms": lambda res: res.wald_test_terms(),
                "influence": lambda res: res.influence(),
                "augment": lambda res: res.augment(),
                "sensitivity (10 fits)": lambda res: res.sensitivity(),
                "compare (7 fits)": lambda res: str(res.compare()),
                "save": lambda res: res.save(Path(folder, "model.json")),
                "bounds with clusters of 5": lambda res, fit=fit, ids=ids: fit(cluster=ids).conf_int(),
                "certified bounds": lambda res, fit=fit: fit(noise_sd=25).conf_int(),
            }
            bare, whole = timed(fit), timed(partial(ours, formula, df))
            table[f"{n:,} rows"] = {
                name: (timed(lambda job=job, fit=fit: job(fit())) - bare) / whole
                for name, job in tqdm(jobs.items(), disable=None)
            }
    show(
        "Calls on a result (multiples of one fit with bounds; 10 predictors and 5 levels)",
        pd.DataFrame(table).rename_axis("call"),
        2,
    )


def resources(scale, timed):
    def imported(module):
        return timed(partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True))

    small, large = (partial(ours, *workload(n // scale, 20)[::-1]) for n in (200_000, 2_000_000))
    curve = workload(20_000 // scale, 3)[::-1]
    figures = {
        "import time, over statsmodels.formula.api": imported("robustlm") / imported("statsmodels.formula.api"),
        "time for 2,000,000 rows over 200,000": timed(large) / timed(small),
        "memory for 2,000,000 rows over 200,000": peak_bytes(large) / peak_bytes(small),
        "kernel_ridge on 20,000 rows, peak MB": peak_bytes(partial(robustlm.kernel_ridge, *curve)) / 1e6,
        "kernel_ridge on 20,000 rows, ms": timed(partial(robustlm.kernel_ridge, *curve)),
    }
    show("Resources", pd.Series(figures, name="value").rename_axis("measure"))


def main(argv=None):
    args = arguments(__doc__, ["default", "methods", "others", "calls", "resources"]).parse_args(argv)
    warnings.filterwarnings("ignore", module="statsmodels")
    sys.setrecursionlimit(10_000)  # statsmodels needs it to read a formula of 500 terms
    scale, timed = (50, partial(milliseconds, budget=0)) if args.quick else (1, milliseconds)
    parts = {
        "default": lambda: default(SHAPES[:1] if args.quick else SHAPES, timed),
        "methods": lambda: methods(SHAPES[:1] if args.quick else SHAPES, timed),
        "others": lambda: others(scale, timed),
        "calls": lambda: calls(scale, timed),
        "resources": lambda: resources(scale, timed),
    }
    for name in args.only:
        parts[name]()


if __name__ == "__main__":
    main()
