"""Held-out scores of a logistic regression at a series of costs, with the rows prepared once."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.scaling import column_scaling
from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.rows import Rows
from separatrix.linalg.storage import as_matrix
from separatrix.solvers.dwarfing import find_dwarfing
from separatrix.solvers.logistic import Penalty, centred, standardise
from separatrix.solvers.logistic_path import walk_strengths
from separatrix.solvers.status import SMALL

#: With more coefficients, or fewer costs, a Hessian does not repay its keep.
_MOST_COEFFICIENTS, _FEWEST_COSTS = 400, 3
#: Whole fits take the care that more extreme costs and weights need.
_ORDINARY = 1e-12, 1e12
#: As in a whole fit, a small problem goes on well past the tolerance.
_SMALL_TOL = 1e-12


def suits(estimator: Any) -> bool:
    return (
        type(estimator) is LogisticRegression
        and not estimator.firth
        and estimator.max_iter >= 100
        and getattr(estimator, "device", None) is None
    )


def held_out_scores(
    estimator: LogisticRegression,
    costs: Sequence[float],
    X: Features,
    arguments: dict[str, Any],
    X_new: Features,
    offset: Floats | None,
) -> Iterator[Floats]:
    """Yield `decision_function(X_new)` for as many of the rising costs as the shortcut serves."""
    low, high = _ORDINARY
    if X.shape[1] > _MOST_COEFFICIENTS or len(costs) < _FEWEST_COSTS or costs[0] < low:
        return
    estimator.C = costs[0]
    given = map(arguments.get, ("y", "sample_weight", "offset", "trials"))
    X, loss, frequency = estimator._read(X, *given)
    if loss.k * X.shape[1] > _MOST_COEFFICIENTS or not low < loss.total_weight < high:
        return
    matrix = as_matrix(X)
    moments = matrix.moments(loss.weight)
    if not math.isfinite(moments.spread.sum()):
        return
    unit = column_scaling(matrix, frequency, estimator.scale)[1]
    penalty = Penalty(estimator.l1_ratio, 1 - estimator.l1_ratio, unit)
    if find_dwarfing(Rows(matrix, loss), moments, penalty.strength / min(costs[-1], high)):
        return
    problem, units = standardise(matrix, loss, moments, penalty, estimator.fit_intercept)
    shift = 0.0 if offset is None else np.reshape(offset, (-1, loss.k))
    tol = min(estimator.tol, _SMALL_TOL) if X.shape[0] <= SMALL else estimator.tol
    for working in walk_strengths(problem, [1 / C for C in costs if high >= C], tol):
        coef = centred(units.to_original(working), penalty)
        scores = X_new @ coef[:, 1:].T + (coef[:, 0] + shift)
        yield scores[:, 0] if loss.k == 1 else scores
