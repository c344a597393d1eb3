from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from robustlm.families import FAMILIES
from robustlm.families.base import Family
from robustlm.families.links import LOG
from tests.data import mixed

LOG_LINK = sm.families.links.Log()


def costs():
    return mixed().assign(positive=lambda df: df.cost + df.z / 9)


@pytest.mark.parametrize("family", [f for f in FAMILIES.values() if not f.per_class], ids=lambda family: family.name)
@given(y=st.floats(0.01, 0.99), eta=st.floats(-3, 3))
def test_score_and_curvature_are_the_derivatives_of_the_loss(family, y, eta):
    y, h = np.full(3, y), 1e-4
    below, at, above = family.loss(y, eta + np.array([-h, 0, h]))
    mean = family.mean(np.full(3, eta))
    gain, curvature = (1 if each is None else each[0] for each in (family.gain(mean), family.curvature(y, mean)))
    assert (below - above) / (2 * h) == pytest.approx((y - mean)[0] * gain, rel=1e-5, abs=1e-7)
    assert (below - 2 * at + above) / h**2 == pytest.approx(curvature, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("power", [1, 1.2, 1.5, 1.9, 2])
def test_the_loss_is_half_of_the_deviance(power):
    from sklearn.metrics import mean_tweedie_deviance

    df = costs()
    y = (df.positive if power == 2 else df.cost).to_numpy()
    loss = robustlm.Tweedie(power).loss(y, df.x.to_numpy())
    assert 2 * loss.mean() == pytest.approx(mean_tweedie_deviance(y, np.exp(df.x), power=power))


@pytest.mark.parametrize(
    ("response", "ours", "theirs"),
    [
        ("positive", "gamma", sm.families.Gamma(LOG_LINK)),
        ("cost", "tweedie", sm.families.Tweedie(LOG_LINK, 1.5)),
        ("cost", robustlm.Tweedie(1.8), sm.families.Tweedie(LOG_LINK, 1.8)),
    ],
)
def test_the_plain_fit_is_statsmodels_glm(response, ours, theirs):
    df = costs()
    res = robustlm.fit(f"{response} ~ x + g + offset(log(z))", df, family=ours, method="ols", weights="w")
    model = smf.glm(f"{response} ~ x + g", df, family=theirs, offset=np.log(df.z), var_weights=df.w)
    assert_allclose(res.params, model.fit(tol=1e-13).params, atol=1e-7)


def test_a_new_family_needs_only_its_link_variance_and_loss():
    @dataclass(frozen=True)
    class NegativeBinomial(Family):
        name = "negative binomial"
        link = LOG

        def variance(self, mean):
            return mean + mean**2

        def loss(self, y, eta):
            return (y + 1) * np.logaddexp(0, eta) - y * eta

    df = costs()
    res = robustlm.fit("cost ~ x + g", df, family=NegativeBinomial(), method="ols")
    expected = smf.glm("cost ~ x + g", df, family=sm.families.NegativeBinomial(alpha=1)).fit(tol=1e-13)
    assert_allclose(res.params, expected.params, atol=1e-6)


@pytest.mark.parametrize("family", ["gamma", robustlm.Tweedie(2)])
def test_a_zero_under_gamma_points_to_tweedie(family):
    with pytest.raises(robustlm.RobustlmError, match="family='tweedie'"):
        robustlm.fit("cost ~ x", costs(), family=family)


@pytest.mark.parametrize("power", [0.5, 3, "1.5", True, np.nan])
def test_other_powers_are_refused(power):
    with pytest.raises(robustlm.RobustlmError, match="from 1 to 2"):
        robustlm.Tweedie(power)
