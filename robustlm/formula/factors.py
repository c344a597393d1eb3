"""One factor of a formula, from R's or patsy's spelling to a Python expression."""

from __future__ import annotations

import ast
import keyword
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from patsy.tokens import normalize_token_spacing

from robustlm.errors import FormulaError, LimitError, listing, suggestion
from robustlm.formula.limits import brief
from robustlm.formula.tokens import NAME, Token

SLOT = "_column_"  # columns become numbered names, so that no spelling or keyword can clash
MAX_TOKENS = 5000
_R_SYMBOLS = {"^": "**", "!": "not", "%in%": "in", "%%": "%", "%/%": "//"}
_R_LOGIC = {"&": "and", "&&": "and", "|": "or", "||": "or"}  # R binds these looser than comparisons
_R_NAMES = {
    "as.factor": "factor",
    "as.numeric": "as_numeric",
    "as.integer": "as_integer",
    "is.na": "isna",
    "Boundary.knots": "boundary_knots",
}
_SEES_MISSING = {"fillna", "isna", "notna", "isnull", "notnull", "isnan", "nan_to_num"}
_MAKES_MISSING = {"shift", "diff", "pct_change", "rolling", "map", "mask", "replace", "to_numeric", "nan", "NA"}


@dataclass(frozen=True)
class Factor:
    """A column, or an expression in columns. Two spellings of one expression are equal."""

    code: str
    label: str = field(compare=False)
    slots: dict[str, str] = field(compare=False)  # name in `code` -> column
    names: dict[str, str] = field(compare=False, default_factory=dict)  # other free names -> their full spelling
    sees_missing: frozenset[str] = field(compare=False, default=frozenset())  # columns whose gaps it handles itself
    makes_missing: bool = field(compare=False, default=False)  # NaN from it is a gap, not a domain error

    @property
    def column(self) -> str | None:
        """The column, if the factor is nothing more."""
        return self.slots.get(self.code)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.slots.values())

    def is_call_of(self, function: str) -> bool:
        if not self.code.startswith(f"{function}("):
            return False
        return isinstance(root := self.tree().body, ast.Call) and isinstance(root.func, ast.Name)

    def tree(self) -> ast.Expression:
        return ast.parse(self.code, mode="eval")


def unknown_name(name: str, columns: Iterable[str]) -> FormulaError:
    columns = list(columns)
    return FormulaError(
        f"{name!r} in the formula is not a column, nor a function or variable of yours.{suggestion(name, columns)} "
        f"The columns are {listing(columns, 30)}."
    )


def column_factor(name: str, columns: Mapping[str, int], label: str | None = None) -> Factor:
    slot = f"{SLOT}{columns[name]}"
    return Factor(slot, label or (name if NAME.fullmatch(name) else f"`{name}`"), {slot: name})


def read_factor(formula: str, tokens: Sequence[Token], columns: Mapping[str, int]) -> Factor:
    spelled = formula[tokens[0].start : tokens[-1].end]
    if len(tokens) == 1 and tokens[0].kind == "name" and spelled in columns:
        return column_factor(spelled, columns)
    if len(tokens) > MAX_TOKENS:
        raise LimitError(f"The term {brief(spelled)} is too long. Compute it as a column first.")
    slots: dict[str, str] = {}
    tree = _parse(" ".join(_translate(tokens, columns, slots)), spelled, columns)
    nodes = list(ast.walk(tree))
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    spellings = {token.text.partition(".")[0]: token.text for token in tokens if token.kind == "name"}
    free = {node.id for node in nodes if isinstance(node, ast.Name)} - local - set(slots)
    words = {
        word for token in tokens if token.kind == "name" and token.text not in columns for word in token.text.split(".")
    }
    return Factor(
        ast.unparse(tree),
        _label(spelled, tokens),
        slots,
        {name: spellings.get(name, name) for name in sorted(free)},
        frozenset(slots[slot] for slot in _handling_missing(nodes) if slot in slots),
        bool(words & _MAKES_MISSING) or ("where" in words and "np" not in words),
    )


def _label(spelled: str, tokens: Sequence[Token]) -> str:
    """patsy's name for a term that patsy can read, and otherwise the user's own spelling."""
    if any(
        token.kind == "quoted" or token.text in (*_R_SYMBOLS, "&&", "||") or token.text[-1] == "L" for token in tokens
    ):
        return " ".join(spelled.splitlines())
    try:
        return normalize_token_spacing(spelled)
    except Exception:  # patsy's tokenizer fails in many ways on names that only R allows
        return spelled


def _translate(tokens: Sequence[Token], columns: Mapping[str, int], slots: dict[str, str]) -> list[str]:
    def slot(name: str) -> str:
        if name not in columns:
            raise unknown_name(name, columns)
        slots[f"{SLOT}{columns[name]}"] = name
        return f"{SLOT}{columns[name]}"

    texts = ["", *(token.text for token in tokens), "", "", ""]
    symbols = _R_SYMBOLS if {"lambda", "for"} & set(texts) - set(columns) else _R_SYMBOLS | _R_LOGIC
    pieces, resume = [], 0
    for i, (kind, text, *_) in enumerate(tokens):
        before, after = texts[i], texts[i + 2]
        if i < resume:
            continue
        if text == "Q" and before != "." and after == "(" and texts[i + 4] == ")" and tokens[i + 2].kind == "string":
            text, resume = (
                slot(str(ast.literal_eval(_parse(texts[i + 3], texts[i + 3], columns, constant=True)))),
                i + 4,
            )
        elif kind == "quoted":
            text = slot(text[1:-1])
        elif kind == "name" and before != ".":
            column = _leading_column(text, after, columns)
            text = slot(column) + text[len(column) :] if column else _R_NAMES.get(text, text)
        elif kind == "number":
            text = text.removesuffix("L")
        pieces.append(symbols.get(text, text))
    return pieces


def _leading_column(text: str, after: str, columns: Mapping[str, int]) -> str | None:
    """The longest column that a dotted name starts with. What is called, or names an argument, is no column."""
    if after == "=" or (
        keyword.iskeyword(text) and after not in ("", ")", ",", "+", "-", "*", "/", "^", "**", ">", "<", "==")
    ):
        return None
    parts = text.split(".")
    for length in range(len(parts) - (after == "("), 0, -1):
        column = ".".join(parts[:length])
        if column in columns and not (column in ("np", "pd", "as", "is") and length < len(parts)):
            return column
    return None


def _parse(code: str, spelled: str, columns: Mapping[str, int], constant: bool = False) -> ast.Expression:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd escapes in a string are the user's business
            tree = ast.parse(code, mode="eval")
            compile(tree, "<formula>", "eval")
        if _depth(tree) > 150:
            raise RecursionError
        if constant and not isinstance(tree.body, ast.Constant):
            raise SyntaxError("Q() needs a plain name in quotes")
    except (RecursionError, MemoryError):
        raise LimitError(f"The term {brief(spelled)} is nested too deeply. Compute it as a column first.") from None
    except (SyntaxError, ValueError):
        remedy = f"Write it in backticks: `{spelled}`." if spelled in columns else "Check its operators and commas."
        raise FormulaError(f"Cannot read the term {brief(spelled)}. {remedy}") from None
    return tree


def _depth(node: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(node)), default=0)


def _handling_missing(nodes: list[ast.AST]) -> set[str]:
    """Names that appear only as in x.fillna(0) or isna(x)."""
    handled: list[ast.AST] = []
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _SEES_MISSING:
            handled += [getattr(node.func, "value", node), *node.args[:1]]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    return {node.id for node in names if node in handled} - {node.id for node in names if node not in handled}
