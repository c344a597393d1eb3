"""R's algebra of terms.

patsy's own parser is not used: it recurses once for each term, and expands a formula before one can count it.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from keyword import iskeyword

from robustlm.errors import FormulaError, LimitError
from robustlm.formula.expressions import COMPARISONS, unknown_name
from robustlm.formula.factors import Factor, as_categorical, column_factor, read_factor
from robustlm.formula.limits import brief, check_columns
from robustlm.formula.tokens import Cursor, Token, split, tokenize

type Term = tuple[Factor, ...]
type Terms = dict[frozenset[str], Term]  # in order of appearance, keyed so that a:b is b:a

_OPERATORS = {"+", "-", "*", "/", ":", "**", "^", "%in%"}
_CROSSINGS = [("*", "/"), ("%in%",), (":",)]  # the operators that make interactions, from the loosest
_LOOSE = {*COMPARISONS, "!", "&", "&&"} - {"in"}  # in R they bind more loosely than +
_MAX_PRODUCTS = 500_000


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Factor
    intercept: bool = True
    terms: tuple[Term, ...] = ()
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[Term, ...] = ()
    not_removed: tuple[str, ...] = ()  # what follows a '-' but matched no term

    @cached_property
    def predictors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return (self.response, *self.predictors, *self.offsets, *(factor for term in self.absorbed for factor in term))

    @cached_property
    def names(self) -> dict[str, str]:
        """The names that are not columns."""
        return {name: spelled for factor in self.factors for name, spelled in factor.names.items()}

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for factor in self.factors for column in factor.columns))

    @cached_property
    def counts_trials(self) -> bool:
        """Whether the response is cbind(successes, failures)."""
        return self.response.is_call_of("cbind")


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term) or "Intercept"


def parse_expression(text: str, columns: tuple[str, ...], unlisted: frozenset[str]) -> Formula:
    """One expression, such as a condition on rows, as a formula with only a response."""
    if not (tokens := tokenize(text)):
        raise FormulaError("The condition is empty. Write it like 'age > 40'.")
    return Formula(text, read_factor(text, tokens, columns))


@lru_cache(maxsize=256)
def parse(text: str, columns: tuple[str, ...], unlisted: frozenset[str] = frozenset()) -> Formula:
    left, right, after_bar = _parts(text)
    known = dict.fromkeys(columns)
    response = read_factor(text, left, known)
    absorbed_reader = TermReader(text, after_bar, known, unlisted)
    absorbed = _absorbed(absorbed_reader) if after_bar else ()
    unlisted = unlisted.union(response.columns, *(factor.columns for term in absorbed for factor in term))
    reader = TermReader(text, right, known, unlisted)
    formula = assemble(text, response, *reader.whole(), absorbed)
    offsets = {each.tree.meaning: each for each in formula.offsets}  # one that is spelled in two ways counts once
    return replace(
        formula, offsets=tuple(offsets.values()), not_removed=(*reader.not_removed, *absorbed_reader.not_removed)
    )


def assemble(text: str, response: Factor, terms: Terms, asked: bool | None, absorbed: tuple[Term, ...]) -> Formula:
    """Separate the offsets from the other terms, and check that those make a model."""
    intercept = asked is not False or bool(absorbed)  # absorbed effects hold a constant
    offsets = tuple(term[0] for term in terms.values() if len(term) == 1 and term[0].is_call_of("offset"))
    proper = tuple(term for term in terms.values() if len(term) > 1 or term[0] not in offsets)
    for term in proper:
        if term == (response,):
            raise FormulaError(f"The response {response.label!r} is also a predictor. Remove it from the right of '~'.")
        if any(factor.is_call_of("offset") for factor in term):
            raise FormulaError(f"In {term_label(term)!r} an offset is part of an interaction. Add it on its own.")
    if not proper and not intercept:
        raise FormulaError(f"The formula {brief(text)} leaves nothing to estimate. Add a term or the intercept.")
    return Formula(text, response, intercept, proper, offsets, absorbed)


def _parts(text: str) -> tuple[list[Token], list[Token], list[Token]]:
    """The response, the terms, and what follows '|'."""
    tokens = tokenize(text)
    left, *rights = split(tokens, "~")
    right, *after = split(rights[0], "|") if rights else [[]]
    named = [before for before, token in pairwise(tokens) if token.text == "~" and before.kind == "name"]
    if len(after) > 1 or (after and len(rights) > 1) or any(t.depth and not iskeyword(t.text) for t in named):
        raise FormulaError(
            f"The formula {brief(text)} asks for instruments, which robustlm does not offer. "
            "It takes one '|', followed by the factors to absorb, as in 'y ~ x | firm + year'."
        )
    if len(rights) != 1 or not all([left, right, *after]):
        raise FormulaError(
            f"The formula {brief(text)} needs a response, one '~', and terms, as in 'y ~ x1 + x2' or 'y ~ 1'."
        )
    if len(split(left, "+")) > 1 or len(split(left, ",")) > 1:
        raise FormulaError(
            f"The formula {brief(text)} has more than one response. Fit them one at a time, "
            "or write I(a + b) for a sum."
        )
    # After the bar, fixest writes an interaction as firm^year.
    return left, right, [t._replace(text=":") if t.text == "^" and not t.depth else t for part in after for t in part]


def _absorbed(reader: TermReader) -> tuple[Term, ...]:
    """Each factor is taken as categorical, whatever its type."""
    terms = reader.whole()[0].values()
    for factor in (factor for term in terms for factor in term):
        if factor.is_call_of("offset") or factor.tree.verb == "[":
            raise FormulaError(
                f"{factor.label!r} cannot be absorbed: only factors follow '|', and varying slopes are not offered. "
                "Put an offset, or a term such as factor(g):x, before the '|'."
            )
    return tuple(tuple(map(as_categorical, term)) for term in terms)


class TermReader(Cursor):
    """Reads the terms on one side of a formula by recursive descent, from the loosest operator to the tightest."""

    def __init__(self, text: str, tokens: list[Token], columns: Collection[str], unlisted: frozenset[str]) -> None:
        super().__init__(text, tokens)
        self.columns, self.unlisted, self.products = columns, unlisted, 0
        self.factors: dict[Factor, Factor] = {}  # the first spelling of each stands
        self.not_removed: list[str] = []

    def unexpected(self) -> FormulaError:
        found = f"{self.peek()!r} is not expected" if self.peek() else "a term is missing at the end"
        return FormulaError(
            f"In the formula {brief(self.text)}, {found}. Join terms with +, and put arithmetic inside I()."
        )

    def whole(self) -> tuple[Terms, bool | None]:
        found = self.sum()
        if self.peek():
            raise self.unexpected()
        return found

    def sum(self) -> tuple[Terms, bool | None]:
        """The terms, and whether the intercept was last asked for, refused, or (None) not mentioned."""
        terms: Terms = {}
        intercept, first = None, self.at
        while self.at == first or self.peek() in ("+", "-"):
            adding = True
            while sign := self.accept("+", "-"):
                adding ^= sign == "-"
            more, asked = self.product()
            intercept = intercept if asked is None else asked == adding
            if adding:
                for key, term in more.items():
                    terms.setdefault(key, term)
            elif more:
                terms = self.without(terms, more)
            check_columns(len(terms), self.since(first) if len(terms) > 1000 else "")
        return terms, intercept

    def without(self, terms: Terms, unwanted: Terms) -> Terms:
        """A term is removed in R's spelling or in Python's, whichever it was added in."""
        for key, term in unwanted.items():
            if key not in terms and term[0].tree.kind == "name":
                raise unknown_name(term[0].label, self.columns)
        meanings = {_meaning(term) for term in unwanted.values()}
        kept = {key: term for key, term in terms.items() if _meaning(term) not in meanings}
        if len(kept) == len(terms):
            self.not_removed += map(term_label, unwanted.values())
        return kept

    def product(self, rank: int = 0) -> tuple[Terms, bool | None]:
        """Terms joined by the operators of this rank in `_CROSSINGS`, or by tighter ones."""
        if rank == len(_CROSSINGS):
            return self.power()
        first = self.at
        terms, intercept = self.product(rank + 1)
        while symbol := self.accept(*_CROSSINGS[rank]):
            right, asked = self.product(rank + 1)
            self.check_operands(first, terms, right, intercept, asked)
            if symbol == "*":
                terms = _union(_union(terms, right), self.cross(terms, right, first))
            elif symbol == "/":
                terms = _union(terms, self.cross(_together(terms), right, first))
            else:
                terms = self.cross(terms, _together(right) if symbol == "%in%" else right, first)
        return terms, intercept

    def power(self) -> tuple[Terms, bool | None]:
        first = self.at
        base, intercept = self.atom()
        if not self.accept("**", "^"):
            return base, intercept
        if not self.peek():
            raise self.unexpected()
        exponent, self.at = self.peek(), self.at + 1
        if len(base) < 2 or not (exponent.isascii() and exponent.isdecimal() and 0 < float(exponent) < 1e9):
            spelled = self.since(first)
            raise FormulaError(
                f"In a formula {brief(spelled)} means interactions among terms, as in (a + b)^2, not a power. "
                f"For a power write I({spelled.replace('**', '^')})."
            )
        terms = newest = base
        for _ in range(min(int(exponent), len(base)) - 1):
            newest = {key: term for key, term in self.cross(base, newest, first).items() if key not in terms}
            terms = terms | newest
            check_columns(len(terms), self.since(first))
        return terms, intercept

    def atom(self) -> tuple[Terms, bool | None]:
        first = self.at
        if self.accept("("):
            found = self.sum()
            if not self.accept(")"):
                raise self.unexpected()
            return found
        while self.peek() and not self.ends_factor(self.tokens[first].depth):
            self.at += 1
        if self.at == first:
            raise self.unexpected()
        tokens, spelled = self.tokens[first : self.at], self.since(first)
        if spelled in ("0", "1"):
            return {}, spelled == "1"
        if any(token.text in ("|", "||") and token.depth == tokens[0].depth for token in tokens):
            raise FormulaError(
                f"{brief(spelled)} asks for random effects, which robustlm does not offer. Absorb fixed ones, as in "
                "'y ~ x | g', or use cluster='g'. For a logical or, write I(a | b)."
            )
        if len(tokens) == 1 and tokens[0].kind == "number":
            raise FormulaError(
                f"The number {spelled} cannot be a term. Put arithmetic inside I(), or a column's name in `backticks`."
            )
        if spelled == ".":
            factors = [column_factor(name) for name in self.columns if name not in self.unlisted]
        else:
            factors = [self.factor(first)]
        return {frozenset([factor.code]): (factor,) for factor in factors}, None

    def factor(self, first: int) -> Factor:
        tokens = self.tokens[first : self.at]
        beside = [self.peek(), self.tokens[first - 1].text if first else ""]
        loose = any(token.text in _LOOSE and token.depth == tokens[0].depth for token in tokens[:-1])
        if loose and (beside[0] in _OPERATORS or (beside[1] in _OPERATORS and tokens[0].text != "!")):
            raise FormulaError(
                f"In R the condition {brief(self.since(first))} would take in the terms beside it, and in patsy it "
                f"would not. Write I({self.since(first)})."
            )
        factor = read_factor(self.text, tokens, self.columns)
        return self.factors.setdefault(factor, factor)

    def ends_factor(self, depth: int) -> bool:
        token = self.tokens[self.at]
        return token.depth < depth or (token.depth == depth and token.text in _OPERATORS)

    def check_operands(self, first: int, left: Terms, right: Terms, *intercepts: bool | None) -> None:
        same = len(left) == 1 and left.keys() == right.keys()
        if same or not (left and right) or any(intercept is not None for intercept in intercepts):
            spelled = self.since(first)
            raise FormulaError(
                f"In a formula {brief(spelled)} is an interaction, and adds nothing. For arithmetic write I({spelled})."
            )

    def cross(self, left: Terms, right: Terms, first: int) -> Terms:
        crossed: Terms = {}
        spelled = self.since(first)
        for left_key, left_term in left.items():
            for right_key, right_term in right.items():
                if (key := left_key | right_key) not in crossed:
                    crossed[key] = (*left_term, *(factor for factor in right_term if factor.code not in left_key))
            self.products += len(right) * (1 + len(left_key) // 8)
            check_columns(len(crossed), spelled)
            if self.products > _MAX_PRODUCTS:
                raise LimitError(
                    f"Expanding {brief(spelled)} takes too many products of terms. Write the terms that you need."
                )
        return crossed


def _meaning(term: Term) -> frozenset[str]:
    return frozenset(factor.tree.meaning for factor in term)


def _together(terms: Terms) -> Terms:
    """The one term that has all their factors."""
    term = tuple(dict.fromkeys(factor for term in terms.values() for factor in term))
    return {frozenset(factor.code for factor in term): term}


def _union(first: Terms, second: Terms) -> Terms:
    """The terms of both. One that both have keeps its first spelling."""
    return first | second | first
