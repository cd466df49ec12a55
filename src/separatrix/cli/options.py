"""Options that several commands share. Each has the name that the library gives it."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import click
from click import Choice, option

from separatrix.cli import process

Decorator = Callable[[Any], Any]


class _Command(click.Command):
    def invoke(self, context: click.Context) -> Any:
        """Pass on only the options that were set, so that the library's defaults stand."""
        context.params = {
            name: value for name, value in context.params.items() if value not in (None, ())
        }
        process.import_libraries()
        return super().invoke(context)


def command(name: str, example: str) -> Callable[[Any], click.Command]:
    return click.command(name, cls=_Command, epilog=example)


def together(*decorators: Decorator) -> Decorator:
    return lambda run: reduce(lambda inner, outer: outer(inner), reversed(decorators), run)


def flag(*names: str, help: str) -> Decorator:
    return option(*names, is_flag=True, default=None, help=help)


def parsed(*names: str, by: Callable[[Any], Any], **details: Any) -> Decorator:
    """An option whose text, or list of texts, goes through `by` if it was given."""

    def parse(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
        return None if given in (None, ()) else by(given)

    return option(*names, callback=parse, **details)


def output(metavar: str, help: str, *, required: bool = False) -> Decorator:
    return option("-o", "--output", metavar=metavar, required=required, help=help)


def taken(settings: dict[str, Any], *names: str) -> dict[str, Any]:
    """Move those of `names` that were set out of `settings`."""
    return {name: settings.pop(name) for name in names if name in settings}


def numbers_by_name(flag: str, settings: Sequence[str]) -> dict[str, float]:
    numbers = {}
    for setting in settings:
        name, _, number = setting.rpartition("=")
        try:
            numbers[name] = float(number if name else "")
        except ValueError:
            raise ValueError(f"{flag} takes NAME=NUMBER, not {setting!r}.") from None
    return numbers


def comma_separated(*texts: str) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


MODEL = click.argument("model")
DATA = click.argument("data")
FORMULA = click.argument("formula", required=False)
JSON = flag("--json", "as_json", help="Print JSON.")
WEIGHTS = option("--weights", metavar="COLUMN", help="Weights of the rows.")
LEVEL = option("--level", type=float, help="Confidence level.  [default: 0.95]")
STEPS = parsed(
    *("--step", "steps"),
    by=lambda settings: numbers_by_name("--step", settings),
    multiple=True,
    metavar="TERM=SIZE",
    help="Give the odds ratio per this change. May be repeated.",
)

ROWS = together(
    option("--event", metavar="LABEL", help="The class to predict."),
    option(
        "--missing",
        type=Choice(["drop", "impute", "error"]),
        help="What to do with missing values.  [default: drop]",
    ),
    WEIGHTS,
)
WORKERS = together(
    option("--n-jobs", type=int, help="How many threads.  [default: all]"),
    option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler."),
)
SUMMARY = together(
    LEVEL,
    option("--intervals", type=Choice(["wald", "profile"]), help="The kind of interval."),
    option("--errors", type=Choice(["model", "HC0", "HC1", "HC3"]), help="The standard errors."),
    option("--clusters", metavar="COLUMN", help="Cluster the standard errors."),
    STEPS,
)
READING = together(
    option("--separator", metavar="CHAR", help="What separates the cells."),
    option("--decimal", metavar="CHAR", help="The decimal mark: . or ,"),
    option("--encoding", metavar="NAME", help="The text encoding, if not utf-8."),
    option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y."),
    option(
        "--na-values",
        multiple=True,
        metavar="TEXT",
        help="A cell that means missing. May be repeated.",
    ),
    option(
        "--letter-case",
        type=Choice(["auto", "keep", "merge"]),
        help="Keep or merge categories that differ only in letter case.",
    ),
)
