"""Cross-validated scores of several models on the same rows, and the differences between them.

Differences are paired, row by row. Their standard error is the larger of that across rows and that
across folds, since only the second sees how much the fits themselves vary.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from separatrix.estimators.probability import critical_value
from separatrix.linalg.arrays import Floats
from separatrix.selection import metrics, ranking
from separatrix.selection.predictions import Predictions

CRITERIA = ("error", "balanced_error", "auc")


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    standard_error: float


class Criteria:
    """Each criterion as a value and each row's influence on it, so that differences pair up."""

    def __init__(self, held_out: Predictions) -> None:
        self._counts, self._folds = held_out.counts(), held_out.folds
        is_wrong, observed = held_out.observed != held_out.predicted, held_out.observed
        sizes = np.bincount(observed, self._counts)
        rates = np.bincount(observed, self._counts * is_wrong) / np.where(sizes > 0, sizes, 1)
        n_classes, error = np.count_nonzero(sizes), held_out.error()
        self._parts: dict[str, tuple[float, Floats]] = {
            "error": (error, (is_wrong - error) / self._counts.sum()),
            "balanced_error": (
                float(rates.sum() / n_classes),
                (is_wrong - rates[observed]) / (sizes[observed] * n_classes),
            ),
            "auc": metrics.overall_area(held_out)[:2],
        }

    def value(self, criterion: str) -> float:
        return self._parts[criterion][0]

    def estimate(self, criterion: str, level: float, less: "Criteria | None" = None) -> Estimate:
        value, influence = self._parts[criterion]
        if less is not None:
            value, influence = value - less.value(criterion), influence - less._parts[criterion][1]
        assert self._folds is not None
        by_fold = np.bincount(self._folds, self._counts * influence)
        across_folds = math.sqrt(by_fold @ by_fold * len(by_fold) / max(len(by_fold) - 1, 1))
        spread = max(ranking.standard_error(influence, self._counts), across_folds)
        if less is not None:  # As in McNemar's test, so that a handful of rows proves little.
            spread = math.hypot(spread, value / math.sqrt(self._counts.sum()))
        reach = critical_value(level) * spread
        return Estimate(value, value - reach, value + reach, spread)

    def with_intervals_of(self, found: metrics.Metrics) -> dict[str, Estimate]:
        """Every criterion, with the interval that `evaluate` gives where it has one."""
        error, balanced, auc = (self.estimate(key, found.level) for key in CRITERIA)
        return {
            "error": replace(error, low=found.error_low, high=found.error_high),
            "balanced_error": replace(
                balanced, low=max(balanced.low, 0), high=min(balanced.high, 1)
            ),
            "auc": replace(auc, low=found.auc_low, high=found.auc_high),
        }
