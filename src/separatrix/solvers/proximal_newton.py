"""Minimise a smooth loss with a lasso penalty: proximal Newton steps on a working set.

Each step reads the rows once, picks the coefficients that are non-zero or most want to be, and
minimises the quadratic model among those. The gap is the fall that the model predicts, over the
objective; it counts only once the working set leaves out no coefficient that wants to move.
"""

import math

import numpy as np

from separatrix.linalg import cholesky, pool
from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.quadratic import Quadratic, Terms
from separatrix.linalg.rows import Expansion
from separatrix.solvers.smooth import Problem, Progress, Solution, Stopping
from separatrix.solvers.status import Status

_SMALLEST_SET = 48


def minimise(problem: Problem, start: Expansion, stopping: Stopping) -> Solution:
    at, objective, progress = start, problem.objective(start), Progress()
    ridge, lasso = (np.broadcast_to(part, at.coef.shape) for part in (problem.ridge, problem.lasso))
    gap = 1.0
    for steps in range(1, stopping.max_steps + 1):
        chosen, left_out = _working_set(problem, at)
        if not chosen.any():
            return Solution(at.coef, 0.0, Status.CONVERGED, steps)
        sample = math.inf if stopping.precise else 200 * np.count_nonzero(chosen) / len(chosen)
        rough = gap > 1e-4 and steps < 15 and problem.rows.pass_cost > 200_000
        hasty = steps < 16 and not stopping.precise
        sample *= 2 ** min(steps // 8, 40)
        model = LassoModel(
            problem.rows.quadratic(at, chosen, sample, rough=rough, hasty=hasty),
            Terms(at.coef[chosen], at.gradient[chosen], ridge[chosen], lasso[chosen]),
        )
        proposal = np.zeros(at.coef.shape)
        proposal[chosen], fall = model.minimise(negligible=1e-4 * stopping.target * objective)
        gap = min(1.0, (fall + left_out) / (objective + 1e-300))
        stopping.monitor(gap)
        progress.record(objective, gap)
        if gap <= stopping.target and not rough:
            return Solution(proposal if gap < 1e-7 else at.coef, gap, Status.CONVERGED, steps)
        following = None
        if progress.idle_steps <= (1 if gap <= stopping.tol else 10):
            following = _search(problem, at, objective, proposal, fall)
        if following is None:
            return Solution(at.coef, gap, stopping.verdict(gap, Status.STALLED), steps)
        at, objective = following
    return Solution(at.coef, gap, stopping.verdict(gap, Status.OUT_OF_STEPS), steps)


def _working_set(problem: Problem, at: Expansion) -> tuple[Bools, float]:
    """The coefficients to work on, and a generous guess at what the others could gain."""
    chosen = (at.coef != 0) | (problem.free & (problem.lasso == 0))
    # Those near the brink are worth including, as the step is likely to push them over it.
    excess = np.where(problem.free & ~chosen, np.abs(at.gradient) - 0.95 * problem.lasso, 0)
    waiting = np.flatnonzero(excess > 0)
    room = max(_SMALLEST_SET, int(chosen.sum()), problem.rows.count // 25)
    room = min(room, problem.rows.most_joining)
    left_out = 0.0
    if len(waiting) > room:
        ranked = waiting[np.argpartition(-excess.flat[waiting], room)]
        waiting, others = ranked[:room], ranked[room:]
        lasso = problem.lasso[others % at.coef.shape[1]]
        violation = np.maximum(np.abs(at.gradient.flat[others]) - lasso, 0)
        left_out = 1e4 * float(violation @ violation) / (at.loss + 1e-300)
    chosen.flat[waiting] = True
    return chosen, left_out


def _search(
    problem: Problem, at: Expansion, objective: float, proposal: Floats, fall: float
) -> tuple[Expansion, float] | None:
    length = 1.0
    for _ in range(100):
        trial = problem.expand(at.coef + length * (proposal - at.coef), fall / (10 * objective))
        reached = problem.objective(trial)
        if reached - objective <= 1e-13 * objective - 1e-4 * length * fall:
            return trial, reached
        length *= 0.5 if reached < 2 * objective else 0.05
    return None


class LassoModel:
    """The penalised quadratic. Sweeps find which coefficients are zero; a solve finds the rest."""

    def __init__(self, quadratic: Quadratic, terms: Terms) -> None:
        self._quadratic, self._terms = quadratic, terms

    def minimise(self, negligible: float) -> tuple[Floats, float]:
        """Return the minimiser and how far the model falls."""
        quadratic, coef, gained = self._quadratic, self._terms.start.copy(), 0.0
        explicit = quadratic.matrix is not None
        sweeps = min(10 + len(coef) // 20, 40) if explicit else 1
        for rounds in range(50 if explicit else 300):
            pool.checkpoint()
            gains = quadratic.descend(self._terms, coef, sweeps)
            gained += gains.sum()
            # Slow sweeps prove little until a solve has been tried.
            slack = 1e-2 if not explicit else 1e-5 if rounds else 1e-9
            if gains[-1] <= slack * gained or (rounds and gains[-1] <= negligible):
                break
            if quadratic.matrix is not None:
                # With more coefficients than rank, sweeps undo a solve that stops short.
                coef = self._solve_support(quadratic.matrix, coef, most_drops=8 << rounds)
        return coef, max(-self._change(coef), gained)

    def _change(self, coef: Floats) -> float:
        terms, step = self._terms, coef - self._terms.start
        linear = (terms.gradient + terms.ridge * (coef + terms.start) / 2) @ step
        lasso = terms.lasso @ (np.abs(coef) - np.abs(terms.start))
        return float(linear + lasso) + self._quadratic.curvature_of(step) / 2

    def _solve_support(self, hessian: Floats, coef: Floats, most_drops: int) -> Floats:
        """Go to the minimum among the non-zero coefficients, dropping any that reach zero."""
        terms = self._terms
        for _ in range(min(most_drops, 1 + len(coef))):
            pool.checkpoint()
            support = np.flatnonzero((coef != 0) | (terms.lasso == 0))
            if not len(support):
                break
            slope = terms.gradient + hessian @ (coef - terms.start) + terms.ridge * coef
            slope += terms.lasso * np.sign(coef)
            block = hessian.take(support, axis=0).take(support, axis=1)
            factor = cholesky.factorise_damped(
                block, terms.ridge[support] + 1e-13 * block.diagonal()
            )
            step = np.zeros(len(coef))
            step[support] = -cholesky.solve(factor, slope[support])
            crossing = np.flatnonzero((coef * (coef + step) < 0) & (terms.lasso > 0))
            if not len(crossing):
                return coef + step
            lengths = -coef[crossing] / step[crossing]
            candidates = []
            for length in (lengths.min(), *(t for t in (0.25, 1.0) if t > lengths.min())):
                candidates.append(coef + length * step)
                candidates[-1][crossing[lengths <= length]] = 0
            coef = min(candidates, key=self._change)
        return coef
