"""How good some predictions are, and how sure that judgement is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from separatrix.estimators.probability import critical_value
from separatrix.formatting.plain import jsonable
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats
from separatrix.selection.predictions import Predictions
from separatrix.selection.ranking import Area, Curve, Ranking, standard_error

_BINS, _LEAST_ROWS_PER_BIN = 10, 10
_MOST_CLASSES_WITH_CURVES = 50
_FEWEST_ROWS_FOR_THREADS = 10_000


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
    #: Whether it ranks rows across folds, as too few folds have both classes. That understates it.
    is_auc_pooled: bool
    #: These three are None for a model without probabilities.
    log_loss: float | None
    brier: float | None
    calibration: Calibration | None
    by_class: tuple[ClassMetrics, ...]
    #: By label: the event's, or each class's against the rest.
    curves: dict[Any, Curve]

    def to_dict(self, curves: bool = False) -> dict[str, Any]:
        """Valid JSON, with the points of the ROC and precision-recall `curves` if asked."""
        return jsonable({k: v for k, v in vars(self).items() if curves or k != "curves"})


def measure(predictions: Predictions, classes: Sequence[Any], level: float = 0.95) -> Metrics:
    """Judge the predictions. `classes` are the labels of classes 0, 1, ..."""
    z, counts, table = critical_value(level), predictions.counts(), predictions.confusion()
    judged, has_probabilities = _judged_classes(table), predictions.are_log_odds
    drawn = judged[:_MOST_CLASSES_WITH_CURVES]

    def judge(k: int, ranked: Ranking) -> tuple[Area, Curve | None]:
        curve = ranked.curve(from_log_odds=has_probabilities) if k in drawn else None
        return ranked.area(predictions.folds), curve

    def calibrate(ranked: Ranking) -> Calibration | None:
        return _calibration(ranked, z, table.sum() / counts.sum()) if has_probabilities else None

    if len(classes) == 2:
        ranked = Ranking.of(predictions.scores, predictions.observed == 1, counts)
        found, calibration = [judge(1, ranked)] * 2, calibrate(ranked)
    else:
        found, calibration = _each_ranking(predictions, judge), None
        if has_probabilities:
            likeliest = special.logit(predictions.values().T.max(axis=0))
            is_right = predictions.predicted == predictions.observed
            calibration = calibrate(Ranking.of(likeliest, is_right, counts))
    areas, curves = zip(*found, strict=True)
    overall, error, rates = _mean_area(areas), predictions.error(), class_rates(table)
    by_class = tuple(
        ClassMetrics(label, float(own.sum()), *rate.tolist(), *_with_interval(area, counts, z))
        for label, own, rate, area in zip(classes, table, rates.T, areas, strict=True)
    )
    error_low, error_high = map(float, wilson(error, counts.sum(), z))
    sensitivity, specificity, precision, f1 = overall_rates(table)
    auc, auc_low, auc_high = _with_interval(overall, counts, z)
    return Metrics(
        classes=tuple(classes),
        n=float(table.sum()),
        confusion=table,
        level=level,
        error=error,
        error_low=error_low,
        error_high=error_high,
        baseline_error=float(1 - table.sum(axis=1).max() / table.sum()),
        sensitivity=sensitivity,
        specificity=specificity,
        precision=precision,
        f1=f1,
        auc=auc,
        auc_low=auc_low,
        auc_high=auc_high,
        is_auc_pooled=overall.is_pooled,
        log_loss=predictions.log_loss() if has_probabilities else None,
        brier=predictions.brier() if has_probabilities else None,
        calibration=calibration,
        by_class=by_class,
        curves={classes[k]: curves[k] for k in drawn},
    )


def _judged_classes(confusion: Floats) -> list[int]:
    """The event, or each of many classes that these rows have."""
    return [1] if len(confusion) == 2 else np.flatnonzero(confusion.any(axis=1)).tolist()


def overall_rates(confusion: Floats) -> list[float]:
    """Sensitivity, specificity, precision and F1: the event's, or the means over many classes."""
    rates = class_rates(confusion)[:, _judged_classes(confusion)]
    if len(confusion) > 2:  # A class that is never predicted counts as a precision of 0.
        rates[2] = np.nan_to_num(rates[2])
    return rates.mean(axis=1).tolist()


def class_rates(confusion: Floats) -> Floats:
    """Rows of sensitivity, specificity, precision and F1, with a column for each class."""
    hits, observed, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        specificity = 1 - (predicted - hits) / (observed.sum() - observed)
        return np.array(
            [hits / observed, specificity, hits / predicted, 2 * hits / (observed + predicted)]
        )


def overall_area(predictions: Predictions) -> Area:
    """The event's AUC, or the mean of each class's against the rest."""
    return _mean_area(_each_ranking(predictions, lambda _, ranked: ranked.area(predictions.folds)))


def _each_ranking(predictions: Predictions, use: Callable[[int, Ranking], Any]) -> list[Any]:
    """``use(k, class k against the rest)``, for the event or for each of many classes."""
    evidence, counts = predictions.evidence(), predictions.counts()

    def task(k: int) -> Any:
        scores = evidence[k - (len(evidence) == 1)]
        return use(k, Ranking.of(scores, predictions.observed == k, counts))

    with pool.threads(1 if len(counts) < _FEWEST_ROWS_FOR_THREADS else None):
        return pool.run(task, [1] if len(evidence) == 1 else range(len(evidence)))


def _mean_area(areas: Sequence[Area]) -> Area:
    """The mean over the classes that have an AUC."""
    known = [area for area in areas if not math.isnan(area.value)] or areas[:1]
    values, influences, are_pooled = zip(*known, strict=True)
    influence = reduce(np.add, influences) / len(known)
    return Area(math.fsum(values) / len(known), influence, any(are_pooled))


def wilson(share: Any, count: Any, z: float) -> tuple[Any, Any]:
    """An interval for a proportion that holds up near 0 and 1."""
    centre = (share * count + z * z / 2) / (count + z * z)
    reach = z * np.sqrt(np.abs(share * (1 - share)) * count + z * z / 4) / (count + z * z)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)


def _with_interval(area: Area, counts: Floats, z: float) -> list[float]:
    reach = z * standard_error(area.influence, counts)
    return np.clip([area.value, area.value - reach, area.value + reach], 0, 1).tolist()


def _calibration(ranked: Ranking, z: float, weight_per_count: float) -> Calibration:
    """Bins of nearly equal counts, which never part rows of the same probability."""
    probability, counts = special.expit(ranked.scores), ranked.weight
    running = np.cumsum(counts)
    n_bins = int(np.clip(running[-1] // _LEAST_ROWS_PER_BIN, 1, _BINS))
    tops = probability[np.searchsorted(running, running[-1] * np.arange(1, n_bins) / n_bins)]
    starts = np.unique(np.append(0, np.searchsorted(probability, tops, "right")))
    starts = starts[starts < len(counts)]
    size = np.add.reduceat(counts, starts)
    predicted, observed = (
        np.add.reduceat(counts * part, starts) / size for part in (probability, ranked.is_event)
    )
    error = float(size @ np.abs(predicted - observed) / size.sum())
    low, high = wilson(observed, size, z)
    return Calibration(predicted, observed, low, high, size * weight_per_count, error)
