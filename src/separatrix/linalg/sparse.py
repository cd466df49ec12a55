"""A CSR array as a `Matrix`. Centring it fills in no zeros."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from separatrix.linalg import loss_loops, pool, simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.blocked import BlockedMatrix
from separatrix.linalg.jit import compiled, lean
from separatrix.linalg.losses import Binomial, Loss

#: Where each row starts, then the column and the value of each entry.
Arrays: TypeAlias = tuple[Ints, Ints, Floats]

_BLOCK_ENTRIES, _TILE_ROWS = 1 << 18, 64
_LANES = simd.VECTOR_BYTES // 8
_GRAM_NANOSECONDS_PER_CALL = 2e7


class SparseMatrix(BlockedMatrix):
    """Each row's column numbers must ascend, as they do in SciPy's canonical format."""

    def __init__(
        self, values: Any, center: Floats | None = None, scale: Floats | None = None
    ) -> None:
        self.shape = n_rows, n_columns = values.shape
        self.stored = values.nnz
        self.pass_cost = 6 * n_rows + 1.2 * self.stored
        self.gram_cost = 10 * n_rows + 0.6 * self.stored**2 / max(1, n_rows)
        self._shift = self.center = np.zeros(n_columns) if center is None else center
        self.scale = np.ones(n_columns) if scale is None else scale
        self._hold(values)

    def _hold(self, values: Any) -> None:
        self.values, self._arrays = values, _arrays_of(values)

    def _absorb_center(self) -> None:
        # A centre can dwarf the spread only in a column with no zeros, so the first rows show it.
        values, count = self.values, min(15, self.shape[0])
        first = slice(0, values.indptr[count])
        columns, center = values.indices[first], self.center[values.indices[first]]
        far = columns[np.abs(values.data[first] - center) < np.abs(center) / 64]
        far = np.flatnonzero(2 * np.bincount(far) > count)
        if len(far):
            far = far[np.bincount(values.indices, minlength=self.shape[1])[far] == self.shape[0]]
        if len(far):
            moved = np.zeros(self.shape[1])
            moved[far] = self.center[far]
            data = values.data - moved[values.indices]
            self._hold(sparse.csr_array((data, values.indices, values.indptr), self.shape))
            self.center = self.center - moved
        self._shift = self.center

    def _block_rows(self, k: int) -> int:
        return max(16, int(_BLOCK_ENTRIES / (4 * k + self.stored / max(1, self.shape[0]))))

    def _zeros(self, k: int) -> Floats:
        """Each column's k values lie together, and a vector read from any of them is in bounds."""
        return np.zeros((self.shape[1] + _LANES, k))[:-_LANES].T

    def _block(self, start: int, stop: int, k: int) -> Arrays:
        starts, columns, data = self._arrays
        return starts[start : stop + 1], columns, data

    def _add_scores(self, block: Arrays, coef: Floats, scores: Floats) -> None:
        if len(coef) == 1:
            _dot_rows(*block, coef[0], scores[0])
        else:
            by_row = np.empty((scores.shape[1], -(-len(coef) // _LANES) * _LANES))
            _gather_rows(*block, coef.T, by_row)
            scores += by_row.T[: len(coef)]

    def _add_sums(self, block: Arrays, values: Floats, sums: Floats) -> None:
        if len(values) == 1:
            _sum_rows(*block, values[0], sums[0])
        else:
            by_row = np.zeros((values.shape[1], -(-len(values) // _LANES) * _LANES))
            by_row[:, : len(values)] = values.T
            _scatter_rows(*block, by_row, sums.T)

    def expand(
        self, coef: Floats, loss: Loss, caution: float, curvature: Floats
    ) -> tuple[float, Floats]:
        """For two classes the whole pass is one compiled loop, over tiles that stay near."""
        if not isinstance(loss, Binomial) or loss.offset is not None:
            return super().expand(coef, loss, caution, curvature)
        stored, size = self._for_stored(coef)[0], 16 * self._block_rows(1)
        terms = stored, bool(stored[1:].any()), loss.target, loss.weight, caution, curvature

        def share(first: int, last: int) -> Floats:
            totals = np.zeros(len(stored) + 1)
            for start in range(first, last, size):
                pool.checkpoint()
                given: Any = *self._arrays, start, min(last, start + size), *terms, totals
                _expand(*given)
            return totals

        totals = self._total(share, self.sweep_cost(1), len(stored))
        return float(totals[-1]), self._from_stored(totals[None, :-1])

    def bordered_gram(self, weight: Floats, *, rough: bool = False) -> Floats:
        weight = np.ascontiguousarray(weight, np.float64)
        width, unit = 1 + self.shape[1], 1 / self.scale
        cost = 1 + self.gram_cost * np.count_nonzero(weight) / max(1, self.shape[0])
        size = 1 + int(self.shape[0] * _GRAM_NANOSECONDS_PER_CALL / cost)

        def share(first: int, last: int) -> Floats:
            lower = np.zeros((width, width))
            for start in range(first, last, size):
                pool.checkpoint()
                stop = min(last, start + size)
                _add_outer_products(*self._block(start, stop, 1), weight[start:stop], unit, lower)
            return lower

        gram = self._total(share, cost, width**2 // 8)
        _centre_and_mirror(gram, self.center * unit)
        return gram

    def squared_lengths(self) -> Floats:
        lengths, unit = np.empty(self.shape[0]), 1 / self.scale
        _row_lengths(*self._arrays, self.center * unit, unit, lengths)
        return lengths

    def _deviations(self, weight: Floats, row: int, unit: Floats) -> tuple[Floats, Floats]:
        starts, columns, data = self._arrays
        anchor, entries = np.zeros(self.shape[1]), slice(starts[row], starts[row + 1])
        anchor[columns[entries]] = data[entries]

        def share(start: int, stop: int) -> Floats:
            sums = np.zeros((self.shape[1] + 1, 4))
            _add_deviations(*self._block(start, stop, 1), weight[start:stop], anchor, unit, sums)
            return sums

        totals = self._total(share, 2 * self.pass_cost, 4 * self.shape[1])
        *sums, present = totals[:-1].T
        absent = np.maximum(totals[-1, 3] - present, 0)
        zero = -anchor * unit
        weighted = absent * zero
        return anchor, np.array(sums) + np.array([weighted, weighted * zero, np.abs(weighted)])

    def take(self, rows: Ints) -> "SparseMatrix":
        return SparseMatrix(self.values[rows], self.center, self.scale)

    def take_columns(self, columns: Ints) -> "SparseMatrix":
        return SparseMatrix(self.values[:, columns], self.center[columns], self.scale[columns])

    def by_column(self) -> tuple[Any, Floats]:
        array = self.values.tocsc()
        array.data = array.data / np.repeat(self.scale, np.diff(array.indptr))
        return array, self.center / self.scale

    def to_dense(self) -> Floats:
        return (self.values.toarray() - self.center) / self.scale


def _arrays_of(values: Any) -> Arrays:
    # Unsigned indices spare compiled code a test for negative ones.
    starts, columns = (
        np.ascontiguousarray(index).view(f"u{index.itemsize}")
        for index in (values.indptr, values.indices)
    )
    return starts, columns, np.ascontiguousarray(values.data)


def is_canonical(values: Any) -> bool:
    """Whether each row's columns ascend and are in range. SciPy's checks take three slow passes."""
    starts, columns, _ = _arrays_of(values)
    if (starts[1:] < starts[:-1]).any():
        return False
    spans = pool.spans(values.shape[0], values.shape[0] * 4 * _BLOCK_ENTRIES // values.nnz)
    pieces = [starts[first : last + 1] for first, last in spans]
    return all(pool.run(lambda piece: _ascends(piece, columns, values.shape[1]), pieces))


@lean
def _ascends(starts: Ints, columns: Ints, n_columns: int) -> bool:
    entries, falls = columns[starts[0] : starts[-1]], 0
    for at in range(len(entries) - 1):
        falls += entries[np.uint64(at + 1)] <= entries[np.uint64(at)]
    for i in range(len(starts) - 1):
        end = np.int64(starts[i + 1])
        if starts[i] < end:
            if columns[end - 1] >= n_columns:
                return False
            # Only the step from one row to the next may fall.
            falls -= end < starts[-1] and columns[end] <= columns[end - 1]
    return falls == 0


@lean
def gathered_dot(index: Ints, data: Floats, first: Any, last: Any, vector: Floats) -> float:
    """data[first:last]·vector[index[first:last]], for unsigned bounds."""
    # Separate sums, written out, are quicker than the gathers that the compiler would choose.
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    a = b = c = d = 0.0
    while first + three < last:
        a += data[first] * vector[index[first]]
        b += data[first + one] * vector[index[first + one]]
        c += data[first + two] * vector[index[first + two]]
        d += data[first + three] * vector[index[first + three]]
        first += four
    while first < last:
        a += data[first] * vector[index[first]]
        first += one
    return (a + b) + (c + d)


@lean
def _dot_rows(starts: Ints, columns: Ints, data: Floats, coef: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] += gathered_dot(columns, data, np.uint64(starts[i]), np.uint64(starts[i + 1]), coef)


@lean
def _sum_rows(starts: Ints, columns: Ints, data: Floats, factors: Floats, out: Floats) -> None:
    for i in range(len(factors)):
        factor = factors[i]
        if factor != 0:
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                out[columns[entry]] += factor * data[entry]


@compiled
def _expand(
    starts: Ints, columns: Ints, data: Floats, start: int, stop: int, coef: Floats,
    has_slopes: bool, target: Floats, weight: Floats, caution: float, curvature: Floats,
    totals: Floats,
) -> None:  # fmt: skip
    """Add some rows' gradient and then their loss to `totals`."""
    scratch = np.zeros((1 + loss_loops.SPARE_LINES, _TILE_ROWS + loss_loops.LANES))
    scores = np.empty((1, _TILE_ROWS))
    for first in range(start, stop, _TILE_ROWS):
        if first + _TILE_ROWS > stop:
            scores = np.empty((1, stop - first))
        line = scores[0]
        for i in range(len(line)):
            line[i] = coef[0]
        if has_slopes:
            _dot_rows(starts[first:], columns, data, coef[1:], line)
        totals[-1] += loss_loops.binomial(
            scores, target, weight, first, caution, curvature, scratch
        )
        for i in range(len(line)):
            totals[0] += line[i]
        _sum_rows(starts[first:], columns, data, line, totals[1:])


@lean
def _gather_rows(
    starts: Ints, columns: Ints, data: Floats, by_column: Floats, by_row: Floats
) -> None:
    """by_row = X·by_column. Its rows are padded to whole vectors, and the padding is junk."""
    k, padded = by_column.shape[1], by_row.shape[1]
    for i in range(len(by_row)):
        for lane in range(0, padded, _LANES):
            total = simd.filled(by_row, 0.0)
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                at = np.intp(columns[entry]) * k + lane
                total = simd.fma(simd.load(by_column, at), data[entry], total)
            simd.store(by_row, i * padded + lane, total)


@lean
def _scatter_rows(
    starts: Ints, columns: Ints, data: Floats, by_row: Floats, by_column: Floats
) -> None:
    """by_column += Xᵀ·by_row, whose rows are padded with zeros to whole vectors."""
    k, padded = by_column.shape[1], by_row.shape[1]
    for i in range(len(by_row)):
        for lane in range(0, padded, _LANES):
            factors = simd.load(by_row, i * padded + lane)
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                at = np.intp(columns[entry]) * k + lane
                simd.store(by_column, at, simd.fma(factors, data[entry], simd.load(by_column, at)))


@compiled
def _add_outer_products(
    starts: Ints, columns: Ints, data: Floats, weight: Floats, unit: Floats, lower: Floats
) -> None:
    """Add each row's w·[1 x]ᵀ[1 x] to the lower triangle."""
    one, scaled = np.uint64(1), np.empty(len(unit))
    for i in range(len(weight)):
        if weight[i] == 0:
            continue
        lower[0, 0] += weight[i]
        first = np.uint64(starts[i])
        for a in range(np.uint64(starts[i + 1]) - first):
            j = columns[first + a]
            scaled[a] = data[first + a] * unit[j]
            weighted = weight[i] * scaled[a]
            lower[j + one, 0] += weighted
            for b in range(a + one):
                lower[j + one, columns[first + b] + one] += weighted * scaled[b]


@lean
def _centre_and_mirror(gram: Floats, center: Floats) -> None:
    for j in range(len(center)):
        plain = gram[j + 1, 0]
        gram[0, j + 1] = gram[j + 1, 0] = plain - center[j] * gram[0, 0]
        for k in range(j + 1):
            gram[j + 1, k + 1] -= center[j] * gram[0, k + 1] + center[k] * plain
            gram[k + 1, j + 1] = gram[j + 1, k + 1]


@lean
def _row_lengths(
    starts: Ints, columns: Ints, data: Floats, center: Floats, unit: Floats, out: Floats
) -> None:
    empty = 0.0
    for j in range(len(center)):
        empty += center[j] ** 2
    for i in range(len(out)):
        total = empty
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            value = data[entry] * unit[columns[entry]]
            total += value * (value - 2 * center[columns[entry]])
        out[i] = max(total, 0.0)


@lean
def _add_deviations(
    starts: Ints,
    columns: Ints,
    data: Floats,
    weight: Floats,
    anchor: Floats,
    unit: Floats,
    sums: Floats,
) -> None:
    """The last line sums all weights just as a full column does, so that they differ by nothing."""
    for i in range(len(weight)):
        w = weight[i]
        if w > 0:
            sums[len(anchor), 3] += w
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                j = columns[entry]
                deviation = (data[entry] - anchor[j]) * unit[j]
                weighted = w * deviation
                sums[j, 0] += weighted
                sums[j, 1] += weighted * deviation
                sums[j, 2] += abs(weighted)
                sums[j, 3] += w
