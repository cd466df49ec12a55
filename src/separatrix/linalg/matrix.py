"""The products that solvers need from a table of features, whatever holds it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from separatrix.linalg.arrays import Floats, Ints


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

    @abstractmethod
    def times(self, coef: Floats) -> Floats:
        """X·coef, for coef of shape (p,) or (p, k)."""

    @abstractmethod
    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ·values, for values of shape (n,) or (n, k)."""

    @abstractmethod
    def gram(self, weight: Floats) -> Floats:
        """Xᵀ·diag(weight)·X."""

    @abstractmethod
    def take(self, rows: Ints) -> "Matrix":
        """The chosen rows."""

    @abstractmethod
    def to_dense(self) -> Floats:
        """All values as an array, which callers must not change. For small matrices only."""

    @abstractmethod
    def moments(self, weight: Floats) -> Moments: ...

    @abstractmethod
    def standardised(self, center: Floats, scale: Floats) -> "Matrix":
        """(X − center) / scale, with no copy of X and no loss of precision from a large center."""
