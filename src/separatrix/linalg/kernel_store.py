"""Whole kernel matrices that several threads share, within one bound on their memory."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats
from separatrix.linalg.kernel_matrix import KernelMatrix

_ROWS_PER_TASK = 512
_SECONDS_BETWEEN_CHECKS = 0.05


class _Entry:
    def __init__(self, matrix: KernelMatrix, size: int) -> None:
        self.matrix, self.values = matrix, np.empty((size, size), matrix.dtype)
        self.unclaimed = pool.spans(size, _ROWS_PER_TASK)
        self.n_unfilled, self.n_users = len(self.unclaimed), 0


class KernelStore:
    """Whoever asks for a matrix helps to fill it. An idle one stays until another is made."""

    def __init__(self, capacity: int, workers: int) -> None:
        #: In bytes, and how many threads may ask at once.
        self.capacity, self.workers = capacity, workers
        self._entries: dict[Hashable, _Entry] = {}
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, key: Hashable, matrix: KernelMatrix, size: int) -> Iterator[Floats]:
        """Yield the values of `matrix`, or of the one already known by this key. It must fit."""
        with self._changed:
            while key not in self._entries and not self._make_room(size**2 * matrix.dtype.itemsize):
                self._wait()
            if key not in self._entries:
                self._entries[key] = _Entry(matrix, size)
            entry = self._entries[key]
            entry.n_users += 1
        try:
            self._fill(entry)
            yield entry.values
        finally:
            with self._changed:
                entry.n_users -= 1
                self._changed.notify_all()

    def _wait(self) -> None:
        self._changed.wait(_SECONDS_BETWEEN_CHECKS)
        pool.checkpoint()

    def _make_room(self, n_bytes: int) -> bool:
        self._entries = {key: entry for key, entry in self._entries.items() if entry.n_users}
        taken = sum(entry.values.nbytes for entry in self._entries.values())
        return not taken or taken + n_bytes <= self.capacity

    def _fill(self, entry: _Entry) -> None:
        everything = np.arange(len(entry.values))
        while True:
            with self._changed:
                while entry.n_unfilled and not entry.unclaimed:
                    self._wait()
                if not entry.n_unfilled:
                    return
                span = entry.unclaimed.pop()
            rows = everything[slice(*span)]
            entry.matrix.fill(rows, everything, entry.values, rows)
            with self._changed:
                entry.n_unfilled -= 1
                self._changed.notify_all()
