"""Speed from 100 to 10 million rows, beside the fastest peer. It draws docs/speed.png."""

import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import robustlm
from benchmarks.common import arguments, milliseconds, show, workload
from benchmarks.speed import ols, ours
from robustlm.report.plots import COLOURS, MARKERS

SIZES = [100, 300, 1000, 3000, 10_000, 30_000, 50_000, 70_000, 150_000, 400_000, 1_000_000, 3_000_000, 10_000_000]
MOST_CELLS = 6e7  # of a peer's dense design


def multiple(job, peer, timed):
    return timed(peer) / timed(job)


def linear(n, timed):
    for d, levels in [(4, 0), (9, 0), (20, 0), (5, 50)]:
        if 5 * (d + levels) <= n <= MOST_CELLS / (d + levels):
            df, formula = workload(n, d, levels)
            name = f"{d} columns" + f" and {levels} levels" * bool(levels)
            yield name, multiple(partial(ours, formula, df), partial(ols, formula, df), timed)


def costs(n):
    df, formula = workload(n, 5, min(40, n // 100 + 1))
    rng = np.random.default_rng(1)
    return df.assign(y=np.exp(0.3 * df.x0 - 0.2 * df.x1) * rng.lognormal(0, 1.5, n)), formula


def log_link(n, timed):
    from glum import GeneralizedLinearRegressor

    df, formula = costs(n)
    for family in ("poisson", "tweedie", "gamma"):

        def peer(family=family):
            X = df.drop(columns="y").astype({"g": "category"})
            return GeneralizedLinearRegressor(family=family, link="log", alpha=0, drop_first=True).fit(X, df.y)

        yield family, multiple(partial(ours, formula, df, family=family), peer, timed)


def workers(n, moving):
    """Ten rows for each worker, and a thousand for each firm. Firms stand in a ring, and a move is to one nearby."""
    df, rng, firms = workload(n, 3)[0], np.random.default_rng(1), max(n // 1000, 3)
    df["worker"] = rng.integers(n // 10, size=n) if moving is None else np.arange(n) // 10
    moves = (rng.random((n // 10, 10)) < (moving or 0)).cumsum(axis=1) * rng.integers(1, 4, (n // 10, 1))
    stays = (rng.integers(firms, size=(n // 10, 1)) + moves).ravel() % firms
    df["firm"] = rng.integers(firms, size=n) if moving is None else stays
    df["x0"] += rng.normal(size=firms)[df.firm]
    return df.assign(cost=np.exp(0.3 * df.x1) * rng.lognormal(0, 1, n))


def absorbed(n, timed):
    import pyfixest

    for name, moving, response in [("identity", None, "y"), ("log link", None, "cost"), ("5% move a year", 0.05, "y")]:
        df, formula = workers(n, moving), f"{response} ~ x0 + x1 + x2 | worker + firm"
        family, peer = ("gaussian", pyfixest.feols) if response == "y" else ("poisson", pyfixest.fepois)
        job = partial(ours, formula, df, family=family, cluster="worker")
        if moving is None or n <= 150_000:  # beyond that the peer takes minutes, and then gives up
            yield name, multiple(job, partial(peer, formula, df, vcov={"CRV1": "worker"}), timed)


def calls(n, timed):
    df, formula = workload(n, 5, 5)
    res, fit = robustlm.fit(formula, df), timed(partial(ours, formula, df))
    res.conf_int()
    jobs = {
        "effect of a factor": partial(res.effect, "g"),
        "effect of a number": partial(res.effect, "x0"),
        "anova": res.anova,
        "calibration": res.calibration,
        "score": res.score,
        "adaptive": partial(ours, formula, df, method="adaptive"),
    }
    return ((name, timed(job) / fit) for name, job in jobs.items())


PANELS = {  # each part's measure, title, largest size and target
    "linear": (linear, "Fit with bounds: times as fast as statsmodels' OLS", 10**7, 5),
    "log-link": (log_link, "Log link: times as fast as glum", 3 * 10**6, 2),
    "absorbed": (absorbed, "Absorbed effects: times as fast as pyfixest", 3 * 10**6, 1),
    "calls": (calls, "Further calls: time in default fits (less is better)", 3 * 10**6, 2),
}


def draw(tables):
    figure, axes = plt.subplots(2, 2, figsize=(10.5, 7), layout="constrained")
    for ax, (name, table) in zip(axes.flat, tables.items(), strict=True):
        for (label, values), colour, marker in zip(table.items(), COLOURS, MARKERS, strict=False):
            ax.loglog(values.dropna(), color=colour, marker=marker, markersize=4, label=label, linewidth=1.2)
        ax.axhline(PANELS[name][3], color="0.5", linestyle="--", linewidth=1)
        ax.margins(y=0.2)  # room for the legend
        low, high = ax.get_ylim()
        ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if low <= tick <= high]
        ax.set_yticks(ticks, map(str, ticks))
        ax.tick_params(axis="y", which="minor", labelleft=False)
        ax.set_title(PANELS[name][1], loc="left", fontsize="medium", fontweight="bold")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False, fontsize="small", ncols=1 + len(table.columns) // 5)
    figure.supxlabel("Rows. Dashed lines are the targets; that of adaptive is 5.", fontsize="medium")
    figure.savefig(Path(__file__).parents[1] / "docs" / "speed.png", dpi=110)


def main(argv=None):
    args = arguments(__doc__, PANELS).parse_args(argv)
    sizes, timed, tables = [1000] if args.quick else SIZES, partial(milliseconds, budget=0 if args.quick else 0.5), {}
    for name in args.only:
        measure, title, largest, _ = PANELS[name]
        with warnings.catch_warnings(action="ignore"):  # the peers'
            tables[name] = pd.DataFrame({n: dict(measure(n, timed)) for n in sizes if n <= largest}).T
        show(title, tables[name].rename_axis("rows"))
    if len(tables) == len(PANELS) and not args.quick:
        draw(tables)


if __name__ == "__main__":
    main()
