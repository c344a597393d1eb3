"""Evaluating a factor's expression on selected rows."""

from __future__ import annotations

import ast
import numbers
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from robustlm.core.matrix import Array
from robustlm.core.rows import MemoryRows, Rows
from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Numbers, as_floats, as_value
from robustlm.errors import DataError, FormulaError, RobustlmError, counted
from robustlm.formula.factors import SLOT, Factor
from robustlm.formula.functions import FALLBACKS, FUNCTIONS
from robustlm.formula.limits import allocate, brief, check_columns
from robustlm.formula.transforms import State, Transform

States = dict[str, State]  # what each call in a factor learned, by the call's number


def _arithmetic(symbol: str, left: Any, right: Any) -> Any:
    """As R: booleans count as 0 and 1, whole numbers never wrap round, and text is not repeated."""
    left, right = (side.astype(np.int64) if _kind(side) == "b" else side for side in (left, right))
    operation, kinds = getattr(operator, symbol), {_kind(left), _kind(right)}
    if symbol in ("add", "sub") or (symbol == "mul" and "m" in kinds):
        return operation(left, right)
    result = operation(_floating(left), _floating(right))
    # Whole numbers stay whole where that is exact, since they may go on to name levels.
    whole = kinds == {"i"} and np.all(np.abs(result) < 2**53) and np.all(result % 1 == 0)
    return result.astype(np.int64) if whole else result


def _kind(value: Any) -> str:
    if hasattr(value, "dtype"):
        return value.dtype.kind
    return (
        "i"
        if isinstance(value, int)
        else "f"
        if isinstance(value, float)
        else "m"
        if isinstance(value, pd.Timedelta)
        else "O"
    )


def _floating(value: Any) -> Any:
    return pd.Series(as_floats(value)) if isinstance(value, pd.Series) else as_floats(value)


_HELPERS = {
    "__name__": __name__,  # so that a warning looks past the formula to the user's line
    "_arithmetic": _arithmetic,
    "_and": lambda *values: reduce(operator.and_, values),
    "_or": lambda *values: reduce(operator.or_, values),
    "_not": np.logical_not,
    "_in": lambda values, among: pd.Series(values).isin(among if np.ndim(among) or isinstance(among, set) else [among]),
}


class _Rewriter(ast.NodeTransformer):
    """Routes arithmetic, logic and calls on columns through our helpers."""

    OPERATORS: Mapping[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow"}

    def __init__(self) -> None:
        self.calls = 0

    @staticmethod
    def helper(name: str, *args: ast.expr, keywords: Any = ()) -> ast.Call:
        return ast.Call(ast.Name(name, ast.Load()), list(args), list(keywords))

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp):
            return node  # plain Python, run once for each value
        on_columns = any(isinstance(inner, ast.Name) and inner.id.startswith(SLOT) for inner in ast.walk(node))
        self.generic_visit(node)
        if isinstance(node, ast.BinOp) and type(node.op) in self.OPERATORS:
            return self.helper("_arithmetic", ast.Constant(self.OPERATORS[type(node.op)]), node.left, node.right)
        if isinstance(node, ast.BoolOp):
            return self.helper("_and" if isinstance(node.op, ast.And) else "_or", *node.values)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self.helper("_not", node.operand)
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and isinstance(node.ops[0], ast.In):
            return self.helper("_in", node.left, node.comparators[0])
        if isinstance(node, ast.Call) and on_columns:
            self.calls += 1
            return self.helper("_call", ast.Constant(str(self.calls)), node.func, *node.args, keywords=node.keywords)
        return node


@lru_cache(maxsize=1024)
def _compiled(factor: Factor) -> Any:
    return compile(ast.fix_missing_locations(_Rewriter().visit(factor.tree())), "<formula>", "eval")


class Learner:
    """Says where a transform finds all its training values. In memory, they are the ones at hand."""

    def source(self, factor: Factor, call: str, values: Array, counts: Any) -> Rows:
        present = np.isfinite(values) if values.ndim == 1 else np.isfinite(values).all(axis=1)
        return MemoryRows([(values[present], None if counts is None else counts[present])])

    def allow_whole_column(self, factor: Factor) -> None:
        """Called before a summary that needs all rows at once."""


class Evaluator:
    """Evaluates factors. With a `learner`, calls that have no state yet learn one."""

    def __init__(
        self, selection: Selection, variables: Mapping[str, Any], learner: Learner | None = None, counts: Any = None
    ) -> None:
        self.selection, self.variables, self.learner, self.counts = selection, variables, learner, counts

    def __call__(self, factor: Factor, states: States) -> Numbers | Coded:
        try:
            if factor.column is not None:
                return self.selection.value(factor.column)
            value = self._expression(factor, states)
        except (RobustlmError, MemoryError):
            raise
        except Exception as error:
            raise FormulaError(self._failure(factor, error)) from error
        if isinstance(value, Numbers):
            check_columns(value.width, factor.label)
            _check_finite(factor, value.values)
        return value

    def _expression(self, factor: Factor, states: States) -> Numbers | Coded:
        operands = {slot: self.selection.operand(column) for slot, column in factor.slots.items()}
        known = {
            name: table[name]
            for table in (FALLBACKS, FUNCTIONS, self.variables)
            for name in factor.names
            if name in table
        }
        with np.errstate(all="ignore"):  # what is not finite is reported by term
            result = eval(
                _compiled(factor), {**known, **_HELPERS, **operands, "_call": partial(self._call, factor, states)}
            )
        if type(result).__name__ == "_CategoricalBox":  # from patsy.C
            result = FUNCTIONS["C"](result.data, result.contrast, result.levels)
        shape = result.codes.shape if isinstance(result, Coded) else np.shape(result)
        if not 0 < len(shape) < 3 or shape[0] != self.selection.length:
            found = "a single value" if not shape else f"shape {shape}"
            raise ValueError(f"it gives {found}, not one value for each of the {self.selection.length:,} rows")
        return as_value(result)

    def _call(self, factor: Factor, states: States, call: str, function: Any, /, *args: Any, **options: Any) -> Any:
        learner = None if call in states else self.learner
        if isinstance(function, Transform):
            x = as_floats(args[0])
            if learner:
                states[call] = function.learn(
                    learner.source(factor, call, x, self.counts), factor.label, *args[1:], **options
                )
            values = function.apply(states[call], x, factor.label)
            return pd.Series(values) if values.ndim == 1 else values
        if hasattr(function, "__patsy_stateful_transform__"):
            return self._patsy_transform(factor, states, call, function, args, options)
        if call in states:
            return states[call]["value"]
        result = function(*args, **options)
        if learner and isinstance(result, numbers.Number | np.generic | pd.Timestamp | pd.Timedelta):
            # As in I(x - x.mean()): predictions must use the training mean, not the new rows' own.
            learner.allow_whole_column(factor)
            states[call] = {"value": result}
        return result

    def _patsy_transform(
        self, factor: Factor, states: States, call: str, function: Callable[..., Any], args: Any, options: Any
    ) -> Any:
        transform = function.__patsy_stateful_transform__()  # type: ignore[attr-defined]
        widths = [np.shape(arg)[1] for arg in args if np.ndim(arg) == 2] or [options.get("df") or 1]
        width = (
            int(np.prod(widths))
            if function is FUNCTIONS["te"] or len(args) == 1
            else int(args[1])
            if isinstance(args[1], int)
            else 1
        )
        check_columns(width, factor.label)
        allocate(width, self.selection.length, factor.label)
        if call not in states and self.learner:
            self.learner.allow_whole_column(factor)
            transform.memorize_chunk(*args, **options)
            transform.memorize_finish()
            states[call] = dict(vars(transform))
        vars(transform).update(states[call])
        return transform.transform(*args, **options)

    def _failure(self, factor: Factor, error: Exception) -> str:
        cause = str(error).rstrip(".").splitlines()[0] if str(error) else type(error).__name__
        cause = cause.rpartition("._learn() ")[2]
        texts = [name for name in factor.slots.values() if pd.api.types.is_string_dtype(self.selection.columns[name])]
        hint = (
            f"{texts[0]!r} holds text; if it should be numbers, convert it with pandas.to_numeric."
            if texts
            else "Check its arguments."
        )
        return f"Cannot evaluate {brief(factor.label)}: {cause}. {hint}"


def _check_finite(factor: Factor, values: Array) -> None:
    broken = np.isinf(values) if factor.makes_missing else ~np.isfinite(values)
    if count := np.count_nonzero(np.atleast_2d(broken).any(axis=0)):
        cause = (
            "the log of zero or of a negative number"
            if "log" in factor.label
            else "division by zero, overflow or a root of a negative number"
        )
        raise DataError(
            f"{factor.label!r} is infinite or undefined in {counted(count, 'row')}, as from {cause}. "
            "Drop those rows or change "
            "the term; for a response with zeros, family='poisson' gives a log link."
        )
