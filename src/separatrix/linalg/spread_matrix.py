"""Blocks of rows that live elsewhere, as one `Matrix`. Values for each row are spread too."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import Any, NoReturn, Self

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.matrix import Matrix, Moments, Response
from separatrix.linalg.spread import Spread, each, total

#: The most values that a sample of the rows may bring into this process.
_MOST_GATHERED = 1 << 22


@dataclass(frozen=True)
class Extent:
    """The size of one block, and what its products cost."""

    shape: tuple[int, int]
    stored: int
    pass_cost: float
    gram_cost: float

    @classmethod
    def of(cls, features: Features) -> Self:
        matrix = _wrapped(features)
        return cls(matrix.shape, matrix.stored, matrix.pass_cost, matrix.gram_cost)


class SpreadFeatures(Spread):
    """Validated features, in blocks of which none is empty."""

    def __init__(self, blocks: Spread, extents: list[Extent], header: Any = None) -> None:
        super().__init__(blocks.home, blocks.recipe)
        self.extents = extents
        sizes = [extent.shape[0] for extent in extents]
        self.shape = sum(sizes), extents[0].shape[1]
        #: A frame or array with the same columns, and no rows.
        self.header = np.empty((0, self.shape[1])) if header is None else header
        #: How many rows each block has, and the number of its first.
        self.sizes = Spread.of(self.home, sizes)
        self.first = Spread.of(self.home, [0, *accumulate(sizes[:-1])])


class SpreadMatrix(Matrix, Spread):
    """In a job it is the block's own matrix."""

    def __init__(self, features: SpreadFeatures) -> None:
        self.home, self.shape, self.first = features.home, features.shape, features.first
        self.stored, self.pass_cost, self.gram_cost = (
            sum(map(attrgetter(name), features.extents))
            for name in ("stored", "pass_cost", "gram_cost")
        )
        self._hold(features, np.zeros(self.shape[1]), np.ones(self.shape[1]))

    def _hold(self, features: Spread, center: Floats, scale: Floats) -> Self:
        self._features, self._center, self._scale = features, center, scale
        self.recipe = each(_standardised, features, center, scale).recipe
        return self

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def most_rows(self) -> int:
        """How many rows `gather` should be asked for at most."""
        return max(1000, int(_MOST_GATHERED * self.shape[0] / (self.stored + 4 * self.shape[0])))

    def gather(self, rows: Ints, take: Callable[..., Any], beside: Any) -> tuple[Matrix, list[Any]]:
        """These ascending rows, brought here, and ``take(beside, its rows)`` from each block."""

        def part(X: Features, first: int, other: Any) -> tuple[list[Features], list[Any]]:
            own = rows[slice(*np.searchsorted(rows, [first, first + X.shape[0]]))] - first
            return [X[own]], [take(other, own)]

        blocks, others = total(part, self._features, self.first, beside)
        return _standardised(stacked(blocks), self._center, self._scale), others

    def times(self, coef: Floats) -> Floats:
        return each(lambda X: X.times(coef), self)

    def transposed_times(self, values: Floats) -> Floats:
        return total(lambda X, values: X.transposed_times(values), self, values)

    def bordered_gram(self, weight: Floats, *, rough: bool = False) -> Floats:
        return total(lambda X, weight: X.bordered_gram(weight, rough=rough), self, weight)

    def squared_lengths(self) -> Floats:
        return each(lambda X: X.squared_lengths(), self)

    def moments(self, weight: Floats) -> Moments:
        return total(_weighed_moments, self, weight, join=_pooled)[1]

    def standardised(self, center: Floats, scale: Floats) -> Self:
        center, scale = self._center + center * self._scale, self._scale * scale
        return copy.copy(self)._hold(self._features, center, scale)

    def take_columns(self, columns: Ints) -> Self:
        some, share = copy.copy(self), max(1, len(columns)) / self.shape[1]
        some.shape, some.stored = (self.shape[0], len(columns)), int(self.stored * share)
        some.pass_cost, some.gram_cost = self.pass_cost * share, self.gram_cost * share
        features = each(lambda X: X[:, columns], self._features)
        return some._hold(features, self._center[columns], self._scale[columns])

    def sweep(self, coef: Floats, respond: Response) -> Floats:
        needs_memory()

    def take(self, rows: Ints) -> Matrix:
        needs_memory()

    def by_column(self) -> tuple[Any, Floats]:
        needs_memory()

    def to_dense(self) -> Floats:
        needs_memory()


def needs_memory(what: str = "This") -> NoReturn:
    raise DataError(
        f"{what} needs all the rows in memory, and these are on disk or in Dask. "
        "Use a sample of them that fits."
    )


def stacked(blocks: list[Features]) -> Features:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_array, blocks)), format="csr")
    return np.vstack(blocks)


def _wrapped(features: Features) -> Matrix:
    from separatrix.linalg.storage import as_matrix

    return as_matrix(features)


def _standardised(features: Features, center: Floats, scale: Floats) -> Matrix:
    matrix = _wrapped(features)
    return matrix.standardised(center, scale) if center.any() or (scale != 1).any() else matrix


def _weighed_moments(X: Matrix, weight: Floats) -> tuple[float, Moments]:
    return float(weight.sum()), X.moments(weight)


def _pooled(one: tuple[float, Moments], other: tuple[float, Moments]) -> tuple[float, Moments]:
    """No square is formed, so nothing overflows, and a constant column's spread stays zero."""
    (v, a), (w, b) = one, other
    if not (v and w):
        return one if v else other
    s, t = v / (v + w), w / (v + w)
    with np.errstate(all="ignore"):
        apart = b.mean - a.mean
        within = np.hypot(np.sqrt(s) * a.spread, np.sqrt(t) * b.spread)
        return v + w, Moments(a.mean + t * apart, np.hypot(within, np.sqrt(s * t) * apart))
