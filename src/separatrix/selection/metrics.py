"""How good some predictions are, and how sure that judgement is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.estimators.probability import critical_value
from separatrix.formatting.plain import jsonable
from separatrix.linalg.arrays import Floats
from separatrix.selection import ranking
from separatrix.selection.predictions import Predictions

_BINS, _LEAST_ROWS_PER_BIN = 10, 10
_MOST_CLASSES_WITH_CURVES = 50


@dataclass(frozen=True)
class Calibration:
    """Rows in bins by predicted probability. Arrays have one entry for each bin.

    With many classes, this is the probability of the predicted class, and how often it is right.
    """

    predicted: Floats
    observed: Floats
    #: Wilson's interval for `observed`.
    low: Floats
    high: Floats
    weight: Floats
    #: The mean distance between `predicted` and `observed`: the expected calibration error.
    error: float


@dataclass(frozen=True)
class ClassMetrics:
    """One class against the rest. What is undefined, such as 0/0, is NaN."""

    label: Any
    weight: float
    sensitivity: float
    specificity: float
    precision: float
    f1: float
    auc: float
    auc_low: float
    auc_high: float


@dataclass(frozen=True)
class Metrics:
    """With two classes the figures are the event's. With many, they are means over the classes."""

    classes: tuple[Any, ...]
    #: The total weight, which without weights is the number of rows.
    n: float
    #: Observed class by predicted class.
    confusion: Floats
    #: The confidence of every interval.
    level: float
    error: float
    error_low: float
    error_high: float
    #: The error of always predicting the commonest class of these rows.
    baseline_error: float
    sensitivity: float
    specificity: float
    precision: float
    f1: float
    auc: float
    auc_low: float
    auc_high: float
    #: These three are None for a model without probabilities.
    log_loss: float | None
    brier: float | None
    calibration: Calibration | None
    by_class: tuple[ClassMetrics, ...]
    #: By label: the event's, or each class's against the rest.
    curves: dict[Any, ranking.Curve]

    def to_dict(self, curves: bool = False) -> dict[str, Any]:
        """Valid JSON, with the points of the ROC and precision-recall `curves` if asked."""
        return jsonable({k: v for k, v in vars(self).items() if curves or k != "curves"})


def measure(predictions: Predictions, classes: Sequence[Any], level: float = 0.95) -> Metrics:
    """Judge the predictions. `classes` are the labels of classes 0, 1, ..."""
    z, counts, table = critical_value(level), predictions.counts(), predictions.confusion()
    rates = class_rates(table)
    areas = class_areas(predictions)
    by_class = tuple(
        ClassMetrics(
            label,
            float(table[k].sum()),
            *rates[:, k].tolist(),
            *_with_interval(*areas[k], counts, z),
        )
        for k, label in enumerate(classes)
    )
    judged = [1] if len(classes) == 2 else np.flatnonzero(table.any(axis=1)).tolist()
    # Among many, a class that is never predicted counts as a precision of 0.
    overall = rates[:, 1] if len(classes) == 2 else np.nan_to_num(rates[:, judged]).mean(axis=1)
    error, values = predictions.error(), predictions.values()
    low, high = wilson(error, counts.sum(), z)
    has_probabilities = predictions.are_log_odds
    sensitivity, specificity, precision, f1 = overall.tolist()
    auc, auc_low, auc_high = _with_interval(*mean_area(areas), counts, z)
    return Metrics(
        tuple(classes),
        float(table.sum()),
        table,
        level,
        *(error, float(low), float(high)),
        float(1 - table.sum(axis=1).max() / table.sum()),
        *(sensitivity, specificity, precision, f1),
        *(auc, auc_low, auc_high),
        predictions.log_loss() if has_probabilities else None,
        predictions.brier() if has_probabilities else None,
        _calibration(predictions, values, counts, z) if has_probabilities else None,
        by_class,
        {
            classes[k]: ranking.curve(
                values if values.ndim == 1 else values[:, k],
                predictions.observed == k,
                predictions.weight,
            )
            for k in judged[:_MOST_CLASSES_WITH_CURVES]
        },
    )


def class_rates(confusion: Floats) -> Floats:
    """Rows of sensitivity, specificity, precision and F1, with a column for each class."""
    hits, observed, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        specificity = 1 - (predicted - hits) / (observed.sum() - observed)
        return np.array(
            [hits / observed, specificity, hits / predicted, 2 * hits / (observed + predicted)]
        )


def class_areas(predictions: Predictions) -> list[tuple[float, Floats]]:
    """Each class's AUC against the rest, with each row's influence on it."""
    evidence, counts = predictions.evidence(), predictions.counts()

    def against_the_rest(k: int) -> tuple[float, Floats]:
        is_event = predictions.observed == k
        placed = ranking.placements(evidence[:, k], is_event, counts, predictions.folds)
        return ranking.area(placed, is_event, counts)

    if predictions.n_classes == 2:
        return [against_the_rest(1)] * 2
    return [against_the_rest(k) for k in range(predictions.n_classes)]


def mean_area(areas: Sequence[tuple[float, Floats]]) -> tuple[float, Floats]:
    """The mean over the classes that have an AUC."""
    known = [pair for pair in areas if not math.isnan(pair[0])] or areas[:1]
    aucs, influences = zip(*known, strict=True)
    return math.fsum(aucs) / len(known), np.mean(influences, axis=0)


def wilson(share: Any, count: Any, z: float) -> tuple[Any, Any]:
    """An interval for a proportion that holds up near 0 and 1."""
    centre = (share * count + z * z / 2) / (count + z * z)
    reach = z * np.sqrt(np.abs(share * (1 - share)) * count + z * z / 4) / (count + z * z)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)


def _with_interval(auc: float, influence: Floats, counts: Floats, z: float) -> list[float]:
    reach = z * ranking.standard_error(influence, counts)
    return np.clip([auc, auc - reach, auc + reach], 0, 1).tolist()


def _calibration(predictions: Predictions, values: Floats, counts: Floats, z: float) -> Calibration:
    happened: Any = predictions.observed
    if values.ndim == 2:
        values, happened = values.max(axis=1), values.argmax(axis=1) == happened
    n_bins = int(np.clip(counts.sum() // _LEAST_ROWS_PER_BIN, 1, _BINS))
    cuts = np.quantile(values, np.arange(1, n_bins) / n_bins, weights=counts, method="inverted_cdf")
    bins = np.unique(np.searchsorted(cuts, values), return_inverse=True)[1]
    size = np.bincount(bins, counts)
    predicted, observed = (np.bincount(bins, counts * part) / size for part in (values, happened))
    error = float(size @ np.abs(predicted - observed) / size.sum())
    weight = np.bincount(bins, predictions.weight).astype(np.float64)
    return Calibration(predicted, observed, *wilson(observed, size, z), weight, error)
