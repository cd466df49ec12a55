"""separatrix report"""

from typing import Any

from click import option

from separatrix.cli import choosing, options
from separatrix.cli.output import say

EXAMPLE = """\b
Examples:
  separatrix report sex.sx penguins.csv -o sex.html
  separatrix report sex.sx penguins.csv --test held-out.csv -o sex.html
"""


@options.command("report", EXAMPLE)
@options.MODEL
@options.DATA
@options.output("HTML", "The page to write.", required=True)
@option("--test", metavar="FILE", help="Judge on these rows, not by cross-validation.")
@option("--title", metavar="TEXT", help="The page's heading.")
@choosing.FOLDS
@options.READING
def run(model: str, data: str, output: str, cv: int | str = True, **settings: Any) -> None:
    """Write an HTML report on a saved model.

    MODEL is a file from 'fit -o', and DATA is its training table. --cv 0 skips cross-validation.
    """
    from separatrix.models.files import load
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_destination

    check_destination(output, [file_behind(model)])
    load(model).report(output, data, cv=cv or False, **settings)
    say(f"Saved the report as {output}")
