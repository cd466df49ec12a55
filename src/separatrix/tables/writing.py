"""Write files whole or not at all, and never over an input."""

import gzip
import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from separatrix.errors import DataError
from separatrix.tables.folders import PARQUET, files_in

# A spreadsheet runs a cell that starts with one of these, unless it is a number or a lone sign.
_RUNS = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^\s*[+-](\d*[.,]?\d*|\d+[.,]?\d*[eE][+-]?\d+)\s*$"
# A terminal obeys these.
_CONTROLS = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")
_WORKBOOKS = {".xlsx", ".xls", ".ods"}
_TABLE_SUFFIXES = {".csv", ".tsv", *PARQUET, *_WORKBOOKS}
#: CSV under one of these names would mislead.
_NOT_WRITTEN = {*_WORKBOOKS, ".sx", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow", ".jsonl"}


def check_destination(path: str | os.PathLike[str], inputs: Iterable[Path | None]) -> Path:
    """Call this before long work too, so that a bad path costs nothing."""
    path = Path(path).expanduser()
    for source in inputs:
        if source is None or not (path.exists() and source.exists()):
            continue
        if any(map(path.samefile, files_in(source)[0] if source.is_dir() else [source])):
            raise DataError(
                f"{str(path)!r} is also an input, and would be lost. Choose another name."
            )
    if path.is_dir():
        raise DataError(f"{str(path)!r} is a folder. Give the name of a file.")
    if not path.absolute().parent.is_dir():
        raise DataError(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")
    return path


def check_model_destination(path: str | os.PathLike[str], inputs: Iterable[Path | None]) -> Path:
    """As `check_destination`. A name such as test.csv is a slip that would cost a table."""
    path = check_destination(path, inputs)
    if Path(path.name.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES:
        raise DataError(
            f"{path.name!r} is named like a table, but a model is saved there. End its name in .sx."
        )
    return path


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only when all has gone well."""
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    except OSError as error:
        raise DataError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def write_table(frames: Iterable[pl.DataFrame], path: Path, *, as_json: bool = False) -> None:
    """Write CSV, TSV, JSON (any of which may end in .gz) or Parquet, as the name says."""
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _NOT_WRITTEN or name.endswith(".parquet.gz"):
        raise DataError(
            f"Cannot write {path.name!r}. Name a .csv, .tsv, .csv.gz, .json or .parquet file."
        )
    with atomically(path) as file, ExitStack() as stack:
        out: Any = file
        if name.endswith(".gz"):
            out = stack.enter_context(gzip.GzipFile("", "wb", 1, file))
        if as_json or suffix == ".json":
            write_json(frames, out)
        elif suffix in PARQUET:
            _write_parquet(frames, out, path.absolute().parent)
        else:
            write_delimited(frames, out, "\t" if suffix == ".tsv" else ",")


def write_delimited(frames: Iterable[pl.DataFrame], file: Any, separator: str = ",") -> None:
    for number, frame in enumerate(frames):
        safe = pl.DataFrame([_as_inert_text(column) for column in frame])
        safe.columns = _as_inert_text(pl.Series(frame.columns)).to_list()
        content = io.BytesIO()
        safe.write_csv(content, include_header=number == 0, separator=separator)
        file.write(
            _CONTROLS.sub(b"?", content.getvalue()) if file.isatty() else content.getbuffer()
        )


def write_json(frames: Iterable[pl.DataFrame], file: Any) -> None:
    """One array, with an object for each row."""
    opening = b"[\n"
    for frame in frames:
        if frame.height:
            rows = frame.cast({pl.Binary: pl.String}).write_ndjson().rstrip("\n")
            file.write(opening + rows.replace("\n", ",\n").encode())
            opening = b",\n"
    file.write(b"\n]\n" if opening == b",\n" else b"[]\n")


def _as_inert_text(column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Binary):
        return column
    text = column.cast(pl.String)
    runs = text.str.contains(_RUNS)
    if not runs.any():
        return text
    return ("'" + text).zip_with(runs & ~text.str.contains(_HARMLESS), text).alias(column.name)


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO, beside: Path) -> None:
    """polars cannot append to Parquet, so the batches wait on disk and not in memory."""
    with tempfile.TemporaryDirectory(dir=beside, prefix=".separatrix") as folder:
        parts = []
        for number, frame in enumerate(frames):
            parts.append(Path(folder, f"{number}.parquet"))
            frame.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(file)
