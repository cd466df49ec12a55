"""A few rows that stand for a table too large to hold, for deciding how to read it.

They are an even sample, a witness to each value of every column that has few, and any rows that a
pass over the whole table could not read by what the others had shown.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import polars as pl
import polars.selectors as cs

from separatrix.linalg.arrays import Ints
from separatrix.linalg.spread import Spread, only, total
from separatrix.tables.table import Batch, Places, stacked

_SAMPLE_CELLS = 1 << 20
_FEW_VALUES = 50
_ROW = "\0row"


@dataclass(frozen=True)
class _Asked(Places):
    ask: Callable[[int], str] = str

    def __call__(self, position: int) -> str:
        return self.ask(position)


class Digest:
    def __init__(self, pieces: Spread, columns: Sequence[str]) -> None:
        heights = total(lambda piece: [piece.frame.height], pieces)
        self.pieces, self.n_rows = pieces, sum(heights)
        self._starts = [0, *accumulate(heights[:-1])]
        #: The position in the table of each piece's first row.
        self.first = Spread.of(pieces.home, self._starts)
        size = min(max(_SAMPLE_CELLS // len(columns), 5000), 100_000, self.n_rows)
        # One row from each stretch, so that no cycle in the rows can hide from it.
        even = (
            (np.arange(size) + np.random.default_rng(0).random(size)) * self.n_rows / max(size, 1)
        )
        ends = np.arange(max(self.n_rows - 3, 0), self.n_rows)
        chosen = np.union1d(even.astype(np.intp), ends) if size < self.n_rows else np.arange(size)
        sample, witnesses = total(
            lambda piece, first: (_at(piece, first, chosen), _witnesses(_numbered(piece, first))),
            *(pieces, self.first),
            join=(stacked, lambda a, b: _witnesses(stacked(a, b))),
        )
        self._frame = _merged(sample, witnesses)

    @property
    def positions(self) -> Ints:
        return self._frame[_ROW].to_numpy()

    def lacks(self, column: str, cells: Sequence[str]) -> list[str]:
        """Those of these cells that none of its rows has in this column."""
        present = set(self._frame[column].unique().cast(pl.String).str.strip_chars())
        return [cell for cell in cells if cell not in present]

    def add(self, positions: Ints) -> None:
        found = total(_at, self.pieces, self.first, np.sort(positions), join=stacked)
        self._frame = _merged(self._frame, found)

    def batch(self) -> Batch:
        positions = self.positions
        return Batch(self._frame.drop(_ROW), _Asked(ask=lambda row: self.place(positions[row])))

    def place(self, position: int) -> str:
        """Where a row of the whole table is, in its file's own terms."""
        piece = int(np.searchsorted(self._starts, position, side="right")) - 1
        row = position - self._starts[piece]
        return total(lambda batch: batch.places(row), only(self.pieces, [piece]))


def _numbered(piece: Batch, first: int) -> pl.DataFrame:
    rows = pl.Series(_ROW, np.arange(first, first + piece.frame.height))
    return piece.frame.with_columns(rows)


def _at(piece: Batch, first: int, positions: Ints) -> pl.DataFrame:
    own = positions[slice(*np.searchsorted(positions, [first, first + piece.frame.height]))]
    return _detached(_numbered(piece, first)[own - first])


def _witnesses(frame: pl.DataFrame) -> pl.DataFrame:
    """Each value's first and last row, and the one with fewest gaps, as a fit may drop those."""
    gaps = frame.select(pl.sum_horizontal(pl.all().is_null(), cs.float().is_nan())).to_series()
    fullest = np.argsort(gaps.to_numpy(), kind="stable") if gaps.max() else None
    chosen = np.zeros(frame.height, bool)
    for column in frame.drop(_ROW):
        is_plain = not (column.dtype.is_nested() or column.dtype == pl.Object)
        if is_plain and column.head(500).n_unique() <= _FEW_VALUES:
            firsts = column.arg_unique().to_numpy()
            if len(firsts) <= _FEW_VALUES:
                chosen[firsts] = chosen[::-1][column.reverse().arg_unique().to_numpy()] = True
                if fullest is not None:
                    chosen[fullest[column[fullest].arg_unique().to_numpy()]] = True
    return _detached(frame.filter(chosen))


def _detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Rows picked from a piece share its text, and would keep all of that in memory."""
    return frame.with_columns(pl.col(pl.String) + "")


def _merged(*frames: pl.DataFrame) -> pl.DataFrame:
    return stacked(*frames).unique(_ROW).sort(_ROW)
