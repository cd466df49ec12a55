"""Counts over every row of a table that is not in memory, where a sample's could mislead.

`prepare` asks about each column as it reads the digest. One pass then answers all the questions,
and `prepare` runs again.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix.linalg.spread import total
from separatrix.tables.cells import Notation
from separatrix.tables.columns import Column, ColumnReader
from separatrix.tables.digest import Digest
from separatrix.tables.doubts import TEXT_MARKERS
from separatrix.tables.notes import Notes
from separatrix.tables.options import Reading
from separatrix.tables.screening import Counts
from separatrix.tables.table import Batch
from separatrix.tables.values import Categories, Truths, Values, is_missing, level_text

#: Above this many distinct values, those with the least hashes stand for the rest.
_MOST_VALUES = 1 << 16
_Question = tuple[str, str]


class _Found(NamedTuple):
    n_known: int
    #: Each value, its number of rows and the first of those.
    values: pl.DataFrame
    #: The least and greatest number, and the largest fractional part.
    bounds: tuple[float, float, float]


class Census:
    def __init__(self, digests: list[Digest], reading: Reading, notation: Notation) -> None:
        self._digests, self._notation = digests, notation
        self._reading = replace(reading, letter_case="keep")
        self._asked: dict[_Question, Column] = {}
        self._answers: dict[_Question, Counts] = {}

    def __call__(self, source: str, column: Column, values: Values, always: bool) -> Counts | None:
        """The counts, if they have been taken. Those that could change nothing never are."""
        digest, question = self._digests[0], (source, column.kind)
        is_sample = len(digest.positions) < digest.n_rows
        if question not in self._answers and is_sample and (always or _is_in_doubt(values)):
            self._asked[question] = replace(column, spellings=TEXT_MARKERS)
        return self._answers.get(question)

    def take(self) -> bool:
        """Answer what has been asked, and say whether anything had been."""
        asked, self._asked = self._asked, {}
        if not asked:
            return False
        digest, how = self._digests[0], (asked, self._reading, self._notation)
        found = total(_count, digest.pieces, digest.first, *how, join=(_joined,) * len(asked))
        witnesses = []
        for (source, kind), (n_known, values, (low, high, fraction)) in zip(
            asked, found, strict=True
        ):
            n_distinct = round(n_known * len(values) / max(values["rows"].sum(), 1))
            by_label = None
            if len(values) < _MOST_VALUES:
                by_label = dict(zip(map(level_text, values["value"]), values["rows"], strict=True))
                if kind == "text" and n_known > 2 * n_distinct:
                    witnesses.append(values["first"].to_numpy())
            span = None if fraction else high - low
            self._answers[source, kind] = Counts(digest.n_rows, n_known, n_distinct, span, by_label)
        if witnesses and len(new := np.setdiff1d(np.concatenate(witnesses), digest.positions)):
            digest.add(new)
        return True


def _is_in_doubt(values: Values) -> bool:
    """Text, a column that is about half missing, and what may be a row counter."""
    gaps = is_missing(values)
    if isinstance(values, Categories) or 0.35 < gaps.mean() < 0.65:
        return True
    if isinstance(values, Truths) or gaps.mean() > 0.5:
        return False
    known = values[~gaps]
    return not (known % 1).any() and len(np.unique(known)) == len(known)


def _count(
    piece: Batch, first: int, asked: Mapping[_Question, Column], reading: Reading, how: Notation
) -> tuple[_Found, ...]:
    reader, found = ColumnReader(reading, how, piece.places), []
    for (source, _), column in asked.items():
        reader.date_formats = {column.name: column.date_format}
        values = reader.read(column, piece.frame[source], Notes(piece.frame.height))
        rows = np.flatnonzero(~is_missing(values))
        if isinstance(values, Categories):
            cells = pl.Series(values.levels, dtype=pl.String).gather(values.codes[rows])
            numbers = np.empty(0)
        else:
            numbers = (values.numbers if isinstance(values, Truths) else values)[rows]
            cells = pl.Series(numbers)
        fraction = (numbers != np.floor(numbers)).any()
        bounds = numbers.min(initial=np.inf), numbers.max(initial=-np.inf), float(fraction)
        frame = pl.DataFrame({"value": cells, "rows": np.ones_like(rows), "first": first + rows})
        found.append(_Found(len(rows), _grouped(frame), bounds))
    return tuple(found)


def _grouped(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.group_by("value").agg(pl.sum("rows"), pl.min("first"))
    return frame.bottom_k(_MOST_VALUES, by=pl.col("value").hash())


def _joined(a: _Found, b: _Found) -> _Found:
    lows, highs, fractions = zip(a.bounds, b.bounds, strict=True)
    values = _grouped(pl.concat([a.values, b.values]))
    return _Found(a.n_known + b.n_known, values, (min(lows), max(highs), max(fractions)))
