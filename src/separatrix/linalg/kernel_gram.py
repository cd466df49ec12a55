"""The kernel matrix of the training rows, at each precision in which it can be had."""

import threading
from typing import Any

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Device
from separatrix.linalg.kernel_matrix import DEAR, ComputedKernel, KernelMatrix, StoredKernel
from separatrix.linalg.kernel_points import Embedding, Kernel
from separatrix.linalg.kernel_tensor import kernel_between, points_for

_CELLS_PER_AUDIT = 1 << 20
_FEW_ROWS = 4500


class Gram:
    """A matrix that the user supplies, as values or as a function. It has one precision."""

    def __init__(self, matrix: KernelMatrix, cache_bytes: int) -> None:
        self._matrix, self.cache_bytes = matrix, cache_bytes
        self.is_thread_safe = matrix.is_thread_safe

    def exact(self) -> KernelMatrix:
        return self._matrix

    def rough(self) -> KernelMatrix:
        """A float32 matrix to search with, or the exact one where there is none."""
        return self._matrix

    def audit(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        """``exact().times(...)`` for a few rows, without the memory that `exact` may take."""
        return self._matrix.times(rows, columns, coef)

    def share(self, entries: float) -> None:
        """Prepare for several problems, which would compute about this many entries in all."""


class ComputedGram(Gram):
    """A built-in kernel. Its rows are embedded once for all the problems that use them."""

    is_thread_safe = True

    def __init__(
        self, kernel: Kernel, X: Features, cache_bytes: int, device: Device = None
    ) -> None:
        self._embedding, self._X, self.cache_bytes = Embedding(kernel, X, device), X, cache_bytes
        self._matrices: dict[Any, KernelMatrix] = {}
        self._lock = threading.Lock()
        self._is_shared = False
        self._is_dear = self._embedding.device is None and self._embedding.cost >= DEAR
        #: Whether to hold the whole matrix, in the first precision that is asked for. By symmetry
        #: that costs half of its entries, which is less than most fits of this size compute.
        self._stores_first = self._is_dear and X.shape[0] <= _FEW_ROWS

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
                matrix = kernel_between(self._embedding, points, points)
                n_rows = self._X.shape[0]
                size = n_rows**2 * matrix.dtype.itemsize
                if self._stores_first and size <= self.cache_bytes:
                    matrix = StoredKernel(matrix.square(np.arange(n_rows)))
                    self.cache_bytes -= size
                self._stores_first = False
                self._matrices[dtype] = matrix
            return self._matrices[dtype]

    def audit(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        probes = self._embedding.points(self._X[rows], np.float64)

        def product(span: tuple[int, int]) -> Floats:
            points = self._embedding.points(self._X[columns[slice(*span)]], np.float64)
            kernel = ComputedKernel(self._embedding, points, probes)
            return coef[slice(*span)] @ kernel.block(
                np.arange(span[1] - span[0]), np.arange(len(rows))
            )

        size = _CELLS_PER_AUDIT // (len(rows) + self._X.size // self._X.shape[0])
        return np.sum(pool.run(product, pool.spans(len(columns), size)), axis=0)

    def share(self, entries: float) -> None:
        self._is_shared = True
        whole = self._X.shape[0] ** 2
        self._stores_first = self._is_dear and whole < 2 * entries
        if self._stores_first:
            self.rough()  # Now, while every thread can help.
