"""Projections onto one row at a time, for a matrix that is in memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import SparseMatrix

_MOST_COPIED_CELLS = 1 << 25
_CELLS_PER_COPY = 1 << 20


class SparseRows:
    """The rows of a matrix without its centring: the matrix is these rows less `shift`."""

    def __init__(self, X: SparseMatrix) -> None:
        starts, columns, data = X._arrays
        if data.dtype != np.float64 or (X.scale != 1).any():
            data = data / X.scale[columns]
        self._arrays = starts, columns, data
        self.shift = X.center / X.scale
        self.squared_lengths = np.empty(X.shape[0])
        _squared_lengths(starts, data, self.squared_lengths)

    def relax(self, order: Ints, table: Floats, coef: Floats, border: float) -> None:
        """One Gauss-Seidel sweep towards ``coef·[1 xᵢ] + ridgeᵢ·aᵢ = targetᵢ``, in place.

        Each row of `table` is (target, ridge, step, low, high, a, residual). A visit sets the
        residual, moves a by step times it within [low, high], and moves `coef` by as much of
        [border xᵢ].
        """
        _relax(*self._arrays, order, table, coef[:1], coef[1:], border)


def rows_of(X: Matrix) -> SparseRows | None:
    """None where the rows are neither sparse nor few enough to copy."""
    if isinstance(X, SparseMatrix):
        return SparseRows(X)
    n, p = X.shape
    if n * p > _MOST_COPIED_CELLS:
        return None
    values, columns = np.empty((n, p)), np.empty((n, p), np.int32)
    for start, stop in pool.spans(n, _CELLS_PER_COPY // p):
        pool.checkpoint()
        values[start:stop] = X.take(np.arange(start, stop)).to_dense()
        columns[start:stop] = np.arange(p)
    parts = values.ravel(), columns.ravel(), np.arange(n + 1, dtype=np.int32) * p
    return SparseRows(SparseMatrix(sparse.csr_array(parts, (n, p))))


@intrinsic
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading the element at a flat position. A position out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(array, types.intp), generate


@compiled
def _squared_lengths(starts: Ints, data: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += data[entry] * data[entry]
        out[i] = total


@compiled
def _relax(
    starts: Ints, columns: Ints, data: Floats, order: Ints, table: Floats, intercept: Floats,
    coef: Floats, border: float,
) -> None:  # fmt: skip
    one = np.uint64(1)
    for turn in range(len(order)):
        # Rows come in random order, so the processor cannot guess which to fetch next.
        i, soon = order[turn], order[min(turn + 2, len(order) - 1)]
        _prefetch(table, 7 * order[min(turn + 4, len(order) - 1)] + 3)
        for ahead in range(starts[soon], starts[soon + 1], 16):
            _prefetch(columns, ahead)
            _prefetch(data, ahead)
            _prefetch(data, ahead + 8)
        first, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        entry, even, odd = first, 0.0, 0.0
        while entry + one < stop:
            even += data[entry] * coef[columns[entry]]
            odd += data[entry + one] * coef[columns[entry + one]]
            entry += one + one
        if entry < stop:
            even += data[entry] * coef[columns[entry]]
        before = table[i, 5]
        residual = table[i, 0] - table[i, 1] * before - intercept[0] - even - odd
        after = min(max(before + table[i, 2] * residual, table[i, 3]), table[i, 4])
        table[i, 5], table[i, 6] = after, residual
        if after != before:
            change = after - before
            intercept[0] += border * change
            for place in range(first, stop):
                coef[columns[place]] += change * data[place]
