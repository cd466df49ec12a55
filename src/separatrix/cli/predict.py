"""separatrix predict"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from click import option

from separatrix.cli import options
from separatrix.cli.output import say

if TYPE_CHECKING:
    import polars as pl

EXAMPLE = """\b
Example:
  separatrix predict sex.sx penguins.csv --keep species,island -o scored.csv
"""


@options.command("predict", EXAMPLE)
@options.MODEL
@options.DATA
@options.output("FILE", ".csv, .tsv, .csv.gz, .json or .parquet to write.")
@option("--keep", multiple=True, metavar="COLUMNS", help="Columns to carry into the result.")
@options.JSON
@options.READING
def run(
    model: str,
    data: str,
    output: str = "-",
    keep: Sequence[str] = (),
    as_json: bool = False,
    **reading: Any,
) -> None:
    """Score a table with a saved model: a row out for each row in.

    MODEL is a file from 'fit -o'. DATA is as for fit.
    """
    from separatrix.models.files import load
    from separatrix.tables import writing
    from separatrix.tables.account import counted, listing
    from separatrix.tables.sources import file_behind

    path = None
    if output != "-":
        path = writing.check_destination(output, [file_behind(model), file_behind(data)])
    columns = options.comma_separated(*keep)
    loaded = load(model)
    reasons: Counter[str | None] = Counter()
    batches = _tallied(loaded.predict_batches(data, keep=columns, **reading), reasons)
    if path is None:
        (writing.write_json if as_json else writing.write_delimited)(batches, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        writing.write_table(batches, path, as_json=as_json)

    n_rows, n_scored = reasons.total(), reasons.pop(None, 0)
    where = f" into {output}" if path else ""
    message = f"Scored {n_scored:,} of {counted(n_rows, 'row')}{where}."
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
