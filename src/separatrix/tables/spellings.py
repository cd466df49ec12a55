"""Text into categories, with stray spellings of one label brought together."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.linalg.arrays import Ints
from separatrix.tables.account import counted, listing, quoted
from separatrix.tables.options import option
from separatrix.tables.values import MISSING, Categories

#: Python numbers this many cells in the time that polars takes to start on them.
_FEW_CELLS = 1500
_INVISIBLE = re.compile(r"[\x00\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"(?a)0*([1-9]\d*|0)(\.0+)?")


def tidy_categories(text: pl.Series) -> Categories:
    """Spaces around a cell, invisible marks, and how its accents are stored mean nothing."""
    is_declared = isinstance(text.dtype, pl.Enum)
    distinct, codes = _numbered(text)
    tidy, together = distinct, "".join(distinct)
    if not together.isascii() or "\0" in together:
        tidy = [unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)) for cell in distinct]
    tidy = list(map(str.strip, tidy))
    levels = list(dict.fromkeys(filter(None, tidy)))
    if not is_declared:
        levels.sort(key=_alphabetical)
    return Categories(Categories(codes, tuple(tidy)).codes_in(levels), tuple(levels))


def _numbered(text: pl.Series) -> tuple[list[str], Ints]:
    """The distinct cells, and each row's position among them."""
    if isinstance(text.dtype, pl.Enum):
        distinct, coded = text.dtype.categories.to_list(), text
    elif len(text) < _FEW_CELLS:
        cells = text.to_list()
        distinct = [cell for cell in dict.fromkeys(cells) if cell is not None]
        position = {cell: code for code, cell in enumerate([None, *distinct], MISSING)}
        return distinct, np.fromiter(map(position.__getitem__, cells), np.int32)
    else:
        # A sample mostly has them all, which saves one of the two passes over the text.
        for seen in (text.gather_every(len(text) // 2000), text) if len(text) > 20_000 else [text]:
            distinct = [cell for cell in seen.unique().to_list() if cell is not None]
            coded = text.cast(pl.Enum(distinct), strict=False)
            if coded.null_count() == text.null_count():
                break
    codes = coded.to_physical().cast(pl.Int32)
    return distinct, (codes.fill_null(MISSING) if codes.has_nulls() else codes).to_numpy()


def _alphabetical(level: str) -> str:
    """As R sorts: É beside E, and a before A."""
    return unicodedata.normalize("NFD", level.casefold()) + "\0" + level.swapcase()


def renamed(categories: Categories, names: dict[str, str | None]) -> Categories:
    """Rename some levels, which may join others. Those renamed to None become missing."""
    if not names:
        return categories
    spelt = tuple(names.get(level, level) or "" for level in categories.levels)
    levels = tuple(dict.fromkeys(filter(None, spelt)))
    return Categories(Categories(categories.codes, spelt).codes_in(levels), levels)


def _folded(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().removesuffix(".").split())


def merge_spellings(
    name: str, categories: Categories, letter_case: str, whole: Mapping[str, int] | None = None
) -> tuple[Categories, str]:
    """Give rare spellings to the usual one. Also return what was merged, in words."""
    if letter_case == "keep":
        return categories, ""
    count = categories.by_level(whole)
    groups = defaultdict(list)
    for level in sorted(count, key=lambda level: -count[level]):
        groups[_folded(level)].append(level)
    merged: dict[str, str | None] = {}
    for usual, *others in groups.values():
        stray = max(1, min(3, count[usual] // 3), count[usual] // 20)
        if letter_case == "auto" and any(count[other] > stray for other in others):
            spellings = (f"{quoted(s)} ({counted(count[s], 'row')})" for s in (usual, *others))
            raise DataError(
                f"Column {quoted(name)} has common spellings that differ only in letter case or "
                f"punctuation: {listing(spellings)}. To keep them apart, use "
                f"{option('letter_case', 'keep')}; to merge them, {option('letter_case', 'merge')}."
            )
        merged |= dict.fromkeys(others, usual)
    words = listing(
        f"{quoted(old)} into {quoted(new)} ({counted(count[old], 'row')})"
        for old, new in merged.items()
    )
    return renamed(categories, merged), words


def respell(categories: Categories, known: Sequence[str]) -> Categories:
    """Bring new rows' spellings to the known level that they match, if just one does."""
    unknown = set(categories.levels).difference(known)
    matches = defaultdict(list)
    for level in known if unknown else ():
        matches[_as_retyped(level)].append(level)
    found = {level: matches[_as_retyped(level)] for level in unknown}
    return renamed(categories, {old: new[0] for old, new in found.items() if len(new) == 1})


def _as_retyped(level: str) -> str:
    """A spreadsheet turns the code 02134 into 2134, and a column with gaps turns 3 into 3.0."""
    whole = _WHOLE_NUMBER.fullmatch(level)
    return whole[1] if whole else _folded(level)


def first_row(categories: Categories, chosen: np.ndarray) -> int:
    """The first row whose level is among those that the mask `chosen` marks."""
    return int(np.argmax(np.append(chosen, False)[categories.codes]))
