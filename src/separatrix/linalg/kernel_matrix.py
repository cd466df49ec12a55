"""The products that a solver needs from a kernel matrix, however its values are come by."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg import kernel_tiles, pool, simd
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.kernel_lines import Lines
from separatrix.linalg.kernel_points import Embedding, Points
from separatrix.linalg.kernel_tiles import DensePoints, Target

# In processor cycles. A shorter task is not worth a thread, and a longer one would delay Ctrl-C.
_SHORTEST_TASK, _LONGEST_TASK = 400_000, 200_000_000
#: From this many cycles an entry, copying it is much cheaper than computing it again.
DEAR = 6.0
#: The lines of a square block hold whole vectors, so they are a multiple of this long.
PADDING = simd.VECTOR_BYTES // 4
_STRIP = 64
_ENTRIES_PER_BLOCK = 1 << 20
_NOTHING = np.empty(0)
_NO_SLOTS = np.empty(0, np.intp)


class KernelMatrix(ABC):
    """K[i, j], for rows i and columns j given as arrays of indices."""

    dtype: Any = np.dtype(np.float64)
    #: Roughly the processor cycles that one entry takes.
    cost: float
    is_thread_safe = True

    @abstractmethod
    def fill(self, rows: Ints, columns: Ints, block: Floats, slots: Ints) -> None:
        """Write row ``rows[i]``, at `columns`, to the start of ``block[slots[i]]``."""

    def block(self, rows: Ints, columns: Ints) -> Floats:
        block = np.empty((len(rows), len(columns)), self.dtype)
        # Strided indices would have every tile compiled a second time.
        rows, columns = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
        self.fill(rows, columns, block, np.arange(len(rows)))
        return block

    def square(self, rows: Ints) -> Floats:
        """K[rows, rows], with the last column repeated up to a multiple of `PADDING`."""
        return self.block(rows, padded(rows))

    def times(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        """K[rows, columns]·coef in float64, for coef of one column or of several."""
        coef = coef.astype(self.dtype, copy=False)

        def product(span: tuple[int, int]) -> Floats:
            sums = np.zeros((span[1] - span[0], *coef.shape[1:]))
            for start, stop in pool.spans(len(columns), 512):
                sums += self.block(rows[slice(*span)], columns[start:stop]) @ coef[start:stop]
            return sums

        with pool.threads(None if self.is_thread_safe else 1):
            return np.concatenate(pool.run(product, pool.spans(len(rows), 512)))

    def lines(self, rows: Ints) -> Lines | None:
        """K[rows, rows] with no line computed yet, if compiled code can compute them singly."""
        return None

    def _parts(self, length: int, other_length: int) -> list[slice]:
        """As few tasks as keep every thread busy, since each has set-up of its own."""
        cycles, threads = length * other_length * self.cost, pool.width()
        if cycles < (_LONGEST_TASK if threads == 1 else 2 * _SHORTEST_TASK):
            return [slice(0, length)]
        waves = cycles // (_LONGEST_TASK * threads)
        tasks = max(1, min(threads, cycles // _SHORTEST_TASK) + waves * threads)
        return [slice(*span) for span in pool.spans(length, math.ceil(length / tasks))]


def padded(indices: Ints, multiple: int = PADDING) -> Ints:
    return np.concatenate([indices, indices[-1:].repeat(-len(indices) % multiple)])


class ComputedKernel(KernelMatrix):
    """A built-in kernel between two sets of embedded points."""

    def __init__(self, embedding: Embedding, left: Points, right: Points) -> None:
        self.dtype = left.bias.dtype
        self.cost = embedding.cost * left.values.itemsize / 4
        self._function = embedding.function, embedding.degree
        self._left, self._right = left, right
        is_dense = isinstance(left, DensePoints)
        self._tiles: Any = kernel_tiles.dense_tiles if is_dense else kernel_tiles.sparse_tiles

    def fill(self, rows: Ints, columns: Ints, block: Floats, slots: Ints) -> None:
        def fill_columns(part: slice) -> None:
            target = Target(*self._function, _NOTHING, _NOTHING, block, slots, part.start)
            self._tiles(self._left, rows, self._right, columns[part], target)

        pool.run(fill_columns, self._parts(len(columns), len(rows)))

    def square(self, rows: Ints) -> Floats:
        size = len(rows)
        if self.cost < DEAR or size <= _STRIP:
            return super().square(rows)
        block = np.empty((size, size + -size % PADDING), self.dtype)

        def fill_strip(start: int) -> None:
            """Compute from the diagonal down, and copy that to its mirror image."""
            stop = min(start + _STRIP, size)
            target = Target(
                *self._function, _NOTHING, _NOTHING, block, np.arange(start, size), start
            )
            self._tiles(self._left, rows[start:], self._right, rows[start:stop], target)
            _mirror(block, start, stop)

        pool.run(fill_strip, range(0, size, _STRIP))
        block[:, size:] = block[:, size - 1 : size]
        return block

    def times(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        if coef.ndim > 1:
            return self._times_several(rows, columns, np.ascontiguousarray(coef))
        sums, no_block = np.zeros(len(rows)), np.empty((0, 0), self.dtype)
        coef = np.ascontiguousarray(coef)

        def sum_rows(part: slice) -> None:
            target = Target(*self._function, coef, sums[part], no_block, _NO_SLOTS, 0)
            self._tiles(self._left, rows[part], self._right, columns, target)

        pool.run(sum_rows, self._parts(len(rows), len(columns)))
        return sums

    def lines(self, rows: Ints) -> Lines | None:
        if not isinstance(self._left, DensePoints) or self._function[0] != kernel_tiles.EXP2:
            return None
        across = padded(rows, kernel_tiles.NARROWEST_CHUNK)
        block, slots = np.empty((len(rows), len(across)), self.dtype), np.full(len(rows), -1)
        return Lines(
            self._left, across, Target(*self._function, _NOTHING, _NOTHING, block, slots, 0)
        )

    def _times_several(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        """Work on transposed blocks, where the many zeros in such a `coef` cost nothing."""
        sums = np.zeros((coef.shape[1], len(rows)))
        height = max(1, min(len(columns), _ENTRIES_PER_BLOCK // 8 // len(rows)))
        block, slots = np.empty((height, len(rows)), self.dtype), np.arange(height)
        target = Target(*self._function, _NOTHING, _NOTHING, block, slots, 0)
        for start in range(0, len(columns), height):
            pool.checkpoint()
            some = slice(start, start + height)
            self._tiles(self._right, columns[some], self._left, rows, target)
            _add_multiples(block, coef[some], sums)
        return sums.T


@lean
def _mirror(block: Floats, start: int, stop: int) -> None:
    """Copy what lies below these rows' diagonal square to its right."""
    for top in range(stop, len(block), 32):
        for i in range(start, stop):
            for j in range(top, min(top + 32, len(block))):
                block[np.uint64(i), np.uint64(j)] = block[np.uint64(j), np.uint64(i)]


@lean
def _add_multiples(block: Floats, coef: Floats, sums: Floats) -> None:
    """sums += coefᵀ·block."""
    for j in range(len(coef)):
        for k in range(coef.shape[1]):
            factor, source, destination = coef[j, k], block[j], sums[k]
            if factor != 0:
                for i in range(len(destination)):
                    destination[i] += factor * source[i]


class StoredKernel(KernelMatrix):
    """Values that are already in memory, with column j of the kernel in ``values[j]``."""

    cost = 1.5

    def __init__(self, values: Floats) -> None:
        self._values, self.dtype = values, values.dtype

    def square(self, rows: Ints) -> Floats:
        """The result may be the stored values themselves, so it must not be changed."""
        size, stride = self._values.shape
        if len(rows) == size and stride % PADDING == 0 and (rows == np.arange(size)).all():
            return self._values
        return super().square(rows)

    def fill(self, rows: Ints, columns: Ints, block: Floats, slots: Ints) -> None:
        """Only for a symmetric matrix, since this reads along the stored rows."""
        pool.run(
            lambda part: _gather(self._values, rows[part], columns, block, slots[part]),
            self._parts(len(rows), len(columns)),
        )

    def times(self, rows: Ints, columns: Ints, coef: Floats) -> Floats:
        sums = np.zeros(len(rows))
        pool.run(
            lambda part: _add_columns(self._values, rows[part], columns, coef, sums[part]),
            self._parts(len(rows), len(columns)),
        )
        return sums


@lean
def _gather(values: Floats, rows: Ints, columns: Ints, block: Floats, slots: Ints) -> None:
    for i in range(len(rows)):
        source, destination = values[rows[i]], block[slots[i]]
        for j in range(len(columns)):
            destination[j] = source[np.uint64(columns[j])]


@lean
def _add_columns(values: Floats, rows: Ints, columns: Ints, coef: Floats, sums: Floats) -> None:
    is_run = len(rows) > 0
    for i in range(len(rows)):
        is_run &= rows[i] == rows[0] + i
    if is_run:
        add_stored(values, rows[0], columns, coef, sums)
        return
    for j in range(len(columns)):
        source, factor = values[columns[j]], coef[j]
        for i in range(len(rows)):
            sums[i] += factor * source[np.uint64(rows[i])]


@lean
def add_stored(values: Floats, start: int, columns: Ints, coef: Floats, sums: Floats) -> None:
    """sums += coef·values[columns, start:]. Memory is faster with several lines on their way."""
    last = len(columns) - 1
    for j in range(0, len(columns), 6):
        a, p = values[columns[j], start:], coef[j]
        b, q = values[columns[min(j + 1, last)], start:], coef[j + 1] if j + 1 <= last else 0.0
        c, r = values[columns[min(j + 2, last)], start:], coef[j + 2] if j + 2 <= last else 0.0
        d, s = values[columns[min(j + 3, last)], start:], coef[j + 3] if j + 3 <= last else 0.0
        e, t = values[columns[min(j + 4, last)], start:], coef[j + 4] if j + 4 <= last else 0.0
        f, u = values[columns[min(j + 5, last)], start:], coef[j + 5] if j + 5 <= last else 0.0
        for i in range(len(sums)):
            sums[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i] + t * e[i] + u * f[i]


class CallableKernel(KernelMatrix):
    """A user's function, which returns the matrix of kernel values between two sets of rows."""

    cost = 100.0
    is_thread_safe = False

    def __init__(self, function: Callable[..., Any], left: Features, right: Features) -> None:
        self._function, self._left, self._right = function, left, right

    def fill(self, rows: Ints, columns: Ints, block: Floats, slots: Ints) -> None:
        if len(columns) == 0:
            return
        right = self._right[columns].astype(np.float64, copy=False)
        for start, stop in pool.spans(len(rows), _ENTRIES_PER_BLOCK // len(columns)):
            left = self._left[rows[start:stop]].astype(np.float64, copy=False)
            values = self._function(left, right)
            values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
            if values.shape != (stop - start, len(columns)):
                raise DataError(
                    f"The kernel function must return one value for each pair of rows, of shape "
                    f"{(stop - start, len(columns))}, but it returned shape {values.shape}."
                )
            if not np.isfinite(values).all():
                raise DataError("The kernel function returned NaN or infinity.")
            block[slots[start:stop], : len(columns)] = values
