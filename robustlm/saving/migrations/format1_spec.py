"""The spec of format 1 in the present schema.

Format 1 read a term with Python's precedence and pandas' operators, so some spellings meant what they no longer do.
Each factor is rewritten as an expression that has the old meaning today. Its name stays.
"""

import ast
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from robustlm.data.values import as_floats
from robustlm.formula.expressions import leading_column, read_expression
from robustlm.formula.factors import Factor, column_factor, label_of
from robustlm.formula.terms import TermReader, assemble, term_label
from robustlm.formula.tokens import Token, split, tokenize
from robustlm.formula.vocabulary.operators import Operand, like
from robustlm.saving.shapes import State, listed

_SYMBOLS = {"^": "**", "!": "not", "%in%": "in", "%%": "%", "%/%": "//"}
_LOGIC = {"&": "and", "&&": "and", "|": "or", "||": "or"}
_NAMES = {"as.factor": "factor", "as.numeric": "as_numeric", "as.integer": "as_integer", "is.na": "isna"}
_NAMES |= {"Boundary.knots": "boundary_knots"}
_FILLS_GAPS = {"fillna", "isna", "notna", "isnull", "notnull", "isnan", "nan_to_num"}
_LAGS = ("shift", "diff", "pct_change", "rolling")
_OPERATORS: dict[type, str] = {
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.In: "in"},
    **{
        ast.USub: "neg",
        ast.UAdd: "pos",
        ast.Invert: "invert",
        ast.Not: "not",
        ast.FloorDiv: "floordiv",
        ast.Mod: "mod",
    },
    **{ast.And: "and", ast.BitAnd: "and", ast.Or: "or", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
}


def _as_numeric(x: Operand) -> Operand:
    return like(as_floats(pd.to_numeric(x) if pd.api.types.is_string_dtype(x) else x), x)


def _method(name: str, owner: Operand, /, *args: Operand, **options: Operand) -> Operand:
    return getattr(owner, name)(*args, **options)


_FUNCTIONS: dict[str, Callable[..., Operand]] = {
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    "round": lambda x, *digits: like(np.asarray(np.round(as_floats(x), *digits)), x),
    "as_numeric": _as_numeric,
    "as_integer": lambda x: np.trunc(_as_numeric(x)),
    "cut": lambda x, breaks, labels=None, right=True: pd.cut(x, breaks, labels=labels, right=right),
    "c": lambda *values: [item for value in values for item in (value if np.ndim(value) else [value])],
}
_MEANINGS = {
    **{name: getattr(operator, name) for name in _OPERATORS.values() if hasattr(operator, name)},
    **{name: partial(_method, name) for name in _LAGS},  # on the complete rows alone
    **_FUNCTIONS,
    "and": lambda *values: reduce(operator.and_, values),
    "or": lambda *values: reduce(operator.or_, values),
    "not": np.logical_not,
    "in": lambda values, among: pd.Series(values).isin(among if np.ndim(among) or isinstance(among, set) else [among]),
}
OLD_MEANINGS = {f"format1_{name}": function for name, function in _MEANINGS.items()}


def upgrade(old: State) -> dict[str, Any]:
    family = {"name": old["family"], "options": {}, "classes": old["classes"]}
    if "formula" not in old:
        same = {name: old[name] for name in ("names", "named", "response")}
        return {"kind": "matrix", "family": family, **same, "constant": listed(old["constant"])}
    text = old["formula"]
    left, right = split(tokenize(text), "~")
    reader = _OldReader(text, right, old["columns"], frozenset(old["unlisted"]))
    reader.own = {*old["constants"], *old["functions"]}
    response = reader.rewritten(left)
    reader.unlisted |= set(response.columns)
    formula = assemble(text, response, *reader.whole(), ())
    factors = [
        {
            "name": factor.label,
            "expression": factor.tree.text,
            "columns": [
                {"name": name, "needed": name not in factor.sees_missing, "type": None} for name in factor.columns
            ],
            "learned": _learned(states, reader.calls.get(factor.tree.text, [])),
            "makes_gaps": factor.makes_missing or any(f"format1_{lag}" in factor.names for lag in _LAGS),
            "row_by_row": True,
        }
        for factor, states in zip(formula.factors, old["states"], strict=True)
    ]
    terms = {term_label(term): i for i, term in enumerate(formula.terms)}
    return {
        "kind": "formula",
        "family": family,
        "formula": text,
        "response": factors[0],
        "predictors": [
            {**factor, "levels": levels} for factor, levels in zip(factors[1:], old["levels"], strict=False)
        ],
        "offsets": factors[1 + len(formula.predictors) :],
        "absorbed": [],
        "intercept": formula.intercept,
        "terms": [[formula.predictors.index(factor) for factor in term] for term in formula.terms],
        "blocks": [
            {
                "term": terms[piece["term"]] if piece["codings"] else None,
                "sparse": piece["sparse"],
                "codings": [{name: listed(value) for name, value in each.items()} for each in piece["codings"]],
            }
            for piece in old["pieces"]
        ],
        "roles": old["extra_columns"],
        **{name: old[name] for name in ("constants", "functions", "modules")},
    }


def _learned(states: State, calls: Sequence[ast.Call]) -> dict[str, State]:
    """Format 1 numbered the calls on columns, from the inside out."""
    found = {calls[int(number) - 1]: state for number, state in states.items()}
    summaries = (call for call, state in found.items() if "value" in state)
    inside = {node for call in summaries for node in ast.walk(call) if node is not call}
    return {ast.unparse(call): _state(state, call) for call, state in found.items() if call not in inside}


def _state(old: State, call: ast.Call) -> State:
    new = {name: listed(value) for name, value in old.items()}
    match new:
        case {"value": value}:
            return {"kind": "summary", "value": value}
        case {"shift": shift, "unit": unit}:
            return {"kind": "scaling", "centre": np.ravel(shift).tolist(), "unit": np.ravel(unit).tolist()}
        case {"mean": _, "centres": _, "norms": _}:
            return {"kind": "polynomials", **new}
        case {"knots": knots, "degree": degree, "first": first}:
            return {"kind": "b_splines", "knots": knots, "degree": degree, "intercept": not first}
        case {"knots": knots, "first": first}:
            return {"kind": "natural_splines", "knots": knots, "intercept": not first}
        case {"degree": degree} if len(new) == 1:
            return {"kind": "powers", "degree": degree}
        case {"_all_knots": knots, "_cyclic": cyclic, "_constraints": constraints}:
            return {"kind": "cubic_splines", "knots": knots, "cyclic": cyclic, "constraints": constraints}
        case {"_constraints": constraints}:
            return {"kind": "tensor", "constraints": constraints}
        case {"_all_knots": knots, "_degree": degree}:  # patsy's own bs, under a name of the user's
            given = [*call.args[4:5], *(word.value for word in call.keywords if word.arg == "include_intercept")]
            intercept = any(ast.unparse(each) not in ("False", "FALSE", "F", "0") for each in given)
            return {"kind": "b_splines", "knots": knots, "degree": degree, "intercept": intercept}
    return {"kind": "own_transform", "attributes": dict(old)}


class _OldReader(TermReader):
    def __init__(self, text: str, tokens: list[Token], columns: Collection[str], unlisted: frozenset[str]) -> None:
        super().__init__(text, tokens, dict.fromkeys(columns), unlisted)
        self.own: set[str] = set()  # the user's variables
        self.calls: dict[str, list[ast.Call]] = {}  # of each expression

    def peek(self, ahead: int = 0) -> str:
        return ":" if super().peek(ahead) == "%in%" else super().peek(ahead)

    def factor(self, first: int) -> Factor:
        return self.rewritten(self.tokens[first : self.at])

    def rewritten(self, tokens: Sequence[Token]) -> Factor:
        spelled = self.text[tokens[0].start : tokens[-1].end]
        if len(tokens) == 1 and tokens[0].kind == "name" and spelled in self.columns:
            return column_factor(spelled)
        slots = {name: f"_column_{i}" for i, name in enumerate(self.columns)}
        tree = ast.parse(" ".join(_as_python(tokens, slots)), mode="eval")
        rewriter = _Rewriter({slot: name for name, slot in slots.items()}, self.own)
        filled = frozenset(rewriter.columns[slot] for slot in _filled(tree) if slot in rewriter.columns)
        text = ast.unparse(rewriter.visit(tree))
        self.calls[text] = rewriter.calls
        factor = Factor.of(read_expression(text, tokenize(text), self.columns), label_of(spelled, tokens))
        return replace(factor, sees_missing=filled)


def _as_python(tokens: Sequence[Token], slots: Mapping[str, str]) -> list[str]:
    texts = ["", *(token.text for token in tokens), "", "", ""]
    symbols = _SYMBOLS if {"lambda", "for"} & set(texts) - set(slots) else _SYMBOLS | _LOGIC
    pieces, resume = [], 0
    for i, (kind, text, *_) in enumerate(tokens):
        before, after = texts[i], texts[i + 2]
        if i < resume:
            continue
        if text == "Q" and before != "." and after == "(" and texts[i + 4] == ")":
            text, resume = slots[str(ast.literal_eval(texts[i + 3]))], i + 4
        elif kind == "quoted":
            text = slots[text[1:-1]]
        elif kind == "name" and before != ".":
            column = leading_column(text, after, slots)
            text = slots[column] + text[len(column) :] if column else _NAMES.get(text, text)
        elif kind == "number":
            text = text.removesuffix("L")
        pieces.append(symbols.get(text, text))
    return pieces


def _filled(tree: ast.AST) -> set[str]:
    """Names that appear only as in x.fillna(0) or isna(x)."""
    handled: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _FILLS_GAPS:
            handled += [getattr(node.func, "value", node), *node.args[:1]]
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return {node.id for node in names if node in handled} - {node.id for node in names if node not in handled}


class _Rewriter(ast.NodeTransformer):
    def __init__(self, columns: Mapping[str, str], own: Collection[str]) -> None:
        self.columns, self.own = columns, own
        self.calls: list[ast.Call] = []

    def visit(self, node: ast.AST) -> ast.AST:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id in self.columns]
        if isinstance(node, ast.Name | ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp):
            for name in names:
                name.id = f"Q({self.columns[name.id]!r})"
            return node
        return self._old_meaning(self.generic_visit(node), bool(names))

    def _old_meaning(self, node: ast.AST, on_columns: bool) -> ast.AST:
        match node:
            case ast.Call(func=function):
                if isinstance(function, ast.Name) and function.id in _FUNCTIONS.keys() - self.own:
                    function.id = f"format1_{function.id}"
                elif (
                    isinstance(function, ast.Attribute)
                    and function.attr in _LAGS
                    and ast.unparse(function.value) != "np"
                ):
                    node.func, node.args = ast.Name(f"format1_{function.attr}"), [function.value, *node.args]
                if on_columns:
                    self.calls.append(node)
                return node
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                sides = [left, right]
            case ast.UnaryOp(symbol, operand) if on_columns:
                sides = [operand]
            case ast.BoolOp(symbol, sides):
                pass
            case _:
                return node
        name = _OPERATORS.get(type(symbol))
        return ast.Call(ast.Name(f"format1_{name}"), sides, []) if name else node
