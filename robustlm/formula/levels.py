"""A categorical factor's levels: learning them, checking that text was meant as a factor, and matching new data."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from robustlm.data.values import Coded, as_index, plain, positions_in
from robustlm.errors import DataError, FormulaError, listing, suggestion, warn
from robustlm.formula.limits import MAX_COLUMNS, check_columns
from robustlm.numerics.matrix import Array

FEW_CODES = 12
_NO_LEVELS = pd.Index([])
_CODE = re.compile(r"\s*-?\d+\s*")
_NUMBER = re.compile(
    r"\s*[-+(−]?\s*(?:[$€£¥₹]|[A-Z]{3} )?\s*[-+]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?(?:[%$€£¥₹]| [A-Z]{3})?\)?\s*"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\s*(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})(?:[T ]\d.*)?\s*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LevelsSeen:
    """The levels of a factor that occur in some rows. Adding those of two partitions merges them."""

    template: Coded  # without codes, and with the levels in their given order
    used: list[Hashable]
    count: int

    @staticmethod
    def of(coded: Coded) -> LevelsSeen:
        present = np.flatnonzero(np.bincount(coded.codes.astype(np.intp) + 1)[1:])
        # Past the limit only the number of levels matters, and a sample of them for the message.
        used = coded.levels.take(present[: MAX_COLUMNS + 2]).tolist()
        template = replace(coded, codes=np.zeros(0, int), levels=coded.levels if coded.ordered else _NO_LEVELS)
        return LevelsSeen(template, used, len(present))

    def __add__(self, other: LevelsSeen) -> LevelsSeen:
        used = list(dict.fromkeys(self.used + other.used))
        ordered = self.template.ordered and self.template.levels.equals(other.template.levels)
        return LevelsSeen(
            replace(self.template, ordered=ordered), used[: MAX_COLUMNS + 2], max(len(used), self.count, other.count)
        )

    def levels(self, label: str, unused: bool = False) -> list[Hashable]:
        """The levels in the model's order. With `unused`, it keeps declared levels that occur in no row."""
        check_columns(self.count - 1, label)
        template, used = self.template, set(self.used)
        given = template.levels if template.ordered else in_order(self.used)
        levels = [plain(level) for level in given if template.complete or level in used]
        for reference in template.references:
            levels.insert(0, levels.pop(_reference(reference, levels, label)))
        occurring = set(map(plain, used))
        return list(dict.fromkeys(level for level in levels if unused or level in occurring))


def in_order(levels: list[Hashable]) -> list[Hashable]:
    try:
        return sorted(levels)  # type: ignore[type-var]
    except TypeError:
        return sorted(levels, key=lambda level: (isinstance(plain(level), str), plain(level)))


def _reference(reference: Hashable, levels: Sequence[Hashable], label: str) -> int:
    """As in R, a number is a position, counted from 1."""
    reference = plain(reference)
    if isinstance(reference, str | bool):
        at, problem = positions_in(levels, as_index([reference]))[0], f"a level.{suggestion(reference, levels)}"
    else:
        at = int(reference) - 1 if reference in range(1, len(levels) + 1) else -1
        problem = f"the position of a level. For the level of that value, write ref='{reference}'."
    if at < 0:
        raise FormulaError(f"In {label!r}, {reference!r} is not {problem} The levels are {listing(levels)}.")
    return at


def check_text(label: str, seen: LevelsSeen, rows: int) -> None:
    """Text becomes a factor unasked, so make sure that it is not numbers, dates or an identifier."""
    sample, remedy = list(map(str, seen.used[:500])), f"or write factor({label}) if each value is a category."
    dates, numbers = list(filter(_DATE.fullmatch, sample)), list(filter(_NUMBER.fullmatch, sample))
    if len(dates) > len(sample) / 2:
        raise DataError(
            f"{label!r} holds dates as text, such as {listing(dates, 2)}. Convert it with pandas.to_datetime, {remedy}"
        )
    distinct = seen.count > max(0.75 * rows, 4)
    few_codes = len(numbers) <= FEW_CODES and all(map(_CODE.fullmatch, numbers)) and not distinct
    if len(numbers) > len(sample) / 2 and not few_codes:
        raise DataError(
            f"{label!r} holds numbers as text, such as {examples(seen)}. Convert it with pandas.to_numeric, {remedy}"
        )
    if distinct:
        raise DataError(
            f"{label!r} has {seen.count:,} different values in {rows:,} rows, like an identifier. "
            f"Leave it out, convert it to numbers, {remedy}"
        )


def warn_of_numbers(label: str, seen: LevelsSeen) -> None:
    """A column of amounts can arrive as a category, as from read_spss when one of its values has a label."""
    if seen.count > FEW_CODES and share_of_numbers(seen.used[:500]) > 0.5:
        warn(
            f"{label!r} is a category whose {seen.count:,} levels look like numbers, such as {examples(seen)}, so each "
            f"gets an effect of its own. Convert it with pandas.to_numeric, or write factor({label}) if that is meant."
        )


def share_of_numbers(values: Sequence[object]) -> float:
    return sum(bool(_NUMBER.fullmatch(str(value))) for value in values) / max(len(values), 1)


def examples(seen: LevelsSeen) -> str:
    """A few values, led by those that keep a column from being read as numbers."""
    return listing(sorted(seen.used, key=lambda level: bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", str(level)))), 3)


def _visible(text: str) -> str:
    """The text without the differences that a reader would overlook."""
    printable = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))
    return " ".join(printable.casefold().split()).rstrip(".")


def warn_of_similar_levels(label: str, levels: Sequence[Hashable]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[_visible(level)].append(level)
    if similar := [listing(group) for group in spellings.values() if len(group) > 1]:
        warn(
            f"{label!r} has levels that differ only in case, spaces, a final period or encoding: "
            f"{'; '.join(similar[:8])}. "
            "They are fitted apart; to merge them use .str.strip().str.lower()."
        )


def check_truly_new(label: str, new: Sequence[Hashable], levels: Sequence[Hashable]) -> None:
    """Where new levels are allowed, one must not be an old one respelled, as when read_csv turns "01001" into 1001."""

    def spelling(level: Hashable) -> str:
        return _visible(str(level)).removesuffix(".0").lstrip("0")

    known = {spelling(level): level for level in levels}
    for level in new:
        if spelling(level) in known:
            raise DataError(
                f"{label!r} has the level {level!r}, which the fit saw only as {known[spelling(level)]!r}. Spell it "
                "as the fit did; read_csv keeps leading zeros with dtype=str. If it is a new level, rename it."
            )


def recode(label: str, coded: Coded, levels: Sequence[Hashable]) -> Array:
    """The rows' positions in `levels`, and −1 for a missing value. A level that is not among them is an error."""
    small = np.int16 if len(levels) < 2**15 else np.intp
    codes: Array = np.append(positions_in(levels, coded.levels), -1).astype(small)[coded.codes]
    if codes.size and codes.min() < 0 and (lost := coded.codes[(codes < 0) & (coded.codes >= 0)]).size:
        unseen = coded.levels[np.unique(lost)].tolist()
        raise DataError(
            f"{label!r} has the level {listing(unseen)}, which the fit did not see.{suggestion(unseen[0], levels)} "
            f"Its levels are {listing(levels)}; recode or drop the other rows."
        )
    return codes
