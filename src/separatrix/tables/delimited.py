"""CSV and its relatives, read in blocks so that memory stays flat and any stream will do.

polars parses the blocks that follow the standard. It misreads the rest (a space before a quote, an
inch mark in a cell), so those go to the csv module, which is slower and more forgiving.
"""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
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
#: A line put after the text. If it turns up inside a cell, a quote was never closed.
_END = "\0end"
_cell_limit = threading.Lock()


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
    head = _head(block)
    declared = re.fullmatch(r'"?sep=([\t;|, ])"?\s*', head[0]) if head else None
    if declared:
        head[0] = "\n"
    separator = reading.separator or (declared[1] if declared else _find_separator(head))
    rows, last_lines = _records(head, separator)
    header = layout.find_header(rows)
    if header is None:
        raise DataError(f"{name} is empty. Check the export or the command that made it.")
    if last_lines[header] == len(head) and rows[header][-1].count("\n") > 2:
        raise _open_quote(last_lines[header - 1] + 1 if header else 1, name)
    columns, repeated = layout.name_columns(layout.header_cells(rows, header))
    sample = layout.sample_cells(rows, header)
    notation = Notation.of(sample, reading.decimal, doubts_points=separator in ";\t")
    parser = _Parser(name, stream, separator, columns, last_lines[header] + 1, max(map(len, rows)))
    body = block.split("\n", last_lines[header])[last_lines[header] :] or [""]
    remarks = layout.title_remarks(rows[:header])
    return Table(name, columns, lambda _: parser.batches(body.pop()), notation, remarks, repeated)


def _head(block: str) -> list[str]:
    """The first lines. Of very long ones, it takes only enough to outnumber any titles."""
    lines = [line[0] for line in islice(re.finditer(".*\n|.+", block), layout.HEAD_ROWS)]
    usual = sorted(map(len, lines))[len(lines) // 2] if lines else 0
    n_short = sum(2 * len(line.rstrip(_SEPARATORS + "\n")) < usual for line in lines)
    return lines[: (30 if usual < 4000 else 12) + 3 * n_short] if usual > 400 else lines


@contextmanager
def _reader(lines: Iterable[str], separator: str) -> Iterator[Any]:
    """The csv module's limit on a cell is small, and is one setting for the whole process."""
    with _cell_limit:
        usual = csv.field_size_limit(2**31 - 1)
        try:
            yield csv.reader(lines, delimiter=separator, skipinitialspace=True)
        finally:
            csv.field_size_limit(usual)


def _open_quote(line: int, name: str) -> DataError:
    return DataError(
        f"Line {line} of {name} opens a quote that is not closed. "
        'Close it, or double it ("") if it is part of the text.'
    )


def _records(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each ends."""
    rows, last_lines = [], []
    with _reader(lines, separator) as reader:
        for row in reader:
            rows.append(list(map(str.strip, row)))
            last_lines.append(reader.line_num)
    return rows, last_lines


def _find_separator(lines: Sequence[str]) -> str:
    """The separator that gives the most rows one width. csv.Sniffer is misled by titles."""

    def agreement(separator: str) -> tuple[int, int]:
        with _reader(lines, separator) as reader:
            widths = Counter(len(row) for row in reader if any(map(str.strip, row)))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return (count, widths.total() - widths[1]) if width > 1 else (0, 0)

    text = "".join(lines)
    if "," in text and "," not in lines[0] and all(map(_ONE_NUMBER.fullmatch, lines[1:])):
        return ";"  # One column, with decimal commas.
    present = [separator for separator in _SEPARATORS if separator in text]
    if present in ([], [","]):
        return ","
    scores = {separator: agreement(separator) for separator in present}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else ","


class _Parser:
    def __init__(
        self, name: str, stream: TextIO, separator: str, columns: list[str], line: int, width: int
    ):
        """`width` counts the empty cells that pad a spreadsheet's rows too."""
        self.name, self.stream, self.separator, self.columns = name, stream, separator, columns
        #: The number of the next line to be parsed.
        self.line = self.first_line = line
        self.schema = dict.fromkeys([*columns, _SURPLUS], pl.String)
        self.spare = [f"{_SURPLUS}{position}" for position in range(len(columns) + 1, width)]

    def batches(self, block: str) -> Iterator[Batch]:
        n_rows = 0
        while True:
            following = read_block(self.stream)
            block, following = _move_open_quote(block, following)
            if not following:
                block = block.rstrip("\n") + "\n"
            if self.separator != " " and (parsed := self._parse_standard(block)):
                frame, lines = parsed
            else:
                frame, lines, following = self._parse_forgivingly(block, following)
            self._reject_surplus(frame.drop_in_place(_SURPLUS), lines)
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
        """None if a quote is out of place, or a row has more cells than there is room for."""
        content = block.encode()
        if '"' in block and not _quotes_are_standard(content, self.separator):
            return None
        try:
            frame = pl.read_csv(
                content,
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
        n_lines = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        lines = pl.int_range(self.line, self.line + frame.height, eager=True)
        if n_lines != frame.height:
            breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series()
            lines += breaks.cum_sum() - breaks
        self.line += n_lines
        return frame, lines

    def _parse_forgivingly(self, block: str, following: str) -> tuple[pl.DataFrame, pl.Series, str]:
        """A row may run on into the following block, so also return what is left of that."""
        spare = io.StringIO(following)
        n_lines, width = block.count("\n"), len(self.columns)
        rows, lines = [], []
        with _reader(chain(io.StringIO(block), spare, [_END]), self.separator) as reader:
            while reader.line_num < n_lines:
                lines.append(self.line + reader.line_num)
                row = next(reader)
                if row and row[-1].endswith(_END):
                    raise _open_quote(lines[-1], self.name)
                rows.append([*row[:width], *[""] * (width - len(row)), "".join(row[width:])])
        self.line += reader.line_num
        frame = pl.DataFrame(rows, schema=self.schema, orient="row")
        rest = spare.read() or read_block(self.stream)
        return frame.select(pl.all().replace("", None)), pl.Series(lines), rest

    def _reject_surplus(self, surplus: pl.Series, lines: pl.Series) -> None:
        if surplus.null_count() == len(surplus):
            return
        for row in (surplus.str.strip_chars() != "").arg_true().head(1):
            from_r = " If the rows start with R's row names, put a name for them first."
            raise DataError(
                f"Line {lines[row]} of {self.name} has more cells than the {len(self.columns)} "
                f"that the header names: {quoted(surplus[row])} is left over. Put quotes around "
                f"any cell that holds {self.separator!r}, or name the extra column."
                + (from_r if lines[row] == self.first_line else "")
            )


def _quotes_are_standard(content: bytes, separator: str) -> bool:
    """Whether quotes come in pairs, each touching the ends of its cell or the next pair."""
    text = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    if len(quotes) % 2 or not content.endswith(b"\n"):
        return False
    may_touch = np.zeros(256, bool)
    may_touch[list(f'"\n{separator}'.encode())] = True
    # Before the first byte comes, by wrapping round, the last line's end.
    return bool(may_touch[text[quotes[::2] - 1]].all() and may_touch[text[quotes[1::2] + 1]].all())


def _move_open_quote(block: str, following: str) -> tuple[str, str]:
    """Where a block ends inside a quoted cell, give it the rest of that row."""
    if following and '"' in block and block.count('"') % 2:
        end = following.find("\n", following.find('"')) + 1
        if 0 < end < min(len(following), 1 << 16):
            return block + following[:end], following[end:]
    return block, following
