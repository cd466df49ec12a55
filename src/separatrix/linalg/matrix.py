"""The products that solvers need from a table of features, whatever holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.losses import Loss

#: Turns the (k, m) scores of a run of m rows into (k, m) values, and may overwrite the scores.
Response: TypeAlias = Callable[[slice, Floats], Floats]


@dataclass(frozen=True)
class Moments:
    """Weighted statistics of each column, accurate even when the mean dwarfs the spread."""

    mean: Floats
    #: The root mean square about the mean: exactly zero for a constant column.
    spread: Floats


class Matrix(ABC):
    """n rows by p columns. Results are float64, and the stored values are never changed."""

    shape: tuple[int, int]
    #: How many values are stored, which is what a pass costs.
    stored: int
    #: Roughly how long a pass and a rough `gram` of all rows take on one core, in nanoseconds.
    pass_cost: float
    gram_cost: float
    #: How many neighbouring rows can be read for the price of one.
    neighbours = 1

    def sweep_cost(self, k: int) -> float:
        """Roughly how long a pass takes with k sets of coefficients and a likelihood."""
        return self.pass_cost * (k + 3) / 4 + 3 * k * self.shape[0]

    @abstractmethod
    def times(self, coef: Floats) -> Floats:
        """X·coef, for coef of shape (p,) or (p, k)."""

    @abstractmethod
    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ·values, for values of shape (n,) or (n, k)."""

    @abstractmethod
    def sweep(self, coef: Floats, respond: Response) -> Floats:
        """respond(coef·[1 X]ᵀ)·[1 X], reading X once. Both it and coef have shape (k, 1 + p)."""

    def expand(
        self, coef: Floats, loss: Loss, caution: float, curvature: Floats
    ) -> tuple[float, Floats]:
        """The loss and its gradient at `coef`, from one `sweep`, which also fills `curvature`."""
        parts = []

        def respond(rows: slice, scores: Floats) -> Floats:
            if loss.offset is not None:
                scores += loss.offset[:, rows]
            parts.append(loss.differentiate(rows, scores, curvature, caution))
            return scores

        gradient = self.sweep(coef, respond)
        # Sorted, so that the sum does not depend on which thread finished first.
        return sum(sorted(parts)), gradient

    def gram(self, weight: Floats) -> Floats:
        """Xᵀ·diag(weight)·X, for weights that are not negative. Rows of no weight cost nothing."""
        return self.bordered_gram(weight)[1:, 1:].copy()

    @abstractmethod
    def bordered_gram(self, weight: Floats, *, rough: bool = False) -> Floats:
        """The `gram` of [1 X]. A `rough` one may be formed in float32."""

    def gram_of(self, rows: Ints, weight: Floats, *, rough: bool) -> Floats:
        """The `bordered_gram` of some different rows, with a weight for each of those."""
        whole = np.zeros(self.shape[0])
        whole[rows] = weight
        return self.bordered_gram(whole, rough=rough)

    @abstractmethod
    def squared_lengths(self) -> Floats:
        """‖xᵢ‖² for each row."""

    @abstractmethod
    def take(self, rows: Ints) -> "Matrix":
        """The chosen rows."""

    @abstractmethod
    def take_columns(self, columns: Ints) -> "Matrix":
        """The chosen columns, which must be in ascending order."""

    @abstractmethod
    def by_column(self) -> tuple[Any, Floats]:
        """A float64 CSC array and a shift for each column, such that X = array − shift."""

    @abstractmethod
    def to_dense(self) -> Floats:
        """All values as an array, which callers must not change. For small matrices only."""

    @abstractmethod
    def moments(self, weight: Floats) -> Moments: ...

    @abstractmethod
    def standardised(self, center: Floats, scale: Floats) -> "Matrix":
        """(X − center) / scale, with no copy of X and no loss of precision from a large center."""

    def coarse(self) -> "Matrix | None":
        """Of standardised columns, a stand-in with a quick and rough `expand`, if any."""
        return None
