"""The rows that an SVM solves for: those of positive weight, with repeats merged into one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from separatrix.estimators.base import TrainingData
from separatrix.linalg import duplicates
from separatrix.linalg.arrays import EPSILON, Floats, Ints


@dataclass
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


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    """The positive and negative class of each problem, in scikit-learn's order and signs."""
    return [(1, 0)] if n_classes == 2 else list(combinations(range(n_classes), 2))


class Sample:
    """Arrays have one entry for each member."""

    def __init__(self, data: TrainingData, n_classes: int, merge: bool) -> None:
        self.n_classes = n_classes
        #: The row of X that stands for each member.
        self.rows: Ints = data.weight.nonzero()[0]
        self.weight: Floats = data.weight[self.rows]
        self.frequency: Floats = data.frequency[self.rows]
        #: Members with equal features have the same twin, even in different classes.
        self.twins: Ints = self.rows
        #: The rows of members that have several, with the member and the weight of each.
        self._repeats: tuple[Ints, Ints, Floats] | None = None
        if merge:
            keys = duplicates.row_keys(data.X)
            self.twins = duplicates.first_equal(data.X, keys, self.rows)
            if (self.twins != self.rows).any():
                self._merge(self.twins * n_classes + data.codes[self.rows])
        self.keys: Floats = keys[self.rows] if merge else self.rows.astype(np.float64)
        self.codes = data.codes[self.rows]

    def _merge(self, kinds: Ints) -> None:
        _, first, member_of = np.unique(kinds, return_index=True, return_inverse=True)
        repeated = np.flatnonzero(np.bincount(member_of)[member_of] > 1)
        if len(repeated):
            # Light rows come first, so that rounding in a running total is small beside the bound
            # of the row that takes it.
            order = repeated[np.lexsort((self.weight[repeated], member_of[repeated]))]
            self._repeats = self.rows[order], member_of[order], self.weight[order]
        self.rows, self.twins = self.rows[first], self.twins[first]
        self.weight = np.bincount(member_of, self.weight).astype(float)
        self.frequency = np.bincount(member_of, self.frequency).astype(float)

    def pair(self, positive: int, negative: int) -> Pair:
        if self.n_classes == 2:
            members = np.arange(len(self.rows))
        else:
            both = self.members_by_class[positive], self.members_by_class[negative]
            members = np.sort(np.concatenate(both))
        sign = np.where(self.codes[members] == positive, 1.0, -1.0)
        return Pair(members, self.rows[members], sign, self.weight[members], positive, negative)

    @cached_property
    def members_by_class(self) -> list[Ints]:
        order, stops = self.codes.argsort(kind="stable"), np.bincount(self.codes).cumsum().tolist()
        return [order[start:stop] for start, stop in pairwise([0, *stops])]

    def share_out(self, dual_coef: Floats, costs: Floats, slack: Floats) -> None:
        """Hand each member's slack and multipliers from its own row of X to those that repeat it.

        Each row is filled to its bound before the next. `costs` has a column for each class.
        """
        if self._repeats is None:
            return
        rows, members, weight = self._repeats
        slack[rows] = slack[self.rows[members]]
        costs, coef = costs[:, self.codes[members]], dual_coef[:, self.rows[members]]
        first = np.searchsorted(members, members)
        is_first = first == np.arange(len(members))
        running = np.cumsum(weight - is_first * np.r_[0, self.weight[members[:-1]]])
        room = costs * (running - running[first] + weight[first])
        # Differences of running totals lose nothing. A sliver of rounding gets no row of its own.
        sliver = np.maximum(5e-13 * costs * weight, 16 * EPSILON * np.abs(coef))
        is_enough = (room + sliver >= np.abs(coef)) | (np.diff(members, append=-1) != 0)
        totals = np.where(is_enough, coef, np.copysign(room, coef))
        dual_coef[:, rows] = np.where(is_first, totals, np.diff(totals, prepend=0))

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
