"""What holds of the default for any data: its guarantees, its continuity, and its freedom from units and coding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import robustlm
from tests.data import mixed

pytestmark = pytest.mark.filterwarnings("ignore::robustlm.RobustlmWarning")

SEEDS = st.integers(0, 10_000)
FAMILIES = st.sampled_from(["gaussian", "poisson", "tweedie", "gamma"])
OPTIONS = st.sampled_from([{}, {"weights": "w"}, {"freq_weights": "f"}, {"cluster": "id"}, {"balance": True}])
EXTREMES = st.sampled_from([1, 30, 1e6])
ALPHAS = [0.9, 0.5, 0.32, 0.1, 0.05, 0.01, 1e-6]


def amounts(seed, extreme, n=120):
    df = mixed(n, seed).assign(amount=lambda df: df.cost + df.z / 9)
    df.loc[: seed % 3, "amount"] *= extreme
    return df


@given(SEEDS, FAMILIES, OPTIONS, EXTREMES)
def test_intervals_are_nested_and_hold_students_and_the_plain_estimate(seed, family, options, extreme):
    res = robustlm.fit("amount ~ x + g", amounts(seed, extreme), family=family, **options)
    lower, upper = np.array([res.conf_int(alpha) for alpha in ALPHAS]).T
    assert (np.diff(lower) <= 0).all()
    assert (np.diff(upper) >= 0).all()
    if "balance" in options:  # its error is that of a plain sum, and its bounds still resist an extreme response
        return
    half = np.outer(res.bse, stats.norm.isf(np.array(ALPHAS) / 2))
    assert (lower <= res.params.to_numpy()[:, None] - half).all()
    assert (upper >= res.params.to_numpy()[:, None] + half).all()
    assert res.update(method="ols").params.between(lower[:, 0], upper[:, 0]).all()


@given(SEEDS, st.sampled_from(["gaussian", "poisson"]), EXTREMES)
def test_on_the_plain_estimates_side_they_reach_as_far_as_the_plain_interval(seed, family, extreme):
    res = robustlm.fit("amount ~ x + g", amounts(seed, extreme), family=family)
    plain = res.update(method="ols")
    above = plain.params > res.params
    assert (res.conf_int()[1] >= plain.conf_int()[1])[above].all()
    assert (res.conf_int()[0] <= plain.conf_int()[0])[~above].all()


@given(SEEDS, FAMILIES, OPTIONS, EXTREMES)
def test_the_printed_statistic_is_where_an_end_reaches_zero(seed, family, options, extreme):
    res = robustlm.fit("amount ~ x + g", amounts(seed, extreme), family=family, **options)
    tidy = res.tidy().set_index("term")
    assert_allclose(res.tvalues, res.params / res.bse)
    assert "balance" in options or (tidy.statistic.abs() <= res.tvalues.abs() * (1 + 1e-9)).all()
    assert_allclose(2 * stats.t.sf(tidy.statistic.abs(), res._record.bounds.df), tidy["p.value"], rtol=1e-8)
    for term, p in res.pvalues[res.pvalues.between(1e-12, 0.99)].items():
        assert res.conf_int(p * 1.0001).loc[term].prod() > 0 >= res.conf_int(p * 0.9999).loc[term].prod()


@given(SEEDS, FAMILIES, OPTIONS, EXTREMES, st.floats(1e-4, 1e4))
def test_units_coding_and_the_order_of_rows_change_nothing(seed, family, options, extreme, unit):
    df = amounts(seed, min(extreme, 1e3))
    other = df.assign(amount=df.amount * unit, x=(df.x + 50) / unit).sample(frac=1, random_state=seed)
    res = robustlm.fit("amount ~ x + g", df, family=family, **options)
    again = robustlm.fit("amount ~ C(g, Sum) + x", other, family=family, **options)
    numbers, effect = ["estimate", "std.error", "conf.low", "conf.high"], res.effect("g", pairs="all")
    slack = 1e-4 * effect["std.error"].min()
    assert_allclose(again.effect("g", pairs="all")[numbers] / unit, effect[numbers], rtol=1e-4, atol=slack)
    assert_allclose(again.anova().set_index("term")["p.value"].iloc[::-1], res.anova()["p.value"], rtol=2e-3)


@settings(max_examples=12)
@given(SEEDS, FAMILIES, st.sampled_from([{}, {"cluster": "id"}]), st.sampled_from(["amount", "x"]))
def test_estimates_and_bounds_are_continuous_in_a_value(seed, family, options, column):
    """Bisect toward the steepest part of a long path. A jump would keep its size as the step shrinks."""
    df = amounts(seed, 1, 60)

    def numbers(log_value):
        changed = df.assign(**{column: df[column].mask(df.index == 0, np.exp(log_value))})
        res = robustlm.fit("amount ~ x + h", changed, family=family, **options)
        return np.arcsinh(np.append(res.params, res.conf_int()))

    low, high = 0.0, 9.0 if column == "amount" else 4.0
    at_low, at_high = numbers(low), numbers(high)
    for _ in range(16):
        at_middle = numbers(middle := (low + high) / 2)
        if np.abs(at_middle - at_low).max() > np.abs(at_high - at_middle).max():
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
    assert_allclose(at_high, at_low, atol=0.02)


@given(SEEDS, FAMILIES, st.sampled_from([{}, {"weights": "w"}, {"ridge": 0.1}]), EXTREMES)
def test_the_estimate_is_the_plain_fit_of_the_adjusted_responses(seed, family, options, extreme):
    df = amounts(seed, extreme)
    res = robustlm.fit("amount ~ x + g", df, family=family, **options)
    plain = res.update(data=df.assign(amount=res.influence()["adjusted"]), method="ols")
    assert_allclose(plain.params, res.params, rtol=1e-6, atol=1e-7)


@given(SEEDS, FAMILIES, OPTIONS, EXTREMES)
def test_a_lift_and_a_difference_have_one_p_value(seed, family, options, extreme):
    res = robustlm.fit("amount ~ h", amounts(seed, extreme), family=family, **options)
    lift, difference = (res.effect("h", scale=scale).iloc[0] for scale in ("lift", "difference"))
    assert lift["p.value"] == pytest.approx(difference["p.value"], rel=1e-6)
    assert (lift["conf.low"] <= 0 <= lift["conf.high"]) == (lift["p.value"] >= 0.05)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "tweedie", "gamma"])
@pytest.mark.parametrize("size", [1e2, 1e3, 1e4, 1e12])
def test_an_extreme_row_cannot_widen_the_end_opposite_to_it(family, size):
    df = amounts(0, 1, 1000)
    row = df.index == df.index[df.h == "v"][0]
    clean, spoiled = (
        robustlm.fit("amount ~ h", rows, family=family) for rows in (df, df.assign(amount=df.amount.mask(row, size)))
    )
    assert spoiled.conf_int().iloc[1, 0] > clean.conf_int().iloc[1, 0] - clean.bse.iloc[1] / 2
    before, after = clean.effect("h").iloc[0], spoiled.effect("h").iloc[0]
    assert after["conf.low"] > before["conf.low"] - before["std.error"] / 2
    assert after["conf.high"] > spoiled.update(method="ols").effect("h").estimate[0]
