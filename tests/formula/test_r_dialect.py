"""R's spellings have R's meaning, or are refused."""

import json
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd

import robustlm
from robustlm.data.frames import Frame
from robustlm.data.values import Coded
from robustlm.design.reader import make_reader
from robustlm.design.request import Request
from robustlm.formula.evaluation import Learner
from robustlm.formula.terms import parse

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
    result[selection.positions] = np.array(value.levels, float)[value.codes] if logical else value.lines()[0]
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
