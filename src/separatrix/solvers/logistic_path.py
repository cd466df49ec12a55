"""A penalised logistic loss at each of a falling series of penalty strengths.

Only the penalty changes along the path, so the loss's gradient and Hessian carry over: the first
step at a new strength needs no pass over the rows. The Hessian is corrected by each step's change
in the gradient (BFGS), and formed again only when it has aged or stops predicting well.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Floats
from separatrix.linalg.quadratic import minimise_quadratic
from separatrix.linalg.rows import Expansion
from separatrix.solvers.smooth import Problem

_MOST_STEPS = 25
#: A step from a sound Hessian leaves no more than this share of the gap.
_CONTRACTION = 0.03
#: A Hessian has aged once the loss has fallen by this share, or the strength by this factor.
_AGED_LOSS, _AGED_STRENGTH = 0.1, 10.0
_SAMPLED_ROWS_PER_COLUMN = 100


def walk_strengths(unit: Problem, strengths: Sequence[float], tol: float) -> Iterator[Floats]:
    """Yield the coefficients at each multiple of `unit`'s penalty. Stop at one that is hard."""
    at = unit.rows.expand(np.zeros(unit.free.shape))
    hessian, loss_then, strength_then = None, 0.0, math.inf
    for strength in strengths:
        problem = replace(unit, ridge=strength * unit.ridge, lasso=strength * unit.lasso)
        objective, last_gap = problem.objective(at), math.inf
        for steps in range(_MOST_STEPS):
            pool.checkpoint()
            is_aged = at.loss < (1 - _AGED_LOSS) * loss_then or (
                steps == 1 and strength < strength_then / _AGED_STRENGTH
            )
            if hessian is None or is_aged:
                hessian = _hessian(problem, at, is_hasty=steps < 4)
                loss_then, strength_then = at.loss, strength
            proposal, fall = _minimise_model(problem, at, hessian, 1e-2 * tol * objective)
            gap = fall / objective
            # The last step is not checked. It should shrink the gap as the one before it did.
            if gap <= tol / 10 or (steps and gap * max(gap / last_gap, _CONTRACTION / 3) <= tol):
                yield proposal
                break
            following = _search(problem, at, objective, proposal)
            if following is None:
                return
            if gap > last_gap * (0.3 if strength == strength_then else _CONTRACTION):
                hessian = None
            else:
                change = (following.gradient - at.gradient) * problem.free
                _correct(hessian, (following.coef - at.coef).ravel(), change.ravel())
            at, objective, last_gap = following, problem.objective(following), gap
        else:
            return


def _hessian(problem: Problem, at: Expansion, is_hasty: bool) -> Floats:
    """Haste takes a sample, in float32, unless the penalty is too weak to cover the rounding."""
    penalty = (problem.ridge + problem.lasso)[1:]
    is_rough = is_hasty and penalty.min() > 1e-8 * problem.rows.loss.total_weight
    sample = _SAMPLED_ROWS_PER_COLUMN * len(problem.ridge) if is_rough else math.inf
    hessian, fixed = problem.rows.hessian(at, sample, rough=is_rough), ~problem.free.ravel()
    if len(at.coef) > 1:  # Adding the same to every intercept changes nothing, so forbid it.
        intercepts = hessian[:: len(problem.ridge), :: len(problem.ridge)]
        intercepts += intercepts.diagonal().min()
    hessian[fixed], hessian[:, fixed] = 0, 0
    hessian[fixed, fixed] = 1
    return hessian


def _minimise_model(
    problem: Problem, at: Expansion, hessian: Floats, negligible: float
) -> tuple[Floats, float]:
    """The minimiser of the penalised quadratic model, and how far the model falls."""
    terms = np.empty((4, *at.coef.shape))
    terms[:2], terms[2], terms[3] = (
        (at.coef, at.gradient * problem.free),
        problem.ridge,
        problem.lasso,
    )
    coef, gradient, ridge, _ = terms = terms.reshape(4, -1)
    if problem.lasso.any():
        proposal, fall = minimise_quadratic(hessian, terms, negligible)
        return proposal.reshape(at.coef.shape), fall
    slope = gradient + ridge * coef
    step = -cholesky.solve(cholesky.factorise_damped(hessian, ridge), slope)
    return at.coef + step.reshape(at.coef.shape), -float(slope @ step) / 2


def _search(
    problem: Problem, at: Expansion, objective: float, proposal: Floats
) -> Expansion | None:
    for length in (1.0, 0.3, 0.1, 0.01):
        trial = problem.rows.expand(
            proposal if length == 1 else at.coef + length * (proposal - at.coef)
        )
        if problem.objective(trial) < objective:
            return trial
    return None


def _correct(hessian: Floats, step: Floats, change: Floats) -> None:
    predicted = hessian @ step
    expected, observed = step @ predicted, step @ change
    if expected > 0 and observed > 1e-3 * expected:
        both = np.array([change / math.sqrt(observed), predicted / math.sqrt(expected)])
        hessian += (both.T * (1, -1)) @ both
