"""Kernel values, a small tile at a time, without ever leaving the processor's caches.

Every kernel here is g(u·v + a + b), for embedded points u and v with biases a and b. A chunk of
columns is transposed into panels that fit in L2. Rows stream past those, a few at a time: first
the products, held in registers, then g, and then the tile is either summed or stored.
"""

from typing import Any, NamedTuple

import numpy as np

from separatrix.linalg import simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled, lean

EXP2, POWER, TANH = range(3)
_TILE_ROWS = 6  # 6 rows by 2 registers of sums leave just enough of 16 registers for the operands.
_PANEL_BYTES = 400_000
#: How many float32 products are added up before their sum moves to a float64 tile.
_SHORT_RUN = 48
_WIDEST_CHUNK = 512
NARROWEST_CHUNK = 64
_SPARSE_REGISTERS = 256 // simd.VECTOR_BYTES


class DensePoints(NamedTuple):
    """The values may be float32 beside float64 biases. Then only the products are float32."""

    values: Floats
    bias: Floats
    #: Coordinates so large that only their differences are accurate.
    vast: Floats


class SparsePoints(NamedTuple):
    """Compressed rows, with features numbered from the most used, and common ones first."""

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


class Chunk(NamedTuple):
    """The columns from `first` on, laid out for the rows to stream past."""

    first: int
    size: int
    #: The most columns that there is room for.
    width: int
    panels: Floats
    #: The columns' biases, coefficients and vast coordinates, `width` apart.
    edge: Floats
    #: Room for `_TILE_ROWS` rows of products.
    tile: Floats


@compiled
def dense_tiles(
    left: DensePoints, rows: Ints, right: DensePoints, columns: Ints, target: Target
) -> None:
    depth = left.values.shape[1]
    space = allocate(left.values, left.bias, depth, _width(left.values, depth), right.vast.shape[1])
    for first in range(0, len(columns), space.width):
        chunk = start_chunk(space, first, right.bias, right.vast, columns, target.coef)
        transpose_dense(right.values, columns, chunk)
        _dense_rows(left, rows, chunk, target)


@lean
def transpose_dense(values: Floats, columns: Ints, chunk: Chunk) -> None:
    depth, group = values.shape[1], 2 * simd.lanes(values)
    for j0 in range(0, chunk.size, group):
        for k0 in range(0, depth, 32):  # So that what is being written stays in L1.
            for j in range(group):
                source = columns[chunk.first + min(j0 + j, chunk.size - 1)] * depth
                for k in range(k0, min(k0 + 32, depth)):
                    at = np.uint64(j0 * depth + k * group + j)
                    chunk.panels[at] = simd.item(values, source + k)


@lean
def _dense_rows(left: DensePoints, rows: Ints, chunk: Chunk, target: Target) -> None:
    values, panels, tile, width = left.values, chunk.panels, chunk.tile, chunk.width
    depth, group, last = values.shape[1], 2 * simd.lanes(values), len(rows) - 1
    run = _SHORT_RUN if simd.lanes(tile) < simd.lanes(values) else depth
    for top in range(0, len(rows), _TILE_ROWS):
        i0, i1, i2 = rows[top], rows[min(top + 1, last)], rows[min(top + 2, last)]
        i3, i4, i5 = rows[min(top + 3, last)], rows[min(top + 4, last)], rows[min(top + 5, last)]
        for j in range(0, chunk.size, group):
            done = 0
            while done < depth:
                s0 = s1 = s2 = s3 = s4 = s5 = simd.zeros_like(simd.load_many(panels, 0, 2))
                for k in range(done, min(done + run, depth)):
                    panel = simd.load_many(panels, j * depth + k * group, 2)
                    s0 = simd.fma(panel, simd.item(values, i0 * depth + k), s0)
                    s1 = simd.fma(panel, simd.item(values, i1 * depth + k), s1)
                    s2 = simd.fma(panel, simd.item(values, i2 * depth + k), s2)
                    s3 = simd.fma(panel, simd.item(values, i3 * depth + k), s3)
                    s4 = simd.fma(panel, simd.item(values, i4 * depth + k), s4)
                    s5 = simd.fma(panel, simd.item(values, i5 * depth + k), s5)
                _deposit(tile, j, s0, done)
                _deposit(tile, j + width, s1, done)
                _deposit(tile, j + 2 * width, s2, done)
                _deposit(tile, j + 3 * width, s3, done)
                _deposit(tile, j + 4 * width, s4, done)
                _deposit(tile, j + 5 * width, s5, done)
                done += run
        finish_tile(chunk, left.bias, left.vast, rows, top, target)


@lean
def _deposit(tile: Floats, at: int, sums: Any, done: int) -> None:
    if done:
        simd.add_to(tile, at, sums)
    else:
        simd.store(tile, at, sums)


@compiled
def sparse_tiles(
    left: SparsePoints, rows: Ints, right: SparsePoints, columns: Ints, target: Target
) -> None:
    depth = right.n_common  # A row touches little of each panel, so they can be wider.
    space = allocate(
        left.values, left.bias, depth, _width(left.values, depth // 4), right.vast.shape[1]
    )
    for first in range(0, len(columns), space.width):
        chunk = start_chunk(space, first, right.bias, right.vast, columns, target.coef)
        starts, owners, entries = _transpose_sparse(right, columns, chunk)
        _sparse_rows(left, rows, chunk, starts, owners, entries, target)


@compiled
def _transpose_sparse(
    points: SparsePoints, columns: Ints, chunk: Chunk
) -> tuple[Ints, Ints, Floats]:
    """Put common features in panels, and return, for each rare one, the columns that have it."""
    panels, depth = chunk.panels, points.n_common
    group = _SPARSE_REGISTERS * simd.lanes(panels)
    for at in range(-(-chunk.size // group) * group * depth):
        panels[at] = 0
    starts = np.zeros(points.n_features + 2, np.uint32)
    for j in range(chunk.size):
        column = columns[chunk.first + j]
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
    for j in range(chunk.size):
        column = columns[chunk.first + j]
        for at in range(points.indptr[column], points.indptr[column + 1]):
            feature = points.indices[at]
            if feature >= depth:
                owners[starts[feature + 1]], entries[starts[feature + 1]] = j, points.values[at]
                starts[feature + 1] += 1
    return starts, owners, entries


@lean
def _sparse_rows(
    left: SparsePoints,
    rows: Ints,
    chunk: Chunk,
    starts: Ints,
    owners: Ints,
    entries: Floats,
    target: Target,
) -> None:
    values, indices, depth, tile = left.values, left.indices, left.n_common, chunk.tile
    group = _SPARSE_REGISTERS * simd.lanes(values)
    for top in range(0, len(rows), _TILE_ROWS):
        for i in range(top, min(top + _TILE_ROWS, len(rows))):
            row, start = rows[i], (i - top) * chunk.width
            begin, end = simd.item(left.indptr, row), simd.item(left.indptr, row + 1)
            split = end
            while split > begin and simd.item(indices, split - 1) >= depth:
                split -= 1
            for j in range(0, chunk.size, group):
                summed = simd.zeros_like(simd.load_many(tile, 0, _SPARSE_REGISTERS))
                for at in range(begin, split):
                    place = j * depth + simd.item(indices, at) * group
                    panel = simd.load_many(chunk.panels, place, _SPARSE_REGISTERS)
                    summed = simd.fma(panel, simd.item(values, at), summed)
                simd.store(tile, start + j, summed)
            products = tile[start:]
            for at in range(split, end):
                feature, value = simd.item(indices, at), simd.item(values, at)
                match, stop = simd.item(starts, feature), simd.item(starts, feature + 1)
                while match < stop:  # Too short to gain from the unrolling that a range gets.
                    products[simd.item(owners, match)] += value * simd.item(entries, match)
                    match += 1
        finish_tile(chunk, left.bias, left.vast, rows, top, target)


@lean
def _width(values: Floats, depth: int) -> int:
    fitting = _PANEL_BYTES // (max(depth, 1) * values.itemsize * NARROWEST_CHUNK)
    return min(max(fitting, 1) * NARROWEST_CHUNK, _WIDEST_CHUNK)


@compiled
def allocate(values: Floats, bias: Floats, depth: int, width: int, n_vast: int) -> Chunk:
    panels, edge = _aligned(depth * width, values), _aligned((2 + n_vast) * width, bias)
    return Chunk(width - width, width, width, panels, edge, _aligned(_TILE_ROWS * width, bias))


@compiled
def _aligned(size: int, like: Floats) -> Floats:
    """Scratch space that starts on a cache line, so that no vector straddles two."""
    space = np.empty(size + 16, like.dtype)
    skip = (64 - np.int64(space.ctypes.data) % 64) // like.itemsize
    return space[skip : skip + size]


@compiled
def start_chunk(
    space: Chunk, first: int, bias: Floats, vast: Floats, columns: Ints, coef: Floats
) -> Chunk:
    width, edge = space.width, space.edge
    count = min(width, len(columns) - first)
    # The last vector of a row reaches past the columns. There g must stay finite, and count for 0.
    for at in range(len(space.tile)):
        space.tile[at] = 0
    for j in range(width):
        column = columns[first + min(j, count - 1)]
        edge[j], edge[width + j] = bias[column], coef[first + j] if j < count and len(coef) else 0
        for k in range(vast.shape[1]):
            edge[(2 + k) * width + j] = vast[column, k]
    return Chunk(first, count, width, space.panels, edge, space.tile)


@lean
def finish_tile(
    chunk: Chunk, bias: Floats, vast: Floats, rows: Ints, top: int, target: Target
) -> None:
    """Apply g to the products of the rows from `top` on, and sum or store the results."""
    tile, edge, width, is_summed = chunk.tile, chunk.edge, chunk.width, len(target.coef) > 0
    for i in range(top, min(top + _TILE_ROWS, len(rows))):
        start, summed = (i - top) * width, simd.zeros_like(simd.load_many(edge, 0, 4))
        own_bias = bias[rows[i]]
        for j in range(0, chunk.size, 4 * simd.lanes(tile)):
            # The biases come last: small products would lose more digits if added to them.
            value = simd.load_many(tile, start + j, 4) + (simd.load_many(edge, j, 4) + own_bias)
            if target.function == EXP2:
                for k in range(vast.shape[1]):
                    apart = simd.load_many(edge, (2 + k) * width + j, 4) - vast[rows[i], k]
                    value = simd.fma(apart * -0.5, apart, value)
                value = simd.exp2(value)
            elif target.function == POWER:
                base = value
                for _ in range(target.degree - 1):
                    value = value * base
            else:
                value = 1 - 2 / (simd.exp2(simd.where_less(value, 60, value, 60)) + 1)
            if is_summed:
                summed = simd.fma(value, simd.load_many(edge, width + j, 4), summed)
            else:
                simd.store(tile, start + j, value)
        if is_summed:
            target.sums[i] += simd.total(summed)
        else:
            stored = target.block[target.slots[i], target.offset + chunk.first :]
            for j in range(chunk.size):
                stored[j] = simd.item(tile, start + j)
