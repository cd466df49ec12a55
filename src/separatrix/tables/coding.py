"""How one variable becomes numbers: the part of an encoding that is learned from rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.tables.account import listing, quoted
from separatrix.tables.formula import Variable
from separatrix.tables.notes import Notes
from separatrix.tables.values import (
    MISSING,
    Categories,
    Truths,
    Values,
    as_categories,
    find_level,
    level_text,
)

#: At most one entry in each row: its column, and its value. Either may be one for all rows.
Slot = tuple[Any, Any]


@dataclass(frozen=True)
class Coding:
    #: For categories, with the reference first.
    levels: tuple[str, ...] | None = None
    #: For poly(): the three-term recurrence of the orthonormal polynomials.
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    @classmethod
    def learn(cls, variable: Variable, values: Values) -> "Coding":
        if variable.is_raw:
            return _AS_IT_IS
        if (degree := variable.degree) is not None:
            if len(np.unique(values)) <= degree:
                raise DataError(
                    f"{variable.label} needs over {degree} distinct values. Lower the degree."
                )
            return cls.orthonormal(degree, partial(moments, values))
        if not (variable.is_categorical or isinstance(values, (Categories, Truths))):
            return _AS_IT_IS
        return cls(tuple(ordered_levels(variable, as_categories(values))))

    @classmethod
    def orthonormal(cls, degree: int, sums: Callable[..., tuple[float, float]]) -> Self:
        """Stieltjes' procedure, which gives the columns of R's poly(). `sums` is as `moments`."""
        centres, norms = list[float](), list[float]()
        for _ in range(degree + 1):
            square, moment = sums(centres, norms)
            centres, norms = [*centres, moment / square], [*norms, square**0.5]
        return cls(None, tuple(centres[:-1]), tuple(norms))

    def names(self, variable: Variable, is_full: bool) -> list[str]:
        """`is_full` keeps the reference level's column."""
        if self.levels is not None:
            return [variable.label + level for level in self.levels[not is_full :]]
        if variable.degree is None or variable.degree == 1:
            return [variable.label]
        return [f"{variable.label}{power + 1}" for power in range(variable.degree)]

    def width(self, variable: Variable, is_full: bool) -> int:
        return (variable.degree or 1) if self.levels is None else len(self.levels) - (not is_full)

    def apply(self, variable: Variable, values: Values, notes: Notes) -> Any:
        """Each row's level, or a list of columns of numbers."""
        if self.levels is not None:
            categories = as_categories(values)
            codes = categories.codes_in(self.levels)
            if (codes == MISSING).any():
                found = pl.Series([*categories.levels, "NaN"]).gather(categories.codes)
                notes.add(codes == MISSING, f"unseen category in {variable.label}", found)
            return codes
        if variable.degree is None:
            return [values]
        if variable.is_raw:
            return [values ** (power + 1) for power in range(variable.degree)]
        unscaled = _polynomials(values, self.centres, self.norms)
        return [p / norm for p, norm in zip(unscaled, self.norms, strict=True)][1:]

    def slots(self, coded: Any, is_full: bool) -> list[Slot]:
        if self.levels is None:
            return list(enumerate(coded))
        column = coded - (not is_full)
        return [(np.maximum(column, 0), column >= 0)]


_AS_IT_IS = Coding()


def ordered_levels(variable: Variable, categories: Categories) -> list[str]:
    """The levels that these rows have, with any reference that C() names moved to the front."""
    levels = categories.present()
    if variable.reference is None:
        return levels
    reference = find_level(variable.reference, categories.levels)
    if reference is None:
        raise DataError(
            f"{variable.label} has no level {quoted(level_text(variable.reference))} to be the "
            f"reference. Its levels are {listing(map(quoted, levels))}."
        )
    return sorted(levels, key=lambda level: level != reference)


def moments(x: np.ndarray, centres: Sequence[float], norms: Sequence[float]) -> tuple[float, float]:
    """The sums of p² and x p², where p is the next polynomial before it is scaled."""
    *_, p = _polynomials(x, centres, norms)
    return float(p @ p), float(x @ p**2)


def _polynomials(x: np.ndarray, centres: Sequence[float], norms: Sequence[float]) -> Iterator[Any]:
    """Each polynomial before it is scaled, from degree 0 to the number of `centres`."""
    previous, current = np.zeros(len(x)), np.ones(len(x))
    yield current
    for centre, norm in zip(centres, norms, strict=False):
        current = current / norm
        previous, current = current, (x - centre) * current - norm * previous
        yield current
