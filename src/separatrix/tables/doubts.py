"""Cells that may not mean what they seem to: stray text, stray labels, and "NA" among words."""

import difflib
import re
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.tables import spellings
from separatrix.tables.account import counted, quoted
from separatrix.tables.cells import MARKERS
from separatrix.tables.grammar import written_name
from separatrix.tables.options import option
from separatrix.tables.values import OBVIOUS_EVENTS, Categories

#: What programs write for a missing value in a column of text. "None" and "Na" are words.
TEXT_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
_ABBREVIATION = re.compile("[A-Z]{2}|EMEA|APAC|LATAM")
_YES_AND_NO = ("yes", "no", "y", "n", "true", "false", "1", "0")
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?([^\d\s.,]{1,8})\.?$"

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
    units = pl.Series(cells.levels).str.extract(_WITH_UNIT).drop_nulls()
    has_unit = len(units) > max(20, len(counts) / 2) and units.n_unique() == 1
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
        fix = f"Remove {quoted(units[0])} from the cells."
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
            or stray.casefold() in set(MARKERS) - {"none", "nil"}
            or (stray.isalpha() and difflib.get_close_matches(stray.casefold(), folded, 1, 0.75))
        ):
            raise DataError(
                f"The response {name} is {quoted(usual[0])} or {quoted(usual[1])}, but has "
                f"{quoted(stray)} in {place(int(np.argmax(labels.codes == code)))}. Correct the "
                f"cell. If it means missing, use {option('na_values', stray[:60])}; if it is a "
                f"class, write C({written_name(name)}) in the formula."
            )
