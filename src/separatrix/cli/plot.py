"""separatrix plot"""

from collections.abc import Sequence
from typing import Any

from click import argument, option

from separatrix.cli import choosing, options
from separatrix.cli.output import say

EXAMPLE = """\b
Examples:
  separatrix plot sex.sx penguins.csv -o boundary.png --at species=Gentoo
  separatrix plot sex.sx penguins.csv -o mass.svg --kind effect --feature body_mass_g --by species
  separatrix plot sex.sx penguins.csv -o roc.pdf --kind roc --cv 10
"""


def _held(settings: Sequence[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise ValueError(f"--at takes COLUMN=VALUE, not {setting!r}.")
    return dict(setting.split("=", 1) for setting in settings)


@options.command("plot", EXAMPLE)
@options.MODEL
@argument("data", required=False)
@options.output("FIGURE", "The .png, .svg or .pdf to write.", required=True)
@option(
    "--kind",
    metavar="NAME",
    help="boundary (default), effect, odds-ratios, coefficient-path, tuning, roc, "
    "precision-recall, calibration, confusion or thresholds.",
)
@option(
    *("--feature", "--features", "features"),
    multiple=True,
    metavar="COLUMN",
    help="For an axis. May be repeated.",
)
@options.parsed(
    "--at", by=_held, multiple=True, metavar="COLUMN=VALUE", help="Hold a column. May be repeated."
)
@option("--new", metavar="FILE", help="Boundary: rows to draw as stars.")
@option("--threshold", type=float, help="Boundary: where to draw it.")
@option("--shade", metavar="NAME", help="Boundary: regions, probability or none.")
@option("--max-points", type=int, help="Boundary: the most rows to draw.")
@option("--by", metavar="COLUMN", help="Effect: a curve for each.")
@option("--l1-ratio", type=float, help="Path: lasso's share of the penalty.")
@options.LEVEL
@options.STEPS
@choosing.FOLDS
@options.READING
def run(
    model: str,
    output: str,
    data: str | None = None,
    kind: str | None = None,
    features: Sequence[str] = (),
    **settings: Any,
) -> None:
    """Draw a saved model's boundary, or another of its figures.

    MODEL is a file from 'fit -o'. DATA has labelled rows; tuning and odds ratios need none.
    """
    from separatrix.models.files import load
    from separatrix.models.plot_methods import has_axis
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_destination

    check_destination(output, [file_behind(model)])
    loaded = load(model)
    columns = [column.name for column in loaded.encoding.columns]
    names = [name for text in features for name in ([text] if text in columns else text.split(","))]
    is_effect = kind == "effect" or (kind is None and not has_axis(loaded))
    if is_effect and len(names) > 1:
        raise ValueError("An effect has one --feature. Name a second with --by.")
    if names:
        settings |= {"feature": names[0]} if is_effect else {"features": names}
    loaded.plot(kind, data, output=output, **settings)
    say(f"Saved the figure as {output}")
