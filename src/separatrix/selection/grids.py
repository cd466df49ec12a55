"""Grids that suit the data, and that grow where the best value lies on an edge.

Values come from fixed ladders, such as the powers of √10. The data only says where to start.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from separatrix.estimators.scaling import column_scaling
from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.storage import as_matrix
from separatrix.selection import tuning

_MOST_EXTENSIONS = 3
#: A gain of less than this share of the loss is no reason to look further.
_FLAT = 1e-4


@dataclass(frozen=True)
class Axis:
    """Rungs `first` to `last` of a ladder, on which rung k is ``base ** (k / steps)``."""

    first: int
    last: int
    #: With no base, rung k is k itself, from 1 up.
    base: float | None = None
    steps: int = 1

    @classmethod
    def around(cls, value: float, below: int, above: int, base: float, steps: int = 1) -> "Axis":
        centre = round(steps * math.log(value, base))
        return cls(centre - below, centre + above, base, steps)

    @property
    def values(self) -> list[Any]:
        rungs = range(self.first, self.last + 1)
        if self.base is None:
            return list(rungs)
        return [float(f"{self.base ** (k / self.steps):.3g}") for k in rungs]

    def extended(self, upward: bool) -> "Axis":
        if upward:
            return replace(self, last=self.last + self.steps)
        return replace(self, first=max(self.first - self.steps, -(10**6) if self.base else 1))


def suggest(
    estimator: Any, X: Features, weight: Floats | None, fixed: Collection[str] = ()
) -> dict[str, Axis]:
    """An axis for each of the estimator's main parameters that is not `fixed`."""
    matrix = as_matrix(X)
    weight = np.ones(X.shape[0]) if weight is None else weight
    moments = matrix.moments(weight)
    center, scale = column_scaling(matrix, weight, estimator.scale)
    variance = (moments.spread / scale) ** 2
    varying = variance[variance > 0] if variance.any() else np.ones(1)
    per_row, kernel = 1 / weight.mean(), getattr(estimator, "kernel", "linear")

    if getattr(estimator, "l1_ratio", 0):
        # Below about this cost, the lasso leaves no column in the model.
        least = estimator.l1_ratio * 2 / (weight.sum() * math.sqrt(varying.max()))
        axes = {"C": Axis.around(least, 0, 16, 10, 4)}
    elif hasattr(estimator, "l1_ratio"):
        axes = {"C": Axis.around(per_row / np.median(varying), 8, 6, 10, 2)}
    elif kernel == "linear":
        axes = {"C": Axis.around(per_row / varying.mean(), 6, 4, 10, 2)}
    elif kernel == "poly":
        squared_length = varying.sum() + (((moments.mean - center) / scale) ** 2).sum()
        gamma = estimator.gamma if isinstance(estimator.gamma, float | int) else None
        size = (gamma * squared_length if gamma else 1.0) or 1.0
        axes = {"degree": Axis(2, 3), "C": Axis.around(per_row / size**2, 4, 3, 10, 2)}
    else:
        axes = {
            "gamma": Axis.around(1 / varying.sum(), 2, 1, 4),
            "C": Axis.around(per_row, 2, 4, 10, 2),
        }
    return {name: axis for name, axis in axes.items() if name not in fixed}


def expand(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination, in the order given, with the last parameter changing fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def explore(
    axes: Mapping[str, Axis], losses_of: Callable[[list[dict[str, Any]]], Floats]
) -> tuple[list[dict[str, Any]], Floats, list[str], list[str]]:
    """Try the grid, and widen it while the best candidate is on an edge that is still improving.

    Return the candidates from the simplest on, their losses by fold, the parameters whose axes
    grew, and those that would have grown further.
    """
    known: dict[tuple[Any, ...], Floats] = {}
    grown: list[str] = []
    for extensions in range(_MOST_EXTENSIONS + 1):
        candidates = expand({name: axis.values for name, axis in axes.items()})
        new = [c for c in candidates if tuple(c.values()) not in known]
        known.update(zip((tuple(c.values()) for c in new), losses_of(new), strict=True))
        losses = np.array([known[tuple(c.values())] for c in candidates])
        wider = _wider_axes(axes, tuning.mean_losses(losses))
        if not wider or extensions == _MOST_EXTENSIONS:
            break
        axes, grown = {**axes, **wider}, [*grown, *wider]
    return candidates, losses, list(dict.fromkeys(grown)), list(wider)


def _wider_axes(axes: Mapping[str, Axis], mean: Floats) -> dict[str, Axis]:
    table = mean.reshape([len(axis.values) for axis in axes.values()])
    wider = {}
    for place, (name, axis) in enumerate(axes.items()):
        least = np.moveaxis(table, place, 0).reshape(len(axis.values), -1).min(axis=1)
        for upward, edge, rest in ((False, least[0], least[1:]), (True, least[-1], least[:-1])):
            is_better = np.isfinite(edge) and edge + _FLAT * abs(edge) < rest.min()
            if is_better and axis.extended(upward) != axis:
                wider[name] = axis.extended(upward)
    return wider
