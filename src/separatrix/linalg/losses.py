"""Smooth losses of a row's scores, with the labels, weights and offsets that they need.

Scores are laid out as (k, rows): k is 1 for two classes, and otherwise the number of classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from separatrix.linalg import loss_loops
from separatrix.linalg.arrays import Bools, Floats, Ints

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

    def coupling(self, curvature: Floats, a: int, b: int) -> Floats:
        """With several scores, each row's Hessian is Σ coupling·(e_a − e_b)(e_a − e_b)ᵀ."""
        return self.weight * curvature[a] * curvature[b]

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

    def differentiate(
        self, rows: slice, scores: Floats, curvature: Floats, caution: float
    ) -> float:
        loop = loss_loops.binomial if self.k == 1 else loss_loops.multinomial
        scratch = np.empty((self.k + loss_loops.SPARE_LINES, scores.shape[1] + loss_loops.LANES))
        return loop(scores, self.target, self.weight, rows.start, caution, curvature, scratch)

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

    def own_curvature(self, curvature: Floats, k: int) -> Floats:
        return self.weight * curvature[k] * np.maximum(1 - curvature[k], 1e-16)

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
