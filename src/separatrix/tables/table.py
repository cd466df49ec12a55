"""A table that is open for reading: its column names, and its rows a batch at a time."""

import difflib
import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import polars as pl

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.tables.account import Remark, listing, quoted
from separatrix.tables.cells import Notation, only_gaps_are_unread
from separatrix.tables.grammar import written_name
from separatrix.tables.options import option

Result = TypeVar("Result")

#: With fewer rows than this, most of the time for a column goes on calls, not on cells.
SHORT = 2000
#: From this many rows, a column is worth a thread.
LONG = 20_000
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|summe|gesamt)\s*:?\s*$"
_TOTAL_OR_MEAN = _TOTAL + r"|^\s*(average|mean)\s*:?\s*$"


@dataclass(frozen=True)
class Places:
    """Says where a row is, in the terms that its owner would use to find it."""

    #: How many rows of the table came before these.
    first: int = 0
    #: What the file calls its rows ("line", "sheet row"), and each row's number there.
    unit: str | None = None
    numbers: pl.Series | None = None
    #: The file or partition in which rows are counted, if the table has several.
    within: str | None = None

    def __call__(self, position: int) -> str:
        row = self.first + int(position)
        within = f" of {self.within}" if self.within else ""
        if self.numbers is None:
            return f"row {row} (counting from 0){within}"
        return f"row {row + 1} ({self.unit} {self.numbers[int(position)]}){within}"


@dataclass(frozen=True)
class _Joined(Places):
    """The places of several batches, and the position at which each starts."""

    starts: Sequence[int] = ()
    parts: Sequence[Places] = ()

    def __call__(self, position: int) -> str:
        part = bisect_right(self.starts, position) - 1
        return self.parts[part](position - self.starts[part])


@dataclass(frozen=True)
class Batch:
    frame: pl.DataFrame
    places: Places
    #: Rows of empty cells. A fit ignores them, but scores must stay in step with the input.
    empty: pl.Series | None = None

    def without_empty_rows(self) -> "Batch":
        if self.empty is None or self.places.numbers is None or not self.empty.any():
            return self
        places = replace(self.places, numbers=self.places.numbers.filter(~self.empty))
        return Batch(self.frame.filter(~self.empty), places)


@dataclass
class Table:
    """A stream can be read only once, so choose the columns first."""

    name: str
    columns: Sequence[str]
    #: Yields at least one batch, which holds at least the columns asked for.
    #: If `n_rows` is known, it also takes a start and a stop, and yields those rows as one batch.
    batches: Callable[..., Iterator[Batch]]
    notation: Notation = field(default_factory=Notation)
    remarks: list[Remark] = field(default_factory=list)
    #: Names that head more than one column.
    repeated: frozenset[str] = frozenset()
    #: The formula that the format implies, if it implies one.
    formula: str | None = None
    n_rows: int | None = None

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """Find each name's column: exactly, or else ignoring letter case, spaces and "_"."""
        present = set(self.columns)
        found = {name: name for name in names}
        lost = [name for name in found if name not in present]
        alike = defaultdict(list)
        for column in self.columns if lost else ():
            if column not in found:
                alike[loosely(column)].append(column)
        for name in lost:
            candidates = alike.pop(loosely(name), [])
            if len(candidates) != 1:
                raise DataError(self._no_such_column(name))
            found[name] = candidates[0]
            text = f"taken from the column {quoted(candidates[0])}"
            self.remarks.append(Remark(name, "name_matched", text))
        for column in self.repeated.intersection(found.values()):
            raise DataError(
                f"{self.name} has more than one column named {quoted(column)}. "
                "Rename or remove the others."
            )
        return found

    def _no_such_column(self, name: str) -> str:
        columns = listing(map(quoted, self.columns), 20) or "none"
        advice = _near_miss(name, self.columns) + _misreading(self.columns)
        return f"{self.name} has no column {quoted(name)}.{advice} Its columns are {columns}."

    def read(self, columns: Sequence[str]) -> Batch:
        """All rows of the chosen columns, for a fit."""
        frames: list[pl.DataFrame] = []
        starts, places, measured = [0], [], set[str]()
        for batch in map(Batch.without_empty_rows, self.batches(columns)):
            if frames:
                measured = measured or self.measured(frames[-1])
                frames[-1] = compact(frames[-1], measured)
            frames.append(batch.frame[list(columns)])
            own = batch.places  # It counted the empty rows of earlier batches.
            places.append(own if own.within else replace(own, first=starts[-1]))
            starts.append(starts[-1] + batch.frame.height)
        reject_totals_row(batch)
        if len(frames) == 1:
            return Batch(frames[0], batch.places)
        frames[-1] = compact(frames[-1], measured)
        return Batch(stacked(*frames), _Joined(starts=starts[:-1], parts=places))

    def measured(self, frame: pl.DataFrame) -> set[str]:
        """The columns of text that start with too many different decimals to hold labels."""
        texts = [name for name, kind in frame.schema.items() if kind == pl.String]
        if self.notation.decimal != "." or not texts:
            return set()
        first = frame[texts].head(200).unpivot(variable_name="\0name", value_name="\0cell")
        decimals = first.filter(first["\0cell"].str.contains(r"^-?\d+\.\d+$"))
        counts = decimals.group_by("\0name").n_unique()
        return {name for name, count in counts.iter_rows() if count > 100}


def compact(frame: pl.DataFrame, measured: Container[str]) -> pl.DataFrame:
    """Hold measurements as numbers, which take a quarter of the memory of their text."""
    columns = {column.name: column for column in frame}
    texts = [name for name in columns if name in measured and columns[name].dtype == pl.String]
    if not texts:
        return frame
    for numbers in frame[texts].cast(pl.Float64, strict=False):
        if only_gaps_are_unread(columns[numbers.name], numbers):
            columns[numbers.name] = numbers
    return pl.DataFrame(list(columns.values()))


def each_column(task: Callable[[str], Result], names: Iterable[str], n_rows: int) -> list[Result]:
    """On several threads, if the columns are long. The first column at fault is the one named."""
    if n_rows < LONG:
        return list(map(task, names))

    def attempt(name: str) -> Any:
        try:
            return task(name)
        except DataError as fault:
            return fault

    results = pool.run(attempt, names)
    for fault in filter(lambda result: isinstance(result, DataError), results):
        raise fault
    return results


def _near_miss(name: str, columns: Sequence[str]) -> str:
    folded = {column.casefold(): column for column in columns if len(column) < 200}
    wanted = name.casefold()[:200]
    close = difflib.get_close_matches(wanted, folded, 1)
    close = close or [column for column in folded if len(wanted) > 2 and wanted in column]
    close = close or [column for column in folded if wanted in re.split(r"\W+", column)]
    return f" Did you mean {written_name(folded[close[0]])}?" if close and columns[1:] else ""


def _misreading(columns: Sequence[str]) -> str:
    """What names like these suggest has gone wrong with the whole file."""
    numbers = [name for name in columns if re.fullmatch(r"[-+]?\d[-+\d.,e]*", name)]
    if columns and re.match(r'[\[{]+("|$)|<[!?a-z]', columns[0]):
        return " It looks like JSON or markup. Save the table as CSV."
    if 2 * len(numbers) >= max(len(columns), 1) or any("." in name for name in numbers):
        return " Its first row looks like values: add one that names the columns."
    if len(columns) == 1 and (mark := re.search(r"[,;|]|[^\w\s\"'().-]| ", columns[0])):
        if mark[0] in ",;|":
            return " Each line was read as one cell. Remove any quotes around whole lines."
        return f" If {mark[0]!r} separates the cells, use {option('separator', mark[0])}."
    return ""


def stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    """Parts of one table, whose files may each have stored a column in a type of their own."""
    filled = [frame for frame in frames if frame.height] or list(frames[:1])
    differ = any(f.schema != filled[0].schema for f in filled[1:])
    for name in filled[0].columns if differ else ():
        kinds = {f.schema[name] for f in filled if f[name].count()}
        if any(k.is_temporal() for k in kinds) and any(k.is_numeric() for k in kinds):
            raise DataError(
                f"Column {quoted(name)} holds dates or times in some files and plain numbers in "
                "others. Give it one type, or remove it from the formula."
            )
        if len(kinds) == 1:  # A column of no values may have been given any type.
            filled = [f.cast({name: next(iter(kinds))}) for f in filled]
        elif any(kind in (pl.Enum, pl.Categorical) for kind in kinds):
            filled = [f.cast({name: pl.String}) for f in filled]
    try:
        return pl.concat(filled, how="vertical_relaxed")
    except pl.exceptions.SchemaError as error:
        raise DataError(f"The files give a column types that do not mix: {error}.") from None


def loosely(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", name).casefold())


def reject_totals_row(last: Batch) -> None:
    """A label such as "Total" near the bottom, which no row above has, marks a row of sums."""
    foot = max(last.frame.height - 3, 1)
    for position, column in enumerate(last.frame[:, :21].slice(foot)):
        pattern = _TOTAL if position else _TOTAL_OR_MEAN
        for row, cell in enumerate(column.to_list() if column.dtype == pl.String else ()):
            if re.search(pattern, cell or "") and (last.frame[column.name] == cell).sum() == 1:
                raise DataError(
                    f"Column {quoted(column.name)} has {quoted(cell)} in "
                    f"{last.places(foot + row)}, so that row looks like totals, not data. "
                    "Remove it from the table."
                )
