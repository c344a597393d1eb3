"""R's spellings have R's meaning, or are refused."""

import json
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustlm
from robustlm.data.frames import Frame
from robustlm.data.values import Coded
from robustlm.design.reader import make_reader
from robustlm.design.request import Request
from robustlm.formula.evaluation import Learner
from robustlm.formula.terms import parse
from tests.data import mixed

FROM_R = json.loads(lzma.decompress(Path(__file__).with_name("r_expressions.json.xz").read_bytes()))
TABLE = pd.DataFrame(FROM_R["data"]).astype(
    {"flag": "boolean", "size": pd.CategoricalDtype(["s", "m", "l", "xl"], ordered=True)}
)


def ols(formula, data, **options):
    return robustlm.fit(formula, data, method="ols", **options)


def evaluated(expression):
    """Whether it is logical, and its value in each row, with NaN where the fit drops the row."""
    frame = Frame(TABLE.assign(y=0.0))
    reader = make_reader(f"y ~ I({expression})", frame, Request())
    selection, result = reader.training_rows(frame), np.full(len(TABLE), np.nan)
    value = reader.learn(selection, Learner())[1]
    logical = isinstance(value, Coded)
    result[selection.positions] = np.array(value.levels, float)[value.codes] if logical else value.columns()[0]
    return logical, result


def test_generated_expressions_have_rs_values():
    wrong, refused = [], 0
    for expression, logical, expected in FROM_R["expressions"]:
        expected = np.array(expected, float)
        try:
            is_logical, values = evaluated(expression)
        except robustlm.RobustlmError as error:
            refused += 1
            undefined = "undefined" in str(error) and np.isnan(expected).any()  # R drops the row, with a warning
            if not (
                undefined or "exclusive or" in str(error) or re.search(r"%in% (c\(.*?\)|-?\d:\d) (\^|\*\*)", expression)
            ):
                wrong.append((expression, str(error)))
            continue
        # R's ifelse is logical or not according to the branches that these rows happen to take.
        same_type = is_logical == logical or "ifelse" in expression
        if not (same_type and np.allclose(values, expected, 1e-10, 1e-12, equal_nan=True)):
            wrong.append((expression, values, expected))
    assert wrong == []
    assert refused < 0.05 * len(FROM_R["expressions"])


def test_generated_formulas_have_rs_terms():
    wrong, refused = [], 0
    for text, intercept, labels in FROM_R["formulas"]:
        try:
            formula = parse(text, tuple("yabcdefg"))
        except robustlm.RobustlmError as error:
            assert "adds nothing" in str(error)
            refused += 1
            continue
        ours = {frozenset(factor.label for factor in term) for term in formula.terms}
        if (formula.intercept, ours) != (intercept, {frozenset(label.split(":")) for label in labels.split()}):
            wrong.append(text)
    assert wrong == []
    assert refused < 0.3 * len(FROM_R["formulas"])


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(10 * id %/% 10)", lambda df: 10 * (df.id // 10)),
        ("I(10 * id // 7 % 4)", lambda df: 10 * df.id // 7 % 4),
        ("I(-(x > 0) * z)", lambda df: -1 * (df.x > 0) * df.z),
        ("I((id %% 4) | yes)", lambda df: (df.id % 4 > 0) | (df.yes > 0)),
        ("I(x > 0 and ~(z > 2) or g not in ['a', 'b'])", lambda df: (df.x > 0) & (df.z <= 2) | (df.g == "c")),
        ("I(log(x) > 0)", lambda df: (df.x > 1).astype("boolean").mask(df.x < 0)),
        ("np.where(sqrt(x) > 1, z, 0)", lambda df: (df.z * (df.x > 1)).mask(df.x < 0)),
        ("I([v^2 if v > k else 0 for k, v in zip(yes, x)])", lambda df: df.x**2 * (df.x > df.yes)),
        ("g.map({'a': 1, 'b': 5})", lambda df: df.g.map({"a": 1, "b": 5})),
        ("g.str[0:1].isin({'a'})", lambda df: df.g == "a"),
        ("Q(2019)", lambda df: df.x),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dropped for missing values")
def test_spellings(term, column):
    df = mixed(100)
    df[2019] = df.x
    expected = ols("y ~ made", df.assign(made=column(df)))
    res = ols(f"y ~ {term}", df)
    assert_allclose(res.params, expected.params)
    assert res.nobs == expected.nobs


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("I((x > 1) ^ (z > 2))", "exclusive or"),
        ("I(1 < x < 3)", r"a < x & x < b"),
        ("I(f == '2')", "compares numbers with text"),
        ("I(g %in% 1:2)", "compares numbers with text"),
        ("I(~f)", "needs a condition"),
        ("I(x * c(2, 3)[1])", "from 1"),
        ("I(x:z)", "range"),
        ("z + x > 0", r"I\(x > 0\)"),
        ("!yes + z", r"I\(!yes\)"),
        ("relevel(factor(id), ref=77)", "ref='77'"),
        ("I(x %in% c(1, NA))", r"is\.na"),
        ("I(ifelse(TRUE, x, z) + w)", "for each row"),
    ],
)
def test_what_has_two_meanings_or_none_is_refused(terms, words):
    with pytest.raises(robustlm.RobustlmError, match=words):
        ols(f"y ~ {terms}", mixed(100))


@pytest.mark.parametrize(
    "filled", ["ifelse(is.na(x), 0, x)", "x.fillna(0)", "np.where(x.isna(), 0, x)", "x.fillna(x.mean())"]
)
def test_a_filled_gap_keeps_its_row(filled):
    df = mixed(100).assign(x=lambda df: df.x.mask(df.f == 1))
    expected = ols("y ~ x + gap", df.assign(gap=df.x.isna(), x=df.x.fillna(0)))
    res = ols(f"y ~ {filled} + is.na(x)", df)
    assert_allclose(res.fittedvalues, expected.fittedvalues)
    assert_allclose(res.predict(df[df.f == 1]), expected.fittedvalues[df.f == 1])


def test_a_number_in_relevel_is_a_position():
    df = mixed(100).assign(k=lambda df: df.f + 1)
    assert list(ols("y ~ 0 + relevel(factor(k), ref=2)", df).params.index.str[-3:]) == ["[3]", "[2]", "[4]"]
    assert list(ols("y ~ 0 + relevel(factor(k), ref='4')", df).params.index.str[-3:]) == ["[4]", "[2]", "[3]"]


@pytest.mark.filterwarnings("ignore:.*is extrapolated")
@pytest.mark.parametrize(("spline", "df"), [("ns", 3), ("bs", 5)])
def test_knots_are_quantiles_of_the_values_within_the_boundary(spline, df):
    data = mixed(100)
    knots = data.z[data.z.between(2, 3.5)].quantile([1 / 3, 2 / 3]).tolist()
    expected = ols(f"y ~ {spline}(z, knots={knots}, Boundary.knots=c(2, 3.5))", data)
    assert_allclose(ols(f"y ~ {spline}(z, df={df}, Boundary.knots=c(2, 3.5))", data).params, expected.params)


@pytest.mark.parametrize("name", ["b.z.1", "Acid.Conc.", "price..usd."])
def test_names_as_r_makes_them_keep_their_spelling(name, tmp_path):
    df = mixed(100).rename(columns={"z": name})
    res = ols(f"y ~ {name} + log({name})", df)
    assert list(res.params.index[1:]) == [name, f"log({name})"]
    res.save(tmp_path / "model.json")
    assert_allclose(robustlm.load(tmp_path / "model.json").predict(df), res.fittedvalues)


@pytest.mark.parametrize("response", ["C(kind, Treatment('top'))", "C(kind, Treatment(2))", "relevel(kind, 'top')"])
def test_the_reference_of_a_response(response):
    df = mixed()
    expected = ols("kind ~ x", df.astype({"kind": pd.CategoricalDtype(["top", "low", "mid"])}), family="multinomial")
    pd.testing.assert_frame_equal(ols(f"{response} ~ x", df, family="multinomial").params, expected.params)
    with pytest.raises(robustlm.RobustlmError, match="no contrast but Treatment"):
        ols("C(kind, Sum) ~ x", df, family="multinomial")
