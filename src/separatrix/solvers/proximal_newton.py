"""Minimise a smooth loss with a lasso penalty: proximal Newton steps on a working set.

Each step picks the coefficients that are non-zero or most want to be, and minimises the quadratic
model among those. On wide data the steps see only a copy of the likeliest columns, and an
occasional pass over all of them shows which to add. The gap is the fall that the model predicts,
over the objective, plus a generous guess at what the coefficients that were left out could gain.
"""

import math
from typing import Any

import numpy as np

from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.column_rows import ColumnRows, by_column
from separatrix.linalg.jit import lean
from separatrix.linalg.quadratic import minimise_quadratic
from separatrix.linalg.rows import Expansion
from separatrix.solvers.smooth import Problem, Progress, Solution, Stopping
from separatrix.solvers.status import Status

_SMALLEST_SET = 48
_MOST_SWEEPS = 300
#: What the coefficients left out could gain together, over what they would gain one at a time.
_COLLUSION = 1e4


def minimise(problem: Problem, start: Expansion, stopping: Stopping) -> Solution:
    descent, store = _Descent(stopping, problem.objective(start)), by_column(problem.rows)
    n, p = problem.rows.matrix.shape
    if store is None:
        return descent.run(problem, start, max(_SMALLEST_SET, n // 25))[0]
    room = max(_SMALLEST_SET, min(n // 25, p // 4), min(n // 2, p // 12))
    at, outside = start, 1.0
    while True:
        watched = _working_set(problem, at, room, brink=0.8).max(axis=0) | (p <= room)
        watched[0] = True
        columns = watched.nonzero()[0]
        rows = ColumnRows(problem.rows, store, columns[1:] - 1)
        # While many columns are waiting, it is no use to polish the fit without them. The cheaper
        # these steps are beside a pass, the more it takes to interrupt them.
        enough = 3 * outside if outside * rows.share > 1e-4 and len(columns) <= p else 0.0
        solution, at = descent.run(*_narrowed(problem, at, rows, columns), at.coef.size, enough)
        if len(columns) > p:
            return solution
        at = rows.widened(at)
        outside = descent.potential(problem, at, ~watched)
        gap = min(1.0, solution.gap + _COLLUSION * outside)
        if solution.steps == stopping.max_steps:
            status = Status.OUT_OF_STEPS
        elif solution.status is Status.OUT_OF_STEPS or gap > max(stopping.target, 2 * solution.gap):
            continue
        else:
            status = Status.STALLED
        at.coef[:, columns] = solution.coef
        return Solution(at.coef, gap, stopping.verdict(gap, status), solution.steps)


def _narrowed(
    problem: Problem, at: Expansion, rows: Any, columns: Ints
) -> tuple[Problem, Expansion]:
    parts: Any = problem.free, problem.ridge, problem.lasso, problem.mean_square
    coef, gradient = at.coef.take(columns, 1), at.gradient.take(columns, 1)
    fields = [part.take(columns, -1) for part in parts]
    return Problem(rows, *fields), Expansion(coef, at.loss, gradient, at.curvature)


class _Descent:
    """Proximal Newton steps, on the whole problem or on one part of it after another."""

    def __init__(self, stopping: Stopping, objective: float) -> None:
        self._stopping, self._objective = stopping, objective
        self._steps, self._gap, self._sweeps_needed = 0, 1.0, 8
        #: Whether the aim is so small that steps are only worth taking if they are exact.
        self._is_exacting = stopping.target < 1e-11
        #: A ridge on the step. Rows that are fitted by a wide margin have no curvature, so the
        #: model does not see that a long step would overturn them.
        self._damping = 0.0
        #: An accurate Hessian from the last step, and which coefficients it has.
        self._kept: tuple[Floats, Bools] | None = None

    def run(
        self, problem: Problem, at: Expansion, room: int, enough: float = 0.0
    ) -> tuple[Solution, Expansion]:
        """Pause, as if out of steps, after a step whose gap is under `enough`."""
        stopping, progress, self._kept = self._stopping, Progress(), None
        while True:
            self._steps += 1
            chosen = _working_set(problem, at, room, brink=0.95)
            rough = self._gap > 1e-4 and self._steps < 15 and problem.rows.pass_cost > 200_000
            proposal, fall = self._propose(problem, at, chosen, rough)
            left_out = self.potential(problem, at, ~chosen) if room < chosen.size else 0.0
            self._gap = gap = min(fall / (self._objective + 1e-300) + _COLLUSION * left_out, 1.0)
            stopping.monitor(gap)
            progress.record(self._objective, gap)
            if gap <= stopping.target and (not rough or stopping.target > 1e-5):
                coef = proposal if gap < 1e-7 else at.coef
                return Solution(coef, gap, Status.CONVERGED, self._steps), at
            has_patience = progress.idle_steps <= (1 if gap <= stopping.tol else 10)
            following = self._search(problem, at, proposal, fall) if has_patience else None
            at, status = (following, Status.OUT_OF_STEPS) if following else (at, Status.STALLED)
            if not following or self._steps == stopping.max_steps:
                return Solution(at.coef, gap, stopping.verdict(gap, status), self._steps), at
            if gap < enough:
                return Solution(at.coef, gap, status, self._steps), at

    def potential(self, problem: Problem, at: Expansion, among: Bools) -> float:
        """The gap that some zero coefficients leave, if the loss stands in for their curvature."""
        squares = _squared_violation(at.gradient, problem.lasso, problem.free & among)
        return squares / (at.loss + 1e-300) / (self._objective + 1e-300)

    def _propose(
        self, problem: Problem, at: Expansion, chosen: Bools, rough: bool
    ) -> tuple[Floats, float]:
        """Where the quadratic model is least, and how far it falls."""
        terms, proposal = np.empty((4, *chosen.shape)), np.zeros(chosen.shape)
        terms[0], terms[1], terms[2], terms[3] = at.coef, at.gradient, problem.ridge, problem.lasso
        terms = terms.reshape(4, -1).compress(chosen.ravel(), 1)
        if self._damping:
            damping = self._damping * (terms[3] > 0)  # Sweeps need the intercepts to be free.
            terms[1] -= damping * terms[0]
            terms[2] += damping
        proposal[chosen], fall = self._minimise_model(problem.rows, at, chosen, terms, rough)
        if self._damping and fall <= self._stopping.tol * self._objective:
            self._damping = 0.0  # Only the true model can vouch for so small a gap.
            return self._propose(problem, at, chosen, rough)
        return proposal, fall

    def _minimise_model(
        self, rows: Any, at: Expansion, chosen: Bools, terms: Floats, rough: bool
    ) -> tuple[Floats, float]:
        """By sweeps over the columns, while they are cheaper than a Hessian."""
        if not terms.size:
            return terms[0], 0.0
        aim = self._stopping.target * self._objective
        worth = rows.sweeps_per_hessian(chosen) if isinstance(rows, ColumnRows) else 0
        if worth > self._sweeps_needed and not self._kept:
            sweeps, allowed = rows.sweeps(at, chosen), int(min(2 * worth, _MOST_SWEEPS))
            # A fit that takes many steps shows that the sweeps have been stopping short.
            slack = 0.03 / 4 ** min(max(self._steps - 10, 0), 6)
            coef, fall, count = sweeps.minimise(terms, slack, aim, allowed)
            self._sweeps_needed = count * (4 if self._is_exacting else 1) + self._steps // 2
            if count < allowed or worth == math.inf:
                return coef, fall
        hessian = self._hessian(rows, at, chosen, rough)
        return minimise_quadratic(hessian, terms, 1e-4 * aim, max(1e-9, 1e-3 * self._gap**2))

    def _hessian(self, rows: Any, at: Expansion, chosen: Bools, rough: bool) -> Floats:
        kept, self._kept = self._kept, None
        if kept and self._gap < 1e-5 and (kept[1] >= chosen).all():
            index = np.flatnonzero(chosen[kept[1]])
            return kept[0].take(index, axis=0).take(index, axis=1)
        sample = 200 * np.count_nonzero(chosen) / len(chosen) * 2 ** min(self._steps // 8, 40)
        if self._stopping.precise:
            sample, rough = math.inf, False
        hessian = rows.hessian_among(at, chosen, sample, rough=rough)
        # Rounding must not make it indefinite.
        hessian.flat[:: len(hessian) + 1] *= 1 + (1e-5 if rough else 1e-14)
        if not (rough or self._is_exacting) and self._gap < 1e-2:
            self._kept = hessian, chosen
        return hessian

    def _search(
        self, problem: Problem, at: Expansion, proposal: Floats, fall: float
    ) -> Expansion | None:
        length, objective = 1.0, self._objective
        for _ in range(100):
            coef = proposal if length == 1 else at.coef + length * (proposal - at.coef)
            trial = problem.expand(coef, fall / (10 * objective))
            reached = problem.objective(trial)
            if reached - objective <= 1e-13 * objective - 1e-4 * length * fall:
                self._objective = reached
                if length == 1:
                    self._damping /= 4
                    if objective - reached > 1.05 * fall > 0.03 * objective:
                        return self._lengthened(problem, at, trial)
                elif length < 0.3 and self._gap > 1e-8:
                    squared_step = float(np.sum((proposal - at.coef) ** 2)) + 1e-300
                    self._damping = max(
                        2 * self._damping, 0.2 * fall / squared_step / max(length, 1e-4)
                    )
                return trial
            length *= 0.5 if reached < 2 * objective else 0.05
        return None

    def _lengthened(self, problem: Problem, at: Expansion, trial: Expansion) -> Expansion:
        """Curvature falls as the classes come apart, so early steps stop short."""
        coef = trial.coef + 0.7 * (trial.coef - at.coef)
        further = problem.expand(coef * (coef * trial.coef > 0), self._gap / 10)
        if (reached := problem.objective(further)) < self._objective:
            self._objective, trial = reached, further
        return trial


def _working_set(problem: Problem, at: Expansion, room: int, brink: float) -> Bools:
    """The coefficients in use, and the others whose slope over their lasso most exceeds `brink`.

    Those near the brink are worth including, as a step is likely to push them over it.
    """
    excess = np.empty(at.coef.shape)
    used, waiting = _set_excess(at.coef, at.gradient, problem.lasso, problem.free, brink, excess)
    count, chosen = used + min(max(room, used), problem.rows.most_joining), excess > 0
    if used + waiting > count:
        wanted = chosen.ravel().nonzero()[0]
        chosen.put(wanted[excess.take(wanted).argpartition(-count)[:-count]], False)
    return chosen


@lean
def _set_excess(
    coef: Floats, gradient: Floats, lasso: Floats, free: Bools, brink: float, excess: Floats
) -> tuple[int, int]:
    """The excess is infinite for coefficients in use. Count those, and the others above zero."""
    used = wanted = 0
    for k in range(len(coef)):
        for j in range(len(lasso)):
            is_used = (coef[k, j] != 0) | (free[k, j] & (lasso[j] == 0))
            above = min(abs(gradient[k, j]) * free[k, j] / (lasso[j] + 1e-300), 1e300) - brink
            excess[k, j] = math.inf if is_used else above
            used += is_used
            wanted += is_used | (above > 0)
    return used, wanted - used


@lean
def _squared_violation(gradient: Floats, lasso: Floats, among: Bools) -> float:
    total = 0.0
    for k in range(len(gradient)):
        for j in range(len(lasso)):
            violation = max(abs(gradient[k, j]) - lasso[j], 0.0) * among[k, j]
            total += violation * violation
    return total
