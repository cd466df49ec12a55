"""The linear support vector machine with a free intercept, by whichever method suits the data.

Four methods share one problem and one duality gap (`linear_svm_problem`). Gram steps open on a few
long, dense rows, and coordinate sweeps on other wide data and at small costs. Newton stages do the
bulk of the rest, in one compiled loop if the rows are few enough. Pivots finish hard margins, and
small problems that are not yet exact. Each takes over from the best point that the last one
reached. Where sweeps crawl on a few long rows, Gram pivots follow, and where Newton stages then
crawl too, the problem is condensed to fewer columns.
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Matrix
from separatrix.solvers.linear_svm_condensed import condensed_point, conjugate_allowance
from separatrix.solvers.linear_svm_exact import can_pivot, pivot_rounds, tempered_points
from separatrix.solvers.linear_svm_gram import (
    gram_pivots,
    gram_steps,
    is_roomy,
    is_wide,
    sweep_allowance,
)
from separatrix.solvers.linear_svm_hessian import TooSlowError, is_narrow
from separatrix.solvers.linear_svm_newton import newton_stages
from separatrix.solvers.linear_svm_problem import Centred, InseparableError, Point, Problem
from separatrix.solvers.linear_svm_small import is_small, small_stages, step_cost
from separatrix.solvers.linear_svm_sweeps import coordinate_sweeps
from separatrix.solvers.status import SMALL, Monitor, Status, unmonitored

_FULL_PRECISION = 1e-12
#: The gap at which pivots take over.
_HANDOVER = 1e-3
#: Beyond this many values, rows in random order come slowly.
_CACHED = 1 << 22


@dataclass(frozen=True)
class LinearSolution:
    coef: Floats
    intercept: float
    #: One multiplier for each row: exactly 0 off the support, and exactly `upper` at the bound.
    alpha: Floats
    #: The relative duality gap.
    gap: float
    status: Status
    steps: int
    #: 1 − y·f for each row, unless the rows are not in memory or there is no solution.
    shortfall: Floats | None = None


def solve_linear_svm(
    X: Matrix | Centred,
    sign: Floats,
    upper: Floats,
    *,
    tol: float,
    max_steps: int | None = None,
    start: LinearSolution | None = None,
    monitor: Monitor = unmonitored,
    squared: bool = False,
) -> LinearSolution:
    """Minimise ‖β‖²/2 + Σ upperᵢ max(0, 1 − signᵢ(β0 + xᵢ·β)), or with each max `squared`.

    `upper` is positive, and infinite throughout for the hard margin, which ends UNBOUNDED if the
    classes overlap. A step is one check of the gap on all rows. `start` may come from any fit, and
    saves most when only the cost differs.
    """
    sign, upper = (np.require(values, np.float64, ["C", "W"]) for values in (sign, upper))
    with pool.threads(), np.errstate(all="ignore"):
        problem = Problem(X if isinstance(X, Centred) else Centred(X), sign, upper, squared)
        _check_range(problem)
        is_exact = problem.is_hard or len(sign) <= SMALL
        aim = min(tol, _FULL_PRECISION) if is_exact else tol
        best, status, steps = _first_point(problem, start), Status.STALLED, 0

        def steps_left() -> int:
            return (max_steps or sys.maxsize) - steps

        try:
            for point, may_stop in _points(problem, best, aim, is_exact, steps_left):
                steps += point.steps
                monitor(point.gap)
                flat = problem.flattened(point)
                enough = min(tol, 1e-9) if point.is_vertex else problem.target(point, aim)
                if flat or (may_stop and point.gap <= enough):
                    best = flat or point
                    break
                best = point if point.gap <= best.gap else best
                if not steps_left():
                    status = Status.OUT_OF_STEPS
                    break
        except InseparableError:
            return LinearSolution(0 * best.coef, 0.0, 0 * sign, math.inf, Status.UNBOUNDED, steps)

        best = _tidied(problem, best)
        intercept = best.intercept - float(problem.center @ best.coef)
        status = Status.CONVERGED if best.gap <= tol else status
        found = best.coef, intercept, best.alpha, best.gap
        return LinearSolution(*found, status, steps, best.shortfall)


def _check_range(problem: Problem) -> None:
    """Multipliers go as the inverse square of the units, which must not overflow."""
    column = int(problem.spread.argmax())
    spread = problem.spread[column]
    if spread > 1e120 or (problem.is_hard and 0 < spread < 1e-120):
        raise DataError(
            f"Column {column} of X (counting from 0) varies by about {spread:.0e}, which is beyond "
            "what a linear SVM can square in float64. Use scale=True."
        )


def _points(
    problem: Problem, point: Point, tol: float, is_exact: bool, steps_left: Callable[[], int]
) -> Iterator[tuple[Point, bool]]:
    """Ever better points, from each method in turn, and whether each may be the last."""
    if is_wide(problem):
        for reached in gram_steps(problem, point):
            point = reached if reached.gap < point.gap else point
            yield reached, True
    will_pivot = is_exact and not problem.is_squared and can_pivot(problem, 1e8)
    if is_small(problem) and not _suits_pivots(problem, will_pivot):
        for reached, may_stop in _small_points(problem, point, tol, is_exact, steps_left):
            point = reached if reached.gap < point.gap else point
            yield reached, may_stop
    if not (will_pivot and _pivots_are_quicker(problem, point)):
        for reached in _iterations(problem, point, _HANDOVER if will_pivot else tol):
            point = reached
            yield point, not will_pivot
            if will_pivot and point.gap <= _HANDOVER:
                break
    if can_pivot(problem, 5e9):
        for reached in chain(pivot_rounds(problem, point), tempered_points(problem)):
            yield reached, True
    if will_pivot:  # The pivots went round in circles.
        for reached in _iterations(problem, problem.origin(), tol):
            yield reached, True


def _suits_pivots(problem: Problem, will_pivot: bool) -> bool:
    """Whether sweeps should find the rows on the margin, so that pivots need factor only those."""
    if is_roomy(problem) and not problem.is_squared:
        return will_pivot or sweep_allowance(problem) is not None
    return will_pivot and problem.stiffness < 5 and step_cost(*problem.X.shape) > 4e5


def _small_points(
    problem: Problem, point: Point, tol: float, is_exact: bool, steps_left: Callable[[], int]
) -> Iterator[tuple[Point, bool]]:
    """Compiled stages, after sweeps if those should take fewer nanoseconds."""
    n, p = problem.X.shape
    sweeps = (5 + 4 * problem.stiffness) * (15 * n + problem.X.stored / 4)
    start_up, steps = (1.3e6, 9) if problem.is_squared else (3e5, 30)
    if is_roomy(problem) or start_up + sweeps < steps * step_cost(n, p):
        will_finish = problem.is_squared or not is_exact
        goal, patience = tol if will_finish else 1e-5, 150 if is_roomy(problem) else 40
        for reached in coordinate_sweeps(problem, point, goal, patience):
            point = reached
            yield point, will_finish
            if not will_finish:
                break
    for reached in small_stages(problem, point, 0.0 if is_exact else tol, steps_left):
        # Where β moves no score, it may take another method to tell whether it is exactly zero.
        if np.abs(reached.coef) @ problem.magnitude < 1e-12 and not problem.flattened(reached):
            return
        yield reached, True


def _pivots_are_quicker(problem: Problem, point: Point) -> bool:
    """A pivot moves about one multiplier, so pivots alone do well if few are out of place."""
    n, p = problem.X.shape
    misplaced = (min(n, 3 * p) if problem.is_hard else n) * math.sqrt(point.gap)
    per_pivot = (min(n, 2000) + 5 * min(n, p)) * (p + 4)
    if is_narrow(problem.X, 30):
        return misplaced * per_pivot < (4e5 if _patience(problem) else 5e6)
    return misplaced * per_pivot < 5e6 + 4000 * problem.X.stored * problem.is_hard


def _patience(problem: Problem) -> float:
    """How many passes of coordinate sweeps to try before Newton's method."""
    n, p = problem.X.shape
    # Sweeps need about 3 passes, and 2 more for each unit of stiffness.
    stiffness = problem.stiffness
    if not is_narrow(problem.X, 1):
        if 200 < stiffness < math.inf and n > 2 * p and is_narrow(problem.X, 30):
            return 0
        # Without a factorisation Newton's method is dear, but only it can prove an overlap.
        if problem.is_hard or is_narrow(problem.X, 30):
            return 150
        return min(150 + 2 * (conjugate_allowance(problem) or 1500), 1500)
    if problem.is_squared or problem.is_hard:
        return 0
    if n <= SMALL:
        return 100 * (stiffness < 30)
    if problem.X.stored > _CACHED and n > 1000 * p:  # Newton's method starts from a sample.
        return 10 * (stiffness < 0.1 and p > 30)
    bearable = 1.5 + p / 60 + 10_000 / n
    return 20 + 2 * bearable if stiffness < bearable else 0


def _iterations(problem: Problem, point: Point, tol: float) -> Iterator[Point]:
    checks = sweep_allowance(problem)
    if patience := _patience(problem):
        for reached in islice(coordinate_sweeps(problem, point, tol, patience), checks):
            point = reached
            yield point
    if checks:
        for reached in gram_pivots(problem, point):
            point = reached if reached.gap < point.gap else point
            yield reached
    try:
        yield from _newton_points(problem, point, tol, conjugate_allowance(problem))
    except TooSlowError:
        yield (point := condensed_point(problem))
        if point.gap > _HANDOVER or not can_pivot(problem, 5e9):
            yield from _newton_points(problem, point, tol, None)


def _newton_points(
    problem: Problem, point: Point, tol: float, conjugate_steps: int | None
) -> Iterator[Point]:
    for reached in newton_stages(
        problem, point if point.gap < 0.5 else problem.origin(), tol, conjugate_steps
    ):
        if problem.is_hard and reached.gap == 1 and problem.hulls_meet(reached):
            raise InseparableError
        yield reached


def _first_point(problem: Problem, start: LinearSolution | None) -> Point:
    if start is None or (*start.alpha.shape, *start.coef.shape) != problem.X.shape:
        return problem.origin()
    intercept = start.intercept + float(problem.center @ start.coef)
    shortfall = problem.shortfall(start.coef, intercept)
    alpha = start.alpha
    if problem.is_squared:
        alpha = 2 * problem.upper * np.maximum(shortfall, 0)
    elif not problem.is_hard:
        # Rows inside the margin were at the old bound, and belong at the new one.
        share = alpha / problem.upper
        largest = float(share.max())
        if largest > 1 or (largest > 0 and shortfall.max() > 1e-3):
            alpha = problem.upper * np.where(share < largest * (1 - 1e-12), share / largest, 1)
    point = problem.judge(start.coef, intercept, problem.balanced(alpha), shortfall)
    return point if np.isfinite(point.pull).all() else problem.origin()


def _tidied(problem: Problem, point: Point) -> Point:
    """Clear rounding from the multipliers and, if none is free, centre the intercept."""
    if problem.is_squared:
        return point
    alpha, upper, sign = point.alpha.copy(), problem.upper, problem.sign
    # A multiplier is noise if it is tiny beside the others and moves no score either.
    noise = 1e-13 * min(alpha.max(), 1 / (problem.data.variance + 1e-300))
    if not _snap(alpha, upper, noise) and not problem.is_hard:
        is_full = alpha == upper
        to_margin, is_floor = sign * point.shortfall, is_full == (sign < 0)
        low, high = to_margin[is_floor], to_margin[~is_floor]
        if len(low) and len(high) and low.max() < high.min():
            shift = float(low.max() + high.min()) / 2
            shortfall = point.shortfall - shift * sign
            centred = problem.judge(point.coef, point.intercept + shift, upper * is_full, shortfall)
            if centred.gap <= max(point.gap, _FULL_PRECISION):
                return centred
    return replace(point, alpha=alpha)


@lean
def _snap(alpha: Floats, upper: Floats, noise: float) -> int:
    """Put multipliers that are nearly at a bound on it. Count those that are well between."""
    free = 0
    for i in range(len(alpha)):
        is_full = alpha[i] >= upper[i] * (1 - 1e-13)
        alpha[i] = upper[i] if is_full else 0.0 if alpha[i] <= noise else alpha[i]
        free += (alpha[i] > 1e-13 * upper[i]) & ~is_full
    return free
