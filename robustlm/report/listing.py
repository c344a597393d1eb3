"""Which coefficients a table lists, and under what names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from robustlm.errors import OptionError, counted, listing, suggestion
from robustlm.report.cells import Cell
from robustlm.report.names import Name
from robustlm.report.table import Table

type Patterns = str | Sequence[str] | None
type Lines = Sequence[Sequence[Cell]]

SCREEN = 30  # in a table with more coefficients than this, long terms are cut short
LONG_TERM = 10
OPENING = 3  # the coefficients that a long term keeps


@dataclass(frozen=True)
class Listing:
    """The user's `labels`, `keep` and `drop`. Its methods take a dict from each coefficient to its term."""

    labels: Mapping[str, str] | None = None
    keep: Patterns = None
    drop: Patterns = None

    def chosen(self, terms: Mapping[str, str]) -> list[str]:
        """What `keep` and `drop` leave, in the model's order."""
        kept = set(terms) if self.keep is None else _matches("keep", self.keep, terms)
        kept -= set() if self.drop is None else _matches("drop", self.drop, terms)
        if terms and not kept:
            raise OptionError(f"keep and drop leave no coefficient. The terms are {_each_once(terms)}.")
        return [name for name in terms if name in kept]

    def fill(self, table: Table, terms: Mapping[str, str], lines: Mapping[str, Lines]) -> Table:
        """Give `table` a body from each coefficient's lines of cells."""
        shown, names = self._shown_names(terms), self.chosen(terms)

        def rows(name: str) -> list[list[Cell]]:
            first, *rest = lines[name]
            return [[shown[name], *first], *(["", *line] for line in rest)]

        whole = replace(table, body=[row for name in names for row in rows(name)])
        cut = {} if self.keep is not None else _cut(names, terms, self.labels or {})
        if not cut:
            return whole
        hidden = {name for rest in cut.values() for name in rest}
        body: list[list[Cell]] = []
        for name in names:
            if name not in hidden:
                body += rows(name)
            elif name == (rest := cut[terms[name]])[0]:
                body.append([f"... and {len(rest):,} more", *[""] * (len(table.header) - 1)])
        example = next(iter(cut))
        note = (
            f"Cut short: {listing(cut)}, by {counted(len(hidden), 'coefficient')}. See them with keep={example!r}, "
            "or every row with keep='.', as_csv() or a fit's tidy()."
        )
        return replace(table, body=body, notes=[note, *table.notes], unabridged=whole)

    def _shown_names(self, terms: Mapping[str, str]) -> dict[str, str]:
        """A coefficient's own label comes before that of its term, and that before those of its factors."""
        labels, shown = self.labels, {name: name for name in terms}
        if labels is None:
            return shown
        if not isinstance(labels, Mapping):
            raise OptionError(f"labels must be a dict from terms to the names to show, not {labels!r}.")
        known = dict.fromkeys([*terms.values(), *terms])
        for name, term in terms.items():
            parsed = Name.of(name, term)
            known |= dict.fromkeys(parsed.keys())
            if name in labels:
                shown[name] = str(labels[name])
            elif term in labels:
                shown[name] = parsed.under(labels[term])
            elif not labels.keys().isdisjoint(parsed.keys()):
                shown[name] = parsed.labelled(labels)
        for name in labels:
            if name not in known:
                raise OptionError(
                    f"labels names {name!r}, which is not a term.{suggestion(name, known)} "
                    f"The terms are {_each_once(terms)}."
                )
        return shown


def _each_once(terms: Mapping[str, str]) -> str:
    return listing(dict.fromkeys(terms.values()))


def _matches(option: str, patterns: object, terms: Mapping[str, str]) -> set[str]:
    entries = list(patterns) if isinstance(patterns, Iterable) and not isinstance(patterns, str) else [patterns]
    found: set[str] = set()
    for entry in entries:
        if not isinstance(entry, str):
            raise OptionError(f"{option} takes names or regular expressions, as text, not {entry!r}.")
        if not (matched := _named(entry, terms) or _searched(entry, terms)):
            raise OptionError(
                f"{option}={entry!r} names no term or coefficient, and matches none as a regular expression."
                f"{suggestion(entry, [*terms.values(), *terms])} The terms are {_each_once(terms)}."
            )
        found.update(matched)
    return found


def _named(entry: str, terms: Mapping[str, str]) -> list[str]:
    """A name comes before a pattern, so that 'C(g)' needs no backslashes and 'age' does not bring 'wage'."""
    return [name for name, term in terms.items() if entry in (name, term) or name.endswith(f": {entry}")]


def _searched(entry: str, names: Iterable[str]) -> list[str]:
    try:
        return list(filter(re.compile(entry).search, names))
    except re.error:
        return []


def _cut(names: Sequence[str], terms: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, list[str]]:
    """By term, the coefficients to leave out: the longest terms' first, and never one that the user labelled."""
    members = defaultdict(list)
    for name in names:
        if name not in labels:
            members[terms[name]].append(name)
    cut, count = {}, len(names)
    for term in sorted(members, key=lambda term: -len(members[term])):
        if count > SCREEN and len(members[term]) > LONG_TERM:
            cut[term] = members[term][OPENING:]
            count -= len(cut[term])
    return cut
