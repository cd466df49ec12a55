"""A matrix in this process's memory, read in runs of rows that stay in the processor's cache.

Centring and scaling are folded into the coefficients, so a storage kind supplies only the plain
products of its stored values.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Matrix, Moments, Response

# Less work than this, in nanoseconds, does not repay waking a thread.
_SHARE_COST = 120_000
# The caller's share is this much longer, since it starts first and is slow to wake if it must wait.
_HEAD_START = 70_000
_MOST_SHARES = 32
_PARTIAL_SUM_CELLS = 1 << 21


def shared_total(task: Callable[[int, int], Floats], count: int, cost: float, cells: int) -> Floats:
    """Add up ``task(start, stop)``, an array of `cells` values, over shares of `count` rows."""
    limit = cost / max(_SHARE_COST, 10 * cells)
    if limit < 2:
        return task(0, count)
    limit = max(2, min(limit / 5, _MOST_SHARES, _PARTIAL_SUM_CELLS / max(1, cells)))
    shares = 1 << (int(limit).bit_length() - 1)
    spans = pool.spans(count, -(-count // shares))
    if len(spans) == 2:
        middle = min(int(count * (1 + _HEAD_START / cost) / 2), count - 1)
        spans = [(0, middle), (middle, count)]
    total, *others = pool.run(lambda span: task(*span), spans)
    for other in others:
        total += other
    return total


class BlockedMatrix(Matrix):
    """(stored values − `center`) / `scale`."""

    center: Floats
    scale: Floats
    #: The part of `center` that a block has not already subtracted.
    _shift: Floats

    @abstractmethod
    def _block_rows(self, k: int) -> int:
        """How many rows to read at once, for k sets of coefficients."""

    @abstractmethod
    def _block(self, start: int, stop: int, k: int) -> Any:
        """Some rows, in the form that the next two methods take."""

    @abstractmethod
    def _add_scores(self, block: Any, coef: Floats, scores: Floats) -> None:
        """scores += coef·blockᵀ."""

    @abstractmethod
    def _add_sums(self, block: Any, values: Floats, sums: Floats) -> None:
        """sums += values·block."""

    @abstractmethod
    def _deviations(self, weight: Floats, row: int, unit: Floats) -> tuple[Floats, Floats]:
        """A row's stored values, and Σwd, Σwd² and Σw|d| for d = (stored − those)·unit."""

    def _zeros(self, k: int) -> Floats:
        """Of shape (k, p), laid out as `_add_scores` and `_add_sums` need for k > 1."""
        return np.zeros((k, self.shape[1]))

    def _total(self, task: Callable[[int, int], Floats], cost: float, cells: int) -> Floats:
        return shared_total(task, self.shape[0], cost, cells)

    def _pass(
        self, k: int, coef: Floats | None, respond: Callable[[slice, Any], Any], lazy: bool = False
    ) -> Floats:
        """`sweep`, without its first product if coef is None, or its second if `respond` is."""
        size, width = self._block_rows(k), 1 + self.shape[1]
        if coef is not None:
            coef = self._for_stored(coef)
            slopes = coef[:, 1:]
            if k > 1:
                slopes = self._zeros(k)
                slopes[:] = coef[:, 1:]
            # Callers of `times` rely on the product to show NaN, even under zero coefficients.
            has_slopes = not lazy or slopes.any()

        def share(first: int, last: int) -> Floats:
            totals = np.zeros((k, width))
            sums = totals[:, 1:] if k == 1 else self._zeros(k)
            for start in range(first, last, size):
                pool.checkpoint()
                stop = min(last, start + size)
                block, scores = self._block(start, stop, k), None
                if coef is not None:
                    scores = coef[:, :1].repeat(stop - start, axis=1)
                    if has_slopes:
                        self._add_scores(block, slopes, scores)
                values = respond(slice(start, stop), scores)
                if values is not None:
                    totals[:, 0] += np.add.reduce(values, axis=1)
                    self._add_sums(block, values, sums)
            if k > 1:
                totals[:, 1:] = sums
            return totals

        return self._from_stored(self._total(share, self.sweep_cost(k), k * width))

    def _for_stored(self, coef: Floats) -> Floats:
        """The coefficients that give the same scores on the blocks' own values."""
        coef = np.array(coef, np.float64, order="C")
        _unstandardise_coefficients(coef, self._shift, self.scale)
        return coef

    def _from_stored(self, sums: Floats) -> Floats:
        """Turn sums over the blocks' own values, bordered by ones, into sums over [1 X]."""
        _standardise_sums(sums, self._shift, self.scale)
        return sums

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        return self._pass(len(coef), coef, respond, lazy=True)

    def times(self, coef: Floats) -> Floats:
        k = 1 if coef.ndim == 1 else coef.shape[1]
        bordered = np.zeros((k, 1 + self.shape[1]))
        bordered[:, 1:] = coef.T
        result = np.empty((self.shape[0], k))
        if k:  # The compiled products would write a score that has no place.
            self._pass(k, bordered, lambda rows, scores: np.copyto(result[rows], scores.T))
        return result[:, 0] if coef.ndim == 1 else result

    def transposed_times(self, values: Floats) -> Floats:
        table = values[None] if values.ndim == 1 else values.T
        sums = self._pass(
            len(table), None, lambda rows, _: np.ascontiguousarray(table[:, rows], np.float64)
        )
        return sums[0, 1:] if values.ndim == 1 else sums[:, 1:].T.copy()

    def moments(self, weight: Floats) -> Moments:
        """The mean of a column is NaN or infinite if any of its values of positive weight is."""
        weight = np.ascontiguousarray(weight, np.float64)
        # Deviations from the heaviest row are small enough to square without cancellation.
        row, total, unit = int(weight.argmax()), weight.sum(), np.ones(self.shape[1])
        with np.errstate(all="ignore"):
            anchor, sums = self._deviations(weight, row, unit)
            size = sums[2] / total
            extreme = (size > 1e100) | ((size < 1e-100) & (size > 0))
            if extreme.any():  # Squares would overflow or vanish.
                unit[extreme] = 1 / np.clip(size[extreme], 1e-300, 1e300)
                anchor, sums = self._deviations(weight, row, unit)
            drift = sums[0] / total
            spread = np.sqrt(np.maximum(sums[1] / total - drift**2, 0)) / unit
            return Moments((anchor - self.center + drift / unit) / self.scale, spread / self.scale)

    def standardised(self, center: Floats, scale: Floats) -> Self:
        result = copy.copy(self)
        result.center, result.scale = self.center + center * self.scale, self.scale * scale
        result._absorb_center()
        return result

    @abstractmethod
    def _absorb_center(self) -> None:
        """Set `_shift`, leaving out any centre too large to subtract after a product."""


@lean
def _unstandardise_coefficients(coef: Floats, shift: Floats, scale: Floats) -> None:
    for k in range(len(coef)):
        moved = 0.0
        for j in range(len(scale)):
            slope = coef[k, j + 1] / scale[j]
            coef[k, j + 1] = slope
            moved += slope * shift[j]
        coef[k, 0] -= moved


@lean
def _standardise_sums(sums: Floats, shift: Floats, scale: Floats) -> None:
    for k in range(len(sums)):
        total = sums[k, 0]
        for j in range(len(scale)):
            sums[k, j + 1] = (sums[k, j + 1] - total * shift[j]) / scale[j]
