"""Evaluating one factor of a formula on some rows.

In training, a part of its expression that is not one value for each row, such as a mean or a spline's knots, is stored.
Prediction then uses the stored value, so that a term means the same for new rows.
"""

import builtins
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import cast

import numpy as np
import pandas as pd
import patsy

from robustlm.data.selection import Selection, widened
from robustlm.data.types import ColumnType
from robustlm.data.values import Coded, Numbers, Value, as_floats, as_index, as_value, as_written, decoded
from robustlm.errors import DataError, FormulaError, LimitError, RobustlmError, counted
from robustlm.formula.expressions import COMPARISONS, Node
from robustlm.formula.factors import FACTOR_MAKERS, Factor, column_factor
from robustlm.formula.levels import LevelsSeen, recode, share_of_numbers
from robustlm.formula.limits import MAX_REPEATS, brief, check_columns
from robustlm.formula.vocabulary.functions import FALLBACKS, FUNCTIONS, ifelse
from robustlm.formula.vocabulary.operators import OPERATORS, Operand, kind
from robustlm.formula.vocabulary.patsy_internals import UsersTransform, is_stateful, unboxed
from robustlm.formula.vocabulary.transforms import LearnedTransform, Transform, products
from robustlm.numerics.matrix import Array
from robustlm.numerics.rows import MemoryRows, Rows

_KNOWN = {**vars(builtins), **FALLBACKS, **FUNCTIONS}
_FROM_PATSY = {
    id(getattr(patsy.builtins, name)): FUNCTIONS[name] for name in "C center standardize bs cr cc te".split()
}
_COMPARING = {*COMPARISONS, *FACTOR_MAKERS, *"%in% cut between isin eq ne lt le gt ge digitize".split()}
_TABLES = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray)


@dataclass(frozen=True)
class Summary:
    """A value that was computed from the training rows, such as the mean in I(x - x.mean())."""

    value: object


@dataclass(frozen=True)
class Levels:
    """The training levels of a factor that is used inside a larger expression, as in as.numeric(factor(g))."""

    levels: Sequence[Hashable]


type Learned = Summary | Levels | LearnedTransform | UsersTransform


@dataclass
class Memory:
    """All that one factor of a formula remembers from the training rows, and needs in order to predict."""

    types: dict[str, ColumnType] = field(default_factory=dict)  # by column
    states: dict[str, Learned] = field(default_factory=dict)  # by the text of a part of its expression
    needs_other_rows: object = False  # a bool, or a test that runs when its answer is first needed


class Learner:
    """Gives a transform all the training rows. In memory they are those at hand, and on Dask a subclass finds them."""

    def source(self, factor: Factor, node: Node, at_hand: object) -> Rows:
        """The values to learn from, in chunks. `at_hand` is what `Evaluator.training_values(node)` gave."""
        return MemoryRows([at_hand])

    def column_type(self, name: str, at_hand: ColumnType) -> ColumnType:
        return at_hand

    def need_whole_column(self, factor: Factor) -> None:
        """Say that a summary such as a mean is about to be taken. On Dask this raises an error."""


@dataclass(slots=True)
class Evaluator:
    """Evaluates one factor on some rows. In training it has a `learner`, and stores what it learns in `memory`."""

    factor: Factor
    memory: Memory
    variables: Mapping[str, object]
    selection: Selection
    learner: Learner | None = None
    counts: Array | None = None  # the frequency weights, for learning
    is_response: bool = False
    nullable: list[pd.Series] = field(default_factory=list)  # inputs whose missing values explain a NaN result

    def result(self, may_vanish: bool = False) -> Value:
        """The factor's values. NaN is an error unless an input is missing, and so is ±∞; `may_vanish` allows −∞."""
        try:
            if (column := self.factor.column) is not None and not self._is_retyped(column):
                return self.selection.value(column)
            # A lag looks back in the table as it is, and not only at the rows that are used.
            inner = replace(self, selection=self.selection.at(None), counts=None) if self.factor.lagged else self
            with np.errstate(all="ignore"):
                value = inner._per_row(inner.evaluate(self.factor.tree))
        except RobustlmError, MemoryError:
            raise
        except Exception as error:
            raise FormulaError(self._failure(error)) from error
        if self.learner:
            self._forget_unused()
        if inner is not self and self.selection.rows is not None:
            value = value.take(self.selection.rows)
        if isinstance(value, Numbers):
            check_columns(value.width, self.factor.label)
            self._check_finite(value, may_vanish)
        return value

    def _is_retyped(self, name: str) -> bool:
        """Whether a plain column was numbers or times, and is now something else. Levels are matched later."""
        column = self.selection.columns[name]
        if not isinstance(column, pd.Series):
            return True
        if self.learner:
            if column.dtype.kind in "iufmM":
                self.memory.types[name] = ColumnType.of(column)
            return False
        return name in self.memory.types and self.memory.types[name] != ColumnType.of(column)

    def _per_row(self, result: Operand) -> Value:
        shape, rows = result.codes.shape if isinstance(result, Coded) else np.shape(result), self.selection.length
        if not 0 < len(shape) < 3 or shape[0] != rows:
            found = "a single value" if not shape else f"shape {shape}"
            raise ValueError(f"it gives {found}, not one value for each of the {rows:,} rows")
        return as_value(result)

    def evaluate(self, node: Node) -> Operand:
        if isinstance(known := self.memory.states.get(node.text), Summary):
            return known.value
        value = self._compute(node)
        if node.kind in ("constant", "name") or not node.columns:
            return value
        if self.learner and _is_summary(value, self.selection.length) and not _is_length(node):
            return self._learn_summary(node, value)
        if isinstance(value, pd.Series):
            value = _in_row_order(value, self.selection.length)
            may_be_missing = node.kind == "column" or isinstance(value.dtype, pd.BooleanDtype | pd.CategoricalDtype)
            if may_be_missing and len(value) == self.selection.length:
                self.nullable.append(value)
        return value

    def _compute(self, node: Node) -> Operand:
        match node.kind:
            case "constant":
                return decoded(node.value)
            case "name":
                return self.variables[node.name] if node.name in self.variables else _KNOWN[node.name]
            case "column":
                return self._column(node.name)
            case "attribute":
                return getattr(self._operand(node.args[0], node), node.name)
            case "operator":
                return OPERATORS[node.name](*(self._operand(arg, node) for arg in node.args))
            case "call":
                return self._call(node)
        own = [arg for arg in node.args if arg.name in self.variables or not hasattr(builtins, arg.name) or arg.columns]
        scope = {f"_{i}" if arg.kind == "column" else arg.name: self.evaluate(arg) for i, arg in enumerate(own)}
        return eval(node.name, {**scope, "__name__": __name__})  # so that a warning looks past it to the user's line

    def _column(self, name: str) -> Operand:
        column, types = self.selection.copy_of(name), self.memory.types
        if not isinstance(column, pd.Series):
            return column
        # In a bare factor(g) only the levels matter, and there may be a million.
        if self.learner and name not in types and (kind(column) == "f" or not self.factor.keeps_groups):
            types[name] = self.learner.column_type(name, ColumnType.of(column))
        if name in types:
            reads_codes = self.factor.words & {"codes", "as_numeric", "as_integer"}
            column = types[name].conform(column, name, closed=bool(reads_codes))
        return widened(column)

    def _operand(self, node: Node, parent: Node) -> Operand:
        """The value of a part of the expression, converted to the form that its `parent` needs."""
        value = self.evaluate(node)
        if isinstance(value, Coded) and parent.verb not in (*FACTOR_MAKERS, "I"):
            levels = self._learned(node, value, lambda rows: Levels(rows.reduce(LevelsSeen.of).levels(node.text, True)))
            codes = recode(node.text, value, levels.levels)
            value = pd.Series(pd.Categorical.from_codes(codes, as_index(levels.levels).infer_objects()))
            self.nullable.append(value)
        compared = (parent.verb or parent.name) in _COMPARING and parent.columns and kind(value) == "f"
        return as_written(value) if compared and all(map(self._is_single, parent.columns)) else value

    def _is_single(self, name: str) -> bool:
        trained = self.memory.types.get(name)
        if trained is None or trained.kind != "numbers":
            return False
        return trained.single or ColumnType.of(self.selection.columns[name]).single

    def _arguments(self, node: Node) -> tuple[Operand, list[Operand], dict[str, Operand]]:
        function, *values = (self._operand(arg, node) for arg in node.args)
        args: list[Operand] = []
        options: dict[str, Operand] = {}
        for word, value in zip(node.keywords, values, strict=True):
            if word in ("", "*"):
                args += list(value) if word else [value]
            else:
                options.update(value if word == "**" else {word: value})
        return _our_version(function, args), args, options

    def _call(self, node: Node) -> Operand:
        function, args, options = self._arguments(node)
        states, label = self.memory.states, self.factor.label
        if isinstance(function, Transform) and not isinstance(states.get(node.text), UsersTransform):
            x, args = self._transformed(function, args)
            values = self._learned(node, x, lambda rows: function.learn(rows, label, *args, **options)).apply(x, label)
            return pd.Series(values) if values.ndim == 1 else values
        if isinstance(function, Transform) or is_stateful(function):
            return self._users_transform(node, args, options)
        return unboxed(function(*args, **options))

    def _users_transform(self, node: Node, args: list[Operand], options: dict[str, Operand]) -> Operand:
        function, states = self.evaluate(node.args[0]), self.memory.states
        if self.learner and node.text not in states:
            self.learner.need_whole_column(self.factor)
            states[node.text] = UsersTransform.learn(function, *self._repeated(node)._arguments(node)[1:])
        return cast(UsersTransform, states[node.text]).call(function, args, options)

    def _transformed(self, transform: Transform, args: list[Operand]) -> tuple[Array, list[Operand]]:
        """What a transform acts on, and its other arguments."""
        if transform.crosses:
            return products([as_floats(arg) for arg in args], self.factor.label), []
        return as_floats(args[0]), args[1:]

    def _learned[S: Learned](self, node: Node, value: Array | Coded, learn: Callable[[Rows], S]) -> S:
        if self.learner and node.text not in self.memory.states:
            source = self.learner.source(self.factor, node, self.training_values(node, value))
            self.memory.states[node.text] = learn(source)
        return cast(S, self.memory.states[node.text])

    def training_values(self, node: Node, value: Array | Coded | None = None) -> object:
        """What a node learns from: a factor's values, or a transform's finite inputs with their frequency weights."""
        if value is None:
            function, args, _ = self._arguments(node)
            value = self._transformed(function, args)[0] if isinstance(function, Transform) else self.evaluate(node)
        if isinstance(value, Coded):  # as in R, a level keeps its position even if its rows are dropped
            return replace(self, selection=self.selection.at(None), learner=None, nullable=[]).evaluate(node)
        present = np.isfinite(value) if value.ndim == 1 else np.isfinite(value).all(axis=1)
        return value[present], None if self.counts is None else self.counts[present]

    def _learn_summary(self, node: Node, value: Operand) -> Operand:
        assert self.learner
        self.learner.need_whole_column(self.factor)
        if self.counts is not None and node.verb not in ("min", "max"):
            value = self._repeated(node)._compute(node)
        self.memory.states[node.text] = Summary(value)
        return value

    def _repeated(self, node: Node) -> Evaluator:
        """An evaluator whose rows are repeated by their frequency weights, for functions that take no weights."""
        if self.counts is None:
            return self
        if self.counts.sum() > MAX_REPEATS:
            raise LimitError(
                f"{brief(node.text)} needs the rows repeated, and freq_weights add up to over {MAX_REPEATS:,}. "
                "Write its value as a number, or use center() or scale(), which take the weights as they are."
            )
        rows = self.selection.at(self.selection.positions.repeat(self.counts.astype(np.intp)))
        return Evaluator(self.factor, self.memory, self.variables, rows)

    def _forget_unused(self) -> None:
        """Forget what was learned inside a summary. Prediction does not need it, and it may hold training rows."""
        used = {node.text for node in live_nodes(self.factor.tree, self.memory.states)}
        for text in self.memory.states.keys() - used:
            del self.memory.states[text]

    def _check_finite(self, value: Numbers, may_vanish: bool) -> None:
        values = np.atleast_2d(value.values)
        if np.isfinite(values).all():
            return
        undefined = np.isnan(values).any(axis=0) & (not self.factor.makes_missing)
        if undefined.any():
            for part in self.nullable:
                undefined &= part.notna().to_numpy()
        if count := np.count_nonzero(undefined | (np.isposinf if may_vanish else np.isinf)(values).any(axis=0)):
            cause = "the log of zero or of a negative number"
            cause = cause if "log" in self.factor.label else "division by zero, overflow or a root of a negative number"
            raise DataError(
                f"{self.factor.label!r} is infinite or undefined in {counted(count, 'row')}, as from {cause}. "
                + self._remedy()
            )

    def _remedy(self) -> str:
        if self.factor.is_call_of("offset"):
            columns, inside = self.factor.columns, self.factor.label.removeprefix("offset")
            condition = f"{column_factor(columns[0]).label} > 0" if len(columns) == 1 else f"np.isfinite{inside}"
            return (
                "A row without exposure says nothing about a rate. Correct the exposure, or drop those rows from the "
                f"table. A fit can leave them out with subset={condition!r}."
            )
        if self.is_response and "log" in self.factor.label:
            return "Drop those rows, or fit the response itself with family='poisson', whose log link allows zeros."
        return "Drop those rows, or change the term."

    def _failure(self, error: Exception) -> str:
        cause = str(error).rstrip(".").splitlines()[0] if str(error).strip(".") else type(error).__name__
        cause = cause.partition("() ")[2] if cause.startswith("_") and "() " in cause else cause  # our own function
        columns = {name: self.selection.columns[name] for name in self.factor.columns}
        texts = [name for name, column in columns.items() if pd.api.types.is_string_dtype(column)]
        hint = "Check its arguments."
        if texts:
            suspect = max(texts, key=lambda name: share_of_numbers(list(islice(columns[name], 500))))
            hint = f"{suspect!r} holds text; if it should be numbers, convert it with pandas.to_numeric."
        return f"Cannot evaluate {brief(self.factor.label)}: {cause}. {hint}"


def live_nodes(node: Node, states: Mapping[str, Learned]) -> list[Node]:
    """The nodes that a prediction evaluates. It takes a summary's stored value, and skips the nodes inside it."""
    inner = () if isinstance(states.get(node.text), Summary) else node.args
    return [node, *(each for arg in inner for each in live_nodes(arg, states))]


def _our_version(function: Operand, args: Sequence[Operand]) -> Operand:
    """Our function in place of patsy's, or of np.where or fillna, which fail on a condition with missing values."""
    if function is np.where and len(args) == 3 and _is_nullable(args[0]):
        return ifelse
    owner = getattr(function, "__self__", None)
    if _is_nullable(owner) and function.__name__ == "fillna" and args and kind(args[0]) in "if":
        return function.__self__.astype(float).fillna
    return _FROM_PATSY.get(id(function), function)


def _is_nullable(value: object) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.BooleanDtype)


def _is_summary(value: Operand, rows: int) -> bool:
    """Whether a value is a summary of the rows: it is data, and no part of it has an entry for each row."""
    if isinstance(value, _TABLES):
        return rows not in value.shape
    if isinstance(value, list | tuple | set | dict):
        items = value.values() if isinstance(value, dict) else value
        return len(value) != rows and all(_is_summary(item, rows) for item in items)
    return pd.api.types.is_scalar(value)


def _is_length(node: Node) -> bool:
    """Whether it counts the rows. That is not stored, since np.ones(x.shape[0]) must be as long as the new rows."""
    return node.name in ("shape", "size") or (node.name == "[" and node.args[0].name == "shape")


def _in_row_order(values: pd.Series, rows: int) -> pd.Series:
    """pandas may hand rows back in another order, as after a groupby."""
    if isinstance(values.index, pd.RangeIndex) or len(values) != rows or values.index.dtype.kind != "i":
        return values
    return ordered if (ordered := values.sort_index()).index.equals(pd.RangeIndex(rows)) else values
