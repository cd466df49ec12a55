"""Open whatever the user has as a `Table`. A file's format is known by its content."""

import bz2
import copy
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from separatrix.errors import DataError
from separatrix.tables import delimited, folders, frames, libsvm
from separatrix.tables.account import STREAM
from separatrix.tables.options import Reading, option
from separatrix.tables.table import Table

STANDARD_INPUT = "-"
_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def path_of(data: Any) -> Path | None:
    """The file behind `data`, if it is one."""
    is_path = isinstance(data, str | os.PathLike) and data != STANDARD_INPUT
    return Path(data).expanduser() if is_path else None


def file_behind(data: Any) -> Path | None:
    """As `path_of`, but standard input counts too, since the shell may have opened a file as it."""
    return Path("/dev/stdin") if isinstance(data, str) and data == STANDARD_INPUT else path_of(data)


def is_stream(data: Any) -> bool:
    """Whether `data` is used up by one reading."""
    return isinstance(data, io.IOBase) or (isinstance(data, str) and data == STANDARD_INPUT)


@dataclass(frozen=True)
class _PinnedFile:
    """A path that stands for the file only as it was."""

    path: Path
    stamp: tuple[int, int] | None

    def __fspath__(self) -> str:
        if _stamp(self.path) != self.stamp:
            raise DataError(f"{self.path.name} has changed since the fit. Fit again.")
        return str(self.path)


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def pinned(data: Any) -> Any:
    """`data` as it is now, for a later reading of another column that must match row for row."""
    if (path := path_of(data)) is not None:
        return _PinnedFile(path.absolute(), _stamp(path))
    if is_pandas_dataframe(data):
        return data.copy(deep=False)  # pandas then copies a column before it is changed.
    return copy.copy(data) if isinstance(data, pl.DataFrame | dict | list) else data


@contextmanager
def open_table(data: Any, reading: Reading) -> Iterator[Table]:
    """Open a path, "-" for standard input, an open file, or a frame."""
    path = path_of(data)
    if path is None and not is_stream(data):
        yield frames.open_frame(data, reading)
        return

    if isinstance(data, str) and "://" in data:
        raise DataError(f"{data!r} is not a file on this computer. Download it first.")
    if path is not None and path.is_dir():
        yield folders.open_folder(path, partial(open_table, reading=reading))
        return

    name = path.name if path else STREAM
    with ExitStack() as stack:
        if path is not None:
            stream = stack.enter_context(_open_path(path))
        elif isinstance(data, str):
            stream = sys.stdin.buffer
        else:
            content = data.read()
            content = content.encode(reading.encoding) if isinstance(content, str) else content
            stream = io.BufferedReader(io.BytesIO(content))
        try:
            yield _open_stream(name, stream, path, reading, stack)
        except UnicodeError:
            raise _not_text(name, reading) from None
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # The system's fault, and not a decompressor's.
                raise
            raise DataError(f"{name} is damaged or cut short ({error}). Copy it again.") from None
        except pl.exceptions.PolarsError as error:
            raise DataError(f"{name} could not be read: {str(error).splitlines()[0]}") from None


def _open_path(path: Path) -> Any:
    try:
        return path.open("rb")
    except FileNotFoundError:
        hint = " The formula and the data may be in the wrong order." if "~" in str(path) else ""
        raise DataError(f"There is no file {str(path)!r}.{hint}") from None
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror}.") from None


def _open_stream(
    name: str, stream: Any, path: Path | None, reading: Reading, stack: ExitStack
) -> Table:
    for magic, compression in _COMPRESSIONS.items():
        if re.match(magic, stream.peek(8)):
            stream, path = stack.enter_context(compression.open(stream)), None
            break
    start = stream.peek(8)[:8]
    if start.startswith(b"PAR1\x15") or (path and path.suffix.lower() == ".parquet"):
        source = path.absolute() if path and path.is_file() else stream.read()
        return frames.open_frame(pl.scan_parquet(source, glob=False), reading, name)
    if start.startswith(_WORKBOOKS):
        from separatrix.tables.excel import open_workbook

        return open_workbook(name, stream.read(), reading)

    text = io.TextIOWrapper(stream, encoding=reading.encoding)
    stack.callback(text.detach)  # Standard input is not ours to close.
    block = delimited.read_block(text).removeprefix("\ufeff")
    if block.count("\0", 0, 1000) > len(block[:1000]) // 4:
        raise _not_text(name, reading)
    if libsvm.is_libsvm(block):
        return libsvm.open_libsvm(name, block, text)
    return delimited.open_delimited(name, block, text, reading)


def _not_text(name: str, reading: Reading) -> DataError:
    return DataError(
        f"{name} is not {reading.encoding} text, Parquet or a workbook. Save it as CSV UTF-8, or "
        f"name its encoding: {option('encoding', 'cp1252')} for Western Windows, utf-16 for "
        "Excel's Unicode text."
    )
