"""A NumPy array as a `Matrix`: row-major or column-major, of any real type, read where it lies."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.linalg import dense_loops as loops
from separatrix.linalg import pool, simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.blocked import BlockedMatrix, shared_total
from separatrix.linalg.losses import Likelihood, Loss

# Smaller blocks would stay in a nearer cache, but threads then lose more in waiting for the GIL.
_BLOCK_BYTES = 1 << 22
# The longest that one compiled call should take, in nanoseconds, so that Ctrl-C is noticed.
_CALL_COST = 5e7
# A `coarse` matrix does not repay fewer values, and no larger array gets a rounded copy.
_FEWEST_COARSE, _MOST_ROUNDED_BYTES = 1 << 19, 1 << 30
# Up to this many scales from zero, a centre can be subtracted after a product with no harm.
_MILD_CENTER = 64.0
#: How many rows add to a Gram matrix at once.
_GRAM_ROWS = 192
_NO_OFFSET = np.empty((0, 0))
_ROUGH, _EXACT = np.dtype(np.float32), np.dtype(np.float64)


class DenseMatrix(BlockedMatrix):
    #: The type in which `expand` forms its products.
    _arithmetic: np.dtype[Any] = _EXACT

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
        self.neighbours = 1 if self._row_major else 8
        self._absorb_center()

    @staticmethod
    def costs(n_rows: int, n_columns: int) -> tuple[float, float]:
        """`pass_cost` and `gram_cost`."""
        gram_row = 8 + 0.3 * n_columns + 0.005 * n_columns**2
        return n_rows * (1 + 0.25 * n_columns), n_rows * gram_row

    def _absorb_center(self) -> None:
        size = np.abs(self.center)
        self._far = bool((size / _MILD_CENTER > self.scale).any())
        # Unscaled columns in small units can be far out too. One row clears nearly all of them.
        if not self._far and (np.abs(self.values[:1] - self.center) < size / 1e4).any():
            reach = np.abs(self.values[:16] - self.center).max(axis=0)
            self._far = bool(((reach > 0) & (reach < size / 1e4)).any())
        self._shift = np.zeros(self.shape[1]) if self._far else self.center

    def _block_rows(self, k: int) -> int:
        row_bytes = self.values.itemsize * self.shape[1] + 40 * k
        return max(_BLOCK_BYTES // row_bytes, 64 if self._row_major and k == 1 else 256)

    def _block(self, start: int, stop: int, k: int) -> tuple[Any, int, int]:
        """An array, and the block's range of rows in it."""
        if self._far:
            return _read_only(self.values[start:stop] - self.center), 0, stop - start
        return self.values, start, stop

    def _suits_blas(self, k: int) -> bool:
        """Whether there are enough sets of coefficients to repay BLAS's copy of the block."""
        return k > 32 or (k > 1 and self.shape[1] < 8)

    def _add_scores(self, block: tuple[Any, int, int], coef: Floats, scores: Floats) -> None:
        values, start, stop = block
        if self._suits_blas(len(coef)):
            scores += coef @ values[start:stop].T
        else:
            loops.scores_of_rows(values, start, coef[0] if len(coef) == 1 else coef, scores)

    def _add_sums(self, block: tuple[Any, int, int], factors: Floats, sums: Floats) -> None:
        values, start, stop = block
        if self._suits_blas(len(factors)):
            sums += factors @ values[start:stop]
        else:
            factors = np.ascontiguousarray(factors, np.float64)
            loops.sums_of_rows(values, start, factors, sums[0] if len(sums) == 1 else sums)

    def expand(
        self, coef: Floats, loss: Loss, caution: float, curvature: Floats
    ) -> tuple[float, Floats]:
        """For a likelihood the whole pass is one compiled loop, over tiles that stay near."""
        if self._far or not isinstance(loss, Likelihood):
            return super().expand(coef, loss, caution, curvature)
        stored = self._for_stored(coef).astype(self._arithmetic, copy=False)
        stored, cost = stored[0] if loss.k == 1 else stored, self.sweep_cost(loss.k)
        offset = _NO_OFFSET if loss.offset is None else np.ascontiguousarray(loss.offset)
        terms = loss.target, loss.weight, offset, caution, curvature

        def share(first: int, last: int) -> Floats:
            totals = np.zeros(stored.size + 1)
            for start, stop in _calls(first, last, cost / (1 + self.shape[0])):
                loops.expand(self.values, start, stop, stored, *terms, totals)
            return totals

        totals = self._total(share, cost, stored.size)
        return float(totals[-1]), self._from_stored(totals[:-1].reshape(coef.shape))

    def bordered_gram(self, weight: Floats, *, rough: bool = False) -> Floats:
        rows = weight.nonzero()[0]
        return self.gram_of(rows, weight if len(rows) == len(weight) else weight[rows], rough=rough)

    def gram_of(self, rows: Ints, weight: Floats, *, rough: bool) -> Floats:
        weight, width = np.array(weight, np.float64), 1 + self.shape[1]
        row_cost, dtype = self.gram_cost / max(1, self.shape[0]), _ROUGH if rough else _EXACT
        # An odd number of vectors, so that a column's values do not compete for a place in cache.
        lanes = simd.VECTOR_BYTES // dtype.itemsize
        padded = (-(-width // lanes) | (width > 8 * lanes)) * lanes

        def share(first: int, last: int) -> Floats:
            lower = np.zeros((padded, padded))
            tile = np.zeros((min(last - first, _GRAM_ROWS), padded), dtype)
            for start, stop in _calls(first, last, row_cost):
                some = rows[start:stop], weight[start:stop]
                loops.add_gram(self.values, *some, self.center, self.scale, tile, lower)
            return lower

        gram = np.empty((width, width))
        loops.mirror(shared_total(share, len(rows), row_cost * len(rows), width**2 // 8), gram)
        return gram

    def squared_lengths(self) -> Floats:
        lengths, unit = np.zeros(self.shape[0]), 1 / self.scale
        measure = loops.row_lengths if self._row_major else loops.column_lengths

        def share(start: int, stop: int) -> Floats:
            measure(self.values, start, self.center, unit, lengths[start:stop])
            return np.zeros(0)

        self._total(share, self.pass_cost, 0)
        return lengths

    def _deviations(self, weight: Floats, row: int, unit: Floats) -> tuple[Floats, Floats]:
        anchor = self.values[row].astype(np.float64)
        add = loops.row_deviations if self._row_major else loops.column_deviations

        def share(start: int, stop: int) -> Floats:
            sums = np.zeros((3, self.shape[1]))
            add(self.values, start, weight[start:stop], anchor, unit, sums)
            return sums

        return anchor, self._total(share, self.pass_cost, self.shape[1])

    def coarse(self) -> "DenseMatrix | None":
        """The same values, or 8-byte ones rounded to 2 bytes, with products formed in float32."""
        if self.shape[1] < 32 or self.stored < _FEWEST_COARSE:
            return None
        if self.values.itemsize == 8:
            result = self._rounded() if self.values.nbytes <= _MOST_ROUNDED_BYTES else None
        else:
            is_mild = (np.abs(self.center) < 4 * self.scale) & (np.abs(np.log10(self.scale)) < 10)
            result = copy.copy(self) if is_mild.all() else None
        if result is not None:
            result._arithmetic = _ROUGH
            result.pass_cost = self.pass_cost / (4 if result.values.itemsize < 4 else 2)
        return result

    def _rounded(self) -> "DenseMatrix | None":
        """A copy in 16-bit integers, unless some value is too far out."""
        values, width = self.values, self.shape[1]
        rounded, most = np.empty_like(values, np.int16), np.iinfo(np.int16).max
        round_off = loops.round_rows if self._row_major else loops.round_columns

        def share(span: tuple[int, int]) -> Ints:
            reached = np.zeros(width, np.int32)
            round_off(values, *span, self.center, steps / self.scale, rounded, reached)
            return reached

        # Six deviations cover normal columns. Any longer tail shows itself in the first attempt.
        steps = np.full(width, most / 6)
        for _ in range(2):
            reached = np.max(pool.run(share, pool.spans(len(values), len(values) // 8)), axis=0)
            if reached.max() <= most:
                return DenseMatrix(rounded, scale=steps)
            steps = np.minimum(steps, steps * (most - 2) / np.maximum(reached, 1))
        return None

    def take(self, rows: Ints) -> "DenseMatrix":
        return DenseMatrix(self._taken(rows, 0), self.center, self.scale)

    def take_columns(self, columns: Ints) -> "DenseMatrix":
        return DenseMatrix(self._taken(columns, 1), self.center[columns], self.scale[columns])

    def _taken(self, chosen: Ints, axis: int) -> Any:
        if self._row_major:
            return self.values.take(chosen, axis)
        return self.values.T.take(chosen, 1 - axis).T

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


def _calls(first: int, last: int, row_cost: float) -> Iterator[tuple[int, int]]:
    """Cut some rows into runs that are short enough for one compiled call."""
    size = _GRAM_ROWS + int(_CALL_COST / (1 + row_cost))
    for start in range(first, last, size):
        pool.checkpoint()
        yield start, min(last, start + size)


def _read_only(array: Any) -> Any:
    """Writable arrays would need a second compilation of every kernel."""
    view = array.view()
    view.flags.writeable = False
    return view
