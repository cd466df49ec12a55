"""How well scores put one class above the rest: the ROC curve, its area, and DeLong's error.

A row's placement is the share of the other class that it is correctly ranked against, with ties
counting half. The AUC is the mean placement of either class, and its variance comes from the
spread of the placements (DeLong, DeLong and Clarke-Pearson, 1988).
"""

import math
from dataclasses import dataclass

import numpy as np

from separatrix.linalg.arrays import Bools, Floats, Ints

_MOST_POINTS = 1000


@dataclass(frozen=True)
class Curve:
    """What follows from predicting a class where its probability or score reaches each threshold.

    Thresholds fall from infinity. Of very many, an evenly spread choice is kept.
    """

    threshold: Floats
    #: Also called recall, and the true positive rate.
    sensitivity: Floats
    #: One less the false positive rate.
    specificity: Floats
    #: NaN where nothing is predicted.
    precision: Floats
    error: Floats


def _tallies(
    scores: Floats, is_event: Bools, weight: Floats
) -> tuple[Floats, Ints, Floats, Floats]:
    """The distinct scores, rising; each row's place in them; and each side's weight at each."""
    levels, places = np.unique(scores, return_inverse=True)
    events, others = (np.bincount(places, weight * side) for side in (is_event, ~is_event))
    return levels, places, events.astype(np.float64), others.astype(np.float64)


def curve(
    values: Floats, is_event: Bools, weight: Floats, most_points: float = _MOST_POINTS
) -> Curve:
    levels, _, events, others = _tallies(values, is_event, weight)
    hits, alarms = (np.append(0, np.cumsum(side[::-1])) for side in (events, others))
    n_events, n_others, thresholds = hits[-1], alarms[-1], np.append(np.inf, levels[::-1])
    with np.errstate(invalid="ignore"):
        if len(hits) > most_points:
            travelled = np.nan_to_num(hits / n_events) + np.nan_to_num(alarms / n_others)
            stops = np.linspace(0, travelled[-1], int(most_points))
            kept = np.unique(np.searchsorted(travelled, stops))
            thresholds, hits, alarms = thresholds[kept], hits[kept], alarms[kept]
        error = (n_events - hits + alarms) / (n_events + n_others)
        return Curve(
            thresholds, hits / n_events, 1 - alarms / n_others, hits / (hits + alarms), error
        )


def placements(
    scores: Floats, is_event: Bools, weight: Floats, folds: Ints | None = None
) -> Floats:
    """Each row's placement, or NaN if there is only one class.

    Each fold's scores come from a different fit, so rows are ranked within their own fold, unless
    some fold lacks a class.
    """
    if folds is not None:
        sizes = np.bincount(folds * 2 + is_event, weight, 2 * (folds.max() + 1)).reshape(-1, 2)
        if np.array_equal(sizes[:, 0] > 0, sizes[:, 1] > 0):
            result = np.empty(len(scores))
            for fold in np.unique(folds):
                rows = np.flatnonzero(folds == fold)
                result[rows] = placements(scores[rows], is_event[rows], weight[rows])
            return result
    _, places, events, others = _tallies(scores, is_event, weight)
    if not (events.any() and others.any()):
        return np.full(len(scores), np.nan)
    others_below = (np.cumsum(others) - others / 2) / others.sum()
    events_above = 1 - (np.cumsum(events) - events / 2) / events.sum()
    return np.where(is_event, others_below[places], events_above[places])


def area(placed: Floats, is_event: Bools, counts: Floats) -> tuple[float, Floats]:
    """The AUC, and each row's influence on it, for `standard_error`."""
    influence, means = np.full(len(placed), np.nan), []
    for side in (is_event, ~is_event):
        size = counts[side].sum()
        means.append(counts[side] @ placed[side] / size if size else math.nan)
        if size > 1:
            influence[side] = (placed[side] - means[-1]) / math.sqrt(size * (size - 1))
    return float(means[0]), influence


def standard_error(influence: Floats, counts: Floats) -> float:
    """Influences add, so this also serves a mean of AUCs, or a difference on the same rows."""
    return math.sqrt(counts @ influence**2)
