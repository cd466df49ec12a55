"""Columns that "." should not bring in, and a last row that only adds up the others."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.linalg.arrays import Bools, Floats
from separatrix.tables.account import Remark, quoted
from separatrix.tables.cells import number_text
from separatrix.tables.layout import UNNAMED
from separatrix.tables.table import Places
from separatrix.tables.values import (
    Block,
    Categories,
    Truths,
    Values,
    as_categories,
    is_missing,
    numbers_where,
)

_COUNTER_NAME = re.compile(
    rf"(?i:^({UNNAMED}|unnamed: )\d+$|(^|[\s_.])(id|index|row|rownames)$)|[a-z](Id|ID)$"
    r"|^__index_level_\d+__$"
)


class Counts(NamedTuple):
    """Of a whole column, of which only a sample is at hand."""

    n_rows: int
    n_known: int
    n_distinct: int
    #: From the least number to the greatest, if all are whole.
    span: float | None
    #: None if there are too many to hold.
    by_label: Mapping[str, int] | None


def reason_to_leave_out(
    name: str, values: Values, kind: str, whole: Counts | None = None
) -> Remark | None:
    gaps = is_missing(values)
    n_gaps = int(np.count_nonzero(gaps))
    n_rows, n_known = whole[:2] if whole else (len(gaps), len(gaps) - n_gaps)
    n_levels = None
    if isinstance(values, Categories):
        n_levels = whole.n_distinct if whole else int(np.count_nonzero(values.counts()))
    reason = _reason_by_counts(name, n_rows, n_known, n_levels)
    if reason or kind != "number":
        return reason
    is_counter = _is_counter(name, values[~gaps] if n_gaps else values, whole)
    return Remark(name, "row_counter", "a row counter") if is_counter else None


def above_suspicion(block: Block) -> Iterable[str]:
    """Columns of numbers for which `reason_to_leave_out` can find nothing, found many at a time."""
    array, n_rows = block.array, block.array.shape[1]
    n_known = np.full(len(block), n_rows)
    n_known[block.may_have_gaps] -= np.isnan(array[block.may_have_gaps]).sum(axis=1)
    is_no_counter: Any = (array[:, :20] > np.floor(array[:, :20])).any(axis=1)
    whole = array[~is_no_counter]
    with np.errstate(over="ignore"):
        span = np.fmax.reduce(whole, axis=1) - np.fmin.reduce(whole, axis=1)
    is_no_counter[~is_no_counter] = span < n_known[~is_no_counter] - 1
    return compress(block, ((2 * n_known >= n_rows) & is_no_counter).tolist())


def reason_to_leave_out_words(name: str, text: pl.Series) -> Remark | None:
    """As `reason_to_leave_out`, without the wait for names or addresses to become categories."""
    text = text.str.strip_chars()
    known = text.filter(text != "")
    return _reason_by_counts(name, len(text), len(known), known.n_unique())


def _reason_by_counts(name: str, n_rows: int, n_known: int, n_levels: int | None) -> Remark | None:
    if 2 * n_known < n_rows:
        text = f"mostly missing ({n_rows - n_known:,} of {n_rows:,} rows)"
        return Remark(name, "mostly_missing", text)
    if n_levels == 1 and n_known < n_rows:
        # Kept, it would cost every row with an empty cell, and then never vary.
        text = "one value and empty cells; if empty means no, write that in them"
        return Remark(name, "constant", text)
    if n_levels is not None and n_levels > 4 and n_known <= 2 * n_levels:
        text = f"text with only a row or two per value ({n_levels:,} in {n_known:,} rows)"
        return Remark(name, "identifier", text)
    return None


def has_one_category(values: Values) -> bool:
    is_categorical = isinstance(values, (Categories, Truths))
    return is_categorical and len(as_categories(values).present()) < 2


def _is_counter(name: str, numbers: np.ndarray, whole: Counts | None) -> bool:
    """Distinct whole numbers that count up, fill a range, or are named like an identifier."""
    if len(numbers) < 3 or numbers[0] % 1 or np.count_nonzero(numbers != np.floor(numbers)):
        return False
    is_named = _COUNTER_NAME.search(name) is not None
    if whole:
        is_distinct = whole.span is not None and whole.n_distinct == whole.n_known
        return is_distinct and (is_named or whole.span == whole.n_known - 1)
    if not is_named and np.ptp(numbers) != len(numbers) - 1:
        return False
    counts_rows = numbers[0] in (0, 1) and len(numbers) >= 8 and (np.diff(numbers) == 1).all()
    is_suspect = is_named or counts_rows or len(numbers) >= 50
    return bool(is_suspect and len(np.unique(numbers)) == len(numbers))


def reject_row_of_sums(inputs: Mapping[str, Values], places: Places) -> None:
    """A totals row need not have a label: its numbers give it away."""

    def may_end_in_sum(block: Floats) -> Bools:
        last, total = block[:, -1], block[:, :-1].sum(axis=1)
        return ~(np.isnan(last) | (np.abs(last - total) > 1e-4 * np.abs(total)))

    sums = []
    for name in numbers_where(may_end_in_sum, inputs):
        above, last = inputs[name][:-1], inputs[name][-1]
        total = np.add.reduce(above, where=~np.isnan(above))
        if (
            math.isclose(last, total, rel_tol=1e-5)
            and np.count_nonzero(np.nan_to_num(above[:1000])) > 4
            and abs(total) > 2 * np.nanmax(np.abs(above))
        ):
            sums.append(name)
    if sums and (len(sums) > 1 or len(inputs[sums[0]]) > 20):
        values = inputs[sums[0]]
        raise DataError(
            f"Column {quoted(sums[0])} has {number_text(values[-1])} in {places(len(values) - 1)}, "
            "the sum of the rows above, so that row looks like totals. Remove it from the table."
        )
