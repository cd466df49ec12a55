"""The Newton stages of `linear_svm_newton` as one compiled loop, for small or squarish data.

A step then costs only its sums, so the stages can go on until the band is exactly the rows on the
margin, and each further stage only refines the digits. The table is [1 X], with centred columns.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from separatrix.linalg import padded, pool
from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.triangular import solve_factored
from separatrix.solvers.linear_svm_hessian import is_narrow
from separatrix.solvers.linear_svm_line import advance, clip, line_search
from separatrix.solvers.linear_svm_problem import Point, Problem, squared_distance, sum_terms

_MOST_CELLS = 1_500_000
#: With few rows to a column, factoring takes the time, and the table need not fit in the cache.
_SQUARE, _SQUARE_ROOM = 6, 10
_MOST_STEPS, _MOST_ROUNDS = 300, 12
#: The longest that one compiled call should take, in nanoseconds, so that Ctrl-C is noticed.
_CALL_COST = 2e8
# The lines of `rows`. A row's weight in the Gram matrix is its cost in the band, and else zero.
_SHORTFALL, _ALPHA, _LEVEL, _RATE, _WEIGHT, _SPARE = range(6)
# The lines of `columns`. The first entry of `pull` is Σ αᵢyᵢ.
_COEF, _PULL, _STEP, _MAGNITUDE = range(4)
_DONE, _PAUSED, _STOPPED = range(3)
#: The corner's width, the steps in this stage, the stages, the largest Σ αᵢ that has passed through
#: `pull`, and the rows that have passed through the Gram matrix.
_Place: TypeAlias = tuple[float, int, int, float, float]


def is_small(problem: Problem) -> bool:
    n, p = problem.X.shape
    is_ordinary = 1e-12 < problem.stiffness < 1e16
    most_cells = _MOST_CELLS * (_SQUARE_ROOM if n <= _SQUARE * p else 1)
    return is_ordinary and n * (p + 30) <= most_cells and is_narrow(problem.X, 30)


def step_cost(n: int, p: int) -> float:
    """About how many nanoseconds a step takes."""
    return n * (2 + p / 10 + p**2 / 1000) + p**3 / 200 + p**2 / 2 + 500


def small_stages(
    problem: Problem, point: Point, tol: float, stages_left: Callable[[], int]
) -> Iterator[Point]:
    """Yield a point each time that the gap seems to be under `tol`, which may be zero."""
    table, (n, p) = problem.data.table, problem.X.shape
    size, per_call = table.shape[1], 1 + int(_CALL_COST / step_cost(n, p))
    rows, chosen = padded.aligned(6, padded.padded_width(n)), np.empty(n, np.intp)
    squares = padded.aligned(4 + 2 * size + 2 * padded.TILE, size)
    columns, squares = squares[:4], squares[4:]
    columns.fill(0)
    columns[_MAGNITUDE, 0], columns[_MAGNITUDE, 1 : p + 1] = 1, problem.magnitude
    width, goal, steps_left = _first_width(problem, point), tol, _MOST_STEPS
    if point.gap < 0.5:
        columns[_COEF, 0], columns[_COEF, 1 : p + 1] = point.intercept, point.coef
    rows[_ALPHA, :n] = point.alpha if point.gap < 0.5 else 0
    _measure(table, problem.sign, rows, columns, chosen)
    for _ in range(_MOST_ROUNDS):
        outcome, place = _PAUSED, (width, 0, 0, 0.0, math.inf)
        while outcome == _PAUSED and steps_left:
            pool.checkpoint()
            outcome, steps, place = _stages(
                table, p + 1, problem.sign, problem.upper, problem.cap, problem.is_squared, rows,
                columns, squares, chosen, goal, place, sum(problem.class_costs),
                min(per_call, steps_left), stages_left(),
            )  # fmt: skip
            steps_left -= steps
        _measure(table, problem.sign, rows, columns, chosen)
        (shortfall, alpha), (coef, pull) = rows[:2, :n].copy(), columns[:2, : p + 1].copy()
        if not math.isfinite(coef.sum()):
            return
        if outcome == _DONE:
            point = problem.judge(coef[1:], float(coef[0]), alpha, shortfall, pull[1:])
        else:
            point = problem.judge(coef[1:], float(coef[0]), problem.settled(alpha), shortfall)
        width, _, stages, _, _ = place
        yield replace(point, steps=stages)
        if outcome != _DONE or not steps_left:
            return
        goal = min(goal / 4, problem.target(point, tol))


def _first_width(problem: Problem, point: Point) -> float:
    gentle = problem.stiffness / 300  # Newton's method is slow to start on a stiff problem.
    if problem.is_squared:
        return gentle if gentle > 10 and point.gap >= 0.5 else 0.0
    if point.gap < 0.5:
        return 2 * math.sqrt(max(point.gap, 1e-12)) / float((point.alpha / problem.upper).max())
    return max(gentle, 1.2)


@lean
def _stages(
    table: Floats, count: int, sign: Floats, upper: Floats, cap: Floats, squared: bool,
    rows: Floats, columns: Floats, squares: Floats, chosen: Ints, goal: float, place: _Place,
    costs: float, most_steps: int, most_stages: int,
) -> tuple[int, int, _Place]:  # fmt: skip
    """Step until the gap is under `goal`. Return the outcome, the steps and the place reached."""
    n, size = table.shape
    shortfall, alpha, level = rows[_SHORTFALL][:n], rows[_ALPHA][:n], rows[_LEVEL][:n]
    rate, weight, rise = rows[_RATE][:n], rows[_WEIGHT][:n], rows[_SPARE][:n]
    coef, pull, step = columns[_COEF], columns[_PULL], columns[_STEP]
    gram, factor, tiles = squares[:size], squares[size : 2 * size], squares[2 * size :]
    width, age, stages, largest, stale = place
    softness, outcome, steps = 0.5 * squared, _PAUSED, 0
    while steps < most_steps:
        steps += 1
        if age == 0:
            if stages == most_stages:
                outcome = _STOPPED
                break
            stages += 1
            _open_stage(shortfall, alpha, level, rate, rise, sign, upper, cap, width, softness)
            padded.add_rows(table, rise, chosen, pull)
        for j in range(size):
            step[j] = pull[j] - coef[j] * (j > 0)
        # A stage's first step supposes that the last one's band will stay, as most of it does.
        is_guess = age == 0 and stages > 1
        if is_guess:
            for i in range(n):
                rise[i] = (level[i] - alpha[i]) * sign[i] if weight[i] else 0.0
            padded.add_rows(table, rise, chosen, step)
        else:
            stale = _follow_band(level, upper, cap, weight, rise, gram, stale)
        has_changed = (
            is_guess or padded.add_gram(table, rise, chosen, tiles, gram) or not gram[0, 0]
        )
        if has_changed and not _factorise(gram, width + softness, rate[0], factor, count):
            outcome = _STOPPED
            break
        solve_factored(factor, step[:count])

        slope, curvature = -pull[0] * step[0], 0.0
        for j in range(1, count):
            slope += (coef[j] - pull[j]) * step[j]
            curvature += step[j] * step[j]
        padded.set_scores(table, step, sign, rise)
        length = line_search(level, rate, cap, rise, slope, curvature, 0.1)
        advance(level, alpha, shortfall, rate, cap, sign, rise, length)
        padded.add_rows(table, rise, chosen, pull)
        reach, penalty, age = 1.0, 0.0, age + 1
        for j in range(count):
            coef[j] += length * step[j]
            reach += abs(coef[j]) * columns[_MAGNITUDE, j]
            penalty += coef[j] * coef[j] * (j > 0) / 2

        loss, gap, total, excess = sum_terms(
            shortfall, alpha, sign, upper, squared, EPSILON * reach
        )
        largest = max(largest, total)
        if largest > 8 * total:  # A running sum keeps the rounding of its largest past terms.
            _sum_pull(table, sign, alpha, rise, chosen, pull)
            largest = total
        pull[0], gap = excess, gap if width else 0.0
        forgiven, allowed = 4 * EPSILON * total, goal * (penalty + loss)
        unsolved = squared_distance(coef[1:], pull[1:], columns[_MAGNITUDE][1:], forgiven) / 2
        if gap + unsolved <= allowed and abs(excess) <= 1e-13 * total:
            outcome = _DONE
            break
        if gap > 0.8 * allowed:
            is_exact = length == 1 and not _band_changes(level, cap, weight)[1]
            # Costs far above the multipliers inflate the gap, and would end a stage too soon.
            if is_exact or (-slope < 0.03 * gap * min(1.0, 3 * total / costs) and not is_guess):
                width, age = max(width / (30 if is_exact and age == 1 else 4), 1e-14), 0
                width *= width > 0.05 or not squared
    return outcome, steps, (width, age, stages, largest, stale)


@lean
def _open_stage(
    shortfall: Floats, alpha: Floats, level: Floats, rate: Floats, change: Floats, sign: Floats,
    upper: Floats, cap: Floats, width: float, softness: float,
) -> None:  # fmt: skip
    """Take the multipliers as a new base, and set the `change` in each αᵢyᵢ."""
    steepness = 1 / (width + softness)
    share = width * steepness if softness else 1.0
    for i in range(len(alpha)):
        rate[i] = steepness * upper[i]
    for i in range(len(alpha)):
        level[i] = moved = share * alpha[i] + rate[i] * shortfall[i]
        change[i], alpha[i] = (clip(moved, cap[i]) - alpha[i]) * sign[i], clip(moved, cap[i])


@lean
def _band_changes(level: Floats, cap: Floats, weight: Floats) -> tuple[int, int]:
    """How many rows are in the band, and how many have come or gone."""
    members = changes = 0
    for i in range(len(level)):
        is_member = (level[i] > 0) & (level[i] < cap[i])
        members, changes = members + is_member, changes + (is_member != (weight[i] > 0))
    return members, changes


@lean
def _follow_band(
    level: Floats, upper: Floats, cap: Floats, weight: Floats, change: Floats, gram: Floats,
    stale: float,
) -> float:  # fmt: skip
    """Set the `change` that each row's weight needs. `stale` counts those since a fresh start."""
    members, changes = _band_changes(level, cap, weight)
    is_fresh = changes >= members or stale > 20 * members
    for j in range(gram.size * is_fresh):
        gram.flat[j] = 0.0
    for i in range(len(level)):
        wanted = upper[i] if (level[i] > 0) & (level[i] < cap[i]) else 0.0
        change[i], weight[i] = wanted if is_fresh else wanted - weight[i], wanted
    return 0.0 if is_fresh else stale + changes


@lean
def _factorise(gram: Floats, width: float, rate: float, factor: Floats, count: int) -> bool:
    """Factor the Hessian. Where no row curves the intercept, the line search sizes its step."""
    for a in range(len(gram)):
        for b in range(len(gram)):
            factor[a, b] = gram[a, b] * (1 / width)
        factor[a, a] += 1e-14 * factor[a, a] + (a > 0)
    factor[0, 0] = factor[0, 0] or rate
    return padded.factorise(factor, count)


@lean
def _measure(table: Floats, sign: Floats, rows: Floats, columns: Floats, chosen: Ints) -> None:
    """Compute afresh what the steps keep as running sums."""
    n = len(sign)
    shortfall = rows[_SHORTFALL][:n]
    padded.set_scores(table, columns[_COEF], sign, shortfall)
    for i in range(n):
        shortfall[i] = 1 - shortfall[i]
    _sum_pull(table, sign, rows[_ALPHA][:n], rows[_SPARE][:n], chosen, columns[_PULL])


@lean
def _sum_pull(
    table: Floats, sign: Floats, alpha: Floats, signed: Floats, chosen: Ints, pull: Floats
) -> None:
    for i in range(len(sign)):
        signed[i] = alpha[i] * sign[i]
    for j in range(len(pull)):
        pull[j] = 0.0
    padded.add_rows(table, signed, chosen, pull)
