"""Splitting a formula into tokens. Text inside quotes or backticks is one token and is never rewritten."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from robustlm.errors import FormulaError, LimitError
from robustlm.formula.limits import MAX_CHARACTERS, MAX_DEPTH, brief

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_WORD = rf"(?:[0-9]|{_LETTER})"
NAME = re.compile(rf"{_LETTER}{_WORD}*(?:\.{_WORD}+)*")
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<string>[rRbBuUfF]{{0,2}}(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'))
    |(?P<quoted>`[^`]*`)
    |(?P<number>(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>{_LETTER}(?:{_WORD}|\.)*)
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|&&|\|\||<<|>>|[-+*/:^~()\[\]{{}},.<>=!&|%@])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
CLOSING = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    depth: int  # brackets that enclose it; a bracket does not enclose itself


class Cursor:
    """A position in some of a formula's tokens, which a parser moves forward as it reads them."""

    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self.text, self.tokens, self.at = text, tokens, 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead].text if self.at + ahead < len(self.tokens) else ""

    def accept(self, *symbols: str) -> str:
        """Move past the next token if it is one of `symbols`, and return it. Otherwise return the empty string."""
        if (symbol := self.peek()) not in symbols:
            return ""
        self.at += 1
        return symbol

    def since(self, first: int) -> str:
        return self.text[self.tokens[first].start : self.tokens[self.at - 1].end]


def tokenize(formula: str) -> list[Token]:
    if len(formula) > MAX_CHARACTERS:
        raise LimitError(
            f"The formula {brief(formula)} is longer than {MAX_CHARACTERS:,} characters. Use '.' for many columns."
        )
    tokens: list[Token] = []
    awaited: list[str] = []
    for match in _TOKEN.finditer(formula):
        kind, text = match.lastgroup or "", match.group()
        if kind == "stray":
            problem = "opens a quote that is never closed" if text in "\"'`" else "is not allowed outside quotes"
            raise FormulaError(
                f"In the formula {brief(formula)}, {text!r} {problem}. Write an odd column name in `backticks`."
            )
        if text in CLOSING.values() and (not awaited or awaited.pop() != text):
            raise FormulaError(f"In the formula {brief(formula)}, {text!r} closes no bracket. Check the brackets.")
        if kind != "space":
            tokens.append(Token(kind, text, match.start(), match.end(), len(awaited)))
        if text in CLOSING:
            awaited.append(CLOSING[text])
        if len(awaited) > MAX_DEPTH:
            raise LimitError(f"The formula {brief(formula)} nests brackets more than {MAX_DEPTH} deep. Simplify it.")
    if awaited:
        raise FormulaError(f"The formula {brief(formula)} lacks a closing {awaited[-1]!r}. Check the brackets.")
    return tokens


def split(tokens: list[Token], symbol: str) -> list[list[Token]]:
    """The parts between the occurrences of a symbol outside all brackets."""
    cuts = [i for i, token in enumerate(tokens) if token.text == symbol and not token.depth]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]
