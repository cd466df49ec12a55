"""Features with their loss: the few sums over rows from which Newton-type solvers work.

Coefficients have shape (k, 1 + p), with the intercept first. What comes back is the size of the
coefficients or of their Hessian; anything the size of the rows stays here.
"""

import copy
import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Generic, TypeVar

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.jit import compiled
from separatrix.linalg.losses import Binomial, Loss
from separatrix.linalg.matrix import Matrix

AnyLoss = TypeVar("AnyLoss", bound=Loss, covariant=True)

_CALL_COST = 40_000  # Nanoseconds of Python around a pass or a Gram matrix.
_COEFFICIENT_COST = 40  # What a solver spends on each coefficient between two passes.
_GLIMPSE = 1000
_BATCH = 512
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Expansion:
    """The loss and its derivatives at some coefficients."""

    coef: Floats
    loss: float
    gradient: Floats
    #: What `Rows` needs to form the Hessian at this point. Solvers only hand it back.
    curvature: Floats


class Rows(Generic[AnyLoss]):
    #: False where `hessian` only resembles the Hessian of what `expand` returns.
    true_curvature = True
    #: How many coefficients may join a lasso's working set at once.
    most_joining = sys.maxsize
    #: The number of the first row of each of the `parts`.
    first: Any = 0
    #: The share of the loss by which rounding may move it.
    rounding = 1e-10
    #: For `coarse` rows, the true ones.
    fine: "Rows[AnyLoss] | None" = None

    def __init__(self, matrix: Matrix, loss: AnyLoss) -> None:
        self.matrix, self.loss = matrix, loss
        #: What `expand` reads.
        self._read = matrix
        self.count = matrix.shape[0]
        #: The shape of the coefficients.
        self.shape = loss.k, 1 + matrix.shape[1]
        #: Roughly how long a step with one `expand` takes on one core, in nanoseconds.
        self.pass_cost = (
            _CALL_COST + matrix.sweep_cost(loss.k) + _COEFFICIENT_COST * math.prod(self.shape)
        )

    @property
    def flattens(self) -> bool:
        """Whether the curvature falls as the scores grow, so that Newton's steps fall short."""
        return isinstance(self.loss, Binomial) and self.true_curvature

    @property
    def parts(self) -> Any:
        """What to give `spread.each` or `spread.total`, to have a function see rows in memory."""
        return self

    def expand(self, coef: Floats, caution: float = 0.0) -> Expansion:
        """Scores, loss, gradient and curvature, in one pass. `caution` is the loss's."""
        curvature = np.empty((self.loss.k, self.count))
        loss, gradient = self._read.expand(coef, self.loss, caution, curvature)
        if self.fine is not None and len(coef) > 1:
            # It should sum to zero over the classes. Steps that followed rounding there would stay.
            gradient -= gradient.mean(axis=0)
        return Expansion(coef, loss, gradient, curvature)

    def expand_with_hessian(self, coef: Floats) -> tuple[Expansion, Floats]:
        at = self.expand(coef)
        return at, self.hessian(at)

    def scores(self, coef: Floats) -> Floats:
        """coef·[1 X]ᵀ, with no offset."""
        return self.matrix.times(coef[:, 1:].T).T + coef[:, :1]

    def take(self, rows: Ints) -> "Rows[AnyLoss]":
        return Rows(self.matrix.take(rows), self.loss.take(rows))

    def sample(self, count: int) -> "Rows[AnyLoss]":
        """About `count` rows, from equal stretches, weighted to stand for their stretches."""
        run = self.matrix.neighbours if count > _GLIMPSE else 1
        stretch, runs = self.count / count, count // run
        places = (np.arange(runs) + np.random.default_rng(0).random(runs)) * stretch
        rows = (run * places.astype(np.intp)[:, None] + np.arange(run)).ravel()
        some = self.take(np.minimum(rows, self.count - 1))
        return Rows(some.matrix, replace(some.loss, weight=some.loss.weight * stretch))

    def coarse(self) -> "Rows[AnyLoss] | None":
        """Rows whose `expand` is quicker and good to about five digits, where that is worth it."""
        if (rounded := self.matrix.coarse()) is None:
            return None
        rows = copy.copy(self)
        saving = self.matrix.sweep_cost(self.loss.k) - rounded.sweep_cost(self.loss.k)
        rows.fine, rows.rounding = self, 1e-7
        rows._read, rows.pass_cost = rounded, self.pass_cost - saving
        return rows

    def hessian(self, at: Expansion, sample: float = math.inf, *, rough: bool = False) -> Floats:
        """The Hessian, class by class, from about `sample` rows that are chosen by influence."""
        k, width = self.shape
        if k == 1:
            return self._gram(self.loss.own_curvature(at.curvature, 0), sample, rough)
        hessian, pairs = np.zeros((k, width, k, width)), list(combinations(range(k), 2))
        samples = np.full((k, k), math.inf)
        if sample < math.inf:
            # Pairs of classes that are never confused get few rows, and the others many.
            overlap = (at.curvature * self.loss.weight) @ at.curvature.T
            shares = (overlap + 1e-300) / (np.triu(overlap, 1).sum() + 1e-300)
            samples = sample * k * (shares + 1 / k**2)

        def couple(pair: tuple[int, int]) -> None:
            a, b = pair
            gram = self._gram(self.loss.coupling(at.curvature, a, b), samples[a, b], rough)
            hessian[a, :, b] = hessian[b, :, a] = -gram

        couple(pairs.pop())  # Alone, so that what is cached is worked out once.
        is_long = self.hessian_cost(sample, coupled=True) > 2 * _CALL_COST * len(pairs)
        list((pool.run if is_long else map)(couple, pairs))
        # Adding the same to every class's score changes nothing, so each row of blocks sums to 0.
        own = np.arange(k)
        hessian[own, :, own] = -hessian.sum(axis=2)
        return hessian.reshape(k * width, k * width)

    def class_hessian(self, at: Expansion, k: int, sample: float, *, rough: bool) -> Floats:
        """The Hessian's diagonal block for one class."""
        return self._gram(self.loss.own_curvature(at.curvature, k), sample, rough)

    def hessian_cost(self, sample: float, *, coupled: bool) -> float:
        """Roughly how long `hessian` takes, or else every `class_hessian`, in nanoseconds."""
        k = self.loss.k
        grams = max(1, k * (k - 1) // 2) if coupled else k
        rows = min(sample * k, grams * self.count)
        return grams * (_CALL_COST + 2.5 * self.count) + self.matrix.gram_cost * rows / self.count

    def curvature_along(self, at: Expansion, direction: Floats) -> float:
        """dᵀHd as a sum of squares, which stays accurate where H is nearly singular."""
        scores = self.scores(direction)
        if self.loss.k == 1:
            return float(at.curvature[0] @ scores[0] ** 2)
        return sum(
            float(self.loss.coupling(at.curvature, a, b) @ (scores[a] - scores[b]) ** 2)
            for a, b in combinations(range(self.loss.k), 2)
        )

    def hessian_among(self, at: Expansion, chosen: Bools, sample: float, *, rough: bool) -> Floats:
        """The `hessian` of the chosen coefficients alone."""
        columns, some = np.flatnonzero(chosen[:, 1:].any(axis=0)), self
        if self._is_worth_narrowing(len(columns)):
            some, at = self._narrowed(columns, at)
            chosen = chosen[:, np.append(0, 1 + columns)]
        hessian, index = some.hessian(at, sample, rough=rough), np.flatnonzero(chosen)
        return hessian if chosen.all() else hessian.take(index, axis=0).take(index, axis=1)

    def _is_worth_narrowing(self, n_columns: int) -> bool:
        return n_columns < self.matrix.shape[1] * 0.6 and self.shape[0] * self.shape[1] > 64

    def _narrowed(self, columns: Ints, at: Expansion) -> tuple["Rows[AnyLoss]", Expansion]:
        return Rows(self.matrix.take_columns(columns), self.loss), at

    def _gram(self, weight: Floats, sample: float, rough: bool) -> Floats:
        pool.checkpoint()
        if sample >= self.count:
            return self.matrix.bordered_gram(weight, rough=rough)
        rows, kept = np.empty(self.count, np.intp), np.empty(self.count)
        count = _thin(weight, self._reach, sample, self.matrix.neighbours, rows, kept)
        return self.matrix.gram_of(rows[:count], kept[:count], rough=rough)

    @cached_property
    def _reach(self) -> Floats:
        """A stand-in for leverage. On standardised columns, rows of a rare category are long."""
        if self.fine is not None:
            return self.fine._reach
        if self.count > 16 * _GLIMPSE:
            # If a few rows already show every column's whole spread, nothing rare is worth a pass.
            some = self.matrix.take(np.arange(0, self.count, self.count // _GLIMPSE))
            spread = some.moments(np.ones(some.shape[0])).spread
            if (np.abs(spread - 1) < 0.15).all():
                return np.ones(self.count)
        return 1 + self.matrix.squared_lengths()


@compiled
def _thin(weight: Floats, reach: Floats, sample: float, run: int, rows: Ints, kept: Floats) -> int:
    """Keep rows with a chance in proportion to weight·reach, and weight them up to match.

    Unusually long rows get a chance whatever their weight, as they alone may inform some column.
    Each `run` of neighbours, a power of 2, shares a draw and so tends to be kept together.
    Return how many are kept. Their numbers go in `rows`, and their new weights in `kept`.
    """
    total = length = 0.0
    for i in range(len(weight)):
        total += weight[i] * reach[i]
        length += reach[i] if weight[i] > 0 else 0.0
    rate = sample / total if total > 1e-290 else 0.0
    usual, long_rate = 2 * length / len(weight), 0.5 * sample / (length + 1)
    count, chances = np.uint64(0), np.empty(_BATCH)
    for start in range(0, len(weight), _BATCH):
        size = min(_BATCH, len(weight) - start)
        for i in range(size):
            row = np.uint64(start + i)
            chance = max(rate * weight[row] * reach[row], long_rate * (reach[row] - usual))
            # Multiples of the golden ratio are spread more evenly than random numbers are.
            draw = (((start + i) & -run) + 1) * _GOLDEN_RATIO / run
            chances[i] = chance if (draw - np.floor(draw) < chance) & (weight[row] > 0) else 0.0
        for i in range(size):  # Every row is written and few are kept, so no branch is guessed.
            rows[count], kept[count] = start + i, chances[i]
            count += np.uint64(chances[i] > 0)
    for i in range(count):
        kept[i] = weight[rows[i]] / min(kept[i], 1.0)
    return int(count)
