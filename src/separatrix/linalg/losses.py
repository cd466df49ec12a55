"""Smooth losses of a row's scores, with the labels, weights and offsets that they need.

Scores are laid out as (k, rows): k is 1 for two classes, and otherwise the number of classes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from separatrix.linalg import simd
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.jit import compiled

_LOG2_E = 1 / math.log(2)
_LANES = simd.VECTOR_BYTES // 8
# Probabilities under 2 to this power count as zero, because subnormal products are slow.
_LEAST_EXPONENT = -400.0
_ODD_RECIPROCALS = tuple(1 / odd for odd in range(31, 0, -2))
#: A lead in score that no finite coefficient overturns.
_CERTAIN = 1e100


@dataclass(frozen=True)
class Loss(ABC):
    """Σ weightᵢ·ℓ(targetᵢ, scoresᵢ + offsetᵢ). The defaults suit any loss of a single score."""

    target: Any
    weight: Floats
    #: Of shape (k, rows).
    offset: Floats | None = None
    k: int = 1

    @abstractmethod
    def differentiate(
        self, rows: slice, scores: Floats, curvature: Floats, caution: float
    ) -> float:
        """Return these rows' loss, turn `scores` into its slopes, and fill in their `curvature`.

        The offset is already in `scores`. `curvature` has a column for every row of the table.

        A badly fitted row has a full slope and almost no curvature, which throws a Newton step far
        past the optimum. A likelihood therefore takes its curvature at probabilities moved the
        share `caution` of the way to the observed labels. On average that changes very little.
        """

    def own_curvature(self, curvature: Floats, k: int) -> Floats:
        """Each row's second derivative in score k."""
        return curvature[k]

    def couplings(self, curvature: Floats) -> Iterator[tuple[int, int | None, Floats]]:
        """Terms (a, b, h) of each row's Hessian, Σ h·(e_a − e_b)(e_a − e_b)ᵀ, with e_None = 0."""
        yield 0, None, curvature[0]

    @cached_property
    def total_weight(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        return float(self.weight.min()), float(self.weight.max())

    @property
    def offset_totals(self) -> Floats | None:
        """The weighted sum of each score's offsets."""
        return None if self.offset is None else self.offset @ self.weight

    def changed(self, change: Callable[..., "Loss"], *arguments: Any) -> Any:
        """``change(self, *arguments)``. A loss that is in blocks applies it to each."""
        return change(self, *arguments)

    def take(self, rows: Ints) -> Self:
        offset = None if self.offset is None else self.offset[:, rows]
        return replace(self, target=self.target[rows], weight=self.weight[rows], offset=offset)


class Likelihood(Loss):
    """A negative log-likelihood. Each row's own class is in a *contest* with every other class."""

    @abstractmethod
    def class_totals(self) -> Floats: ...

    @abstractmethod
    def contests(self) -> Bools:
        """Which entries of the scores stand for a contest that the row could win for certain."""

    @abstractmethod
    def leads(self, scores: Floats) -> Floats:
        """By how much the row's own class leads in each contest."""

    @abstractmethod
    def conceding(self, won: Bools) -> Self:
        """The limit of this loss as the leads in these contests grow without end."""

    @abstractmethod
    def firth_terms(
        self, rows: slice, scores: Floats, variance: Floats, caution: float
    ) -> tuple[Floats, Floats]:
        """The slopes of Firth's penalty, and a curvature that allows for it.

        `variance` is each row's (k, k) covariance of scores. The penalty acts much as if each row's
        leverage were shared among the classes as extra observations.
        """


class Binomial(Likelihood):
    """The target is the share of the row's weight that belongs to the event."""

    def differentiate(
        self, rows: slice, scores: Floats, curvature: Floats, caution: float
    ) -> float:
        scratch = np.empty((2, scores.shape[1] + _LANES))
        return _binomial(scores, self.target, self.weight, rows.start, caution, curvature, scratch)

    def class_totals(self) -> Floats:
        return np.array([np.dot(self.weight, 1 - self.target), np.dot(self.weight, self.target)])

    def contests(self) -> Bools:
        return (((self.target == 0) | (self.target == 1)) & (self.weight > 0))[None]

    def leads(self, scores: Floats) -> Floats:
        return scores * (2 * self.target - 1)

    def conceding(self, won: Bools) -> Self:
        return replace(self, weight=self.weight * ~won[0])

    def firth_terms(
        self, rows: slice, scores: Floats, variance: Floats, caution: float
    ) -> tuple[Floats, Floats]:
        odds, lean = np.exp(-np.abs(scores)), np.tanh(scores / 2) / 2
        spread = odds / (1 + odds) ** 2
        leverage = self.weight[rows] * spread * variance[0]
        curvature = (self.weight[rows] + leverage) * spread + caution * leverage * lean**2
        return leverage * lean, curvature


class Multinomial(Likelihood):
    """The target is the class's number. The curvature is kept as the class probabilities."""

    def differentiate(
        self, rows: slice, scores: Floats, curvature: Floats, caution: float
    ) -> float:
        scratch, per_row = np.empty(scores.size + _LANES), np.empty((3, scores.shape[1]))
        return _multinomial(
            scores, self.target, self.weight, rows.start, caution, curvature, scratch, per_row
        )

    def own_curvature(self, curvature: Floats, k: int) -> Floats:
        return self.weight * curvature[k] * np.maximum(1 - curvature[k], 1e-16)

    def couplings(self, curvature: Floats) -> Iterator[tuple[int, int | None, Floats]]:
        for a, b in combinations(range(self.k), 2):
            yield a, b, self.weight * curvature[a] * curvature[b]

    def class_totals(self) -> Floats:
        return np.bincount(self.target, self.weight, self.k).astype(np.float64)

    def contests(self) -> Bools:
        return (np.arange(self.k)[:, None] != self.target) & (self.weight > 0)

    def leads(self, scores: Floats) -> Floats:
        return scores[self.target, np.arange(len(self.target))] - scores

    def conceding(self, won: Bools) -> Self:
        offset = np.where(won, -_CERTAIN, 0.0 if self.offset is None else self.offset)
        return replace(self, offset=offset)

    def firth_terms(
        self, rows: slice, scores: Floats, variance: Floats, caution: float
    ) -> tuple[Floats, Floats]:
        p = np.exp(scores - scores.max(axis=0))
        p /= p.sum(axis=0)
        # Taken about the likeliest class, so that nothing cancels when its p is near 1.
        top, each = p.argmax(axis=0), np.arange(p.shape[1])
        variance = variance - variance[top, :, each].T
        variance = variance - variance[:, top, each][:, None]
        own, shared = np.einsum("kki->ki", variance), np.einsum("kli,li->ki", variance, p)
        change = own - 2 * shared
        slopes = self.weight[rows] * p * ((p * change).sum(axis=0) - change) / 2
        extra = caution * np.minimum((p * (own - shared)).sum(axis=0), 1)
        return slopes, p + extra * (1 / self.k - p)


@compiled
def _binomial(
    scores: Floats,
    target: Floats,
    weight: Floats,
    start: int,
    caution: float,
    curvature: Floats,
    scratch: Floats,
) -> float:
    count, stride = scores.shape[1], scratch.shape[1]
    for i in range(count):
        scratch[0, i] = -abs(scores[0, i]) * _LOG2_E
    for i in range(count, stride):
        scratch[0, i] = 0.0
    for i in range(0, count, _LANES):
        exponent = simd.load(scratch, i)
        odds = simd.where_less(exponent, _LEAST_EXPONENT, 0.0, simd.exp2(exponent))
        # log(1 + odds) = 2·atanh(ratio), whose series is short because ratio ≤ 1/3.
        ratio = odds / (odds + 2.0)
        square, series = ratio * ratio, simd.filled(scratch, 0.0)
        for coefficient in _ODD_RECIPROCALS:
            series = simd.fma(series, square, coefficient)
        simd.store(scratch, i, odds)
        simd.store(scratch, stride + i, (ratio + ratio) * series)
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


@compiled
def _multinomial(
    scores: Floats,
    target: Ints,
    weight: Floats,
    start: int,
    caution: float,
    probability: Floats,
    scratch: Floats,
    per_row: Floats,
) -> float:
    classes, count = scores.shape
    top, own, rest = per_row[0], per_row[1], per_row[2]
    for i in range(count):
        top[i], rest[i] = scores[0, i], 0.0
    for k in range(1, classes):
        for i in range(count):
            top[i] = max(top[i], scores[k, i])
    for k in range(classes):
        for i in range(count):
            scratch[np.uint64(k * count + i)] = (scores[k, i] - top[i]) * _LOG2_E
    for at in range(classes * count, len(scratch)):
        scratch[at] = 0.0
    for at in range(0, classes * count, _LANES):
        exponent = simd.load(scratch, at)
        odds = simd.where_less(exponent, _LEAST_EXPONENT / 2, 0.0, simd.exp2(exponent))
        simd.store(scratch, at, odds)
    # The other classes are summed apart, so that 1 − p keeps its digits when p is near 1.
    for i in range(count):
        at = target[start + i] * count + i
        own[i], scratch[at] = scratch[at], 0.0
    for k in range(classes):
        for i in range(count):
            rest[i] += scratch[np.uint64(k * count + i)]
    total = 0.0
    for i in range(count):
        behind = top[i] - scores[target[start + i], i]
        logarithm = math.log(own[i] + rest[i]) if rest[i] > 1e-3 else math.log1p(rest[i])
        total += weight[start + i] * (behind + logarithm)
        top[i] = 1 / (own[i] + rest[i])
    for k in range(classes):
        for i in range(count):
            row = np.uint64(start + i)
            share = scratch[np.uint64(k * count + i)] * top[i]
            probability[k, row], scores[k, i] = (1 - caution) * share, weight[row] * share
    for i in range(count):
        k = target[start + i]
        probability[k, start + i] = (own[i] + caution * rest[i]) * top[i]
        scores[k, i] = -weight[start + i] * rest[i] * top[i]
    return total
