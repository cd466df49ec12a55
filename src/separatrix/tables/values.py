"""A column once it has been read: numbers with NaN where missing, or categories."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from separatrix.linalg.arrays import Bools, Floats, Ints
from separatrix.tables.cells import number_text

MISSING = -1
#: Of short columns, about this many cells are looked at together.
_BLOCK_CELLS = 1 << 14
#: Labels that are plainly the event, in lower case.
OBVIOUS_EVENTS = (
    *("yes", "true", "y", "positive", "pos", "+", "success"),
    *("ja", "oui", "sí", "sì", "sim", "tak", "ano", "да", "wahr", "vrai", "waar", "verdadero"),
)


@dataclass(frozen=True)
class Categories:
    #: Each row's position in `levels`, or MISSING.
    codes: Ints
    levels: tuple[str, ...]

    def __getitem__(self, rows: Any) -> "Categories":
        return Categories(self.codes[rows], self.levels)

    def counts(self, weight: Any = None) -> Any:
        return self._unweighted if weight is None else self._tally(weight)

    @cached_property
    def _unweighted(self) -> Any:
        return self._tally(None)

    def _tally(self, weight: Any) -> Any:
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), weight, len(self.levels) + 1)[1:]

    def by_level(self, whole: Mapping[str, int] | None = None) -> dict[str, int]:
        """Each level's rows: here or, if these are a sample, in the `whole` table."""
        counts = zip(self.levels, self.counts().tolist(), strict=True)
        return {level: (whole or {}).get(level, n) for level, n in counts}

    def present(self) -> list[str]:
        return [level for level, count in zip(self.levels, self.counts(), strict=True) if count]

    def codes_in(self, levels: Sequence[str]) -> Ints:
        """Each row's position among other levels, or MISSING where it has none."""
        position = {level: code for code, level in enumerate(levels)}
        lookup = [position.get(level, MISSING) for level in self.levels]
        if lookup == list(range(len(lookup))):
            return self.codes
        return np.array([*lookup, MISSING], dtype=np.int32).take(self.codes)


@dataclass(frozen=True)
class Truths:
    """TRUE and FALSE as 1 and 0: numbers in arithmetic, and categories in a term."""

    numbers: Any

    def __getitem__(self, rows: Any) -> "Truths":
        return Truths(self.numbers[rows])


#: A float64 array, `Categories`, `Truths`, or the CSR array of a LIBSVM file.
Values: TypeAlias = Any


class Block(Mapping[str, Floats]):
    """Columns of numbers, with gaps but no infinity, as the rows of one array."""

    def __init__(self, names: Sequence[str], array: Floats, may_have_gaps: Bools):
        self.names, self.array, self.may_have_gaps = names, array, may_have_gaps

    @cached_property
    def _rows(self) -> dict[str, Floats]:
        return dict(zip(self.names, self.array, strict=True))

    def __getitem__(self, name: str) -> Floats:
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def is_missing(values: Values) -> Bools:
    if isinstance(values, Categories):
        return values.codes == MISSING
    if isinstance(values, Truths):
        return np.isnan(values.numbers)
    return np.isnan(values) if values.ndim == 1 else np.zeros(values.shape[0], bool)


def numbers_where(test: Callable[[Floats], Any], columns: Mapping[str, Values]) -> list[str]:
    """The columns of numbers that pass `test`, which takes them as the rows of an array."""
    names = [name for name, values in columns.items() if isinstance(values, np.ndarray)]
    step = _BLOCK_CELLS // (len(columns[names[0]]) + 1) + 1 if names else 1
    found: list[str] = []
    with np.errstate(all="ignore"):
        for start in range(0, len(names), step):
            some = names[start : start + step]
            block = np.array([columns[n] for n in some]) if step > 1 else columns[some[0]][None]
            found += compress(some, test(block).tolist())
    return found


def finite_columns(columns: Mapping[str, Values]) -> set[str]:
    """The columns of numbers with a finite sum, which therefore have no gap or infinity."""
    if isinstance(columns, Block):
        return set(compress(columns, (~columns.may_have_gaps).tolist()))
    return set(numbers_where(lambda block: np.isfinite(block.sum(axis=1)), columns))


def gaps_in(columns: Mapping[str, Values], finite: Container[str]) -> dict[str, Bools]:
    """Where values are missing, for each column that has any. The `finite` ones have none."""
    found = {name: is_missing(columns[name]) for name in columns if name not in finite}
    return {name: gaps for name, gaps in found.items() if gaps.any()}


def as_categories(values: Values) -> Categories:
    """Any values as categories. Numbers keep their numerical order."""
    if isinstance(values, Categories):
        return values
    if isinstance(values, Truths):
        return Categories(np.fmax(values.numbers, MISSING).astype(np.int32), ("FALSE", "TRUE"))
    is_one = values == 1
    if 0 < np.count_nonzero(is_one) == np.count_nonzero(values) < len(values):
        return Categories(is_one.astype(np.int32), ("0", "1"))  # The usual response needs no sort.
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)]
    codes = np.where(np.isnan(values), MISSING, np.searchsorted(distinct, values))
    return Categories(codes.astype(np.int32), tuple(map(number_text, distinct)))


def level_text(value: object) -> str:
    """A label that the user typed, as `Categories` would spell it."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return number_text(value) if isinstance(value, float) else str(value)


def find_level(value: object, levels: Sequence[str]) -> str | None:
    """The level that the user means: as typed, or else the only one that is nearly so."""
    text = level_text(value)
    if text in levels:
        return text
    near = [level for level in levels if _loosely(level) == _loosely(text)]
    return near[0] if len(near) == 1 else None


def _loosely(text: str) -> float | str:
    text = text.strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def typical_value(values: Values, weight: np.ndarray | None, *, is_label: bool) -> float | str:
    """What fills a gap: the median of numbers, and the commonest of categories."""
    if is_label or not isinstance(values, np.ndarray):
        categories = as_categories(values)
        code = int(np.argmax(categories.counts(weight)))
        if isinstance(values, Categories):
            return categories.levels[code]
        return float(code if isinstance(values, Truths) else categories.levels[code])
    known = ~np.isnan(values)
    if weight is None:
        return float(np.median(values[known]))
    order = np.argsort(values[known])
    below = np.cumsum(weight[known][order])
    middle = [np.searchsorted(below, below[-1] / 2, side) for side in ("left", "right")]
    return float(values[known][order[middle]].mean())


def filled(values: Values, fill: float | str | None) -> Values:
    if fill is None or not (gaps := is_missing(values)).any():
        return values
    if isinstance(values, Categories):
        levels = tuple(dict.fromkeys([*values.levels, str(fill)]))
        return Categories(np.where(gaps, levels.index(str(fill)), values.codes), levels)
    if isinstance(values, Truths):
        return Truths(filled(values.numbers, fill))
    return np.where(gaps, float(fill), values)
