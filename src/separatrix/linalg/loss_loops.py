"""`Likelihood.differentiate`, compiled. Every loop runs along the rows, and so takes vectors.

`scores` has shape (k, m), for the rows from `start`. `scratch` has k + `SPARE_LINES` lines, each at
least `LANES` longer than m.
"""

import math
from typing import Any

import numpy as np

from separatrix.linalg import simd
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.jit import lean

SPARE_LINES = 5
# Several vectors go through a long series together, so that none waits for its last term.
_REGISTERS = simd.VECTOR_BYTES // 16
LANES = _REGISTERS * simd.VECTOR_BYTES // 8
_LOG2_E = 1 / math.log(2)
# Probabilities under 2 to this power count as zero, because subnormal products are slow.
_LEAST_EXPONENT = -400.0
_ODD_RECIPROCALS = tuple(1 / odd for odd in range(31, 0, -2))
#: Dividing by each of these that fits brings any number of classes under 2.
_DIVISORS = tuple(2.0**2**power for power in range(4, -1, -1))


@lean
def binomial(
    scores: Floats,
    target: Floats,
    weight: Floats,
    start: int,
    caution: float,
    curvature: Floats,
    scratch: Floats,
) -> float:
    count = scores.shape[1]
    for i in range(count):
        scratch[0, i] = -abs(scores[0, i]) * _LOG2_E
    _exponentiate(scratch, 0, count, _LEAST_EXPONENT)
    _log1p(scratch, 0, 1, count)
    total = 0.0
    for i in range(count):
        row = np.uint64(start + i)
        score, w = scores[0, i], weight[row]
        likely = 1 / (1 + scratch[0, i])
        unlikely = scratch[0, i] * likely
        # The share of the row that belongs to the class which the score speaks against.
        against = 1 - target[row] if score > 0 else target[row]
        total += w * (against * abs(score) + scratch[1, i])
        slope = w * (against - unlikely)
        scores[0, i] = slope if score > 0 else -slope
        moved = caution * (against - unlikely)
        curvature[0, row] = w * (likely - moved) * (unlikely + moved)
    return total


@lean
def multinomial(
    scores: Floats,
    target: Ints,
    weight: Floats,
    start: int,
    caution: float,
    probability: Floats,
    scratch: Floats,
) -> float:
    classes, count = scores.shape
    top, behind, rest = scratch[classes], scratch[classes + 1], scratch[classes + 2]
    own, excess = scratch[classes + 3], scratch[classes + 4]
    for i in range(count):
        top[i], own[i], rest[i] = scores[0, i], 0.0, 0.0
        behind[i] = 0.0
    for k in range(1, classes):
        for i in range(count):
            top[i] = scores[k, i] if scores[k, i] > top[i] else top[i]
    for k in range(classes):
        for i in range(count):
            lag = top[i] - scores[k, i]
            scratch[k, i] = -lag * _LOG2_E
            behind[i] += lag if target[np.uint64(start + i)] == k else 0.0
        _exponentiate(scratch, k, count, _LEAST_EXPONENT / 2)
        # The other classes are summed apart, so that 1 − p keeps its digits when p is near 1.
        for i in range(count):
            is_own, odds = target[np.uint64(start + i)] == k, scratch[k, i]
            own[i] += odds if is_own else 0.0
            rest[i] += 0.0 if is_own else odds
    for i in range(count):
        whole, halvings = own[i] + rest[i], 0.0
        top[i] = 1 / whole
        for power in range(len(_DIVISORS)):
            fits = whole >= _DIVISORS[power]
            whole *= 1 / _DIVISORS[power] if fits else 1.0
            halvings += halvings + (1.0 if fits else 0.0)
        excess[i] = rest[i] if (own[i] == 1) & (halvings == 0) else whole - 1
        behind[i] += halvings / _LOG2_E
    _log1p(scratch, classes + 4, classes + 4, count)
    total = 0.0
    for i in range(count):
        total += weight[np.uint64(start + i)] * (behind[i] + excess[i])
    for k in range(classes):
        for i in range(count):
            row = np.uint64(start + i)
            share, missed = scratch[k, i] * top[i], rest[i] * top[i]
            miss = -missed if target[row] == k else share
            probability[k, row], scores[k, i] = share - caution * miss, weight[row] * miss
    return total


@lean
def _exponentiate(scratch: Any, line: int, count: int, least: float) -> None:
    """Raise 2 to the first `count` values of a line, and to zeros up to a whole vector."""
    first = line * scratch.shape[1]
    for i in range(count, count + -count % LANES):
        scratch[line, np.uint64(i)] = 0.0
    for at in range(first, first + count, LANES):
        exponent = simd.load_many(scratch, at, _REGISTERS)
        simd.store(scratch, at, simd.where_less(exponent, least, 0.0, simd.exp2(exponent)))


@lean
def _log1p(scratch: Any, source: int, result: int, count: int) -> None:
    """log(1 + x) for x up to 1 is 2·atanh(ratio), whose series is short because ratio ≤ 1/3."""
    for i in range(0, count, LANES):
        x = simd.load_many(scratch, source * scratch.shape[1] + i, _REGISTERS)
        ratio = x / (x + 2.0)
        square, series = ratio * ratio, simd.zeros_like(x)
        for coefficient in _ODD_RECIPROCALS:
            series = simd.fma(series, square, coefficient)
        simd.store(scratch, result * scratch.shape[1] + i, (ratio + ratio) * series)
