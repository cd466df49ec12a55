"""The kernel matrix among the rows that a solver still works on, with a bounded cache.

Most built-in kernel values are computed faster than memory could supply them, so only dear ones are
cached. Eviction is not by age, which fails when a solver cycles through more columns than fit:
a column keeps its place for as long as the solver says that it is likely to need it.
"""

import numpy as np

from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.kernel_matrix import DEAR, KernelMatrix, StoredKernel, padded

_FEW_OTHERS = 96
#: Above this many cycles an entry, it is better to fill new memory than to risk computing it again.
_FIRST_TOUCH = 20.0


class ActiveKernel:
    """K[rows, rows]. Methods take positions within `rows`, which `keep_only` narrows."""

    def __init__(self, matrix: KernelMatrix, rows: Ints, cache_bytes: int) -> None:
        self._matrix = matrix
        capacity = min(cache_bytes // matrix.dtype.itemsize, len(rows) ** 2)
        self._is_caching = matrix.cost >= DEAR and capacity >= len(rows)
        if self._is_caching:
            self._memory = np.empty(capacity, matrix.dtype)
        self.restart(rows)

    def restart(self, rows: Ints) -> None:
        """Forget every column, and take up to as many rows as at first."""
        self._rows = rows
        if self._is_caching:
            self._arrange(np.empty(0, np.intp))

    def _arrange(self, owners: Ints) -> None:
        """Divide the memory into columns, of which the first belong to `owners`."""
        length = len(self._rows)
        n_slots = min(len(self._memory) // length, length)
        self._columns = self._memory[: n_slots * length].reshape(n_slots, length)
        self._owner, self._slot = np.full(n_slots, -1), np.full(length, -1)
        self._owner[: len(owners)], self._slot[owners] = owners, np.arange(len(owners))

    def has_room_for(self, n_columns: int) -> bool:
        return self._is_caching and n_columns <= len(self._columns)

    def block(self, chosen: Ints) -> Floats:
        """As `KernelMatrix.square`."""
        if not (self._is_caching and self._is_worth_copying(chosen)):
            return self._matrix.square(self._rows[chosen])
        across = padded(chosen)
        block = np.empty((len(chosen), len(across)), self._matrix.dtype)
        slots = self._slot[chosen]
        hits, misses = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        StoredKernel(self._columns).fill(slots[hits], across, block, hits)
        if len(misses):
            self._matrix.fill(self._rows[chosen[misses]], self._rows[across], block, misses)
        return block

    def _is_worth_copying(self, chosen: Ints) -> bool:
        """Copying reads most of each column from memory, while symmetry halves computing."""
        # In cycles for each entry, as the matrix's own cost is.
        hit_rate = np.count_nonzero(self._slot[chosen] >= 0) / len(chosen)
        copy_cost = 2 + min(len(self._rows) / len(chosen), 16) * self._memory.itemsize / 3
        return bool(hit_rate * copy_cost < (hit_rate - 0.4) * self._matrix.cost)

    def times(self, chosen: Ints, coef: Floats, needed_again: Bools) -> Floats:
        """K[:, chosen]·coef. `needed_again` marks, among all rows, the columns worth keeping."""
        if not self._is_caching:
            return self._matrix.times(self._rows, self._rows[chosen], coef)
        self._admit(chosen, needed_again)
        slots = self._slot[chosen]
        hit = slots >= 0
        sums = StoredKernel(self._columns).times(np.arange(len(self._rows)), slots[hit], coef[hit])
        if not hit.all():
            sums += self._matrix.times(self._rows, self._rows[chosen[~hit]], coef[~hit])
        return sums

    def _admit(self, chosen: Ints, needed_again: Bools) -> None:
        is_held = needed_again.copy()
        is_held[chosen] = True
        is_empty = self._owner < 0
        empty, idle = np.flatnonzero(is_empty), np.flatnonzero(~is_empty & ~is_held[self._owner])
        # An idle column may be wanted again, but touching new memory has a price too.
        spare = np.concatenate([empty, idle] if self._matrix.cost > _FIRST_TOUCH else [idle, empty])
        missing = chosen[self._slot[chosen] < 0]
        wanted, others = missing[needed_again[missing]], missing[~needed_again[missing]]
        # A few others come along, since they would not repay a second pass over the rows.
        missing = np.concatenate([wanted, others]) if len(others) < _FEW_OTHERS else wanted
        missing = missing[: len(spare)]
        if len(missing):
            slots = spare[: len(missing)]
            evicted = self._owner[slots]
            self._slot[evicted[evicted >= 0]] = -1
            self._owner[slots], self._slot[missing] = missing, slots
            self._matrix.fill(self._rows[missing], self._rows, self._columns, slots)

    def keep_only(self, kept: Ints) -> None:
        """Narrow to these ascending positions, and shorten their cached columns in place."""
        self._rows, old_length = self._rows[kept], len(self._rows)
        if not self._is_caching:
            return
        old, slots = StoredKernel(self._columns), self._slot[kept]
        owners = np.flatnonzero(slots >= 0)
        owners = owners[np.argsort(slots[owners])]
        self._arrange(owners)
        done, slots = 0, slots[owners]
        while done < len(owners):
            # These columns move together, to where nothing unread remains.
            stop = min(max(done + 1, slots[done] * old_length // len(kept)), len(owners))
            old.fill(slots[done:stop], kept, self._columns, np.arange(done, stop))
            done = stop
