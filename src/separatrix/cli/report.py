"""separatrix report"""

from typing import Annotated

from typer import Option

from separatrix.cli import choosing, options
from separatrix.cli.options import given
from separatrix.cli.output import say

EXAMPLE = """\b
Examples:
  separatrix report sex.sx penguins.csv -o sex.html
  separatrix report sex.sx penguins.csv --test held-out.csv -o sex.html
"""


def run(
    model: options.ModelFile,
    data: options.Data,
    output: Annotated[str, Option("-o", "--output", metavar="HTML", help="The page to write.")],
    test: Annotated[
        str | None, Option(metavar="FILE", help="Judge on these rows, not by cross-validation.")
    ] = None,
    cv: Annotated[
        str | None, Option(metavar="FOLDS", help="A number of folds, a column, or 0 for none.")
    ] = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep these together in folds.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
    na_values: options.NaValues = None,
    letter_case: options.LetterCase = None,
) -> None:
    """Write an HTML report from a saved model and its training table."""
    from separatrix.models.files import load
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_destination

    check_destination(output, [file_behind(model)])
    settings = given(test=test, groups=groups, title=title)
    settings |= given(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    settings |= given(date_format=date_format, na_values=na_values, letter_case=letter_case)
    folds = True if cv is None else choosing.folds(cv) or False
    load(model).report(output, data, cv=folds, **settings)
    say(f"Saved the report as {output}")
