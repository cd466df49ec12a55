"""separatrix fit"""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typer import Option

from separatrix.cli import choosing, options
from separatrix.cli.options import given
from separatrix.cli.output import print_model, say

EXAMPLE = """\b
Examples:
  separatrix fit penguins.csv "sex ~ ." -o sex.sx
  separatrix fit penguins.csv "species ~ . - island" --model svm --kernel linear -C 10
  separatrix fit penguins.csv "sex ~ ." --model svm --tune
"""


def run(
    data: options.Data,
    formula: options.Formula = None,
    model: Annotated[
        Literal["logistic", "svm"] | None,
        Option(help="By default logistic, or svm with --kernel or --budget."),
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="MODEL", help="Save the model here.")
    ] = None,
    report: Annotated[
        str | None, Option(metavar="HTML", help="Write a report here, with cross-validation.")
    ] = None,
    as_json: options.Json = False,
    event: options.Event = None,
    cost: Annotated[
        float | None, Option("-C", "--cost", help="SVM: cost of slack. Logistic: 1/penalty.")
    ] = None,
    missing: options.Missing = "drop",
    weights: options.Weights = None,
    class_weight: Annotated[
        list[str] | None, Option(metavar="LABEL=WEIGHT", help="May be repeated; or 'balanced'.")
    ] = None,
    scale: Annotated[bool, Option(help="Standardise numbers for an SVM or a penalty.")] = True,
    tune: choosing.Tune = False,
    grid: choosing.Grid = None,
    cv: choosing.Folds = None,
    groups: choosing.Groups = None,
    scoring: choosing.Scoring = None,
    tune_rule: choosing.TuneRule = None,
    threshold: choosing.Threshold = None,
    costs: choosing.Costs = None,
    sensitivity: choosing.Sensitivity = None,
    l1_ratio: Annotated[
        float | None, Option(help="Logistic: lasso's share of the penalty.")
    ] = None,
    firth: Annotated[bool, Option("--firth", help="Logistic: Firth's bias reduction.")] = False,
    kernel: Annotated[
        str | None, Option(metavar="NAME", help="SVM: rbf (default), linear, poly or sigmoid.")
    ] = None,
    budget: Annotated[float | None, Option(help="SVM: total slack, in place of -C.")] = None,
    gamma: Annotated[
        str | None, Option(metavar="NUMBER", help="SVM: kernel scale.  [default: 1/columns]")
    ] = None,
    degree: Annotated[int | None, Option(help="SVM: polynomial degree.  [default: 3]")] = None,
    coef0: Annotated[float | None, Option(help="SVM: the kernel's constant term.")] = None,
    probability: Annotated[
        bool, Option("--probability", help="SVM: give probabilities, not scores.")
    ] = False,
    cache_size: Annotated[float | None, Option(help="SVM: kernel cache, in MB.")] = None,
    random_state: choosing.Seed = None,
    tol: Annotated[float | None, Option(help="The optimality gap to reach.")] = None,
    max_iter: Annotated[int | None, Option(help="The most steps to take.")] = None,
    n_jobs: options.Jobs = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="cuda, or such as cuda:1, to fit on a GPU.")
    ] = None,
    level: options.Level = None,
    intervals: options.Intervals = None,
    errors: options.Errors = None,
    clusters: options.Clusters = None,
    steps: options.Steps = None,
    scheduler: options.Scheduler = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.TextEncoding = None,
    sheet: options.Sheet = None,
    date_format: options.DateFormat = None,
    na_values: options.NaValues = None,
    letter_case: options.LetterCase = None,
) -> None:
    """Fit a model to a table, and print an account of the fit."""
    model = model or ("logistic" if kernel is None and budget is None else "svm")
    summary = given(level=level, intervals=intervals, errors=errors, clusters=clusters)
    summary |= given(steps=options.numbers_by_name("--step", steps))
    own = {
        "logistic": given(l1_ratio=l1_ratio, firth=firth),
        "svm": given(kernel=kernel, budget=budget, gamma=_gamma(gamma), degree=degree, coef0=coef0)
        | given(probability=probability, cache_size=cache_size),
    }
    other = "svm" if model == "logistic" else "logistic"
    for name in [*own[other], *(summary if model == "svm" else ())]:
        flag = "step" if name == "steps" else name.replace("_", "-")
        raise ValueError(f"--{flag} is an option of --model {other}, not of --model {model}.")
    settings = own[model] | given(event=event, C=cost, weights=weights, missing=missing)
    settings |= given(tune=choosing.grid(grid) or tune, cv=choosing.folds(cv), groups=groups)
    settings |= given(scoring=scoring, tune_rule=tune_rule, random_state=random_state)
    settings |= given(threshold=threshold, costs=choosing.costs(costs), sensitivity=sensitivity)
    settings |= given(class_weight=_class_weight(class_weight), tol=tol, max_iter=max_iter)
    settings |= given(device=device)
    settings |= given(n_jobs=n_jobs, separator=separator, decimal=decimal, encoding=encoding)
    settings |= given(sheet=sheet, date_format=date_format, na_values=na_values)
    settings |= given(letter_case=letter_case)

    from separatrix.linalg.cluster import connected
    from separatrix.models import fitting
    from separatrix.models.pictures import report_path
    from separatrix.tables.sources import file_behind
    from separatrix.tables.writing import check_model_destination

    if output is not None:
        check_model_destination(output, [file_behind(data)])
    if report is not None:
        report_path(report, [file_behind(data)], beside=output)
        if data == "-" and isinstance(choosing.folds(cv), str):
            raise ValueError("--report reads the --cv column again, so give a file in place of -.")
    with connected(scheduler):
        with warnings.catch_warnings():
            if sys.stdout.isatty() and not as_json:  # The account on the screen has the warnings.
                warnings.simplefilter("ignore")
            fitted = getattr(fitting, model)(formula, data, scale=scale, **settings)
        shown = fitted.summary(**summary) if model == "logistic" else None
        if output is not None:  # Only now, so that a bad option leaves an older file alone.
            fitted.save(output)
    print_model(fitted, shown, as_json=as_json)
    if output is not None:
        say(f"Saved the model as {output}")
    if report is not None:
        fitted.report(report, summary=shown, **given(cv=choosing.folds(cv)))
        say(f"Saved the report as {report}")


def _gamma(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _class_weight(settings: Sequence[str] | None) -> Any:
    is_balanced = settings == ["balanced"]
    return "balanced" if is_balanced else options.numbers_by_name("--class-weight", settings)
