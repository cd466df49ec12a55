"""Minimise a quadratic with a lasso, given its Hessian H. With d = coef − start, it is

    gradient·d + dᵀHd/2 + Σ ridge·coef²/2 + Σ lasso·|coef|.

Coordinate sweeps find which coefficients are zero, and a Cholesky solve finds the rest. `terms` has
four rows, which are start, gradient, ridge and lasso.
"""

import math

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import compiled, lean
from separatrix.linalg.triangular import solve_factored

_MOST_ROUNDS = 50
_SMALL_FACTOR = 32
_WORK_PER_CALL = 200_000_000


def minimise_quadratic(
    hessian: Floats, terms: Floats, negligible: float, slack: float = 1e-9
) -> tuple[Floats, float]:
    """The minimiser, and how far the quadratic falls.

    No solve is needed once a sweep gains under the share `slack` of what all have gained.
    """
    coef, slope = terms[0].copy(), terms[1].copy()
    sweeps, gained = min(4 + len(coef) // 20, 40), 0.0
    for rounds in range(_MOST_ROUNDS):
        # Slow sweeps prove little until a solve has been tried.
        share, floor = (max(slack, 1e-5), negligible) if rounds else (slack, 0.0)
        is_settled, gained = _sweep(hessian, terms, coef, slope, sweeps, share, floor, gained)
        if is_settled:
            break
        while not _solve_support(hessian, terms, coef, slope):
            pool.checkpoint()
    return coef, gained


def _solve_support(hessian: Floats, terms: Floats, coef: Floats, slope: Floats) -> bool:
    """Go to the minimum among the non-zero coefficients, or say that a new factor is needed."""
    support = np.empty(len(coef), np.intp)
    if not (size := _find_support(coef, terms, support)):
        return True
    support, block = support[:size], np.empty((size, size))
    _gather(hessian, terms, support, block)
    upper: Floats = block.copy() if size <= _SMALL_FACTOR else block
    if upper is block or not _factorise(upper):
        upper = cholesky.factorise_damped(block).T
    return _descend_support(hessian, terms, coef, slope, support, upper)


@lean
def coordinate_minimum(
    value: float, slope: float, curvature: float, ridge: float, lasso: float
) -> float:
    pull = curvature * value - slope
    if abs(pull) <= lasso:
        return 0.0
    return (pull - lasso if pull > 0 else pull + lasso) / (curvature + ridge)


@lean
def _add_row(matrix: Floats, row: int, factor: float, out: Floats) -> None:
    for j in range(len(out)):
        out[j] += factor * matrix[row, j]


@lean
def _sweep(
    hessian: Floats, terms: Floats, coef: Floats, slope: Floats, sweeps: int, share: float,
    floor: float, gained: float,
) -> tuple[bool, float]:  # fmt: skip
    """Whether a sweep gained next to nothing, and the fall so far. `slope` is gradient + Hd."""
    is_settled = False
    for _ in range(sweeps):
        gain = fall = 0.0
        for j in range(len(coef)):
            curvature = max(hessian[j, j], 1e-100)
            best = coordinate_minimum(coef[j], slope[j], curvature, terms[2, j], terms[3, j])
            change = best - coef[j]
            if change != 0:
                coef[j] = best
                gain += (curvature + terms[2, j]) * change * change / 2
                _add_row(hessian, j, change, slope)
        for j in range(len(coef)):
            start = terms[0, j]
            mean_slope = (terms[1, j] + slope[j] + terms[2, j] * (coef[j] + start)) / 2
            fall -= mean_slope * (coef[j] - start) + terms[3, j] * (abs(coef[j]) - abs(start))
        gained = max(gained + gain, fall)  # The first is a lower bound that rounding cannot spoil.
        is_settled = gain <= max(share * gained, floor)
        if is_settled:
            break
    return is_settled, gained


@lean
def _find_support(coef: Floats, terms: Floats, support: Ints) -> int:
    size = 0
    for j in range(len(coef)):
        support[size] = j
        size += (coef[j] != 0) | (terms[3, j] == 0)
    return size


@lean
def _factorise(upper: Floats) -> bool:
    """Cholesky's method in place, for matrices so small that a call to LAPACK would dominate."""
    size, one = np.uint64(len(upper)), np.uint64(1)
    for a in range(size):
        if not upper[a, a] > 0:
            return False
        unit = 1 / math.sqrt(upper[a, a])
        for b in range(a, size):
            upper[a, b] *= unit
        for below in range(a + one, size):
            factor = upper[a, below]
            for b in range(below, size):
                upper[below, b] -= factor * upper[a, b]
    return True


@lean
def _gather(hessian: Floats, terms: Floats, support: Ints, block: Floats) -> None:
    for a in range(len(support)):
        for b in range(len(support)):
            block[a, b] = hessian[support[a], np.uint64(support[b])]
        block[a, a] += terms[2, support[a]] + 1e-13 * block[a, a]


@compiled
def _descend_support(
    hessian: Floats, terms: Floats, coef: Floats, slope: Floats, support: Ints, upper: Floats
) -> bool:
    """Take Newton steps that hold each sign. A coefficient that reaches zero leaves the factor."""
    size = len(support)
    step, bend = np.empty(size), np.empty(len(coef))
    for _ in range(1 + _WORK_PER_CALL // (10 * size * len(coef))):
        for a in range(size):
            step[a] = -_pull(terms, coef, slope, support[a]) if support[a] >= 0 else 0.0
        solve_factored(upper, step)
        for j in range(len(coef)):
            bend[j] = 0.0
        for a in range(size):
            if step[a] != 0:
                _add_row(hessian, support[a], step[a], bend)
        dropped = _follow(hessian, terms, coef, slope, support, step, bend)
        if not dropped or dropped > 8 + size // 50:
            return not dropped
        for a in range(size):
            if support[a] >= 0 and coef[support[a]] == 0 and terms[3, support[a]] > 0:
                _drop(upper, a, step)
                support[a] = -1
    return False


@lean
def _pull(terms: Floats, coef: Floats, slope: Floats, j: int) -> float:
    return slope[j] + terms[2, j] * coef[j] + (terms[3, j] if coef[j] > 0 else -terms[3, j])


@lean
def _follow(
    hessian: Floats, terms: Floats, coef: Floats, slope: Floats, support: Ints, step: Floats,
    bend: Floats,
) -> int:  # fmt: skip
    """Go along `step` while that helps, leaving at zero whatever reaches it. `bend` is H·step."""
    left, dropped = 1.0, 0
    while True:
        length, blocker, rate, curvature = left, -1, 0.0, 0.0
        for a in range(len(support)):
            j = support[a]
            if step[a] != 0:
                rate += _pull(terms, coef, slope, j) * step[a]
                curvature += (bend[j] + terms[2, j] * step[a]) * step[a]
                if terms[3, j] > 0 and coef[j] * (coef[j] + length * step[a]) <= 0:
                    length, blocker = -coef[j] / step[a], a
        if dropped and rate + length * curvature >= 0:
            length, blocker = -rate / curvature if rate < 0 else 0.0, -1
        for a in range(len(support)):
            if step[a] != 0:
                coef[support[a]] += length * step[a]
        for j in range(len(coef)):
            slope[j] += length * bend[j]
        if blocker < 0:
            return dropped
        _add_row(hessian, support[blocker], -step[blocker], bend)
        coef[support[blocker]] = step[blocker] = 0.0
        left, dropped = left - length, dropped + 1


@lean
def _drop(upper: Floats, place: int, spare: Floats) -> None:
    """Uncouple one variable from the others, by rotating its row into those below."""
    size, one = np.uint64(len(spare)), np.uint64(1)
    for above in range(place):
        upper[above, place] = 0.0
    for right in range(place + 1, len(spare)):
        spare[right], upper[place, right] = upper[place, right], 0.0
    for a in range(np.uint64(place + 1), size):
        norm = math.sqrt(upper[a, a] * upper[a, a] + spare[a] * spare[a])
        cos, sin = upper[a, a] / norm, spare[a] / norm
        upper[a, a] = norm
        for b in range(a + one, size):
            held = upper[a, b]
            upper[a, b], spare[b] = cos * held + sin * spare[b], cos * spare[b] - sin * held
