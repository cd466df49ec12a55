"""The two spaces in which a pair of classes is separated: the columns' own, or a kernel's."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators.hyperplane import norm
from separatrix.estimators.svm_sample import Pair
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.kernel_gram import Gram
from separatrix.linalg.kernel_matrix import KernelMatrix
from separatrix.linalg.matrix import Matrix
from separatrix.solvers.kernel_folds import held_out_in_one_block, rebalanced
from separatrix.solvers.kernel_svm import solve_kernel_svm
from separatrix.solvers.linear_svm import solve_linear_svm
from separatrix.solvers.status import SMALL, Monitor, Status, unmonitored


@dataclass
class PairFit:
    pair: Pair
    cost: float
    #: αy for each row of the pair.
    dual_coef: Floats
    intercept: float
    #: y·f(x) for each row, and roughly its rounding error.
    margins: Floats
    noise: float
    #: ‖β‖, in the space of the fit, or NaN where the kernel has proved to be indefinite.
    norm: float
    gap: float
    status: Status
    steps: int
    #: The linear solver's own result, which holds β.
    linear: Any = None
    #: Whether float32 was accurate enough throughout.
    is_rough: bool = False
    #: Each row's score in a fit without its fold, if those were found along the way.
    held_out_scores: Floats | None = None

    @property
    def slack(self) -> Floats:
        return slack_of(self.margins, self.noise)

    @property
    def total_slack(self) -> float:
        return float(self.pair.weight @ self.slack)


#: By positive and negative class.
Fits: TypeAlias = dict[tuple[int, int], PairFit]


def start_for(pair: Pair, earlier: PairFit | None) -> PairFit | None:
    """An earlier fit, if its multipliers line up with this pair's rows."""
    return earlier if earlier and np.array_equal(earlier.pair.sign, pair.sign) else None


def slack_of(margins: Floats, noise: Any) -> Floats:
    shortfall = 1 - margins
    return np.where(shortfall > 1e-11 + 10 * noise, shortfall, 0.0)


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
    def scores(self, fit: PairFit, rows: Ints) -> Floats:
        """f(x) for any rows of X."""

    @abstractmethod
    def held_out_scores(self, fit: PairFit, kept: Ints, held_out: Ints, effort: Effort) -> Floats:
        """Fit again on the `kept` positions of the pair, and score the others."""

    @abstractmethod
    def typical_cost(self, pair: Pair) -> float:
        """A cost at which margin and slack are of like importance."""

    def all_held_out_scores(self, fit: PairFit, folds: Ints, effort: Effort) -> Floats | None:
        """`held_out_scores` for every fold, where doing them together is quicker."""
        return None

    def least_slack(self, pair: Pair) -> float | None:
        """The least total slack of any boundary, where that can be found directly."""
        return None

    def overlaps_locally(self, pair: Pair) -> bool:
        """Whether a few rows prove, sooner than all of them would, that no hard margin exists."""
        return False

    def share(self, entries: float, workers: int, is_exact: bool) -> None:  # noqa: B027
        """Prepare for many problems, `workers` at a time, that need this many kernel values."""


class LinearSpace(Space):
    def __init__(self, X: Matrix, columns: Ints | slice = slice(None)) -> None:
        #: Which of the data's columns X has. Empty ones may have been left out.
        self.X, self.columns = X, columns

    def _rows(self, rows: Ints) -> Matrix:
        return self.X if np.array_equal(rows, np.arange(self.X.shape[0])) else self.X.take(rows)

    def solve(self, pair: Pair, cost: float, effort: Effort, start: PairFit | None) -> PairFit:
        X = self._rows(pair.rows)
        found = solve_linear_svm(
            X,
            pair.sign,
            cost * pair.weight,
            tol=effort.tol / 10,  # Here the gap is the primal error itself, and not far above it.
            max_steps=effort.max_steps,
            start=start.linear if start else None,
            monitor=effort.monitor,
        )
        return PairFit(
            pair,
            cost,
            dual_coef=found.alpha * pair.sign,
            intercept=found.intercept,
            margins=pair.sign * (X.times(found.coef) + found.intercept),
            noise=math.ulp(found.intercept),
            norm=norm(found.coef),
            gap=found.gap,
            status=found.status,
            steps=found.steps,
            linear=found,
        )

    def held_out_scores(self, fit: PairFit, kept: Ints, held_out: Ints, effort: Effort) -> Floats:
        refit = self.solve(fit.pair.subset(kept), fit.cost, effort, None)
        return self.scores(refit, fit.pair.rows[held_out])

    def scores(self, fit: PairFit, rows: Ints) -> Floats:
        return self.X.take(rows).times(fit.linear.coef) + fit.intercept

    def typical_cost(self, pair: Pair) -> float:
        spread = self._rows(pair.rows).moments(pair.weight).spread
        return 1 / (float(spread @ spread) * pair.lighter_class_weight or 1.0)

    def least_slack(self, pair: Pair) -> float:
        # It does not depend on the columns' units, so any cost that is huge in these will do.
        moments = self._rows(pair.rows).moments(pair.weight)
        unit = np.where(moments.spread > 0, moments.spread, 1.0)
        space = LinearSpace(self.X.standardised(moments.mean, unit))
        hardest = space.solve(pair, 1e12 / pair.weight.mean(), Effort(1e-10), None)
        return hardest.total_slack


class KernelSpace(Space):
    def __init__(self, gram: Gram) -> None:
        self.gram, self.is_thread_safe = gram, gram.is_thread_safe

    def share(self, entries: float, workers: int, is_exact: bool) -> None:
        self.gram.share(entries, is_exact)
        self.gram.cache_bytes //= workers

    def solve(self, pair: Pair, cost: float, effort: Effort, start: PairFit | None) -> PairFit:
        found = solve_kernel_svm(
            self.gram,
            pair.rows,
            pair.sign,
            cost * pair.weight,
            tol=effort.tol,
            to_full_precision=effort.finishes_small and len(pair.rows) <= SMALL,
            max_steps=effort.max_steps,
            start=start.dual_coef if start else None,
            monitor=effort.monitor,
        )
        if found.status is Status.STALLED and math.isinf(found.gap):
            raise DataError(
                "The kernel is too ill-conditioned at this cost: rounding errors in the scores "
                "would rival the margin. Scale the columns (scale=True), or use a smaller C, "
                "gamma or degree."
            )
        with np.errstate(all="ignore"):
            squared_norm = float(found.coef @ (found.scores - found.intercept))
        return PairFit(
            pair,
            cost,
            dual_coef=found.coef,
            intercept=found.intercept,
            margins=pair.sign * found.scores,
            noise=found.noise,
            norm=norm_from_square(squared_norm, float(pair.sign @ found.coef), found.noise),
            gap=found.gap,
            status=found.status,
            steps=found.steps,
            is_rough=found.is_rough,
        )

    def held_out_scores(self, fit: PairFit, kept: Ints, held_out: Ints, effort: Effort) -> Floats:
        start = replace(fit, dual_coef=rebalanced(fit.dual_coef[kept]))
        refit = self.solve(fit.pair.subset(kept), fit.cost, effort, start)
        return self.scores(refit, fit.pair.rows[held_out])

    def scores(self, fit: PairFit, rows: Ints) -> Floats:
        support = np.flatnonzero(fit.dual_coef)
        sums = self._matrix_of(fit).times(rows, fit.pair.rows[support], fit.dual_coef[support])
        return sums + fit.intercept

    def all_held_out_scores(self, fit: PairFit, folds: Ints, effort: Effort) -> Floats | None:
        pair, enough = fit.pair, 1e-11 + 10 * fit.noise if effort.finishes_small else effort.tol
        problem = pair.rows, pair.sign, fit.cost * pair.weight
        solution = fit.dual_coef, pair.sign * fit.margins
        return held_out_in_one_block(self._matrix_of(fit), *problem, *solution, folds, enough)

    def overlaps_locally(self, pair: Pair) -> bool:
        if len(pair.rows) <= 2 * SMALL:
            return False
        # Rows are hardest to separate where they crowd, so look where the classes are most alike.
        matrix, sides = self.gram.exact(), (pair.rows[pair.sign == side] for side in (-1, 1))
        some, others = (rows[:: math.ceil(len(rows) / 256)] for rows in sides)
        centre = some[matrix.block(some, others).sum(axis=1).argmax(keepdims=True)]
        part = pair.subset(np.argsort(-matrix.block(centre, pair.rows)[0])[:SMALL])
        if not part.lighter_class_weight:
            return False
        return self.solve(part, math.inf, Effort(1e-3), None).status is Status.UNBOUNDED

    def _matrix_of(self, fit: PairFit) -> KernelMatrix:
        return self.gram.rough() if fit.is_rough else self.gram.exact()

    def typical_cost(self, pair: Pair) -> float:
        some = pair.rows[:: max(1, len(pair.rows) // 64)]
        block = self.gram.exact().block(some, some)
        spread = float(block.diagonal().mean() - block.mean())
        return 1 / (spread * pair.weight.mean() if 0 < spread < math.inf else 1.0)


def norm_from_square(squared_norm: float, total_alpha: float, noise: float) -> float:
    """NaN if it is negative by more than rounding."""
    is_negative = squared_norm < -(1e-9 + 10 * noise) * total_alpha
    return math.nan if is_negative else math.sqrt(max(0.0, squared_norm))
