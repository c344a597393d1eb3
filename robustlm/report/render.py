"""A table as text, HTML, LaTeX, Markdown or CSV. Strings in it may be the user's, so each format escapes them."""

from __future__ import annotations

import csv as csv_module
import io
import re
import textwrap
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from robustlm.report.cells import Cell, Number

WIDTH = 80

Row = Sequence[Cell]


def _lined_up(
    table: Any, text: Callable[[str], str], number: Callable[[Number, int], str]
) -> tuple[list[list[str]], list[list[str]]]:
    """The body and foot as strings. `number` gets the characters to add on its right so that points line up."""
    rows = [*table.body, *table.foot]
    tails = [
        max((len(cell.tail) for cell in column if isinstance(cell, Number)), default=0)
        for column in zip(*rows, strict=True)
    ]
    lines = [
        [
            number(cell, tail - len(cell.tail)) if isinstance(cell, Number) else text(cell)
            for cell, tail in zip(row, tails, strict=True)
        ]
        for row in rows
    ]
    return lines[: len(table.body)], lines[len(table.body) :]


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", text)


def _justified(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]


def text(table: Any) -> str:
    body, foot = _lined_up(table, _one_line, lambda cell, pad: f"{cell}{' ' * pad}")
    header, *rows = ("  ".join(row) for row in _justified([list(map(_one_line, table.header)), *body, *foot]))
    width = max(len(header), WIDTH if table.facts or table.notes else 0)
    indent = max((len(label) for label, _ in table.facts), default=0) + 2

    def wrapped(paragraph: str, first: str = "") -> list[str]:
        return textwrap.wrap(
            _one_line(paragraph),
            width,
            initial_indent=first,
            subsequent_indent=" " * len(first),
            break_on_hyphens=False,
        )

    lines = [*wrapped(table.title), "=" * width]
    lines += [line for label, value in table.facts for line in wrapped(value, f"{label}:".ljust(indent))]
    lines += ["-" * width] * bool(table.facts) + [header, "-" * width, *rows[: len(body)]]
    lines += ["-" * width] * bool(foot) + rows[len(body) :] + ["=" * width]
    lines += [line for note in table.notes for line in wrapped(note)]
    return "\n".join(line.rstrip() for line in lines)


def html(table: Any) -> str:
    def line(cells: Sequence[str], tag: str = "td", rule: str = "") -> str:
        style = f"padding:1px 0.7em;white-space:pre;border:0;background:none;{rule}"
        first = f'<th style="{style}text-align:left;font-weight:normal">{cells[0]}</th>'
        return (
            "<tr>"
            + first
            + "".join(f'<{tag} style="{style}text-align:right">{cell}</{tag}>' for cell in cells[1:])
            + "</tr>"
        )

    def section(tag: str, rows: Sequence[Sequence[str]]) -> str:
        lines = (line(row, rule="" if i else "border-top:1px solid;") for i, row in enumerate(rows))
        return f"<{tag}>\n" + "\n".join(lines) + f"\n</{tag}>\n" if rows else ""

    def number(cell: Number, pad: int) -> str:
        return f'<span style="font-family:monospace,monospace;padding-right:{pad}ch">{escape(str(cell))}</span>'

    body, foot = _lined_up(table, escape, number)
    facts = "".join(f"<strong>{escape(label)}:</strong> {escape(value)}<br>\n" for label, value in table.facts)
    notes = "".join(
        f'<p style="margin:0.3em 0;font-size:90%;max-width:55em">{escape(note)}</p>\n' for note in table.notes
    )
    # The classes keep a notebook from typesetting dollar signs in the user's names.
    return (
        '<div class="robustlm tex2jax_ignore mathjax_ignore" style="overflow-x:auto">\n'
        f'<p style="margin:0.3em 0;font-weight:bold;font-size:110%">{escape(table.title)}</p>\n'
        + (f'<p style="margin:0.3em 0">{facts}</p>\n' if facts else "")
        + '<table style="border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;'
        'margin:0.5em 0;table-layout:auto">\n'
        f"<thead>{line(list(map(escape, table.header)), 'th')}</thead>\n"
        f"{section('tbody', body)}{section('tfoot', foot)}</table>\n{notes}</div>"
    )


_LATEX = str.maketrans(
    {
        **{special: "\\" + special for special in "&%$#_{}"},
        **{bracket: "{" + bracket + "}" for bracket in "[]*"},  # a line break would read these as its options
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"},
        **{"≤": r"$\leq$", "≥": r"$\geq$", "−": "$-$"},
        **{
            letter: f"$\\{name}$"
            for letter, name in zip(
                "αβγδθλμπρστφχωΔΣΩ",
                "alpha beta gamma delta theta lambda mu pi rho sigma tau phi chi omega Delta Sigma Omega".split(),
                strict=True,
            )
        },
    }
)


def latex(table: Any) -> str:
    def safe(text: str) -> str:
        return _one_line(text).translate(_LATEX).replace("--", "-{}-")

    def math(text: str) -> str:
        text = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", text.replace("%", r"\%").replace("<", "{<}"))
        text = re.sub(r"[A-Za-z]+(?<!times)\b", r"\\mathrm{\g<0>}", text.replace(", ", r",\;").replace("-", "{-}"))
        return "$" + re.sub(r"\*+", r"{}^{\g<0>}", re.sub(r",(?=\d)", "{,}", text)) + "$" if text else ""

    def line(row: Row) -> str:
        """Each column of numbers is two of LaTeX's, which meet at the decimal point."""
        cells = [
            f"{math(cell.head)} & {math(cell.tail)}"
            if isinstance(cell, Number)
            else rf"\multicolumn{{2}}{{c}}{{{safe(cell)}}}"
            for cell in row[1:]
        ]
        return " & ".join([safe(str(row[0])), *cells]) + r" \\"

    below = [f"{safe(label)}: {safe(value)}" for label, value in table.facts] + [safe(note) for note in table.notes]
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{safe(table.title)}}}",
            rf"\begin{{tabular}}{{l{'r@{}l' * (len(table.header) - 1)}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.body),
            *([r"\midrule", *map(line, table.foot)] if table.foot else []),
            r"\bottomrule",
            r"\end{tabular}",
            *(
                [
                    r"\par\smallskip\begin{minipage}{0.9\linewidth}\footnotesize\raggedright",
                    "\\par\n".join(below),
                    r"\end{minipage}",
                ]
                if below
                else []
            ),
            r"\end{table}",
        ]
    )


def markdown(table: Any) -> str:
    def safe(text: str) -> str:
        # Entities for what HTML and pipe tables read; a backslash for the rest of Markdown's markup.
        return re.sub(r"[\\`*_\[\]~$^#!@]|(?<=\w):(?=//)", r"\\\g<0>", escape(_one_line(text), quote=False)).replace(
            "|", r"\|"
        )

    body, foot = _lined_up(
        table, safe, lambda cell, pad: str(cell).replace("*", r"\*").replace("<", "&lt;") + " " * pad
    )
    header, *rows = _justified([[safe(name).ljust(3) for name in table.header], *body, *foot])
    rule = [":" + "-" * (len(header[0]) - 1), *("-" * (len(name) - 1) + ":" for name in header[1:])]
    paragraphs = [
        f"**{safe(table.title)}**",
        "\n".join(f"- {safe(label)}: {safe(value)}" for label, value in table.facts),
        "\n".join("| " + " | ".join(row) + " |" for row in (header, rule, *rows)),
        *map(safe, table.notes),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def csv(table: Any) -> str:
    def safe(cell: Cell) -> str:
        runs = isinstance(cell, str) and (
            cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
        )
        return f"'{cell}" if runs else str(cell)

    rows = [table.header, *table.body, *table.foot, *table.facts, *(["Note", note] for note in table.notes)]
    out = io.StringIO()
    csv_module.writer(out, lineterminator="\n").writerows(
        [*map(safe, row), *[""] * (len(table.header) - len(row))] for row in rows
    )
    return out.getvalue()
