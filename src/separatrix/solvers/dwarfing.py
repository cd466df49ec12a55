"""Columns in which a few values, such as 99999999 for "unknown", dwarf the rest.

Such values pull the mean far from the other rows, which then look constant. The *giant* rows that
hold them also have nearly all of the column's curvature, so a solver can neither see nor reach what
the other rows could still gain. Here they are found, and given a metric and a gap of their own.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
from scipy import sparse, special

from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Bools, Floats, Ints
from separatrix.linalg.jit import lean
from separatrix.linalg.matrix import Moments
from separatrix.linalg.rows import Expansion, Rows
from separatrix.linalg.spread import total
from separatrix.solvers.metrics import Diagonal
from separatrix.solvers.smooth import Problem

_GLIMPSE = 32
#: A value dwarfs those under this share of it.
_DWARFED = 1e-4
#: A value hides nothing unless its square, times the total weight, is this many times the penalty.
_HARMLESS = 1e10
#: With no penalty the fit goes to full precision anyway, and only values above this disturb it.
_HUGE = 1e6
#: Among indicators, counts and pixels, a value under this is not taken for a code.
_LEAST_CODE = 500
#: A giant row has a value of this many times the column's ordinary one.
_GIANT = 100
#: A column's ordinary value is the geometric mean of this many of the dwarfed ones.
_AVERAGED = 256
_CHUNK_CELLS, _MOST_COPIED = 1 << 19, 1 << 23
#: The most multiplications for decomposing the giants' Hessian: at every step, and for a gap.
_STEP_WORK, _GAP_WORK = 2e7, 1e9


@dataclass(frozen=True)
class Dwarfing:
    columns: Ints
    #: An ordinary value of each of those columns.
    centers: Floats
    giants: Ints
    #: What each column's spread would be without its dwarfing values.
    spreads: Floats


def find_dwarfing(rows: Rows[Any], moments: Moments, strength: Floats) -> Dwarfing | None:
    """`strength` is the penalty on each column. Most are cleared by their moments or a glimpse."""
    count, weight, is_penalised = rows.count, rows.loss.total_weight, strength.any()
    with np.errstate(all="ignore"):
        harmless = np.sqrt(_HARMLESS * strength / weight) + (0 if is_penalised else _HUGE)
    columns = np.flatnonzero(_largest(moments.mean, moments.spread, count) > harmless)
    if not len(columns):
        return None
    glimpse = rows.take(np.arange(min(count, _GLIMPSE)) * max(1, count // _GLIMPSE)).matrix
    halves = np.sort(glimpse.take_columns(columns).to_dense(), axis=0) / 2
    gaps, mean, spread = np.diff(halves, axis=0), moments.mean[columns], moments.spread[columns]
    distinct = np.count_nonzero(gaps, axis=0)
    doubtful = 2 * np.count_nonzero(gaps > _DWARFED * spread, axis=0) < distinct
    if distinct.min() < 4:
        # Too few values to judge by. Unless the far ones are large, it is an indicator or a count.
        seen, middle = halves[-1] - halves[0], _ordinary_values(halves, spread)
        far = np.where(seen > spread / 200, seen, _largest(mean / 2 - middle, spread / 2, count))
        doubtful |= (distinct < 4) & (far > np.maximum(harmless[columns], _LEAST_CODE) / 2)
    if not doubtful.any():
        return None
    columns, centers = (
        columns[doubtful],
        2 * _ordinary_values(halves[:, doubtful], spread[doubtful]),
    )
    return _look_closely(rows, columns, centers)


def _largest(mean: Floats, spread: Floats, count: int) -> Floats:
    """The lesser of two estimates of the largest values. The second is exact for an indicator."""
    with np.errstate(all="ignore"):
        return np.fmin(spread * math.sqrt(count), np.abs(mean + spread * (spread / mean)))


def _ordinary_values(ascending: Floats, spread: Floats) -> Floats:
    """Each column's median or, if that is itself the code, one of its closest values, or 0."""
    gaps, each = np.diff(ascending, axis=0, append=np.inf), np.arange(len(spread))
    first = np.where(gaps > 0, gaps, np.inf).argmin(axis=0)
    low, high = ascending[first, each], ascending[np.minimum(first + 1, len(gaps) - 1), each]
    close, median = np.where(np.abs(low) < np.abs(high), low, high), ascending[len(gaps) // 2]
    close = np.where(low < high, close, 0.0)
    return np.where(np.abs(median - close) > spread / 10, close, median)


def _look_closely(rows: Rows[Any], columns: Ints, centers: Floats) -> Dwarfing | None:
    join = np.maximum, np.union1d
    spreads, giants = total(_read_columns, rows.parts, rows.first, columns, centers, join=join)
    if not (is_dwarfed := spreads > 0).any():
        return None
    return Dwarfing(columns[is_dwarfed], centers[is_dwarfed], giants, spreads[is_dwarfed])


def _read_columns(
    rows: Rows[Any], first: int, columns: Ints, centers: Floats
) -> tuple[Floats, Ints]:
    """`Dwarfing.spreads`, with zeros for ordinary columns, and the giants of rows in memory."""
    spreads, is_giant = np.zeros(len(columns)), np.zeros(rows.count, bool)
    counts, n_columns = rows.loss.weight > 0, rows.matrix.shape[1]
    width = max(1, _CHUNK_CELLS * n_columns // (rows.matrix.stored + 1), n_columns // 32)
    for some in starmap(slice, pool.spans(len(columns), width)):
        pool.checkpoint()
        array, shift = rows.matrix.take_columns(columns[some]).by_column()
        middle = centers[some] + shift
        if array.nnz < math.prod(array.shape) and middle.any():  # Zeros may be the far values.
            ones = sparse.csc_array(np.ones((rows.count, 1)))
            array, middle = array - ones @ sparse.csc_array(middle[None]), 0 * middle
        starts, places = array.indptr.astype(np.intp), array.indices.astype(np.intp)
        _measure(starts, places, array.data, middle, counts, spreads[some], is_giant)
    return spreads, first + np.flatnonzero(is_giant)


@lean
def _measure(
    starts: Ints,
    rows: Ints,
    data: Floats,
    centers: Floats,
    counts: Bools,
    spreads: Floats,
    is_giant: Bools,
) -> None:
    """For each column that is dwarfed, set its spread and mark its giants."""
    for j in range(len(centers)):
        largest, logs, squares, every, small, between = 0.0, 0.0, 0.0, 0, 0, 0
        for at in range(starts[j], starts[j + 1]):
            largest = max(largest, abs(data[at] - centers[j]) if counts[rows[at]] else 0.0)
        for at in range(starts[j], starts[j + 1]):
            size = abs(data[at] - centers[j]) if counts[rows[at]] else 0.0
            is_small = (size > 0) & (size < _DWARFED * largest)
            if small < _AVERAGED and is_small:
                logs += math.log(size)
            every, small = every + (size > 0), small + is_small
            between += (size >= _DWARFED * largest) & (size < _GIANT * _DWARFED * largest)
        # In an ordinary column a few values are near the centre by chance, and many more between.
        if 10 * small > every or small > between:
            ordinary = math.exp(logs / min(small, _AVERAGED))
            for at in range(starts[j], starts[j + 1]):
                multiple = abs(data[at] - centers[j]) / ordinary if counts[rows[at]] else 0.0
                is_giant[rows[at]] |= multiple > _GIANT
                squares += 0.0 if multiple > _GIANT else multiple * multiple
            spreads[j] = ordinary * math.sqrt(squares / len(counts))


class Giants:
    """The dwarfed columns' Hessian: the giant rows' exactly, and a diagonal for the other rows."""

    def __init__(self, problem: Problem, dwarfing: Dwarfing, scale: Floats) -> None:
        columns, giants = dwarfing.columns, dwarfing.giants
        rows, k = problem.rows, problem.rows.loss.k
        self._problem, self._columns = problem, 1 + columns
        self._spreads = dwarfing.spreads / scale[columns]
        short, long = sorted((max(2, k) * len(giants), k * len(columns)))
        work: float = short * (short + 200) * long
        if len(giants) * rows.matrix.stored > _MOST_COPIED * rows.count:
            work = math.inf
        #: Whether a `metric` can be afforded.
        self.are_few = work <= min(_STEP_WORK + 20 * rows.matrix.stored, _GAP_WORK)
        # Leaving giants out overstates the gap, which is the safe side.
        self._giants = giants if work <= _GAP_WORK else giants[:1]

    @cached_property
    def _rows(self) -> Rows[Any]:
        return self._problem.rows.take(self._giants)

    @cached_property
    def _values(self) -> Floats:
        return self._rows.matrix.take_columns(self._columns - 1).to_dense()

    def metric(self, at: Expansion) -> Diagonal:
        unit = self._unit(at)
        _, sizes, axes = np.linalg.svd(self._roots(at)[0] * unit, full_matrices=False)
        return _GiantMetric(self._problem, at.loss, self._columns, unit, sizes, axes)

    def gap(self, coef: Floats, enough: float) -> float:
        """What the dwarfed columns could gain, once the giants' slopes have absorbed all they can.

        A Newton step assumes that a row's slope can change without limit. But its probabilities
        cannot go below zero, and the gradient that is left over then is the other rows' to use.
        If the gap is under `enough` with nothing absorbed, that upper bound is returned.
        """
        problem, columns = self._problem, self._columns
        at = problem.rows.expand(coef)
        unit, signs = self._unit(at), np.sign(coef[:, columns]).ravel()
        lasso = np.tile(problem.lasso[columns], len(coef)) * unit
        gradient = problem.smooth_gradient(at)[:, columns].ravel() * unit

        def violation(gradient: Floats) -> Floats:
            return gradient + np.where(signs, signs * lasso, -np.clip(gradient, -lasso, lasso))

        size, rest = 2 * problem.objective(at) + 1e-300, violation(gradient)
        if (bound := _squared(rest) / size) <= enough:
            return bound
        roots, shares = self._roots(at)
        roots *= unit
        moving = (signs != 0) | (np.abs(gradient) >= lasso)
        left, sizes, axes = np.linalg.svd(roots * moving, full_matrices=False)
        pulls = -left @ (sizes / np.hypot(1, sizes) / np.hypot(1, sizes) * (axes @ rest))
        # Each probability changes by the share pull / √(weight·probability) of itself.
        falls = -pulls.reshape(shares.shape) / (shares + 1e-300)
        pulls = (pulls.reshape(shares.shape) / falls.max(axis=0, initial=1.0)).ravel()
        # The other rows' part of the gradient may have been lost in rounding the giants'.
        rest = np.abs(violation(gradient + pulls @ roots)) + EPSILON * np.abs(gradient)
        return min(1.0, (_squared(rest) + _squared(pulls)) / size)

    def _unit(self, at: Expansion) -> Floats:
        """For each coefficient, the change of unit curvature without the giants, or 0 if fixed."""
        k = len(at.coef)
        ridge = np.sqrt(self._problem.ridge[self._columns])
        root = np.hypot(math.sqrt(at.loss / (6 * k)) * self._spreads, ridge)
        return (self._problem.free[:, self._columns] / (root + 1e-300)).ravel()

    def _roots(self, at: Expansion) -> tuple[Floats, Floats]:
        """R, where RᵀR is the giants' Hessian, and √(weight·probability) for each row of R."""
        loss, k = self._rows.loss, len(at.coef)
        scores = self._rows.scores(at.coef) + (0.0 if loss.offset is None else loss.offset)
        chances = special.softmax(np.vstack([0 * scores, scores]) if k == 1 else scores, axis=0)
        shares = np.sqrt(loss.weight * chances)
        contrasts = (np.eye(len(chances))[:, None] - chances.T)[..., -k:] * shares[..., None]
        return (contrasts[..., None] * self._values[:, None]).reshape(shares.size, -1), shares


def _squared(vector: Floats) -> float:
    return float(np.sum(np.minimum(np.abs(vector), 1e100) ** 2))


class _GiantMetric(Diagonal):
    def __init__(
        self,
        problem: Problem,
        loss: float,
        columns: Ints,
        unit: Floats,
        sizes: Floats,
        axes: Floats,
    ) -> None:
        super().__init__(problem, loss)
        self._columns, self._unit, self._sizes, self._axes = columns, unit, sizes, axes

    def solve(self, gradient: Floats) -> Floats:
        step, axes = super().solve(gradient), self._axes
        own = gradient[:, self._columns].ravel() * self._unit
        along = axes @ own
        own -= along @ axes
        # The giants would magnify what rounding left along the axes, so it is taken out again.
        own += (along * np.hypot(1, self._sizes) ** -2 - axes @ own) @ axes
        step[:, self._columns] = (own * self._unit).reshape(len(step), -1)
        return step
