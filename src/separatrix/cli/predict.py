"""separatrix predict"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from separatrix.cli import options
from separatrix.cli.options import given
from separatrix.cli.output import say

if TYPE_CHECKING:
    import polars as pl

EXAMPLE = """\b
Example:
  separatrix predict sex.sx penguins.csv --keep species,island -o scored.csv
"""


def run(
    model: options.ModelFile,
    data: options.Data,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help=".csv, .tsv, .csv.gz or .parquet to write."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to carry into the result.")
    ] = None,
    as_json: options.Json = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
    na_values: options.NaValues = None,
    letter_case: options.LetterCase = None,
) -> None:
    """Score a table with a saved model: one row out for each row in."""
    from separatrix.models.files import load
    from separatrix.tables import writing
    from separatrix.tables.account import counted, listing
    from separatrix.tables.sources import file_behind

    path = None
    if output not in (None, "-"):
        path = writing.check_destination(str(output), [file_behind(model), file_behind(data)])
    reading = given(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    reading |= given(date_format=date_format, na_values=na_values, letter_case=letter_case)
    columns = [name.strip() for names in keep or () for name in names.split(",")]
    loaded = load(model)
    reasons: Counter[str | None] = Counter()
    batches = _tallied(loaded.predict_batches(data, keep=columns, **reading), reasons)
    if path is None:
        (writing.write_json if as_json else writing.write_delimited)(batches, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        writing.write_table(batches, path, as_json=as_json)

    n_rows, n_scored = reasons.total(), reasons.pop(None, 0)
    message = f"Scored {n_scored:,} of {counted(n_rows, 'row')}" + (
        f" into {output}." if path else "."
    )
    if loaded.event is not None:
        message += f" The event is {loaded.response.label} = {loaded.response.classes[1]}."
    if reasons:
        counts = listing(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        message += f" The others have a note: {counts}."
    say(message)
    if n_rows and not n_scored:
        raise ValueError("No row could be scored.")


def _tallied(
    batches: Iterable["pl.DataFrame"], reasons: Counter[str | None]
) -> Iterator["pl.DataFrame"]:
    for batch in batches:
        notes = batch["note"].drop_nulls()
        reasons[None] += batch.height - len(notes)
        reasons.update(dict(sorted(notes.str.replace("(?s): .*", "").value_counts().rows())))
        yield batch
