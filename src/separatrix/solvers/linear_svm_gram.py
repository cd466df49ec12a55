"""The linear SVM on far more columns than rows, from the rows' products with one another.

Such rows are nearly always independent, so any set of them can be put on the margin exactly. Each
step does that for a guessed set, and moves every row that is then out of place into the set or out
of it. Nothing guarantees that this settles, but it usually does within ten steps.
"""

from collections.abc import Iterator

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.solvers.linear_svm_problem import Point, Problem

_MOST_ROWS = 2000
_MOST_STEPS = 40


def is_wide(problem: Problem) -> bool:
    n, p = problem.X.shape
    return n <= _MOST_ROWS and p >= 1.5 * n


def gram_steps(problem: Problem, point: Point) -> Iterator[Point]:
    """Yield the point at which the set settles, if it does, and then two refinements of it."""
    if (products := problem.data.products) is None:
        return
    sign, cap, n = problem.sign, problem.cap, len(problem.sign)
    ridge = 0.5 / problem.upper if problem.is_squared else np.zeros(n)
    # A constant added to the products changes nothing while Σ αy = 0, and undoes the centring's
    # loss of rank.
    border, diagonal = problem.data.variance / n, products.diagonal() + ridge
    alpha, wish = point.alpha, point.shortfall - ridge * point.alpha
    places, fewest, patience = np.full(n, -1), n + 1, 0
    for _ in range(_MOST_STEPS):
        pool.checkpoint()
        level = alpha + wish / diagonal
        before, places = places, (level > 0) + (level >= cap).astype(int)
        if not (changes := int(np.count_nonzero(places != before))):
            break
        fewest, patience = (changes, 4) if changes < fewest else (fewest, patience - 1)
        free = np.flatnonzero(places == 1)
        block = products.take(free, axis=0).take(free, axis=1) + border
        extra = ridge[free] + 1e-13 * diagonal[free]
        if not (len(free) and patience):
            return
        factor = cholesky.factorise_damped(block, extra)
        along, signed = cholesky.solve(factor, np.ones(len(free))), np.where(places == 2, cap, 0)
        signed *= sign
        step = cholesky.solve(factor, (sign - products @ signed)[free])
        lift = (step.sum() + signed.sum()) / along.sum()
        signed[free] = step - lift * along
        intercept = lift + border * signed[free].sum()
        alpha = signed * sign
        wish = 1 - sign * (products @ signed + intercept) - ridge * alpha
    else:
        return

    coef = problem.pull(alpha)
    for refinements in range(3):
        feasible = problem.settled(np.clip(alpha, 0, cap))
        is_same = not refinements and np.array_equal(feasible, alpha)
        point = problem.judge(coef, intercept, feasible, pull=coef if is_same else None)
        yield point
        step = cholesky.solve(factor, (sign * (point.shortfall - ridge * alpha))[free])
        lift, change = (step.sum() + alpha @ sign) / along.sum(), np.zeros(n)
        change[free] = (step - lift * along) * sign[free]
        alpha, coef = alpha + change, coef + problem.pull(change)
        intercept += lift + border * (change @ sign)
