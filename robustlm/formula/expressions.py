"""An expression inside a term, parsed with R's precedence.

Python's parser cannot do it: R binds `%%` tighter than `*`, and `&` looser than `>`. Python's own operators keep their
places among R's, and a lambda, a comprehension or a conditional is handed to Python whole.
"""

import ast
import keyword
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from robustlm.errors import FormulaError, LimitError, listing, suggestion
from robustlm.formula.limits import MAX_NESTING, MAX_TOKENS, brief
from robustlm.formula.tokens import CLOSING, Cursor, Token

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
_LOOSEST_FIRST = [
    ("|",), ("&",), ("!",), COMPARISONS, ("+", "-"), ("*", "/", "//", "%", "@"), ("%%", "%/%", "%in%"), (":",), ("~",),
    ("^", "**"),
]  # fmt: skip
_BINDING = {symbol: rank for rank, symbols in enumerate(_LOOSEST_FIRST, 1) for symbol in symbols}
_PREFIXES = {"!": _BINDING["!"], "-": _BINDING["~"], "+": _BINDING["~"], "~": _BINDING["~"]}
_SYMBOLS = {"&&": "&", "and": "&", "||": "|", "or": "|", "not": "!"}
_CONSTANTS = {"True": True, "False": False, "None": None}
_SYNONYMS = {"**": "^", "factor": "C", "ceiling": "ceil", "asinh": "arcsinh", "atan": "arctan"}
_R_NAMES = {
    "as.factor": "factor",
    "is.na": "isna",
    **{name: name.replace(".", "_") for name in ("as.numeric", "as.integer", "as.character")},
}


@dataclass(frozen=True, eq=False)
class Node:
    """A part of a parsed expression. The first of a call's `args` is its function, and an attribute's is its owner."""

    kind: Literal["constant", "column", "name", "operator", "attribute", "call", "python"]
    name: str  # for a constant its repr, and for Python its source
    text: str  # as the user wrote it
    args: tuple[Node, ...] = ()
    keywords: tuple[str, ...] = ()  # of a call, for each argument after the function: "", "*", "**" or a name
    value: object = None  # of a constant

    @cached_property
    def code(self) -> str:
        """A text that identifies the expression, and is the same however it was spaced or quoted."""
        name = "^" if (self.kind, self.name) == ("operator", "**") else self.name
        return f"{self.kind} {name!r}{self.keywords}({','.join(arg.code for arg in self.args)})"

    @cached_property
    def meaning(self) -> str:
        """Like `code`, but also the same for R's and Python's names of a function: factor and C, log and np.log."""
        if self.kind == "name" or (self.kind == "attribute" and self.args[0].name in ("np", "numpy")):
            return _SYNONYMS.get(self.name, self.name)
        name = _SYNONYMS.get(self.name, self.name) if self.kind == "operator" else self.name
        return f"{self.kind} {name!r}{self.keywords}({','.join(arg.meaning for arg in self.args)})"

    @cached_property
    def columns(self) -> tuple[str, ...]:
        below = dict.fromkeys(column for arg in self.args for column in arg.columns)
        return (self.name,) if self.kind == "column" else tuple(below)

    @cached_property
    def depth(self) -> int:
        return 1 + max((arg.depth for arg in self.args), default=0)

    @property
    def verb(self) -> str:
        """The operator, or the last name of what is called: `log` in np.log(x)."""
        head = self.args[0] if self.kind == "call" else self
        return head.name if self.kind == "operator" or head is not self else ""

    def walk(self) -> Iterator[Node]:
        yield self
        for arg in self.args:
            yield from arg.walk()


def unknown_name(name: str, columns: Iterable[str]) -> FormulaError:
    columns = list(columns)
    unsplit = any(name in re.split(r"[;\t|,]", column) for column in columns)
    return FormulaError(
        f"{name!r} in the formula is not a column, nor a function or variable of yours.{suggestion(name, columns)} "
        f"The columns are {listing(columns, 30)}." + (" Was the file read with the right sep=?" if unsplit else "")
    )


def read_expression(text: str, tokens: Sequence[Token], columns: Collection[str]) -> Node:
    """Parse one expression. `tokens` are the consecutive tokens of the formula `text` that spell it."""
    spelled = text[tokens[0].start : tokens[-1].end]
    if len(tokens) > MAX_TOKENS:
        raise LimitError(f"The term {brief(spelled)} is too long. Compute it as a column first.")
    parser = _Parser(text, tokens, columns)
    try:
        with warnings.catch_warnings(action="ignore"):  # odd escapes in a string are the user's business
            tree = parser.item()
        parser.expect("")
    except RecursionError:
        raise LimitError(f"The term {brief(spelled)} is nested too deeply. Compute it as a column first.") from None
    except (SyntaxError, ValueError) as error:
        if isinstance(error, FormulaError):
            raise
        remedy = f"Write it in backticks: `{spelled}`." if spelled in columns else "Check its operators and commas."
        raise FormulaError(f"Cannot read the term {brief(spelled)}. {remedy}") from None
    return tree


def leading_column(name: str, after: str, columns: Collection[str]) -> str | None:
    """The longest column that a dotted name starts with. What is called, or names an argument, is no column."""
    if after == "=" or (keyword.iskeyword(name) and after not in ("", ")", ",", "]", *_BINDING)):
        return None
    parts = name.split(".")
    for length in range(len(parts) - (after == "("), 0, -1):
        column = ".".join(parts[:length])
        if column in columns and not (column in ("np", "pd", "as", "is") and length < len(parts)):
            return column
    return None


class _Parser(Cursor):
    """Parses one expression by precedence climbing: an operand takes in all the operators that bind more tightly."""

    def __init__(self, text: str, tokens: Sequence[Token], columns: Collection[str]) -> None:
        super().__init__(text, tokens)
        self.columns = columns

    def expect(self, symbol: str) -> None:
        if self.peek() != symbol:
            raise SyntaxError
        self.at += 1

    def next(self) -> Token:
        if not self.peek():
            raise SyntaxError
        self.at += 1
        return self.tokens[self.at - 1]

    def operator(self, symbol: str, first: int, *args: Node) -> Node:
        node = Node("operator", symbol, self.since(first), args)
        if node.depth > MAX_NESTING:
            raise RecursionError
        return node

    def at_column(self) -> str | None:
        return leading_column(self.peek(), self.peek(1), self.columns)

    def item(self, colon_ends: bool = False) -> Node:
        """Read one argument of a call, or one element of a list."""
        first = self.at
        if self.peek() == "lambda" and not self.at_column():
            return self.python(first)
        node = self.expression(0, colon_ends)
        return self.python(first) if self.peek() in ("for", "if") else node

    def expression(self, floor: int, colon_ends: bool) -> Node:
        """Read an expression up to the first operator whose rank in `_BINDING` is `floor` or lower."""
        first, prefix, compared = self.at, _SYMBOLS.get(self.peek(), self.peek()), False
        if prefix in _PREFIXES and not self.at_column():
            self.at += 1
            left = self.operator(prefix, first, self.expression(_PREFIXES[prefix], colon_ends))
        else:
            left = self.postfix()
        while True:
            symbol = "not in" if (self.peek(), self.peek(1)) == ("not", "in") else self.peek()
            symbol = _SYMBOLS.get(symbol, symbol)
            if _BINDING.get(symbol, 0) <= floor or symbol in ("!", "~") or (symbol == ":" and colon_ends):
                return left
            if compared and symbol in COMPARISONS:
                raise FormulaError(f"{brief(self.since(first))} is compared again. Write a < x & x < b for a range.")
            self.at += len(symbol.split())
            right = self.expression(_BINDING[symbol] - (symbol in ("^", "**")), colon_ends)  # powers group rightwards
            left, compared = self.operator(symbol, first, left, right), symbol in COMPARISONS

    def postfix(self) -> Node:
        first, node = self.at, self.atom()
        while symbol := self.accept("(", "[", "."):
            if symbol == ".":
                node = self.attributes(node, self.next().text.split("."), first)
            elif symbol == "(":
                node = self.call(node, first)
            elif node.verb in ("c", "quantile") and node.args[0].kind == "name":
                raise FormulaError(f"R counts the elements of {brief(node.text)} from 1, and Python from 0. Pass one.")
            else:
                node = self.operator("[", first, node, self.elements("(", "]", self.at - 1))
        return node

    def attributes(self, node: Node, names: Sequence[str], first: int) -> Node:
        text = self.since(first)
        for i, name in enumerate(names):
            if not name.isidentifier():
                raise unknown_name(text, self.columns)
            node = Node("attribute", name, text.rsplit(".", len(names) - 1 - i)[0], (node,))
        return node

    def atom(self) -> Node:
        first, column, (kind, text, *_) = self.at, self.at_column(), self.next()
        if text in CLOSING:
            return self.elements(text, CLOSING[text], first)
        if kind == "quoted":
            return self.column(text[1:-1], text)
        if text == "Q" and (self.peek(), self.peek(2)) == ("(", ")"):
            self.at += 3
            return self.column(str(ast.literal_eval(self.peek(-2))), self.since(first))
        if kind in ("number", "string") or (text in _CONSTANTS and not column):
            value = ast.literal_eval(text.removesuffix("L"))
            return Node("constant", repr(value), text, value=value)
        if kind != "name":
            raise SyntaxError
        if column:
            return self.attributes(self.column(column, column), text[len(column) :].split(".")[1:], first)
        name, *rest = _R_NAMES.get(text, text).split(".")
        if keyword.iskeyword(name):
            raise unknown_name(text, self.columns)
        return self.attributes(Node("name", name, text), rest, first)

    def column(self, name: str, text: str) -> Node:
        if name not in self.columns:
            raise unknown_name(name, self.columns)
        return Node("column", name, text)

    def call(self, function: Node, first: int) -> Node:
        args, keywords = [function], []
        while not self.accept(")"):
            keywords.append(self.accept("*", "**"))
            if self.peek(1) == "=":
                keywords[-1] = self.next().text.replace("Boundary.", "boundary.").replace(".", "_")
                self.at += 1
            args.append(self.item())
            if self.peek() != ")":
                self.expect(",")
        if len(named := [word for word in keywords if word.strip("*")]) > len(set(named)):
            raise SyntaxError
        return Node("call", "", self.since(first), tuple(args), tuple(keywords))

    def elements(self, opening: str, closing: str, first: int) -> Node:
        """A tuple, list, set or dict; or a subscript, which opens as a tuple does. In the last two, ':' is Python's."""
        items, commas, keyed = [], 0, opening == "{" or CLOSING[opening] != closing
        while not self.accept(closing):
            items.append(self.slice(closing) if keyed else self.item())
            inside = self.tokens[first].depth + 1
            if len(items) == 1 and ("for", inside) in ((t.text, t.depth) for t in self.tokens[first : self.at]):
                return self.python(first, bracketed=True)
            if self.peek() != closing:
                self.expect(",")
                commas += 1
        if opening == "(" and len(items) == 1 and not commas:
            return items[0]
        return self.operator(opening + CLOSING[opening], first, *items)

    def slice(self, closing: str) -> Node:
        first, parts = self.at, list[Node]()
        while not parts or self.accept(":"):
            absent = self.peek() in (":", ",", closing)
            parts.append(Node("constant", "None", "") if absent else self.item(colon_ends=True))
        return parts[0] if len(parts) == 1 else self.operator("slice", first, *parts)

    def python(self, first: int, bracketed: bool = False) -> Node:
        """Python source, whose free names become arguments: `_0`, `_1`, ... for columns."""
        self.at, depth, pieces = first, self.tokens[first].depth, [""]
        args: list[Node] = []
        in_head = looping = False  # commas between `lambda` and ':', or after `for`, do not end it
        while self.peek() and self.tokens[self.at].depth >= depth:
            token, column = self.tokens[self.at], self.at_column()
            if token.depth == depth:
                if token.text == "," and not (in_head or looping):
                    break
                in_head, looping = (
                    (in_head or token.text == "lambda") and token.text != ":",
                    looping or token.text == "for",
                )
            if pieces[-1] != "." and (token.kind == "quoted" or column or (token.text, self.peek(1)) == ("Q", "(")):
                found = self.atom()
                leaf = list(found.walk())[-1]
                if all(arg.name != leaf.name for arg in args):
                    args.append(leaf)
                pieces.append(f"_{[arg.name for arg in args].index(leaf.name)}{found.text[len(leaf.text) :]}")
            else:
                pieces.append("**" if self.next().text == "^" else _R_NAMES.get(token.text, token.text))
            if bracketed and token.depth == depth and token.text in CLOSING.values():
                break
        tree = ast.parse(f"({' '.join(pieces)})", mode="eval")
        compile(tree, "<formula>", "eval")
        parts = list(ast.walk(tree))
        local = {part.arg for part in parts if isinstance(part, ast.arg)} | {f"_{i}" for i in range(len(args))}
        local |= {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        free = sorted({part.id for part in parts if isinstance(part, ast.Name)} - local)
        return Node(
            "python", ast.unparse(tree), self.since(first), (*args, *(Node("name", name, name) for name in free))
        )
