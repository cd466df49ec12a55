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
    def times(self, step: Floats) -> Floats:
        """H·step."""


class GramQuadratic(Quadratic):
    matrix: Floats

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def descend(self, terms: Terms, coef: Floats, sweeps: int) -> Floats:
        slope, gains = terms.gradient + self.times(coef - terms.start), np.zeros(sweeps)
        _sweep_gram(self.matrix, slope, terms.ridge, terms.lasso, coef, gains)
        return gains

    def times(self, step: Floats) -> Floats:
        return np.dot(self.matrix, step)


class Columns:
    """A matrix as a CSC array less a shift in each column."""

    def __init__(self, array: Any, shift: Floats) -> None:
        starts, rows = (index.view(f"u{index.itemsize}") for index in (array.indptr, array.indices))
        self.arrays, self.shift = (starts, rows, array.data), shift


class ColumnQuadratic(Quadratic):
    """H as Xᵀ·curvature·X, never formed."""

    def __init__(self, columns: Columns, loss: Loss, curvature: Floats, chosen: Bools) -> None:
        self._columns, self._loss, self._curvature = columns, loss, curvature
        self._has_intercept = bool(chosen[0, 0])
        self._own = [loss.own_curvature(curvature, k) for k in range(loss.k)]
        self._chosen = [np.flatnonzero(row[1:]) for row in chosen]
        ends = np.cumsum(chosen.sum(axis=1))
        self._slopes = [slice(e - len(c), e) for e, c in zip(ends, self._chosen, strict=True)]
        self._moments = [np.empty((2, len(some))) for some in self._chosen]
        for some, own, moments in zip(self._chosen, self._own, self._moments, strict=True):
            _column_moments(*columns.arrays, some, own, self._has_intercept, moments)
        self._shuffle = np.random.default_rng(0)

    def _scores(self, step: Floats) -> Floats:
        scores = np.empty(self._curvature.shape)
        for k, (some, slopes) in enumerate(zip(self._chosen, self._slopes, strict=True)):
            intercept = step[slopes.start - 1] if self._has_intercept else 0.0
            scores[k] = intercept - self._columns.shift[some] @ step[slopes]
            _add_columns(*self._columns.arrays, some, step[slopes], scores[k])
        return scores

    def _response(self, scores: Floats, k: int) -> Floats:
        """How each row's slope in score k responds to this change of scores."""
        if self._loss.k == 1:
            return self._own[0] * scores[0]
        p = self._curvature
        return self._loss.weight * p[k] * (scores[k] - np.einsum("ki,ki->i", p, scores))

    def times(self, step: Floats) -> Floats:
        scores, product = self._scores(step), np.empty(len(step))
        for k, (some, slopes) in enumerate(zip(self._chosen, self._slopes, strict=True)):
            response = self._response(scores, k)
            _dot_columns(*self._columns.arrays, some, response, product[slopes])
            product[slopes] -= self._columns.shift[some] * response.sum()
            if self._has_intercept:
                product[slopes.start - 1] = response.sum()
        return product

    def descend(self, terms: Terms, coef: Floats, sweeps: int) -> Floats:
        scores, gains = self._scores(coef - terms.start), np.zeros(sweeps)
        for sweep in range(sweeps):
            for k in range(self._loss.k):
                pool.checkpoint()
                gains[sweep] += self._sweep_class(terms, coef, scores, k)
        return gains

    def _sweep_class(self, terms: Terms, coef: Floats, scores: Floats, k: int) -> float:
        """Move each coefficient together with the intercept, as if its column were centred."""
        some, slopes, own = self._chosen[k], self._slopes[k], self._own[k]
        mean, shift = self._moments[k][0], self._columns.shift[some]
        response, gradient, before = self._response(scores, k), terms.gradient[slopes], coef.copy()
        if self._has_intercept:
            gradient = gradient - (mean - shift) * terms.gradient[slopes.start - 1]
        lift = 0.0
        if self._has_intercept:
            lift = -(terms.gradient[slopes.start - 1] + response.sum()) / (own.sum() + 1e-300)
        gain = lift * lift * own.sum() / 2 + _sweep_columns(
            *self._columns.arrays,
            some,
            self._shuffle.permutation(len(some)),
            own,
            self._moments[k],
            gradient,
            terms.ridge[slopes],
            terms.lasso[slopes],
            coef[slopes],
            response,
            scores[k],
        )
        if self._has_intercept:
            moved = coef[slopes] - before[slopes]
            coef[slopes.start - 1] += lift - (mean - shift) @ moved
            scores[k] += lift - mean @ moved
        return gain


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
        for entry in range(np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])):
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
        if factor != 0:
            for entry in range(np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])):
                out[rows[entry]] += factor * data[entry]


@compiled
def _dot_columns(
    starts: Ints, rows: Ints, data: Floats, chosen: Ints, vector: Floats, out: Floats
) -> None:
    for c in range(len(chosen)):
        total = 0.0
        for entry in range(np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])):
            total += data[entry] * vector[rows[entry]]
        out[c] = total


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
    scores: Floats,
) -> float:
    total_response = total_weight = gain = 0.0
    for i in range(len(weight)):
        total_response += response[i]
        total_weight += weight[i]
    for c in order:
        first, last = np.uint64(starts[chosen[c]]), np.uint64(starts[chosen[c] + 1])
        mean, curvature = moments[0, c], moments[1, c]
        slope = gradient[c] - mean * total_response
        for entry in range(first, last):
            slope += data[entry] * response[rows[entry]]
        best = _coordinate_minimum(coef[c], slope, curvature, ridge[c], lasso[c])
        change = best - coef[c]
        if change != 0:
            coef[c] = best
            gain += (curvature + ridge[c]) * change * change / 2
            total_response += change * mean * total_weight
            for entry in range(first, last):
                row, moved = rows[entry], change * data[entry]
                scores[row] += moved
                response[row] += moved * weight[row]
    return gain
