"""What a training column held, and any other table's column read in the same way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.linalg.arrays import Bools, Floats
from separatrix.tables import cells, doubts, spellings
from separatrix.tables.account import quoted
from separatrix.tables.cells import AmbiguousCell, Notation
from separatrix.tables.notes import Notes
from separatrix.tables.options import Reading, option
from separatrix.tables.table import SHORT, Places, each_column
from separatrix.tables.values import Block, Categories, Truths, Values, as_categories

Kind = Literal["number", "date", "logical", "text", "pairs"]
_FEWEST_IN_A_BLOCK = 2
_FEWEST_TEXTS_IN_A_BLOCK = 10
_BLOCK_CELLS = 1 << 17
#: polars brings any mixture of these to one type with no more rounding than float64 has.
_NUMBER_TYPES = {
    *(pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8),
    *(pl.UInt32, pl.UInt16, pl.UInt8),
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    #: For text: the spellings that new rows are brought to.
    spellings: tuple[str, ...] = ()
    date_format: str | None = None
    #: What a missing value becomes, if anything.
    fill: float | str | None = None
    #: For numbers: their currency or percent sign, and the training table's decimal mark.
    unit: str | None = None
    decimal: str | None = None
    #: The power of ten that no training value passed, by which 50 is told from 50%.
    magnitude: int | None = None


@dataclass
class ColumnReader:
    """Reads the columns of one batch of rows."""

    reading: Reading
    notation: Notation
    places: Places
    #: What earlier batches of the same table have shown.
    date_formats: dict[str, str | None] = field(default_factory=dict)

    def read_all(
        self, columns: Iterable[Column], frame: pl.DataFrame, source: Mapping[str, str]
    ) -> tuple[Mapping[str, Values], Notes]:
        """`read` each column. `source` has what the frame calls them."""
        by_name = {column.name: column for column in columns}

        def read(name: str) -> tuple[Values, Notes]:
            own = Notes(frame.height)
            return self.read(by_name[name], frame[source[name]], own), own

        numeric = [name for name, c in by_name.items() if c.kind == "number" and c.unit != "%"]
        plain = self.plain_block(frame, {name: source[name] for name in numeric})
        notes = Notes(frame.height)
        if len(plain) == len(by_name):
            return plain, notes
        inputs: dict[str, Values] = dict.fromkeys(by_name)
        inputs.update(plain)
        rest = [name for name in inputs if inputs[name] is None]
        for name, found in zip(rest, each_column(read, rest, frame.height), strict=True):
            inputs[name] = found[0]
            notes.extend(found[1])
        return inputs, notes

    def plain_block(self, frame: pl.DataFrame, source: Mapping[str, str]) -> Block:
        """The columns that hold only ordinary numbers and gaps, read at once.

        Any cell that calls for judgement leaves its column out. `source` has the frame's names.
        """
        parts: list[tuple[Sequence[str], Floats]] = []
        array: Floats
        if len(source) >= _FEWEST_IN_A_BLOCK and frame.height:
            types = dict(zip(frame.columns, map(type, frame.dtypes), strict=True))
            numbers = {c: name for name, c in source.items() if types[c] in _NUMBER_TYPES}
            texts = {c: name for name, c in source.items() if types[c] is pl.String}
            if numbers:  # This copies nothing if the columns lie side by side, as pandas has them.
                array = frame[list(numbers)].to_numpy().T.astype(np.float64, copy=False)
                parts.append((list(numbers.values()), array))
            if len(texts) >= _FEWEST_TEXTS_IN_A_BLOCK and frame.height < SHORT:
                spans = pool.spans(len(texts), _BLOCK_CELLS // frame.height)
                columns = list(texts)
                pieces = (frame[columns[start:stop]] for start, stop in spans)
                for found, array in pool.run(self._plain_texts, pieces):
                    parts.append(([texts[column] for column in found], array))
        if not parts:
            return Block([], np.empty((0, frame.height)), np.empty(0, bool))
        names = [name for some, _ in parts for name in some]
        array = np.concatenate([array for _, array in parts]) if parts[1:] else parts[0][1]
        return _without_infinities(names, self._without_na_numbers(array))

    def _plain_texts(self, texts: pl.DataFrame) -> tuple[Iterable[str], Floats]:
        text = pl.concat(texts.get_columns(), rechunk=True)
        numbers, is_odd = cells.numbers_and_oddities(text, self.notation)
        is_plain: Any = ~is_odd.reshape(texts.width, -1).any(axis=1)
        array = numbers.reshape(texts.width, -1)[is_plain]
        return compress(texts.columns, is_plain.tolist()), array

    def read(self, column: Column, raw: pl.Series, notes: Notes) -> Values:
        """Read new rows as the training column was read. Rows that cannot be get a note."""
        if (column.kind == "pairs") != (raw.dtype == pl.Binary):
            raise DataError("A model fitted on LIBSVM text scores LIBSVM text, and no other does.")
        if column.kind == "pairs":
            return self._pairs(raw)
        if column.kind == "text":
            return self._read_categories(column, raw)
        is_date = raw.dtype in (pl.Date, pl.Datetime)
        if raw.dtype.is_numeric() or raw.dtype.is_temporal() or raw.dtype == pl.Boolean:
            values = as_floats(self._without_na_values(raw))
            _note_other_units(column, raw, values, notes, is_plain=True)
            is_wrong = np.isinf(values)
            if is_date != (column.kind == "date"):
                is_wrong = ~np.isnan(values)
        else:
            text = self._as_text(raw).cast(pl.String)
            values = as_floats(self._parse(column, text, notes))
            is_wrong = ~np.isfinite(values)
            if is_wrong.any():
                is_wrong[is_wrong] = ~cells.are_markers(text.filter(is_wrong)).to_numpy()
        if column.kind == "number":
            values = self._without_na_numbers(values)
        if column.kind == "logical":
            is_wrong |= ~np.isin(values, (0, 1)) & ~np.isnan(values)
        wanted = "true or false" if column.kind == "logical" else f"a {column.kind}"
        notes.add(is_wrong, f"{column.name} is not {wanted}", raw)
        return Truths(np.where(is_wrong, np.nan, values)) if column.kind == "logical" else values

    def _parse(self, column: Column, text: pl.Series, notes: Notes) -> pl.Series:
        if column.kind == "date":
            return cells.days(text, self.reading.date_format or self._date_format(column, text))
        if column.kind == "logical":
            lowered = text.str.strip_chars().str.to_lowercase()
            return lowered.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        notation = self.notation
        if notation.decimal is None and column.decimal == ",":
            notation = replace(notation, doubts_points=True)
        plain = cells.plain_numbers(text, notation)
        try:
            numbers = cells.numbers(text, notation) if plain is None else plain
        except AmbiguousCell as doubt:
            raise self._ambiguous(column.name, doubt) from None
        if plain is None or column.unit == "%":
            _note_other_units(column, text, as_floats(numbers), notes, is_plain=plain is not None)
        return numbers

    def _date_format(self, column: Column, text: pl.Series) -> str | None:
        """The new table's own order of day and month or, where it shows none, the training's."""
        if self.date_formats.get(column.name) is None:
            try:
                found = cells.find_date_format(text.unique().str.strip_chars())
            except AmbiguousCell as doubt:
                if column.date_format not in doubt.values:
                    raise self._ambiguous(column.name, doubt) from None
                found = column.date_format
            self.date_formats[column.name] = found
        return self.date_formats[column.name] or column.date_format

    def _read_categories(self, column: Column, raw: pl.Series) -> Categories:
        if raw.dtype.is_float():
            categories = as_categories(as_floats(self._without_na_values(raw)))
        else:
            categories = spellings.tidy_categories(self._as_text(raw).cast(pl.String))
        if self.reading.letter_case != "keep":
            categories = spellings.respell(categories, column.spellings)
        unknown = set(categories.levels).difference(column.spellings)
        return spellings.renamed(categories, dict.fromkeys(unknown & set(doubts.TEXT_MARKERS)))

    def _as_text(self, raw: pl.Series) -> pl.Series:
        if raw.dtype.is_nested() or raw.dtype == pl.Object:
            raise DataError(
                f"Column {quoted(raw.name)} holds {raw.dtype} values, not numbers or text. "
                "Give it one value a cell, or remove it from the formula."
            )
        return self._without_na_values(raw if raw.dtype == pl.Enum else raw.cast(pl.String))

    def _without_na_values(self, raw: pl.Series) -> pl.Series:
        if not self.reading.na_values or raw.dtype.is_temporal() or raw.dtype == pl.Boolean:
            return raw
        markers = pl.Series(self.reading.na_values)
        if raw.dtype.is_numeric():
            cell, markers = pl.first().cast(pl.Float64), markers.cast(pl.Float64, strict=False)
        else:
            cell = pl.first().cast(pl.String).str.strip_chars()
        is_known = ~cell.is_in(markers.drop_nulls().to_list())
        return raw.to_frame().select(pl.when(is_known).then(pl.first())).to_series()

    def _without_na_numbers(self, values: np.ndarray) -> np.ndarray:
        """-999 means missing however it is written, as in -999.0 or -999,00."""
        if not self.reading.na_values:
            return values
        markers = pl.Series(self.reading.na_values).cast(pl.Float64, strict=False).drop_nulls()
        return np.where(np.isin(values, markers.to_numpy()), np.nan, values)

    def _pairs(self, raw: pl.Series) -> Values:
        from separatrix.tables.libsvm import read_pairs

        return read_pairs(raw, self.places)

    def _ambiguous(self, name: str, doubt: AmbiguousCell) -> DataError:
        choices = " or ".join(option(doubt.option, value) for value in doubt.values)
        return DataError(
            f"Column {quoted(name)} is ambiguous: {quoted(doubt.cell)} could be {doubt.readings}. "
            f"Say which, with {choices}."
        )


def _without_infinities(names: Sequence[str], array: Floats) -> Block:
    with np.errstate(all="ignore"):
        is_suspect: Bools = ~np.isfinite(np.einsum("ij->i", array))  # Twice as fast as `sum`.
    infinite = [row for row in np.flatnonzero(is_suspect) if np.isinf(array[row]).any()]
    if not infinite:
        return Block(names, array, is_suspect)
    kept = np.delete(np.arange(len(names)), infinite)
    return Block([names[row] for row in kept.tolist()], array[kept], is_suspect[kept])


def _note_other_units(
    column: Column, raw: pl.Series, values: np.ndarray, notes: Notes, *, is_plain: bool
) -> None:
    """€50 is not $50. A fraction and a percentage are the same thing, but 50 and 50% are not."""
    if column.magnitude is None:
        return
    has_sign = np.zeros(len(raw), bool)
    if not is_plain:
        unit = cells.units(raw).set(pl.Series(np.isnan(values)), None)
        has_sign = unit.is_not_null().to_numpy()
        if column.unit is not None:
            is_other = unit != column.unit
            reason = f"{column.name} was in {column.unit} in the training data"
        else:
            is_other = (unit == "%") & (column.magnitude > 0)
            reason = f"{column.name} had no % sign in the training data"
        notes.add(is_other.fill_null(False).to_numpy(), reason, raw)
    if column.unit == "%":
        is_large = np.abs(values) > 10.0 ** np.clip(column.magnitude, 0, 300)
        notes.add(is_large & ~has_sign, f"{column.name} needs a % sign, or a fraction", raw)


def as_floats(raw: pl.Series) -> np.ndarray:
    """Dates and durations become days, and times of day become hours."""
    if raw.dtype in (pl.Date, pl.Datetime):
        raw = raw.dt.epoch("us") / cells.MICROSECONDS_PER_DAY
    elif raw.dtype == pl.Duration:
        raw = raw.dt.total_microseconds() / cells.MICROSECONDS_PER_DAY
    elif raw.dtype == pl.Time:
        raw = raw.to_physical() / 3600e9
    return raw.cast(pl.Float64).to_numpy()
