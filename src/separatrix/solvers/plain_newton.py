"""Newton's method as the textbook has it, for two classes and a table small enough to copy.

There the choices that `newton` makes cost more than the arithmetic. Nothing here copes with a
Hessian that is nearly singular, so a fit that does not converge should be handed on.
"""

import math

import numpy as np
from scipy.linalg import lapack

from separatrix.linalg.arrays import Floats
from separatrix.linalg.losses import Loss
from separatrix.solvers.smooth import Solution, Stopping, gap_left
from separatrix.solvers.status import Status


def minimise(X: Floats, loss: Loss, ridge: Floats, start: Floats, stopping: Stopping) -> Solution:
    """X is standardised. `start` has shape (1, 1 + p), with the intercept first."""
    design, rows = np.empty((len(ridge), len(X))), slice(0, len(X))
    design[0], design[1:] = 1, X.T
    curvature, penalty = np.empty((1, len(X))), np.diag(ridge)
    coef, step, objective, gap = start[0], np.zeros(len(ridge)), math.inf, 1.0
    for steps in range(1, stopping.max_steps + 1):
        trial = coef - step
        scores, pull = trial.dot(design)[None], ridge * trial
        if loss.offset is not None:
            scores += loss.offset
        reached = loss.differentiate(rows, scores, curvature, 0.0) + pull.dot(trial) / 2
        if not reached <= objective * (1 + 1e-13):
            step /= 3
            continue
        gradient, roots = design.dot(scores[0]) + pull, design * np.sqrt(curvature)
        coef, objective, last_gap = trial, reached, gap
        _, step, failure = lapack.dposv(roots.dot(roots.T) + penalty, gradient)
        gap = float(gradient.dot(step) / (2 * objective + 1e-300))
        if failure:
            break
        stopping.monitor(gap)
        if (left := gap_left(gap, last_gap)) <= stopping.target:
            return Solution((coef - step)[None], left, Status.CONVERGED, steps)
        if gap > 1e-3 and step[1:].dot(coef[1:]) <= 0:
            step *= 1 + min(0.5, 3 * gap)  # Curvature falls as the scores grow.
    return Solution(coef[None], 1.0, Status.STALLED, steps)
