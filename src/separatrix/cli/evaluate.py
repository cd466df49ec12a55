"""separatrix evaluate"""

from typing import Any

from separatrix.cli import choosing, options
from separatrix.cli.output import in_shell_terms, print_json, say

EXAMPLE = """\b
Examples:
  separatrix evaluate sex.sx new.csv
  separatrix evaluate sex.sx penguins.csv --cv 10
  separatrix evaluate sex.sx penguins.csv --costs 1,5 -o cautious.sx
"""


@options.command("evaluate", EXAMPLE)
@options.MODEL
@options.DATA
@options.JSON
@choosing.FOLDS
@choosing.SEED
@options.WEIGHTS
@options.LEVEL
@choosing.THRESHOLD
@options.output("MODEL", "Save the model with its new threshold.")
@options.READING
def run(
    model: str, data: str, as_json: bool = False, output: str | None = None, **settings: Any
) -> None:
    """Judge a saved model on a table that has the true classes.

    MODEL is a file from 'fit -o'. DATA is as for fit.
    """
    from separatrix.models.display import choice_text, evaluation_text
    from separatrix.models.files import load
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_model_destination

    choice = options.taken(settings, "threshold", "costs", "sensitivity")
    judging = options.taken(settings, "weights", "level")
    if output is not None and not choice:
        raise ValueError("-o saves a new threshold, so give --threshold, --costs or --sensitivity.")
    if data == "-" and choice.keys() - {"threshold"}:
        raise ValueError("Choosing a threshold may read the table twice, so give it as a file.")
    if output is not None:
        check_model_destination(output, [file_behind(model), file_behind(data)])
    loaded = load(model)
    if choice:
        loaded = loaded.with_threshold(**choice, data=data, **settings)
        say(list(choice_text.choices(loaded.record))[-1])
    found = loaded.evaluate(data, **judging, **settings)
    if output is not None:
        loaded.save(output)
        say(f"Saved the model as {output}")
    if as_json:
        print_json(found.to_dict())
    else:
        print(evaluation_text.text(found, in_shell_terms))
