"""Fits for all the pairs of small classes at once. One by one, each would cost more to set up."""

from itertools import combinations, pairwise
from typing import Any, cast

import numpy as np
from scipy import sparse

from separatrix import progress
from separatrix.estimators.svm_sample import Pair, Sample
from separatrix.estimators.svm_spaces import (
    Fits,
    KernelSpace,
    LinearSpace,
    PairFit,
    Space,
    norm_from_square,
)
from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.kernel_matrix import CallableKernel
from separatrix.linalg.matrix import Matrix
from separatrix.solvers import kernel_small
from separatrix.solvers.linear_svm import LinearSolution
from separatrix.solvers.status import Status

#: Products of rows square their condition, so a hyperplane from them must be well clear of noise.
_MOST_LINEAR_NOISE, _LEAST_SIGNAL = 1e-10, 1e8
_FEW_CELLS = 1 << 22


def fit_small_pairs(space: Space, sample: Sample, cost: float, tol: float, folds: Any) -> Fits:
    """The pairs that could be finished to full precision, with held-out scores if given `folds`."""
    by_class = sample.members_by_class
    classes = [k for k, some in enumerate(by_class) if len(some) <= kernel_small.LARGEST_CLASS]
    if len(classes) < (2 if isinstance(space, KernelSpace) else 3):
        return {}
    classes = [1, 0] if sample.n_classes == 2 else classes
    members = np.concatenate([by_class[k] for k in classes])
    sizes, rows = [len(by_class[k]) for k in classes], sample.rows[members]
    costs = cost * sample.weight[members]
    own_folds = members[:0] if folds is None else folds[members]
    with progress.bar("Fitting SVC") as show:
        rest = sizes, costs, own_folds, lambda done: show(done, "pairs of small classes")
        if isinstance(space, KernelSpace):
            found, planes = kernel_small.solve_pairs(space.gram.exact(), rows, *rest), None
        else:
            found, planes = _solve_linear(cast(LinearSpace, space).X.take(rows), *rest)
    if found is None:
        return {}

    members, margins = members[found.places], found.sign * found.scores
    rows, weight, fits = sample.rows[members], sample.weight[members], {}
    spans, facts = pairwise(found.starts.tolist()), found.facts.tolist()
    for k, (names, span) in enumerate(zip(combinations(classes, 2), spans, strict=True)):
        part, (intercept, noise, squared_norm, total_alpha, gap) = slice(*span), facts[k]
        if gap <= tol:
            pair = Pair(members[part], rows[part], found.sign[part], weight[part], *names)
            norm = norm_from_square(squared_norm, total_alpha, noise)
            solution = found.coef[part], intercept, margins[part], noise, norm, gap
            fits[names] = fit = PairFit(pair, cost, *solution, Status.CONVERGED, 1)
            if folds is not None:
                fit.held_out_scores = found.held_out_scores[part]
            if planes is not None:
                alpha = abs(fit.dual_coef)
                fit.linear = LinearSolution(planes[k], intercept, alpha, gap, fit.status, 1)
    return fits


def _solve_linear(X: Matrix, *problem: Any) -> tuple[Any, Any]:
    """The pairs and the β of each, or None twice if the rows are too large to square."""
    rows, origin = _near_origin(X)
    if not max(rows.max(), -rows.min()) < 1e100:
        return None, None
    matrix = CallableKernel(lambda some, others: some @ others.T, rows, rows)
    matrix.is_thread_safe = True
    found = kernel_small.solve_pairs(matrix, np.arange(X.shape[0]), *problem)
    intercept, noise, squared_norm, total_alpha, gap = found.facts.T
    is_clear = (noise < _MOST_LINEAR_NOISE) & (squared_norm > _LEAST_SIGNAL * noise * total_alpha)
    gap[~is_clear] = np.inf
    coef = sparse.csr_array(
        (found.coef, found.places, found.starts), (len(gap), X.shape[0]), copy=True
    )
    coef.eliminate_zeros()
    planes = (coef @ rows).toarray() if sparse.issparse(rows) else coef @ rows
    with np.errstate(all="ignore"):  # A pair that is not finished may hold anything.
        intercept -= planes @ origin
    return found, planes


def _near_origin(X: Matrix) -> tuple[Features, Floats]:
    """Rows that differ from X's by a constant, and that constant. Offsets would cost digits."""
    if X.shape[0] * X.shape[1] > max(_FEW_CELLS, 3 * X.stored):
        values, shift = X.by_column()
        return sparse.csr_array(values), -shift
    rows = X.to_dense()
    some = rows[:: 1 + len(rows) // 16]
    origin = np.sort(some, axis=0)[len(some) // 2]
    return rows - origin, origin
