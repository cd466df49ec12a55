"""Where a table starts on a page of cells, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from separatrix.tables.account import Remark, counted, quoted
from separatrix.tables.cells import MARKERS

#: How many rows are studied to find the layout.
HEAD_ROWS = 200
UNNAMED = "unnamed_"
_NUMBER = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[)%]?")
_SELECTOR = re.compile(r"\*|\^.*\$")

Grid = Sequence[Sequence[str]]


def sample_cells(rows: Grid, header: int) -> Iterator[str]:
    return islice(chain(*rows[header + 1 :]), 5000)


def find_header(rows: Grid) -> int | None:
    """The position of the row that names the columns, below any titles. Cells come stripped."""
    # A row of names often leaves its first cell empty, above the row labels.
    filled = [
        len(row) - row.count("") + (len(row) > 1 and not row[0] and bool(row[1])) for row in rows
    ]
    if not any(filled):
        return None
    used = sorted(count for count in filled if count)
    usual = used[len(used) // 2]
    header, *below = [i for i, count in enumerate(filled) if 2 * count > usual]

    # A wide title, or a row of group names, gives way to a row of words that tops the numbers.
    sample = [rows[i][:200] for i in below[-20:]]
    votes = Counter(j for row in sample for j, cell in enumerate(row) if _NUMBER.fullmatch(cell))
    numeric = [j for j, count in votes.items() if 2 * count > len(sample)]
    for i in below[:10]:
        row = rows[i]
        if not numeric and i == below[0] and not filled[i - 1] and filled[i] > filled[header]:
            return i
        is_words = all(j < len(row) and _is_word(row[j]) for j in numeric if j or row[0])
        starts_afresh = not filled[i - 1] and filled[i] == filled[header] and row != rows[header]
        follows_comment = rows[header][0].startswith(("# ", "## "))
        follows_groups = is_words and filled[i] == filled[header] and _has_repeats(rows[header])
        is_better = filled[i] > filled[header] or starts_afresh or follows_comment
        if any(row[j] for j in numeric if is_words) and (
            is_better or (follows_groups and not _has_repeats(row))
        ):
            header = i
    return header


def _has_repeats(row: Sequence[str]) -> bool:
    names = list(filter(None, row))
    return len(set(names)) < len(names)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MARKERS and not _NUMBER.fullmatch(cell)


def header_cells(rows: Grid, header: int) -> list[str]:
    """The header, without the empty cells that a trailing separator leaves."""
    cells = list(rows[header])
    while not any(row[len(cells) - 1 : len(cells)] not in ([], [""]) for row in rows[header:]):
        cells.pop()
    return cells


def name_columns(cells: Sequence[str]) -> tuple[list[str], frozenset[str]]:
    """Give every column a name of its own. Also return the names that came more than once."""
    are_tidy = all(map(str.isidentifier, cells)) and "".join(cells).isascii()
    if are_tidy and len(set(cells)) == len(cells):
        return list(cells), frozenset()
    names = [
        unicodedata.normalize("NFC", " ".join(cell.split())) or f"{UNNAMED}{position + 1}"
        for position, cell in enumerate(cells)
    ]
    # polars takes these for patterns that select other columns.
    names = [f"({name})" if _SELECTOR.fullmatch(name) else name for name in names]
    repeated = frozenset(name for name, count in Counter(names).items() if count > 1)
    seen: set[str] = set()
    for position, name in enumerate(names):
        while names[position] in seen:
            names[position] += f" (column {position + 1})"
        seen.update((name, names[position]))
    return names, repeated


def title_remarks(above: Grid) -> list[Remark]:
    titles = [next(filter(None, row)) for row in above if any(row)]
    if not titles:
        return []
    text = f"skipped {counted(len(titles), 'row')} above the header, from {quoted(titles[0])}"
    return [Remark(None, "title_rows", text)]


def blank_rows(frame: pl.DataFrame) -> pl.Series:
    """Which rows of a frame of text hold nothing."""
    first = frame.to_series()
    if not first.has_nulls() and (first >= "!").all() and (first < "\x7f").all():
        return pl.Series(np.zeros(frame.height, bool))  # Each cell starts with something visible.
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame:
        blank &= (column.str.strip_chars() == "").fill_null(True)
        if not blank.any():
            break
    return blank


def trailing(blank: pl.Series) -> pl.Series:
    """Which of the blank rows have nothing below them."""
    return (~blank).cum_sum(reverse=True) == 0
