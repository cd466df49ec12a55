"""The kernel matrix of the training rows, at each precision in which it can be had."""

import threading
from typing import Any

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Device
from separatrix.linalg.kernel_lines import Lines
from separatrix.linalg.kernel_matrix import DEAR, ComputedKernel, KernelMatrix, StoredKernel
from separatrix.linalg.kernel_points import Embedding, Kernel
from separatrix.linalg.kernel_tensor import kernel_between, points_for

_CELLS_PER_AUDIT, _CELLS_WORTH_KEEPING = 1 << 17, 1 << 20
#: Up to this many rows, the whole block costs less than the rounds that would compute parts of it.
#: A dear one is halved by symmetry.
_FEW_ROWS, _FEW_DEAR_ROWS = 1100, 4500
_ROWS_FOR_LINES = 450, 4000


class Gram:
    """A matrix that the user supplies, as values or as a function. It has one precision."""

    #: Whether several problems, perhaps on several threads, use the matrix.
    _is_shared = False
    #: The most rows whose block is computed whole, and the last such rows with their block.
    _most_stored = _FEW_ROWS
    _last: tuple[Ints, KernelMatrix] | None = None

    def __init__(self, matrix: KernelMatrix, cache_bytes: int) -> None:
        self._matrix, self.cache_bytes = matrix, cache_bytes
        self.is_thread_safe = matrix.is_thread_safe

    def exact(self) -> KernelMatrix:
        return self._matrix

    def rough(self) -> KernelMatrix:
        """A float32 matrix to search with, or the exact one where there is none."""
        return self._matrix

    def stored(self, matrix: KernelMatrix, rows: Ints) -> KernelMatrix | None:
        """K[rows, rows] in memory, from `exact` or `rough`, if the rows are few enough.

        A lone problem gets the same block again, since a budget solves it at many costs.
        """
        fits = self._has_room_for(matrix, len(rows))
        if self._is_shared:
            return StoredKernel(matrix.square(rows)) if fits and len(rows) <= _FEW_ROWS else None
        last = self._last
        if last and last[1].dtype == matrix.dtype and np.array_equal(last[0], rows):
            return last[1]
        self._last = last = None  # Before its successor is allocated.
        if fits and len(rows) <= self._most_stored:
            self._last = last = rows, StoredKernel(matrix.square(rows))
        return last[1] if last else None

    def lines(self, matrix: KernelMatrix, rows: Ints) -> Lines | None:
        """K[rows, rows] to be computed as it is read, where that beats rounds of blocks.

        Short rounds hand the GIL back and forth, so problems side by side would gain nothing.
        """
        fewest, most = _ROWS_FOR_LINES
        suits = self._is_shared and fewest <= len(rows) <= most and matrix.cost < DEAR
        return matrix.lines(rows) if suits and self._has_room_for(matrix, len(rows)) else None

    def _has_room_for(self, matrix: KernelMatrix, n_rows: int) -> bool:
        return n_rows**2 * matrix.dtype.itemsize <= self.cache_bytes

    def audit(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        """``exact().times(...)`` for a few rows, without the memory that `exact` may take."""
        return self._matrix.times(rows, columns, coef)

    def share(self, entries: float, is_exact: bool) -> None:
        """Prepare for several problems, which would compute about this many entries in all."""
        self._is_shared = True


class ComputedGram(Gram):
    """A built-in kernel. Its rows are embedded once for all the problems that use them."""

    is_thread_safe = True

    def __init__(
        self, kernel: Kernel, X: Features, cache_bytes: int, device: Device = None
    ) -> None:
        self._embedding, self._X, self.cache_bytes = Embedding(kernel, X, device), X, cache_bytes
        self._matrices: dict[Any, KernelMatrix] = {}
        self._lock = threading.Lock()
        if device is None and self._embedding.cost >= DEAR:
            self._most_stored = _FEW_DEAR_ROWS

    def exact(self) -> KernelMatrix:
        if not self._is_shared:
            self._matrices.pop(np.float32, None)
        return self._in_precision(np.float64)

    def rough(self) -> KernelMatrix:
        return self._in_precision(np.float32) if self._embedding.allows_float32 else self.exact()

    def _in_precision(self, dtype: Any) -> KernelMatrix:
        with self._lock:
            if dtype not in self._matrices:
                points = points_for(self._embedding, self._X, dtype)
                self._matrices[dtype] = kernel_between(self._embedding, points, points)
            return self._matrices[dtype]

    def audit(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        if self._is_shared and self._X.size <= _CELLS_WORTH_KEEPING:
            return self.exact().times(rows, columns, coef)
        probes = self._embedding.points(self._X[rows], np.float64)

        def product(span: tuple[int, int]) -> Floats:
            points = self._embedding.points(self._X[columns[slice(*span)]], np.float64)
            kernel = ComputedKernel(self._embedding, points, probes)
            return coef[slice(*span)] @ kernel.block(
                np.arange(span[1] - span[0]), np.arange(len(rows))
            )

        size = _CELLS_PER_AUDIT // (len(rows) + self._X.size // self._X.shape[0])
        return np.sum(pool.run(product, pool.spans(len(columns), size)), axis=0)

    def share(self, entries: float, is_exact: bool) -> None:
        super().share(entries, is_exact)
        matrix, n_rows = self.exact() if is_exact else self.rough(), self._X.shape[0]
        size = n_rows**2 * matrix.dtype.itemsize
        # By symmetry, the whole matrix costs half of its entries. Now, every thread can help.
        if matrix.cost >= DEAR and n_rows**2 < 2 * entries and size <= self.cache_bytes:
            self._matrices[matrix.dtype.type] = StoredKernel(matrix.square(np.arange(n_rows)))
            self.cache_bytes -= size
