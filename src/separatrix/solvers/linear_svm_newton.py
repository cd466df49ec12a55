"""The linear SVM by Newton's method on a hinge whose corner is rounded ever more tightly.

This is the augmented Lagrangian method. A stage sets each multiplier by its row's shortfall,

    αᵢ = clip(baseᵢ + rateᵢ·sᵢ, 0, Uᵢ),

and finds the hyperplane at which β = Σ αᵢyᵢxᵢ and Σ αᵢyᵢ = 0: the minimum of a piecewise quadratic,
whose Hessian involves only the band of rows that are not clipped. The next stage takes those α as
its base, at a higher rate. Rows far from the band are set aside, so a stage reads all of X twice,
and its Newton steps read only rows near the margin.
"""

import math
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Bools, Floats, Ints
from separatrix.linalg.jit import compiled
from separatrix.solvers.linear_svm_hessian import Hessian
from separatrix.solvers.linear_svm_line import advance, clip, line_search
from separatrix.solvers.linear_svm_problem import Centred, Point, Problem, sum_terms

_MOST_STAGES = 120
_MOST_STEPS = 60


def newton_stages(
    problem: Problem, point: Point, tol: float, conjugate_steps: int | None = None
) -> Iterator[Point]:
    """Yield a point after each stage, until rounding stops the gap from closing."""
    allowance = islice(count(1), conjugate_steps)
    cost = np.ones_like(problem.upper) if problem.is_hard else problem.upper
    softness = 0.5 * problem.is_squared
    width = _first_width(problem, float(cost.mean()), point)
    radius, best, idle = math.inf, 1.0, 0
    finest = 1e-16 * width  # Overlapping classes would drive a hard margin's rate up for ever.
    if point.gap == 1 and width <= 2 and (guess := _sampled_point(problem)):
        point, width, radius = guess, min(width, 0.2), 0.25
        del guess
    for _ in range(_MOST_STAGES):
        rate = cost / (width + softness)
        base = point.alpha * (width / (width + softness)) if softness else point.alpha
        goal = problem.target(point, tol)
        before = point.shortfall
        point, steps = _solve_stage(problem, point, base, rate, radius, goal, allowance)
        if not math.isfinite(point.intercept + point.coef.sum()):
            return
        yield point

        radius = 1.5 * float(np.linalg.norm(point.shortfall - before)) / math.sqrt(len(before))
        # A band much narrower than this would let the rounding of scores decide the multipliers.
        narrowest = 1e-7 / max(float((point.alpha / cost).max()), 1e-300)
        if problem.is_hard:
            narrowest = max(narrowest, finest)
        idle = (
            0 if point.gap < best / 2 or (width > narrowest and steps < _MOST_STEPS) else idle + 1
        )
        if idle > 4:
            return
        best = min(best, point.gap)
        hurry = steps <= 3 and (width > 10 or point.gap < 1e-4)
        if steps < _MOST_STEPS:
            width = min(width, max(width / (10 if hurry else 3), narrowest))


def _sampled_point(problem: Problem) -> Point | None:
    """A rough fit to a sample of tall data. It shows where the margin lies, and proves nothing."""
    n, p = problem.X.shape
    if problem.is_hard or n < max(1000 * p, 10_000):
        return None
    sign, random = problem.sign, np.random.default_rng(0)
    class_size = np.where(sign > 0, n + sign.sum(), n - sign.sum()) / 2
    chance = np.minimum(max(10 * p, 500, n // 64) / class_size, 1)
    rows = np.flatnonzero(random.random(n) < chance)
    # The lower cost keeps the sample from fitting its own noise.
    upper = problem.upper[rows] / chance[rows] / 2
    sample = Problem(Centred(problem.X.take(rows)), sign[rows], upper, problem.is_squared)
    if np.any(sample.spread < problem.spread / 2):  # It missed some rare value.
        return None
    *_, point = islice(newton_stages(sample, sample.origin(), 0.05), 3)
    intercept = point.intercept - float(sample.center @ point.coef)
    shortfall = problem.shortfall(point.coef, intercept)
    alpha = problem.origin().alpha
    if not problem.is_squared:
        alpha = problem.upper * np.clip(0.5 + 3 * shortfall, 0, 1)
    return Point(point.coef, intercept, alpha, shortfall, point.coef, point.objective, 1.0)


def _first_width(problem: Problem, cost: float, point: Point) -> float:
    """The shortfall over which a multiplier climbs from 0 to its cost, in the first stage."""
    varying = np.sort(problem.spread[problem.varies])
    row_square = len(varying) * float(varying[len(varying) // 2]) ** 2 if len(varying) else 1.0
    gentle = cost * row_square / 100  # Newton's method is slow to start on a stiff problem.
    if problem.is_squared and (gentle < 100 or point.gap < 0.5):
        return 0.0
    if problem.is_hard:
        return gentle
    if point.gap < 0.5:
        return 2 * math.sqrt(max(point.gap, 1e-12)) / float((point.alpha / problem.upper).max())
    return max(gentle, 2.0)


def _solve_stage(
    problem: Problem, point: Point, base: Floats, rate: Floats, radius: float, goal: float,
    allowance: Iterator[int],
) -> tuple[Point, int]:  # fmt: skip
    """Minimise over the rows near the band, and again with more of them if others moved into it."""
    sign, cap = problem.sign, problem.cap
    coef, intercept, shortfall = point.coef, point.intercept, point.shortfall
    near, steps = np.zeros(len(sign), np.bool_), 0
    while True:
        level = base + rate * shortfall
        alpha = np.empty_like(level)
        _mark_near(level, rate, cap, radius, near, alpha)
        rows = np.flatnonzero(near) if 0 < np.count_nonzero(near) < 0.6 * len(near) else None
        stage = _Stage(problem, rows, coef, intercept, level, alpha, rate, shortfall)
        steps += stage.minimise(goal, allowance)
        if rows is not None:
            alpha[rows] = stage.alpha
        # A running sum keeps the rounding of its largest past terms, which could fake a small gap.
        pull = stage.pull if stage.largest_total <= 4 * stage.total else None
        reached = stage.coef, stage.intercept
        harmless = stage.rounding_gap if stage.is_balanced else -math.inf
        del stage, level  # The judgement need not share memory with the stage's copies.
        point = problem.judge(*reached, alpha, pull=pull)
        if rows is None or point.gap <= goal or radius == math.inf:
            return point, steps

        if _strayed(base, rate, cap, point.shortfall, alpha, near) <= harmless:
            return point, steps
        # Go only as far as all rows agree to, and keep the strays in view.
        step, rise = point.coef - coef, shortfall - point.shortfall
        shift, level = point.intercept - intercept, base + rate * shortfall
        del point, alpha
        slope = float(coef @ step - np.clip(level, 0, cap) @ rise)
        length = line_search(level, rate, cap, rise, slope, float(step @ step), 1e-13)
        coef, shortfall = coef + length * step, shortfall - length * rise
        intercept += length * shift
        del level, rise
        radius = 2 * radius + EPSILON if steps < 2 * _MOST_STEPS else math.inf


def _sums_without(
    problem: Problem, rows: Ints, shortfall: Floats, alpha: Floats
) -> tuple[float, float, float]:
    shortfall, alpha = shortfall.copy(), alpha.copy()
    shortfall[rows] = alpha[rows] = 0
    loss, _, total, excess = sum_terms(
        shortfall, alpha, problem.sign, problem.upper, problem.is_squared, 0.0
    )
    return loss, total, excess


class _Stage:
    """Newton's method on some rows, or on all, while the others keep their multipliers.

    On all rows it changes `level` and `alpha` in place.
    """

    def __init__(
        self, problem: Problem, rows: Ints | None, coef: Floats, intercept: float,
        level: Floats, alpha: Floats, rate: Floats, shortfall: Floats,
    ) -> None:  # fmt: skip
        self.problem, self.coef, self.intercept = problem, coef, intercept
        self.pull = problem.pull(alpha)
        #: The loss, Σ αᵢ and Σ αᵢyᵢ of the other rows.
        self.others = (0.0,) * 3 if rows is None else _sums_without(problem, rows, shortfall, alpha)
        self.X = problem.X if rows is None else problem.X.take(rows)
        some = slice(None) if rows is None else rows
        self.level, self.alpha, self.rate = level[some], alpha[some], rate[some]
        self.sign, self.upper = problem.sign[some], problem.upper[some]
        self.cap = problem.cap[: len(self.sign)] if problem.is_squared else self.upper
        self.shortfall = shortfall.copy() if rows is None else shortfall[rows]
        self.largest_total = 0.0
        self._take_stock()
        self.hessian = Hessian(self.X, self.rate, problem)

    @property
    def is_balanced(self) -> bool:
        return abs(self.excess) <= 1e-12 * self.total

    def minimise(self, goal: float, allowance: Iterator[int]) -> int:
        """Step until the gap is under `goal`, or until only a tighter corner would help."""
        steps = 0
        while steps < _MOST_STEPS:
            pool.checkpoint()
            band = (self.level > 0) & (self.level < self.cap)
            step, shift = self.hessian.solve(band, self.pull - self.coef, self.excess, allowance)
            gain = self._move(step, shift, self.sign * (self.X.times(step) + shift))
            steps += 1
            if self._is_solved(goal, gain):
                self._balance()
                if self._is_solved(goal, gain):
                    break
        self._balance()
        return steps

    def _is_solved(self, goal: float, gain: float) -> bool:
        objective = float(self.coef @ self.coef) / 2 + self.loss
        residual = self.pull - self.coef
        unsolved, spare = float(residual @ residual) / 2, 0.8 * goal * objective - self.rounding_gap
        # Early stages only lead the way. Late ones must also show how small the gap is.
        is_early = self.rounding_gap > 3e-5 * objective
        # Costs far above the multipliers inflate the gap, and would end a stage too soon.
        used = min(3 * self.total / sum(self.problem.class_costs), 1.0) or 1.0
        if gain <= 0 or unsolved < spare or (gain if is_early else unsolved) < -0.3 * used * spare:
            return True
        return bool(np.all(np.abs(residual) <= 8 * EPSILON * self.total * self.problem.magnitude))

    def _balance(self) -> None:
        """Move the intercept alone, until Σ αᵢyᵢ = 0."""
        if not self.is_balanced:
            shift = self.excess / max(self.hessian.weight, float(self.rate.max()))
            self._move(np.zeros_like(self.coef), shift, shift * self.sign)

    def _take_stock(self) -> None:
        loss, gap, total, excess = sum_terms(
            self.shortfall, self.alpha, self.sign, self.upper, self.problem.is_squared, 0.0
        )
        self.loss, self.total = self.others[0] + loss, self.others[1] + total
        self.excess = self.others[2] + excess
        self.largest_total = max(self.largest_total, self.total)
        #: The part of the gap that is due to rounding the corner, and that this stage cannot close.
        self.rounding_gap = (
            float(self.alpha @ np.abs(self.shortfall)) if self.problem.is_hard else gap
        )

    def _move(self, step: Floats, shift: float, rise: Floats) -> float:
        """Go to the minimum along a line. Return about twice the gain that the step promised."""
        slope = float((self.coef - self.pull) @ step) - self.excess * shift
        length = line_search(
            self.level, self.rate, self.cap, rise, slope, float(step @ step), 1e-13
        )
        self.coef, self.intercept = self.coef + length * step, self.intercept + length * shift
        advance(
            self.level, self.alpha, self.shortfall, self.rate, self.cap, self.sign, rise, length
        )
        X, changed = self.X, rise != 0
        if X.stored == math.prod(X.shape) > 1e5 and 5 * np.count_nonzero(changed) < len(rise):
            rows = np.flatnonzero(changed)
            X, rise = X.take(rows), rise[rows]
        self.pull = self.pull + X.transposed_times(rise) * self.problem.varies
        self._take_stock()
        return -slope if length else 0.0


@compiled
def _mark_near(
    level: Floats, rate: Floats, cap: Floats, radius: float, near: Bools, alpha: Floats
) -> None:
    for i in range(len(level)):
        alpha[i] = clip(level[i], cap[i])
        near[i] |= abs(level[i] - alpha[i]) <= radius * rate[i]


@compiled
def _strayed(
    base: Floats, rate: Floats, cap: Floats, shortfall: Floats, alpha: Floats, near: Bools
) -> float:
    """The part of the gap that is due to rows whose multipliers were wrongly held still."""
    total = 0.0
    for i in range(len(base)):
        error = clip(base[i] + rate[i] * shortfall[i], cap[i]) - alpha[i]
        total += 0.0 if near[i] else abs(error * shortfall[i])
    return total
