"""An SVM's loss with a continuous slope, so that the Newton solver can take it."""

from dataclasses import dataclass

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import compiled
from separatrix.linalg.losses import Loss


@dataclass(frozen=True)
class Hinge(Loss):
    """The target y is ±1, and the weight is the cost of slack. A row's slope is −αy."""

    #: The range of shortfalls over which the corner is rounded. Zero means the squared hinge.
    width: float = 0.0

    def differentiate(
        self, rows: slice, scores: Floats, curvature: Floats, caution: float
    ) -> float:
        return _hinge(scores, self.target, self.weight, rows.start, self.width, curvature)


@compiled
def _hinge(
    scores: Floats, sign: Floats, cost: Floats, start: int, width: float, curvature: Floats
) -> float:
    total = 0.0
    for i in range(scores.shape[1]):
        row = np.uint64(start + i)
        shortfall = 1 - sign[row] * scores[0, i]
        if width > 0:
            share = min(max(shortfall / width + 0.5, 0.0), 1.0)
            value = width * share * share / 2 + max(shortfall - width / 2, 0.0)
            bend = 1 / width if 0 < share < 1 else 0.0
        else:
            share = 2 * max(shortfall, 0.0)
            value, bend = share * share / 4, 2.0 if share > 0 else 0.0
        total += cost[row] * value
        scores[0, i], curvature[0, row] = -cost[row] * share * sign[row], cost[row] * bend
    return total
