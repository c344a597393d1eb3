"""R's update(): a new formula in which '.' stands for what the old one had in that place."""

from robustlm.errors import FormulaError, listing
from robustlm.formula.limits import brief
from robustlm.formula.terms import Formula, parse, term_label
from robustlm.formula.tokens import Token, split, tokenize


def update_formula(old: Formula, change: object, columns: tuple[str, ...]) -> str:
    """The text of the changed formula, written out term by term. `columns` are those of the data."""
    tokens = tokenize(change) if isinstance(change, str) else []
    sides = split(tokens, "~")
    if not isinstance(change, str) or len(sides) != 2 or not sides[1]:
        raise FormulaError(f"Cannot read the change {change!r}. Write it like '. ~ . + z' or '~ . - x'.")
    terms, *absorbed = split(sides[1], "|")
    after = [_filled(change, part, f"({_absorbed(old) or 0})") for part in absorbed]
    # As in fixest, the absorbed effects stay unless the change has a '|' of its own.
    if old.absorbed and not absorbed:
        after = [_absorbed(old)]
    # The old response is bracketed where an operator could split it.
    lone = old.response.column or all(token.kind != "symbol" or token.text in "()." for token in sides[0])
    response = _filled(change, sides[0], old.response.label if lone else f"({old.response.label})")
    before = _filled(change, terms, f"({_terms(old)})")
    # A leading 0 carries the lack of an intercept, which could not be crossed with other terms.
    if not old.intercept and any(_is_dot(terms, i) for i in range(len(terms))):
        before = f"0 + {before}"
    right = " | ".join([before, *after])
    new = parse(f"{response or old.response.label} ~ {right}", tuple(dict.fromkeys((*columns, *old.columns))))
    if new.not_removed:
        raise FormulaError(
            f"The change {change!r} cannot remove {listing(new.not_removed)}, which is not among those terms of "
            f"{brief(old.text)}. Spell the term as it is there; to remove an absorbed effect, write '. ~ . | . - g'."
        )
    text = f"{new.response.label} ~ {_terms(new)}" + ("" if new.intercept else " - 1")
    return f"{text} | {_absorbed(new)}" if new.absorbed else text


def _terms(formula: Formula) -> str:
    return " + ".join([*map(term_label, formula.terms), *(offset.label for offset in formula.offsets)]) or "1"


def _absorbed(formula: Formula) -> str:
    return " + ".join(map(term_label, formula.absorbed))


def _is_dot(tokens: list[Token], i: int) -> bool:
    """A '.' of its own, and not that of (a + b).abs()."""
    return tokens[i].text == "." and (i + 1 == len(tokens) or tokens[i + 1].kind != "name")


def _filled(text: str, tokens: list[Token], meaning: str) -> str:
    if not tokens:
        return ""
    dots = [token for i, token in enumerate(tokens) if _is_dot(tokens, i)]
    starts, ends = [tokens[0].start, *(dot.end for dot in dots)], [*(dot.start for dot in dots), tokens[-1].end]
    return meaning.join(text[start:end] for start, end in zip(starts, ends, strict=True))
