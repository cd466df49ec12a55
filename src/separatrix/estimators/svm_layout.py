"""From the fits of an SVM's pairs to its arrays in scikit-learn's layout."""

import numpy as np
from scipy import sparse

from separatrix.estimators.svm_sample import Sample
from separatrix.estimators.svm_spaces import PairFit
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints

_CELLS_PER_TASK = 1 << 16


def by_row(fits: list[PairFit], sample: Sample, n_rows: int) -> tuple[Floats, Floats]:
    """The multipliers and the slack of every row of X, against each other class."""
    count = sample.n_classes
    dual_coef, costs = np.zeros((count - 1, n_rows)), np.zeros((count - 1, count))
    slack = np.zeros(n_rows if count == 2 else (n_rows, count))
    for fit in fits:
        pair = fit.pair
        if count == 2:
            dual_coef[0, pair.rows], slack[pair.rows], costs[0] = fit.dual_coef, fit.slack, fit.cost
            continue
        # The positive class comes first, and a class has no line for itself.
        is_first, first, second = pair.sign > 0, pair.positive, pair.negative
        dual_coef[np.where(is_first, second - 1, first), pair.rows] = fit.dual_coef
        slack[pair.rows, np.where(is_first, second, first)] = fit.slack
        costs[second - 1, first] = costs[first, second] = fit.cost
    sample.share_out(dual_coef, costs, slack)
    return dual_coef, slack


def copied_rows(X: Features, rows: Ints) -> Features:
    """In float64. A large copy is shared among threads, since fresh memory is slow to touch."""
    if sparse.issparse(X) or len(rows) * X.shape[1] <= _CELLS_PER_TASK:
        return X[rows].astype(np.float64, copy=False)
    copy = np.empty((len(rows), X.shape[1]))

    def fill(span: tuple[int, int]) -> None:
        copy[slice(*span)] = X[rows[slice(*span)]]

    pool.run(fill, pool.spans(len(rows), _CELLS_PER_TASK // X.shape[1]))
    return copy
