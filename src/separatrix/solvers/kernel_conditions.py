"""How far a feasible point of the SVM's dual is from the conditions that `kernel_svm` states."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.linalg.arrays import Bools, Floats
from separatrix.linalg.jit import lean

#: The comfort, as a share of the violation, above which a row is settled.
_SETTLED = 0.5


class Assessment(NamedTuple):
    intercept: float
    #: The largest r that can rise, less the smallest that can fall.
    violation: float
    #: The primal objective less the dual one.
    excess: float
    #: A generous guess at what the dual objective can still gain, usually far below `excess`.
    prospect: float
    n_free: int
    #: How many rows are `settled`.
    n_settled: int
    #: How far each row is from wanting to move, which is negative if it does. A row that would rise
    #: is in the first line, and one that would fall in the second. The rest is infinite.
    comfort_by_side: Floats

    @property
    def comfort(self) -> Floats:
        return np.minimum(*self.comfort_by_side)

    @property
    def settled(self) -> Bools:
        """The rows that are unlikely to move again."""
        return self.comfort > _SETTLED * self.violation


def assess(
    residual: Floats, coef: Floats, lower: Floats, upper: Floats, diagonal: float = 1.0
) -> Assessment:
    """`diagonal` is the size of K[i, i], which only `prospect` depends on."""
    comfort = np.empty((2, len(coef)))
    intercept, violation, n_free = balance(residual, coef, lower, upper)
    # How far a coefficient is thought to move, at most, for each unit of pull.
    stride = 50 / max(diagonal, 1e-300)
    state = residual, coef, lower, upper
    excess, prospect, n_settled = _pulls(*state, intercept, stride, _SETTLED * violation, comfort)
    return Assessment(intercept, violation, excess, prospect, n_free, n_settled, comfort)


@lean
def relative_gap(
    objective: float, total_alpha: float, excess: float, violation: float, noise: float
) -> float:
    """A bound on the relative distance to the optimum, if residuals err by about `noise`."""
    if not objective > 0:
        return np.inf
    # With a large cost, a better primal point is this one stretched until no margin is short.
    violation = max(violation, 0.0) + 4 * noise
    if violation < 0.5:
        stretch = violation / (1 - violation)
        excess = min(total_alpha * stretch * (1 + stretch), excess)
    return excess / objective


@lean
def balance(
    residual: Floats, coef: Floats, lower: Floats, upper: Floats
) -> tuple[float, float, int]:
    """The intercept, the violation and the number of free coefficients."""
    highest, lowest, summed, n_free = _ends(residual, coef, lower, upper, 0.0)
    violation = highest - lowest
    if 0 < n_free <= 2:
        # Bounds that balance only to rounding leave a sliver free, which must not decide.
        largest = 0.0
        for i in range(len(coef)):
            largest = max(largest, abs(coef[i]))
        high, low, _, truly_free = _ends(residual, coef, lower, upper, largest)
        if truly_free == 0 and np.isfinite(high + low):
            return (high + low) / 2, violation, n_free
    # With no free coefficient, every intercept between the two ends is optimal.
    return summed / n_free if n_free else (highest + lowest) / 2, violation, n_free


@lean
def _ends(
    residual: Floats, coef: Floats, lower: Floats, upper: Floats, scale: float
) -> tuple[float, float, float, int]:
    """Room to move counts only if it is more than rounding, on this `scale` of coefficients."""
    highest, lowest, summed, n_free = _rank(-np.inf), _rank(np.inf), 0.0, 0
    for i in range(len(coef)):
        sliver = 1e-12 * min(upper[i] - lower[i], scale)
        can_rise, can_fall = upper[i] - coef[i] > sliver, coef[i] - lower[i] > sliver
        highest = max(highest, _rank(residual[i] if can_rise else -np.inf))
        lowest = min(lowest, _rank(residual[i] if can_fall else np.inf))
        summed += residual[i] if can_rise & can_fall else 0.0
        n_free += can_rise & can_fall
    return _value(highest), _value(lowest), summed, n_free


@lean
def _rank(value: float) -> int:
    """An integer that orders as the value does, since only integers' extremes vectorise."""
    return _flip_negative(np.float64(value).view(np.int64))


@lean
def _value(rank: int) -> float:
    return np.int64(_flip_negative(rank)).view(np.float64)


@lean
def _flip_negative(bits: Any) -> Any:
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@lean
def _pulls(
    residual: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    intercept: float,
    stride: float,
    settled_above: float,
    comfort: Floats,
) -> tuple[float, float, int]:
    excess, prospect, n_settled, rising, falling = 0.0, 0.0, 0, comfort[0], comfort[1]
    for i in range(len(coef)):
        pull, headroom, legroom = residual[i] - intercept, upper[i] - coef[i], coef[i] - lower[i]
        room = headroom if pull > 0 else legroom if pull < 0 else 0.0
        excess += room * abs(pull)
        prospect += min(room, stride * abs(pull)) * abs(pull)
        would_rise = (headroom > 0) & ((legroom == 0) | (pull > 0))
        rising[i] = up = -pull if would_rise else np.inf
        falling[i] = down = np.inf if would_rise | (legroom == 0) else pull
        n_settled += (up > settled_above) & (down > settled_above)
    return excess, prospect, n_settled
