"""The linear SVM by coordinate ascent on the dual, for sparse rows that barely overlap, as in text.

The intercept is the multiplier of Σ αᵢyᵢ = 0. Each sweep pays a quadratic price for breaking that
constraint, and then moves the intercept by what is still owed. Rows that are at a bound and far
from the margin drop out of the sweeps until the next check of the gap.
"""

from collections.abc import Iterator

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.row_sweeps import sparse_rows
from separatrix.solvers.linear_svm_problem import Point, Problem

_SWEEPS_PER_CHECK = 60
_ROWS_PER_CALL = 1 << 16


def coordinate_sweeps(problem: Problem, point: Point, tol: float) -> Iterator[Point]:
    """Yield a point at each check of the gap, for as long as that closes briskly."""
    rows = sparse_rows(problem.X)
    if rows is None:
        return
    sign, n = problem.sign, len(problem.sign)
    border = 0.03 * float(rows.squared_lengths.mean()) or 1.0
    table = np.zeros((n, 7))
    target, ridge, step, low, high, signed, residual = table.T
    target[:], ridge[:] = sign, 0.5 / problem.upper if problem.is_squared else 0.0
    step[:] = 1 / (rows.squared_lengths + border + ridge)
    low[:], high[:] = np.minimum(sign * problem.cap, 0), np.maximum(sign * problem.cap, 0)
    random = np.random.default_rng(0)
    active, slow = np.arange(n), 0

    while slow < 2:
        signed[:] = point.alpha * sign
        coef = np.r_[point.intercept - rows.shift @ point.pull, point.pull]
        goal, first = problem.target(point, tol), None
        for _ in range(_SWEEPS_PER_CHECK):
            order = random.permutation(active)
            for start, stop in pool.spans(len(order), _ROWS_PER_CALL):
                pool.checkpoint()
                rows.relax(order[start:stop], table, coef, border)
            coef[0] += border * signed.sum()

            error, active = _survey(problem, table, active)
            objective = np.abs(signed).sum() - coef[1:] @ coef[1:] / 2
            first = error if first is None else first
            # Rows that dropped out early deserve another look before the rest are polished.
            if error <= 0.8 * goal * objective or (point.gap == 1 and error < first / 3000):
                break

        alpha = problem.balanced(np.abs(signed))
        intercept = float(coef[0] + rows.shift @ coef[1:])
        before, point = point, problem.judge(coef[1:], intercept, alpha)
        yield point
        slow += point.gap > before.gap / 5
        slow += point.gap > 0.1
        residual[:] = sign * point.shortfall - ridge * signed
        _, active = _survey(problem, table, np.arange(n))


def _survey(problem: Problem, table: np.ndarray, active: np.ndarray) -> tuple[float, np.ndarray]:
    """Estimate the gap from the residuals last seen, and keep the rows that may yet move."""
    _, ridge, _, low, high, signed, residual = table[active].T
    room = np.where(residual > 0, high - signed, signed - low)
    size, movable = np.abs(residual), room > 0
    if problem.is_squared:
        error = float(np.minimum(room, size / (2 * ridge)) @ size)
    else:
        error = float((np.abs(signed) * movable if problem.is_hard else room) @ size)
    typical = np.sqrt((size * movable) @ size / max(1, np.count_nonzero(movable)))
    return error, active[movable | (size <= 3 * typical)]
