"""A coefficient's name taken apart, to label it and to know it in another fit."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_MADE_A_FACTOR = re.compile(r"(?:C|factor|as\.factor|relevel)\(\s*([^,()]+?)\s*[,)]")


class Name(NamedTuple):
    """In 'top: g[T.b]:x' the prefix is the class, 'top: ', and the parts are g with '[T.b]' and x with nothing."""

    prefix: str
    parts: tuple[tuple[str, str], ...]

    @staticmethod
    def of(name: str, term: str) -> Name:
        factor = "(?:" + "|".join(map(re.escape, sorted(_factors(term), key=len, reverse=True))) + r")(?=[\[:]|$)"
        if not (found := re.fullmatch(f"(|.*?: )({factor}.*)", name, re.DOTALL)):
            return Name("", ((name, ""),))
        parts = re.findall(f"({factor})(.*?)(?::(?={factor})|$)", found[2], re.DOTALL)
        return Name(found[1], tuple(parts))

    @property
    def unordered(self) -> Name:
        """The same for a:b and b:a, and for C(g) and factor(g)."""
        parts = ((re.sub(r"^(as\.)?factor\(", "C(", factor), suffix) for factor, suffix in self.parts)
        return self._replace(parts=tuple(sorted(parts)))

    def keys(self) -> list[str]:
        """What `labels` may call its factors."""
        return [key for factor, _ in self.parts for key in (factor, _column(factor))]

    def labelled(self, labels: Mapping[str, str]) -> str:
        """Such as 'Group: b × Age'."""
        shown = []
        for factor, suffix in self.parts:
            label = labels.get(factor, labels.get(_column(factor), factor))
            shown.append(f"{label}: {_level(suffix)}" if suffix else str(label))
        return self.prefix + " × ".join(shown)

    def under(self, label: str) -> str:
        """With one label for the whole term, followed by the levels."""
        levels = ", ".join(_level(suffix) for _, suffix in self.parts if suffix)
        return f"{self.prefix}{label}: {levels}" if levels else f"{self.prefix}{label}"


def _factors(term: str) -> list[str]:
    """A colon inside brackets or backticks does not part two factors."""
    factors, depth = [""], 0
    for piece in re.findall(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", term, re.DOTALL):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == ":" and not depth:
            factors.append("")
        else:
            factors[-1] += piece
    return factors


def _column(factor: str) -> str:
    """g, for C(g, Sum) or factor(g)."""
    found = _MADE_A_FACTOR.match(factor)
    return (found[1] if found else factor).strip("`")


def _level(suffix: str) -> str:
    return suffix[1:-1].removeprefix("T.") if suffix.startswith("[") else suffix.removeprefix(": ")
