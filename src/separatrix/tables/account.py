"""What was done with a table on its way to a fit, held as data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

#: What a table is called when it has no file's name.
FRAME, STREAM = "The table", "The input"


@dataclass(frozen=True)
class Remark:
    """One decision that the user should know of."""

    #: The column concerned, or None for the table as a whole.
    column: str | None
    #: A stable word for programs, such as "row_counter" or "spellings_merged".
    kind: str
    text: str


@dataclass(frozen=True)
class DataAccount:
    """The rows and columns that a fit used, and those that it did not."""

    source: str
    n_rows: int
    n_used: int
    #: Rows dropped because a value was missing.
    n_missing: int = 0
    #: Rows dropped because their weight, or their number of trials, was zero.
    n_weightless: int = 0
    #: How many values each column lacks, where that cost rows. A row may lack several.
    missing: dict[str, int] = field(default_factory=dict)
    #: How many values of each column were filled in.
    filled: dict[str, int] = field(default_factory=dict)
    #: The columns that "." did not bring in.
    left_out: tuple[Remark, ...] = ()
    remarks: tuple[Remark, ...] = ()


def origin(source: str) -> str:
    """The words that follow a count of rows, to say which file they are from."""
    return "" if source in (FRAME, STREAM) else f" from {source}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], limit: int = 8) -> str:
    """Join the first few items with commas."""
    shown = list(islice(items, limit + 1))
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def quoted(value: object) -> str:
    """A cell as a message shows it: in quotes, with control characters escaped, and short."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
