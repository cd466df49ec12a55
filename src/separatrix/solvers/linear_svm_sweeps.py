"""The linear SVM by coordinate ascent on the dual, for small costs and for wide rows, as in text.

The intercept is the multiplier of Σ αᵢyᵢ = 0. Each sweep pays a quadratic price for breaking that
constraint, and then moves the intercept by what is still owed. Rows that are at a bound and far
from the margin drop out of the sweeps until the next check. Multipliers here are signed: aᵢ = αᵢyᵢ.
"""

import math
from collections.abc import Iterator

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.columns import add_line, line_dot
from separatrix.linalg.jit import lean
from separatrix.linalg.row_sweeps import StoredRows, prefetch, prefetch_row
from separatrix.solvers.linear_svm_problem import Point, Problem

_PASSES_PER_CHECK = 40
#: Up to this much patience, Newton's method is cheap, and every pass counts against the sweeps.
_BRIEF = 100
_OVER_RELAXATION = 1.25
_VALUES_PER_CALL = 1 << 26
# What a visit needs of a row, in one cache line.
_SIGN, _RIDGE, _STEP, _LOW, _HIGH, _ALONG, _SIGNED, _CURVATURE = range(8)
# What is carried between rows: Σ aᵢ, shift·Σ aᵢxᵢ, the intercept and the dual objective.
_EXCESS, _DRIFT, _INTERCEPT, _DUAL = range(4)
#: Rows that dropped out get another look at this gap, before the rest are polished.
_SECOND_LOOK = 0.03


def coordinate_sweeps(
    problem: Problem, point: Point, tol: float, patience: float
) -> Iterator[Point]:
    """Yield a point at each check of the gap, until `patience` passes have failed to halve it."""
    if (rows := problem.data.rows) is None:
        return
    (n, p), wasted, best = problem.X.shape, 0.0, point.gap
    sweeper, most = _Sweeper(problem, rows), patience if patience <= _BRIEF else _PASSES_PER_CHECK
    while wasted < patience:
        sweeper.start_at(point)
        # With few columns the sweeps' own estimate of the gap is optimistic.
        goal = problem.target(point, tol) * (0.4 if 10 * p < n else 1.0)
        if point.gap == 1 and goal < _SECOND_LOOK / 3:
            sweeper.run(_SECOND_LOOK, most)
            sweeper.count = n
        sweeper.run(goal, most)
        point = sweeper.judged()
        yield point
        if point.gap < best / 2 and patience > _BRIEF:
            best, wasted = point.gap, 0.0
        elif point.gap < 1e-9:
            return
        else:
            wasted += sweeper.passes + 5


class _Sweeper:
    def __init__(self, problem: Problem, rows: StoredRows) -> None:
        self._problem, self._rows, n = problem, rows, len(problem.sign)
        # Small costs keep Σ aᵢ small, and the intercept must still be able to move.
        self._border = max(0.02 * problem.data.variance, 10 / sum(problem.class_costs)) or 1.0
        self._table, self._order, self._idleness = np.empty((n, 8)), np.arange(n), np.zeros(n)
        self._squared_shift = float(rows.shift @ rows.shift)

    def start_at(self, point: Point) -> None:
        problem, rows = self._problem, self._rows
        self._sum = point.pull.copy()  # Σ aᵢxᵢ, of the rows as they are stored.
        dual = point.objective * (1 - point.gap) if point.gap < 1 else 0.0
        self._state = np.array([0.0, rows.shift @ point.pull, point.intercept, dual])
        self.passes = 0.0
        alpha, shortfall = np.ascontiguousarray(point.alpha), np.ascontiguousarray(point.shortfall)
        self.count = _fill_table(
            problem.sign, problem.upper, problem.is_squared, rows.along, rows.squared_lengths,
            self._border, alpha, shortfall, self._table, self._order, self._idleness,
        )  # fmt: skip

    def run(self, goal: float, most_passes: float) -> None:
        """Sweep until the gap seems to be under `goal`."""
        n, is_done = len(self._order), False
        per_call = _VALUES_PER_CALL / (self._problem.X.stored + 10 * n)
        while not is_done and self.passes < most_passes:
            pool.checkpoint()
            is_done, self.count, visits = _sweeps(
                *self._rows.arrays, self._table, self._order, self._idleness, self.count,
                self._sum, self._state, self._squared_shift, self._border, goal,
                int(n * min(per_call, most_passes - self.passes)),
            )  # fmt: skip
            self.passes += visits / n

    def judged(self) -> Point:
        problem, (excess, _, intercept, _) = self._problem, self._state.tolist()
        coef = (self._sum - excess * self._rows.shift) * problem.varies
        return problem.judge(coef, intercept, problem.balanced(np.abs(self._table[:, _SIGNED])))


@lean
def _fill_table(
    sign: Floats, upper: Floats, squared: bool, along: Floats, squared_lengths: Floats,
    border: float, alpha: Floats, shortfall: Floats, table: Floats, order: Ints, idleness: Floats,
) -> int:  # fmt: skip
    """Also put the rows that may move at the front of `order`, and return their number."""
    squares = movable = 0.0
    for i in range(len(sign)):
        ridge, cap = (0.5 / upper[i], math.inf) if squared else (0.0, upper[i])
        table[i, _SIGN], table[i, _RIDGE], table[i, _ALONG] = sign[i], ridge, along[i]
        table[i, _LOW], table[i, _HIGH] = min(sign[i] * cap, 0.0), max(sign[i] * cap, 0.0)
        table[i, _CURVATURE] = squared_lengths[i] + ridge
        table[i, _STEP] = _OVER_RELAXATION / (squared_lengths[i] + ridge + border)
        table[i, _SIGNED] = alpha[i] * sign[i]
        wish = shortfall[i] - ridge * alpha[i]
        can_move = (cap - alpha[i] if wish > 0 else alpha[i]) > 0
        order[i], idleness[i] = i, 0.0 if can_move else abs(wish)
        squares, movable = squares + wish * wish * can_move, movable + can_move
    return _keep(order, idleness, len(sign), 3 * math.sqrt(squares / (movable + 1)))


@lean
def _sweeps(
    starts: Ints, columns: Ints, data: Floats, table: Floats, order: Ints, idleness: Floats,
    count: int, total: Floats, state: Floats, squared_shift: float, border: float, goal: float,
    most_visits: int,
) -> tuple[bool, int, int]:  # fmt: skip
    """Return whether the goal seems met, how many rows are still in view, and the work done."""
    excess, drift, intercept, dual = state[_EXCESS], state[_DRIFT], state[_INTERCEPT], state[_DUAL]
    visits, is_done = 0, False
    while not is_done and visits <= most_visits:
        _shuffle(order, count, visits + count)
        gap = squares = movable = 0.0
        for turn in range(count):
            # Rows come in random order, so the processor cannot guess which to fetch next.
            soon = order[min(turn + 8, count - 1)]
            prefetch(table, 8 * soon)
            prefetch(table, 8 * soon + 7)
            prefetch(starts, soon)
            prefetch_row(starts, columns, data, np.uint64(order[min(turn + 4, count - 1)]))
            i = np.uint64(order[turn])
            row = table[i]
            score = line_dot(starts, columns, data, i, total)
            score += excess * (squared_shift - row[_ALONG]) - drift
            slope = row[_SIGN] - row[_RIDGE] * row[_SIGNED] - score
            wish = slope - intercept - border * excess
            room = row[_HIGH] - row[_SIGNED] if wish > 0 else row[_SIGNED] - row[_LOW]
            idleness[turn] = abs(wish)
            if room > 0:
                after = min(max(row[_SIGNED] + row[_STEP] * wish, row[_LOW]), row[_HIGH])
                change, row[_SIGNED], idleness[turn] = after - row[_SIGNED], after, 0.0
                add_line(starts, columns, data, i, change, total)
                excess, drift = excess + change, drift + change * row[_ALONG]
                dual += change * (slope - change * row[_CURVATURE] / 2)
                room = min(room, abs(wish) / (2 * row[_RIDGE]))
                gap += abs(wish) * (room if room < math.inf else abs(after) + abs(change))
                if row[_LOW] < after < row[_HIGH]:
                    squares, movable = squares + wish * wish, movable + 1
        intercept += border * excess
        visits += count + 4
        if movable:
            count = _keep(order, idleness, count, 2 * math.sqrt(squares / (movable + 1)))
        is_done = gap + border * excess * excess <= goal * (dual - intercept * excess)
    state[_EXCESS], state[_DRIFT], state[_INTERCEPT], state[_DUAL] = excess, drift, intercept, dual
    return is_done, count, visits


@lean
def _keep(order: Ints, idleness: Floats, count: int, most: float) -> int:
    """Of the first `count` rows in `order`, move those that are not too idle to the front."""
    kept = 0
    for turn in range(count):
        order[kept], order[turn] = order[turn], order[kept]
        kept += idleness[turn] <= most
    return kept


@lean
def _shuffle(order: Ints, count: int, state: int) -> None:
    for place in range(count):
        state = state * 6364136223846793005 + 1442695040888963407
        other = (((state >> 33) & 0x7FFFFFFF) * (place + 1)) >> 31
        order[place], order[other] = order[other], order[place]
