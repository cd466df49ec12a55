"""separatrix show"""

from typing import Annotated

from typer import Option

from separatrix.cli import options
from separatrix.cli.options import given
from separatrix.cli.output import print_model

EXAMPLE = """\b
Examples:
  separatrix show sex.sx --step body_mass_g=100
  separatrix show sex.sx --intervals profile --data penguins.csv
"""


def run(
    model: options.ModelFile,
    as_json: options.Json = False,
    level: options.Level = None,
    steps: options.Steps = None,
    intervals: options.Intervals = None,
    errors: options.Errors = None,
    clusters: options.Clusters = None,
    data: Annotated[
        str | None,
        Option(metavar="FILE", help="The training table, for profile intervals or robust errors."),
    ] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
) -> None:
    """Print the account of a saved model's fit."""
    from separatrix.models.files import load

    loaded = load(model)
    settings = given(level=level, intervals=intervals, errors=errors, clusters=clusters)
    settings |= given(steps=options.numbers_by_name("--step", steps))
    settings |= given(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    settings |= given(date_format=date_format)
    summary = loaded.summary(data, **settings) if loaded.kind == "logistic" or settings else None
    print_model(loaded, summary, as_json=as_json)
