import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robustlm.core.influence import kept_share, smoothed_psi
from tests import published
from tests.data import REFERENCE, needs_reference


@needs_reference
def test_matches_high_precision_table():
    a, b, value = np.loadtxt(REFERENCE / "smoothed_psi.csv", delimiter=",", skiprows=1).T
    assert_allclose(smoothed_psi(a, b), value, rtol=1e-14, atol=1e-15)


@given(st.floats(-6, 6), st.sampled_from([0, 1e-3, 0.03, 0.099, 0.1, 0.15, 0.5, 1, 7]))
def test_matches_quadrature(a, b):
    assert smoothed_psi(np.array([a]), np.array([b]))[0] == pytest.approx(published.smoothed(a, b), abs=1e-12)


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-6, 1e-300])
def test_kept_share_follows_the_general_form_and_falls(delta):
    a = np.geomspace(1e-6, 1e12, 3000)
    share = kept_share(a**2, delta)
    assert_allclose(share * a, smoothed_psi(a, a / (-2 * np.log(delta)) ** 0.25), rtol=1e-13)
    assert (np.diff(share) <= 1e-15).all()
    assert share.min() > 0
    assert share.max() <= 1
