"""The rows that an SVM solves for: those of positive weight, with repeats merged into one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from separatrix.estimators.base import TrainingData
from separatrix.linalg import duplicates
from separatrix.linalg.arrays import EPSILON, Floats, Ints


@dataclass(frozen=True)
class Pair:
    """A two-class problem, on some of a sample's members."""

    #: Positions in the sample.
    members: Ints
    #: Rows of X.
    rows: Ints
    sign: Floats
    weight: Floats
    #: The positions in ``classes_`` of the positive and the negative class.
    positive: int
    negative: int

    def subset(self, chosen: Ints) -> "Pair":
        members, rows = self.members[chosen], self.rows[chosen]
        return replace(
            self, members=members, rows=rows, sign=self.sign[chosen], weight=self.weight[chosen]
        )

    @cached_property
    def lighter_class_weight(self) -> float:
        return float(np.bincount(self.sign > 0, self.weight, 2).min())


class Sample:
    """Arrays have one entry for each member, except `used` and `member_of`."""

    def __init__(self, data: TrainingData, n_classes: int, merge: bool) -> None:
        self.n_classes = n_classes
        #: The rows of positive weight, and the member that stands for each.
        self.used = self.rows = np.flatnonzero(data.weight)
        self.member_of = np.arange(len(self.used))
        #: Members with equal features have the same twin, even in different classes.
        self.twins: Ints = self.used
        self.keys: Floats = self.used.astype(np.float64)
        if merge:
            keys = duplicates.row_keys(data.X)
            self.twins = duplicates.first_equal(data.X, keys, self.used)
            if (self.twins != self.used).any():
                kinds = self.twins * n_classes + data.codes[self.used]
                _, first, self.member_of = np.unique(kinds, return_index=True, return_inverse=True)
                self.rows, self.twins = self.used[first], self.twins[first]
            self.keys = keys[self.rows]
        self._row_weight = data.weight[self.used]
        self.codes = data.codes[self.rows]
        self.weight: Floats = np.bincount(self.member_of, self._row_weight).astype(float)
        self.frequency: Floats = np.bincount(self.member_of, data.frequency[self.used]).astype(
            float
        )

    def pairs(self) -> list[tuple[int, int]]:
        """The positive and negative class of each problem, in scikit-learn's order and signs."""
        if self.n_classes == 2:
            return [(1, 0)]
        return [(a, b) for a in range(self.n_classes) for b in range(a + 1, self.n_classes)]

    def pair(self, positive: int, negative: int) -> Pair:
        if self.n_classes == 2:
            members = np.arange(len(self.rows))
        else:
            both = self._members_by_class[positive], self._members_by_class[negative]
            members = np.sort(np.concatenate(both))
        sign = np.where(self.codes[members] == positive, 1.0, -1.0)
        return Pair(members, self.rows[members], sign, self.weight[members], positive, negative)

    @cached_property
    def _members_by_class(self) -> list[Ints]:
        order = np.argsort(self.codes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.codes))[:-1])

    def divide(self, dual_coef: Floats, costs: Floats) -> Floats:
        """Hand each member's multipliers to its rows, filling each to its bound before the next."""
        divided = dual_coef[:, self.member_of]
        if len(self.rows) == len(self.used):
            return divided
        repeated = np.flatnonzero(np.bincount(self.member_of)[self.member_of] > 1)
        # Light rows come first, and totals restart at each member, so that rounding in a total is
        # small beside the bound of the row that takes it.
        order = repeated[np.lexsort((self._row_weight[repeated], self.member_of[repeated]))]
        members, weight = self.member_of[order], self._row_weight[order]
        first = np.searchsorted(members, members)
        is_first = first == np.arange(len(members))
        running = np.cumsum(weight - is_first * np.r_[0, self.weight[members[:-1]]])
        room = costs[:, members] * (running - running[first] + weight[first])
        coef = dual_coef[:, members]
        # Differences of running totals lose nothing. A sliver of rounding gets no row of its own.
        sliver = np.maximum(5e-13 * costs[:, members] * weight, 16 * EPSILON * np.abs(coef))
        is_enough = (room + sliver >= np.abs(coef)) | (np.diff(members, append=-1) != 0)
        totals = np.where(is_enough, coef, np.copysign(room, coef))
        divided[:, order] = np.where(is_first, totals, np.diff(totals, prepend=0))
        return divided

    def contradiction(self, pair: Pair) -> tuple[int, int] | None:
        """Two rows with the same features and different classes, if there are any."""
        twins = self.twins[pair.members]
        repeated = np.flatnonzero(np.bincount(twins) > 1)
        if len(repeated) == 0:
            return None
        first, second = pair.rows[twins == repeated[0]]
        return int(min(first, second)), int(max(first, second))

    def unavoidable_slack(self, pair: Pair) -> float:
        """The slack of rows with the same features and different classes, which no fit escapes."""
        twins = self.twins[pair.members]
        sides = [np.bincount(twins, pair.weight * (pair.sign == side)) for side in (-1, 1)]
        return 2 * float(np.minimum(*sides).sum())
