"""Which of the rows that violate the kernel SVM's conditions join the next working set.

The worst violators crowd where the scores are most wrong, and a few of them put that right. Where
classes overlap, violators taken from everywhere do far more. So a round takes some of each kind,
and more of whichever kind moved further the last time.
"""

import numpy as np

from separatrix.linalg.arrays import Bools, Floats, Ints

_LEAST_SHARE, _MOST_SHARE = 0.15, 0.95
_GOLDEN_RATIO = 1.6180339887
_SIDES = np.arange(2)


class Selection:
    def __init__(self) -> None:
        self._scattered_share = 0.5
        #: How far along its stride each scattered pick falls, which differs in every round.
        self._phase = 0.0
        #: Which of the latest picks were scattered, if any were.
        self._is_scattered: Bools | None = None

    def pick(self, comfort_by_side: Floats, count: int) -> Ints:
        """Up to `count` rows from each side."""
        # The sides alternate, so that float32 sums over the set cancel as they go.
        picks, is_scattered = np.empty((count, 2), np.intp), np.zeros((count, 2), bool)
        self._phase = (self._phase + _GOLDEN_RATIO) % 1
        for side, comfort in enumerate(comfort_by_side):
            if np.count_nonzero(violates := comfort < 0) > count:
                some = int(count * self._scattered_share)
                picks[some:, side] = worst = least_comfortable(comfort, count - some)
                violates[worst] = False
                others = np.flatnonzero(violates)
                places = (np.arange(some) + self._phase) * len(others) // some
                picks[:some, side] = others.take(places.astype(np.intp), mode="clip")
                is_scattered[:some, side] = True
            else:
                picks[:, side] = least_comfortable(comfort, count)
        can_move = comfort_by_side[_SIDES, picks] < np.inf
        self._is_scattered = is_scattered[can_move] if is_scattered[0].any() else None
        return picks[can_move]

    def learn(self, change: Floats) -> None:
        """From how the coefficients changed in a working set that starts with the latest picks."""
        is_scattered, self._is_scattered = self._is_scattered, None
        if is_scattered is not None and (distance := np.abs(change[: len(is_scattered)])).any():
            share = distance[is_scattered].sum() / distance.sum()
            self._scattered_share = min(_MOST_SHARE, max(_LEAST_SHARE, share))


def least_comfortable(comfort: Floats, count: int) -> Ints:
    """The positions of the `count` least values, in any order."""
    step = count // 16 | 1
    if len(comfort) > max(10 * count, 100 * step, 3000):
        # A sample tells which few values can be among them.
        rank = 2 * count // step
        among = np.flatnonzero(comfort <= np.partition(comfort[::step], rank)[rank])
        if len(among) > count:
            return among[np.argpartition(comfort[among], count)[:count]]
    return np.argpartition(comfort, count)[:count]
