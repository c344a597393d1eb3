"""The rule that makes prediction safe: a term is a function of its own row, and of what was learned.

It is tested by evaluating a few training rows apart from the rest. A lag is the one exception allowed, so the test
runs with every lag set to 0.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from robustlm.data.selection import Selection
from robustlm.data.values import Coded, Value, as_floats, plain
from robustlm.errors import FormulaError, RobustlmError
from robustlm.formula.evaluation import Evaluator
from robustlm.formula.expressions import Node
from robustlm.formula.factors import LAGS, Factor
from robustlm.formula.vocabulary.functions import FUNCTIONS
from robustlm.formula.vocabulary.operators import ROW_BY_ROW
from robustlm.numerics.matrix import Array

SPREAD = 32  # rows in the batch that spans the table


def is_trusted(factor: Factor, variables: Collection[str]) -> bool:
    """Whether it is made only of our own functions and operators, which keep the rule."""
    return factor.column is not None or all(
        node.kind in ("column", "constant", "call")
        or (node.kind == "operator" and node.name in ROW_BY_ROW)
        or (node.kind == "name" and node.name in FUNCTIONS and node.name not in variables)
        for node in factor.tree.walk()
    )


class NeedsOtherRows:
    """True if the factor breaks the rule. A fit in memory need not know, so the test runs when first asked for."""

    def __init__(self, training: Evaluator) -> None:
        factor = training.factor
        self.lagged = factor.lagged
        self.training = (
            replace(training, factor=replace(factor, tree=_unlagged(factor.tree))) if self.lagged else training
        )

    def __bool__(self) -> bool:
        return self._found

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        """Only the answer travels, and not the rows."""
        return bool, (self._found,)

    @cached_property
    def _found(self) -> bool:
        selection = self.training.selection
        try:
            together = self._on(selection)
        except RobustlmError:  # 1 / (x - x.shift()) has no value without its lag
            return not self.lagged
        try:
            batches = _batches(self.training.factor, selection, together)
            return not all(_same(together.take(r), self._on(selection.at(selection.positions[r]))) for r in batches)
        except RobustlmError:
            return True

    def _on(self, selection: Selection) -> Value:
        return replace(self.training, selection=selection, nullable=[]).result()


def _unlagged(node: Node) -> Node:
    if node.verb in LAGS and node.args[0].kind == "attribute":
        method = "rolling" if node.verb == "rolling" else "shift"
        stand_in = Node("python", f"lambda owner: owner.{method}({int(method == 'rolling')})", "")
        return replace(node, args=(stand_in, _unlagged(node.args[0].args[0])), keywords=("",))
    return replace(node, args=tuple(map(_unlagged, node.args)))


def _batches(factor: Factor, selection: Selection, value: Value) -> list[Array]:
    """The sets of rows to evaluate apart: an evenly spaced sample in reverse, and then single rows.

    The single rows are the first, the last, and those with an extreme or missing value. Each is given twice, so that
    arrays keep their dimensions.
    """
    columns = [value.codes] if isinstance(value, Coded) else list(value.columns()[:2])
    singles = [0, selection.length - 1]
    for column in map(selection.copy_of, factor.columns):
        if isinstance(column, pd.Series):
            singles.append(int(column.isna().to_numpy().argmax()))
            columns += [as_floats(column)] if column.dtype.kind in "iufmM" else []
    singles += [int(pick(x)) for x in columns if not np.isnan(x).all() for pick in (np.nanargmin, np.nanargmax)]
    spread = np.linspace(selection.length - 1, 0, min(SPREAD, (selection.length + 1) // 2)).astype(np.intp)
    return [spread, *(np.array([row, row]) for row in dict.fromkeys(singles))]


def _same(together: Value, apart: Value) -> bool:
    if isinstance(together, Coded) or isinstance(apart, Coded):
        return _labels(Coded.of(together)) == _labels(Coded.of(apart))
    a, b = together.columns(), apart.columns()
    return a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-12 * np.nan_to_num(np.abs(a)).max(), equal_nan=True)


def _labels(coded: Coded) -> list[object]:
    return [None if code < 0 else plain(coded.levels[code]) for code in coded.codes]


def cannot_predict(factor: Factor, why: str = "so it has no value for new rows") -> FormulaError:
    return FormulaError(
        f"A row's value of {factor.label!r} depends on the other rows, {why}. Compute it as a column first. "
        "Or write it with summaries, which are learned, as in g.map(x.groupby(g).mean()) or "
        "cut(x, quantile(x), include.lowest=TRUE)."
    )
