"""The problem that the Newton-type solvers share, and what they return.

    minimise  loss(coef) + Σ ridge·coef²/2 + Σ lasso·|coef|    over the `free` coefficients

Columns should be standardised. Coefficients have shape (k, 1 + p), with the intercept first.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.linalg.arrays import EPSILON, Bools, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.rows import Expansion, Rows
from separatrix.solvers.status import Monitor, Status, unmonitored

#: The gap at which a fit has every digit that float64 can give it, after one more Newton step.
FULL_PRECISION = 1e-20
_CAUTION = 0.3


@dataclass(frozen=True)
class Problem:
    rows: Rows[Any]
    #: The coefficients that may move. The others stay at zero.
    free: Bools
    #: The penalty on each of the 1 + p columns.
    ridge: Floats
    lasso: Floats
    #: The weighted mean square of each of the 1 + p columns.
    mean_square: Floats
    #: Gives the metric at a point, in place of both the diagonal and any Hessian.
    guess: Callable[[Expansion], Any] | None = None

    def objective(self, at: Expansion) -> float:
        return at.loss + _penalty(at.coef, self.ridge, self.lasso)

    def expand(self, coef: Floats, gap: float = 1.0) -> Expansion:
        """A pass over the rows, with cautious curvature while the gap is worth a row's loss."""
        return self.rows.expand(coef, _CAUTION * min(1.0, gap * self.rows.count / 2))

    def smooth_gradient(self, at: Expansion) -> Floats:
        gradient = self.ridge * at.coef
        gradient += at.gradient
        if len(self._fixed):
            gradient.put(self._fixed, 0.0)
        return gradient

    @cached_property
    def _fixed(self) -> Ints:
        return (~self.free).ravel().nonzero()[0]

    @cached_property
    def column_curvature(self) -> Floats:
        """Each column's guessed curvature, in units of a row's."""
        if self.rows.count < len(self.ridge) and self.ridge[1:].min() > 1e-200:
            # Steps in proportion to the ridge stay in the span of the rows, as the optimum does.
            multiples = self.mean_square[1:] / self.ridge[1:]
            if multiples.max() < 4 * multiples.min():
                return np.append(1.0, multiples.mean() * self.ridge[1:])
        return self.mean_square


@dataclass(frozen=True)
class Stopping:
    #: The relative gap that counts as converged.
    tol: float
    max_steps: int
    #: Whether to go on past `tol` for as long as rounding allows.
    precise: bool = False
    #: An objective so low that it shows that no minimum exists.
    floor: float = -np.inf
    monitor: Monitor = unmonitored

    @property
    def target(self) -> float:
        return min(self.tol, FULL_PRECISION) if self.precise else self.tol

    def verdict(self, gap: float, otherwise: Status) -> Status:
        return Status.CONVERGED if gap <= self.tol else otherwise


@dataclass(frozen=True)
class Solution:
    coef: Floats
    gap: float
    status: Status
    steps: int
    #: The last preconditioner, which a fit of a similar problem can start from.
    metric: Any = field(default=None, repr=False)


def gap_left(gap: float, last_gap: float) -> float:
    """Below float64's precision, a Newton step does as well as the one before it."""
    return gap * gap / last_gap if gap < min(EPSILON, last_gap) else gap


class Progress:
    """Notices when neither the objective nor the gap has improved for a while."""

    def __init__(self) -> None:
        self._objective = self._gap = np.inf
        self.idle_steps = 0

    def record(self, objective: float, gap: float) -> None:
        better = objective < self._objective * (1 - 1e-13) or gap < 0.9 * self._gap
        self.idle_steps = 0 if better else self.idle_steps + 1
        if better:
            self._objective, self._gap = min(objective, self._objective), gap


@lean
def _penalty(coef: Floats, ridge: Floats, lasso: Floats) -> float:
    total = 0.0
    for k in range(len(coef)):
        for j in range(len(ridge)):
            size = abs(coef[k, j])
            total += size * (size * ridge[j] / 2 + lasso[j])
    return total
