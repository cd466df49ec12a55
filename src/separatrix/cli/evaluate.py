"""separatrix evaluate"""

import json
from typing import Annotated

from typer import Option

from separatrix.cli import choosing, options
from separatrix.cli.options import given
from separatrix.cli.output import in_shell_terms, say

EXAMPLE = """\b
Examples:
  separatrix evaluate sex.sx new.csv
  separatrix evaluate sex.sx penguins.csv --cv 10
  separatrix evaluate sex.sx penguins.csv --costs 1,5 -o cautious.sx
"""


def run(
    model: options.ModelFile,
    data: options.Data,
    as_json: options.Json = False,
    cv: choosing.Folds = None,
    groups: choosing.Groups = None,
    random_state: choosing.Seed = None,
    weights: options.Weights = None,
    level: options.Confidence = None,
    threshold: choosing.Threshold = None,
    costs: choosing.Costs = None,
    sensitivity: choosing.Sensitivity = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="MODEL", help="Save the model with its new threshold."),
    ] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
    na_values: options.NaValues = None,
    letter_case: options.LetterCase = None,
) -> None:
    """Judge a saved model on a table that has the true classes."""
    choice = given(threshold=threshold, costs=choosing.costs(costs), sensitivity=sensitivity)
    if output is not None and not choice:
        raise ValueError("-o saves a new threshold, so give --threshold, --costs or --sensitivity.")
    if data == "-" and choice.keys() - {"threshold"}:
        raise ValueError("Choosing a threshold may read the table twice, so give it as a file.")
    shared = given(cv=choosing.folds(cv), groups=groups, random_state=random_state)
    shared |= given(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    shared |= given(date_format=date_format, na_values=na_values, letter_case=letter_case)

    from separatrix.models import judgement_text
    from separatrix.models.files import load
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_destination

    if output is not None:
        check_destination(output, [file_behind(model), file_behind(data)])
    loaded = load(model)
    if choice:
        loaded = loaded.with_threshold(**choice, data=data, **shared)
        say(list(judgement_text.choices(loaded.record))[-1])
    found = loaded.evaluate(data, **given(weights=weights, level=level), **shared)
    if output is not None:
        loaded.save(output)
        say(f"Saved the model as {output}")
    if as_json:
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False))
    else:
        print(judgement_text.evaluation(found, in_shell_terms))
