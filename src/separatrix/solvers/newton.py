"""Minimise a smooth loss with a ridge penalty: L-BFGS, preconditioned by an occasional Hessian.

Each step reads the rows once. Where a Hessian is cheap it is formed at every step, which is
Newton's method; where it is dear, only when progress slows; where it is too large, never.

The gap is the Newton decrement gᵀH⁻¹g/2 over the objective, which no change of units alters.
Without a recent Hessian the decrement foresees only the next step, and the more steps a fit has
taken, the more are still to come. The gap then allows for those, and lies between the upper bound
that the ridge gives, Σ g²/(2·ridge), and a hundredth of it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import lean
from separatrix.linalg.rows import Expansion
from separatrix.solvers.metrics import Diagonal, HessianSource, Metric, Secants
from separatrix.solvers.smooth import Problem, Progress, Solution, Stopping, gap_left
from separatrix.solvers.status import Status

# A Hessian is recent until the objective has fallen by this share.
_RECENT = 0.02
# Rare columns can move far and hardly change the objective. So a cheap Hessian that is not fresh
# is also renewed after a step that leaves more than `_SLOW` of the decrement.
_FRESH, _SLOW = 2e-4, 0.03
#: A Hessian is cheap if it costs fewer passes than this.
CHEAP = 1.7
# Below this gap, a step is too small to need checking.
_UNCHECKED = 1e-7
# Coarse rows can tell nothing about a smaller decrement.
_FINE = 1e-10


@dataclass(frozen=True)
class _Point:
    at: Expansion
    objective: float
    gradient: Floats


def _point(problem: Problem, at: Expansion) -> _Point:
    return _Point(at, problem.objective(at), problem.smooth_gradient(at))


def _guessed(problem: Problem, at: Expansion) -> Metric:
    return problem.guess(at) if problem.guess else Diagonal(problem, at.loss)


def minimise(
    problem: Problem, start: Expansion, stopping: Stopping, metric: Metric | None = None
) -> Solution:
    """Solve a problem that has no lasso. `metric` may be a Hessian from near `start`.

    If the rows are `coarse` they serve for the search alone: the true ones give the verdict.
    """
    point, progress, steps = _point(problem, start), Progress(), 0
    guide = _Guide(problem, point, metric, stopping.target)
    if problem.rows.fine is not None:
        coef, steps = _approach(problem, point, guide, stopping)
        problem = replace(problem, rows=problem.rows.fine)
        point = _point(problem, problem.expand(coef, guide.decrement))
        guide.move_to(problem)
    while steps < stopping.max_steps:
        steps += 1
        direction, gap = guide.advise(point)
        stopping.monitor(gap)
        progress.record(point.objective, gap)
        if point.objective < stopping.floor:
            return Solution(point.at.coef, gap, Status.UNBOUNDED, steps)
        if (left := guide.gap_after_step(gap)) <= stopping.target:
            coef = _last_step(problem, point, direction) if gap < _UNCHECKED else point.at.coef
            return Solution(coef, left, Status.CONVERGED, steps, guide.metric)
        patience = 2 if gap <= stopping.tol and guide.metric.is_hessian else 20
        following = None if progress.idle_steps > patience else _search(problem, point, direction)
        if following is None:
            return Solution(point.at.coef, gap, stopping.verdict(gap, Status.STALLED), steps)
        guide.learn(point, direction, following)
        point = following
    _, gap = guide.advise(point)
    return Solution(point.at.coef, gap, stopping.verdict(gap, Status.OUT_OF_STEPS), steps)


def _last_step(problem: Problem, point: _Point, direction: Floats) -> Floats:
    """Only a `guess` needs a check: it may be so extreme that a vast step's slope cancels out."""
    coef, most = point.at.coef + direction, (1 + _UNCHECKED) * point.objective
    is_sound = not problem.guess or problem.objective(problem.rows.expand(coef)) <= most
    return coef if is_sound else point.at.coef


def _approach(
    problem: Problem, point: _Point, guide: "_Guide", stopping: Stopping
) -> tuple[Floats, int]:
    """Step on coarse rows until one pass over the true ones should suffice. Count the steps."""
    progress = Progress()
    for steps in range(1, stopping.max_steps + 1):
        direction, gap = guide.advise(point)
        stopping.monitor(gap)
        progress.record(point.objective, gap)
        if gap <= min(3 * stopping.target, _UNCHECKED):
            return point.at.coef + direction, steps
        is_spent = gap <= stopping.target or guide.decrement <= _FINE or progress.idle_steps > 3
        following = None if is_spent else _search(problem, point, direction)
        if following is None:
            break
        guide.learn(point, direction, following)
        point = following
    return point.at.coef, steps


def _search(problem: Problem, point: _Point, direction: Floats) -> _Point | None:
    """Backtrack from the whole step until the objective falls."""
    slope, length, too_far = float(np.vdot(point.gradient, direction)), 1.0, math.inf
    gap = abs(slope) / (20 * point.objective + 1e-300)  # What a fair step would leave.
    for _ in range(100):
        trial = _point(problem, problem.expand(point.at.coef + length * direction, gap))
        rise = trial.objective - point.objective
        if rise <= 1e-4 * length * slope:
            # A row fitted by a wide margin has no curvature, and is a wall to a step that would
            # overturn it. Only from close by can the next step see that wall.
            for _ in range(30 if too_far < math.inf else 0):
                if np.vdot(trial.gradient, direction) > 0.9 * slope:
                    break
                middle = (length + too_far) / 2
                nearer = _point(problem, problem.expand(point.at.coef + middle * direction, gap))
                if nearer.objective < trial.objective:
                    trial, length = nearer, middle
                else:
                    too_far = middle
            return trial
        too_far = length
        # Near the optimum the objective's change is lost in rounding, but the slope's is not.
        if rise <= problem.rows.rounding * point.objective:
            if np.vdot(trial.gradient, direction) <= -0.8 * slope:
                return trial
            length /= 2
        else:
            parabola = -length * slope / (2 * (rise - length * slope))
            length *= min(max(parabola, 0.02), 0.5) if math.isfinite(rise) else 1e-3
        if -length * slope < 1e-30 * point.objective:
            break
    return None


class _Guide:
    """Gives directions and gaps, and decides when a new Hessian is worth its cost."""

    def __init__(
        self, problem: Problem, point: _Point, metric: Metric | None, target: float
    ) -> None:
        self._problem, self._target = problem, target
        self._source, size = HessianSource(problem), point.gradient.size
        self._secants = Secants(size, rough=size > 4000 and target > 1e-13)
        self._guessing = metric is None or isinstance(metric, Diagonal)
        #: Whether the guessed diagonal overshot by far, which shows that columns are correlated.
        self._misled = False
        #: How long to wait for the next Hessian, in units of its cost.
        self._reluctance = 0.5
        self.metric: Metric = metric or _guessed(problem, point.at)
        self._objective_at_metric = point.objective
        #: The decrement at each step, and how many steps have been taken with this metric.
        self._decrements: list[float] = []
        self._age = 0

    @property
    def decrement(self) -> float:
        return self._decrements[-1]

    def advise(self, point: _Point) -> tuple[Floats, float]:
        cost, history = self._source.cost, self._decrements
        history.append(1.0)
        if cost < CHEAP and (self._source.is_exact or not self._is_recent(point)):
            return self._refresh(point)
        if self._guessing and (cost < 3 or (self._misled and cost < 25)):
            return self._refresh(point)
        direction, gap = self._direction(point)
        if self._guessing and not self._age:
            # Chance correlations add about this much to the curvature along a first gradient.
            direction /= 1 + self._problem.rows.shape[1] / self._problem.rows.count
        if not self._age or gap <= self._target:
            return direction, gap
        is_slow = history[-1] > _SLOW * history[-2]
        if cost < CHEAP and is_slow and not self._is_recent(point, _FRESH):
            return self._refresh(point)
        if self._hessian_pays(gap, cost):
            if not self._guessing and self._is_recent(point):
                self._source.sharpen()
                self._reluctance *= 2
            return self._refresh(point)
        return direction, gap

    def gap_after_step(self, gap: float) -> float:
        if self._source.is_exact and not self._age and len(self._decrements) > 1:
            return gap_left(gap, self._decrements[-2])
        return gap

    def learn(self, point: _Point, direction: Floats, following: _Point) -> None:
        self._age += 1
        if self._source.cost < CHEAP and self._source.is_exact:
            return
        step, change = following.at.coef - point.at.coef, following.gradient - point.gradient
        if self._guessing:
            self.metric = _guessed(self._problem, following.at)
            self._misled = bool(np.vdot(step, step) < 0.1 * np.vdot(direction, direction))
        self._secants.add(step, change, self.metric)

    def move_to(self, problem: Problem) -> None:
        """Keep what was learnt, for a problem that differs only by rounding."""
        self._problem = problem
        self._source.move_to(problem)

    def _refresh(self, point: _Point) -> tuple[Floats, float]:
        # Near the optimum, secants still know what an inexact Hessian gets wrong.
        is_newton = self._guessing or self._source.is_exact or not self._is_recent(point, _FRESH)
        if is_newton:
            self._secants.clear()
        self.metric, self._guessing = self._source.metric(point.at), False
        self._objective_at_metric, self._age = point.objective, 0
        direction, gap = self._direction(point)
        if is_newton and gap > 1e-3 and self._problem.rows.flattens:
            # The optimum along the step is typically about this much further on.
            is_outward = np.vdot(point.at.coef[:, 1:], direction[:, 1:]) >= 0
            direction *= 1 + is_outward * min(0.5, 3 * gap)
        return direction, gap

    def _is_recent(self, point: _Point, share: float = _RECENT) -> bool:
        return self._objective_at_metric <= (1 + share) * point.objective

    def _direction(self, point: _Point) -> tuple[Floats, float]:
        direction = self._secants.solve(point.gradient, self.metric)
        direction *= -1
        slope = float(np.vdot(point.gradient, direction))
        if slope > 0:  # Rounding in the secants has turned it uphill.
            self._secants.clear()
            direction = -self.metric.solve(point.gradient)
            slope = float(np.vdot(point.gradient, direction))
        size = 2 * point.objective + 1e-300
        decrement = abs(slope) / size
        self._decrements[-1] = decrement + 1e-300
        if self.metric.is_hessian and self._is_recent(point):
            return direction, decrement
        bound = _ridge_bound(point.gradient, self._problem.ridge, point.at.loss / 100) / size
        foreseen = max(decrement, min(bound, decrement * len(self._decrements) / 4))
        if self._source.cost == math.inf:
            # A ridge far below rounding error bounds nothing, and no Hessian can take its place.
            bound = min(bound, (1e6 if self._problem.guess else 1e8) * decrement)
        return direction, min(max(bound / 100, foreseen), 1.0)

    def _hessian_pays(self, gap: float, cost: float) -> bool:
        """Whether a new Hessian should save more passes than it costs."""
        history, age, latest = self._decrements, self._age, self.decrement
        if cost == math.inf:
            return False
        if latest <= self._target and gap == 1 and (self._guessing or self._source.coupled):
            return True
        span = min(age, 1 + int(cost / 2))
        pace = max(math.log(history[-1 - span] / latest) / span, 1e-3)
        remaining = math.log(gap / self._target) / pace
        afterwards = 1 + remaining * pace / self._source.pace
        return age >= min(int(cost * self._reluctance), 50 * cost) and remaining > cost + afterwards


@lean
def _ridge_bound(gradient: Floats, ridge: Floats, intercept_curvature: float) -> float:
    total = 0.0
    for k in range(len(gradient)):
        for j in range(len(ridge)):
            curvature = ridge[j] + (intercept_curvature if j == 0 else 0.0) + 1e-150
            total += gradient[k, j] * gradient[k, j] / curvature
    return total
