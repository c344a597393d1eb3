"""A table as text, HTML, Markdown or CSV. Strings in it may be the user's, so each format escapes them."""

import csv as csv_module
import io
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from html import escape

from robustlm.report.cells import Cell, Number, on_point, one_line
from robustlm.report.contents import Contents

WIDTH = 80

type TextLines = list[list[str]]


def _lined_up(
    table: Contents, text: Callable[[str], str], number: Callable[[str, int, int], str]
) -> tuple[TextLines, TextLines]:
    """The body and foot as strings. `number` gets the characters to add on each side, before the cell is centred."""

    def spelled(column: Sequence[Cell], decimal: bool) -> Iterator[str]:
        numbers = [cell for cell in column if isinstance(cell, Number)]
        head = max((len(cell.head) for cell in numbers), default=0)
        tail = max((len(cell.tail) for cell in numbers), default=0)
        for cell in column:
            if isinstance(cell, str):
                yield text(cell)
            elif decimal:
                yield number(str(cell), head - len(cell.head), tail - len(cell.tail))
            else:
                yield number(str(cell), cell.tail.count("*"), 0)  # stars hang, so that the digits are centred

    rows = [*table.body, *table.foot]
    columns = map(spelled, zip(*rows, strict=True), on_point([table.header, *rows]), strict=True)
    lines = [list(line) for line in zip(*columns, strict=True)]
    return lines[: len(table.body)], lines[len(table.body) :]


def _padded(number: str, left: int, right: int) -> str:
    return " " * left + number + " " * right


def _justified(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.center, row[1:], widths[1:], strict=True)] for row in rows]


def text(table: Contents) -> str:
    body, foot = _lined_up(table, one_line, _padded)
    header, *rows = ("  ".join(row) for row in _justified([list(map(one_line, table.header)), *body, *foot]))
    width = max(len(header), WIDTH if table.facts or table.notes else 0)
    indent = max((len(label) for label, _ in table.facts), default=0) + 2

    def wrapped(paragraph: str, first: str = "") -> list[str]:
        return textwrap.wrap(
            one_line(paragraph),
            width,
            initial_indent=first,
            subsequent_indent=" " * len(first),
            break_on_hyphens=False,
        )

    lines = [*wrapped(table.title), "=" * width]
    lines += [line for label, value in table.facts for line in wrapped(value, f"{label}:".ljust(indent))]
    if table.facts:
        lines.append("-" * width)
    lines += [header, "-" * width, *rows[: len(body)]]
    if foot:
        lines += ["-" * width, *rows[len(body) :]]
    lines += ["=" * width, *(line for note in table.notes for line in wrapped(note))]
    return "\n".join(line.rstrip() for line in lines)


def html(table: Contents) -> str:
    def line(cells: Sequence[str], tag: str = "td", rule: str = "") -> str:
        style = f"padding:1px 0.6em;white-space:pre;border:0;background:none;{rule}"
        first = f'<th style="{style}text-align:left;font-weight:normal">{cells[0]}</th>'
        return (
            "<tr>"
            + first
            + "".join(f'<{tag} style="{style}text-align:center">{cell}</{tag}>' for cell in cells[1:])
            + "</tr>"
        )

    def section(tag: str, rows: Sequence[Sequence[str]]) -> str:
        lines = (line(row, rule="" if i else "border-top:1px solid;") for i, row in enumerate(rows))
        return f"<{tag}>\n" + "\n".join(lines) + f"\n</{tag}>\n" if rows else ""

    def number(text: str, left: int, right: int) -> str:
        return f'<span style="font-family:monospace,monospace;padding:0 {right}ch 0 {left}ch">{escape(text)}</span>'

    body, foot = _lined_up(table, escape, number)
    facts = "".join(f"<strong>{escape(label)}:</strong> {escape(value)}<br>\n" for label, value in table.facts)
    notes = "".join(f'<p style="margin:0.3em 0;max-width:55em">{escape(note)}</p>\n' for note in table.notes)
    # The classes keep a notebook from typesetting dollar signs in the user's names.
    return (
        '<div class="robustlm tex2jax_ignore mathjax_ignore" style="overflow-x:auto;font-size:85%">\n'
        f'<p style="margin:0.3em 0;font-weight:bold;font-size:110%">{escape(table.title)}</p>\n'
        + (f'<p style="margin:0.3em 0">{facts}</p>\n' if facts else "")
        + '<table style="border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;'
        'margin:0.5em 0;table-layout:auto">\n'
        f"<thead>{line(list(map(escape, table.header)), 'th')}</thead>\n"
        f"{section('tbody', body)}{section('tfoot', foot)}</table>\n{notes}</div>"
    )


def markdown(table: Contents) -> str:
    def safe(text: str) -> str:
        # Entities for what HTML and pipe tables read; a backslash for the rest of Markdown's markup.
        return re.sub(r"[\\`*_\[\]~$^#!@]|(?<=\w):(?=//)", r"\\\g<0>", escape(one_line(text), quote=False)).replace(
            "|", r"\|"
        )

    body, foot = _lined_up(
        table, safe, lambda text, *pads: _padded(text, *pads).replace("*", r"\*").replace("<", "&lt;")
    )
    header, *rows = _justified([[safe(name).ljust(3) for name in table.header], *body, *foot])
    _, *decimal = on_point([table.header, *table.body, *table.foot])
    rule = [":".ljust(len(header[0]), "-")]
    rule += [
        ("-" if right else ":").ljust(len(name) - 1, "-") + ":" for name, right in zip(header[1:], decimal, strict=True)
    ]
    paragraphs = [
        f"**{safe(table.title)}**",
        "\n".join(f"- {safe(label)}: {safe(value)}" for label, value in table.facts),
        "\n".join("| " + " | ".join(row) + " |" for row in (header, rule, *rows)),
        *map(safe, table.notes),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def csv(table: Contents) -> str:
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
