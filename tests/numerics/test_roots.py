import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robustlm.numerics.roots import rising_root


def solved(roots, powers):
    """The roots of x^power − root^power, and how many evaluations they took."""
    calls = []

    def function(x):
        calls.append(x)
        return x**powers - roots**powers

    return rising_root(function, len(roots)), len(calls)


@given(st.lists(st.tuples(st.floats(0.01, 100), st.sampled_from([0.5, 1, 2, 3])), min_size=1, max_size=6))
def test_roots_together_are_those_alone_and_cost_no_more_than_the_slowest(cases):
    roots, powers = np.array(cases).T
    together, calls = solved(roots, powers)
    alone = [solved(roots[[j]], powers[[j]]) for j in range(len(cases))]
    assert_allclose(together, roots, rtol=1e-7)
    assert calls == max(each for _, each in alone)
