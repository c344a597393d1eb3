import contextlib
import warnings

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robustlm
from robustlm.formula.terms import parse
from tests.data import mixed

SMALL = mixed(40)
PIECES = [
    *"xzgy+-*/:^().,~`'\"[]|&!=01 2",
    "**",
    "%in%",
    "log(",
    "I(",
    "C(",
    "Q(",
    "poly(",
    "ns(",
    "offset(",
    "lambda",
    "np.",
    "1e9",
    "\n",
]


@settings(max_examples=1500)
@given(
    st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=12),
    st.sampled_from(["y ~ ", "y ~ x + ", ""]),
)
def test_only_our_own_errors_are_raised(text, start):
    with warnings.catch_warnings(), contextlib.suppress(robustlm.RobustlmError):
        warnings.simplefilter("ignore", robustlm.RobustlmWarning)
        assert len(robustlm.fit(start + text, SMALL).params) > 0


AWKWARD = st.text(st.sampled_from("xz^.~+-*:()|&!%'\"\\ #,1é"), min_size=1, max_size=8) | st.sampled_from(
    ["TRUE", "is.na", "%in%"]
)


@given(AWKWARD)
def test_text_in_backticks_or_quotes_keeps_its_meaning(text):
    assume(text not in SMALL)
    df = SMALL.assign(g=np.where(SMALL.g == "a", text, "other")).rename(columns={"x": text})
    expected = robustlm.fit("y ~ I(g == 'a') + x", SMALL).params
    assert_allclose(robustlm.fit(f"y ~ I(g == {text!r}) + `{text}`", df).params, expected)
    assert_allclose(robustlm.fit(f"y ~ I(g == {text!r}) + Q({text!r})", df).params, expected)


ALGEBRA = st.recursive(
    st.sampled_from(list("abcde")),
    lambda inner: (
        st.tuples(inner, st.sampled_from("+-*:/"), inner).map(" ".join)
        | inner.map("({})".format)
        | inner.map("({} + f + g)**2".format)
    ),
    max_leaves=7,
)


@settings(max_examples=300)
@given(ALGEBRA)
def test_the_algebra_of_terms_is_patsys(terms):
    try:
        ours = parse(f"y ~ {terms}", tuple("yabcdefg")).terms
    except robustlm.RobustlmError as error:
        assume("adds nothing" not in str(error))
        raise
    theirs = patsy.ModelDesc.from_formula(f"y ~ {terms}").rhs_termlist[1:]
    assert {frozenset(factor.label for factor in term) for term in ours} == {
        frozenset(factor.code for factor in term.factors) for term in theirs
    }


@given(
    st.integers(0, 1000),
    st.sampled_from(["Int64", "Int16", "Float32", "float32", object, "int64[pyarrow]", "double[pyarrow]"]),
    st.sampled_from([object, "string", "category", "string[pyarrow]"]),
    st.sampled_from(
        [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, lambda df: {name: df[name].array for name in df}]
    ),
    st.sampled_from(["y ~ x * g", "y ~ scale(x) + I(x^2) + factor(g)", "y ~ I(x > 0) + I(g == 'a')", "y ~ ."]),
)
@pytest.mark.filterwarnings("ignore:.*dropped for missing values")
def test_types_and_containers_do_not_change_a_fit(seed, number_type, text_type, container, formula):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(
        {"y": rng.lognormal(size=60), "x": rng.integers(-99, 99, 60) * 1.0, "g": np.resize(list("abc"), 60)}
    )
    df = df.mask(rng.random(df.shape) < 0.05)
    res = robustlm.fit(formula, container(df.astype({"x": number_type, "g": text_type})))
    pd.testing.assert_frame_equal(res.conf_int(), robustlm.fit(formula, df.dropna()).conf_int(), rtol=1e-9)
