"""pandas, polars and Arrow frames as tables, and results back in the caller's kind of frame."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe

from separatrix.errors import DataError
from separatrix.tables import layout
from separatrix.tables.cells import Notation, number_text
from separatrix.tables.options import Reading
from separatrix.tables.table import Batch, Places, Table

_BATCH_CELLS = 1 << 22


def open_frame(data: Any, reading: Reading, name: str = "The table") -> Table:
    if is_pandas_dataframe(data):
        labels = [str(label) for label in data.columns]
        n_rows = len(data)

        def part(positions: list[int], start: int, size: int) -> list[pl.Series]:
            return [_from_pandas(data.iloc[start : start + size, j]) for j in positions]

    else:
        frame = _as_polars(data)
        labels = frame.collect_schema().names()
        n_rows = frame.select(pl.len()).collect().item()

        def part(positions: list[int], start: int, size: int) -> list[pl.Series]:
            return frame.select(pl.nth(positions)).slice(start, size).collect().get_columns()

    columns, repeated = layout.name_columns(labels)
    position = {column: j for j, column in enumerate(columns)}

    def batches(wanted: Sequence[str]) -> Iterator[Batch]:
        wanted = wanted or columns[:1]
        size = max(_BATCH_CELLS // len(wanted), 10_000)
        for start in range(0, max(n_rows, 1), size):
            parts = part([position[column] for column in wanted], start, size)
            yield Batch(pl.DataFrame(dict(zip(wanted, parts, strict=True))), Places(start))

    notation = Notation(reading.decimal, reading.decimal is not None, reading.decimal == ",")
    return Table(name, columns, batches, notation, repeated=repeated)


def _as_polars(data: Any) -> pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy()
    is_records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    is_structured = isinstance(data, np.ndarray) and data.dtype.names is not None
    if (
        is_records
        or is_structured
        or isinstance(data, Mapping)
        or hasattr(data, "__arrow_c_stream__")
    ):
        try:
            return pl.DataFrame(data, strict=False, infer_schema_length=None).lazy()
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise DataError(f"The data is not a table of named columns: {error}") from None
    raise DataError(
        f"data must be a path, or a pandas, polars or Arrow frame, not {type(data).__name__}. "
        "For a matrix, use sx.LogisticRegression or sx.SVC."
    )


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
    try:
        codes, distinct = (
            (column.cat.codes, dtype.categories) if is_declared else column.factorize()
        )
    except TypeError:
        raise DataError(
            f"Column {column.name!r} holds lists or other containers. Give it one value a cell."
        ) from None
    texts = [number_text(v) if isinstance(v, float) else str(v) for v in distinct]
    values = pl.Series([*texts, None], dtype=pl.String).gather(np.asarray(codes, np.int64))
    return values.cast(pl.Enum(list(dict.fromkeys(texts)))) if is_declared else values


def like(data: Any, result: pl.DataFrame) -> Any:
    """`result` as pandas, on the same index, where `data` is pandas. Otherwise it stays polars."""
    if not is_pandas_dataframe(data):
        return result
    import pandas as pd

    columns = {}
    for column in result:
        columns[column.name] = column.to_numpy()
        if column.has_nulls() and (column.dtype == pl.Boolean or column.dtype.is_integer()):
            nullable = "boolean" if column.dtype == pl.Boolean else "Int64"
            columns[column.name] = pd.array(column.to_list(), dtype=nullable)
    return pd.DataFrame(columns, index=data.index)
