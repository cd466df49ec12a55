"""A Hessian among some coefficients, held so that coordinate descent on it is cheap.

With d = coef − start, both forms descend on gradient·d + dᵀHd/2 + Σ ridge·coef²/2 + Σ lasso·|coef|.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.jit import compiled
from separatrix.linalg.losses import Loss
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.sparse import gathered_dot


@dataclass(frozen=True)
class Terms:
    """All of the problem but H, with an entry for each chosen coefficient."""

    start: Floats
    gradient: Floats
    ridge: Floats
    lasso: Floats


class Quadratic(ABC):
    #: H itself, where it is held.
    matrix: Floats | None = None

    @abstractmethod
    def descend(self, terms: Terms, coef: Floats, sweeps: int) -> Floats:
        """Improve `coef` in place. Returns a lower bound on what each sweep gained."""

    @abstractmethod
    def curvature_of(self, step: Floats) -> float:
        """dᵀHd. Unless `matrix` is held, d must be the step that `descend` has made so far."""


class GramQuadratic(Quadratic):
    matrix: Floats

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def descend(self, terms: Terms, coef: Floats, sweeps: int) -> Floats:
        slope, gains = terms.gradient + self.matrix @ (coef - terms.start), np.zeros(sweeps)
        _sweep_gram(self.matrix, slope, terms.ridge, terms.lasso, coef, gains)
        return gains

    def curvature_of(self, step: Floats) -> float:
        return float(step @ self.matrix @ step)


class Columns:
    """A matrix as a CSC array, with its rows in order, less a shift in each column."""

    def __init__(self, array: Any, shift: Floats) -> None:
        starts, rows = (index.view(f"u{index.itemsize}") for index in (array.indptr, array.indices))
        self.arrays, self.shift = (starts, rows, array.data), shift

    def places(self, columns: Ints) -> Ints:
        """Where these columns are in `arrays` and `shift`."""
        return columns


class FetchedColumns(Columns):
    """The columns of a wide, dense matrix, each copied out when it is first asked for."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._place = matrix, np.full(matrix.shape[1], -1)
        self._held, self._count = np.empty((0, matrix.shape[0])), 0
        self.shift = np.zeros(matrix.shape[1])

    def places(self, columns: Ints) -> Ints:
        missing = columns[self._place[columns] < 0]
        first, last = self._count, self._count + len(missing)
        if last > len(self._held):
            grown = np.empty((min(4 * last, len(self._place)), self._matrix.shape[0]))
            grown[:first], self._held = self._held[:first], grown

        def fetch(span: tuple[int, int]) -> None:
            some = self._matrix.take_columns(missing[slice(*span)])
            self._held[first + span[0] : first + span[1]] = some.to_dense().T

        pool.run(fetch, pool.spans(len(missing), 96) if len(missing) else [])
        self._place[missing], self._count = np.arange(first, last), last
        # A full column needs no row numbers.
        starts = np.arange(last + 1, dtype=np.uint64) * np.uint64(self._matrix.shape[0])
        self.arrays = starts, np.empty(0, np.uint32), self._held.ravel()
        return self._place[columns]


class ColumnQuadratic(Quadratic):
    """H as Xᵀ·curvature·X, never formed."""

    def __init__(self, columns: Columns, loss: Loss, curvature: Floats, chosen: Bools) -> None:
        self._columns, self._loss, self._curvature = columns, loss, curvature
        self._has_intercept = bool(chosen[0, 0])
        self._own = [loss.own_curvature(curvature, k) + 1e-150 for k in range(loss.k)]
        self._chosen = [columns.places(np.flatnonzero(row[1:])) for row in chosen]
        ends = np.cumsum(chosen.sum(axis=1))
        self._slopes = [slice(e - len(c), e) for e, c in zip(ends, self._chosen, strict=True)]
        self._moments = [np.empty((2, len(some))) for some in self._chosen]
        for some, own, moments in zip(self._chosen, self._own, self._moments, strict=True):
            _column_moments(*columns.arrays, some, own, self._has_intercept, moments)
        self._shuffle = np.random.default_rng(0)
        #: How far the descent has moved each score.
        self._moved = np.zeros(curvature.shape)
        # Rare columns settle last and cost least, so a sweep visits them several times.
        self._visits = []
        for some in self._chosen:
            length = np.diff(columns.arrays[0])[some] + 16.0
            repeats = np.clip(np.sqrt(length.sum() / max(1, len(some)) / length) * 2, 1, 8).astype(
                int
            )
            self._visits.append(np.arange(len(some)).repeat(repeats))

    def _response(self, scores: Floats, k: int) -> Floats:
        """How each row's slope in score k responds to this change of scores."""
        if self._loss.k == 1:
            return self._own[0] * scores[0]
        p = self._curvature
        return self._loss.weight * p[k] * (scores[k] - np.einsum("ki,ki->i", p, scores))

    def curvature_of(self, step: Floats) -> float:
        return sum(
            float(self._response(self._moved, k) @ moved) for k, moved in enumerate(self._moved)
        )

    def descend(self, terms: Terms, coef: Floats, sweeps: int) -> Floats:
        gains = np.zeros(sweeps)
        for sweep in range(sweeps):
            for k in range(self._loss.k):
                pool.checkpoint()
                gains[sweep] += self._sweep_class(terms, coef, k)
        return gains

    def _sweep_class(self, terms: Terms, coef: Floats, k: int) -> float:
        """Move each coefficient together with the intercept, as if its column were centred."""
        some, slopes, own = self._chosen[k], self._slopes[k], self._own[k]
        response, gradient = self._response(self._moved, k), terms.gradient[slopes]
        mean, before, unswept = self._moments[k][0], coef[slopes].copy(), response.copy()
        centre, lift = mean - self._columns.shift[some], 0.0
        if self._has_intercept:
            gradient = gradient - centre * terms.gradient[slopes.start - 1]
            lift = -(terms.gradient[slopes.start - 1] + response.sum()) / own.sum()
        gain = _sweep_columns(
            *self._columns.arrays,
            some,
            self._shuffle.permutation(self._visits[k]),
            own,
            self._moments[k],
            gradient,
            terms.ridge[slopes],
            terms.lasso[slopes],
            coef[slopes],
            response,
        )
        change = coef[slopes] - before
        if self._loss.k == 1:
            self._moved[k] += (response - unswept) / own
        else:
            _add_columns(*self._columns.arrays, some, change, self._moved[k])
        if self._has_intercept:
            coef[slopes.start - 1] += lift - centre @ change
            self._moved[k] += lift - mean @ change
        return gain + lift * lift * own.sum() / 2


@compiled
def _coordinate_minimum(
    value: float, slope: float, curvature: float, ridge: float, lasso: float
) -> float:
    pull = curvature * value - slope
    if abs(pull) <= lasso:
        return 0.0
    return (pull - lasso if pull > 0 else pull + lasso) / (curvature + ridge)


@compiled
def _sweep_gram(
    gram: Floats, slope: Floats, ridge: Floats, lasso: Floats, coef: Floats, gains: Floats
) -> None:
    for sweep in range(len(gains)):
        for j in range(len(coef)):
            curvature = max(gram[j, j], 1e-100)
            best = _coordinate_minimum(coef[j], slope[j], curvature, ridge[j], lasso[j])
            change = best - coef[j]
            if change != 0:
                coef[j] = best
                gains[sweep] += (curvature + ridge[j]) * change * change / 2
                for other in range(len(coef)):
                    slope[other] += change * gram[j, other]


@compiled
def _column_moments(
    starts: Ints, rows: Ints, data: Floats, chosen: Ints, weight: Floats, centre: bool, out: Floats
) -> None:
    """Each column's weighted mean, or zero, and its weighted sum of squares about that."""
    total = 1e-300
    for i in range(len(weight)):
        total += weight[i]
    for c in range(len(chosen)):
        first = second = 0.0
        begin, end = np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])
        if end - begin == len(weight):
            for i in range(end - begin):
                first += weight[i] * data[begin + i]
                second += weight[i] * data[begin + i] * data[begin + i]
        else:
            for entry in range(begin, end):
                weighted = weight[rows[entry]] * data[entry]
                first += weighted
                second += weighted * data[entry]
        out[0, c] = first / total if centre else 0.0
        out[1, c] = max(second - first * out[0, c], 1e-12 * second + 1e-100)


@compiled
def _add_columns(
    starts: Ints, rows: Ints, data: Floats, chosen: Ints, factors: Floats, out: Floats
) -> None:
    for c in range(len(chosen)):
        factor = factors[c]
        begin, end = np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])
        if factor != 0 and end - begin == len(out):
            for i in range(end - begin):
                out[i] += factor * data[begin + i]
        elif factor != 0:
            for entry in range(begin, end):
                out[rows[entry]] += factor * data[entry]


@compiled
def _sweep_columns(
    starts: Ints,
    rows: Ints,
    data: Floats,
    chosen: Ints,
    order: Ints,
    weight: Floats,
    moments: Floats,
    gradient: Floats,
    ridge: Floats,
    lasso: Floats,
    coef: Floats,
    response: Floats,
) -> float:
    total_response = total_weight = gain = 0.0
    for i in range(len(weight)):
        total_response += response[i]
        total_weight += weight[i]
    for c in order:
        first, last = np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])
        mean, curvature = moments[0, c], moments[1, c]
        slope, is_full = gradient[c] - mean * total_response, last - first == len(weight)
        if is_full:
            for i in range(last - first):
                slope += data[first + i] * response[i]
        else:
            slope += gathered_dot(rows, data, first, last, response)
        best = _coordinate_minimum(coef[c], slope, curvature, ridge[c], lasso[c])
        change = best - coef[c]
        if change != 0:
            coef[c] = best
            gain += (curvature + ridge[c]) * change * change / 2
            total_response += change * mean * total_weight
            if is_full:
                for i in range(last - first):
                    response[i] += change * data[first + i] * weight[i]
            else:
                for entry in range(first, last):
                    response[rows[entry]] += change * data[entry] * weight[rows[entry]]
    return gain
