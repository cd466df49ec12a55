"""The SVM's dual on a block that is held in memory: by pairs while they are quick, then exactly."""

import math

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.solvers import active_set, smo
from separatrix.solvers.status import Status


def solve_block(
    block: Floats,
    residual: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    enough: float,
    may_pivot: bool = True,
) -> Status | None:
    """Change `coef` in place. Return None if SMO sufficed, or else how far the rest got."""
    size, before = len(coef), coef.copy()
    # About what the exact method would cost, so that neither choice loses more than half.
    steps = int(size * min(max(size / 25, 6), 40))
    if smo.improve(block, residual, coef, lower, upper, enough, steps, None):
        return None
    if not may_pivot or not np.isfinite(block).all():
        return Status.STALLED
    if block.dtype == np.float32:
        # Rounding can make a block of low rank indefinite. This covers it, and acts as a small pull
        # towards `before`, which vanishes as the rounds converge.
        block = block[:, :size].astype(np.float64)
        block[np.diag_indices(size)] += 2e-7 * math.sqrt(size) * np.abs(block.diagonal())
    return active_set.finish(block, residual + before @ block[:, :size], coef, lower, upper)
