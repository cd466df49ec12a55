"""Run the pivots on all rows if they are few, or else on the rows near the margin, in rounds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from separatrix.linalg.arrays import Floats, Ints
from separatrix.solvers.linear_svm_pivots import Basis
from separatrix.solvers.linear_svm_problem import InseparableError, Point, Problem
from separatrix.solvers.status import Status

_MOST_ROUNDS = 200
#: Under the squared hinge every support vector is in the basis, so there must be few.
_SQUARED_ROWS = 1000
_MOST_CELLS = 1 << 24
#: How many roundings a row may be out of place by. More is allowed each time that pivots fail.
_SLOPS = (16, 64, 1e3, 1e5, 1e7)


def can_pivot(problem: Problem, work: float) -> bool:
    """Whether one round's dense rows fit in memory, and factoring a basis takes at most `work`."""
    size, p = _rows_per_round(problem), problem.X.shape[1]
    p += size * problem.is_squared
    return min(size, p) ** 2 * p <= work and size * p <= _MOST_CELLS


def pivot_rounds(problem: Problem, point: Point) -> Iterator[Point]:
    """Yield a point after each round. Raise InseparableError if a hard margin cannot exist."""
    n, p = problem.X.shape
    size, sign = _rows_per_round(problem), problem.sign
    if point.gap == 1 and np.count_nonzero(point.alpha) > 2 * p and np.isinf(problem.cap[0]):
        point = problem.origin()
    slops = iter(_SLOPS)
    slop, members = next(slops), np.zeros(0, np.intp)
    pull: Floats
    for _ in range(_MOST_ROUNDS):
        signed = point.alpha * sign
        if size == n:
            chosen, rows, pull, excess = np.arange(n), problem.X.to_dense(), np.zeros(p), 0.0
        else:
            chosen = np.union1d(members, _most_misplaced(problem, point, size // 2))
            others = signed.copy()
            others[chosen] = 0
            rows = problem.X.take(chosen).to_dense()
            pull, excess = problem.X.transposed_times(others), float(others.sum())
        if problem.is_squared:  # A hard margin, once each row has a column of its own for slack.
            if max(len(members), int(np.count_nonzero(signed))) > _SQUARED_ROWS:
                return
            rows = np.c_[rows, np.diag((2 * problem.upper[chosen]) ** -0.5)]
            pull = np.r_[pull, np.zeros(len(chosen))]

        rows = np.require(rows, np.float64, ["C", "W"])
        basis = Basis(rows, sign[chosen], problem.cap[chosen], signed[chosen], pull, excess)
        status = basis.optimise(slop)
        if status is Status.UNBOUNDED and problem.is_hard:
            raise InseparableError
        signed[chosen], members = basis.signed, chosen[basis.members[: basis.rank + 1]]
        point = problem.judge(basis.coef[:p], basis.intercept, problem.settled(np.abs(signed)))
        yield replace(point, is_vertex=size == n and status is Status.CONVERGED)

        if size == n or basis.pivots == 1 or status is not Status.CONVERGED:
            slop = next(slops, 0)
            if not slop:
                return


def tempered_points(problem: Problem) -> Iterator[Point]:
    """For a cost so large that the multipliers at it drown all others, solve at lower ones.

    Beyond some cost the hyperplane no longer changes and the multipliers grow linearly, so two
    fits give them at any cost. The gap says whether that point was passed.
    """
    stiffness = problem.upper.max() * problem.data.variance
    for limit in (1e13, 1e10, 1e7):
        if limit < stiffness < np.inf and not problem.is_squared:
            share = 2.0 ** np.floor(np.log2(limit / stiffness))
            lower = Problem(problem.data, problem.sign, problem.upper * share, False)
            first = first_vertex(lower, lower.origin())
            lower.upper *= 2
            second = first_vertex(lower, replace(first, alpha=2 * first.alpha))
            alpha = first.alpha + (second.alpha - first.alpha) * (1 / share - 1)
            alpha = np.where(second.alpha == lower.upper, problem.upper, alpha)
            alpha = problem.settled(np.clip(alpha, 0, problem.upper))
            yield problem.judge(second.coef, second.intercept, alpha)


def first_vertex(problem: Problem, start: Point) -> Point:
    """Pivot until the gap is closed, or until the pivots give up."""
    for point in pivot_rounds(problem, start):
        if point.gap <= 1e-12:
            break
    return point


def _rows_per_round(problem: Problem) -> int:
    n, p = problem.X.shape
    if problem.is_squared:
        return n if n <= _SQUARED_ROWS else 300
    return min(n, max(2000, 3 * p))


def _most_misplaced(problem: Problem, point: Point, count: int) -> Ints:
    """The rows that most want αᵢyᵢ to rise, and those that most want it to fall."""
    sign, alpha = problem.sign, point.alpha
    wish = sign * (point.shortfall - problem.is_squared * alpha / (2 * problem.upper))
    chosen = []
    for way in (1, -1):
        can_move = np.where(sign == way, alpha < problem.cap, alpha > 0)
        reluctance = np.where(can_move, -way * wish, np.inf)
        chosen.append(np.argpartition(reluctance, count)[:count])
    return np.concatenate(chosen)
