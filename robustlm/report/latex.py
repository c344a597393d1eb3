"""A table as LaTeX that needs only booktabs, with a source that is laid out to be edited."""

import re
import unicodedata
from collections.abc import Sequence

from robustlm.report.cells import Cell, Number, on_point, one_line
from robustlm.report.contents import Contents

_TEXT = {
    **{special: "\\" + special for special in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"},
    # These are not in LaTeX's default font encoding.
    **{letter: rf"{{\fontencoding{{T1}}\selectfont {letter}}}" for letter in "«»‹›„‚ÐðÞþĄąĐđĘęĮįŊŋŲųǪǫ˛"},
}
_COMMANDS = """
    αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho ςvarsigma σsigma
    τtau υupsilon φvarphi χchi ψpsi ωomega ϵepsilon ϑvartheta ϕphi ϱvarrho ϖvarpi
    ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ∆Delta
    √surd ∞infty ≤leq ≥geq ≠neq ≈approx ≡equiv ∼sim ∝propto ≪ll ≫gg ∓mp ⋅cdot ∙bullet ∘circ ∗ast
    ∑sum ∏prod ∫int ∂partial ∇nabla ℓell ∈in ∉notin ∩cap ∪cup ⊂subset ⊆subseteq ∅emptyset ∧wedge ∨vee ∀forall ∃exists
    ⊥perp ⊗otimes ⊕oplus →to ←leftarrow ↔leftrightarrow ⇒Rightarrow ⇔Leftrightarrow
"""
_MATH = {
    **{entry[0]: "\\" + entry[1:] for entry in _COMMANDS.split()},
    **{greek: rf"\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)},
    **{"ο": "o", "−": "-", "′": "{}'", "″": "{}''"},
}
_ROMAN = re.compile(r"(?![ĦħĸĿŀŉŦŧſ])[ -žȘ-ț–—‘’“”…€‰†•]")
# How many characters each size fits on the line of an article.
_SIZES = {
    r"\small": 72,
    r"\footnotesize\setlength{\tabcolsep}{4pt}": 84,
    r"\scriptsize\setlength{\tabcolsep}{3pt}": 100,
}
_SCRIPTS = {"<super>": "^", "<sub>": "_"}

# Any other character is printed if the engine or the preamble knows it, and otherwise shown by its number.
_FALLBACK = (
    r"\providecommand{\unicodechar}[2]{\ifdefined\Umathcode #1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname #1\else[U+#2]\fi\fi}"
)


def _character(character: str) -> str:
    if character in _TEXT:
        return _TEXT[character]
    if character in _MATH:
        return f"${_MATH[character]}$"
    if _ROMAN.fullmatch(character):
        return character
    form, plain = unicodedata.decomposition(character).partition(" ")[0], unicodedata.normalize("NFKC", character)
    if form in _SCRIPTS and (plain.isascii() or plain in _MATH):
        return f"${{}}{_SCRIPTS[form]}{{{_MATH.get(plain, plain)}}}$"
    return rf"\unicodechar{{{character}}}{{{ord(character):04X}}}"


def _text(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    escaped = re.sub(r"(?<=-)(?=-)", "{}", escaped)  # or it would be a dash
    escaped = escaped.replace(r" \textasciitilde{} ", r" $\sim$ ")
    # The line break before a cell would take a leading [ or * as its own argument.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def _number(number: str) -> str:
    if re.fullmatch(r"[\d.]+|NA", number):
        return number
    number = re.sub(r"(?<=\d)e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", number.replace("%", r"\%"))
    number = number.replace(", ", r",\ ").replace("inf", r"\infty").replace("NA", r"\mathrm{NA}")
    return "$" + re.sub(r"\*+", r"{}^{\g<0>}" if "^" in number else r"^{\g<0>}", number).replace("<", "{<}") + "$"


def _cell(cell: Cell) -> str:
    return _number(str(cell)) if isinstance(cell, Number) else _text(cell)


def latex(table: Contents) -> str:
    grid: list[Sequence[Cell]] = [table.header, *table.body, *table.foot]
    rows = [list(map(_cell, row)) for row in grid]
    widths = [min(max(map(len, column)), 32) for column in zip(*rows, strict=True)]
    header, *lines = (" & ".join(map(str.ljust, row, widths, strict=True)) + r" \\" for row in rows)
    body, foot = lines[: len(table.body)], lines[len(table.body) :]
    alignment = "".join("r" if decimal else "c" for decimal in on_point(grid)[1:])
    width = sum(max(len(str(cell)) for cell in column) + 2 for column in zip(*grid, strict=True))
    size = next((size for size, room in _SIZES.items() if width <= room), list(_SIZES)[-1])
    spills = width > _SIZES[size]  # and is then centred over both margins
    content = [
        rf"\caption{{{_text(table.title)}}}",
        *([r"\makebox[\linewidth]{%"] if spills else []),
        rf"\begin{{tabular}}{{l{alignment}}}",
        *(r"\toprule", header, r"\midrule", *body),
        *([r"\midrule", *foot] if foot else []),
        r"\bottomrule",
        r"\end{tabular}" + ("}" if spills else ""),
        *_below([*(f"{label}: {value}" for label, value in table.facts), *table.notes]),
    ]
    fallback = [_FALLBACK] if any(r"\unicodechar{" in line for line in content) else []
    return "\n".join([r"\begin{table}[htbp]", r"\centering" + size, *fallback, *content, r"\end{table}"])


def _below(paragraphs: Sequence[str]) -> list[str]:
    opening = r"\par\smallskip\begin{minipage}{0.9\linewidth}\footnotesize\raggedright"
    return [opening, "\\par\n".join(map(_text, paragraphs)), r"\end{minipage}"] if paragraphs else []
