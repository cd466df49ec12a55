"""Projections onto one row at a time, which pay only where rows are sparse and in memory."""

import numpy as np

from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import SparseMatrix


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


def sparse_rows(X: Matrix) -> SparseRows | None:
    return SparseRows(X) if isinstance(X, SparseMatrix) else None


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
    for i in order:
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
            for entry in range(first, stop):
                coef[columns[entry]] += change * data[entry]
