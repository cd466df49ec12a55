"""Substitution in place with small, row-major triangular factors, for compiled code."""

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import lean


@lean
def solve_lower(lower: Floats, values: Floats, count: int) -> None:
    """Divide the first `count` values by L."""
    for k in range(count):
        known = 0.0
        for j in range(k):
            known += lower[k, j] * values[j]
        values[k] = (values[k] - known) / lower[k, k]


@lean
def solve_transposed(lower: Floats, values: Floats, count: int) -> None:
    """Divide the first `count` values by Lᵀ."""
    for k in range(count - 1, -1, -1):
        row = lower[k]
        solved = values[k] = values[k] / row[k]
        for j in range(k):
            values[j] -= solved * row[j]


@lean
def solve_factored(upper: Floats, values: Floats) -> None:
    """Divide by UᵀU."""
    size, one = np.uint64(len(values)), np.uint64(1)
    for a in range(size):
        values[a] = solved = values[a] / upper[a, a]
        for b in range(a + one, size):
            values[b] -= solved * upper[a, b]
    for back in range(size):
        row, known = size - one - back, 0.0
        for b in range(row + one, size):
            known += upper[row, b] * values[b]
        values[row] = (values[row] - known) / upper[row, row]
