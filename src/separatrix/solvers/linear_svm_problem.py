"""The linear SVM's problem, and the duality gap by which every method for it is judged.

With shortfalls sᵢ = 1 − yᵢ(β0 + xᵢ·β) and costs Uᵢ:

    minimise  ‖β‖²/2 + Σ Uᵢ max(0, sᵢ)
    maximise  Σ αᵢ − ‖Σ αᵢyᵢxᵢ‖²/2   subject to  0 ≤ αᵢ ≤ Uᵢ,  Σ αᵢyᵢ = 0.

The squared hinge squares each max(0, sᵢ). Its dual has no upper bounds, and loses Σ αᵢ²/4Uᵢ.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from separatrix.linalg.arrays import EPSILON, Floats
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.row_sweeps import StoredRows, bordered, rows_of

_ZERO_AND_ONE = np.array([0.0, 1.0]).tobytes()


@dataclass(frozen=True)
class Point:
    """A hyperplane for the centred columns, with feasible multipliers that vouch for it."""

    coef: Floats
    intercept: float
    alpha: Floats
    shortfall: Floats
    #: Σ αᵢyᵢxᵢ, which equals `coef` at the optimum.
    pull: Floats
    objective: float
    #: The objective less the dual's, over the objective.
    gap: float
    #: Whether pivots ended here, having found no row out of place.
    is_vertex: bool = False
    #: How many checks of the gap led here from the point before.
    steps: int = 1


class InseparableError(Exception):
    """The classes' convex hulls meet, so there is no hard margin."""


class Centred:
    """X with centred columns, and whatever else all problems on the same rows can share."""

    def __init__(self, X: Matrix) -> None:
        n, p = X.shape
        moments = X.moments(np.ones(n))
        self.center, self.spread = moments.mean, moments.spread
        self.varies = self.spread > 0
        with np.errstate(all="ignore"):
            #: The size of the numbers that a product with each column rounds. Far centres go first.
            is_near = np.abs(self.center) < 1e4 * self.spread
            self.magnitude = self.spread + np.abs(self.center) * is_near
            #: The mean of ‖xᵢ‖².
            self.variance = float(self.spread @ self.spread)
            self.X = X.standardised(self.center, np.ones(p))

    @cached_property
    def rows(self) -> StoredRows | None:
        return rows_of(self.X, self.spread)

    @cached_property
    def table(self) -> Floats:
        """[1 X], padded with zeros."""
        return bordered(self.X, self.spread)

    @cached_property
    def products(self) -> Floats | None:
        """XXᵀ, if the rows are at hand."""
        return self.rows.products() if self.rows else None


class Problem:
    def __init__(self, data: Centred, sign: Floats, upper: Floats, squared: bool) -> None:
        self.data, self.X, self.center = data, data.X, data.center
        self.spread, self.magnitude, self.varies = data.spread, data.magnitude, data.varies
        self.sign, self.upper = sign, upper
        self.is_hard = math.isinf(upper[0])
        self.is_squared = squared and not self.is_hard
        #: The upper bound on each multiplier.
        self.cap = np.full(len(sign), math.inf) if self.is_squared else upper
        #: Σ Uᵢ over the negative class and over the positive one.
        self.class_costs = _class_totals(upper, sign)
        #: How far a typical row's multiplier, at its cost, moves the row's own score.
        self.stiffness = sum(self.class_costs) / len(sign) * data.variance

    def shortfall(self, coef: Floats, intercept: float) -> Floats:
        return 1 - self.sign * (self.X.times(coef) + intercept)

    def pull(self, alpha: Floats) -> Floats:
        return self.X.transposed_times(alpha * self.sign) * self.varies

    def origin(self) -> Point:
        """Its multipliers and shortfalls are views of one number each, to save memory."""
        n, p = self.X.shape
        objective = math.inf if self.is_hard else sum(self.class_costs)
        alpha, shortfall = np.ndarray((2, n), buffer=_ZERO_AND_ONE, strides=(8, 0))
        return Point(np.zeros(p), 0.0, alpha, shortfall, np.zeros(p), objective, 1.0)

    def judge(
        self,
        coef: Floats,
        intercept: float,
        alpha: Floats,
        shortfall: Floats | None = None,
        pull: Floats | None = None,
    ) -> Point:
        """Measure the gap as a sum of terms that are never negative, so that nothing cancels.

        What lies within the rounding of a score or of `pull` counts as zero: a cost of 1e10 would
        otherwise magnify the last bit into a gap that no float64 answer could close.
        """
        shortfall = self.shortfall(coef, intercept) if shortfall is None else shortfall
        pull = self.pull(alpha) if pull is None else pull
        rounding = 32 * EPSILON * (1 + abs(intercept) + float(np.abs(coef) @ self.magnitude))
        loss, gap, total, excess = sum_terms(
            shortfall, alpha, self.sign, self.upper, self.is_squared, rounding
        )
        gap += squared_distance(coef, pull, self.magnitude, 32 * EPSILON * total) / 2
        objective = float(coef @ coef) / 2 + loss
        if self.is_hard and (worst := float(shortfall.max()) - rounding) > 0:
            # Stretching the hyperplane's scores by 1 / (1 − worst) would make it feasible.
            stretched = objective / (1 - worst) ** 2 if worst < 1 else math.inf
            gap, objective = gap + stretched - objective, stretched
        is_feasible = abs(excess) <= 1e-11 * total
        relative = abs(gap) / objective if is_feasible and 0 < objective < math.inf else 1.0
        relative = relative if relative < 1 else 1.0  # α = 0 proves that much.
        return Point(coef, intercept, alpha, shortfall, pull, objective, relative)

    def target(self, point: Point, tol: float) -> float:
        """The gap to reach: `tol`, or less where β = 0 would do nearly as well.

        With a rare class or a small cost, even a useless hyperplane is close to the optimum in
        value. The gap must then also be small beside what the columns gain.
        """
        if self.is_hard:
            return tol
        gain = self.flat_objective / point.objective - 1 + point.gap
        if gain < 1e-9:  # Go on until it is plain whether β is exactly zero.
            return min(tol, max(10 * tol * gain * (gain > 1e-13), 1e-26))
        return min(tol, max(10 * tol * gain, 4 * EPSILON))

    @cached_property
    def flat_objective(self) -> float:
        """The least objective with β = 0."""
        low, high = sorted(self.class_costs)
        return 4 * low * (high / (low + high)) if self.is_squared else 2 * low

    def _cancels(self, alpha: Floats, pull: Floats, within: float) -> bool:
        """Whether the two classes, weighted by the multipliers, have the same mean."""
        total = float(alpha.sum())
        return total > 0 and bool((np.abs(pull) <= within * total * self.magnitude).all())

    def hulls_meet(self, point: Point) -> bool:
        """Whether the multipliers that have run away pick a point that lies in both hulls."""
        alpha = self.balanced(point.alpha * (point.alpha > 1e-7 * point.alpha.max()))
        return self._cancels(alpha, self.pull(alpha), 1e-14 * math.sqrt(len(alpha)))

    def flattened(self, point: Point) -> Point | None:
        """The solution with β = 0, if the multipliers of `point` prove it to be the optimum."""
        if self.is_hard or not self._cancels(point.alpha, point.pull, 1e-9):
            return None
        # At a small cost, the gap closes before the multipliers can cancel any better.
        is_negligible = point.pull @ point.pull <= 1e-20 * self.flat_objective
        if not (is_negligible or self._cancels(point.alpha, point.pull, 1e-12)):
            return None
        negative, positive = self.class_costs
        lead = (positive - negative) / (positive + negative)
        intercept = lead if self.is_squared else float(np.sign(round(lead, 14)))
        coef = np.zeros_like(point.coef)
        flat = self.judge(coef, intercept, point.alpha, 1 - intercept * self.sign, coef)
        return flat if flat.gap <= 1e-12 else None

    def settled(self, alpha: Floats) -> Floats:
        """`balanced`, unless only rounding is amiss."""
        return alpha if abs(alpha @ self.sign) <= 1e-13 * alpha.sum() else self.balanced(alpha)

    def balanced(self, alpha: Floats) -> Floats:
        """Restore Σ αᵢyᵢ = 0, leaving multipliers that are at a bound alone if possible."""
        alpha = alpha.copy()
        _balance(alpha, self.sign, self.cap)
        return alpha


@lean
def _class_totals(values: Floats, sign: Floats) -> tuple[float, float]:
    negative = positive = 0.0
    for i in range(len(sign)):
        negative += values[i] if sign[i] < 0 else 0.0
        positive += values[i] if sign[i] > 0 else 0.0
    return negative, positive


@lean
def _balance(alpha: Floats, sign: Floats, cap: Floats) -> None:
    excess = free = 0.0
    for i in range(len(alpha)):
        excess += alpha[i] * sign[i]
        free += min(alpha[i], cap[i] - alpha[i])
    if excess == 0:
        return
    is_enough = free >= abs(excess)
    share = excess / (free if is_enough else max(_class_totals(alpha, sign)))
    for i in range(len(alpha)):
        room = min(alpha[i], cap[i] - alpha[i]) if is_enough else alpha[i] * (sign[i] * excess > 0)
        alpha[i] = min(max(alpha[i] - share * room * sign[i], 0.0), cap[i])


@lean
def squared_distance(one: Floats, other: Floats, magnitude: Floats, forgiven: float) -> float:
    total = 0.0
    for j in range(len(one)):
        apart = abs(one[j] - other[j]) - forgiven * magnitude[j]
        total += 0.0 if apart < 0 else apart * apart
    return total


@lean
def sum_terms(
    shortfall: Floats, alpha: Floats, sign: Floats, upper: Floats, squared: bool, rounding: float
) -> tuple[float, float, float, float]:
    """The loss, the rows' share of the gap, Σ αᵢ and Σ αᵢyᵢ. Infinite costs add no loss."""
    loss = gap = total = excess = 0.0
    for i in range(len(alpha)):
        short = shortfall[i] if abs(shortfall[i]) > rounding else 0.0
        slack = short if short > 0 else 0.0
        cost = upper[i] if upper[i] < math.inf else 0.0
        if squared:
            loss += cost * slack * slack
            gap += cost * (slack - alpha[i] / (2 * cost)) ** 2 + alpha[i] * (slack - short)
        else:
            loss += cost * slack
            gap += (cost - alpha[i]) * slack + alpha[i] * (slack - short)
        total += alpha[i]
        excess += alpha[i] * sign[i]
    return loss, gap, total, excess
