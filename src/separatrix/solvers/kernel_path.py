"""The SVM's dual at each of a rising series of costs, on a kernel matrix that is held in memory.

`kernel_svm` states the problem. Here the last solution, times the ratio of the costs, is the start.
Rows near the margin are copied into a block; those nearest it into a smaller one; and SMO runs on
that. Residuals are kept for every row, so a row of no weight gets its held-out score for nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.kernel_matrix import PADDING, StoredKernel, add_stored
from separatrix.solvers.kernel_block import solve_block
from separatrix.solvers.kernel_conditions import Assessment, assess
from separatrix.solvers.status import Status

_LARGEST_BLOCK, _FIRST_BLOCK, _SMALLEST_BLOCK = 3000, 768, 128
_MOST_ROUNDS = 100
#: The violation to reach in float64, and in float32 for each unit of tolerance, as in a whole fit.
_EXACT, _VIOLATION_PER_TOL = 1e-7, 5.0
#: Each round works on rows within this share of the violation, and cuts the violation to a share.
_OUTER_WIDTH, _INNER_WIDTH, _REDUCTION = 0.05, 0.2, 0.05


@dataclass
class _Point:
    """A feasible point on some rows, with the kernel among them."""

    K: Floats
    coef: Floats
    residual: Floats
    lower: Floats
    upper: Floats

    def assess(self) -> Assessment:
        return assess(self.residual, self.coef, self.lower, self.upper)

    def part(self, chosen: Ints, block: Floats) -> "_Point":
        return _Point(
            block, self.coef[chosen], self.residual[chosen], self.lower[chosen], self.upper[chosen]
        )

    def adopt(self, chosen: Ints, part: "_Point") -> None:
        change = self.coef[chosen] - part.coef
        moved = change.nonzero()[0]
        self.coef[chosen] = part.coef
        add_stored(self.K, 0, chosen[moved], change[moved], self.residual)


class _Block:
    """The kernel among some rows. Copying it is dear, so it has room to take in a few more."""

    def __init__(self, K: Floats) -> None:
        self._source, self._memory = StoredKernel(K), np.empty(0, K.dtype)
        self.rows: Ints = np.empty(0, np.intp)
        self.values = self._memory.reshape(0, 0)
        self._is_held = np.zeros(len(K), bool)

    def joined_with(self, rows: Ints) -> Ints:
        return np.concatenate([self.rows, rows[~self._is_held[rows]]])

    def cover(self, wanted: Ints) -> None:
        new = wanted[~self._is_held[wanted]]
        held, size = len(self.rows), len(self.rows) + len(new)
        if size > len(self.values) or len(wanted) < 0.75 * held:
            held, size, new = 0, len(wanted), wanted
            self._is_held[:] = False
            stride = -(-int(size * 1.08 + 1) // PADDING) * PADDING
            if stride**2 > len(self._memory):
                self._memory = np.empty(stride**2 * 5 // 4, self._memory.dtype)
            self.values = self._memory[: stride**2].reshape(stride, stride)
        if len(new):
            self.rows, self._is_held[new] = np.concatenate([self.rows[:held], new]), True
            self.values[held:size, size:] = 0
            self._source.fill(new, self.rows, self.values, np.arange(held, size))
            self.values[:held, held:size] = self.values[held:size, :held].T


def walk_costs(
    K: Floats, entry_error: float, sign: Floats, weight: Floats, costs: Sequence[float], tol: float
) -> Iterator[Floats]:
    """Yield every row's score at each cost. Stop early at one that needs more care.

    `entry_error` is the typical rounding error in K. The relative duality gap reaches `tol`.
    """
    enough = min(_EXACT, tol) if K.dtype == np.float64 else _VIOLATION_PER_TOL * tol
    down, up = np.minimum(sign * weight, 0), np.maximum(sign * weight, 0)
    point, block = _Point(K, np.zeros(len(sign)), sign.copy(), down, up), _Block(K)
    likely = None
    for previous, cost in pairwise([costs[0], *costs]):
        point.lower, point.upper = cost * down, cost * up
        _stretch(cost / previous, sign, point.coef, point.residual, point.lower, point.upper)
        found = _solve(point, block, sign, likely, enough, tol)
        noise = entry_error * math.sqrt(point.coef @ point.coef)
        if found is None or not noise <= max(enough, 1e-6):
            return
        yield sign - point.residual + found.intercept
        # As the cost rises, rows leave the margin's inside far more often than they enter it.
        distance = np.where(point.coef == 0, 8 * found.comfort, found.comfort)
        likely = _nearest(distance, point, 1.0, _LARGEST_BLOCK)


def _solve(
    point: _Point, block: _Block, sign: Floats, likely: Ints | None, enough: float, tol: float
) -> Assessment | None:
    limit = enough
    for _ in range(_MOST_ROUNDS):
        found = point.assess()
        if found.violation <= enough:
            # At a tiny cost the scores span far less than the margin, and their order still counts.
            sums = sign - point.residual
            finest = limit * min(max(sums.max() - sums.min(), 1e-3), 1)
            is_optimal = found.excess <= tol * (point.coef @ (sign + point.residual)) / 2
            if is_optimal and found.violation <= finest:
                return found
            enough = min(found.violation / 2, finest)
        if likely is None or len(likely) == 0:
            most = _FIRST_BLOCK + max(2 * found.n_free, len(block.rows))
            chosen = _nearest(found.comfort, point, found.violation * _OUTER_WIDTH, most)
            aim = found.violation * _REDUCTION * (found.violation > 1)
            if aim == 0 and len(chosen) < len(block.rows):
                chosen = block.joined_with(chosen)
        else:
            chosen, aim, likely = likely, 0.0 if point.K.dtype == np.float64 else 20 * enough, None
        block.cover(chosen)
        part = point.part(block.rows, block.values)
        if not _settle(part, max(aim, 0.7 * enough)):
            return None
        point.adopt(block.rows, part)
    return None


def _nearest(distance: Floats, point: _Point, width: float, most: int) -> Ints:
    """The rows within `width`, or as many as fit, taken in turn from those that rise and fall."""
    chosen: Ints = np.flatnonzero(distance < width)
    most = min(most, _LARGEST_BLOCK)
    if len(chosen) <= most:
        return chosen
    chosen = chosen[np.argsort(distance[chosen])]
    can_rise = point.coef[chosen] < point.upper[chosen]
    turn = np.where(can_rise, np.cumsum(can_rise), np.cumsum(~can_rise))
    return np.sort(chosen[np.argpartition(turn, most)[:most]])


def _settle(point: _Point, enough: float) -> bool:
    """Bring the violation within one block down to `enough`."""
    inner = _Block(point.K)
    for _ in range(_MOST_ROUNDS):
        pool.checkpoint()
        found = point.assess()
        if found.violation <= enough:
            return True
        chosen: Ints = np.flatnonzero(found.comfort < found.violation * _INNER_WIDTH)
        K = point.K
        if len(chosen) > 0.6 * len(point.coef) or len(point.coef) < _SMALLEST_BLOCK:
            chosen = np.arange(len(point.coef))
        else:
            inner.cover(chosen)
            chosen, K = inner.rows, inner.values
        part, size = point.part(chosen, K), len(chosen)
        aim = max(enough * 0.8, 0 if size < _SMALLEST_BLOCK else found.violation * _REDUCTION)
        status = solve_block(K[:size], part.residual, part.coef, part.lower, part.upper, aim)
        if status not in (None, Status.CONVERGED):
            return False
        point.adopt(chosen, part)
    return False


@lean
def _stretch(
    ratio: float, sign: Floats, coef: Floats, residual: Floats, lower: Floats, upper: Floats
) -> None:
    for i in range(len(coef)):
        coef[i] = _snapped(coef[i] * ratio, lower[i] + upper[i])
        residual[i] = sign[i] - ratio * (sign[i] - residual[i])


@lean
def _snapped(value: float, bound: float) -> float:
    """Rounding must not pass for a free coefficient, which would pin the intercept."""
    return bound if abs(value) >= abs(bound) * (1 - 1e-13) else value
