"""Minimise a smooth loss with a ridge penalty: L-BFGS, preconditioned by an occasional Hessian.

Each step reads the rows once. Where a Hessian is cheap it is formed at every step, which is
Newton's method; where it is dear, only when progress slows; where it is too large, never.

The gap is the Newton decrement gᵀH⁻¹g/2 over the objective, which no change of units alters.
Without a recent Hessian the decrement is only a guess. The gap is then at least a hundredth of the
upper bound that the ridge gives, Σ g²/(2·ridge).
"""

import math
from dataclasses import dataclass

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.linalg.rows import Expansion
from separatrix.solvers.metrics import Diagonal, HessianSource, Metric, Secants
from separatrix.solvers.smooth import Problem, Progress, Solution, Stopping
from separatrix.solvers.status import Status

# A Hessian is recent until the objective has fallen by this share.
_RECENT = 0.02
# A cheap one is renewed sooner, since rare columns can move far and hardly change the objective.
_FRESH = 2e-4


@dataclass(frozen=True)
class _Point:
    at: Expansion
    objective: float
    gradient: Floats


def _point(problem: Problem, at: Expansion) -> _Point:
    return _Point(at, problem.objective(at), problem.smooth_gradient(at))


def minimise(
    problem: Problem, start: Expansion, stopping: Stopping, metric: Metric | None = None
) -> Solution:
    """Solve a problem that has no lasso. `metric` may be a Hessian from near `start`."""
    point, progress = _point(problem, start), Progress()
    guide = _Guide(problem, point, metric, stopping.target)
    for steps in range(1, stopping.max_steps + 1):
        direction, gap = guide.advise(point)
        stopping.monitor(gap)
        progress.record(point.objective, gap)
        if point.objective < stopping.floor:
            return Solution(point.at.coef, gap, Status.UNBOUNDED, steps)
        if gap <= stopping.target:
            # The last step is too small to need checking.
            coef = point.at.coef + direction if gap < 1e-7 else point.at.coef
            return Solution(coef, gap, Status.CONVERGED, steps, guide.metric)
        patience = 2 if gap <= stopping.tol and guide.metric.is_hessian else 20
        following = None if progress.idle_steps > patience else _search(problem, point, direction)
        if following is None:
            return Solution(point.at.coef, gap, stopping.verdict(gap, Status.STALLED), steps)
        guide.learn(point, direction, following)
        point = following
    _, gap = guide.advise(point)
    return Solution(point.at.coef, gap, stopping.verdict(gap, Status.OUT_OF_STEPS), steps)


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
        if rise <= 1e-10 * point.objective:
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
        self._source, self._secants = HessianSource(problem), Secants(point.gradient.size)
        self._guessing = metric is None or isinstance(metric, Diagonal)
        #: Whether the guessed diagonal overshot by far, which shows that columns are correlated.
        self._misled = False
        #: How long to wait for the next Hessian, in units of its cost.
        self._reluctance = 0.5
        self.metric: Metric = metric or Diagonal(problem, point.at.loss)
        self._objective_at_metric = point.objective
        #: The decrement at each step since the metric was formed.
        self._decrements: list[float] = []

    def advise(self, point: _Point) -> tuple[Floats, float]:
        cost = self._source.cost
        # A sampled Hessian is kept while it is fresh, so that the secants can correct it.
        cheap = cost < 2 and (self._source.is_exact or not self._is_recent(point, _FRESH))
        if cheap or (self._guessing and (cost < 3 or (self._misled and cost < 25))):
            self._refresh(point)
            return self._direction(point)
        direction, gap = self._direction(point)
        if gap > self._target and self._hessian_pays(gap, cost):
            if not self._guessing and self._is_recent(point):
                self._source.sharpen()
                self._reluctance *= 2
            self._refresh(point)
            return self._direction(point)
        return direction, gap

    def learn(self, point: _Point, direction: Floats, following: _Point) -> None:
        step, change = following.at.coef - point.at.coef, following.gradient - point.gradient
        if self._guessing:
            self.metric = Diagonal(self._problem, following.at.loss)
            self._misled = bool(np.vdot(step, step) < 0.1 * np.vdot(direction, direction))
        self._secants.add(step, change, self.metric)

    def _refresh(self, point: _Point) -> None:
        # Near the optimum, secants still know what an inexact Hessian gets wrong.
        if self._guessing or self._source.is_exact or not self._is_recent(point, _FRESH):
            self._secants.clear()
        self.metric, self._guessing = self._source.metric(point.at), False
        self._objective_at_metric, self._decrements = point.objective, []

    def _is_recent(self, point: _Point, share: float = _RECENT) -> bool:
        return self._objective_at_metric <= (1 + share) * point.objective

    def _direction(self, point: _Point) -> tuple[Floats, float]:
        direction = -self._secants.solve(point.gradient, self.metric)
        if np.vdot(point.gradient, direction) > 0:  # Rounding in the secants has turned it uphill.
            self._secants.clear()
            direction = -self.metric.solve(point.gradient)
        size = 2 * point.objective + 1e-300
        decrement = abs(float(np.vdot(point.gradient, direction))) / size
        self._decrements.append(decrement + 1e-300)
        if self.metric.is_hessian and self._is_recent(point):
            return direction, decrement
        curvature = self._problem.ridge + 1e-150
        curvature[0] += point.at.loss / 100
        bound = float(np.vdot(point.gradient / curvature, point.gradient)) / (100 * size)
        if self._source.cost == math.inf:
            # A ridge far below rounding error bounds nothing, and no Hessian can take its place.
            bound = min(bound, 1e6 * decrement)
        return direction, min(max(bound, decrement), 1.0)

    def _hessian_pays(self, gap: float, cost: float) -> bool:
        """Whether a new Hessian should save more passes than it costs."""
        history = self._decrements
        age, latest = len(history) - 1, history[-1]
        if cost == math.inf or not age:
            return False
        if latest <= self._target and gap == 1:
            return True
        span = min(age, 1 + int(cost / 2))
        pace = max(math.log(history[-1 - span] / latest) / span, 1e-3)
        remaining = math.log((gap if latest <= self._target else latest) / self._target) / pace
        afterwards = 1 + remaining * pace / self._source.pace
        return age >= min(int(cost * self._reluctance), 50 * cost) and remaining > cost + afterwards
