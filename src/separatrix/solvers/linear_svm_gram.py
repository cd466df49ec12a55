"""The linear SVM on far more columns than rows, from the rows' products with one another.

Such rows are nearly always independent, so any set of them can be put on the margin exactly. Each
step does that for a guessed set, and moves every row that is then out of place into the set or out
of it. Nothing guarantees that this settles, but it usually does within ten steps. Where rows
depend on one another, Gram pivots move one row at a time instead.
"""

from collections.abc import Iterator

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.solvers import active_set
from separatrix.solvers.linear_svm_exact import can_pivot
from separatrix.solvers.linear_svm_hessian import is_narrow
from separatrix.solvers.linear_svm_problem import Point, Problem
from separatrix.solvers.status import SMALL

_MOST_ROWS = 2000
_MOST_STEPS = 40


def is_wide(problem: Problem) -> bool:
    n, p = problem.X.shape
    rows = problem.data.rows if n <= _MOST_ROWS and p >= 1.5 * n else None
    return rows is not None and rows.is_dense


def is_roomy(problem: Problem) -> bool:
    """Under two rows to a column are nearly always separable, so sweeps do well at any cost."""
    n, p = problem.X.shape
    return n < 2 * p and not is_narrow(problem.X, 3)


def sweep_allowance(problem: Problem) -> int | None:
    """How many rounds of sweeps cost about as much as Gram pivots. None if those do not suit."""
    (n, p), stored = problem.X.shape, problem.X.stored
    is_wanted = n <= SMALL if problem.is_squared else not can_pivot(problem, 1e8)
    is_long = is_roomy(problem) or not is_narrow(problem.X, 30)
    if not (is_wanted and is_long) or n > _MOST_ROWS or problem.is_hard:
        return None
    products = n * stored / 20 if stored == n * p else 3 * stored**2 / p
    return 2 + int((n**3 / 15 + products) / (min(60 * stored, 20 * n * p) + 2000 * n))


def gram_steps(problem: Problem, point: Point) -> Iterator[Point]:
    """Yield the point at which the set settles, if it does, and then two refinements of it."""
    if (products := problem.data.products) is None:
        return
    sign, cap, n = problem.sign, problem.cap, len(problem.sign)
    ridge = _ridge(problem)
    diagonal = products.diagonal() + ridge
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
        if not (len(free) and patience):
            return
        margin, signed = _Margin(problem, products, free), sign * np.where(places == 2, cap, 0)
        change, intercept = margin.correction(sign - products @ signed, signed.sum())
        signed += change
        alpha = signed * sign
        wish = 1 - sign * (products @ signed + intercept) - ridge * alpha
    else:
        return
    yield from margin.refined(alpha, intercept)


def gram_pivots(problem: Problem, point: Point) -> Iterator[Point]:
    """Yield the vertex that the kernel solver's pivots reach, and then two refinements of it."""
    if (products := problem.data.products) is None:
        return
    sign, cap = problem.sign, problem.cap
    signed, low, high = point.alpha * sign, np.minimum(sign * cap, 0), np.maximum(sign * cap, 0)
    block = products + np.diag(_ridge(problem))
    active_set.finish(block, sign, signed, low, high)
    if len(free := np.flatnonzero((low < signed) & (signed < high))):
        intercept = float(np.mean((sign - block @ signed)[free]))
        yield from _Margin(problem, products, free).refined(signed * sign, intercept)


def _ridge(problem: Problem) -> Floats:
    return 0.5 / problem.upper if problem.is_squared else np.zeros(len(problem.sign))


class _Margin:
    """The equations that hold the `free` rows on the margin."""

    def __init__(self, problem: Problem, products: Floats, free: Ints) -> None:
        self._problem, self._free, self._ridge = problem, free, _ridge(problem)
        # A constant added to the products changes nothing while Σ αy = 0, and undoes the centring's
        # loss of rank.
        self._border = problem.data.variance / len(products)
        block, ridge = products.take(free, axis=0).take(free, axis=1), self._ridge[free]
        extra = ridge + 1e-13 * (block.diagonal() + ridge)
        self._factor = cholesky.factorise_damped(block + self._border, extra)
        self._along = cholesky.solve(self._factor, np.ones(len(free)))

    def correction(self, residual: Floats, excess: float) -> tuple[Floats, float]:
        """The changes in each αy and in the intercept that clear a residual in y − f, and Σ αy."""
        step, change = cholesky.solve(self._factor, residual[self._free]), np.zeros(len(residual))
        lift = (step.sum() + excess) / self._along.sum()
        change[self._free] = step - lift * self._along
        return change, lift + self._border * change.sum()

    def refined(self, alpha: Floats, intercept: float) -> Iterator[Point]:
        problem, sign = self._problem, self._problem.sign
        coef = problem.pull(alpha)
        for refinements in range(3):
            feasible = problem.settled(np.clip(alpha, 0, problem.cap))
            is_same = not refinements and np.array_equal(feasible, alpha)
            point = problem.judge(coef, intercept, feasible, pull=coef if is_same else None)
            yield point
            residual = sign * (point.shortfall - self._ridge * alpha)
            change, lift = self.correction(residual, float(alpha @ sign))
            alpha, coef = alpha + change * sign, coef + problem.pull(change * sign)
            intercept += lift
