"""`Rows` for a few of the columns, so that a lasso's steps need not read the others."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.column_sweeps import ColumnSweeps
from separatrix.linalg.columns import Columns, columns_of, set_scores, set_sums
from separatrix.linalg.jit import lean
from separatrix.linalg.rows import Expansion, Rows

_TILE_CELLS = 1 << 19
_LARGEST_HESSIAN = 5000


@dataclass(frozen=True)
class _Expansion(Expansion):
    #: The loss's derivative in each row's scores.
    slopes: Floats


def by_column(rows: Rows[Any]) -> Columns | None:
    """None where passes over whole rows serve better: on tall data, or data not in memory."""
    (n, p), k = rows.matrix.shape, rows.loss.k
    is_worthwhile = n * p < 200_000 or k * p > 2000 or (p > 300 and n < 100 * p)
    return columns_of(rows.matrix) if is_worthwhile and rows.parts is rows else None


class ColumnRows:
    """Coefficients have shape (k, 1 + the number of `columns`)."""

    def __init__(self, whole: Rows[Any], store: Columns, columns: Ints) -> None:
        self.loss, self.count, self.pass_cost = whole.loss, whole.count, whole.pass_cost
        self.most_joining = whole.most_joining
        self._whole, self._store, self._columns = whole, store, columns
        self._places = store.places(columns)
        self._arrays = *store.arrays, store.shift, self._places

    @property
    def share(self) -> float:
        """How much of the matrix these columns hold."""
        return int(self._store.lengths(self._places).sum()) / max(1, self._whole.matrix.stored)

    def expand(self, coef: Floats, caution: float = 0.0) -> Expansion:
        loss, shape = self.loss, (self.loss.k, self.count)
        scores, curvature, gradient = np.empty(shape), np.empty(shape), np.empty(coef.shape)
        set_scores(*self._arrays, coef, scores)
        if loss.offset is not None:
            scores += loss.offset
        value = loss.differentiate(slice(0, self.count), scores, curvature, caution)
        set_sums(*self._arrays, scores, gradient)
        return _Expansion(coef, value, gradient, curvature, scores)

    def widened(self, at: Expansion) -> Expansion:
        """The same point, with a coefficient and a gradient for every column."""
        full: Any = at if isinstance(at, _Expansion) else self.expand(at.coef)
        coef = np.zeros(self._whole.shape)
        gradient = self._whole.matrix.sweep(coef, lambda rows, _: full.slopes[:, rows].copy())
        coef[:, 0], coef[:, 1 + self._columns] = at.coef[:, 0], at.coef[:, 1:]
        return Expansion(coef, at.loss, gradient, at.curvature)

    def sweeps(self, at: Expansion, chosen: Bools) -> ColumnSweeps:
        return ColumnSweeps(self._store, self._places, self.loss, at.curvature, chosen)

    def sweeps_per_hessian(self, chosen: Bools) -> float:
        """How many sweeps take as long as forming `hessian_among` and factoring it."""
        n, k, size = self.count, self.loss.k, int(np.count_nonzero(chosen))
        if size > _LARGEST_HESSIAN:
            return math.inf
        # In nanoseconds.
        if self._store.lines is not None:
            forming, sweep = size * size * n / 120, size * n / 4
        elif k > 1 and k * np.count_nonzero(chosen.any(axis=0)) > _LARGEST_HESSIAN / 2:
            return math.inf
        else:
            stored = float(self._store.lengths(self._places) @ chosen[:, 1:].sum(axis=0))
            forming = 300_000 * k * k + 4 * self._whole.matrix.stored + stored**2 / n / 2
            sweep = 2 * stored
        return (forming + size**3 / 50) / (sweep + 3 * k * n + 15_000 * k)

    def hessian_among(self, at: Expansion, chosen: Bools, sample: float, *, rough: bool) -> Floats:
        if (lines := self._store.lines) is None:
            wide = np.zeros(self._whole.shape, bool)
            wide[:, 0], wide[:, 1 + self._columns] = chosen[:, 0], chosen[:, 1:]
            return self._whole.hessian_among(at, wide, sample, rough=rough)
        if self.loss.k == 1:
            return _gram(lines, self._places, at.curvature, chosen, rough)
        # Between classes the weight is −w·p·p′. Within one it is w·p·(1 − p), with 1 − p summed
        # from the other classes so that it keeps its digits.
        chance, weight, end = at.curvature, self.loss.weight, 0
        hessian = -_gram(lines, self._places, weight * chance**2, chosen, rough)
        own = weight * chance * ((1 - np.eye(len(chance))) @ chance)
        for k, size in enumerate(chosen.sum(axis=1).tolist()):
            block, end = slice(end, end + size), end + size
            hessian[block, block] = _gram(lines, self._places, own[[k]], chosen[[k]], rough)
        return hessian


def _gram(lines: Floats, places: Ints, weight: Floats, chosen: Bools, rough: bool) -> Floats:
    """The products of the chosen columns of [1 X], each times the root of its class's weights."""
    size, n_rows, roots = int(np.count_nonzero(chosen)), lines.shape[1], np.sqrt(weight)
    if size * size * n_rows < 1e7:
        tile = np.empty((size, n_rows))
        _fill(lines, places, roots, chosen, 0, tile)
        return np.dot(tile, tile.T)
    # Factors that are neither large nor tiny keep float32 in range.
    largest = float(roots.max()) + 1e-150
    roots = np.where(roots > 1e-12 * largest * rough, roots / largest, 0)

    def share(span: tuple[int, int]) -> Floats:
        total, height = np.zeros((size, size)), max(256, _TILE_CELLS // size)
        for start in range(*span, height):
            pool.checkpoint()
            tile = np.empty((size, min(height, span[1] - start)), np.float32 if rough else float)
            _fill(lines, places, roots, chosen, start, tile)
            total += np.dot(tile, tile.T)
        return total

    pieces = 1 if size * size * n_rows < 5e7 else 2
    return largest**2 * reduce(np.add, pool.run(share, pool.spans(n_rows, -(-n_rows // pieces))))


@lean
def _fill(lines: Floats, places: Ints, roots: Floats, chosen: Bools, start: int, tile: Any) -> None:
    first, count, line = np.uint64(start), np.uint64(tile.shape[1]), 0
    for k in range(len(chosen)):
        if chosen[k, 0]:
            for i in range(count):
                tile[line, i] = roots[k, first + i]
            line += 1
        for c in range(len(places)):
            if chosen[k, c + 1]:
                place = places[c]
                for i in range(count):
                    tile[line, i] = roots[k, first + i] * lines[place, first + i]
                line += 1
