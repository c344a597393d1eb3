"""Each warning and note appears just past its threshold, and not just short of it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robustlm
from tests import reference


def warned(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", robustlm.RobustlmWarning)
        call(*arguments, **options)
    return " ".join(str(each.message) for each in caught)


def notes(formula, data, **options):
    return " ".join(robustlm.fit(formula, data, **options).summary().notes)


def noise(n):
    """The normal distribution's quantiles, in a random order."""
    return np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(n) + 0.5) / n))


def signs(n):
    return (-1.0) ** np.arange(n)


@pytest.mark.parametrize(("missing", "expected"), [(20, False), (21, True)])
def test_over_a_fifth_of_the_rows_are_incomplete(missing, expected):
    data = {"y": np.where(np.arange(100) < missing, np.nan, noise(100))}
    assert ("dropped for missing values" in warned(robustlm.fit, "y ~ 1", data)) == expected


@pytest.mark.parametrize(("levels", "expected"), [(12, False), (13, True)])
def test_over_twelve_levels_look_like_numbers(levels, expected):
    data = pd.DataFrame({"y": noise(100), "g": pd.Categorical((np.arange(100) % levels).astype(str))})
    assert ("levels look like numbers" in warned(robustlm.fit, "y ~ g", data)) == expected


@pytest.mark.parametrize("labels", ["start again", "are never used twice"])
@pytest.mark.parametrize(("units", "expected"), [(3, True), (4, False)])
def test_up_to_three_units_in_each_cluster_look_like_a_survey(labels, units, expected):
    stratum, unit = np.arange(240) // 24, np.arange(240) % units
    data = {"y": noise(240), "stratum": stratum, "unit": unit if labels == "start again" else 10 * stratum + unit}
    assert ("look like a survey" in warned(robustlm.fit, "y ~ 1", data, cluster=["stratum", "unit"])) == expected


@pytest.mark.parametrize(("large", "expected"), [(5, True), (6, False)])
def test_five_rows_hold_over_half_of_a_plans_variance(large, expected):
    """The large rows hold 55% of the squares between them, so five of six hold 46%."""
    y = signs(200) * np.where(np.arange(200) < large, np.sqrt(0.55 / large), np.sqrt(0.45 / (200 - large)))
    res = robustlm.fit("y ~ 1", {"y": y})
    assert ("A few past rows" in warned(res.power, difference=0.01, power=0.8)) == expected


@pytest.mark.parametrize(("exposure", "expected"), [(5.5, False), (6.2, True)])
def test_the_fitted_total_is_twice_the_observed_one(exposure, expected):
    """Half the rows have the exposure e and no greater response. The ratio is (1 + e)(1 + 1/e)/4, or 1.92 and 2.09."""
    data = {"y": 1 + signs(400) / 10, "e": np.repeat([1, exposure], 200)}
    assert ("The fitted total is" in warned(robustlm.fit, "y ~ offset(log(e))", data, family="gamma")) == expected


@pytest.mark.parametrize(("far", "change", "expected"), [(3.8, 0.5, False), (4.3, 0.11, True), (4.3, 0.09, False)])
def test_a_predictor_is_four_times_as_far_out_and_moves_its_slope_by_a_tenth(far, change, expected):
    x = np.append(np.linspace(-1, 1, 51), far)
    y, last = x + signs(52) / 100, np.arange(52) == 51
    without = np.polyfit(x[:-1], y[:-1], 1)[0]
    y += last * (without / (1 + change) - np.polyfit(x, y, 1)[0]) / np.polyfit(x, 1.0 * last, 1)[0]
    assert ("'x' is extreme" in warned(robustlm.fit, "y ~ x", {"x": x, "y": y})) == expected


@pytest.mark.parametrize(("error", "expected"), [(0.0009, True), (0.0011, False)])
def test_a_total_row_is_within_a_thousandth_of_the_sum(error, expected):
    y = 10 + noise(50)
    assert ("total row" in warned(robustlm.fit, "y ~ 1", {"y": np.append(y, y.sum() * (1 + error))})) == expected


@pytest.mark.parametrize(("clusters", "expected"), [(9, True), (10, False)])
def test_there_are_fewer_than_ten_clusters(clusters, expected):
    assert ("the bounds are rough" in notes("y ~ 1", {"y": noise(90)}, cluster=np.arange(90) % clusters)) == expected


@pytest.mark.parametrize(("rows", "expected"), [(6, True), (7, False)])
def test_a_coefficient_has_fewer_than_twenty_degrees_of_freedom(rows, expected):
    """Each row of the small group is worth three."""
    data = {"y": signs(1000) * np.where(np.arange(1000) < rows, 0.1, 1), "small": 1.0 * (np.arange(1000) < rows)}
    assert ("Few rows inform" in notes("y ~ small", data)) == expected


def one_extreme(value, n=100):
    return np.append(10 + noise(n - 1), 10 + value)


@pytest.mark.parametrize(("value", "expected"), [(10.4, False), (11.9, True)])
def test_one_arm_of_an_interval_is_half_as_long_again_as_the_other(value, expected):
    y = one_extreme(value)
    bounds = reference.Fit(np.ones((100, 1)), y).bounds(np.ones(1))
    shorter, longer = np.abs(np.array(bounds.interval()) - bounds.estimate)
    assert longer / shorter == pytest.approx(1.55 if expected else 1.45, abs=0.04)
    assert ("Some bounds lean" in notes("y ~ 1", {"y": y})) == expected


@pytest.mark.parametrize(("value", "expected"), [(20, False), (23, True)])
def test_one_row_takes_a_bound_twice_as_far(value, expected):
    y = one_extreme(value)
    bounds = reference.Fit(np.ones((100, 1)), y).bounds(np.ones(1))
    robust = stats.t.isf(0.025, bounds.df) * (bounds.se + reference.LEAN * max(bounds.tail, 0))
    assert (bounds.interval()[1] - bounds.estimate) / robust == pytest.approx(2.1 if expected else 1.9, abs=0.08)
    assert ("Row 99 opens the upper bound" in notes("y ~ 1", {"y": y})) == expected


@pytest.mark.parametrize(("share", "expected"), [(0.73, False), (0.77, True)])
def test_one_row_makes_up_three_quarters_of_a_variance(share, expected):
    """The cap is out of reach, so that the row opens no bound. Of its square, 99% is left after centring."""
    y = one_extreme(np.sqrt(np.sum(noise(99) ** 2) * share / (0.99 - share) / 0.99))
    said = notes("y ~ 1", {"y": y}, method=robustlm.Catoni(threshold=100))
    assert ("Row 99 makes up most of the variance" in said) == expected


@pytest.mark.parametrize(("n", "expected"), [(9, False), (10, True)])
def test_a_deciding_row_is_one_of_at_least_ten(n, expected):
    assert ("opens the upper bound" in notes("y ~ 1", {"y": one_extreme(1000, n)})) == expected


@pytest.mark.parametrize(("value", "expected"), [(4.0, 0), (4.5, 1)])
def test_a_row_that_keeps_under_nine_tenths_counts_as_trimmed(value, expected):
    res = robustlm.fit("y ~ 1", {"y": one_extreme(value)})
    assert res.weights[99] == pytest.approx(0.89 if expected else 0.91, abs=0.009)
    assert res.glance()["n.trimmed"].item() == expected


@pytest.mark.parametrize(("value", "expected"), [(54, False), (65, True)])
def test_a_capped_levels_mean_is_a_tenth_off(value, expected):
    y, g = one_extreme(value), np.repeat(["a", "b"], 50)
    res = robustlm.fit("y ~ g", {"y": y, "g": g})
    assert y[50:].mean() / res.fittedvalues[99] == pytest.approx(1.11 if expected else 1.09, abs=0.009)
    assert ("capped came from g = 'b'" in " ".join(res.summary().notes)) == expected


@pytest.mark.parametrize(("mean", "family"), [(99, "poisson"), (101, "gamma")])
def test_whole_numbers_are_counts_up_to_a_mean_of_a_hundred(mean, family):
    x = np.arange(100.0)
    assert f"try family='{family}'" in notes(
        "y ~ x", {"x": x, "y": np.rint(0.5001 + (mean - 0.5) * x**2 / np.mean(x**2))}
    )
