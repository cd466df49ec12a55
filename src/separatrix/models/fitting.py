"""`logistic` and `svm`: a formula and a table in, a model out, with R's defaults."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

from separatrix.estimators import validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.linalg import devices
from separatrix.models import folding, training, tuner
from separatrix.models.model import Model
from separatrix.models.procedure import Procedure
from separatrix.models.record import KERNEL_PARAMETERS, Settings
from separatrix.selection.thresholds import Threshold
from separatrix.tables import pieces, streaming
from separatrix.tables.dataset import Dataset, prepare
from separatrix.tables.frames import reject_other_order
from separatrix.tables.options import Reading, ReadingOptions, require_choice
from separatrix.tables.sources import open_table

KERNEL_ALIASES = {"radial": "rbf", "polynomial": "poly"}


def logistic(
    formula: Any = None,
    data: Any = None,
    *,
    event: Any = None,
    C: float | None = None,
    l1_ratio: float = 0.0,
    firth: bool = False,
    tune: Any = None,
    cv: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    tune_rule: str = "best",
    threshold: float | None = None,
    costs: Any = None,
    sensitivity: float | None = None,
    weights: Any = None,
    class_weight: Any = None,
    missing: str = "drop",
    scale: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    device: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Fit a logistic regression to a table. It has no penalty unless `C` is given.

    Parameters
    ----------
    formula : str
        Such as ``"default ~ ."`` or ``"y ~ a * b + log(x)"``. LIBSVM text needs none.
    data : path, "-", open file, or pandas, polars, Arrow or Dask frame
        CSV, TSV, Parquet, Excel or LIBSVM text, which may be compressed. "-" is standard input.
        A folder of Parquet or CSV files is one table. One too large for memory is streamed.
    event : label, optional
        The class whose probability is modelled. By default the obvious one (1, True, yes), or else
        the last in sorted order. Of many classes, it sets one against the rest; without it, the
        fit is multinomial.
    C : float, optional
        The inverse of the penalty's strength.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty.
    firth : bool, default=False
        Use Firth's bias reduction, which stays finite under separation.
    tune : True or dict, optional
        Choose `C` by cross-validation, from a grid that suits the data or from one such as
        ``{"C": [0.1, 1, 10], "l1_ratio": [0, 1]}``. The first of tied candidates wins.
    cv : int, str, array or splitter, default=10
        A number of stratified folds, or a column that names each row's fold.
    groups : str or array, optional
        Rows of one group, such as a patient, stay in one fold.
    scoring : {"log_loss", "error", "balanced_error", "auc", "f1", "brier"}, default="log_loss"
    tune_rule : {"best", "one_se"}, default="best"
        "one_se" takes the simplest candidate within a standard error of the best.
    threshold : float, default=0.5
        The event is predicted where its probability is at least this.
    costs, sensitivity
        Other ways to set the threshold, as in `Model.with_threshold`.
    weights : str or array, optional
        A column, or a number for each row. A whole number is the same as repeating the row.
    class_weight : dict or "balanced", optional
    missing : {"drop", "impute", "error"}, default="drop"
        "impute" fills predictors with their median or commonest value, when scoring too.
    scale : bool, default=True
        Penalise numeric columns as if standardised. Coefficients stay in the data's units.
    random_state : int, default=0
        Seeds the folds.
    tol, max_iter, n_jobs, device
        As in `LogisticRegression`.
    **reading
        `separator`, `decimal`, `encoding`, `sheet`, `date_format`, `na_values` and `letter_case`.
        A table that needs one of these gets an error that says so.

    Returns
    -------
    Model
    """
    if l1_ratio and C is None and not tune:
        raise ValueError("l1_ratio is the lasso's share of a penalty, so give a C too, such as 1.")
    validation.check_choice("scale", scale, (False, True))
    template = LogisticRegression(
        math.inf if C is None else C,
        l1_ratio=l1_ratio,
        firth=firth,
        class_weight=class_weight,
        scale=scale and (C is not None or bool(tune)),
        device=_present(device),
        **_given(tol=tol, max_iter=max_iter, n_jobs=n_jobs),
    )
    search = tuner.request(
        template, tune, {"C": C, "l1_ratio": l1_ratio or None}, scoring, tune_rule
    )
    procedure = Procedure(
        template, search, Threshold.asked(threshold, costs, sensitivity), random_state
    )
    asked = formula, data, event, weights, missing, cv, groups, reading
    return fit(procedure, read(*asked, in_blocks=procedure.works_in_blocks))


def svm(
    formula: Any = None,
    data: Any = None,
    *,
    event: Any = None,
    kernel: str | None = None,
    C: float | None = None,
    budget: float | None = None,
    gamma: float | str | None = None,
    degree: int | None = None,
    coef0: float | None = None,
    probability: bool = False,
    tune: Any = None,
    cv: Any = None,
    groups: Any = None,
    scoring: str | None = None,
    tune_rule: str = "best",
    threshold: float | None = None,
    costs: Any = None,
    sensitivity: float | None = None,
    weights: Any = None,
    class_weight: Any = None,
    missing: str = "drop",
    scale: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    cache_size: float | None = None,
    random_state: int | None = None,
    n_jobs: int | None = None,
    device: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Fit a support vector machine to a table.

    Parameters
    ----------
    formula, data, event, weights, class_weight, missing, cv, groups, tune_rule, **reading
        As in `logistic`. Scores are positive for the event.
    kernel : {"rbf", "linear", "poly", "sigmoid"}, optional
        By default "rbf", or "linear" with a `budget`.
    C : float, default=1.0
        The cost of slack. ``inf`` gives the maximal margin.
    budget : float, optional
        The total slack allowed, in place of `C`.
    gamma : float or "scale", optional
        By default 1/p, for p encoded columns.
    degree : int, default=3
    coef0 : float, optional
        By default 1 for the polynomial kernel, and 0 for the sigmoid.
    probability : bool, default=False
        Give calibrated probabilities in place of scores.
    tune : True or dict, optional
        Choose `C`, and `gamma` or `degree`, by cross-validation. Any that is given stays as it is.
        A grid of your own may also list `coef0` or `budget`.
    scoring : str, default="error"
        As in `logistic`.
    threshold, costs, sensitivity
        As in `Model.with_threshold`.
    scale : bool, default=True
        Standardise the numeric columns. Indicators of categories are left alone.
    tol, max_iter, cache_size, random_state, n_jobs, device
        As in `SVC`.

    Returns
    -------
    Model
    """
    from separatrix.estimators.svc import SVC

    if budget is None and isinstance(tune, Mapping) and "budget" in tune:
        budget = 0.0  # Every candidate has its own.
    if C is not None and budget is not None:
        raise ValueError("C and budget are two ways to limit slack. Give one of them.")
    kernel = kernel or ("rbf" if budget is None else "linear")
    kernel = KERNEL_ALIASES.get(kernel, kernel)
    require_choice("kernel", kernel, list(KERNEL_PARAMETERS))
    validation.check_choice("scale", scale, (False, True))
    parameters: dict[str, Any] = {
        "kernel": kernel,
        "gamma": gamma,
        "degree": 3 if degree is None else degree,
        "coef0": float(kernel == "poly") if coef0 is None else coef0,
        "probability": probability,
        "class_weight": class_weight,
        "scale": scale,
        "random_state": random_state,
        "device": _present(device),
        **_given(C=C, tol=tol, max_iter=max_iter, cache_size=cache_size, n_jobs=n_jobs),
    }
    template: Any = SVC(**parameters)
    if budget is not None:
        from separatrix.estimators.budget_svc import BudgetSVC  # Its root finder is slow to import.

        template = BudgetSVC(budget, **parameters)
    given = {"C": C, "gamma": gamma, "degree": degree, "coef0": coef0}
    search = tuner.request(template, tune, given, scoring, tune_rule)
    chosen = Threshold.asked(threshold, costs, sensitivity)
    procedure = Procedure(template, search, chosen, random_state or 0)
    asked = formula, data, event, weights, missing, cv, groups, reading
    return fit(procedure, read(*asked, in_blocks=procedure.works_in_blocks))


def _present(device: str | None) -> str | None:
    """Refuse a device that this machine lacks before any time goes into reading the table."""
    devices.named(device)
    return device


def _given(**parameters: Any) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


@dataclass(frozen=True)
class Source:
    """A table that has been read, from which any number of models can be fitted."""

    data: Any
    reading: Reading
    settings: Settings
    rows: Dataset
    #: As `folding.cuts` takes it.
    cv: Any


def read(
    formula: Any,
    data: Any,
    event: Any,
    weights: Any,
    missing: str,
    cv: Any,
    groups: Any,
    options: ReadingOptions,
    *,
    in_blocks: bool = False,
) -> Source:
    """With `in_blocks`, a table that is too large for memory, or is on a cluster, stays there."""
    reading = Reading.of(options)
    if data is None:
        if not isinstance(formula, str | os.PathLike) or " ~" in str(formula):
            raise ValueError("Give a formula and then the data: sx.logistic('y ~ .', 'table.csv').")
        formula, data = None, formula
    reject_other_order(data, weights, groups, cv)
    with open_table(data, reading) as table:
        choices = {"event": event, "weights": weights, "missing": missing}
        rows: Dataset
        if in_blocks and cv is None and groups is None and pieces.is_better_spread(data, table):
            rows = streaming.prepare(formula, data, table, reading, **choices)
        else:
            pieces.require_room(data, table)
            rows = prepare(formula, table, reading, **choices, **folding.columns(cv, groups))
    rows, cv = folding.resolve(rows, cv, groups)
    settings = Settings(
        missing,
        _column_name(weights),
        None if reading.na_values is None else tuple(reading.na_values),
        reading.letter_case,
        _column_name(groups),
    )
    return Source(data, reading, settings, rows, cv)


def _column_name(given: Any) -> str | None:
    return given if given is None or isinstance(given, str) else ""


def fit(procedure: Procedure, source: Source) -> Model:
    rows = source.rows
    if source.cv is not None and not procedure.needs_folds:
        raise ValueError(
            "cv gives the folds for tuning, or for a target sensitivity. Add tune=True (--tune), "
            "or leave it out and give it to evaluate."
        )
    encoding = rows.learn()
    design = rows.encode_all(encoding)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        template, tuning, threshold = procedure.settle(rows, source.cv)
        cut = None if threshold is None else threshold.value
        estimator, record = training.train(template, rows, encoding, design, source.settings, cut)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    said = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    record = replace(
        record, warnings=said, search=procedure.search, tuning=tuning, threshold=threshold
    )
    model = Model(estimator, encoding, rows.response, record)
    model._remember(source.data, source.reading, rows, design)
    return model
