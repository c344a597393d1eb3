"""Summaries of chunks give what the whole array would."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robustlm.numerics.matrix import Matrix
from robustlm.numerics.quantiles import quantiles
from robustlm.numerics.rows import MemoryRows
from robustlm.numerics.self_tuning import Squares


@given(
    st.lists(st.tuples(st.floats(1e-3, 1e15), st.integers(1, 3)), min_size=8, max_size=60),
    st.floats(0.25, 6),
    st.integers(1, 5),
)
def test_level_solves_its_equation(rows, z, pieces):
    values, counts = np.array(rows).T
    parts = list(zip(np.array_split(values**2, pieces), np.array_split(counts, pieces), strict=True))
    level = MemoryRows(parts).reduce(lambda part: Squares.of(*part, z)).level()
    assert counts @ np.minimum(values**2 / level**2, 1) == pytest.approx(z)


@pytest.mark.parametrize("repeated", [True, False])
@pytest.mark.parametrize("kind", ["shuffled", "rising", "falling", "tied", "giants together"])
def test_level_of_a_long_chunk_solves_its_equation(kind, repeated):
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 2, 9001)
    values = {
        "shuffled": values,
        "rising": np.sort(values),
        "falling": np.sort(values)[::-1],
        "tied": np.minimum(values.round(), 3),
        "giants together": np.append(values, 1e14 * values[:5]),
    }[kind]
    counts = rng.integers(1, 4, len(values)) * 1.0 if repeated else None
    level = Squares.of(values**2, counts, 8.5).level()
    assert np.sum(np.minimum(values**2 / level**2, 1) * (counts if repeated else 1)) == pytest.approx(8.5, rel=1e-12)


@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize("repeated", [True, False])
@pytest.mark.parametrize("kind", ["wide", "ties", "narrow"])
def test_quantiles_are_exact(in_memory, repeated, kind):
    rng = np.random.default_rng(0)
    values = {
        "wide": rng.standard_cauchy(5000),
        "ties": rng.integers(-2, 3, 5000) * 1.0,
        "narrow": 1e9 + rng.random(5000),
    }[kind]
    counts = rng.integers(1, 4, 5000) if repeated else np.ones(5000, int)
    source = MemoryRows([(values[i::3], counts[i::3] * 1.0 if repeated else None) for i in range(3)])
    source.in_memory = in_memory
    levels = [0, 0.01, 0.37, 0.5, 0.999, 1]
    assert_allclose(quantiles(source, levels, counts.sum()), np.quantile(np.repeat(values, counts), levels), rtol=1e-13)


@given(st.integers(0, 1000), st.tuples(st.booleans(), st.booleans()))
def test_sparse_columns_act_like_dense_ones(seed, indicators):
    rng = np.random.default_rng(seed)
    codes = np.column_stack([rng.integers(1, 4, 30), rng.integers(5, 9, 30)]).astype(np.int32)
    values = np.where(indicators, rng.integers(2, size=(30, 2)), rng.normal(size=(30, 2)))
    matrix = Matrix(rng.normal(size=(2, 30)), 9, np.array([0, 4]), codes, values)
    X = np.zeros((30, 9))
    X[:, [0, 4]] = matrix.dense.T
    np.put_along_axis(X, codes, matrix.values, axis=1)
    coefs, weights, form = rng.normal(size=(3, 9)), rng.random(30), np.cov(rng.normal(size=(9, 20)))
    assert_allclose(matrix.dot(coefs), coefs @ X.T, atol=1e-12)
    assert_allclose(matrix.tdot(weights), weights @ X, atol=1e-12)
    assert_allclose(matrix.gram(weights), X.T * weights @ X, atol=1e-12)
    assert_allclose(matrix.gram(), X.T @ X, atol=1e-12)
    assert_allclose(matrix.quadratic(form), np.diag(X @ form @ X.T), atol=1e-12)
    assert_allclose(matrix.take(np.array([3, 1])).columns(np.array([2, 4, 7])).to_dense().T, X[[3, 1]][:, [2, 4, 7]])
