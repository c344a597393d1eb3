"""Accuracy and coverage under simulated noise, the cases that the default loses included."""

import itertools

import numpy as np
import pandas as pd
from tqdm import tqdm

import robustlm
from benchmarks.common import arguments, lognormal, show
from benchmarks.peers import evaluate

D = 5
# Each noise has mean 0, and comes with its standard deviation.
NOISES = {
    "Gaussian": (lambda rng, n: rng.normal(size=n), 1),
    "t(2.1)": (lambda rng, n: rng.standard_t(2.1, n), 21**0.5),
    "lognormal": (lognormal, (np.expm1(1.75**2) * np.exp(1.75**2)) ** 0.5),
    "Pareto(2.2)": (lambda rng, n: rng.pareto(2.2, n) - 1 / 1.2, (2.2 / 1.44 / 0.2) ** 0.5),
    "80% zeros": (
        lambda rng, n: (rng.random(n) < 0.2) * rng.lognormal(size=n) - 0.2 * np.e**0.5,
        (0.2 * np.e**2 - 0.04 * np.e) ** 0.5,
    ),
}
TWO_POINT = (lambda rng, n: (rng.random(n) < 1 / n) * n**0.5 - n**-0.5, 1)
# Each covariate has mean 0 and variance 1, so the error is the squared length of the coefficients.
COVARIATES = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: lognormal(rng, shape, 1) / (np.e**2 - np.e) ** 0.5,
    "0/1": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
}


def draw(rng, n, noise, covariates="Gaussian", growing=False):
    X = np.column_stack([np.ones(n), COVARIATES[covariates](rng, (n, D - 1))])
    spread = 1 + np.log1p(np.exp(2 * X[:, 1])) if growing else 1
    return X, X.sum(axis=1) + spread * noise(rng, n)


def accuracy(quick):
    sizes = {50: 3} if quick else {50: 500, 500: 500, 5000: 100, 50_000: 20}
    rows = []
    for name, n, covariates, growing in tqdm(
        list(itertools.product(NOISES, sizes, COVARIATES, (False, True))), disable=None
    ):
        rng = np.random.default_rng(0)
        errors, bounds = evaluate(
            (draw(rng, n, NOISES[name][0], covariates, growing) for _ in range(sizes[n])), np.ones(D), np.eye(D)
        )
        means = pd.DataFrame(errors).mean()
        design = {"noise": name, "n": n, "covariates": covariates, "spread": "growing" if growing else "constant"}
        rows.append(
            {
                **design,
                **np.log(means.drop("catoni") / means["catoni"]),
                "covered": bounds["catoni mean"],
                "OLS covered": bounds["ols mean"],
            }
        )
    frame = pd.DataFrame(rows)
    for keys in (["noise", "n"], ["covariates", "spread"]):
        table = frame.groupby(keys, sort=False).mean(numeric_only=True).drop(columns="n", errors="ignore")
        table.iloc[:, :-2] = np.exp(table.iloc[:, :-2])
        show("Each peer's mean squared error over the default's (geometric mean over designs), and coverage (%)", table)
    plain = frame.query("noise == 'Gaussian' and spread == 'constant'")
    show(
        "The default's error over least squares' on Gaussian noise",
        np.exp(-plain.pivot(index="covariates", columns="n", values="ols")),
        4,
    )


def bounds(quick):
    rows = {}
    for name, (noise, sd) in tqdm({**NOISES, "two-point": TWO_POINT}.items(), disable=None):
        rng, trials = np.random.default_rng(0), []
        for _ in range(3 if quick else 2000):
            X, y = draw(rng, 500, noise)
            new, future = draw(rng, 500, noise)
            res = robustlm.fit_matrix(X, y)
            frame, certified = (
                res.get_prediction(new).summary_frame(),
                {d: robustlm.fit_matrix(X, y, noise_sd=sd, delta=d).conf_int() for d in (0.05, 0.005)},
            )
            trials.append(
                {
                    "estimated": np.mean((res.conf_int() - 1).prod(axis=1) <= 0),
                    **{
                        f"certified, δ = {delta}": np.mean((edges - 1).prod(axis=1) <= 0)
                        for delta, edges in certified.items()
                    },
                    "predicted mean": pd.Series(new.sum(axis=1))
                    .between(frame.mean_ci_lower, frame.mean_ci_upper)
                    .mean(),
                    "new observation": pd.Series(future).between(frame.obs_ci_lower, frame.obs_ci_upper).mean(),
                    "excess risk": np.sum((res.params - 1) ** 2) <= res.excess_risk_bound,
                }
            )
        rows[name] = 100 * pd.DataFrame(trials).mean()
    show("Coverage (%) of each kind of bound, n = 500 and d = 5", pd.DataFrame(rows).T.rename_axis("noise"), 4)
    rng, widths = np.random.default_rng(0), {}
    for n in (200, 2000, 20_000):
        X, y = draw(rng, n, NOISES["Gaussian"][0])
        half = np.diff(robustlm.fit_matrix(X, y, noise_sd=1).conf_int())[:, 0] / 2
        widths[n] = np.mean(half / np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    show(
        "Certified half-width at δ = 0.05, in true standard errors",
        pd.Series(widths, name="half-width").rename_axis("n"),
    )


def main(argv=None):
    args = arguments(__doc__, ["accuracy", "bounds"]).parse_args(argv)
    for name in args.only:
        {"accuracy": accuracy, "bounds": bounds}[name](args.quick)


if __name__ == "__main__":
    main()
