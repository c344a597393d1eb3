import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import robustlm
from tests.data import mixed


@pytest.mark.parametrize("n", [30, 2000])
@pytest.mark.parametrize("far", [5000, 1e6, 999_999_999])
@pytest.mark.parametrize(("response", "family"), [("yes", "binomial"), ("factor(yes)", "multinomial")])
def test_a_far_row_on_the_right_side_changes_nothing(n, far, response, family):
    df = mixed(n)
    df.loc[0, ["x", "yes"]] = far, 1
    expected = smf.logit("yes ~ x", df[1:]).fit(disp=0).params
    assert_allclose(np.ravel(robustlm.fit(f"{response} ~ x", df, family=family, method="ols").params), expected, 1e-6)
    assert_allclose(np.ravel(robustlm.fit(f"{response} ~ x", df, family=family).params), expected, atol=0.05)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_far_zero_under_a_log_link_changes_nothing(family):
    df = mixed()
    df.loc[0, ["x", "cost"]] = -1e6, 0
    with_it, without = (robustlm.fit("cost ~ x", rows, family=family, method="ols") for rows in (df, df[1:]))
    assert_allclose(with_it.params, without.params, 1e-6)


@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "g * x"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"ridge": {"z": 1}}])
def test_a_reference_level_of_zeros_is_named(term, options):
    df = mixed().assign(cost=lambda df: df.cost * (df.g != "a"))
    with pytest.raises(robustlm.RobustlmError, match=r"always 0 where .*g.* is 'a', so"):
        robustlm.fit(f"cost ~ z + {term}", df, family="tweedie", **options)


def test_a_tiny_level_of_zeros_is_found_among_many_rows():
    df = mixed(30_000)
    df.loc[:1, ["g", "cost"]] = "rare", 0
    with pytest.raises(robustlm.RobustlmError, match="'rare'"):
        robustlm.fit("cost ~ x + g", df, family="poisson")


def test_the_advice_gives_a_level_without_claims_a_sound_premium():
    df = mixed()
    df.loc[:3, ["g", "cost"]] = "Rare", 0
    with pytest.raises(robustlm.RobustlmError, match=r"ridge={'g': 'cv'}"):
        robustlm.fit("cost ~ g", df, family="tweedie")
    premium = robustlm.fit("cost ~ g", df, family="tweedie", ridge={"g": "cv"}).fittedvalues[0]
    assert 0.05 < premium / df.cost.mean() < 1
