"""How well scores put one class above the rest: the ROC curve, its area, and DeLong's error.

A row's placement is the share of the other class that it is correctly ranked against, with ties
counting half. The AUC is the mean placement of either class, and its variance comes from the
spread of the placements (DeLong, DeLong and Clarke-Pearson, 1988).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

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


class Area(NamedTuple):
    """The AUC, which is NaN if there is only one class."""

    value: float
    #: Each row's, for `standard_error`.
    influence: Floats
    #: Whether rows were ranked against those of other folds.
    is_pooled: bool = False


@dataclass(frozen=True)
class Ranking:
    """Rows in order of rising score. One sort serves the curve, its area and calibration."""

    #: Where each row stood before.
    order: Ints
    scores: Floats
    is_event: Bools
    weight: Floats

    @classmethod
    def of(cls, scores: Floats, is_event: Bools, weight: Floats) -> Self:
        order = np.argsort(scores)
        return cls(order, scores[order], is_event[order], weight[order])

    @cached_property
    def _tallies(self) -> tuple[Ints, Floats, Floats]:
        """Where each distinct score starts, and the weight of events and of others at each."""
        starts = np.flatnonzero(np.append(True, self.scores[1:] != self.scores[:-1]))
        events = self.weight * self.is_event
        others = self.weight - events
        if len(starts) == len(events):
            return starts, events, others
        return starts, np.add.reduceat(events, starts), np.add.reduceat(others, starts)

    def curve(self, *, from_log_odds: bool = False, most_points: float = _MOST_POINTS) -> Curve:
        """`from_log_odds` gives the thresholds as probabilities."""
        starts, *sides = self._tallies
        hits, alarms = (np.append(0, np.cumsum(side[::-1])) for side in sides)
        n_events, n_others, kept = hits[-1], alarms[-1], np.arange(len(hits))
        if len(hits) > most_points:
            travelled = hits / (n_events or 1) + alarms / (n_others or 1)
            stops = np.linspace(0, travelled[-1], int(most_points))
            kept = np.unique(np.searchsorted(travelled, stops))
        levels = self.scores[starts[len(starts) - kept[1:]]]
        thresholds = np.append(np.inf, special.expit(levels) if from_log_odds else levels)
        # Different log-odds can round to one probability, which takes them all in at once.
        is_last = np.append(thresholds[1:] != thresholds[:-1], True)
        thresholds, hits, alarms = thresholds[is_last], hits[kept[is_last]], alarms[kept[is_last]]
        error = (n_events - hits + alarms) / (n_events + n_others)
        with np.errstate(invalid="ignore"):
            return Curve(
                thresholds, hits / n_events, 1 - alarms / n_others, hits / (hits + alarms), error
            )

    def area(self, folds: Ints | None = None) -> Area:
        """With `folds`, rows are ranked within their own fold, and those of one class sit out.

        A fit leans away from the class of the rows that it lacks, so ranking across folds
        understates the AUC: to 0, for a useless model with one row left out at a time. It is the
        last resort, for when most of a class would otherwise sit out.
        """
        if not all(side.any() for side in self._tallies[1:]):
            return Area(math.nan, np.full(len(self.order), np.nan))
        mixed = [] if folds is None else self._mixed_folds(folds[self.order])
        placed, weight = np.zeros((2, len(self.order))) if mixed else (self._placed(), self.weight)
        for rows in mixed:
            fold = Ranking(rows, self.scores[rows], self.is_event[rows], self.weight[rows])
            placed[rows], weight[rows] = fold._placed(), fold.weight
        events = weight * self.is_event
        sides = weight - events, events
        sizes = np.array([side.sum() for side in sides])
        means = np.array([side @ placed for side in sides]) / sizes
        spreads = np.sqrt(np.where(sizes > 1, sizes * (sizes - 1), np.nan))
        side, influence = self.is_event.astype(np.intp), np.empty(len(placed))
        influence[self.order] = (placed - means[side]) / spreads[side] * (weight > 0)
        return Area(float(means[1]), influence, folds is not None and not mixed)

    def _placed(self) -> Floats:
        starts, events, others = self._tallies
        others_below = (np.cumsum(others) - others / 2) / others.sum()
        events_above = 1 - (np.cumsum(events) - events / 2) / events.sum()
        if len(starts) < len(self.order):
            ties = np.diff(starts, append=len(self.order))
            others_below, events_above = others_below.repeat(ties), events_above.repeat(ties)
        return events_above + self.is_event * (others_below - events_above)

    def _mixed_folds(self, folds: Ints) -> list[Ints]:
        """The rows of each fold that has both classes, if those hold half of the rarer class."""
        count = int(folds.max()) + 1
        sizes = np.bincount(2 * folds + self.is_event, self.weight, 2 * count).reshape(count, 2)
        mixed, rarer = np.flatnonzero(sizes.all(axis=1)), sizes.sum(axis=0).argmin()
        if 2 * sizes[mixed, rarer].sum() < sizes[:, rarer].sum():
            return []
        by_fold = np.argsort(folds.astype(np.min_scalar_type(count)), kind="stable")
        edges = np.append(0, np.cumsum(np.bincount(folds)))
        return [by_fold[edges[fold] : edges[fold + 1]] for fold in mixed]


def standard_error(influence: Floats, counts: Floats) -> float:
    """Influences add, so this also serves a mean of AUCs, or a difference on the same rows."""
    return math.sqrt(counts @ influence**2)
