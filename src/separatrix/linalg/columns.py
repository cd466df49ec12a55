"""Some columns of a matrix, standardised and stored one after another, for a lasso to work on.

Storage is as in CSC: `starts`, `rows` and `data`. A full column needs no row numbers, so dense and
sparse data share the compiled code.
"""

from typing import Any

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.dense import DenseMatrix
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import SparseMatrix, gathered_dot

_CELLS_PER_COPY = 1 << 17


class Columns:
    """Column j of the matrix is the stored column ``places(j)``, less ``shift[places(j)]``."""

    arrays: tuple[Ints, Ints, Floats]
    shift: Floats
    #: Dense columns as the rows of an array.
    lines: Floats | None = None

    def places(self, columns: Ints) -> Ints:
        """Where these columns, which must ascend, are stored."""
        return columns

    def lengths(self, places: Ints) -> Ints:
        """How many values are stored at each place."""
        return self.arrays[0][places + 1] - self.arrays[0][places]


class SparseColumns(Columns):
    def __init__(self, matrix: Matrix) -> None:
        array, self.shift = matrix.by_column()
        rows = array.indices.astype(np.int32, copy=False).view(np.uint32)
        self.arrays = array.indptr.astype(np.uint64), rows, array.data


class DenseColumns(Columns):
    """Each column is copied out when it is first asked for."""

    lines: Floats

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._place, self._count = matrix, np.full(matrix.shape[1], -1), 0
        self._reserve(0)

    def _reserve(self, count: int) -> None:
        n_rows = self._matrix.shape[0]
        self.lines, self.shift = np.empty((count, n_rows)), np.zeros(count)
        starts = np.arange(0, (count + 1) * n_rows, n_rows, dtype=np.uint64)
        self.arrays = starts, np.empty(0, np.uint32), self.lines.ravel()

    def places(self, columns: Ints) -> Ints:
        missing = columns[self._place[columns] < 0]
        first, last, held = self._count, self._count + len(missing), self.lines
        if last > len(held):
            self._reserve(min(4 * last, len(self._place)))
            self.lines[:first] = held[:first]
        if len(missing):
            self._fetch(missing, self.lines[first:last])
            self._place[missing], self._count = np.arange(first, last), last
        return self._place[columns]

    def _fetch(self, columns: Ints, out: Floats) -> None:
        matrix = self._matrix
        if not isinstance(matrix, DenseMatrix):
            out[:] = matrix.take_columns(columns).to_dense().T
            return
        given = matrix.values, columns, matrix.center, matrix.scale, out
        if out.size <= _CELLS_PER_COPY:
            _copy_columns(*given, 0, out.shape[1])
        else:
            pieces = pool.spans(out.shape[1], max(128, _CELLS_PER_COPY // len(columns)))
            pool.run(lambda span: _copy_columns(*given, *span), pieces)


def columns_of(matrix: Matrix) -> Columns:
    return SparseColumns(matrix) if isinstance(matrix, SparseMatrix) else DenseColumns(matrix)


@lean
def _copy_columns(
    X: Any, columns: Ints, center: Floats, scale: Floats, out: Floats, first: int, last: int
) -> None:
    # A few rows at a time, so that both what is read and what is written stay in the cache.
    for start in range(first, last, 32):
        for c in range(len(columns)):
            j = np.uint64(columns[c])
            middle, unit = center[j], 1 / scale[j]
            for i in range(np.uint64(start), np.uint64(min(last, start + 32))):
                out[c, i] = (X[i, j] - middle) * unit


@lean
def line_dot(starts: Ints, rows: Ints, data: Floats, place: Any, vector: Floats) -> float:
    """The product of a vector with one stored column, or with one row of what is stored by row."""
    first, last = starts[place], starts[place + 1]
    if last - first < len(vector):
        return gathered_dot(rows, data, first, last, vector)
    total = 0.0
    for i in range(last - first):
        total += data[first + i] * vector[i]
    return total


@lean
def add_line(
    starts: Ints, rows: Ints, data: Floats, place: Any, factor: float, out: Floats
) -> None:
    """Add a multiple of one stored column, or of one row of what is stored by row."""
    first, last = starts[place], starts[place + 1]
    if last - first == len(out):
        for j in range(last - first):
            out[j] += factor * data[first + j]
    else:
        for entry in range(first, last):
            out[rows[entry]] += factor * data[entry]


@lean
def set_scores(
    starts: Ints, rows: Ints, data: Floats, shift: Floats, places: Ints, coef: Floats, out: Floats
) -> None:
    """out = coef·[1 X]ᵀ, where X is the columns at `places`."""
    for k in range(len(coef)):
        level = coef[k, 0]
        for c in range(len(places)):
            level -= coef[k, c + 1] * shift[places[c]]
        for i in range(out.shape[1]):
            out[k, i] = level
        for c in range(len(places)):
            if coef[k, c + 1] != 0:
                add_line(starts, rows, data, places[c], coef[k, c + 1], out[k])


@lean
def set_sums(
    starts: Ints, rows: Ints, data: Floats, shift: Floats, places: Ints, values: Floats, out: Floats
) -> None:
    """out = values·[1 X], where X is the columns at `places`."""
    for k in range(len(values)):
        total, own = 0.0, values[k]
        for i in range(len(own)):
            total += own[i]
        out[k, 0] = total
        for c in range(len(places)):
            product = line_dot(starts, rows, data, places[c], own)
            out[k, c + 1] = product - total * shift[places[c]]
