"""The linear SVM by coordinate ascent on the dual, for wide rows that barely overlap, as in text.

The intercept is the multiplier of Σ αᵢyᵢ = 0. Each sweep pays a quadratic price for breaking that
constraint, and then moves the intercept by what is still owed. Rows that are at a bound and far
from the margin drop out of the sweeps until the next check of the gap.
"""

import math
from collections.abc import Iterator

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled
from separatrix.linalg.row_sweeps import rows_of
from separatrix.solvers.linear_svm_problem import Point, Problem

_MOST_SWEEPS = 2000
_PASSES_PER_CHECK = 40
_OVER_RELAXATION = 1.25
_ROWS_PER_CALL = 1 << 16


def coordinate_sweeps(problem: Problem, point: Point, tol: float, patience: int) -> Iterator[Point]:
    """Yield a point at each check of the gap, until `patience` passes have failed to halve it."""
    rows = rows_of(problem.X)
    if rows is None:
        return
    sign, n = problem.sign, len(problem.sign)
    # Small costs keep Σ αᵢyᵢ small, and the intercept must still be able to move.
    border = max(0.02 * float(rows.squared_lengths.mean()), 10 / problem.upper.sum()) or 1.0
    table = np.zeros((n, 7))
    target, ridge, step, low, high, signed, residual = table.T
    target[:], ridge[:] = sign, 0.5 / problem.upper if problem.is_squared else 0.0
    step[:] = _OVER_RELAXATION / (rows.squared_lengths + border + ridge)
    low[:], high[:] = np.minimum(sign * problem.cap, 0), np.maximum(sign * problem.cap, 0)
    order, wasted = np.random.default_rng(0).permutation(n), 0
    count, ones, best = n, np.ones(n), point.gap

    while wasted < patience * n:
        signed[:] = point.alpha * sign
        coef = np.r_[point.intercept - rows.shift @ point.pull, point.pull]
        goal, first, visits = problem.target(point, tol), None, 5 * n
        for sweep in range(_MOST_SWEEPS):
            for start in range(0, count, _ROWS_PER_CALL):
                pool.checkpoint()
                rows.relax(order[start : min(count, start + _ROWS_PER_CALL)], table, coef, border)
            visits += count + n // 100
            coef[0] += border * (signed @ ones)
            error, count = _survey(table, order, count, sweep)
            objective = signed @ sign - coef[1:] @ coef[1:] / 2
            first = error if first is None else first
            if visits > _PASSES_PER_CHECK * n:
                break
            # Rows that dropped out early deserve another look before the rest are polished.
            if error <= 0.8 * goal * objective or (point.gap == 1 and error < first / 100):
                break

        alpha = problem.balanced(np.abs(signed))
        intercept = float(coef[0] + rows.shift @ coef[1:])
        point = problem.judge(coef[1:], intercept, alpha)
        yield point
        if point.gap < best / 2:
            best, wasted = point.gap, 0
        else:
            if point.gap < 1e-9:
                return
            wasted += visits
        residual[:] = sign * point.shortfall - ridge * signed
        _, count = _survey(table, order, n, visits)


@compiled
def _survey(table: Floats, order: Ints, count: int, seed: int) -> tuple[float, int]:
    """Estimate the gap from the residuals last seen in the first `count` rows of `order`.

    Shuffle those that may yet move to the front, and say how many they are.
    """
    error = squares = movable = 0.0
    for i in order[:count]:
        size, room = abs(table[i, 6]), _room(table, i)
        if room > 0:
            if table[i, 1] > 0:
                room = min(room, size / (2 * table[i, 1]))
            error += size * (room if room < math.inf else abs(table[i, 5]) + size * table[i, 2])
            squares += size * size
            movable += 1
    near = 3 * math.sqrt(squares / (movable + 1))
    kept, state = 0, seed + count
    for place in range(count):
        i = order[place]
        if _room(table, i) > 0 or abs(table[i, 6]) <= near:
            state = state * 6364136223846793005 + 1442695040888963407
            other = (((state >> 33) & 0x7FFFFFFF) * (kept + 1)) >> 31
            order[place] = order[kept]
            order[kept] = order[other]
            order[other] = i
            kept += 1
    return error, kept


@compiled
def _room(table: Floats, i: int) -> float:
    """How far a row's multiplier can go the way that its residual asks."""
    return table[i, 4] - table[i, 5] if table[i, 6] > 0 else table[i, 5] - table[i, 3]
