"""The linear SVM on a few very long rows, restated with about as many columns as rows.

The optimal β lies in the span of the rows, so a rotation can pack them into n columns without
changing the problem. Exact steps are then cheap, where conjugate gradients would crawl
through mixed units or a few huge values.
"""

from dataclasses import replace

import numpy as np

from separatrix.linalg.storage import as_matrix
from separatrix.solvers.linear_svm_exact import first_vertex
from separatrix.solvers.linear_svm_newton import newton_stages
from separatrix.solvers.linear_svm_problem import Centred, Point, Problem
from separatrix.solvers.status import SMALL

_MOST_CELLS = 1 << 24


def conjugate_allowance(problem: Problem) -> int | None:
    """How many conjugate steps cost about as much as a condensed fit. None if there can be none."""
    n, p = problem.X.shape
    has_shape = n <= SMALL and n < p <= _MOST_CELLS / n
    if problem.is_hard or not has_shape or problem.data.variance < 1e-200:
        return None
    return 1 + 2 * n**3 // (2 * problem.X.stored + 10 * p + 60_000)


def condensed_point(whole: Problem) -> Point:
    """Solve on the outsized columns as they are, and on the principal components of the others."""
    # In the rows' products, an outsized column would drown the others in its rounding.
    typical = np.sort(whole.spread[whole.varies])[-len(whole.sign) :].min()
    is_kept, rows = whole.spread > 1e3 * typical, whole.X.to_dense()
    kept, others = rows[:, is_kept], rows[:, whole.varies & ~is_kept]
    products = others @ others.T
    squares, vectors = np.linalg.eigh(products)
    is_real = squares > 1e-14 * squares[-1]
    # Each new column is a mix of the rows. Found this way, equal rows stay equal.
    mixes = vectors[:, is_real] / np.sqrt(squares[is_real])
    data = Centred(as_matrix(np.c_[kept, products @ mixes]))
    condensed = Problem(data, whole.sign, whole.upper, whole.is_squared)

    point = _solved(condensed, are_independent=data.X.shape[1] >= len(rows) - 1)

    coef = np.zeros_like(whole.center)
    coef[is_kept], rotated = np.split(point.coef, [kept.shape[1]])
    coef[whole.varies & ~is_kept] = (mixes @ rotated) @ others
    intercept = point.intercept - float(data.center @ point.coef)
    return replace(whole.judge(coef, intercept, point.alpha), is_vertex=point.is_vertex)


def _solved(problem: Problem, *, are_independent: bool) -> Point:
    """The rotation blurs any dependence among the rows, which can send pivots round in circles."""
    best = problem.origin()
    if not (are_independent or problem.is_squared):
        for point in newton_stages(problem, best, 1e-12):
            best = point if point.gap <= best.gap else best
            if best.gap <= 1e-12:
                return best
    return first_vertex(problem, best)
