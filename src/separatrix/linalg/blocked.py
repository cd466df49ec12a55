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
from separatrix.linalg.matrix import Matrix, Moments, Response

# Less work than this, in nanoseconds, does not repay waking a thread.
_SHARE_COST = 120_000
_MOST_SHARES = 32
_PARTIAL_SUM_CELLS = 1 << 21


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

    def _total(self, task: Callable[[int, int], Floats], cost: float, cells: int) -> Floats:
        """Add up ``task(start, stop)``, an array of `cells` values, over shares of the rows."""
        limit = cost / max(_SHARE_COST, 30 * cells)
        limit = min(limit, max(2, limit / 5), _MOST_SHARES)
        limit = min(limit, max(2, _PARTIAL_SUM_CELLS / max(1, cells)))
        n_rows = self.shape[0]
        if limit < 2:
            return task(0, n_rows)
        count = 1 << (int(limit).bit_length() - 1)
        total, *others = pool.run(lambda span: task(*span), pool.spans(n_rows, -(-n_rows // count)))
        for other in others:
            total += other
        return total

    def _pass(
        self, k: int, coef: Floats | None, respond: Callable[[slice, Any], Any], lazy: bool = False
    ) -> Floats:
        """`sweep`, without its first product if coef is None, or its second if `respond` is."""
        n_rows, n_columns = self.shape
        size = self._block_rows(k)
        if coef is not None:
            slopes = np.divide(coef[:, 1:], self.scale, order="C")
            intercepts = (coef[:, 0] - np.dot(slopes, self._shift))[:, None]
            # Callers of `times` rely on the product to show NaN, even under zero coefficients.
            has_slopes = not lazy or slopes.any()

        def share(first: int, last: int) -> Floats:
            totals = np.zeros(k * (1 + n_columns))
            ones, sums = totals[:k], totals[k:].reshape(k, n_columns)
            for start in range(first, last, size):
                pool.checkpoint()
                stop = min(last, start + size)
                block, scores = self._block(start, stop, k), None
                if coef is not None:
                    scores = intercepts.repeat(stop - start, axis=1)
                    if has_slopes:
                        self._add_scores(block, slopes, scores)
                values = respond(slice(start, stop), scores)
                if values is not None:
                    ones += np.add.reduce(values, axis=1)
                    self._add_sums(block, values, sums)
            return totals

        cost = self.pass_cost * (k + 3) / 4 + 3 * k * n_rows
        totals = self._total(share, cost, k * n_columns)
        result = np.empty((k, 1 + n_columns))
        result[:, 0] = totals[:k]
        sums = totals[k:].reshape(k, n_columns)
        sums -= totals[:k, None] * self._shift
        np.divide(sums, self.scale, out=result[:, 1:])
        return result

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        return self._pass(len(coef), coef, respond, lazy=True)

    def times(self, coef: Floats) -> Floats:
        k = 1 if coef.ndim == 1 else coef.shape[1]
        bordered = np.zeros((k, 1 + self.shape[1]))
        bordered[:, 1:] = coef.T
        result = np.empty((self.shape[0], k))
        if k == 0:  # The compiled products would write a score that has no place.
            return result

        def keep(rows: slice, scores: Floats) -> None:
            result[rows] = scores.T

        self._pass(k, bordered, keep)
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
