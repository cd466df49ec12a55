"""CSV and its relatives, read in blocks so that memory stays flat and any stream will do.

polars parses the blocks that follow the standard. It misreads the rest (a space before a quote, an
inch mark in a cell), so those go to the csv module, which is slower and more forgiving.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

import polars as pl

from separatrix.errors import DataError
from separatrix.tables import layout
from separatrix.tables.account import quoted
from separatrix.tables.cells import Notation
from separatrix.tables.options import Reading
from separatrix.tables.table import Batch, Places, Table

BLOCK_CHARACTERS = 1 << 23
MAX_LINE_CHARACTERS = 1 << 26
# Commas come last, so that on a tie they are taken for decimal marks.
_SEPARATORS = "\t;|,"
_ONE_NUMBER = re.compile(r"(-?\d+(,\d+)?)?\s*")
_SURPLUS = "\0surplus"


def read_block(stream: TextIO) -> str:
    """The next few megabytes, up to the end of a line."""
    block = stream.read(BLOCK_CHARACTERS)
    rest = stream.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise DataError(
            f"A line is longer than {MAX_LINE_CHARACTERS:,} characters, so this is not a table."
        )
    return block + rest


def open_delimited(name: str, block: str, stream: TextIO, reading: Reading) -> Table:
    """`block` is the start of the text, and `stream` has the rest."""
    head = list(islice(io.StringIO(block[: 1 << 22]), layout.HEAD_ROWS))
    declared = re.fullmatch(r'"?sep=([\t;|, ])"?\s*', head[0]) if head else None
    if declared:
        head[0] = "\n"
    separator = reading.separator or (declared[1] if declared else _find_separator(head))
    rows, last_lines = _records(head, separator)
    header = layout.find_header(rows)
    if header is None:
        raise DataError(f"{name} is empty. Check the export or the command that made it.")
    columns, repeated = layout.name_columns(layout.header_cells(rows, header))
    sample = pl.Series(list(islice(chain(*rows[header + 1 :]), 5000)), dtype=pl.String)
    notation = Notation.of(sample, reading.decimal, doubts_points=separator in ";\t")
    parser = _Parser(name, stream, separator, columns, last_lines[header] + 1, max(map(len, rows)))
    body = block.split("\n", last_lines[header])[last_lines[header] :] or [""]
    remarks = layout.title_remarks(rows[:header])
    return Table(name, columns, lambda _: parser.batches(body.pop()), notation, remarks, repeated)


def _records(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows that can be split, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, last_lines = [], []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            last_lines.append(reader.line_num)
    except csv.Error:
        rows.append(lines[reader.line_num - 1].strip().split(separator))
        last_lines.append(reader.line_num)
    return rows, last_lines


def _find_separator(lines: Sequence[str]) -> str:
    """The separator that gives the most rows one width. csv.Sniffer is misled by titles."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _records(lines, separator)[0] if any(row))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return (count, widths.total() - widths[1]) if width > 1 else (0, 0)

    has_commas = ["," in line for line in lines]
    if any(has_commas) and not has_commas[0] and all(map(_ONE_NUMBER.fullmatch, lines[1:])):
        return ";"  # One column, with decimal commas.
    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else ","


class _Parser:
    def __init__(
        self, name: str, stream: TextIO, separator: str, columns: list[str], line: int, width: int
    ):
        """`width` counts the empty cells that pad a spreadsheet's rows too."""
        self.name, self.stream, self.separator, self.columns = name, stream, separator, columns
        #: The number of the next line to be parsed.
        self.line = line
        self.schema = dict.fromkeys([*columns, _SURPLUS], pl.String)
        self.spare = [f"{_SURPLUS}{position}" for position in range(len(columns) + 1, width)]
        stop = f"\\x{ord(separator):02x}"
        self.standard = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{stop}\n]*)[{stop}\n])*\z'

    def batches(self, block: str) -> Iterator[Batch]:
        n_rows = 0
        while True:
            following = read_block(self.stream)
            block, following = _move_open_quote(block, following)
            if not following:
                block = block.rstrip("\n") + "\n"
            is_standard = self.separator != " " and (
                '"' not in block or pl.Series([block]).str.contains(self.standard).item()
            )
            if is_standard and (parsed := self._parse_standard(block)):
                frame, lines = parsed
            else:
                frame, lines, following = self._parse_forgivingly(block, following)
            self._reject_surplus(frame[_SURPLUS], lines)
            frame = frame.drop(_SURPLUS)
            empty = layout.blank_rows(frame)
            if empty.any():
                is_row = ~layout.trailing(empty) | bool(following)
                # A blank line is no row, except that a single column writes a missing value so.
                if len(self.columns) > 1:
                    texts = pl.Series(block.split("\n")).gather(lines - lines[0])
                    has_cells = texts.str.contains(self.separator, literal=True)
                    is_row &= ~empty | has_cells
                frame = frame.filter(is_row)
                lines, empty = lines.filter(is_row), empty.filter(is_row)
            yield Batch(frame, Places(n_rows, "line", lines), empty)
            n_rows += frame.height
            if not following:
                return
            block = following

    def _parse_standard(self, block: str) -> tuple[pl.DataFrame, pl.Series] | None:
        """None if a row has more cells than there is room for."""
        try:
            frame = pl.read_csv(
                block.encode(),
                has_header=False,
                separator=self.separator,
                schema=self.schema | dict.fromkeys(self.spare, pl.String),
                missing_columns="insert",
            )
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
            return None
        if self.spare:
            surplus = pl.concat_str(_SURPLUS, *self.spare, ignore_nulls=True)
            frame = frame.with_columns(surplus).drop(self.spare)
        n_lines = block.count("\n")
        lines = pl.int_range(self.line, self.line + frame.height, eager=True)
        if n_lines != frame.height:
            breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series()
            lines += breaks.cum_sum() - breaks
        self.line += n_lines
        return frame, lines

    def _parse_forgivingly(self, block: str, following: str) -> tuple[pl.DataFrame, pl.Series, str]:
        """A row may run on into the following block, so also return what is left of that."""
        spare = io.StringIO(following)
        source = chain(io.StringIO(block), spare, ["\0end"])
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True)
        n_lines, width = block.count("\n"), len(self.columns)
        rows, lines = [], []
        while reader.line_num < n_lines:
            lines.append(self.line + reader.line_num)
            try:
                row = next(reader)
            except csv.Error:
                row = ["\0end"]
            if row and row[-1].endswith("\0end"):
                raise DataError(
                    f"Line {lines[-1]} of {self.name} opens a quote that is not closed. "
                    'Close it, or double it ("") if it is part of the text.'
                )
            rows.append([*row[:width], *[""] * (width - len(row)), "".join(row[width:])])
        self.line += reader.line_num
        frame = pl.DataFrame(rows, schema=self.schema, orient="row")
        rest = spare.read() or read_block(self.stream)
        return frame.select(pl.all().replace("", None)), pl.Series(lines), rest

    def _reject_surplus(self, surplus: pl.Series, lines: pl.Series) -> None:
        for row in (surplus.str.strip_chars() != "").arg_true().head(1):
            raise DataError(
                f"Line {lines[row]} of {self.name} has more cells than the {len(self.columns)} "
                f"that the header names: {quoted(surplus[row])} is left over. Put quotes around "
                f"any cell that holds {self.separator!r}, or name the extra column."
            )


def _move_open_quote(block: str, following: str) -> tuple[str, str]:
    """Where a block ends inside a quoted cell, give it the rest of that row."""
    if following and '"' in block and block.count('"') % 2:
        end = following.find("\n", following.find('"')) + 1
        if 0 < end < min(len(following), 1 << 16):
            return block + following[:end], following[end:]
    return block, following
