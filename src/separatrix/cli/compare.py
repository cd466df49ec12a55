"""separatrix compare"""

import json
from typing import Annotated, Literal

from typer import Option

from separatrix.cli import choosing, options
from separatrix.cli.options import given
from separatrix.cli.output import in_shell_terms, say

EXAMPLE = """\b
Examples:
  separatrix compare penguins.csv "sex ~ ."
  separatrix compare penguins.csv "sex ~ ." --scoring auc --models logistic,rbf -o best.sx
"""


def run(
    data: options.Data,
    formula: options.Formula = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="MODEL", help="Fit the winner to all rows, and save it."),
    ] = None,
    as_json: options.Json = False,
    models: Annotated[
        str | None, Option(metavar="NAMES", help="Some of logistic,linear,poly,rbf.")
    ] = None,
    scoring: Annotated[
        Literal["error", "balanced_error", "auc"], Option(help="What picks the winner.")
    ] = "error",
    cv: choosing.Folds = None,
    groups: choosing.Groups = None,
    random_state: choosing.Seed = None,
    event: options.Event = None,
    missing: options.Missing = "drop",
    weights: options.Weights = None,
    level: options.Confidence = None,
    n_jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
    na_values: options.NaValues = None,
    letter_case: options.LetterCase = None,
) -> None:
    """Compare logistic regression and three SVMs, each tuned inside cross-validation."""
    settings = given(cv=choosing.folds(cv), groups=groups, random_state=random_state, event=event)
    settings |= given(missing=missing, weights=weights, level=level, n_jobs=n_jobs, scoring=scoring)
    settings |= given(models=models and [name.strip() for name in models.split(",")])
    settings |= given(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    settings |= given(date_format=date_format, na_values=na_values, letter_case=letter_case)

    from separatrix.linalg.cluster import connected
    from separatrix.models import judgement_text
    from separatrix.models.comparison import compare
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_destination

    if output is not None:
        check_destination(output, [file_behind(data)])
    with connected(scheduler):
        found = compare(formula, data, **settings)
    if as_json:
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False), flush=True)
    else:
        print(judgement_text.comparison(found, in_shell_terms), flush=True)
    if output is not None:
        found.save(output)
        say(f"Saved the {found[found.winner].title}, tuned and fitted on all rows, as {output}")
