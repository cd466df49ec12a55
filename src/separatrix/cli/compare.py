"""separatrix compare"""

from typing import Any

from click import Choice, option

from separatrix.cli import choosing, options
from separatrix.cli.output import in_shell_terms, print_json, say

EXAMPLE = """\b
Examples:
  separatrix compare penguins.csv "sex ~ ."
  separatrix compare penguins.csv "sex ~ ." --scoring auc --models logistic,rbf -o best.sx
"""


@options.command("compare", EXAMPLE)
@options.DATA
@options.FORMULA
@options.output("MODEL", "Fit the winner to all rows, and save it.")
@options.JSON
@options.parsed(
    "--models",
    by=options.comma_separated,
    metavar="NAMES",
    help="Some of logistic,linear,poly,rbf.",
)
@option(
    "--scoring",
    type=Choice(["error", "balanced_error", "auc"]),
    help="What picks the winner.  [default: error]",
)
@choosing.FOLDS
@choosing.SEED
@options.ROWS
@options.LEVEL
@options.WORKERS
@options.READING
def run(
    data: str,
    formula: str | None = None,
    output: str | None = None,
    as_json: bool = False,
    scheduler: str | None = None,
    **settings: Any,
) -> None:
    """Compare logistic regression and three SVMs.

    Each is tuned inside cross-validation. DATA and FORMULA are as for fit.
    """
    from separatrix.linalg.cluster import connected
    from separatrix.models.comparison import compare
    from separatrix.models.display import comparison_text
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_model_destination

    if output is not None:
        check_model_destination(output, [file_behind(data)])
    with connected(scheduler):
        found = compare(formula, data, **settings)
    if as_json:
        print_json(found.to_dict())
    else:
        print(comparison_text.text(found, in_shell_terms), flush=True)
    if output is not None:
        found.save(output)
        say(f"Saved the {found[found.winner].title}, tuned and fitted on all rows, as {output}")
