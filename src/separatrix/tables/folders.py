"""A folder of Parquet or CSV files as one table, as Dask, Spark and Hive write them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from separatrix.errors import DataError
from separatrix.tables.account import Remark, listing, quoted
from separatrix.tables.cells import Notation
from separatrix.tables.table import Batch, Table, loosely

PARQUET = (".parquet", ".parq", ".pq")
_TEXT = (".csv", ".tsv", ".part")
COMPRESSED = (".gz", ".bz2", ".xz")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

Opener = Callable[[Path], AbstractContextManager[Table]]


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The tables, in order of name, and the other files. Hidden and "_" names are neither."""
    tables, others = list[Path](), list[Path]()
    for path in sorted(folder.rglob("*"), key=_by_number):
        is_hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        if not (is_hidden or path.is_dir()):
            name = path.name.lower()
            name = Path(name).stem if name.endswith(COMPRESSED) else name
            # Spark and Hive write an empty partition as a file of no bytes.
            is_empty = path.is_file() and not path.stat().st_size
            is_table = name.endswith((*PARQUET, *_TEXT)) and not is_empty
            (tables if is_table else others).append(path)
    if not tables:
        raise DataError(
            f"The folder {str(folder)!r} has no .parquet, .csv or .tsv file with content. Name a "
            "table's file, or a folder of them."
        )
    return tables, others


def _by_number(path: Path) -> list[object]:
    """part.2 comes before part.10, as it did in the table that was written."""
    parts = re.split("([0-9]+)", path.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def member(table: Table, path: Path, folder: Path) -> Table:
    """One file's table. A subfolder named like year=2024 gives its rows that column."""
    inside = path.relative_to(folder)
    pairs = (map(unquote, part.split("=", 1)) for part in inside.parts[:-1] if "=" in part)
    keys = {key: value for key, value in pairs if key not in table.columns}

    def batches(wanted: Sequence[str], *span: int) -> Iterator[Batch]:
        source = replace(table, name=str(inside)).match(n for n in wanted if n not in keys)
        columns = [
            pl.lit(None if keys[name] == _NO_VALUE else keys[name], pl.String).alias(name)
            for name in wanted
            if name in keys
        ]
        for batch in table.batches(list(source.values()), *span):
            own = (batch.frame[column].alias(name) for name, column in source.items())
            frame = batch.frame.with_columns(*own, *columns)[list(wanted or batch.frame.columns)]
            yield Batch(frame, replace(batch.places, within=str(inside)), batch.empty)

    return replace(table, columns=[*table.columns, *keys], batches=batches)


def open_folder(folder: Path, open_file: Opener) -> Table:
    """Its columns are those of any file, so a file that lacks a used one is always an error."""
    files, others = files_in(folder)
    columns: list[str] = []
    marks: dict[str, tuple[Path, Notation]] = {}
    for path in files:
        with open_file(path) as table:
            if table.formula is not None:
                raise DataError(f"{path.name} is LIBSVM text, which is read one file at a time.")
            if path == files[0]:
                first = table
            known = set(map(loosely, columns))
            columns += [c for c in member(table, path, folder).columns if loosely(c) not in known]
            if table.notation.decimal is not None:
                marks.setdefault(table.notation.decimal, (path.relative_to(folder), table.notation))
    if len(marks) > 1:
        raise DataError(
            f"{marks['.'][0]} has decimal points and {marks[','][0]} has decimal commas. Save the "
            "files in one way."
        )
    notation = next(iter(marks.values()))[1] if marks else first.notation

    def batches(wanted: Sequence[str]) -> Iterator[Batch]:
        for path in files:
            with open_file(path) as table:
                yield from member(table, path, folder).batches(wanted)

    remarks = list(first.remarks)
    if others:
        names = listing(quoted(path.relative_to(folder)) for path in others)
        remarks.append(Remark(None, "files_skipped", f"skipped what is not a table: {names}"))
    name = folder.resolve().name
    return Table(name, columns, batches, notation, remarks, first.repeated)
