"""Kernel values, a small tile at a time, without ever leaving the processor's caches.

Every kernel here is g(u·v + a + b), for embedded points u and v with biases a and b. A chunk of
columns is transposed into panels that fit in L2. Rows stream past those, a few at a time: first
the products, held in registers, then g, and then the tile is either summed or stored.
"""

from typing import NamedTuple

import numpy as np

from separatrix.linalg import simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled

EXP2, POWER, TANH = range(3)
_TILE_ROWS = 6  # 6 rows by 2 registers of sums leave just enough of 16 registers for the operands.
_PANEL_BYTES = 300_000
_WIDEST_CHUNK = 512
_NARROWEST_CHUNK = 64


class DensePoints(NamedTuple):
    values: Floats
    bias: Floats
    #: Coordinates so large that only their differences are accurate.
    vast: Floats


class SparsePoints(NamedTuple):
    """Compressed rows, with the features numbered from the most used to the least."""

    values: Floats
    bias: Floats
    vast: Floats
    indices: Ints
    indptr: Ints
    n_features: int
    #: Features below this number go into panels. The rest are too rare, and get inverted lists.
    n_common: int


class Target(NamedTuple):
    """The function g, and where tiles go: K·coef is added to `sums`, or else K is stored."""

    function: int
    degree: int
    coef: Floats
    sums: Floats
    #: Row i goes to ``block[slots[i], offset:]``, when there is no `coef`.
    block: Floats
    slots: Ints
    offset: int


@compiled
def chunk_width(n_features: int, itemsize: int) -> int:
    fitting = _PANEL_BYTES // (max(n_features, 1) * itemsize * _NARROWEST_CHUNK)
    return min(max(fitting, 1) * _NARROWEST_CHUNK, _WIDEST_CHUNK)


@compiled
def dense_tiles(
    left: DensePoints, rows: Ints, right: DensePoints, columns: Ints, target: Target
) -> None:
    values = left.values
    depth = values.shape[1]
    group = 2 * simd.lanes(values)
    width = chunk_width(depth, values.itemsize)
    panels = _aligned(depth * width, values)
    tile = _aligned(_TILE_ROWS * width, values)
    edge = _aligned((2 + right.vast.shape[1]) * width, values)
    for first in range(0, len(columns), width):
        count = min(width, len(columns) - first)
        padded = -(-count // (2 * group)) * 2 * group
        _gather_edge(right.bias, right.vast, columns, target.coef, first, count, width, edge)
        for j in range(padded):
            source = columns[first + min(j, count - 1)] * depth
            at = j // group * group * depth + j % group
            for k in range(depth):
                panels[np.uint64(at + k * group)] = simd.item(right.values, source + k)
        for top in range(0, len(rows), _TILE_ROWS):
            _dense_products(values, left.bias, rows, top, panels, edge, padded, tile, width)
            for i in range(top, min(top + _TILE_ROWS, len(rows))):
                at = (i - top) * width
                _finish_row(tile, at, count, edge, width, left.vast, rows[i], target, i, first)


@compiled
def _dense_products(
    values: Floats,
    bias: Floats,
    rows: Ints,
    top: int,
    panels: Floats,
    edge: Floats,
    count: int,
    tile: Floats,
    width: int,
) -> None:
    depth, group, last = values.shape[1], 2 * simd.lanes(values), len(rows) - 1
    i0, i1, i2 = rows[top], rows[min(top + 1, last)], rows[min(top + 2, last)]
    i3, i4, i5 = rows[min(top + 3, last)], rows[min(top + 4, last)], rows[min(top + 5, last)]
    for j in range(0, count, group):
        across = simd.load_many(edge, j, 2)
        # The biases come last: small products would lose more digits if added to them.
        s0 = s1 = s2 = s3 = s4 = s5 = simd.zeros_like(across)
        for k in range(depth):
            panel = simd.load_many(panels, j * depth + k * group, 2)
            s0 = simd.fma(panel, simd.item(values, i0 * depth + k), s0)
            s1 = simd.fma(panel, simd.item(values, i1 * depth + k), s1)
            s2 = simd.fma(panel, simd.item(values, i2 * depth + k), s2)
            s3 = simd.fma(panel, simd.item(values, i3 * depth + k), s3)
            s4 = simd.fma(panel, simd.item(values, i4 * depth + k), s4)
            s5 = simd.fma(panel, simd.item(values, i5 * depth + k), s5)
        simd.store(tile, j, s0 + (across + bias[i0]))
        simd.store(tile, j + width, s1 + (across + bias[i1]))
        simd.store(tile, j + 2 * width, s2 + (across + bias[i2]))
        simd.store(tile, j + 3 * width, s3 + (across + bias[i3]))
        simd.store(tile, j + 4 * width, s4 + (across + bias[i4]))
        simd.store(tile, j + 5 * width, s5 + (across + bias[i5]))


@compiled
def sparse_tiles(
    left: SparsePoints, rows: Ints, right: SparsePoints, columns: Ints, target: Target
) -> None:
    values, indices, depth = left.values, left.indices, right.n_common
    group = 8 * simd.lanes(values)
    width = chunk_width(depth // 4, values.itemsize)  # A row touches little of each panel.
    panels = _aligned(depth * width, values)
    tile = _aligned(width, values)
    edge = _aligned((2 + right.vast.shape[1]) * width, values)
    for first in range(0, len(columns), width):
        count = min(width, len(columns) - first)
        _gather_edge(right.bias, right.vast, columns, target.coef, first, count, width, edge)
        starts, owners, entries = _transpose_sparse(right, columns, first, count, panels)
        for i in range(len(rows)):
            row = rows[i]
            begin, end = left.indptr[row], left.indptr[row + 1]
            split = end
            while split > begin and simd.item(indices, split - 1) >= depth:
                split -= 1
            for j in range(0, count, group):
                across = simd.load_many(edge, j, 8)
                summed = simd.zeros_like(across)
                for at in range(begin, split):
                    panel = simd.load_many(panels, j * depth + simd.item(indices, at) * group, 8)
                    summed = simd.fma(panel, simd.item(values, at), summed)
                simd.store(tile, j, summed + (across + left.bias[row]))
            for at in range(split, end):
                feature, value = simd.item(indices, at), simd.item(values, at)
                for match in range(simd.item(starts, feature), simd.item(starts, feature + 1)):
                    tile[simd.item(owners, match)] += value * simd.item(entries, match)
            _finish_row(tile, 0, count, edge, width, left.vast, row, target, i, first)


@compiled
def _transpose_sparse(
    points: SparsePoints, columns: Ints, first: int, count: int, panels: Floats
) -> tuple[Ints, Ints, Floats]:
    """Put common features in `panels`, and return, for each rare one, the columns that have it."""
    depth, group = points.n_common, 8 * simd.lanes(panels)
    for at in range(-(-count // group) * group * depth):
        panels[at] = 0
    starts = np.zeros(points.n_features + 2, np.int64)
    for j in range(count):
        column = columns[first + j]
        for at in range(points.indptr[column], points.indptr[column + 1]):
            feature = points.indices[at]
            if feature < depth:
                panels[(j // group * depth + feature) * group + j % group] = points.values[at]
            else:
                starts[feature + 2] += 1
    for feature in range(depth, points.n_features):
        starts[feature + 2] += starts[feature + 1]
    owners = np.empty(starts[-1], np.uint16)
    entries = np.empty(starts[-1], panels.dtype)
    for j in range(count):
        column = columns[first + j]
        for at in range(points.indptr[column], points.indptr[column + 1]):
            feature = points.indices[at]
            if feature >= depth:
                owners[starts[feature + 1]], entries[starts[feature + 1]] = j, points.values[at]
                starts[feature + 1] += 1
    return starts, owners, entries


@compiled
def _aligned(size: int, like: Floats) -> Floats:
    """Scratch space that starts on a cache line, so that no vector straddles two."""
    space = np.empty(size + 16, like.dtype)
    skip = (64 - np.int64(space.ctypes.data) % 64) // like.itemsize
    return space[skip : skip + size]


@compiled
def _gather_edge(
    bias: Floats,
    vast: Floats,
    columns: Ints,
    coef: Floats,
    first: int,
    count: int,
    width: int,
    edge: Floats,
) -> None:
    """Lay out, `width` apart, the columns' biases, coefficients and vast coordinates."""
    for at in range(len(edge)):
        edge[at] = 0
    for j in range(count):
        edge[j] = bias[columns[first + j]]
        if len(coef):
            edge[width + j] = coef[first + j]
        for k in range(vast.shape[1]):
            edge[(2 + k) * width + j] = vast[columns[first + j], k]


@compiled
def _finish_row(
    tile: Floats,
    start: int,
    count: int,
    edge: Floats,
    width: int,
    vast: Floats,
    row: int,
    target: Target,
    position: int,
    first: int,
) -> None:
    summed = simd.zeros_like(simd.load_many(edge, 0, 4))
    for j in range(0, count, 4 * simd.lanes(tile)):
        value = simd.load_many(tile, start + j, 4)
        if target.function == EXP2:
            for k in range(vast.shape[1]):
                apart = simd.load_many(edge, (2 + k) * width + j, 4) - vast[row, k]
                value = simd.fma(apart * -0.5, apart, value)
            value = simd.exp2(value)
        elif target.function == POWER:
            base = value
            for _ in range(target.degree - 1):
                value = value * base
        else:
            value = 1 - 2 / (simd.exp2(simd.where_less(value, 60, value, 60)) + 1)
        summed = simd.fma(value, simd.load_many(edge, width + j, 4), summed)
        simd.store(tile, start + j, value)
    if len(target.coef):
        target.sums[position] += simd.total(summed)
    else:
        stored = target.block[target.slots[position], target.offset + first :]
        for j in range(count):
            stored[j] = simd.item(tile, start + j)
