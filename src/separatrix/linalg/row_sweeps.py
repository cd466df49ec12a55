"""One row at a time, for a matrix that is in memory.

Storage is as in CSR: `starts`, `columns` and `data`. A full row needs no column numbers, so dense
and sparse data share the compiled code.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from separatrix.linalg import padded, pool, simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.columns import add_line, line_dot
from separatrix.linalg.dense import DenseMatrix
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import SparseMatrix

_MOST_COPIED_CELLS = 1 << 25
_CELLS_PER_PIECE = 1 << 20


class StoredRows:
    """The matrix is these rows less `shift`."""

    def __init__(self, starts: Ints, columns: Ints, data: Floats, shift: Floats) -> None:
        self.arrays, self.shift = (starts, columns, data), shift
        self.is_dense = len(data) == (len(starts) - 1) * len(shift)
        #: Each stored row's product with `shift`, and its squared distance from it.
        self.along, self.squared_lengths = np.empty((2, len(starts) - 1))
        size = 1 + _CELLS_PER_PIECE * len(self.along) // (1 + len(data))
        given = *self.arrays, shift, float(shift @ shift), self.along, self.squared_lengths
        pool.run(lambda span: _measure(*given, *span), pool.spans(len(self.along), size))

    def products(self) -> Floats:
        """XXᵀ."""
        total = self._dense_products() if self.is_dense else self._sparse_products()
        half = self.along - float(self.shift @ self.shift) / 2
        total -= half
        total -= half[:, None]
        return total

    def _sparse_products(self) -> Floats:
        (starts, columns, data), n = self.arrays, len(self.along)
        rows = sparse.csr_array((data, columns, starts), (n, len(self.shift)))
        turned, spans = rows.T.tocsr(), pool.spans(n, 1 + 10**8 // (1 + len(data)))
        return np.vstack(pool.run(lambda span: (rows[slice(*span)] @ turned).toarray(), spans))

    def _dense_products(self) -> Floats:
        n, p = len(self.along), len(self.shift)
        values, total = self.arrays[2].reshape(n, p), np.zeros((n, n))
        width = min(10**10 // n**2, p if n * n * p < 5e7 else -(-p // 2))
        pieces = [values[:, start:stop] for start, stop in pool.spans(p, width)]
        for first in range(0, len(pieces), 2):
            for product in pool.run(lambda some: some @ some.T, pieces[first : first + 2]):
                total += product
        return total


def rows_of(X: Matrix, spread: Floats) -> StoredRows | None:
    """None where the rows can neither be read where they lie nor are few enough to copy."""
    if found := _in_place(X, spread):
        return StoredRows(*found)
    if math.prod(X.shape) > _MOST_COPIED_CELLS:
        return None
    values = np.empty(X.shape)

    def copy(span: tuple[int, int]) -> None:
        values[slice(*span)] = X.take(np.arange(*span)).to_dense()

    pool.run(copy, pool.spans(len(values), _CELLS_PER_PIECE // 8 // X.shape[1]))
    return StoredRows(*_full_rows(values), np.zeros(X.shape[1]))


def bordered(X: Matrix, spread: Floats) -> Floats:
    """[1 X] as a padded table. Columns of no `spread` are exactly zero."""
    n, p = X.shape
    table = padded.aligned(n, padded.padded_width(p + 1))
    starts, columns, data, shift = _in_place(X, spread) or (*_full_rows(X.to_dense()), np.zeros(p))
    _fill(starts, columns, data, shift, spread, table)
    return table


def _in_place(X: Matrix, spread: Floats) -> tuple[Ints, Ints, Floats, Floats] | None:
    if isinstance(X, SparseMatrix):
        starts, columns, data = X.values.indptr, X.values.indices, X.values.data
        if data.dtype != np.float64 or (X.scale != 1).any():
            data = data / X.scale[columns]
        columns = np.ascontiguousarray(columns, np.int32).view(np.uint32)
        return starts.astype(np.uint64), columns, _flat(data), X.center / X.scale
    if isinstance(X, DenseMatrix) and X.values.dtype == np.float64 and X.values.flags.c_contiguous:
        is_near = X.center @ X.center <= 1e3 * (spread @ spread)
        if is_near and not np.count_nonzero(X.scale != 1):
            return *_full_rows(X.values), X.center
    return None


def _full_rows(values: Floats) -> tuple[Ints, Ints, Floats]:
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.uint64)
    return starts, np.empty(0, np.uint32), _flat(values)


def _flat(values: Floats) -> Floats:
    view = values.ravel().view()
    view.flags.writeable = False  # One compilation then serves read-only input too.
    return view


@lean
def _fill(
    starts: Ints, columns: Ints, data: Floats, shift: Floats, spread: Floats, table: Floats
) -> None:
    width, first = table.shape[1], table[0]
    for j in range(width):
        first[j] = 1.0 if j == 0 else -shift[j - 1] if j <= len(shift) else 0.0
    for i in range(len(table) - 1, -1, -1):
        for j in range(0, width, simd.lanes(table)):
            simd.store(table, i * width + j, simd.load(table, j))
        add_line(starts, columns, data, np.uint64(i), 1.0, table[i][1 : 1 + len(shift)])
    for j in range(len(spread)):
        for i in range(0 if spread[j] else len(table)):
            table[i, j + 1] = 0.0


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading the element at a flat position. A position out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, types.intp), generate


@lean
def prefetch_row(starts: Ints, columns: Ints, data: Floats, row: Any) -> None:
    for entry in range(starts[row], min(starts[row + 1], starts[row] + np.uint64(256)), 16):
        prefetch(data, entry)
        prefetch(data, entry + 8)
        prefetch(columns, entry if len(columns) else 0)


@lean
def _measure(
    starts: Ints, columns: Ints, data: Floats, shift: Floats, squared_shift: float, along: Floats,
    squared_lengths: Floats, first: int, last: int,
) -> None:  # fmt: skip
    for i in range(first, last):
        along[i], total = line_dot(starts, columns, data, i, shift), squared_shift
        for entry in range(starts[i], starts[i + 1]):
            total += data[entry] * data[entry]
        squared_lengths[i] = max(total - 2 * along[i], 0.0)
