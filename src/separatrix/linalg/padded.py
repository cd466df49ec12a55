"""Products with a small table whose rows are padded to whole vectors, for compiled code.

No loop then has a remainder. Of a symmetric matrix or its factor, only the upper triangle is kept.
"""

import math

import numpy as np

from separatrix.linalg import products, simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import lean

_LANES = simd.VECTOR_BYTES // 8
#: How many rows add to a Gram matrix at once.
TILE = 48


def padded_width(count: int) -> int:
    return count + -count % _LANES


def aligned(count: int, width: int) -> Floats:
    """An empty table, none of whose vectors straddles two lines of the cache."""
    cells = np.empty(count * width + _LANES)
    first = _to_boundary(cells)
    return cells[first : first + count * width].reshape(count, width)


@lean
def _to_boundary(cells: Floats) -> int:
    return -int(np.intp(cells.ctypes.data)) // 8 % _LANES


@lean
def set_scores(table: Floats, coef: Floats, sign: Floats, out: Floats) -> None:
    """out = sign·(table·coef)."""
    for i in range(len(out)):
        out[i] = 0.0
    products.add_scores(table, 0, coef, out)
    for i in range(len(out)):
        out[i] *= sign[i]


@lean
def add_rows(table: Floats, factors: Floats, chosen: Ints, out: Floats) -> None:
    """out += factors·table, where most factors may be zero. `chosen` is for scratch."""
    count, width = _find(factors, chosen), table.shape[1]
    if 3 * count > len(factors):
        products.add_sums(table, 0, factors, out)
        return
    for j in range(0, width, _LANES):
        total = simd.filled(out, 0.0)
        for k in range(count):
            row = simd.item(chosen, k)
            total = simd.fma(simd.load(table, row * width + j), simd.item(factors, row), total)
        simd.add_to(out, j, total)


@lean
def add_gram(table: Floats, weight: Floats, chosen: Ints, tiles: Floats, gram: Floats) -> int:
    """gram += tableᵀ·diag(weight)·table. Return how many weights are not zero."""
    count, width = _find(weight, chosen), table.shape[1]
    for first in range(0, count, TILE):
        height = min(TILE, count - first)
        for k in range(height):
            row = simd.item(chosen, first + k)
            for j in range(0, width, _LANES):
                values = simd.load(table, row * width + j)
                simd.store(tiles, k * width + j, values)
                simd.store(tiles, (TILE + k) * width + j, values * simd.item(weight, row))
        for a in range(0, width, products.DEPTH):
            _add_products(tiles[:height], tiles[TILE : TILE + height], gram, a, 1.0)
    return count


@lean
def factorise(matrix: Floats, size: int) -> bool:
    """Cholesky's method in place, on the first `size` rows. False if rounding defeats it."""
    width = matrix.shape[1]
    for a in range(size):
        first = a - a % products.DEPTH
        if a == first:
            _add_products(matrix[:a], matrix[:a], matrix, a, -1.0)
        pivot = matrix[a, a]
        for k in range(first, a):
            pivot -= simd.item(matrix, k * width + a) ** 2
        if not pivot > 0:
            return False
        unit = 1 / math.sqrt(pivot)
        for j in range(a - a % _LANES, width, _LANES):
            values = simd.load(matrix, a * width + j)
            for k in range(first, a):
                values -= simd.load(matrix, k * width + j) * simd.item(matrix, k * width + a)
            simd.store(matrix, a * width + j, values * unit)
    return True


@lean
def _add_products(rows: Floats, others: Floats, out: Floats, first: int, factor: float) -> None:
    """out += factor·othersᵀ·rows, in a few rows from `first`."""
    left, stop = first - first % _LANES, first + products.DEPTH
    products.add_gram(rows[:, left:], others[:, first:stop].T, out[first:stop, left:], factor)


@lean
def _find(values: Floats, places: Ints) -> int:
    """List the places of the values that are not zero, and count them."""
    count = 0
    for i in range(len(values)):
        places[np.uint64(count)] = i
        count += values[i] != 0
    return count
