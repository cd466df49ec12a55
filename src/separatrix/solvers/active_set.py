"""The exact optimum on a kernel block that is held in memory, however ill-conditioned.

The residuals of a basis of free coefficients are kept equal, through a Cholesky factor of their
block. The worst violator moves, with the basis following, until it joins the basis or something
reaches a bound. A direction of no curvature that nothing blocks proves that there is no optimum.

The factor is of K + shift·11ᵀ, which acts like K where the coefficients sum to zero, and is
positive definite just when the basis has a unique solution.
"""

import math

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.triangular import solve_lower, solve_transposed
from separatrix.solvers.status import Status

_OPTIMAL, _PAUSED, _UNBOUNDED = range(3)
_OPERATIONS_PER_CALL = 300_000_000
_STEPS_PER_ROW = 40
_MOST_REFINEMENTS = 4


def finish(block: Floats, target: Floats, coef: Floats, lower: Floats, upper: Floats) -> Status:
    """Maximise target·c − cᵀKc/2 in place, keeping c within its bounds and its sum unchanged."""
    size, n_basic, steps, refinements = len(coef), 0, 0, 0
    factor, work = np.empty((size, size)), np.empty((5, size))
    basis, free = np.empty((2, size), np.intp)
    shift, n_free = prepare(block, coef, lower, upper, free)
    for start, stop in pool.spans(n_free, 256):
        n_basic = extend_all(block, shift, factor, basis, n_basic, free[start:stop])

    while steps < _STEPS_PER_ROW * size + 100:
        pool.checkpoint()
        # Each call starts from fresh residuals, which also refines away the last one's rounding.
        set_residuals(block, target, coef, work)
        outcome, n_basic, taken = pivot(
            block, shift, factor, basis, n_basic, work, coef, lower, upper
        )
        steps += taken
        if outcome == _UNBOUNDED:
            return Status.UNBOUNDED
        refinements += outcome == _OPTIMAL
        if outcome == _OPTIMAL and (taken == 1 or refinements == _MOST_REFINEMENTS):
            return Status.CONVERGED
    return Status.STALLED


@lean
def prepare(
    block: Floats, coef: Floats, lower: Floats, upper: Floats, free: Ints
) -> tuple[float, int]:
    """List the free coefficients. Return a shift, of the typical K[i, i], and their count."""
    n_free = exponents = n_sizes = 0
    for i in range(len(coef)):
        free[n_free] = i
        n_free += lower[i] < coef[i] < upper[i]
        exponents += math.frexp(block[i, i])[1]
        n_sizes += block[i, i] != 0
    return math.ldexp(0.5, exponents // n_sizes) if n_sizes else 1.0, n_free


@lean
def set_residuals(block: Floats, target: Floats, coef: Floats, work: Floats) -> None:
    """Put target − Kc in the first line of `work`, and about its rounding error in the second."""
    size, residual, noise = len(coef), work[0], work[1]
    for j in range(size):
        residual[j], noise[j] = target[j], target[j] ** 2
    for i in range(size):
        for j in range(size if coef[i] else 0):
            term = coef[i] * block[i, j]
            residual[j] -= term
            noise[j] += term * term
    for j in range(size):
        noise[j] = 3 * EPSILON * math.sqrt(noise[j])


@lean
def pivot(
    block: Floats,
    shift: float,
    factor: Floats,
    basis: Ints,
    n_basic: int,
    work: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
) -> tuple[int, int, int]:
    """Take a bounded number of steps. Return the outcome, the basis's size and the step count."""
    size, residual, noise = len(coef), work[0], work[1]
    ones, move, column = work[2], work[3], work[4]
    entering, operations, steps, is_level = -1, 0, 0, False
    while operations < _OPERATIONS_PER_CALL and steps <= _STEPS_PER_ROW * size:
        steps += 1
        operations += (size + 3 * n_basic) * (n_basic + 4)
        if n_basic == 0:
            # One coefficient alone is a basis, even at a bound. It only defines the intercept.
            n_basic = _extend(block, shift, factor, basis, n_basic, max(entering, 0))
            entering, is_level = -1, True
            if n_basic == 0:
                return _OPTIMAL, n_basic, steps
        if is_level and entering < 0:
            entering = _worst_violator(basis, n_basic, residual, noise, coef, lower, upper, move)
            if entering < 0:
                return _OPTIMAL, n_basic, steps - 1

        # Either level the basis's residuals, or keep them level while one coefficient enters.
        level = residual[basis[0]]
        sign = 0.0 if entering < 0 else 1.0 if residual[entering] > level else -1.0
        for k in range(n_basic):
            ones[k] = 1.0
            if entering < 0:
                column[k] = residual[basis[k]] - level
            else:
                column[k] = -sign * (block[entering, basis[k]] + shift)
        solve_lower(factor, ones, n_basic)
        solve_lower(factor, column, n_basic)
        ones_norm = _dot(ones, ones, n_basic)
        excess = (_dot(ones, column, n_basic) + sign) / ones_norm
        for k in range(n_basic):
            move[k] = column[k] - excess * ones[k]
        solve_transposed(factor, move, n_basic)
        if n_basic == 1:
            move[0] = -sign

        length, blocker, n_moving = 1.0, size - size - 1, n_basic  # A literal would compile twice.
        if entering >= 0:
            own = block[entering, entering] + shift
            curvature = own - _dot(column, column, n_basic) + excess * excess * ones_norm
            is_curved = curvature > 8 * EPSILON * abs(own)
            length = abs(residual[entering] - level) / curvature if is_curved else np.inf
            basis[n_basic], move[n_basic], n_moving = entering, sign, n_basic + 1
        for k in range(n_moving):
            i = basis[k]
            room = ((upper[i] if move[k] > 0 else lower[i]) - coef[i]) / move[k]
            if move[k] != 0 and room <= length and room < np.inf:
                length, blocker = room, k
        if length == np.inf:
            return _UNBOUNDED, n_basic, steps

        for k in range(n_moving):
            i, change = basis[k], length * move[k]
            coef[i] = min(max(coef[i] + change, lower[i]), upper[i])
            if k == blocker:
                coef[i] = upper[i] if move[k] > 0 else lower[i]
            for j in range(size):
                residual[j] -= change * block[i, j]

        if 0 <= blocker < n_basic:
            n_basic = _remove(factor, basis, n_basic, blocker, ones, column)
            continue
        if entering >= 0 and blocker < 0:
            n_basic = _extend(block, shift, factor, basis, n_basic, entering)
        entering, is_level = -1, True
    return _PAUSED, n_basic, steps


@lean
def _worst_violator(
    basis: Ints,
    n_basic: int,
    residual: Floats,
    noise: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    is_basic: Floats,
) -> int:
    """The coefficient outside the basis that most wants to move, by more than rounding, or −1."""
    level, doubt = residual[basis[0]], 0.0
    for i in range(len(coef)):
        is_basic[i] = False
    for k in range(n_basic):
        is_basic[basis[k]] = True
        doubt = max(doubt, noise[basis[k]] + abs(residual[basis[k]] - level))
    worst, chosen = 0.0, -1
    for i in range(len(coef)):
        pull = residual[i] - level
        can_move = coef[i] < upper[i] if pull > 0 else coef[i] > lower[i]
        if can_move and not is_basic[i] and abs(pull) > max(worst, noise[i] + doubt):
            worst, chosen = abs(pull), i
    return chosen


@lean
def extend_all(
    block: Floats, shift: float, factor: Floats, basis: Ints, n_basic: int, candidates: Ints
) -> int:
    for candidate in candidates:
        extended = _extend(block, shift, factor, basis, n_basic, candidate)
        # A start is taken in no good order, so it must leave out whatever is nearly dependent.
        if factor[n_basic, n_basic] ** 2 > 1e-6 * (block[candidate, candidate] + shift):
            n_basic = extended
    return n_basic


@lean
def _extend(
    block: Floats, shift: float, factor: Floats, basis: Ints, n_basic: int, joining: int
) -> int:
    """Add a coefficient to the basis unless it depends on the others. Return the new size."""
    row = factor[n_basic]
    for k in range(n_basic):
        row[k] = block[joining, basis[k]] + shift
    solve_lower(factor, row, n_basic)
    own = block[joining, joining] + shift
    left = own - _dot(row, row, n_basic)
    row[n_basic], basis[n_basic] = np.sqrt(max(left, 0.0)), joining
    return n_basic + 1 if left > 4 * EPSILON * abs(own) else n_basic


@lean
def _remove(
    factor: Floats, basis: Ints, n_basic: int, place: int, cosines: Floats, sines: Floats
) -> int:
    """Delete one row of the factor, and rotate its columns back to triangular form."""
    for k in range(place, n_basic - 1):
        basis[k] = basis[k + 1]
        row, below = factor[k], factor[k + 1]
        for j in range(place):
            row[j] = below[j]
        carried = below[place]
        for j in range(place, k):
            row[j] = cosines[j] * carried + sines[j] * below[j + 1]
            carried = cosines[j] * below[j + 1] - sines[j] * carried
        row[k] = np.sqrt(carried**2 + below[k + 1] ** 2)
        cosines[k], sines[k] = carried / row[k], below[k + 1] / row[k]
    return n_basic - 1


@lean
def _dot(a: Floats, b: Floats, count: int) -> float:
    summed = 0.0
    for k in range(count):
        summed += a[k] * b[k]
    return summed
