"""Features drawn at random and used together, on small and awkward tables.

Each draw is refused by one of our own errors, or it gives no NaN without a reason and keeps the invariances below.
Set ROBUSTLM_DRAWS=2000 for a long search, or ROBUSTLM_DRAWS=2000:4000 for a later stretch of it.
"""

import os
import pickle
import re
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import robustlm
from robustlm import RobustlmError, RobustlmWarning

DRAWS = range(*map(int, os.environ.get("ROBUSTLM_DRAWS", "80").split(":")))
QUESTIONS_PER_DRAW = 3
SHARE_ON_DASK = 0.3  # a fit there takes as long as all the others together
TERMS = [
    "x",
    "g",
    "x + g",
    "x + z + g",
    "x * g",
    "g * h",
    "log(z) + g + h",
    "x + I(x^2) + g",
    "ns(z, 3) + g",
    "0 + g + x",
]
FAULTS = ["tiny levels", "absurd response", "absurd predictor", "mostly zeros", "aliased", "exact", "few firms", "gaps"]
# What a warning or a summary must say if a number is NaN.
REASONS = re.compile("aliased|penalised|no standard error|no test of|no shift|cannot tell|too few")


def table(rng, family, faults):
    n = rng.choice([12, 40, 150, 400], p=[0.1, 0.3, 0.4, 0.2])
    df = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 5, n)})
    df["g"], df["h"] = rng.permutation(np.resize(list("abc"), n)), rng.permutation(np.resize(["u", "v"], n))
    df["firm"], df["year"] = rng.integers(0, 3 if "few firms" in faults else 15, n), rng.integers(0, 12, n)
    df["w"], df["f"], df["years"] = rng.lognormal(0, 0.7, n), rng.integers(1, 4, n), rng.uniform(0.2, 2, n)
    df["stratum"] = rng.integers(0, 2, n)
    if "tiny levels" in faults:
        df.loc[:2, "g"] = ["d", "e", "e"]
    signal = 0.5 * df.x + 0.4 * (df.g == "b")
    noise = np.ones(n) if "exact" in faults else rng.lognormal(0, rng.choice([0.3, 1.5]), n)
    if "absurd response" in faults:
        noise[rng.integers(n)] = 1e6
    kept = rng.random(n) < (0.15 if "mostly zeros" in faults else 1)
    chance = np.where(kept, 1 / (1 + np.exp(-signal)), 0.02)
    df["y"] = {
        "gaussian": (2 + signal + noise) * kept,
        "poisson": rng.poisson(3 * np.exp(signal) * noise) * kept,
        "tweedie": np.exp(signal) * noise * kept,
        "gamma": np.exp(signal) * noise,
        "binomial": rng.binomial(1, chance),
        "cbind": rng.binomial(8, chance),
        "multinomial": np.array(["low", "mid", "top"])[rng.binomial(2, chance)],
    }[family]
    if "absurd predictor" in faults:
        df.loc[rng.integers(n), "x"] = 1e4
    if "gaps" in faults:
        df.loc[rng.integers(n, size=2), "x"] = np.nan
    if "aliased" in faults:
        df["twice"] = 2 * df.x
    return df


@dataclass(frozen=True)
class Draw:
    response: str
    terms: str
    absorbed: str
    options: dict
    faults: tuple
    df: pd.DataFrame

    @staticmethod
    def of(rng):
        def pick(*choices):
            return choices[rng.integers(len(choices))]

        def rarely(chance, *choices):
            return pick(*choices) if rng.random() < chance else {}

        family = pick(*["gaussian"] * 4, "poisson", "poisson", "tweedie", "gamma", "binomial", "cbind", "multinomial")
        faults = tuple(fault for fault in FAULTS if rng.random() < 0.13)
        method = pick(*["catoni"] * 9, "ols", "ols", "adaptive", "mom", "geomed", "rgd", "bjl", "lad", "huber")
        options = {"family": family.replace("cbind", "binomial"), "method": method}
        options |= rarely(0.25, {"weights": "w"}) | rarely(0.35, {"freq_weights": "f"})
        options |= rarely(0.45, {"cluster": "firm"}, {"cluster": ["firm", "year"]}, {"serial": "year"})
        options |= rarely(0.15, {"strata": "stratum"})
        options |= rarely(0.12, {"ridge": 0.1}, {"lasso": 0.02}, {"ridge": {"g": 0.1}}, {"lasso": {"g": 0.02}})
        options |= rarely(0.2, {"balance": True}, {"balance": "g"}, {"balance": "h"})
        options |= rarely(0.1, {"subset": "z > 1.5"}) | rarely(0.04, {"noise_sd": 10.0})
        terms = pick(*TERMS) + (" + twice" if "aliased" in faults else "")
        if family in ("poisson", "tweedie") and rng.random() < 0.3:
            terms += " + offset(log(years))"
        absorbed = pick(*[""] * 6, "firm", "firm + year")
        response = "cbind(y, 8 - y)" if family == "cbind" else "y"
        return Draw(response, terms, absorbed, options, faults, table(rng, family, faults))

    def __repr__(self):
        return f"{self.formula!r} on {len(self.df)} rows with {self.faults}, {self.options}"

    @property
    def formula(self):
        return f"{self.response} ~ {self.terms}" + (f" | {self.absorbed}" if self.absorbed else "")

    @cached_property
    def res(self):
        return robustlm.fit(self.formula, self.df, **self.options)

    @cached_property
    def used(self):
        return self.df.loc[self.res.fittedvalues.index]

    def uses(self, column):
        return bool(re.search(rf"\b{column}\b", self.terms))

    def without(self, option):
        return {name: value for name, value in self.options.items() if name != option}

    @property
    def penalties(self):
        return [self.options[name] for name in ("ridge", "lasso") if name in self.options]

    @property
    def deals_blocks(self):
        """Random blocks are dealt by position, from the seed.

        So these fits must keep every invariance that leaves the rows in their places. When rows are shuffled, repeated
        or partitioned they get other blocks, and nothing is asked of their numbers.
        """
        return self.options["method"] in ("mom", "geomed") or "noise_sd" in self.options

    @property
    def has_one_minimum(self):
        """A whole range of coefficients can give the least absolute error, and the robust loss is not convex."""
        return self.options["method"] not in ("lad", "bjl")

    @property
    def depends_on_coding(self):
        """fixest's way to mend a negative two-way variance does, and a baseline shows what fixest gives."""
        return any("As in fixest" in note for note in self.res.summary().notes)


def numbers(res):
    """The estimate, the standard error and the bounds of each coefficient."""
    tidy = res.tidy()
    return tidy[["estimate", "std.error", "conf.low", "conf.high"]].set_axis(res.conf_int().index)


def assert_close(got, wanted, floor=0.0):
    """Iterations stop a little short, so each line may differ by a small share of its largest number."""
    got, wanted = np.atleast_2d(np.asarray(got, float)), np.atleast_2d(np.asarray(wanted, float))
    sizes = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0))
    scale = sizes.max(axis=1, keepdims=True) + 1e-5 * sizes.max() + floor + 1e-9
    np.testing.assert_allclose(got / scale, wanted / scale, rtol=0, atol=2e-3)


def assert_same(res, draw):
    """A lasso can share an effect between equal columns in any way, so only its fitted values are fixed."""
    assert res.nobs == draw.res.nobs
    assert_close(res.predict(draw.used), draw.res.fittedvalues)
    if "lasso" not in draw.options:
        assert_close(numbers(res), numbers(draw.res))


# Each invariance first returns if it does not apply to the draw.


def row_order(draw):
    if draw.deals_blocks or not draw.has_one_minimum:
        return
    assert_same(replace(draw, df=draw.df.sample(frac=1, random_state=0)).res, draw)


def units_of_the_response(draw):
    """A lasso's strength is in the response's units, and so is any penalty's under a log link."""
    linear = draw.res.family == "gaussian"
    if not draw.has_one_minimum:
        return
    if draw.res.family in ("binomial", "multinomial") or "lasso" in draw.options or (draw.penalties and not linear):
        return
    options = draw.options | ({"noise_sd": 1000 * draw.options["noise_sd"]} if "noise_sd" in draw.options else {})
    other = replace(draw, df=draw.df.assign(y=1000 * draw.df.y), options=options).res
    assert_close(other.fittedvalues / 1000, draw.res.fittedvalues)
    slopes = [name for name in draw.res.params.index if linear or not re.fullmatch(r"Intercept|g\[\w\]", name)]
    assert_close(numbers(other).loc[slopes] / (1000 if linear else 1), numbers(draw.res).loc[slopes])


def units_of_a_predictor_and_of_the_weights(draw):
    if not draw.uses("x") or draw.depends_on_coding:
        return
    other = replace(draw, df=draw.df.assign(x=draw.df.x / 1000, w=draw.df.w * 1000)).res
    assert_close(other.fittedvalues, draw.res.fittedvalues)
    if "lasso" in draw.options:  # see `assert_same`
        return
    names = [str(name) for name in numbers(other).index]
    powers = [2 if "I(x" in name else 1 if re.search(r"\bx\b", name) else 0 for name in names]
    assert_close(numbers(other).div(1000.0 ** np.array(powers), axis=0), numbers(draw.res))


def reference_level(draw):
    """A penalty that is one number shrinks toward the reference level, and so depends on it."""
    if not draw.uses("g") or not draw.has_one_minimum or any(isinstance(each, float) for each in draw.penalties):
        return
    if draw.penalties and draw.res.method == "rgd":  # it truncates the gradient in the penalty's own coordinates
        return
    if draw.penalties and 2 * (len(draw.res.params) + 3) > draw.res.nobs:  # so wide a fit has only a rough leverage
        return
    other = replace(draw, df=draw.df.assign(g=draw.df.g.replace({"a": "z"})))
    assert_close(other.res.fittedvalues, draw.res.fittedvalues)
    if not (draw.depends_on_coding or other.depends_on_coding):
        assert_close(
            *(each.res.effect("g", values=["b", "c"]).loc[:, "estimate":"conf.high"] for each in (other, draw))
        )


def repeated_rows(draw):
    if "freq_weights" not in draw.options or draw.deals_blocks or not draw.has_one_minimum:
        return
    repeated = draw.df.loc[draw.df.index.repeat(draw.df.f)].reset_index(drop=True)
    assert_same(replace(draw, df=repeated, options=draw.without("freq_weights")).res, draw)


def origin_and_sign(draw):
    """Every formula that is drawn has a constant, so the fit follows the response from y to 10 − y.

    Blocks share the rows that differ from the usual response. If both ends are equally common, that is the lower.
    """
    if draw.res.family != "gaussian" or not draw.has_one_minimum or draw.res.method in ("mom", "geomed"):
        return
    other = replace(draw, df=draw.df.assign(y=10 - draw.df.y)).res
    assert_close(10 - other.fittedvalues, draw.res.fittedvalues, floor=1e-6)
    if "x" in other.params and not draw.penalties:
        estimate, error, low, high = numbers(other).loc["x"]
        assert_close([-estimate, error, -high, -low], numbers(draw.res).loc["x"], floor=1e-6)


def rows_that_are_not_used(draw):
    """A stratum's unit counts even if it has no row left, and as in R a spline's knots come from all rows."""
    if len(draw.used) == len(draw.df) or "strata" in draw.options or "ns(" in draw.terms:
        return
    assert_same(replace(draw, df=draw.used, options=draw.without("subset")).res, draw)


def dummies(draw):
    """The plain fits are equal. The default finds absorbed effects' leverage roughly, so its caps differ a little."""
    if not draw.absorbed:
        return
    terms = " + ".join([*(f"factor({name})" for name in draw.absorbed.split(" + ")), draw.terms.replace("0 + ", "")])
    other = replace(draw, terms=terms, absorbed="", df=draw.used).res
    slopes = draw.res.params.dropna().index.intersection(other.params.dropna().index)
    if draw.terms.startswith("0"):
        slopes = slopes.intersection(["x"])
    gaps = (other.params - draw.res.params)[slopes].abs()
    allowed = 0 if draw.res.method == "ols" else np.maximum(draw.res.bse, other.bse)[slopes]
    assert (gaps <= allowed + 1e-4 * draw.res.params.abs().max()).all()


def polars(draw):
    assert_same(replace(draw, df=pl.from_pandas(draw.df)).res, draw)


def dask(draw):
    if draw.deals_blocks:
        return
    try:
        other = replace(draw, df=dd.from_pandas(draw.df, npartitions=2)).res
    except RobustlmError as error:
        assert "Dask" in str(error)
        return
    assert_same(other, draw)


def update(draw):
    """From a fit with one more term and other options, on other rows."""
    start = replace(draw, terms=f"{draw.terms} + w", options=draw.options | {"delta": 0.2}, df=draw.df.iloc[::-1])
    try:
        res = start.res
    except RobustlmError:
        return
    assert_same(res.update(". ~ . - w", data=draw.df, delta=0.05), draw)


def effect_by_hand(draw):
    if not draw.uses("g"):
        return
    rows, res = draw.used, draw.res
    weights = np.prod(
        [np.ones(len(rows)), *(rows[name] for name in ("w", "f") if name in draw.options.values())], axis=0
    )
    b, c = (np.average(res.predict(rows.assign(g=level)), axis=0, weights=weights) for level in "bc")
    found = res.effect("g", values=["b", "c"])["estimate"]
    if found.isna().any():
        return
    assert_close(found, c - b, floor=1e-6 * np.abs(b).max())
    assert_close(res.predict(rows), res.fittedvalues)


def saving_and_pickling(draw, folder):
    draw.res.save(folder / "model.json")
    for other in (robustlm.load(folder / "model.json"), pickle.loads(pickle.dumps(draw.res))):
        pd.testing.assert_frame_equal(other.tidy(), draw.res.tidy())
        assert_close(other.predict(draw.used), draw.res.fittedvalues)
        assert other.summary().facts == draw.res.summary().facts


INVARIANCES = [
    row_order,
    units_of_the_response,
    units_of_a_predictor_and_of_the_weights,
    reference_level,
    repeated_rows,
    origin_and_sign,
    rows_that_are_not_used,
    dummies,
    polars,
    update,
    effect_by_hand,
]


# Other calls, of which each draw makes a few. They must give numbers, a reason for a NaN, or one of our own errors.
QUESTIONS = [
    lambda res, rows: res.anova(),
    lambda res, rows: res.wald_test_terms().table,
    lambda res, rows: res.t_test(np.ones((1, res.params.size))).summary_frame(),
    lambda res, rows: res.cov_params(),
    lambda res, rows: res.influence(),
    lambda res, rows: res.augment().filter(like="."),
    lambda res, rows: res.get_prediction(rows).summary_frame(),
    lambda res, rows: res.average(by="h"),
    lambda res, rows: res.effect("x", by="g", adjust="holm"),
    lambda res, rows: res.effect("x", values=[0, 1], scale="ratio"),
    lambda res, rows: res.effect("g", by="h", between=True, scale="lift"),
    lambda res, rows: res.effect("g", planned=5000, adjust="bh"),
    lambda res, rows: res.power(lift=0.1, power=0.8).to_frame(),
    lambda res, rows: res.relativities()[["relativity", "conf.low", "conf.high"]],
    lambda res, rows: res.calibration(by="h"),
    lambda res, rows: res.score(rows)[["deviance", "rmse"]].to_frame(),
    lambda res, rows: res.sensitivity(),
    lambda res, rows: res.compare().shifts,
]


def answer(question, summary):
    """The table that a call gives, or None if it is refused. A NaN in it must come with a reason."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RobustlmWarning)
        try:
            found = question()
        except RobustlmError:
            return None
    said = " ".join([summary, *(str(each.message) for each in caught)])
    assert not found.select_dtypes("number").isna().any(axis=None) or REASONS.search(said), found
    return found


def assert_sound(draw, rng):
    res, variable = draw.res, "g" if draw.uses("g") else "x"
    summary = res.summary().as_text()
    assert res.converged
    assert np.isfinite(res.fittedvalues).all(axis=None)
    for question in rng.choice(QUESTIONS, QUESTIONS_PER_DRAW, replace=False):
        answer(partial(question, res, draw.used), summary)
    for question in (res.tidy, lambda: res.effect(variable), lambda: res.effect(variable, scale="lift")):
        if (found := answer(question, summary)) is not None:
            known = found.dropna()
            slack = 1e-9 * known["estimate"].abs()
            assert known["estimate"].between(known["conf.low"] - slack, known["conf.high"] + slack).all(), found
            clear = (known["p.value"] - res.delta).abs() > 1e-6
            excluded = (known["conf.low"] > 0) | (known["conf.high"] < 0)
            assert ((known["p.value"] < res.delta) == excluded)[clear].all(), found


@pytest.mark.filterwarnings("ignore::robustlm.RobustlmWarning")
@pytest.mark.parametrize("seed", DRAWS)
def test_a_draw_is_refused_or_keeps_the_invariances(seed, tmp_path):
    rng = np.random.default_rng(seed)
    draw = Draw.of(rng)
    print(draw)
    try:
        draw.res  # noqa: B018 - the fit is made here
    except RobustlmError as error:
        assert len(str(error).split(". ")) > 1, "A refusal names the cause and then the remedy."
        return
    assert_sound(draw, rng)
    for invariance in INVARIANCES:
        invariance(draw)
    saving_and_pickling(draw, tmp_path)
    if rng.random() < SHARE_ON_DASK:
        dask(draw)
