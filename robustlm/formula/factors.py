"""One factor of a formula: a column, or an expression in columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import patsy

from robustlm.formula.expressions import Node, read_expression
from robustlm.formula.tokens import NAME, Token
from robustlm.formula.vocabulary.functions import FUNCTIONS

FACTOR_MAKERS = ("C", "factor", "relevel", "balanced")
_FILLS_MISSING = set("fillna isna notna isnull notnull isnan nan_to_num ffill bfill interpolate".split())
_MAY_IGNORE_MISSING = {"ifelse", "&", "|", "%in%"}  # as in R, where NA | TRUE is TRUE
LAGS = {"shift", "diff", "pct_change", "rolling"}
_MAKES_MISSING = {*LAGS, "map", "mask", "replace", "to_numeric", "cut", "nan", "NA"}
_ONLY_R = {"^", "!", "%in%", "%%", "%/%", "&&", "||"}


@dataclass(frozen=True)
class Factor:
    """A factor in patsy's sense, which may be numeric. Two spellings of one expression compare equal."""

    code: str
    label: str = field(compare=False)
    tree: Node = field(compare=False)
    sees_missing: frozenset[str] = field(compare=False)  # columns that may be missing without loss of the row
    makes_missing: bool = field(compare=False, default=False)  # whether its NaN means missing, not undefined

    @staticmethod
    def of(tree: Node, label: str) -> Factor:
        factor = Factor(tree.code, label, tree, frozenset())
        filled = {name for node in tree.walk() if _fills_missing(node) for name in node.columns}
        strict = set() if factor.lagged else _needed(tree, ignoring=False) - filled
        makes_missing = bool(factor.words & _MAKES_MISSING) or ("where" in factor.words and "np" not in factor.words)
        return replace(factor, sees_missing=frozenset(tree.columns) - strict, makes_missing=makes_missing)

    @cached_property
    def column(self) -> str | None:
        """The column, if the factor is nothing more."""
        return self.tree.name if self.tree.kind == "column" else None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.tree.columns

    @cached_property
    def names(self) -> dict[str, str]:
        """The names that are not columns, each with the dotted name that it begins."""
        return {node.name: node.text for node in self.tree.walk() if node.kind == "name"}

    @cached_property
    def words(self) -> frozenset[str]:
        """The names of the functions, variables and attributes in the expression."""
        return frozenset(node.name for node in self.tree.walk() if node.kind in ("name", "attribute"))

    @cached_property
    def lagged(self) -> bool:
        return any(node.kind == "attribute" and node.name in LAGS for node in self.tree.walk())

    @property
    def keeps_groups(self) -> bool:
        """Whether it is one column, at most declared a factor."""
        node = self.tree
        while node.verb in FACTOR_MAKERS and [bool(arg.columns) for arg in node.args[1:]].count(True) == 1:
            node = next(arg for arg in node.args[1:] if arg.columns)
        return node.kind == "column"

    def is_call_of(self, function: str) -> bool:
        return self.tree.kind == "call" and self.tree.args[0].kind == "name" and self.tree.verb == function


def _fills_missing(node: Node) -> bool:
    """Whether a call handles missing values, as fillna does, either itself or through a lambda that it is given."""
    in_python = {word for arg in node.args if arg.kind == "python" for word in re.findall(r"(\w+)\(", arg.name)}
    return not _FILLS_MISSING.isdisjoint({node.verb, *in_python})


def _needed(node: Node, ignoring: bool) -> set[str]:
    """The columns without which the node has no value. The user's own functions are taken to need all of theirs."""
    if node.kind == "column":
        return set() if ignoring else {node.name}
    if node.verb in ("^", "**"):  # x^0 and 1^x are 1
        base, exponent = node.args
        ignoring |= not ((exponent.kind == "constant" and exponent.value) or base.value not in (None, 1))
    ours = node.kind == "operator" or (node.kind == "call" and node.verb in FUNCTIONS)
    ignoring = ours and (ignoring or node.verb in _MAY_IGNORE_MISSING)
    return set().union(*(_needed(arg, ignoring) for arg in node.args))


def column_factor(name: str) -> Factor:
    tree = Node("column", name, name if NAME.fullmatch(name) else f"Q({name!r})")
    return Factor(tree.code, name if NAME.fullmatch(name) else f"`{name}`", tree, frozenset())


def as_categorical(factor: Factor) -> Factor:
    call = Node("call", "", f"C({factor.tree.text})", (Node("name", "C", "C"), factor.tree), ("",))
    return Factor(call.code, factor.label, call, factor.sees_missing)


def read_factor(text: str, tokens: Sequence[Token], columns: Collection[str]) -> Factor:
    spelled = text[tokens[0].start : tokens[-1].end]
    if len(tokens) == 1 and tokens[0].kind == "name" and spelled in columns:
        return replace(column_factor(spelled), label=spelled)
    tree = read_expression(text, tokens, columns)
    only_r = any(t.kind == "name" and re.search(r"\.(\d|\.|$)", t.text) for t in tokens)
    return Factor.of(tree, spelled if only_r else label_of(spelled, tokens))


def label_of(spelled: str, tokens: Sequence[Token]) -> str:
    """patsy's name for a term that patsy can read, and otherwise the user's own spelling."""
    if any(token.kind == "quoted" or token.text in _ONLY_R or token.text[-1] == "L" for token in tokens):
        return " ".join(spelled.splitlines())
    try:
        return patsy.EvalFactor(spelled).name()
    except Exception:  # patsy's tokenizer fails in many ways on names that only R allows
        return spelled
