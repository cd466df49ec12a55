"""What a model said of some rows, beside what was true of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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

    def take(self, chosen: np.ndarray) -> Self:
        present = [name for name in _ARRAYS if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[chosen] for name in present})

    def values(self) -> Floats:
        """Probabilities where there are any, and otherwise scores. Thresholds apply to these."""
        if not self.are_log_odds:
            return self.scores
        is_binary = self.scores.ndim == 1
        return special.expit(self.scores) if is_binary else special.softmax(self.scores, axis=1)

    def evidence(self) -> Floats:
        """A column for each class that ranks the rows, even where probabilities round to 1."""
        if self.scores.ndim == 1:
            return self.scores[:, None] * (-1.0, 1.0)
        return special.log_softmax(self.scores, axis=1) if self.are_log_odds else self.scores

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
            losses = np.logaddexp(0, np.where(self.observed == 1, -self.scores, self.scores))
        else:
            losses = -self.evidence()[np.arange(len(self.observed)), self.observed]
        return self.mean(np.minimum(losses, _WORST_LOSS))

    def brier(self) -> float:
        """The mean squared error of the event's probability, or summed over many classes."""
        misses = self.values()
        if misses.ndim == 1:
            return self.mean((misses - self.observed) ** 2)
        misses[np.arange(len(misses)), self.observed] -= 1
        return self.mean((misses**2).sum(axis=1))

    def counts(self) -> Floats:
        """How many independent rows each row is worth, for standard errors.

        Whole weights are counts. Others are shares, and get Kish's effective sample size.
        """
        if np.array_equal(self.weight, np.round(self.weight)):
            return self.weight
        shares = self.weight / self.weight.sum()
        return shares / (shares @ shares)
