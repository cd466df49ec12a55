"""Whether a table belongs in memory and, if it does not, its rows as pieces that live elsewhere."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from separatrix.errors import DataError
from separatrix.linalg import cluster
from separatrix.linalg.disk import Disk
from separatrix.linalg.memory import memory_allowed
from separatrix.linalg.spread import Spread, each
from separatrix.tables import folders, frames
from separatrix.tables.options import Reading
from separatrix.tables.sources import open_table, path_of
from separatrix.tables.table import Batch, Table, compact

# A fit in memory holds each cell as it was read, as a column and in the matrix.
_BYTES_PER_CELL = 32
_CHARACTERS_PER_CELL = 6
_COMPRESSION = 4
_PIECE_CELLS = 1 << 21
#: A smaller table is fitted here sooner than a cluster could be told about it.
_CLUSTER_CELLS = 1 << 24
#: A worker reads a text file up to this size whole. A larger one is read here, and sent in pieces.
_WHOLE_FILE_BYTES = 1 << 26


def is_better_spread(data: Any, table: Table) -> bool:
    if cluster.is_dask(data) or (cluster.was_named() and table.formula is None):
        return True
    if not (cells := _cells(data, table)):
        return False
    limit = _CLUSTER_CELLS if cluster.client() else memory_allowed() / (2 * _BYTES_PER_CELL)
    return cells > limit


def require_room(data: Any, table: Table) -> None:
    """For work that cannot do without all the rows. A formula may use few of the columns."""
    cells = len(data) * len(table.columns) if cluster.is_dask(data) else _cells(data, table)
    if cells and 8 * cells > memory_allowed():
        raise DataError(
            f"{table.name} has about {cells:,.0f} cells, which is too many for this machine's "
            "memory. A kernel SVM, a budget, an SVM's probabilities, cross-validation and a device "
            "need all the rows there. Fit a sample, or a logistic model or linear SVM with no "
            "tuning or device."
        )


def _cells(data: Any, table: Table) -> float:
    """Roughly how many there are in a table that is still in files."""
    if table.formula is not None:
        return 0
    if table.n_rows is not None and (isinstance(data, pl.LazyFrame) or path_of(data)):
        return table.n_rows * len(table.columns)
    cells = 0.0
    for path in _files(data):
        if path.name.lower().endswith(folders.PARQUET):
            with open_table(path, Reading()) as part:
                cells += (part.n_rows or 0) * len(table.columns)
        else:
            size = path.stat().st_size / _CHARACTERS_PER_CELL
            cells += size * (_COMPRESSION if path.name.lower().endswith(folders.COMPRESSED) else 1)
    return cells


def _files(data: Any) -> list[Path]:
    path = path_of(data)
    if path is not None and path.is_dir():
        return folders.files_in(path.absolute())[0]
    return [path.absolute()] if path is not None and path.is_file() else []


def pieces_of(data: Any, table: Table, reading: Reading, columns: Sequence[str]) -> Spread:
    """A `Batch` of these columns for each piece. Text is parsed only once."""
    on_cluster = cluster.client() is not None
    home = cluster.Cluster() if on_cluster else Disk()
    if on_cluster and cluster.is_dask(data):
        # Dask may join partitions once few columns are chosen, so `npartitions` can be too many.
        partitions = frames.dask_columns(data, table, columns).to_delayed()
        parts = Spread.of(home, cluster.held(partitions))
        numbers = Spread.of(home, range(len(partitions)))
        return each(frames.partition_batch, parts, numbers, columns)

    def stored(source: Table) -> list[Any]:
        return [home.store(_tidied(batch, source, columns)) for batch in source.batches(columns)]

    handles, path = [], path_of(data)
    folder = path.absolute() if path and path.is_dir() else None
    for file in _files(data):
        read = partial(_read, file, folder, reading, columns)
        with open_table(file, reading) as own:
            if own.n_rows is not None:
                size = max(_PIECE_CELLS // len(columns), 10_000)
                starts = range(0, max(own.n_rows, 1), size)
                handles += [home.later(partial(read, start, start + size)) for start in starts]
            elif on_cluster and file.stat().st_size <= _WHOLE_FILE_BYTES:
                handles.append(home.later(read))
            else:
                handles += stored(folders.member(own, file, folder) if folder else own)
    return Spread.of(home, handles or stored(table))


def _tidied(batch: Batch, table: Table, columns: Sequence[str]) -> Batch:
    batch = batch.without_empty_rows()
    frame = batch.frame[list(columns)]
    return Batch(compact(frame, table.measured(frame)), batch.places)


def _read(
    file: Path, folder: Path | None, reading: Reading, columns: Sequence[str], *span: int
) -> Batch:
    with open_table(file, reading) as table:
        table = folders.member(table, file, folder) if folder else table
        if span:
            return next(table.batches(columns, *span))
        return table.read(columns)
