"""One sheet of a workbook as a table of text, so that it is cleaned just as a CSV file is."""

import fastexcel
import polars as pl

from separatrix.errors import DataError
from separatrix.tables import layout
from separatrix.tables.account import Remark, listing, quoted
from separatrix.tables.cells import Notation
from separatrix.tables.options import Reading, option
from separatrix.tables.table import Batch, Places, Table


def open_workbook(name: str, content: bytes, reading: Reading) -> Table:
    try:
        book = fastexcel.read_excel(content)
        sheet, cells = _choose_sheet(name, book, reading.sheet)
    except fastexcel.FastExcelError as error:
        raise DataError(
            f"{name} is not a workbook that can be read ({str(error).splitlines()[0]}). "
            "If it is a zip archive, unpack it. A model file comes before the data."
        ) from None
    head = cells.head(layout.HEAD_ROWS)
    rows = [[(cell or "").strip() for cell in row] for row in head.rows()]
    header = layout.find_header(rows)
    if header is None:
        raise DataError(f"The sheet {quoted(sheet)} of {name} is empty.")
    columns, repeated = layout.name_columns(layout.header_cells(rows, header))
    notation = Notation.of(layout.sample_cells(rows, header), reading.decimal, doubts_points=False)
    if notation.decimal == ",":
        cells = _with_decimal_commas(book, sheet, cells)
    body = cells.slice(header + 1)[:, : len(columns)]
    body.columns = columns
    empty = layout.blank_rows(body)
    is_row = ~layout.trailing(empty)
    places = Places(0, "sheet row", is_row.arg_true() + header + 2)
    batch = Batch(body.filter(is_row), places, empty.filter(is_row))

    remarks = layout.title_remarks(rows[:header])
    if reading.sheet is None and len(book.sheet_names) > 1:
        other = next(other for other in book.sheet_names if other != sheet)
        text = f"read the sheet {quoted(sheet)}; choose another with {option('sheet', other)}"
        remarks.insert(0, Remark(None, "sheet", text))
    return Table(name, columns, lambda _: iter([batch]), notation, remarks, repeated)


def _choose_sheet(
    name: str, book: fastexcel.ExcelReader, wanted: str | None
) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or the first that holds more than a few notes."""
    sheets = book.sheet_names
    if wanted is not None and wanted not in sheets:
        raise DataError(
            f"{name} has no sheet {quoted(wanted)}. Its sheets are {listing(map(quoted, sheets))}."
        )
    for sheet in sheets if wanted is None else ():
        cells = _cells(book, sheet)
        if min(cells.shape) > 1:
            return sheet, cells
    return wanted or sheets[0], _cells(book, wanted or sheets[0])


def _with_decimal_commas(
    book: fastexcel.ExcelReader, sheet: str, cells: pl.DataFrame
) -> pl.DataFrame:
    """Write true numbers as the sheet's text writes them, lest 1.234 be taken for a thousand."""
    # Read as true or false, only a cell of text is empty.
    truths = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
    return pl.DataFrame(
        column.str.replace(".", ",", literal=True).zip_with(truth.is_not_null(), column)
        for column, truth in zip(cells, truths, strict=True)
    )


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    text, numbers = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()
        for kind in ("string", "float")
    )
    # Read as text, a number is rounded to nine places. Put the exact ones back.
    exact = []
    for column, number in zip(text, numbers, strict=True):
        is_rounded = (column.cast(pl.Float64, strict=False) != number).fill_null(False)
        exact.append(number.cast(pl.String).zip_with(is_rounded, column))
    return pl.DataFrame(exact)
