"""separatrix show"""

from typing import Any

from click import option

from separatrix.cli import options
from separatrix.cli.output import print_model

EXAMPLE = """\b
Examples:
  separatrix show sex.sx --step body_mass_g=100
  separatrix show sex.sx --intervals profile --data penguins.csv
"""


@options.command("show", EXAMPLE)
@options.MODEL
@options.JSON
@options.SUMMARY
@option(
    "--data", metavar="FILE", help="The training table, for profile intervals or robust errors."
)
@options.READING
def run(model: str, as_json: bool = False, data: str | None = None, **settings: Any) -> None:
    """Print the account of a saved model's fit.

    MODEL is a file from 'fit -o'.
    """
    from separatrix.models.files import load

    loaded = load(model)
    summary = loaded.summary(data, **settings) if loaded.kind == "logistic" or settings else None
    print_model(loaded, summary, as_json=as_json)
