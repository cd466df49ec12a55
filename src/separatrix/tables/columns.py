"""What a column holds: decided once from the training data, then used to read any other."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.tables import cells, doubts, spellings
from separatrix.tables.account import Remark, counted, listing, quoted
from separatrix.tables.cells import AmbiguousCell, Notation
from separatrix.tables.grammar import written_name
from separatrix.tables.notes import Notes
from separatrix.tables.options import Reading, option
from separatrix.tables.screening import Counts
from separatrix.tables.table import Places, each_column
from separatrix.tables.values import Categories, Truths, Values, as_categories

Kind = Literal["number", "date", "logical", "text", "pairs"]
_TRUTHS = {"true": 1.0, "false": 0.0}
# Digits that a float would not give back: leading zeros, or too many.
_CODE = r"^\s*(0\d+|-?\d{16,})\s*$"
_LEADING_ZERO = re.compile(r"\n *(0\d{2,}) *\n")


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
    remarks: list[Remark] = field(default_factory=list)
    #: What earlier batches of the same table have shown.
    date_formats: dict[str, str | None] = field(default_factory=dict)

    def infer(self, raw: pl.Series, *, as_labels: bool = False) -> tuple[Column, Values]:
        """Decide what a training column holds. With `as_labels`, numbers and text may mix."""
        name, dtype = raw.name, raw.dtype
        if dtype == pl.Binary:
            return Column(name, "pairs"), self._pairs(raw)
        if dtype == pl.Boolean:
            return Column(name, "logical"), Truths(_as_floats(raw))
        if as_labels and (dtype == pl.String or dtype.is_integer()):
            text = self._as_text(raw)
            if text.unique().str.contains(_CODE).any():
                return Column(name, "text"), spellings.tidy_categories(text)
        if dtype.is_numeric() or dtype.is_temporal():
            column = Column(name, "date" if dtype in (pl.Date, pl.Datetime) else "number")
            values = _as_floats(self._without_na_values(raw))
        elif dtype in (pl.Enum, pl.Categorical):
            return Column(name, "text"), spellings.tidy_categories(self._as_text(raw))
        else:
            text = self._as_text(raw)
            try:
                column, values = self._infer_text(text, as_labels)
            except AmbiguousCell as doubt:
                raise self._ambiguous(name, doubt) from None
        if column.kind == "date":
            if not dtype.is_temporal() and self.reading.date_format is None:
                doubts.reject_doubtful_century(text, values, self.places)
            self._remark(name, "date", "dates, used as days since 1970-01-01")
        if column.kind != "number":
            return column, values
        values = self._without_na_numbers(values)
        largest = np.fmax.reduce(np.abs(values), initial=1.0)
        if largest == math.inf:
            row = int(np.argmax(np.isinf(values)))
            raise DataError(
                f"Column {quoted(name)} has infinity ({quoted(raw[row])}) in {self.places(row)}. "
                "Correct that cell, or empty it."
            )
        if dtype == pl.String and not as_labels:
            self._remark_on_numbers(raw, values)
        magnitude = math.ceil(math.log10(largest))
        return replace(column, decimal=self.notation.decimal, magnitude=magnitude), values

    def glance(self, raw: pl.Series) -> Kind | None:
        """What a long column of ever-changing text seems to hold. Listing its values is slow."""
        if raw.dtype != pl.String or len(raw) < 2000:
            return None
        sample = raw.gather_every(len(raw) // 200).drop_nulls()
        if len(sample) < 50 or sample.n_unique() < 0.75 * len(sample):
            return None
        try:
            return replace(self, remarks=[]).infer(sample)[0].kind
        except DataError:
            return None

    def _infer_text(self, text: pl.Series, as_labels: bool) -> tuple[Column, Values]:
        name = text.name
        plain = cells.plain_numbers(text, self.notation)
        if plain is not None and plain.count():
            return Column(name, "number"), plain.to_numpy()
        if self.glance(text) in ("number", "date"):
            column, parsed, _ = self._numbers_or_dates(text)
            if cells.are_markers(text.filter(parsed.is_null())).all():
                return self._with_unit(column, text), parsed.to_numpy()
        categories = spellings.tidy_categories(text)
        levels = categories.levels
        is_marker = np.fromiter(map(cells.is_marker, levels), bool, len(levels))
        words = [level for level, skip in zip(levels, is_marker, strict=True) if not skip]
        if not words and (len(levels) < 2 or set(levels) <= set(doubts.TEXT_MARKERS)):
            return Column(name, "number"), np.full(len(text), np.nan)
        if words and all(word.lower() in _TRUTHS for word in words):
            truths = np.array([_TRUTHS.get(level.lower(), np.nan) for level in levels])
            return Column(name, "logical"), Truths(_by_row(truths, categories))
        if not cells.has_digits(words):
            return Column(name, "text"), categories
        return self._infer_with_digits(name, categories, is_marker, as_labels)

    def _infer_with_digits(
        self, name: str, categories: Categories, is_marker: np.ndarray, as_labels: bool
    ) -> tuple[Column, Values]:
        """Numbers in some dress, dates, or codes."""
        levels = pl.Series(name, categories.levels, pl.String)
        column, parsed, is_date = self._numbers_or_dates(levels)
        by_level = parsed.to_numpy()
        is_bad = np.isnan(by_level) & ~is_marker
        if not is_bad.any():
            return self._with_unit(column, levels), _by_row(by_level, categories)
        if not as_labels:
            is_good = ~np.isnan(by_level) | is_date.to_numpy()
            if column.kind == "number":
                doubts.reject_other_mark(name, categories, is_bad, self.notation, self.places)
            doubts.reject_stray_text(name, column.kind, categories, is_good, is_bad, self.places)
            if is_good.any():
                self._remark(name, "mixed", f"mixes {column.kind}s and text: used as categories")
        return Column(name, "text"), categories

    def _numbers_or_dates(self, text: pl.Series) -> tuple[Column, pl.Series, pl.Series]:
        """Whichever reading suits more cells, and which cells have the shape of a date."""
        name, is_date = text.name, text.str.contains(cells.DATE_SHAPE).fill_null(False)
        numbers = cells.numbers(text.set(is_date, None), self.notation)
        date_format = self.reading.date_format
        if is_date.sum() > numbers.count():
            date_format = date_format or cells.find_date_format(text)
        elif date_format is None:
            return Column(name, "number"), numbers, is_date
        days = cells.days(text, date_format)
        if max(days.count(), is_date.sum()) <= numbers.count():
            return Column(name, "number"), numbers, is_date
        return Column(name, "date", date_format=date_format), days, is_date

    def _with_unit(self, column: Column, text: pl.Series) -> Column:
        unit = cells.usual_unit(cells.units(text)) if column.kind == "number" else None
        if unit == "%":
            self._remark(column.name, "percent", "percentages, read as fractions: 12% is 0.12")
        return replace(column, unit=unit)

    def _remark_on_numbers(self, text: pl.Series, values: np.ndarray) -> None:
        name, gaps = text.name, np.isnan(values)
        first = "\n".join(["", *filter(None, text.head(1000).to_list()), ""])
        if code := _LEADING_ZERO.search(first):
            advice = f"if {code[1]} and the like are codes, write C({written_name(name)})"
            self._remark(name, "leading_zeros", f"used as numbers; {advice}")
        has_markers = np.count_nonzero(gaps) > text.null_count()
        for word in sorted(filter(None, text.filter(gaps).unique())) if has_markers else ():
            if word.strip().lower() in ("none", "nil"):
                said = f"read {quoted(word)} as missing; if it means zero, write 0 in its place"
                self._remark(name, "marker_missing", said)

    def settle_spellings(
        self, name: str, categories: Categories, whole: Counts | None = None
    ) -> Categories:
        """Take out the levels that mean missing, and merge stray spellings."""
        by_label, n_rows = (whole.by_label, whole.n_rows) if whole else (None, 0)
        n_rows = n_rows if by_label else len(categories.codes)
        markers = doubts.missing_markers(categories.by_level(by_label), n_rows)
        if self.reading.na_values is None and markers:
            advice = f"to keep it as a category, use {option('na_values', '')}"
            said = f"read {listing(map(quoted, markers))} as missing; {advice}"
            self._remark(name, "marker_missing", said)
            categories = spellings.renamed(categories, dict.fromkeys(markers))
        categories, merged = spellings.merge_spellings(
            name, categories, self.reading.letter_case, by_label
        )
        if merged:
            self._remark(name, "spellings_merged", f"merged {merged}")
        counts = categories.by_level(by_label).items()
        kept = [(level, n) for level, n in counts if n and level.lower() in cells.MARKERS]
        if kept and self.reading.na_values is None:
            words = listing(f"{quoted(level)} ({counted(n, 'row')})" for level, n in kept)
            advice = f"if it means missing, use {option('na_values', kept[0][0])}"
            self._remark(name, "marker_kept", f"kept {words} as a category; {advice}")
        return categories

    def read_all(
        self, columns: Iterable[Column], frame: pl.DataFrame, source: Mapping[str, str]
    ) -> tuple[dict[str, Values], Notes]:
        """`read` each column. `source` has what the frame calls them."""
        by_name = {column.name: column for column in columns}

        def read(name: str) -> tuple[Values, Notes]:
            own = Notes(frame.height)
            return self.read(by_name[name], frame[source[name]], own), own

        inputs, notes = {}, Notes(frame.height)
        for name, found in zip(by_name, each_column(read, by_name, frame.height), strict=True):
            inputs[name] = found[0]
            notes.extend(found[1])
        return inputs, notes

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
            values = _as_floats(self._without_na_values(raw))
            _note_other_units(column, raw, values, notes, is_plain=True)
            is_wrong = np.isinf(values)
            if is_date != (column.kind == "date"):
                is_wrong = ~np.isnan(values)
        else:
            text = self._as_text(raw).cast(pl.String)
            values = _as_floats(self._parse(column, text, notes))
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
            _note_other_units(column, text, _as_floats(numbers), notes, is_plain=plain is not None)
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
            categories = as_categories(_as_floats(self._without_na_values(raw)))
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

    def _remark(self, name: str, kind: str, text: str) -> None:
        self.remarks.append(Remark(name, kind, text))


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


def _as_floats(raw: pl.Series) -> np.ndarray:
    """Dates and durations become days, and times of day become hours."""
    if raw.dtype in (pl.Date, pl.Datetime):
        raw = raw.dt.epoch("us") / cells.MICROSECONDS_PER_DAY
    elif raw.dtype == pl.Duration:
        raw = raw.dt.total_microseconds() / cells.MICROSECONDS_PER_DAY
    elif raw.dtype == pl.Time:
        raw = raw.to_physical() / 3600e9
    return raw.cast(pl.Float64).to_numpy()


def _by_row(by_level: np.ndarray, categories: Categories) -> np.ndarray:
    return np.append(by_level, np.nan)[categories.codes]
