"""A NumPy array as a `Matrix`: row-major or column-major, of any real type, read where it lies."""

from typing import Any

import numpy as np
from scipy import sparse

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.blocked import BlockedMatrix
from separatrix.linalg.jit import compiled

# Smaller blocks would stay in a nearer cache, but threads then lose more in waiting for the GIL.
_BLOCK_BYTES = 1 << 22
_TILE_CELLS = 1 << 16
# Up to this many scales from zero, a centre can be subtracted after a product with no harm.
_MILD_CENTER = 64.0


class DenseMatrix(BlockedMatrix):
    def __init__(
        self, values: Any, center: Floats | None = None, scale: Floats | None = None
    ) -> None:
        if not (values.flags.c_contiguous or values.flags.f_contiguous):
            values = values.copy(order="K")
        self.values = _read_only(values)
        self.shape = n_rows, n_columns = values.shape
        self.stored = values.size
        self.pass_cost, self.gram_cost = self.costs(n_rows, n_columns)
        self.center = np.zeros(n_columns) if center is None else center
        self.scale = np.ones(n_columns) if scale is None else scale
        self._row_major = values.flags.c_contiguous
        #: The same memory as a C-contiguous array, whose lines are either rows or columns.
        self._lines = self.values if self._row_major else self.values.T
        self._absorb_center()

    @staticmethod
    def costs(n_rows: int, n_columns: int) -> tuple[float, float]:
        """`pass_cost` and `gram_cost`."""
        return n_rows * (2 + 0.35 * n_columns), n_rows * (8 + 0.7 * n_columns + 0.01 * n_columns**2)

    def _absorb_center(self) -> None:
        size = np.abs(self.center)
        self._far = bool((size / _MILD_CENTER > self.scale).any())
        if not self._far and size.any():  # Unscaled columns in small units can be far out too.
            reach = np.abs(self.values[:16] - self.center).max(axis=0, initial=0)
            self._far = bool(((reach > 0) & (reach < size / 1e4)).any())
        self._shift = np.zeros(self.shape[1]) if self._far else self.center

    def _block_rows(self, k: int) -> int:
        row_bytes = self.values.itemsize * self.shape[1] + 40 * k
        return max(_BLOCK_BYTES // row_bytes, 64 if self._row_major and k == 1 else 256)

    def _block(self, start: int, stop: int, k: int) -> Any:
        """An array for BLAS if k > 1; otherwise lines, with the block's first line and place."""
        if k > 1:
            rows = self.values[start:stop]
            return rows - self.center if self._far else rows.astype(np.float64, copy=False)
        lines = self._lines
        if self._far:
            centred = _read_only(self.values[start:stop] - self.center)
            lines, start, stop = centred if self._row_major else centred.T, 0, stop - start
        return (lines, start, 0) if self._row_major else (lines, 0, start)

    def _add_scores(self, block: Any, coef: Floats, scores: Floats) -> None:
        if len(coef) > 1:
            scores += coef @ block.T
        else:
            lines, first, start = block
            (_dot_lines if self._row_major else _sum_lines)(lines, first, start, coef, scores)

    def _add_sums(self, block: Any, values: Floats, sums: Floats) -> None:
        if len(values) > 1:
            sums += np.dot(block.T, values.T).T if self._row_major else values @ block
        else:
            lines, first, start = block
            (_sum_lines if self._row_major else _dot_lines)(lines, first, start, values, sums)

    def bordered_gram(self, weight: Floats, *, rough: bool = False) -> Floats:
        weight = np.ascontiguousarray(weight, np.float64)
        width = 1 + self.shape[1]
        height = max(_TILE_CELLS // width, min(2 * width, 1024))
        # Weights of at most 1 keep float32 in range.
        heaviest = float(weight.max(initial=0.0)) or 1.0
        unit, dtype = 1 / self.scale, np.float32 if rough else np.float64
        fill = _fill_rows if self._row_major else _fill_columns

        def share(first: int, last: int) -> Floats:
            rows = first + np.flatnonzero(weight[first:last] > (1e-24 * heaviest if rough else 0))
            roots = np.sqrt(weight[rows] / heaviest)
            total = np.zeros((width, width))
            for start in range(0, len(rows), height):
                pool.checkpoint()
                some = slice(start, start + height)
                count = len(rows[some])
                tile = np.empty((count, width) if self._row_major else (width, count), dtype)
                fill(self._lines, rows[some], roots[some], self.center, unit, tile)
                total += np.dot(tile.T, tile) if self._row_major else np.dot(tile, tile.T)
            return total

        cost = self.gram_cost * np.count_nonzero(weight) / max(1, self.shape[0])
        gram = self._total(share, cost / 2, width**2)
        gram *= heaviest
        return gram

    def squared_lengths(self) -> Floats:
        lengths, unit = np.zeros(self.shape[0]), 1 / self.scale
        measure = _row_lengths if self._row_major else _column_lengths

        def share(start: int, stop: int) -> Floats:
            measure(self._lines, start, self.center, unit, lengths[start:stop])
            return np.zeros(0)

        self._total(share, self.pass_cost, 0)
        return lengths

    def _deviations(self, weight: Floats, row: int, unit: Floats) -> tuple[Floats, Floats]:
        anchor = self.values[row].astype(np.float64)
        add = _row_deviations if self._row_major else _column_deviations

        def share(start: int, stop: int) -> Floats:
            sums = np.zeros((3, self.shape[1]))
            add(self._lines, start, weight[start:stop], anchor, unit, sums)
            return sums

        return anchor, self._total(share, self.pass_cost, self.shape[1])

    def take(self, rows: Ints) -> "DenseMatrix":
        chosen = self._lines.take(rows, axis=0 if self._row_major else 1)
        return DenseMatrix(chosen if self._row_major else chosen.T, self.center, self.scale)

    def take_columns(self, columns: Ints) -> "DenseMatrix":
        chosen = self._lines.take(columns, axis=1 if self._row_major else 0)
        values = chosen if self._row_major else chosen.T
        return DenseMatrix(values, self.center[columns], self.scale[columns])

    def by_column(self) -> tuple[Any, Floats]:
        n_rows, n_columns = self.shape
        index = np.int32 if self.stored < 2**31 else np.int64
        rows = np.tile(np.arange(n_rows, dtype=index), n_columns)
        starts = np.arange(n_columns + 1, dtype=index) * n_rows
        array = sparse.csc_array((self.to_dense().ravel(order="F"), rows, starts), self.shape)
        return array, np.zeros(n_columns)

    def to_dense(self) -> Floats:
        if self.center.any() or (self.scale != 1).any():
            return (self.values - self.center) / self.scale
        return self.values.astype(np.float64, copy=False)


def _read_only(array: Any) -> Any:
    """Writable arrays would need a second compilation of every kernel."""
    view = array.view()
    view.flags.writeable = False
    return view


@compiled
def _dot_lines(lines: Any, first: int, start: int, vector: Floats, out: Floats) -> None:
    """out[i] += lines[first + i, start:]·vector. Four lines at once share the vector's loads."""
    count, length, at = out.shape[1], np.uint64(vector.shape[1]), np.uint64(start)
    for i in range(0, count - 3, 4):
        line = np.uint64(first + i)
        a = b = c = d = 0.0
        for j in range(length):
            a += lines[line, at + j] * vector[0, j]
            b += lines[line + np.uint64(1), at + j] * vector[0, j]
            c += lines[line + np.uint64(2), at + j] * vector[0, j]
            d += lines[line + np.uint64(3), at + j] * vector[0, j]
        out[0, i] += a
        out[0, i + 1] += b
        out[0, i + 2] += c
        out[0, i + 3] += d
    for i in range(count - count % 4, count):
        a = 0.0
        for j in range(length):
            a += lines[first + i, at + j] * vector[0, j]
        out[0, i] += a


@compiled
def _sum_lines(lines: Any, first: int, start: int, factors: Floats, out: Floats) -> None:
    """out += Σ factors[i]·lines[first + i, start:]. Four lines at once share the stores."""
    count, length, at = factors.shape[1], np.uint64(out.shape[1]), np.uint64(start)
    for i in range(0, count - 3, 4):
        line = np.uint64(first + i)
        a, b, c, d = factors[0, i], factors[0, i + 1], factors[0, i + 2], factors[0, i + 3]
        for j in range(length):
            out[0, j] += (
                a * lines[line, at + j]
                + b * lines[line + np.uint64(1), at + j]
                + c * lines[line + np.uint64(2), at + j]
                + d * lines[line + np.uint64(3), at + j]
            )
    for i in range(count - count % 4, count):
        for j in range(length):
            out[0, j] += factors[0, i] * lines[first + i, at + j]


@compiled
def _fill_rows(X: Any, rows: Ints, roots: Floats, center: Floats, unit: Floats, tile: Any) -> None:
    for i in range(len(rows)):
        row, root = rows[i], roots[i]
        tile[i, 0] = root
        for j in range(len(center)):
            tile[i, j + 1] = (X[row, j] - center[j]) * unit[j] * root


@compiled
def _fill_columns(
    XT: Any, rows: Ints, roots: Floats, center: Floats, unit: Floats, tile: Any
) -> None:
    for i in range(len(rows)):
        tile[0, i] = roots[i]
    for j in range(len(center)):
        middle, factor = center[j], unit[j]
        for i in range(len(rows)):
            tile[j + 1, i] = (XT[j, np.uint64(rows[i])] - middle) * factor * roots[i]


@compiled
def _row_lengths(X: Any, start: int, center: Floats, unit: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(len(center)):
            total += ((X[start + i, j] - center[j]) * unit[j]) ** 2
        out[i] = total


@compiled
def _column_lengths(XT: Any, start: int, center: Floats, unit: Floats, out: Floats) -> None:
    for j in range(len(center)):
        middle, factor = center[j], unit[j]
        for i in range(len(out)):
            out[i] += ((XT[j, np.uint64(start + i)] - middle) * factor) ** 2


@compiled
def _row_deviations(
    X: Any, start: int, weight: Floats, anchor: Floats, unit: Floats, sums: Floats
) -> None:
    # Two rows at once share the stores. The last row, if it is odd, is its own partner.
    for i in range(0, len(weight), 2):
        partner = min(i + 1, len(weight) - 1)
        v, w = weight[i], weight[partner] if partner > i else 0.0
        if v > 0 or w > 0:
            one, other = start + (i if v > 0 else partner), start + (partner if w > 0 else i)
            for j in range(len(anchor)):
                a, b = (X[one, j] - anchor[j]) * unit[j], (X[other, j] - anchor[j]) * unit[j]
                sums[0, j] += v * a + w * b
                sums[1, j] += v * a * a + w * b * b
                sums[2, j] += v * abs(a) + w * abs(b)


@compiled
def _column_deviations(
    XT: Any, start: int, weight: Floats, anchor: Floats, unit: Floats, sums: Floats
) -> None:
    for j in range(len(anchor)):
        first = second = absolute = 0.0
        for i in range(len(weight)):
            value = XT[j, np.uint64(start + i)]
            deviation = (value - anchor[j]) * unit[j] if weight[i] > 0 else 0.0
            weighted = weight[i] * deviation
            first += weighted
            second += weighted * deviation
            absolute += abs(weighted)
        sums[0, j], sums[1, j], sums[2, j] = first, second, absolute
