"""LIBSVM text: a label, then index:value pairs.

It is presented as a table with two columns, `label` and `features`, so that everything but the
reading of the pairs is shared with other formats.
"""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import polars as pl

from separatrix.errors import DataError
from separatrix.tables.account import quoted
from separatrix.tables.delimited import read_block
from separatrix.tables.table import Batch, Places, Table

FORMULA = "label ~ features"
MAX_INDEX = 20_000_000
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_PAIR = rf"[0-9]{{1,9}}:{_NUMBER}"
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
            text = pl.Series(block.split("\n")).str.replace("#.*", "").str.strip_chars()
            filled = text != ""
            parts = r"^(?<label>[^\s:]+(?:\s+|$))?(?:qid:\d+\s*)?(?<features>.*)"
            frame = text.filter(filled).str.extract_groups(parts).struct.unnest()
            frame = frame.with_columns(
                pl.col("label").str.strip_chars(), pl.col("features").cast(pl.Binary)
            )
            yield Batch(frame, Places(n_rows, "line", filled.arg_true() + line))
            line, n_rows, block = line + len(text) - 1, n_rows + frame.height, read_block(stream)

    return Table(name, ("label", "features"), batches, formula=FORMULA)


def read_pairs(cells: pl.Series, places: Places) -> Any:
    """A CSR array whose column j holds index j."""
    import numpy as np
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    text = cells.cast(pl.String).fill_null("")
    leftover = text.str.replace(rf"^({_PAIR}([ \t]+|$))*", "")
    for row in (leftover != "").arg_true().head(1):
        raise DataError(
            f"{quoted(leftover[row].split(' ')[0])} in {places(row)} is not an index:value pair, "
            "such as 3:0.5. Correct that line."
        )
    if len(text) == 0:
        return sparse.csr_array((0, 1))
    try:
        X, _ = load_svmlight_file(
            io.BytesIO(("0 " + text).str.join("\n")[0].encode()), zero_based=True
        )
    except ValueError:
        indices = text.str.extract_all("[0-9]+:").list.eval(
            pl.element().str.strip_suffix(":").cast(pl.Int64).diff() <= 0
        )
        row = indices.list.any().arg_max() or 0
        raise DataError(
            f"The indices in {places(row)} do not rise. List each once, in order."
        ) from None
    for at in np.flatnonzero((X.indices > MAX_INDEX) | ~np.isfinite(X.data))[:1]:
        raise DataError(
            f"The pair {X.indices[at]}:{X.data[at]} in "
            f"{places(np.searchsorted(X.indptr, at, side='right') - 1)} is too large. "
            f"Values must be finite, and indices at most {MAX_INDEX:,}."
        )
    positions = np.int32 if X.nnz < 2**31 else np.int64
    return sparse.csr_array(
        (X.data, X.indices.astype(positions), X.indptr.astype(positions)), shape=X.shape
    )
