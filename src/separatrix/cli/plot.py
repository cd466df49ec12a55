"""separatrix plot"""

from typing import Annotated, Any

from typer import Argument, Option

from separatrix.cli import choosing, options
from separatrix.cli.options import given
from separatrix.cli.output import say

EXAMPLE = """\b
Examples:
  separatrix plot sex.sx penguins.csv -o boundary.png --at species=Gentoo
  separatrix plot sex.sx penguins.csv -o mass.svg --kind effect --feature body_mass_g --by species
  separatrix plot sex.sx penguins.csv -o roc.pdf --kind roc --cv 10
"""


def run(
    model: options.ModelFile,
    output: Annotated[
        str, Option("-o", "--output", metavar="FIGURE", help="The .png, .svg or .pdf to write.")
    ],
    data: Annotated[
        str | None,
        Argument(metavar="DATA", help="Labelled rows. Tuning and odds ratios need none."),
    ] = None,
    kind: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="boundary (default), effect, odds-ratios, coefficient-path, tuning, roc, "
            "precision-recall, calibration, confusion or thresholds.",
        ),
    ] = None,
    features: Annotated[
        list[str] | None,
        Option("--feature", "--features", metavar="COLUMN", help="For an axis. May be repeated."),
    ] = None,
    at: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Hold a column. May be repeated.")
    ] = None,
    new: Annotated[
        str | None, Option(metavar="FILE", help="Boundary: rows to draw as stars.")
    ] = None,
    threshold: Annotated[float | None, Option(help="Boundary: where to draw it.")] = None,
    shade: Annotated[
        str | None, Option(metavar="NAME", help="Boundary: regions, probability or none.")
    ] = None,
    max_points: Annotated[int | None, Option(help="Boundary: the most rows to draw.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Effect: a curve for each.")] = None,
    level: Annotated[float | None, Option(help="The level of intervals.  [default: 0.95]")] = None,
    steps: options.Steps = None,
    l1_ratio: Annotated[float | None, Option(help="Path: lasso's share of the penalty.")] = None,
    cv: Annotated[
        str | None, Option(metavar="FOLDS", help="Performance: a number of folds, or a column.")
    ] = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Performance: keep these together in folds.")
    ] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
    na_values: options.NaValues = None,
    letter_case: options.LetterCase = None,
) -> None:
    """Draw a saved model's boundary, or another of its figures, into a file."""
    from separatrix.models.files import load
    from separatrix.models.pictures import has_axis
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_destination

    check_destination(output, [file_behind(model)])
    loaded = load(model)
    columns = [column.name for column in loaded.encoding.columns]
    names = [n for text in features or () for n in ([text] if text in columns else text.split(","))]
    settings: dict[str, Any] = given(at=_held(at), new=new, threshold=threshold, shade=shade, by=by)
    settings |= given(max_points=max_points, level=level, l1_ratio=l1_ratio, groups=groups)
    settings |= given(cv=choosing.folds(cv))
    settings |= given(steps=options.numbers_by_name("--step", steps))
    settings |= given(separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)
    settings |= given(date_format=date_format, na_values=na_values, letter_case=letter_case)
    is_effect = kind == "effect" or (kind is None and not has_axis(loaded))
    if is_effect and len(names) > 1:
        raise ValueError("An effect has one --feature. Name a second with --by.")
    if names:
        settings |= {"feature": names[0]} if is_effect else {"features": names}
    loaded.plot(kind, data, output=output, **settings)
    say(f"Saved the figure as {output}")


def _held(settings: list[str] | None) -> dict[str, str] | None:
    for setting in settings or ():
        if "=" not in setting:
            raise ValueError(f"--at takes COLUMN=VALUE, not {setting!r}.")
    return dict(setting.split("=", 1) for setting in settings or ()) or None
