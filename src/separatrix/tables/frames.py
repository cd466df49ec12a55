"""pandas, polars and Arrow frames as tables, and results back in the caller's kind of frame."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from separatrix.errors import DataError
from separatrix.linalg import pool
from separatrix.linalg.cluster import computed, is_dask
from separatrix.tables import layout
from separatrix.tables.account import FRAME
from separatrix.tables.cells import Notation, number_text
from separatrix.tables.options import Reading
from separatrix.tables.table import SHORT, Batch, Places, Table

_BATCH_CELLS = 1 << 22
_FEW_COLUMNS = 4
_FEW_ROWS = 300


def open_frame(data: Any, reading: Reading, name: str = FRAME) -> Table:
    if is_dask(data) and hasattr(data, "columns"):
        return _open_dask(data, reading)
    if is_pandas_dataframe(data):
        labels = [str(label) for label in data.columns.tolist()]
        n_rows = len(data)

        def part(names: Mapping[int, str], start: int, size: int) -> pl.DataFrame:
            rows = data if start == 0 and size >= n_rows else data.iloc[start : start + size]
            return _pandas_columns(rows, names)

    else:
        frame = _as_polars(data)
        if isinstance(frame, pl.DataFrame):
            labels, n_rows = frame.columns, frame.height
        else:
            labels, n_rows = frame.collect_schema().names(), frame.select(pl.len()).collect().item()

        def part(names: Mapping[int, str], start: int, size: int) -> pl.DataFrame:
            if isinstance(frame, pl.DataFrame):  # A query costs more than reading a small frame.
                rows = frame[[labels[j] for j in names]].slice(start, size)
            else:
                rows = frame.select(pl.nth(list(names))).slice(start, size).collect()
            rows.columns = list(names.values())
            # Some programs write Parquet's text as bytes.
            has_bytes = pl.Binary in set(map(type, rows.dtypes))
            return rows.cast({pl.Binary: pl.String}) if has_bytes else rows

    columns, repeated = layout.name_columns(labels)
    position = {column: j for j, column in enumerate(columns)}

    def batches(wanted: Sequence[str], first: int = 0, stop: int = 0) -> Iterator[Batch]:
        wanted = wanted or columns[:1]
        size = stop - first or max(_BATCH_CELLS // len(wanted), 10_000)
        names = {position[column]: column for column in wanted}
        for start in range(first, stop or max(n_rows, 1), size):
            yield Batch(part(names, start, size), Places(start))

    notation = Notation.named(reading.decimal)
    return Table(name, columns, batches, notation, repeated=repeated, n_rows=n_rows)


def _open_dask(data: Any, reading: Reading) -> Table:
    header = open_frame(data._meta, reading)

    def batches(wanted: Sequence[str]) -> Iterator[Batch]:
        wanted = wanted or header.columns[:1]
        partitions = dask_columns(data, header, wanted).to_delayed()
        for start, stop in pool.spans(len(partitions), pool.width()):
            for number, rows in enumerate(computed(partitions[start:stop]), start):
                yield partition_batch(rows, number, wanted)

    return replace(header, batches=batches, n_rows=None)


def dask_columns(data: Any, table: Table, names: Sequence[str]) -> Any:
    """The columns of a Dask frame that its `table` knows by these names, which were tidied."""
    return data[[data.columns[table.columns.index(name)] for name in names]]


def partition_batch(rows: Any, number: int, names: Sequence[str]) -> Batch:
    """One partition of a Dask frame, whose columns get these names."""
    frame = _pandas_columns(rows, dict(enumerate(names)))
    return Batch(frame, Places(within=f"partition {number}"))


def _as_polars(data: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    is_records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    is_structured = isinstance(data, np.ndarray) and data.dtype.names is not None
    if (
        is_records
        or is_structured
        or isinstance(data, Mapping)
        or (hasattr(data, "__arrow_c_stream__") and not is_pandas_series(data))
    ):
        try:
            return pl.DataFrame(data, strict=False, infer_schema_length=None)
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise DataError(f"The data is not a table of named columns: {error}") from None
    raise DataError(
        f"data must be a path, or a pandas, polars or Arrow frame, not {type(data).__name__}. "
        "One row is frame.iloc[[0]]. For a matrix, use sx.LogisticRegression or sx.SVC."
    )


def _pandas_columns(rows: Any, names: Mapping[int, str]) -> pl.DataFrame:
    """The columns at these positions. Many of one type of number go as one array."""
    alike = defaultdict(list)
    is_wide = len(rows) > 0 and len(names) > _FEW_COLUMNS
    for j, dtype in enumerate(rows.dtypes.tolist() if is_wide else ()):
        if j in names and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            alike[dtype].append(j)
    parts, rest = [], dict(names)
    for positions in (each for each in alike.values() if len(each) > _FEW_COLUMNS):
        alone = len(positions) == rows.shape[1]
        cells = (rows if alone else rows.take(positions, axis=1)).to_numpy()
        parts.append(_from_array(cells, [rest.pop(j) for j in positions]))
    if len(parts) == 1 and not rest:
        return parts[0][list(names.values())]
    # Taking each column by its position costs more than walking past a few others.
    every = [column for _, column in rows.items()] if 3 * len(rest) > rows.shape[1] else None
    singles = {rest[j]: _from_pandas(every[j] if every else rows.iloc[:, j]) for j in rest}
    frame = pl.DataFrame(singles)
    for block in parts:
        frame = block.hstack(frame)
    return frame[list(names.values())] if parts else frame


def _from_array(cells: np.ndarray, names: Sequence[str]) -> pl.DataFrame:
    if len(cells) < _FEW_ROWS:  # Copying them is then quicker than a call for each column.
        return pl.Series(np.ascontiguousarray(cells)).arr.to_struct(names).struct.unnest()
    flat, n_rows = pl.Series(cells.ravel("F")), len(cells)
    return pl.DataFrame([flat.slice(j * n_rows, n_rows).alias(n) for j, n in enumerate(names)])


def _from_pandas(column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, and refuses a column that mixes numbers and text."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if dtype.kind in "mM":
        unit = "timedelta64[us]" if dtype.kind == "m" else "datetime64[us]"
        return pl.Series(column.to_numpy(unit))
    if dtype.kind in "biuf":
        kinds: dict[str, Any] = {"b": pl.Boolean, "i": pl.Int64, "u": pl.UInt64, "f": pl.Float64}
        known = column.fillna(dtype.type(0)).to_numpy(dtype.type)
        values = pl.Series(known).cast(kinds[dtype.kind])
        return values.scatter(np.flatnonzero(column.isna()), None)
    is_declared = dtype.name == "category"
    if dtype.name in ("str", "string") and _is_arrow(dtype) and len(column):
        return pl.Series(column.array.__arrow_array__())
    if dtype.name in ("str", "string") and len(column) < SHORT:
        cells = [cell if isinstance(cell, str) else None for cell in np.asarray(column).tolist()]
        return pl.Series(cells, dtype=pl.String)
    try:
        codes, distinct = (
            (column.cat.codes, dtype.categories) if is_declared else column.factorize()
        )
    except TypeError:
        raise DataError(
            f"Column {column.name!r} holds lists or other containers. "
            "Give it one value a cell, or remove it from the formula."
        ) from None
    texts = [number_text(v) if isinstance(v, float) else str(v) for v in distinct]
    values = pl.Series([*texts, None], dtype=pl.String).gather(np.asarray(codes, np.int64))
    return values.cast(pl.Enum(list(dict.fromkeys(texts)))) if is_declared else values


def _is_arrow(dtype: Any) -> bool:
    return getattr(dtype, "storage", None) == "pyarrow"


def reject_other_order(data: Any, *columns: Any) -> None:
    """Values for each row go by position, where a pandas user may expect them to go by index."""
    for column in filter(is_pandas_series, columns) if is_pandas_dataframe(data) else ():
        index = column.index
        if (
            len(index) == len(data)
            and not index.equals(data.index)
            and index.isin(data.index).all()
        ):
            raise DataError(
                "A Series of weights or groups has the table's index in another order. Give "
                "series.loc[table.index] to match by index, or series.to_numpy() to go by position."
            )


def like(data: Any, result: pl.DataFrame, n_kept: int = 0) -> Any:
    """`result` as pandas, on the same index, where `data` is pandas. Otherwise it stays polars.

    Its first `n_kept` columns are those of `data`, which come back in their own types.
    """
    if not is_pandas_dataframe(data):
        return result
    import pandas as pd

    names = layout.name_columns([str(label) for label in data.columns])[0] if n_kept else []
    columns = {name: data.iloc[:, names.index(name)].array for name in result.columns[:n_kept]}
    for column in result.get_columns()[n_kept:]:
        columns[column.name] = _to_pandas(column, data.index)
    return pd.DataFrame(columns, index=data.index)


def _to_pandas(column: pl.Series, index: Any) -> Any:
    import pandas as pd

    if column.has_nulls() and (column.dtype == pl.Boolean or column.dtype.is_integer()):
        nullable = "boolean" if column.dtype == pl.Boolean else "Int64"
        return pd.array(column.to_list(), dtype=nullable)
    if column.dtype == pl.String and len(column) >= SHORT:
        # pandas would look at a Python object for each row.
        if not column.count():
            return pd.Series(np.empty(len(column), object), index, dtype=object, copy=False)
        if _is_arrow(text := pd.Series([""]).dtype):
            return pd.array(column.to_arrow(), dtype=text)
    return column.to_numpy()
