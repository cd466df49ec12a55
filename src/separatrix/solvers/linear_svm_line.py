"""The linear SVM's rounded objective along a line, for both kinds of Newton stage.

A row's `level` is its multiplier before clipping. A unit step adds `rise` to its margin.
"""

import math

from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import lean


@lean
def line_search(
    level: Floats, rate: Floats, cap: Floats, rise: Floats, slope: float, curvature: float,
    slack: float,
) -> float:  # fmt: skip
    """A length that leaves at most the share `slack` of the slope, which is piecewise linear."""
    if not slope < 0:
        return 0.0
    low, high, length = 0.0, math.inf, 1.0
    for _ in range(100):
        change, bend = _slope_change(level, rate, cap, rise, length)
        value, bend = slope + length * curvature + change, curvature + bend
        # Past the minimum, a gentle slope that does not bend may have been climbing for long.
        if abs(value) <= slack * -slope and value <= bend * length / 4 - 1e-13 * slope:
            break
        low, high = (length, high) if value < 0 else (low, length)
        length = length - value / bend if bend > 0 else math.inf
        if not low < length < (64 * low if high == math.inf else high):
            length = 8 * low if high == math.inf else (low + high) / 2 if low else high / 8
        if high - low <= 1e-13 * low or low > 1e30:
            break
    return length


@lean
def _slope_change(
    level: Floats, rate: Floats, cap: Floats, rise: Floats, length: float
) -> tuple[float, float]:
    change = bend = 0.0
    for i in range(len(level)):
        fall = rate[i] * rise[i]
        moved = level[i] - length * fall
        clipped = clip(moved, cap[i])
        change += (clip(level[i], cap[i]) - clipped) * rise[i]
        bend += fall * rise[i] * (clipped == moved)
    return change, bend


@lean
def advance(
    level: Floats, alpha: Floats, shortfall: Floats, rate: Floats, cap: Floats, sign: Floats,
    rise: Floats, length: float,
) -> None:  # fmt: skip
    """Raise the margins, and overwrite `rise` with the change in each αᵢyᵢ."""
    for i in range(len(level)):
        shortfall[i] -= length * rise[i]
        level[i] -= length * rate[i] * rise[i]
        clipped = clip(level[i], cap[i])
        rise[i] = (clipped - alpha[i]) * sign[i]
        alpha[i] = clipped


@lean
def clip(value: float, cap: float) -> float:
    return min(max(value, 0.0), cap)
