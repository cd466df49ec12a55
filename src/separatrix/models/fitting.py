"""`logistic` and `svm`: a formula and a table in, a model out, with R's defaults."""

import math
import os
from typing import Any, Unpack

from separatrix.estimators import validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.models import training
from separatrix.models.model import Model
from separatrix.models.record import Settings
from separatrix.tables.dataset import prepare
from separatrix.tables.options import Reading, ReadingOptions, require_choice
from separatrix.tables.sources import open_table

KERNELS = ("linear", "poly", "rbf", "sigmoid")
_KERNEL_ALIASES = {"radial": "rbf", "polynomial": "poly"}


def logistic(
    formula: Any = None,
    data: Any = None,
    *,
    event: Any = None,
    C: float | None = None,
    l1_ratio: float = 0.0,
    firth: bool = False,
    threshold: float = 0.5,
    weights: Any = None,
    class_weight: Any = None,
    missing: str = "drop",
    scale: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Fit a logistic regression to a table. It has no penalty unless `C` is given.

    Parameters
    ----------
    formula : str
        Such as ``"default ~ ."`` or ``"y ~ a * b + log(x)"``. LIBSVM text needs none.
    data : path, "-", open file, or pandas, polars or Arrow frame
        CSV, TSV, Parquet, Excel or LIBSVM text, which may be compressed. "-" is standard input.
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
    threshold : float, default=0.5
        The event is predicted where its probability is at least this.
    weights : str or array, optional
        A column, or a number for each row. A whole number is the same as repeating the row.
    class_weight : dict or "balanced", optional
    missing : {"drop", "impute", "error"}, default="drop"
        "impute" fills predictors with their median or commonest value, when scoring too.
    scale : bool, default=True
        Penalise numeric columns as if standardised. Coefficients stay in the data's units.
    tol, max_iter, n_jobs
        As in `LogisticRegression`.
    **reading
        `separator`, `decimal`, `encoding`, `sheet`, `date_format`, `na_values` and `letter_case`.
        A table that needs one of these gets an error that says so.

    Returns
    -------
    Model
    """
    if l1_ratio and C is None:
        raise ValueError("l1_ratio is the lasso's share of a penalty, so give a C too, such as 1.")
    validation.check_choice("scale", scale, (False, True))
    template = LogisticRegression(
        math.inf if C is None else C,
        l1_ratio=l1_ratio,
        firth=firth,
        threshold=threshold,
        class_weight=class_weight,
        scale=scale and C is not None,
        **_given(tol=tol, max_iter=max_iter, n_jobs=n_jobs),
    )
    return _fit(template, formula, data, event, weights, missing, Reading(**reading))


def svm(
    formula: Any = None,
    data: Any = None,
    *,
    event: Any = None,
    kernel: str | None = None,
    C: float | None = None,
    budget: float | None = None,
    gamma: float | str | None = None,
    degree: int = 3,
    coef0: float | None = None,
    probability: bool = False,
    weights: Any = None,
    class_weight: Any = None,
    missing: str = "drop",
    scale: bool = True,
    tol: float | None = None,
    max_iter: int | None = None,
    cache_size: float | None = None,
    random_state: int | None = None,
    n_jobs: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Fit a support vector machine to a table.

    Parameters
    ----------
    formula, data, event, weights, class_weight, missing, **reading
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
    scale : bool, default=True
        Standardise the numeric columns. Indicators of categories are left alone.
    tol, max_iter, cache_size, random_state, n_jobs
        As in `SVC`.

    Returns
    -------
    Model
    """
    from separatrix.estimators.budget_svc import BudgetSVC
    from separatrix.estimators.svc import SVC

    if C is not None and budget is not None:
        raise ValueError("C and budget are two ways to limit slack. Give one of them.")
    kernel = kernel or ("rbf" if budget is None else "linear")
    kernel = _KERNEL_ALIASES.get(kernel, kernel)
    require_choice("kernel", kernel, KERNELS)
    validation.check_choice("scale", scale, (False, True))
    parameters: dict[str, Any] = {
        "kernel": kernel,
        "gamma": gamma,
        "degree": degree,
        "coef0": float(kernel == "poly") if coef0 is None else coef0,
        "probability": probability,
        "class_weight": class_weight,
        "scale": scale,
        "random_state": random_state,
        **_given(C=C, tol=tol, max_iter=max_iter, cache_size=cache_size, n_jobs=n_jobs),
    }
    template = SVC(**parameters) if budget is None else BudgetSVC(budget, **parameters)
    return _fit(template, formula, data, event, weights, missing, Reading(**reading))


def _given(**parameters: Any) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


def _fit(
    template: Any, formula: Any, data: Any, event: Any, weights: Any, missing: str, reading: Reading
) -> Model:
    if data is None:
        if not isinstance(formula, str | os.PathLike) or " ~" in str(formula):
            raise ValueError("Give a formula and then the data: sx.logistic('y ~ .', 'table.csv').")
        formula, data = None, formula
    with open_table(data, reading) as table:
        rows = prepare(formula, table, reading, event=event, weights=weights, missing=missing)
    encoding = rows.learn()
    design = rows.encode_all(encoding)
    settings = Settings(
        missing,
        weights if weights is None or isinstance(weights, str) else "",
        None if reading.na_values is None else tuple(reading.na_values),
        reading.letter_case,
    )
    estimator, record = training.train(template, rows, encoding, design, settings)
    model = Model(estimator, encoding, rows.response, record)
    model._remember(data, reading, rows, design)
    return model
