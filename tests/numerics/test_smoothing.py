import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustlm.numerics.smoothing import kept_share
from tests import published
from tests.data import REFERENCE, needs_reference


def truncated(a, delta):
    return a * kept_share(np.array([a * a]), delta)[0]


@needs_reference
def test_matches_high_precision_table():
    """Each pair (a, b) of the table is the default's smoothing at some δ, if that δ is a floating-point number."""
    table = np.loadtxt(REFERENCE / "smoothed_psi.csv", delimiter=",", skiprows=1)
    reachable = [(a, b, value) for a, b, value in table if 0 < b < 1e100 and 0.2 < abs(a) / b < 6]
    assert len(reachable) > 10
    for a, b, value in reachable:
        assert truncated(a, np.exp(-((a / b) ** 4) / 2)) == pytest.approx(value, rel=1e-12)


@given(st.floats(-6, 6) | st.floats(6, 1e6), st.sampled_from([0.9, 0.05, 0.005, 1e-6, 1e-300]))
def test_matches_quadrature(a, delta):
    assert truncated(a, delta) == pytest.approx(published.soft(a, delta), abs=1e-12)


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-6, 1e-300])
def test_the_kept_share_falls(delta):
    share = kept_share(np.geomspace(1e-6, 1e12, 3000) ** 2, delta)
    assert (np.diff(share) <= 1e-15).all()
    assert share.min() > 0
    assert share.max() <= 1
