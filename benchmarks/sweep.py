"""Speed over a range of sizes, beside the fastest peer. The goal from 10,000 rows is twice its speed."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import robustlm
from benchmarks.common import arguments, milliseconds, show, workload
from benchmarks.speed import ols, ours

SIZES = [200, 10_000, 30_000, 100_000, 300_000, 1_000_000]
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
    cost_frame, cost_formula = costs(n)
    tariff = partial(robustlm.fit, cost_formula, cost_frame, family="tweedie")
    yield "relativities", timed(tariff().relativities) / timed(lambda: tariff().conf_int())
    survey = df.assign(stratum=np.arange(n) % 20, unit=np.arange(n) % 200)
    jobs = {
        "effect of a factor": partial(res.effect, "g"),
        "effect of a number": partial(res.effect, "x0"),
        "effect(planned=)": partial(res.effect, "g", planned=2 * n),
        "power": partial(res.power, difference=0.1, power=0.8),
        "strata=": partial(ours, formula, survey, strata="stratum", cluster="unit"),
        "anova": res.anova,
        "calibration": res.calibration,
        "score": res.score,
        "adaptive": partial(ours, formula, df, method="adaptive"),
    }
    yield from ((name, timed(job) / fit) for name, job in jobs.items())


PARTS = {
    "linear": (linear, "Fit with bounds: times as fast as statsmodels' OLS"),
    "log-link": (log_link, "Log link: times as fast as glum"),
    "absorbed": (absorbed, "Absorbed effects: times as fast as pyfixest"),
    "calls": (calls, "Further calls: time in default fits (less is better)"),
}


def main(argv=None):
    parser = arguments(__doc__, PARTS)
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    args = parser.parse_args(argv)
    sizes, timed = [1000] if args.quick else args.rows, partial(milliseconds, budget=0 if args.quick else 0.5)
    for name in args.only:
        measure, title = PARTS[name]
        with warnings.catch_warnings(action="ignore"):  # the peers'
            table = pd.DataFrame({f"{n:,}": dict(measure(n, timed)) for n in sizes})
        show(title, table.rename_axis("rows"))


if __name__ == "__main__":
    main()
