"""The two spaces in which a pair of classes is separated: the columns' own, or a kernel's."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators.svm_sample import Pair
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.kernel_gram import Gram
from separatrix.linalg.matrix import Matrix
from separatrix.solvers.kernel_svm import solve_kernel_svm
from separatrix.solvers.linear_svm import solve_linear_svm
from separatrix.solvers.status import Monitor, Status, unmonitored

#: Problems of up to this many rows are solved to full precision, whatever the tolerance.
SMALL = 1000


@dataclass(frozen=True)
class PairFit:
    pair: Pair
    cost: float
    #: αy for each row of the pair.
    dual_coef: Floats
    intercept: float
    #: y·f(x) for each row, and roughly its rounding error.
    margins: Floats
    noise: float
    #: ‖β‖, in the space of the fit.
    norm: float
    gap: float
    status: Status
    steps: int
    #: The linear solver's own result, which holds β.
    linear: Any = None

    @property
    def slack(self) -> Floats:
        shortfall = 1 - self.margins
        return np.where(shortfall > 1e-11 + 10 * self.noise, shortfall, 0.0)

    @property
    def total_slack(self) -> float:
        return float(self.pair.weight @ self.slack)


@dataclass(frozen=True)
class Effort:
    """How far to take a fit."""

    tol: float
    max_steps: int | None = None
    monitor: Monitor = unmonitored
    finishes_small: bool = True


class Space(ABC):
    is_thread_safe = True

    @abstractmethod
    def solve(self, pair: Pair, cost: float, effort: Effort, start: PairFit | None) -> PairFit: ...

    @abstractmethod
    def held_out_scores(self, fit: PairFit, kept: Ints, held_out: Ints, effort: Effort) -> Floats:
        """Fit again on the `kept` positions of the pair, and score the others."""

    @abstractmethod
    def typical_cost(self, pair: Pair) -> float:
        """A cost at which margin and slack are of like importance."""

    def least_slack(self, pair: Pair) -> float | None:
        """The least total slack of any boundary, where that can be found directly."""
        return None

    def share(self, entries: float, workers: int) -> None:  # noqa: B027
        """Prepare for many problems, `workers` at a time, that need this many kernel values."""


class LinearSpace(Space):
    def __init__(self, X: Matrix) -> None:
        self._X = X

    def _rows(self, rows: Ints) -> Matrix:
        return self._X if np.array_equal(rows, np.arange(self._X.shape[0])) else self._X.take(rows)

    def solve(self, pair: Pair, cost: float, effort: Effort, start: PairFit | None) -> PairFit:
        X = self._rows(pair.rows)
        found = solve_linear_svm(
            X,
            pair.sign,
            cost * pair.weight,
            tol=effort.tol,
            max_steps=effort.max_steps,
            start=start and start.linear,
            monitor=effort.monitor,
        )
        margins = pair.sign * (X.times(found.coef) + found.intercept)
        noise = np.finfo(np.float64).eps * abs(found.intercept)
        norm = math.hypot(*found.coef) if len(found.coef) < 100 else np.linalg.norm(found.coef)
        return PairFit(
            *(pair, cost, found.alpha * pair.sign, found.intercept, margins, noise, float(norm)),
            *(found.gap, found.status, found.steps, found),
        )

    def held_out_scores(self, fit: PairFit, kept: Ints, held_out: Ints, effort: Effort) -> Floats:
        refit = self.solve(fit.pair.subset(kept), fit.cost, effort, None)
        return self._X.take(fit.pair.rows[held_out]).times(refit.linear.coef) + refit.intercept

    def typical_cost(self, pair: Pair) -> float:
        spread = self._rows(pair.rows).moments(pair.weight).spread
        return 1 / (float(spread @ spread) * pair.lighter_class_weight or 1.0)

    def least_slack(self, pair: Pair) -> float:
        # It does not depend on the columns' units, so any cost that is huge in these will do.
        moments = self._rows(pair.rows).moments(pair.weight)
        unit = np.where(moments.spread > 0, moments.spread, 1.0)
        space = LinearSpace(self._X.standardised(moments.mean, unit))
        hardest = space.solve(pair, 1e12 / pair.weight.mean(), Effort(1e-10), None)
        return hardest.total_slack


class KernelSpace(Space):
    def __init__(self, gram: Gram) -> None:
        self._gram, self.is_thread_safe = gram, gram.is_thread_safe

    def share(self, entries: float, workers: int) -> None:
        self._gram.share(entries)
        self._gram.cache_bytes //= workers

    def solve(self, pair: Pair, cost: float, effort: Effort, start: PairFit | None) -> PairFit:
        found = solve_kernel_svm(
            self._gram,
            pair.rows,
            pair.sign,
            cost * pair.weight,
            tol=effort.tol,
            to_full_precision=effort.finishes_small and len(pair.rows) <= SMALL,
            max_steps=effort.max_steps,
            start=start and start.dual_coef,
            monitor=effort.monitor,
        )
        if found.status is Status.STALLED and math.isinf(found.gap):
            raise DataError(
                "The kernel is too ill-conditioned at this cost: rounding errors in the scores "
                "would rival the margin. Scale the columns (scale=True), or use a smaller C, "
                "gamma or degree."
            )
        with np.errstate(all="ignore"):
            squared_norm = found.coef @ (found.scores - found.intercept)
        return PairFit(
            *(pair, cost, found.coef, found.intercept, pair.sign * found.scores, found.noise),
            *(math.sqrt(max(0.0, squared_norm)), found.gap, found.status, found.steps),
        )

    def held_out_scores(self, fit: PairFit, kept: Ints, held_out: Ints, effort: Effort) -> Floats:
        start = replace(fit, dual_coef=_rebalanced(fit.dual_coef[kept]))
        refit = self.solve(fit.pair.subset(kept), fit.cost, effort, start)
        support = np.flatnonzero(refit.dual_coef)
        matrix = self._gram.rough() if refit.noise > 1e-8 else self._gram.exact()
        sums = matrix.times(
            fit.pair.rows[held_out], refit.pair.rows[support], refit.dual_coef[support]
        )
        return sums + refit.intercept

    def typical_cost(self, pair: Pair) -> float:
        some = pair.rows[:: max(1, len(pair.rows) // 64)]
        block = self._gram.exact().block(some, some)
        spread = float(block.diagonal().mean() - block.mean())
        return 1 / (spread * pair.weight.mean() if 0 < spread < math.inf else 1.0)


def _rebalanced(coef: Floats) -> Floats:
    """Make the coefficients sum to zero again, by dropping some from the heavier side."""
    side = np.sign(coef.sum())
    heavier = np.maximum(side * coef, 0.0)
    excess_before = side * coef.sum() - (np.cumsum(heavier) - heavier)
    return coef - side * np.clip(excess_before, 0.0, heavier)
