"""Options that several commands share."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="CSV, TSV, Parquet, Excel or LIBSVM file, or a folder; - for stdin."
    ),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file, from 'fit -o'.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Formula = Annotated[
    str | None, Argument(metavar="FORMULA", help='Such as "y ~ .". LIBSVM text needs none.')
]
Event = Annotated[str | None, Option(metavar="LABEL", help="The class to predict.")]
Missing = Annotated[
    Literal["drop", "impute", "error"], Option(help="What to do with missing values.")
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="Weights of the rows.")]
Jobs = Annotated[int | None, Option(help="How many threads.  [default: all]")]
Confidence = Annotated[float | None, Option(help="Confidence level.  [default: 0.95]")]

Separator = Annotated[str | None, Option(metavar="CHAR", help="What separates the cells.")]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: . or ,")]
TextEncoding = Annotated[
    str | None, Option(metavar="NAME", help="The text encoding, if not utf-8.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
DateFormat = Annotated[str | None, Option(metavar="FORMAT", help="Such as %d/%m/%Y.")]
NaValues = Annotated[
    list[str] | None, Option(metavar="TEXT", help="A cell that means missing. May be repeated.")
]
LetterCase = Annotated[
    Literal["auto", "keep", "merge"] | None,
    Option(help="Keep or merge categories that differ only in letter case."),
]

Level = Annotated[float | None, Option(help="Summary: confidence level.  [default: 0.95]")]
Intervals = Annotated[Literal["wald", "profile"] | None, Option(help="Summary: kind of interval.")]
Errors = Annotated[
    Literal["model", "HC0", "HC1", "HC3"] | None, Option(help="Summary: kind of standard error.")
]
Clusters = Annotated[str | None, Option(metavar="COLUMN", help="Summary: cluster the errors.")]
Steps = Annotated[
    list[str] | None,
    Option("--step", metavar="TERM=SIZE", help="Summary: give the odds ratio per this change."),
]


def given(**options: Any) -> dict[str, Any]:
    """The options that were set."""
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }


def numbers_by_name(flag: str, settings: Sequence[str] | None) -> dict[str, float] | None:
    numbers = {}
    for setting in settings or ():
        name, _, number = setting.rpartition("=")
        try:
            numbers[name] = float(number if name else "")
        except ValueError:
            raise ValueError(f"{flag} takes NAME=NUMBER, not {setting!r}.") from None
    return numbers or None
