"""LIBSVM text: a label, then index:value pairs.

It is presented as a table with two columns, `label` and `features`, so that everything but the
reading of the pairs is shared with other formats.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import numpy as np
import polars as pl
from scipy import sparse

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.tables.account import quoted
from separatrix.tables.delimited import read_block
from separatrix.tables.table import Batch, Places, Table

FORMULA = "label ~ features"
MAX_INDEX = 20_000_000
#: The copies that parsing makes of this many stay in the cache.
_PAIRS_AT_ONCE = 200_000
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_PAIR = rf"[0-9]{{1,9}}:{_NUMBER}"
_BEFORE_PAIRS = r"^(?:[^ :]+(?: +|$))?(?:qid:[0-9]+ *)?"
_LINE_START = re.compile(rf"([-+.\w]+[ \t]+)?(qid:\d+[ \t]+)?{_PAIR}([ \t]|$)")


def is_libsvm(block: str) -> bool:
    """Whether the first line that has more than a label has pairs."""
    for line in block[: 1 << 16].split("\n"):
        line = line.partition("#")[0].strip()
        if line and not re.fullmatch(r"[-+.\d]+", line):
            return _LINE_START.match(line) is not None
    return False


def open_libsvm(name: str, first_block: str, stream: TextIO) -> Table:
    def batches(_: Sequence[str]) -> Iterator[Batch]:
        block, line, n_rows = first_block, 1, 0
        while block:
            text = pl.Series(block.replace("\t", " ").split("\n"))
            text = (text.str.replace("#.*", "") if "#" in block else text).str.strip_chars()
            filled = text != ""
            frame = (
                text.filter(filled)
                .to_frame()
                .select(
                    label=pl.first().str.extract(r"^([^ :]+)(?: |$)"),
                    features=pl.first().str.replace(_BEFORE_PAIRS, "").cast(pl.Binary),
                )
            )
            yield Batch(frame, Places(n_rows, "line", filled.arg_true() + line))
            line, n_rows, block = line + len(text) - 1, n_rows + frame.height, read_block(stream)

    return Table(name, ("label", "features"), batches, formula=FORMULA)


def read_pairs(cells: pl.Series, places: Places) -> Any:
    """A CSR array whose column j holds index j."""
    text = cells.cast(pl.String).fill_null("")
    starts = np.append(0, text.str.count_matches(":", literal=True).to_numpy().cumsum(dtype=int))
    spans = pool.spans(len(text), len(text) * _PAIRS_AT_ONCE // max(starts[-1], 1))
    indices, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for first, stop in spans:
        pairs, own = _parsed(text[first:stop]), slice(starts[first], starts[stop])
        if pairs is None or pairs.height != own.stop - own.start:
            raise _not_a_pair(text, places)
        indices[own], values[own] = (column.to_numpy() for column in pairs)

    def place(entry: int) -> str:
        return places(int(np.searchsorted(starts, entry, side="right")) - 1)

    falls = np.concatenate([[False], indices[1:] <= indices[:-1], [False]])
    falls[starts] = False
    for at in np.flatnonzero(falls)[:1]:
        raise DataError(f"The indices in {place(at)} do not rise. List each once, in order.")
    for at in np.flatnonzero((indices < 0) | (indices > MAX_INDEX) | ~np.isfinite(values))[:1]:
        raise DataError(
            f"The pair {indices[at]}:{values[at]} in {place(at)} is out of range. "
            f"Values must be finite, and indices from 0 to {MAX_INDEX:,}."
        )
    if len(values) < 2**31:
        starts = starts.astype(np.int32)
    shape = len(text), indices.max(initial=0) + 1
    return sparse.csr_array((values, indices.astype(starts.dtype, copy=False), starts), shape)


def _not_a_pair(text: pl.Series, places: Places) -> DataError:
    leftover = text.str.replace(rf"^({_PAIR}( +|$))*", "")
    row = (leftover != "").arg_max() or 0
    return DataError(
        f"{quoted(leftover[row].split(' ')[0])} in {places(row)} is not an index:value pair, "
        "such as 3:0.5. Correct that line."
    )


def _parsed(text: pl.Series) -> pl.DataFrame | None:
    """With a line for each pair, this is CSV. None if anything is not a pair."""
    lines = b" ".join([b"0:0", *text.cast(pl.Binary).to_list(), b""]).replace(b" ", b"\n")
    schema: Any = {"index": pl.Int32, "value": pl.Float64}
    try:
        pairs = pl.read_csv(lines, has_header=False, separator=":", quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    whole = pairs.drop_nulls()
    return whole[1:] if all(column.count() == whole.height for column in pairs) else None
