"""The adaptive method: where its assumption holds, where it fails, and what it costs."""

import functools
import warnings

import numpy as np
import pandas as pd
from tqdm import tqdm

import robustlm
from benchmarks import sets
from benchmarks.common import arguments, lognormal, milliseconds, show, workload
from benchmarks.simulated import NOISES, draw

USERS, LIFT = 2000, 0.1


def adaptive(X, y, **options):
    """The fit, and whether it gave way to the default."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        res = robustlm.fit_matrix(X, y, method="adaptive", **options)
    return res, any("not the adaptive ones" in str(each.message) for each in caught)


def covers(res, truth):
    return (res.conf_int().sub(truth, axis=0).prod(axis=1) <= 0).to_numpy()


def slopes(args):
    rows = {}
    for name in tqdm(("lognormal", "Pareto(2.2)", "t(2.1)", "Gaussian"), disable=None):
        for n in (500,) if args.quick else (60, 500, 5000):
            rng, trials = np.random.default_rng(0), []
            for _ in range(2 if args.quick else args.trials * (2 if n == 500 else 1) // (4 if n > 500 else 1)):
                X, y = draw(rng, n, NOISES[name][0])
                res, gave_way = adaptive(X, y)
                fits = {peer: robustlm.fit_matrix(X, y, method=peer) for peer in ("ols", "huber", "lad", "catoni")}
                errors = {key: ((fit.params[1:] - 1) ** 2).sum() for key, fit in {**fits, "adaptive": res}.items()}
                covered = covers(res, 1)
                trials.append({**errors, "slopes": covered[1:].mean(), "intercept": covered[0], "gave way": gave_way})
            means = pd.DataFrame(trials).mean()
            rows[name, n] = {
                "best of OLS, Huber, LAD": means[["ols", "huber", "lad"]].min() / means.adaptive,
                "default": means.catoni / means.adaptive,
                **100 * means[["slopes", "intercept", "gave way"]],
            }
    title = "Squared error of the slopes over adaptive's; its coverage (%); how often it gave way to the default (%)"
    show(title, pd.DataFrame(rows).T.rename_axis(["noise", "n"]))


def lifted(y, where):
    """Each response under treatment. The mean rises by LIFT, all of it in one part of the distribution."""
    top = y > np.quantile(y, 0.95)
    part = {"none": 0 * y, "all": y, "tail": y * top, "body": y * ~top}[where]
    return y + LIFT * part * y.sum() / (part.sum() or 1)


def experiment(y, where, trials, treated_share=0.5):
    """Resample the response into two arms, and estimate the logarithm of the ratio of their means."""
    rng, after = np.random.default_rng(len(y)), lifted(y, where)
    truth, treated = np.log(after.mean() / y.mean()), np.arange(USERS) < USERS * treated_share
    X, rows = np.column_stack([np.ones(USERS), treated]), []
    for _ in range(trials):
        users = rng.integers(len(y), size=USERS)
        seen = np.where(treated, after[users], y[users])
        (res, gave_way), plain = adaptive(X, seen, family="poisson"), robustlm.fit_matrix(X, seen, method="ols")
        ratio = np.log(seen[treated].mean() / seen[~treated].mean())
        significant = [not covers(fit, 0)[1] for fit in (res, plain)]
        rows.append([res.params.iloc[1] - truth, ratio - truth, covers(res, truth)[1], *significant, gave_way])
    errors, plain_errors, *shares = np.transpose(rows)
    return {
        "precision": np.mean(plain_errors**2) / np.mean(errors**2),
        "lift found": 100 * np.expm1(truth + errors.mean()),
        **dict(zip(("covered", "significant", "by t-test", "gave way"), 100 * np.mean(shares, axis=1), strict=True)),
    }


@functools.cache
def population(key, formula):
    return sets.population(key, formula)


def chosen_sets(args):
    chosen = [item for group in args.sets for item in sets.GROUPS[group].items()]
    return tqdm(chosen[:1] if args.quick else chosen, disable=None)


def with_average(rows, ratios=("precision",)):
    frame = pd.DataFrame(rows).T.rename_axis("data")
    average = frame.mean()
    average[list(ratios)] = np.exp(np.log(frame[list(ratios)]).mean())
    frame.loc["average"] = average
    return frame


def experiments(args, cases):
    for title, (where, share) in cases.items():
        rows = {
            key[1]: experiment(population(key, formula)[1].clip(0), where, 2 if args.quick else args.trials, share)
            for key, formula in chosen_sets(args)
        }
        show(
            f"{title}. Precision is a ratio of means' squared error over adaptive's; the rest are %", with_average(rows)
        )


def lifts(args):
    experiments(args, {"A lift of 10% for everyone": ("all", 0.5)})


def nulls(args):
    experiments(args, {"No lift, equal arms": ("none", 0.5), "No lift, a tenth treated": ("none", 0.1)})


def partial_lifts(args):
    experiments(args, {"All of the lift in the top 5%": ("tail", 0.5), "None of it in the top 5%": ("body", 0.5)})


def regressions(args):
    """Real covariates seldom only shift the noise. The truth is least squares on the whole set."""
    rows = {}
    for key, formula in chosen_sets(args):
        X, y = population(key, formula)
        truth, trials = np.linalg.lstsq(X, y, rcond=None)[0], []
        for sample in sets.samples(X, y, 2 if args.quick else args.trials // 4):
            (res, gave_way), default = adaptive(*sample), robustlm.fit_matrix(*sample)
            errors = [np.var(X @ (fit.params - truth)) for fit in (res, default)]
            trials.append([*errors, gave_way, covers(res, truth)[1:].mean(), covers(default, truth)[1:].mean()])
        ours, theirs, *shares = np.mean(trials, axis=0)
        rows[key[1]] = {
            "precision": theirs / ours,
            **dict(zip(("gave way", "covered", "default covered"), 100 * np.array(shares), strict=True)),
        }
    show("Real regressions on 500 rows. Precision is the default's squared error over adaptive's", with_average(rows))


def design_case(rng, name, n=600):
    """The rows, the true coefficients and the fit's options. The assumption holds, but for the last two."""
    X, options = np.column_stack([np.ones(n), rng.normal(size=(n, 2))]), {}
    noise, groups = lognormal(rng, n, 1.25), np.arange(n) % 40
    match name:
        case "weights":
            options = {"weights": rng.lognormal(size=n)}
        case "40 clusters":
            X[:, 1], options = rng.normal(size=40)[groups], {"cluster": groups}
            noise += lognormal(rng, 40, 1)[groups]
        case "40 levels":
            X = np.column_stack([X, groups[:, None] == np.arange(1, 40)])
        case "a level of 5 rows":
            X[:, 1] = np.arange(n) < 5
        case "lognormal covariates":
            X[:, 1:] = np.exp(X[:, 1:])
        case "one response of 1e9":
            noise[0] = 1e9
    truth = np.full(X.shape[1], 0.3)
    y, mean = X @ truth + noise, np.exp(X @ truth)
    match name:
        case "log link" | "log link, 70% zeros":
            chance = 0.3 if "zeros" in name else 1
            y, options = mean * 1.2 * rng.pareto(2.2, n) * (rng.random(n) < chance) / chance, {"family": "poisson"}
        case "rounded to fifths":
            y = np.floor(5 * y + rng.random(n)) / 5
        case "Poisson counts":
            y, options = rng.poisson(mean), {"family": "poisson"}
    return X, y, truth, options


def designs(args):
    rows = {}
    names = ["plain", "weights", "40 clusters", "40 levels", "a level of 5 rows", "lognormal covariates"]
    names += ["one response of 1e9", "log link", "log link, 70% zeros", "rounded to fifths", "Poisson counts"]
    for name in tqdm(names, disable=None):
        rng, trials = np.random.default_rng(0), []
        for _ in range(1 if args.quick else args.trials):
            X, y, truth, options = design_case(rng, name)
            (res, gave_way), default = adaptive(X, y, **options), robustlm.fit_matrix(X, y, **options)
            errors = [(fit.params - truth).iloc[1] ** 2 for fit in (res, default)]
            trials.append([*errors, *covers(res, truth)[:2], gave_way])
        ours, theirs, *shares = np.mean(trials, axis=0)
        rows[name] = [theirs / ours, *100 * np.array(shares)]
    frame = pd.DataFrame(rows, ["precision", "intercept covered", "slope covered", "gave way"]).T
    show("Designs of 600 rows. Precision is the default's squared error over adaptive's", frame.rename_axis("design"))


def speed(args):
    rows = {}
    for n, d, levels in [(200, 3, 0)] + [(500, 4, 0), (10_000, 10, 0), (100_000, 5, 50), (10**6, 20, 0)] * (
        not args.quick
    ):
        df, formula = workload(n, d, levels)
        logged = df.assign(y=np.exp(df.x0 / 4) * np.random.default_rng(0).pareto(2.2, n) * (np.arange(n) % 2))
        for link, data, family in (("identity", df, "gaussian"), ("log", logged, "poisson")):
            jobs = (
                functools.partial(robustlm.fit, formula, data, family=family, method=m) for m in ("catoni", "adaptive")
            )
            default, ours = (milliseconds(lambda job=job: job().conf_int(), 0.01 if args.quick else 1) for job in jobs)
            rows[n, d + levels, link] = {"default": default, "adaptive": ours, "ratio": ours / default}
    show("Milliseconds from a frame to intervals", pd.DataFrame(rows).T.rename_axis(["rows", "columns", "link"]))


PARTS = {part.__name__: part for part in (slopes, designs, lifts, nulls, partial_lifts, regressions, speed)}


def main(argv=None):
    parser = arguments(__doc__, PARTS)
    parser.add_argument("--sets", nargs="+", choices=list(sets.GROUPS), default=["main"])
    parser.add_argument("--trials", type=int, default=500)
    args = parser.parse_args(argv)
    for name in args.only:
        PARTS[name](args)


if __name__ == "__main__":
    main()
