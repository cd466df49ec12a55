"""Held-out scores for a fitted kernel SVM, by solving again without each fold of its rows."""

import numpy as np

from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.kernel_matrix import KernelMatrix
from separatrix.solvers.kernel_block import solve_block
from separatrix.solvers.kernel_conditions import assess
from separatrix.solvers.status import Status

_LARGEST_BLOCK = 1200


def rebalanced(coef: Floats) -> Floats:
    """Make the coefficients sum to zero again, by shrinking the heavier side."""
    positive, negative = coef.clip(min=0), coef.clip(max=0)
    up, down = positive.sum(), -negative.sum()
    return positive * (down / up if up > down else 1) + negative * (up / down if down > up else 1)


def held_out_in_one_block(
    matrix: KernelMatrix,
    rows: Ints,
    sign: Floats,
    cost: Floats,
    coef: Floats,
    scores: Floats,
    folds: Ints,
    enough: float,
) -> Floats | None:
    """Return every row's held-out score, or None if this shortcut does not suit the problem.

    Leaving out a row beyond the margin changes nothing, so a row far beyond it keeps its score.
    The others share one kernel block, on which each fold is solved down to a violation of `enough`.
    """
    size = max(2 * int(np.count_nonzero(coef)), 256)
    if min(size, len(rows)) > _LARGEST_BLOCK:
        return None
    near = np.sort(np.argsort(np.where(coef != 0, -np.inf, sign * scores))[:size])
    block = matrix.square(rows[near])
    held_out_scores, sign, cost, coef = scores.copy(), sign[near], cost[near], coef[near]

    def sums(coef: Floats) -> Floats:
        return (coef.astype(block.dtype) @ block)[: len(near)].astype(np.float64)

    for fold in np.unique(folds[near]):
        is_out = folds[near] == fold
        lower, upper = (np.where(~is_out & (sign == y), y * cost, 0.0) for y in (-1, 1))
        if not (lower.any() and upper.any()):
            continue
        refit = rebalanced(coef * ~is_out)
        status = solve_block(block, sign - sums(refit), refit, lower, upper, enough)
        if status not in (None, Status.CONVERGED):
            return None
        partial = sums(refit)
        intercept = assess(sign - partial, refit, lower, upper).intercept
        held_out_scores[near[is_out]] = partial[is_out] + intercept
    return held_out_scores
