"""A radial SVM's scores on a grid, as matrix products.

exp(-γ(a² + b² + c²)) = exp(-γa²)·exp(-γb²)·exp(-γc²): one factor for each axis, and one for all the
features that are held. So a 300 x 300 grid takes 600 exponentials for each support vector, not
90,000, however many features there are.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from separatrix.estimators.svm_base import PairwiseSVM
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats
from separatrix.plots.view import View

_VECTORS_PER_TASK = 1024
# Each class adds a product for each vector. Beyond this, scoring the points is no slower.
_MOST_CLASSES = 10
_MOST_SCORES = 1 << 24


def pair_scores(
    view: View, held: Mapping[str, float], ticks: Mapping[str, Floats]
) -> Floats | None:
    """Of shape (pairs, points), with the first axis changing fastest. None if this cannot serve."""
    fit, (xs, ys), k = view.estimator, ticks.values(), len(view.classes)
    if not (isinstance(fit, PairwiseSVM) and fit.kernel == "rbf" and k <= _MOST_CLASSES):
        return None
    columns = [column for column in map(view.own_column, ticks) if column is not None]
    typical = view.encode(held, 1).X
    if len(columns) < 2 or not typical.shape[0] or k * k * len(xs) * len(ys) > 2 * _MOST_SCORES:
        return None
    if sparse.issparse(typical) or sparse.issparse(fit.support_vectors_):
        return None
    spread = np.broadcast_to(fit.scale_, typical.shape[1]) / np.sqrt(fit._fitted_kernel().gamma)
    pair_of = np.zeros((k, k), np.intp)
    pair_of[np.triu_indices(k, 1)] = np.arange(len(fit.intercept_))
    pair_of += pair_of.T

    def sums(rows: np.ndarray) -> list[Floats]:
        vectors = fit.support_vectors_[rows]
        rest = np.square(np.delete((vectors - typical) / spread, columns, axis=1)).sum(axis=1)
        across, up = (
            _bell(np.square(np.subtract.outer(values, vectors[:, j]) / spread[j]))
            for values, j in zip((xs, ys), columns, strict=True)
        )
        return [((up * coef) @ across.T).ravel() for coef in fit.dual_coef_[:, rows] * _bell(rest)]

    total = np.repeat(fit.intercept_[:, None], len(xs) * len(ys), axis=1)
    by_class = np.split(np.arange(len(fit.support_)), np.cumsum(fit.n_support_)[:-1])
    with pool.threads(fit.n_jobs):
        for code, own in enumerate(by_class):
            tasks = np.array_split(own, 2 * (len(own) // (2 * _VECTORS_PER_TASK) + 1))
            for first in range(0, len(tasks), 8):
                found = pool.run(sums, tasks[first : first + 8])
                total[np.delete(pair_of[code], code)] += np.sum(found, axis=0)
    if fit.calibration_ is not None:
        total = total * fit.calibration_[:, :1] + fit.calibration_[:, 1:]
    return total


def _bell(squares: Floats) -> Floats:
    # The floor keeps products of three factors out of the slow, subnormal range.
    np.minimum(squares, 200, out=squares)
    return np.exp(np.negative(squares, out=squares), out=squares)
