"""The single numbers by which candidates are compared, computed from held-out scores alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from separatrix.selection import metrics
from separatrix.selection.predictions import Predictions


@dataclass(frozen=True)
class Measure:
    title: str
    of: Callable[[Predictions], float]
    is_loss: bool
    needs_probabilities: bool = False
    #: Whether it is undefined, or misleading, on a fold of one class.
    needs_both_classes: bool = False
    #: Whether it is a share of the rows, and so is shown as a percentage.
    is_share: bool = False


def _balanced_error(predictions: Predictions) -> float:
    return 1 - float(np.nanmean(metrics.class_rates(predictions.confusion())[0]))


def _auc(predictions: Predictions) -> float:
    return metrics.overall_area(predictions).value


def _f1(predictions: Predictions) -> float:
    f1 = metrics.overall_rates(predictions.confusion())[3]
    return 0.0 if math.isnan(f1) else f1


MEASURES = {
    "error": Measure("error", Predictions.error, is_loss=True, is_share=True),
    "balanced_error": Measure(
        "balanced error", _balanced_error, is_loss=True, needs_both_classes=True, is_share=True
    ),
    "auc": Measure("AUC", _auc, is_loss=False, needs_both_classes=True),
    "f1": Measure("F1", _f1, is_loss=False, needs_both_classes=True),
    "log_loss": Measure("log-loss", Predictions.log_loss, is_loss=True, needs_probabilities=True),
    "brier": Measure("Brier score", Predictions.brier, is_loss=True, needs_probabilities=True),
}

#: scikit-learn's scorers that are ``shift + factor * measure``, as (measure, shift, factor).
SCORERS = {
    "accuracy": ("error", 1.0, -1.0),
    "balanced_accuracy": ("balanced_error", 1.0, -1.0),
    "roc_auc": ("auc", 0.0, 1.0),
    "neg_log_loss": ("log_loss", 0.0, -1.0),
    "neg_brier_score": ("brier", 0.0, -1.0),
}
