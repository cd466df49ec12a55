"""What a model said of some rows, beside what was true of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from separatrix.linalg.arrays import Floats, Ints

#: The log-loss of a row whose class was given no chance at all. scikit-learn stops here too.
_WORST_LOSS = -float(np.log(np.finfo(np.float64).eps))
_ARRAYS = ("observed", "predicted", "scores", "weight", "rows", "folds")


@dataclass(frozen=True)
class Predictions:
    """Arrays have one entry for each row. Classes are numbered from 0; of two, 1 is the event."""

    observed: Ints
    predicted: Ints
    #: Of shape (n,) for two classes, and otherwise (n, n_classes).
    scores: Floats
    #: Whether the sigmoid or the softmax of `scores` gives probabilities.
    are_log_odds: bool
    weight: Floats
    #: Which row of the data each entry is for, where that matters.
    rows: Ints | None = None
    #: In a cross-validation, the fold that held each row out.
    folds: Ints | None = None

    @property
    def n_classes(self) -> int:
        return 2 if self.scores.ndim == 1 else self.scores.shape[1]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        present = [name for name in _ARRAYS if getattr(parts[0], name) is not None]
        arrays: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in present}
        return replace(parts[0], **arrays)

    def values(self) -> Floats:
        """Probabilities where there are any, and otherwise scores. Thresholds apply to these."""
        if not self.are_log_odds:
            return self.scores
        return self._probability if self.scores.ndim == 1 else self._probability.T

    @cached_property
    def _probability(self) -> Floats:
        if self.scores.ndim == 1:
            return special.expit(self.scores)
        odds = self._against_likeliest[1]
        return odds / odds.sum(axis=0)

    @cached_property
    def _against_likeliest(self) -> tuple[Floats, Floats]:
        """Log-odds and odds, as (classes, rows), so that sums over the classes are long loops."""
        logs = np.array(self.scores.T, order="C")
        logs -= logs.max(axis=0)
        return logs, np.exp(logs)

    def evidence(self) -> Floats:
        """What ranks the rows for the event, or for each of many classes, as (classes, rows).

        It is log-odds against the rest, which still differ where probabilities round to 1.
        """
        if self.scores.ndim == 1 or not self.are_log_odds:
            return np.atleast_2d(self.scores.T)
        logs, odds = self._against_likeliest
        is_top = odds == 1
        lesser = odds * ~is_top
        rest = (lesser.sum(axis=0) - lesser) + (is_top.sum(axis=0) - is_top)
        return logs - np.log(np.maximum(rest, np.finfo(float).tiny))

    def confusion(self) -> Floats:
        """Weights, observed class by predicted class."""
        k = self.n_classes
        cells = np.bincount(self.observed * k + self.predicted, self.weight, k * k)
        return cells.astype(np.float64).reshape(k, k)

    def mean(self, values: np.ndarray) -> float:
        return float(self.weight @ values / self.weight.sum())

    def error(self) -> float:
        return self.mean(self.observed != self.predicted)

    def log_loss(self) -> float:
        if self.scores.ndim == 1:
            against = self.scores * (1 - 2 * self.observed)
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        else:
            logs, odds = self._against_likeliest
            losses = np.log(odds.sum(axis=0)) - logs[self.observed, np.arange(len(self.observed))]
        return self.mean(np.minimum(losses, _WORST_LOSS))

    def brier(self) -> float:
        """The mean squared error of the event's probability, or summed over many classes."""
        if self.scores.ndim == 1:
            return self.mean((self._probability - self.observed) ** 2)
        misses = self._probability - (np.arange(self.n_classes)[:, None] == self.observed)
        return self.mean(np.einsum("ki,ki->i", misses, misses))

    def counts(self) -> Floats:
        """How many independent rows each row is worth, for standard errors.

        Whole weights are counts. Others are shares, and get Kish's effective sample size.
        """
        if np.array_equal(self.weight, np.round(self.weight)):
            return self.weight
        shares = self.weight / self.weight.sum()
        return shares / (shares @ shares)
