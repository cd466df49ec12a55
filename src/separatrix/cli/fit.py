"""separatrix fit"""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from click import Choice, option

from separatrix.cli import choosing, options
from separatrix.cli.options import flag, parsed
from separatrix.cli.output import print_model, say

EXAMPLE = """\b
Examples:
  separatrix fit penguins.csv "sex ~ ." -o sex.sx
  separatrix fit penguins.csv "species ~ . - island" --model svm --kernel linear -C 10
  separatrix fit penguins.csv "sex ~ ." --model svm --tune
"""
_SUMMARY = ("level", "intervals", "errors", "clusters", "steps")
_ONLY_FOR = {
    "logistic": ("l1_ratio", "firth", *_SUMMARY),
    "svm": ("kernel", "budget", "gamma", "degree", "coef0", "probability", "cache_size"),
}


def _gamma(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _class_weight(settings: Sequence[str]) -> Any:
    is_balanced = list(settings) == ["balanced"]
    return "balanced" if is_balanced else options.numbers_by_name("--class-weight", settings)


@options.command("fit", EXAMPLE)
@options.DATA
@options.FORMULA
@option(
    "--model",
    type=Choice(["logistic", "svm"]),
    help="By default logistic, or svm with --kernel or --budget.",
)
@options.output("MODEL", "Save the model here.")
@option("--report", metavar="HTML", help="Write a report here, with cross-validation.")
@options.JSON
@options.ROWS
@parsed(
    "--class-weight",
    by=_class_weight,
    multiple=True,
    metavar="LABEL=WEIGHT",
    help="May be repeated; or 'balanced'.",
)
@option("-C", "--cost", type=float, help="SVM: cost of slack. Logistic: 1/penalty.")
@option("--scale/--no-scale", default=True, help="Standardise numbers for an SVM or a penalty.")
@choosing.TUNING
@choosing.FOLDS
@choosing.SEED
@choosing.THRESHOLD
@option("--l1-ratio", type=float, help="Logistic: lasso's share of the penalty.")
@flag("--firth", help="Logistic: Firth's bias reduction.")
@option("--kernel", metavar="NAME", help="SVM: rbf (default), linear, poly or sigmoid.")
@option("--budget", type=float, help="SVM: total slack, in place of -C.")
@parsed("--gamma", by=_gamma, metavar="NUMBER", help="SVM: kernel scale.  [default: 1/columns]")
@option("--degree", type=int, help="SVM: polynomial degree.  [default: 3]")
@option("--coef0", type=float, help="SVM: the kernel's constant term.")
@flag("--probability", help="SVM: give probabilities, not scores.")
@option("--cache-size", type=float, help="SVM: kernel cache, in MB.")
@option("--tol", type=float, help="The optimality gap to reach.")
@option("--max-iter", type=int, help="The most steps to take.")
@option("--device", metavar="NAME", help="cuda, or such as cuda:1, to fit on a GPU.")
@options.WORKERS
@options.SUMMARY
@options.READING
def run(
    data: str,
    formula: str | None = None,
    model: str | None = None,
    output: str | None = None,
    report: str | None = None,
    as_json: bool = False,
    cost: float | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> None:
    """Fit a model to a table, and print an account of the fit.

    DATA is a CSV, TSV, Parquet, Excel or LIBSVM file, a folder of files, or - for standard input.
    FORMULA is such as "y ~ .". LIBSVM text needs none.
    """
    from separatrix.linalg.cluster import connected
    from separatrix.models import fitting
    from separatrix.models.plot_methods import report_path
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_model_destination

    model = model or ("svm" if settings.keys() & {"kernel", "budget"} else "logistic")
    other = "svm" if model == "logistic" else "logistic"
    for name in options.taken(settings, *_ONLY_FOR[other]):
        typed = "step" if name == "steps" else name.replace("_", "-")
        raise ValueError(f"--{typed} is an option of --model {other}, not of --model {model}.")
    summary = options.taken(settings, *_SUMMARY)
    if "grid" in settings:
        settings["tune"] = settings.pop("grid")
    if output is not None:
        check_model_destination(output, [file_behind(data)])
    if report is not None:
        report_path(report, [file_behind(data)], beside=output)
        if data == "-" and isinstance(settings.get("cv"), str):
            raise ValueError("--report reads the --cv column again, so give a file in place of -.")

    with connected(scheduler):
        with warnings.catch_warnings():
            if sys.stdout.isatty() and not as_json:  # The account on the screen has the warnings.
                warnings.simplefilter("ignore")
            fitted = getattr(fitting, model)(formula, data, C=cost, **settings)
        shown = fitted.summary(**summary) if model == "logistic" else None
        if output is not None:  # Only now, so that a bad option leaves an older file alone.
            fitted.save(output)
    print_model(fitted, shown, as_json=as_json)
    if output is not None:
        say(f"Saved the model as {output}")
    if report is not None:
        fitted.report(report, summary=shown, **options.taken(settings, "cv"))
        say(f"Saved the report as {report}")
