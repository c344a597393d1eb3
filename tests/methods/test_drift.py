"""The default must not drift: with many columns, in its total, with heavy weights or with a mistyped covariate."""

import numpy as np
import pandas as pd
import pytest

import robustlm
from tests.data import RAND_FORMULA, RESPONSES, mixed


def test_unit_dummies_do_not_shrink_an_effect():
    rng, (unit, year) = np.random.default_rng(0), np.indices((100, 4)).reshape(2, -1)
    df, gaps = pd.DataFrame({"unit": unit, "year": year, "D": (unit % 3 == 0) & (year >= 2)}), []
    for _ in range(200):
        df["y"] = rng.lognormal(0, 1, 100)[unit] * rng.lognormal(0, 0.15, 400) * (1 + 0.2 * df.D)
        gaps.append(robustlm.fit("y ~ D + C(unit) + C(year)", df).params["D[T.True]"] - 0.2 * np.exp(0.5 + 0.15**2 / 2))
    assert abs(np.mean(gaps)) < 0.6 * np.std(gaps)


def test_many_levels_do_not_lower_the_total():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": rng.lognormal(0, 1.5, 10_000), "g": np.arange(10_000) % 500})
    assert robustlm.fit("y ~ C(g)", df).fittedvalues.sum() == pytest.approx(df.y.sum(), rel=0.015)


@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_the_total_is_nearly_unbiased_and_steadier_than_the_samples_own(randhie, family):
    X, y = randhie[["xage", "female", "disea"]].assign(one=1).to_numpy(), randhie.meddol.to_numpy()
    draws = np.random.default_rng(0).integers(len(y), size=(400, 500))
    ours = np.array([robustlm.fit_matrix(X[rows], y[rows], family=family).fittedvalues.mean() for rows in draws])
    plain = y[draws].mean(axis=1)
    assert ours.mean() > 0.93 * plain.mean()
    assert np.mean((ours - y.mean()) ** 2) < np.mean((plain - y.mean()) ** 2)


def test_the_load_spares_a_quiet_group():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": [*rng.normal(0.1, 0.01, 500), *rng.lognormal(5, 2, 500)], "g": np.repeat([0, 1], 500)})
    assert robustlm.fit("y ~ g", df).params["Intercept"] == pytest.approx(df.y[:500].mean(), abs=0.02)


def test_heavy_weights_are_not_outliers():
    y = np.append(np.random.default_rng(0).normal(10, 1, 1000), [99, 100, 101])
    weights = np.where(y > 50, 1000, 1)
    res = robustlm.fit("y ~ 1", {"y": y}, weights=weights)
    assert res.params.item() == pytest.approx(np.average(y, weights=weights), rel=0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_giant_among_rare_claims_is_trimmed(family):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": np.where(np.arange(5000) < 40, rng.lognormal(7, 0.7, 5000), 0), "g": np.arange(5000) % 10})
    spoiled = robustlm.fit("y ~ C(g)", df.assign(y=df.y.mask(df.index == 3, df.y * 1000)), family=family)
    assert spoiled.fittedvalues.sum() < 1.6 * df.y.sum()


@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
@pytest.mark.parametrize(
    ("rows", "typo"),
    [
        ([7], lambda age: age * 1000),
        ([7, 900, 5000], lambda age: age * 1000),
        (range(0, 20_000, 100), lambda _: 99_999),
    ],
    ids=["one", "three", "a code"],
)
def test_a_mistyped_covariate_is_named(randhie, family, rows, typo):
    spoiled = randhie.assign(xage=randhie.xage.mask(randhie.index.isin(rows), typo))
    with pytest.warns(robustlm.RobustlmWarning, match=f"'xage' is extreme in rows? {rows[0]}"):
        res = robustlm.fit(RAND_FORMULA, spoiled, family=family)
    slope = robustlm.fit(RAND_FORMULA, randhie.drop(rows), family=family).params["xage"]
    assert f"and {slope:.3g} without them" in " ".join(str(res.summary()).split())


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "id"}, {"ridge": 0.01}])
def test_a_far_row_in_every_family(family, options):
    df, formula = mixed(), f"{RESPONSES[family]} ~ x + z + g"
    row = df.index[(df.yes == 0) & (df.kind == "top")][0]
    with pytest.warns(robustlm.RobustlmWarning, match=f"'x' is extreme in row {row}:"):
        res = robustlm.fit(formula, df.assign(x=df.x.mask(df.index == row, 1e4)), family=family, **options)
    assert res.nobs == len(df)
    assert np.isfinite(res.rsquared)


def test_a_far_row_that_follows_the_line_stays():
    df = mixed()
    df.loc[0, ["x", "y"]] = 100, 1 + 1.8 * 100
    assert robustlm.fit("y ~ x", df).weights[0] > 0.9


@pytest.mark.parametrize("family", ["gaussian", "tweedie"])
def test_a_total_row_that_lies_near_the_fit(randhie, family):
    spoiled = pd.concat([randhie, randhie.sum().to_frame("Total").T.assign(coins=0)])
    with pytest.warns(robustlm.RobustlmWarning, match="extreme in row 'Total'.*the sum of all the others"):
        res = robustlm.fit(RAND_FORMULA, spoiled, family=family)
    assert res.glance()["total.observed"].item() == pytest.approx(2 * randhie.meddol.sum())
