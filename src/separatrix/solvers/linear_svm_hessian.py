"""The linear SVM's Newton equations: by Cholesky with few columns, else by conjugate gradients."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.linalg.matrix import Matrix
from separatrix.solvers.linear_svm_problem import Problem

_MOST_FACTORED_COLUMNS = 4000
_MOST_CONJUGATE_STEPS = 500


class TooSlowError(Exception):
    """Conjugate gradients have taken all the steps that they were allowed."""


class Hessian:
    """Solves Newton's equations, whose matrix is the penalty's plus Σ rateᵢxᵢxᵢᵀ over the band."""

    def __init__(self, X: Matrix, rate: Floats, problem: Problem) -> None:
        self.X, self.rate, self.spread = X, rate, problem.spread
        self.is_factored = X.shape[1] <= _MOST_FACTORED_COLUMNS and is_narrow(problem.X, 30)
        self.band = np.zeros(len(rate), np.bool_)
        self.weight = 0.0
        self.gram: Floats

    def solve(
        self, band: Bools, residual: Floats, excess: float, allowance: Iterator[int]
    ) -> tuple[Floats, float]:
        """The steps in β and the intercept. A conjugate step uses an item of `allowance`."""
        rows = np.flatnonzero(band)
        rate = self.rate[rows]
        self.weight = float(rate.sum())
        if not len(rows):  # Nothing curves the intercept, so the line search has to size its step.
            self.band = band
            return residual, excess / float(self.rate.max())
        # Centring the band on its own mean uncouples the intercept.
        if self.is_factored:
            self._follow(band, rows, rate)
            gram, size = self.gram, self.weight * self.spread**2
            mean = gram[0, 1:] / self.weight
            if np.any(1 + gram.diagonal()[1:] - gram[0, 1:] * mean < 1e-11 * size):
                # Huge values outside the band have dragged a column's centre far from those in it.
                recentred = self.X.take(rows).standardised(mean, np.ones(len(mean)))
                gram, size = recentred.bordered_gram(rate), 0 * size
            step = _factored(gram, size, self.weight, residual - excess * mean)
        else:
            X = self.X.take(rows)
            moments = X.moments(rate)
            mean, diagonal = moments.mean, 1 + self.weight * moments.spread**2
            step = _conjugate_gradients(X, rate, diagonal, residual - excess * mean, allowance)
        return step, excess / self.weight - float(mean @ step)

    def _follow(self, band: Bools, rows: Ints, rate: Floats) -> None:
        """Bring the Gram matrix up to date, from the rows that came and went if those are fewer."""
        changed = band != self.band
        # Single precision will do while its rounding is small beside the penalty.
        rough = bool(self.weight * self.spread.max() ** 2 < 1e6) and self.X.shape[1] > 30
        if np.count_nonzero(changed) + 2 * self.X.shape[1] >= len(rows) or not self.band.any():
            self.gram = self.X.gram_of(rows, rate, rough=rough)
        else:
            if len(came := np.flatnonzero(changed & band)):
                self.gram += self.X.gram_of(came, self.rate[came], rough=rough)
            if len(went := np.flatnonzero(changed & self.band)):
                self.gram -= self.X.gram_of(went, self.rate[went], rough=rough)
        self.band = band


def _factored(gram: Floats, size: Floats, weight: float, residual: Floats) -> Floats:
    """`size` is that of any terms that have passed through the diagonal and left their rounding."""
    floor, mean = np.abs(gram.diagonal()[1:]) + size, gram[0, 1:] / weight
    for ridge in (1e-14, 1e-11, 1e-8, 1e-5, 1e-2):  # Rounding may swamp the penalty.
        matrix = gram[1:, 1:] - gram[1:, :1] * mean
        matrix.flat[:: len(mean) + 1] += 1 + ridge * floor
        _, step, failed = lapack.dposv(matrix.T, residual, lower=True, overwrite_a=True)
        if not failed:
            return step
    return residual / (1 + floor)


def is_narrow(X: Matrix, passes: float) -> bool:
    """Whether factoring a Hessian costs less than so many passes over X."""
    p = X.shape[1]
    return p**3 / 50 < passes * (X.stored + 20_000)


def _conjugate_gradients(
    X: Matrix, rate: Floats, diagonal: Floats, residual: Floats, allowance: Iterator[int]
) -> Floats:
    """Stop once the residual, which bounds what is left to gain, is small beside the gain."""
    # The identity plus a low rank suits the method well, so rescale only the outsized columns.
    diagonal = 1 + diagonal / (100 * np.median(diagonal[diagonal >= min(1.01, diagonal.max())]))
    step, direction = np.zeros_like(residual), residual / diagonal
    size, gained, weight = float(residual @ direction), 0.0, float(rate.sum())
    for _ in range(_MOST_CONJUGATE_STEPS):
        pool.checkpoint()
        if not next(allowance, 0):
            raise TooSlowError
        scores = X.times(direction)
        scores -= float(rate @ scores) / weight
        product = direction + X.transposed_times(rate * scores)
        curvature = float(direction @ product)
        if not curvature > 0:
            break
        length = size / curvature
        step += length * direction
        gained += length * size
        residual = residual - length * product
        if float(residual @ residual) < 0.02 * gained:
            break
        scaled = residual / diagonal
        before, size = size, float(residual @ scaled)
        direction = scaled + (size / before) * direction
    return step
