"""Held-out scores of an SVC at a series of costs, with the rows prepared only once.

The held-out rows join the others with no weight, so scaling and gamma take no notice of them, while
one kernel matrix serves both. If the kernel learns nothing from the rows, all the folds share it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.estimators import svm_kernels, svm_scores
from separatrix.estimators.base import TrainingData
from separatrix.estimators.svc import SVC
from separatrix.estimators.svm_sample import Pair, Sample, class_pairs
from separatrix.estimators.svm_small import fit_small_pairs
from separatrix.estimators.svm_spaces import Effort, KernelSpace, PairFit, Space, start_for
from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Features, Floats, Ints
from separatrix.linalg.kernel_gram import Gram
from separatrix.linalg.kernel_store import KernelStore
from separatrix.linalg.spread_matrix import stacked
from separatrix.solvers.kernel_path import walk_costs
from separatrix.solvers.status import SMALL

_MOST_CLASSES_ON_ONE_MATRIX = 10
#: With fewer costs, most of a whole kernel matrix would never be read.
_FEWEST_COSTS_ON_ONE_MATRIX = 3
_PROBES = 64


@dataclass(frozen=True)
class Origin:
    """The matrix that a fold was cut from, and its training and held-out rows."""

    X: Features
    kept: Ints
    out: Ints


def held_out_scores(
    svc: SVC,
    costs: Sequence[float],
    X: Features,
    arguments: dict[str, Any],
    X_new: Features,
    origin: Origin | None,
    store: KernelStore,
) -> Iterator[Floats | None]:
    """Yield `decision_function(X_new)` for each finite cost, or None where a fit falls short."""
    is_shared = origin is not None and not np.any(svc.scale) and svc.gamma != "scale"
    if origin is None or len(np.unique(origin.kept)) < len(origin.kept):
        both = stacked([X, X_new])
        is_shared = False
        origin = Origin(both, np.arange(X.shape[0]), np.arange(X.shape[0], both.shape[0]))
    y, weight = np.resize(arguments["y"][:1], origin.X.shape[0]), np.zeros(origin.X.shape[0])
    y[origin.kept], weight[origin.kept] = arguments["y"], arguments.get("sample_weight", 1.0)
    data = svc._training_data(origin.X, y, weight, check_finite=False)
    space, n_classes = svc._make_space(data), len(svc.classes_)
    sample = Sample(data, n_classes, merge=svc.kernel != "linear")
    pairs = [sample.pair(*classes) for classes in class_pairs(sample.n_classes)]
    costs = [cost for cost in costs if math.isfinite(cost)]

    def combined(by_pair: Sequence[Floats]) -> Floats:
        return by_pair[0] if n_classes == 2 else svm_scores.votes(np.array(by_pair), n_classes)

    done = 0
    if n_classes <= _MOST_CLASSES_ON_ONE_MATRIX and len(costs) >= _FEWEST_COSTS_ON_ONE_MATRIX:
        key = (id(origin.X), svc.kernel, svc.gamma_, svc.degree, svc.coef0) if is_shared else None
        for by_pair in _on_one_matrix(svc, data, sample, space, pairs, costs, key, store):
            yield combined([scores[origin.out] for scores in by_pair])
            done += 1
    if done < len(costs):
        if len(pairs) > 1:
            entries, workers = len(sample.rows) ** 2 * len(costs), min(len(pairs), pool.width())
            space.share(entries, workers, is_exact=len(pairs[0].rows) <= SMALL)
        for fits in _cost_by_cost(svc, space, sample, pairs, costs[done:]):
            is_sound = all(fit.gap <= svc.tol for fit in fits)
            yield combined([space.scores(fit, origin.out) for fit in fits]) if is_sound else None


def _cost_by_cost(
    svc: SVC, space: Space, sample: Sample, pairs: Sequence[Pair], costs: Sequence[float]
) -> Iterator[list[PairFit]]:
    fits: list[Any] = [None] * len(pairs)
    for cost in map(float, costs):
        small = fit_small_pairs(space, sample, cost, svc.tol, None)
        starts, fits = fits, [small.get((pair.positive, pair.negative)) for pair in pairs]

        def advance(k: int, cost: float = cost, starts: list[Any] = starts) -> PairFit:
            return space.solve(pairs[k], cost, Effort(svc.tol), start_for(pairs[k], starts[k]))

        left = [k for k, fit in enumerate(fits) if fit is None]
        for k, fit in zip(left, pool.run(advance, left), strict=True):
            fits[k] = fit
        yield fits


def _on_one_matrix(
    svc: SVC,
    data: TrainingData,
    sample: Sample,
    space: Space,
    pairs: Sequence[Pair],
    costs: Sequence[float],
    key: Any,
    store: KernelStore,
) -> Iterator[list[Floats]]:
    """Every row's score in each pair, for as many of the costs as a stored matrix can serve."""
    n_rows = data.X.shape[0]
    is_small = len(sample.rows) <= SMALL and n_rows <= 2 * SMALL

    # A polynomial is unbounded, so it turns a small violation into larger errors far away.
    tol = svc.tol / 10 if svc.kernel == "poly" else svc.tol

    def walk(K: Floats, error: float) -> Iterator[list[Floats]]:
        walks = []
        for pair in pairs:
            sign, weight = np.ones(n_rows), np.zeros(n_rows)
            sign[pair.rows], weight[pair.rows] = pair.sign, pair.weight
            walks.append(walk_costs(K, error, sign, weight, costs, tol))
        yield from map(list, zip(*walks, strict=False))

    if not isinstance(space, KernelSpace):
        if is_small and not sparse.issparse(data.X) and data.X.shape[1] <= SMALL:
            rows = (data.X - data.X[sample.rows].mean(axis=0, dtype=np.float64)) / svc.scale_
            K = rows @ np.ascontiguousarray(rows.T)
            # Only the linear solver can tell a boundary with β = 0 from rounding.
            yield from takewhile(_are_sloped, walk(K, _float64_error(K)))
        return
    matrix = space.gram.exact() if is_small else space.gram.rough()
    room = store.capacity / (store.workers if key is None else min(store.workers, 2))
    if n_rows**2 * matrix.dtype.itemsize <= room:
        with store.hold(object() if key is None else (key, matrix.dtype), matrix, n_rows) as K:
            error = _float64_error(K) if K.dtype == np.float64 else _measured_error(space.gram, K)
            yield from walk(K, error)


def _are_sloped(by_pair: Sequence[Floats]) -> bool:
    return all(scores.max() - scores.min() > 1e-6 for scores in by_pair)


def _float64_error(K: Floats) -> float:
    return 8 * float(EPSILON * np.abs(K.diagonal()).max())


def _measured_error(gram: Gram, K: Floats) -> float:
    """The typical error of an entry, from a sum over a spread of them with mixed signs."""
    rows, columns = (np.arange(k, len(K), max(1, len(K) // (_PROBES << 2 * k))) for k in (0, 1))
    signs = np.resize([1.0, -1.0], len(columns))
    errors = K[np.ix_(rows, columns)] @ signs - gram.audit(rows, columns, signs)
    return float(np.sqrt(np.mean(errors**2) / len(columns)))


def suits(svc: Any) -> bool:
    if type(svc) is not SVC or not is_convex(svc):
        return False
    is_built_in = svc.kernel == "linear" or svc.kernel in svm_kernels.BUILT_IN
    is_plain = not svc.probability and svc.max_iter == -1 and svc.device is None
    return is_built_in and is_plain


def is_convex(estimator: Any) -> bool:
    """If not, where a fit ends depends on where it starts, so it must start from nothing."""
    return not hasattr(estimator, "kernel") or not svm_kernels.is_indefinite(
        estimator.kernel, estimator.degree, estimator.coef0
    )
