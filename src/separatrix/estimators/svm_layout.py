"""From the fits of an SVM's pairs to its arrays in scikit-learn's layout."""

import numpy as np
from scipy import sparse

from separatrix.estimators.svm_sample import Sample
from separatrix.estimators.svm_spaces import PairFit, slack_of
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints

_CELLS_PER_TASK = 1 << 16


def by_row(fits: list[PairFit], sample: Sample, n_rows: int) -> tuple[Floats, Floats]:
    """The multipliers and the slack of every row of X, against each other class."""
    count = sample.n_classes
    dual_coef, costs = np.zeros((count - 1, n_rows)), np.zeros((count - 1, count))
    slack = np.zeros(n_rows if count == 2 else (n_rows, count))
    if count == 2:
        [fit] = fits
        dual_coef[0, fit.pair.rows], slack[fit.pair.rows] = fit.dual_coef, fit.slack
        costs[0] = fit.cost
    else:
        for span in pool.spans(len(fits), _CELLS_PER_TASK * count // (4 * len(sample.rows))):
            _place(fits[slice(*span)], dual_coef, costs, slack)
    sample.share_out(dual_coef, costs, slack)
    return dual_coef, slack


def _place(fits: list[PairFit], dual_coef: Floats, costs: Floats, slack: Floats) -> None:
    """Several pairs at once, since small ones would each cost more in calls than in work."""
    pairs = [fit.pair for fit in fits]
    sizes = [len(pair.rows) for pair in pairs]
    first, second = np.array([(pair.positive, pair.negative) for pair in pairs]).T
    # The positive class comes first, and a class has no line for itself.
    costs[second - 1, first] = costs[first, second] = [fit.cost for fit in fits]
    is_first = np.concatenate([pair.sign for pair in pairs]) > 0
    other = np.where(is_first, second.repeat(sizes), first.repeat(sizes))
    rows = np.concatenate([pair.rows for pair in pairs])
    dual_coef[other - is_first, rows] = np.concatenate([fit.dual_coef for fit in fits])
    noise = np.repeat([fit.noise for fit in fits], sizes)
    slack[rows, other] = slack_of(np.concatenate([fit.margins for fit in fits]), noise)


def copied_rows(X: Features, rows: Ints) -> Features:
    """In float64. A large copy is shared among threads, since fresh memory is slow to touch."""
    if sparse.issparse(X) or len(rows) * X.shape[1] <= _CELLS_PER_TASK:
        return X[rows].astype(np.float64, copy=False)
    copy = np.empty((len(rows), X.shape[1]))

    def fill(span: tuple[int, int]) -> None:
        copy[slice(*span)] = X[rows[slice(*span)]]

    pool.run(fill, pool.spans(len(rows), _CELLS_PER_TASK // X.shape[1]))
    return copy
