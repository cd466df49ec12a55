"""The coordinates in which inference is done: an intercept and standardised, unaliased columns.

A column of Unix times is, in its own units, parallel to the intercept to within rounding. Centred
and scaled it is ordinary, so all algebra happens here and only results return to the data's units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.matrix import Matrix, Response

_CELLS_PER_PIECE = 1 << 18


@dataclass(frozen=True)
class Basis:
    """The change between coefficients in the data's units and parameters in standard ones."""

    #: Zero without an intercept, since nothing could then absorb the shift.
    center: Floats
    scale: Floats
    #: The columns that are not aliased.
    kept: Ints
    intercept: bool

    @property
    def size(self) -> int:
        return self.intercept + len(self.kept)

    @cached_property
    def positions(self) -> Ints:
        """Where each parameter stands in [1 X]."""
        return np.append(0, self.kept + 1) if self.intercept else self.kept + 1

    def parameters(self, coef: Floats, intercept: Floats) -> Floats:
        """Standard parameters (equations, size), from coefficients (equations, columns)."""
        slopes = (coef * self.scale)[:, self.kept]
        return (
            np.column_stack([intercept + coef @ self.center, slopes]) if self.intercept else slopes
        )

    def contrasts(self) -> tuple[Floats, Floats]:
        """(C, unit) such that the coefficients are C·θ / unit. Apart, so no variance overflows."""
        unit = np.append(1.0, self.scale)[self.positions]
        contrast = np.eye(self.size)
        if self.intercept:
            contrast[0, 1:] = -(self.center / self.scale)[self.kept]
        return contrast, unit

    def design(self, X: Matrix) -> "Design":
        return Design(X.standardised(self.center, self.scale), self)


@dataclass(frozen=True)
class Design:
    """Z, the data in a basis. Values for rows lie along the last axis, so that loops are long."""

    columns: Matrix
    basis: Basis

    def __len__(self) -> int:
        return self.columns.shape[0]

    def sweep(self, parameters: Floats, respond: Response) -> Floats:
        """respond(θ·Zᵀ)·Z in one pass, for parameters of shape (sets, size)."""
        coef = np.zeros((len(parameters), 1 + self.columns.shape[1]))
        coef[:, self.basis.positions] = parameters
        return self.columns.sweep(coef, respond)[:, self.basis.positions]

    def scores(self, parameters: Floats) -> Floats:
        """Z·θ, from (..., size) to (..., rows)."""
        *leading, size = parameters.shape
        coef = np.zeros((1 + self.columns.shape[1], math.prod(leading)))
        coef[self.basis.positions] = parameters.reshape(coef.shape[1], size).T
        scores = np.add(self.columns.times(coef[1:]).T, coef[0, :, None], order="C")
        return scores.reshape(*leading, len(self))

    def totals(self, values: Floats) -> Floats:
        """Zᵀ·values, from (sets, rows) to (sets, size)."""
        products = self.columns.transposed_times(values.T).T
        return np.column_stack([values.sum(axis=1), products])[:, self.basis.positions]

    def gram(self, weight: Floats) -> Floats:
        """Zᵀ·diag(weight)·Z, for weights of either sign."""
        if weight.min() < 0:
            negative = self.gram(np.maximum(-weight, 0))
            return self.gram(np.maximum(weight, 0)) - negative if weight.max() > 0 else -negative
        positions = self.basis.positions
        return self.columns.bordered_gram(weight)[positions][:, positions]

    def _by_equation(self, root: Floats) -> Floats:
        size = self.basis.size
        return root.reshape(len(root) // size, size, root.shape[1])

    def gram_within(
        self, root: Floats, weight: Callable[[int, int], Floats], *, delicate: bool
    ) -> Floats:
        """rootᵀ·G·root, where G's block for equations a and b is ``gram(weight(a, b))``.

        Forming G squares the condition of Z. If that is `delicate`, rows go through root first.
        """
        by_equation = self._by_equation(root)
        total = np.zeros((root.shape[1], root.shape[1]))
        for a, b in combinations_with_replacement(range(len(by_equation)), 2):
            weights = weight(a, b)
            if delicate:
                block = np.zeros_like(total)
                for rows in self.pieces(root.shape[1]):
                    left, right = self.take(rows).scores(by_equation[[a, b]].transpose(0, 2, 1))
                    block += (left * weights[rows]) @ right.T
            else:
                block = by_equation[a].T @ self.gram(weights) @ by_equation[b]
            total += block if a == b else block + block.T
        return total

    def score_covariances(self, root: Floats) -> Floats:
        """Each row's covariance of scores, (rows, equations, equations), if θ's is root·rootᵀ."""
        by_equation = self._by_equation(root).transpose(0, 2, 1)

        def piece(rows: Ints) -> Floats:
            spread = (self if len(rows) == len(self) else self.take(rows)).scores(by_equation)
            return np.einsum("ari,bri->iab", spread, spread)

        return np.concatenate(pool.run(piece, self.pieces(len(by_equation) * root.shape[1])))

    def to_dense(self) -> Floats:
        values = self.columns.to_dense()[:, self.basis.kept]
        return np.column_stack([np.ones(len(self)), values]) if self.basis.intercept else values

    def take(self, rows: Ints) -> "Design":
        return Design(self.columns.take(rows), self.basis)

    def pieces(self, width: int) -> list[Ints]:
        """Runs of rows, each short enough to hold `width` values a row in the cache."""
        size = max(256, _CELLS_PER_PIECE // max(width, self.columns.stored // len(self), 1))
        return [np.arange(*span) for span in pool.spans(len(self), size)]
