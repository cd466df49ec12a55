"""Decide what a training column holds: numbers, dates, true and false, or categories."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.tables import cells, doubts, spellings
from separatrix.tables.account import Remark, counted, listing, quoted
from separatrix.tables.cells import AmbiguousCell
from separatrix.tables.columns import Column, ColumnReader, Kind, as_floats
from separatrix.tables.grammar import written_name
from separatrix.tables.options import option
from separatrix.tables.screening import Counts
from separatrix.tables.table import LONG, SHORT
from separatrix.tables.values import Block, Categories, Truths, Values

_TRUTHS = {"true": 1.0, "false": 0.0}
# Digits that a float would not give back: leading zeros, or too many.
_CODE = r"^\s*(0\d+|-?\d{16,})\s*$"
_LEADING_ZERO = re.compile(r"\n *(0\d{2,}) *\n")


@dataclass
class ColumnRecogniser(ColumnReader):
    #: The decisions so far that the user should know of.
    remarks: list[Remark] = field(default_factory=list)

    def infer(self, raw: pl.Series, *, as_labels: bool = False) -> tuple[Column, Values]:
        """Decide what a training column holds. With `as_labels`, numbers and text may mix."""
        name, dtype = raw.name, raw.dtype
        if dtype == pl.Binary:
            return Column(name, "pairs"), self._pairs(raw)
        if dtype == pl.Boolean:
            return Column(name, "logical"), Truths(as_floats(raw))
        if as_labels and (dtype == pl.String or dtype.is_integer()):
            text = self._as_text(raw)
            if text.unique().str.contains(_CODE).any():
                return Column(name, "text"), spellings.tidy_categories(text)
        if dtype.is_numeric() or dtype.is_temporal():
            column = Column(name, "date" if dtype in (pl.Date, pl.Datetime) else "number")
            values = as_floats(self._without_na_values(raw))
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
        if (largest := _largest(values)) == math.inf:
            row = int(np.argmax(np.isinf(values)))
            raise DataError(
                f"Column {quoted(name)} has infinity ({quoted(raw[row])}) in {self.places(row)}. "
                "Correct that cell, or empty it."
            )
        if dtype == pl.String and not as_labels:
            self._remark_on_numbers(raw, values)
        return self._number_column(name, largest, column.unit), values

    def infer_plain(
        self, frame: pl.DataFrame, source: Mapping[str, str]
    ) -> tuple[dict[str, Column], Block]:
        """As `infer`, for the columns that `plain_block` reads. `source` has the frame's names."""
        # A fit holds all its rows at once, so long columns are not worth a copy.
        block = self.plain_block(frame, source if frame.height < LONG else {})
        sizes = zip(block, _largest(block.array).tolist(), strict=True)
        return {name: self._number_column(name, size) for name, size in sizes}, block

    def _number_column(self, name: str, largest: float, unit: str | None = None) -> Column:
        magnitude = math.ceil(math.log10(largest))
        return Column(name, "number", unit=unit, decimal=self.notation.decimal, magnitude=magnitude)

    def glance(self, raw: pl.Series) -> Kind | None:
        """What a long column of ever-changing text seems to hold. Listing its values is slow."""
        if raw.dtype != pl.String or len(raw) < SHORT:
            return None
        spaced = raw[np.arange(0, len(raw), len(raw) // 200)]
        sample = [cell for cell in spaced.to_list() if cell is not None]
        if len(sample) < 50 or len(set(sample)) < 0.75 * len(sample):
            return None
        try:
            return replace(self, remarks=[]).infer(pl.Series(raw.name, sample))[0].kind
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
        if not cells.has_digits(words) or (not self.reading.date_format and cells.are_names(words)):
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
        if not self.notation.is_forced:
            doubts.reject_three_decimals_both_ways(text)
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

    def _remark(self, name: str, kind: str, text: str) -> None:
        self.remarks.append(Remark(name, kind, text))


def _largest(values: np.ndarray) -> Any:
    lowest = np.fmin.reduce(values, axis=-1, initial=-1.0)
    return np.maximum(np.fmax.reduce(values, axis=-1, initial=1.0), -lowest)


def _by_row(by_level: np.ndarray, categories: Categories) -> np.ndarray:
    return np.append(by_level, np.nan)[categories.codes]
