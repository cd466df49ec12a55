"""Sequential minimal optimisation on a kernel block that is held in memory.

Each step raises the coefficient with the largest residual and lowers, by as much, the partner that
gains most given the curvature between the two (Fan, Chen and Lin, 2005). Bounds enter as infinite
penalties, so that both searches are branch-free.
"""

import numpy as np

from separatrix.linalg import kernel_lines, simd
from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import compiled, lean
from separatrix.linalg.kernel_lines import Lines


@compiled
def improve(
    block: Floats,
    residual: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    enough: float,
    max_steps: int,
    lines: Lines | None,
) -> bool:
    """Change `coef` in place, and say whether the worst violation came down to `enough`.

    The block's lines are padded to whole vectors, with any finite values. If `lines` is given, the
    block is its own, and is filled as it is read.
    """
    size, stride = len(coef), block.shape[1]
    work = np.zeros((5, stride), block.dtype)
    local, diagonal, no_rise, no_fall, places = work[0], work[1], work[2], work[3], work[4]
    for i in range(stride):
        places[i] = i
        no_rise[i] = 0 if i < size and coef[i] < upper[i] else np.inf
        no_fall[i] = 0 if i < size and coef[i] > lower[i] else np.inf
    for i in range(size):
        local[i], diagonal[i] = residual[i], block[i, i] if lines is None else 1
    if lines is not None:
        chunk, n_computed = kernel_lines.lay_out(lines), size - size
        n_computed = kernel_lines.compute(lines, chunk, n_computed, n_computed)

    # Not a literal 0, for which Numba would compile a second version.
    line_i = line_j = size - size
    step = 0.0
    for _ in range(max_steps):
        i, violation = _update_and_pick(
            block, line_i, line_j, step, local, no_rise, no_fall, places
        )
        if not violation > enough:
            return True
        if lines is not None and lines.target.slots[i] < 0:
            n_computed = kernel_lines.compute(lines, chunk, i, n_computed)
        line_i = i if lines is None else lines.target.slots[i]
        j = _best_partner(block, line_i, i, local, diagonal, no_fall, places)
        if lines is not None and lines.target.slots[j] < 0:
            n_computed = kernel_lines.compute(lines, chunk, j, n_computed)
        line_j = j if lines is None else lines.target.slots[j]
        scale = abs(np.float64(diagonal[i])) + abs(np.float64(diagonal[j]))
        curvature = np.float64(diagonal[i]) + diagonal[j] - 2 * np.float64(block[line_i, j])
        headroom, legroom = upper[i] - coef[i], coef[j] - lower[j]
        step = min((local[i] - local[j]) / max(curvature, 1e-15 * scale), headroom, legroom)
        if not step < np.inf:
            return False
        coef[i] = upper[i] if step == headroom else min(coef[i] + step, upper[i])
        coef[j] = lower[j] if step == legroom else max(coef[j] - step, lower[j])
        no_rise[i], no_fall[i] = 0 if coef[i] < upper[i] else np.inf, 0
        no_fall[j], no_rise[j] = 0 if coef[j] > lower[j] else np.inf, 0
    return False


@lean
def _update_and_pick(
    block: Floats,
    i: int,
    j: int,
    step: float,
    residual: Floats,
    no_rise: Floats,
    no_fall: Floats,
    places: Floats,
) -> tuple[int, float]:
    """Apply the last step. Return the best coefficient to raise, and the worst violation."""
    stride = block.shape[1]
    highest, lowest = simd.filled(block, -np.inf), simd.filled(block, np.inf)
    best = simd.filled(block, 0)
    for at in range(0, stride, simd.lanes(block)):
        change = simd.load(block, j * stride + at) - simd.load(block, i * stride + at)
        value = simd.fma(change, step, simd.load(residual, at))
        simd.store(residual, at, value)
        rising, falling = value - simd.load(no_rise, at), value + simd.load(no_fall, at)
        best = simd.where_less(highest, rising, simd.load(places, at), best)
        highest = simd.maximum(highest, rising)
        lowest = simd.where_less(falling, lowest, falling, lowest)
    top = simd.largest(highest)
    return int(simd.largest(simd.where_less(highest, top, 0, best))), top + simd.largest(0 - lowest)


@lean
def _best_partner(
    block: Floats,
    line: int,
    i: int,
    residual: Floats,
    diagonal: Floats,
    no_fall: Floats,
    places: Floats,
) -> int:
    stride = block.shape[1]
    own_residual, own_diagonal = residual[i], diagonal[i]
    least_curvature = simd.filled(block, 1e-15 * abs(own_diagonal) + 1e-30)
    highest, best = simd.filled(block, -np.inf), simd.filled(block, 0)
    for at in range(0, stride, simd.lanes(block)):
        slope = simd.maximum(own_residual - simd.load(residual, at) - simd.load(no_fall, at), 0)
        both = simd.load(diagonal, at) + own_diagonal
        curvature = simd.fma(simd.load(block, line * stride + at), -2, both)
        gain = slope * slope / simd.maximum(curvature, least_curvature)
        best = simd.where_less(highest, gain, simd.load(places, at), best)
        highest = simd.maximum(gain, highest)
    return int(simd.largest(simd.where_less(highest, simd.largest(highest), 0, best)))
