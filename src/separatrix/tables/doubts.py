"""Cells that may not mean what they seem to: stray text, stray labels, and "NA" among words."""

import difflib
import re
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.tables import spellings
from separatrix.tables.account import counted, listing, quoted
from separatrix.tables.cells import MARKERS, Notation, marks_needed
from separatrix.tables.grammar import written_name
from separatrix.tables.options import option
from separatrix.tables.values import OBVIOUS_EVENTS, Categories

#: What programs write for a missing value in a column of text. "None" and "Na" are words.
TEXT_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
_ABBREVIATION = re.compile("[A-Z]{2}|EMEA|APAC|LATAM")
_YES_AND_NO = ("yes", "no", "y", "n", "true", "false", "1", "0")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*( ?[^\d\s.,]{1,8})\.?")
#: From 2040 on, a year of two digits is as likely to be in the century before.
_FIRST_DOUBTFUL_DAY = 25_567
_MARK_NAMES = {".": "point", ",": "comma"}
_MARKED_DIGITS = re.compile(r"\D{0,4}[\d' ]*[.,][\d.,' ]*\d\D{0,4}")

Place = Callable[[int], str]


def missing_markers(counts: Mapping[str, int], n_rows: int) -> list[str]:
    """The levels that stand for a missing value, as R's NA does and Namibia's does not."""
    markers = [level for level in counts if level in TEXT_MARKERS]
    others = [level for level in counts if level not in markers]
    if {level.lower() for level in others} == {"yes", "no"}:
        is_missing = True
    else:
        is_rare = 10 * sum(counts[marker] for marker in markers) < n_rows
        is_missing = is_rare and len(others) > 1
    if "NA" in markers and any(_ABBREVIATION.fullmatch(s) for s in others if s != "NO"):
        markers.remove("NA")
    return markers if is_missing else []


def reject_doubtful_century(text: pl.Series, days: np.ndarray, place: Place) -> None:
    """A date such as 1/5/55 was read as far ahead."""
    late = np.flatnonzero(days >= _FIRST_DOUBTFUL_DAY)
    for row in late[~text.gather(late).str.contains(r"\d{4}").to_numpy()][:1]:
        raise DataError(
            f"Column {quoted(text.name)} has {quoted(text[int(row)])} in {place(row)}, which could "
            "be in either century. Write the years in full."
        )


def reject_three_decimals_both_ways(text: pl.Series) -> None:
    """Beside 1.250, is 2,500 a thousand times larger, or typed by another hand?"""
    alike = text.filter(text.str.contains(r"^\s*-?[0-9]{1,3}[.,][0-9]{3}\s*$"))
    has_comma = alike.str.contains(",", literal=True)
    if 2 * len(alike) > text.count() and 0 < has_comma.sum() < len(alike):
        one, other = (quoted(alike.filter(chosen)[0]) for chosen in (~has_comma, has_comma))
        raise DataError(
            f"Column {quoted(text.name)} is ambiguous: it has both {one} and {other}. If both are "
            "decimals, write them one way. If one mark groups thousands, name the other, with "
            f"{option('decimal', '.')} or {option('decimal', ',')}."
        )


def reject_other_mark(
    name: str, cells: Categories, is_bad: np.ndarray, notation: Notation, place: Place
) -> None:
    """Numbers that fail only by their decimal mark must not pass for codes."""
    unread = np.flatnonzero(is_bad)
    if not all(_MARKED_DIGITS.fullmatch(cells.levels[code]) for code in unread):
        return
    for mark, needs_it in marks_needed(pl.Series(cells.levels).gather(unread)).items():
        if needs_it.all():
            row = spellings.first_row(cells, is_bad)
            other = "," if mark == "." else "."
            cause = "its other cells have"
            fix = "Write them all one way."
            if notation.is_forced:
                cause, fix = (
                    f"{option('decimal', other)} asks for",
                    f"{fix} Or leave the option out.",
                )
            raise DataError(
                f"Column {quoted(name)} has a decimal {_MARK_NAMES[mark]} in "
                f"{quoted(cells.levels[cells.codes[row]])} in {place(row)}, but {cause} a decimal "
                f"{_MARK_NAMES[other]}. {fix}"
            )


def reject_stray_text(
    name: str, kind: str, cells: Categories, is_good: np.ndarray, is_bad: np.ndarray, place: Place
) -> None:
    """Tell numbers with some mistakes from codes, some of which happen to be all digits.

    The masks mark the levels that are of this `kind`, and those that are neither that nor missing.
    """
    counts = cells.counts()
    good, bad = counts[is_good].sum(), counts[is_bad].sum()
    is_varied, n_strays = is_good.sum() > 10, is_bad.sum()
    is_identifier = n_strays > 20 and good + bad <= 2 * len(counts)
    units = [found[1] for found in map(_WITH_UNIT.fullmatch, cells.levels) if found]
    named = sorted({unit.strip() for unit in units})
    # 12A and 12B are seats, but 12 kg and 12 lb are measurements.
    most_units = 3 if all(unit.startswith(" ") for unit in units) else 1
    has_unit = len(units) > max(20, len(counts) / 2) and len(named) <= most_units
    if not (
        good >= 9 * bad
        or has_unit
        or (is_varied and n_strays <= 3)
        or (good >= bad and (n_strays <= 3 or kind == "date" or (is_varied and not is_identifier)))
    ):
        return
    row = spellings.first_row(cells, is_bad)
    others = f" (and text in {counted(bad - 1, 'other row')})" if bad > 1 else ""
    value, written = cells.levels[cells.codes[row]], written_name(name)
    fix = "Correct the cell, or remove the row if it holds units, totals or a note."
    if kind == "date":
        fix = f"Write dates as 2024-01-31, or give {option('date_format', '%d/%m/%Y')}."
    if has_unit:
        fix = "Convert them to one unit. " * (len(named) > 1)
        fix += f"Remove {listing(map(quoted, named))} from the cells."
    elif good:
        fix += f" If it means missing, use {option('na_values', value[:60])}."
    raise DataError(
        f"Column {quoted(name)} holds {kind}s, but has {quoted(value)} in {place(row)}{others}. "
        f"{fix} For categories, write C({written}) in the formula; to leave the column out, "
        f"- {written}."
    )


def reject_stray_label(
    name: str, labels: Categories, place: Place, whole: Mapping[str, int] | None = None
) -> None:
    """One "yse" or 99 must not turn a model of two classes into one of three."""
    counts = np.array(list(labels.by_level(whole).values()))
    order = [code for code in np.argsort(-counts, kind="stable") if counts[code]]
    if len(order) < 3:
        return
    is_two_sided = all(labels.levels[code].casefold() in _YES_AND_NO for code in order)
    is_rare = counts[order[2]] <= 3 and 20 * counts[order[2:]].sum() <= counts.sum()
    if not (is_rare or is_two_sided):
        return
    usual = sorted(labels.levels[code] for code in order[:2])
    folded = [label.casefold() for label in usual]
    for code in order[2:]:
        stray = labels.levels[code]
        if (
            is_two_sided
            or set(folded) & set(OBVIOUS_EVENTS)
            or (usual == ["0", "1"] and stray != "2")
            or stray.casefold() in MARKERS - {"none", "nil"}
            or (stray.isalpha() and difflib.get_close_matches(stray.casefold(), folded, 1, 0.75))
        ):
            raise DataError(
                f"The response {name} is {quoted(usual[0])} or {quoted(usual[1])}, but has "
                f"{quoted(stray)} in {place(int(np.argmax(labels.codes == code)))}. Correct the "
                f"cell. If it means missing, use {option('na_values', stray[:60])}; if it is a "
                f"class, write C({written_name(name)}) in the formula."
            )
