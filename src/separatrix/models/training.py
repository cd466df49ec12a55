"""Fit an estimator to a dataset's rows, and keep the record of how that went."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators.logistic import LogisticRegression
from separatrix.linalg import pool
from separatrix.linalg.spread import each, total
from separatrix.models import scoring
from separatrix.models.record import Record, Settings
from separatrix.tables.account import listing, quoted
from separatrix.tables.dataset import Dataset
from separatrix.tables.encoding import Design, Encoding
from separatrix.tables.response import Response
from separatrix.tables.values import find_level


def estimator_labels(response: Response) -> np.ndarray:
    """An estimator sorts its classes. Where that would move the event, it gets 0, 1, ..."""
    labels = response.labels
    is_usable = labels.is_sorted() and not labels.dtype.is_float() and response.kind != "counts"
    return labels.to_numpy() if is_usable else np.arange(len(labels))


def row_arguments(rows: Dataset, design: Design) -> dict[str, Any]:
    """What `fit` and `Inference` take besides X, with the classes as 0, 1, ..."""
    given = {"sample_weight": rows.weight, "offset": design.offset, "trials": rows.trials}
    return {"y": rows.y} | {name: value for name, value in given.items() if value is not None}


def numbered(fitted: Any, response: Response) -> Any:
    """A copy whose classes are 0, 1, ..., so that no label of text need be looked up again."""
    codes = {label: code for code, label in enumerate(estimator_labels(response).tolist())}
    twin = copy.copy(fitted)
    twin.classes_ = np.array([codes[label] for label in fitted.classes_.tolist()])
    if isinstance(fitted.class_weight, Mapping):
        twin.class_weight = {codes[label]: w for label, w in fitted.class_weight.items()}
    return twin


def configured(
    template: Any, rows: Dataset, encoding: Encoding, design: Design
) -> tuple[Any, dict[str, Any]]:
    """A copy of `template` with what depends on the encoding filled in, and `fit`'s arguments."""
    parameters = template.get_params()
    if parameters["scale"]:
        parameters["scale"] = encoding.measured(design.X)
    if parameters.get("gamma", "") is None:
        parameters["gamma"] = 1 / encoding.width
    if isinstance(parameters["class_weight"], Mapping):
        parameters["class_weight"] = class_weights(parameters["class_weight"], rows.response)
    arguments = row_arguments(rows, design)
    if rows.trials is None:  # A fit's messages name the classes.
        arguments["y"] = each(estimator_labels(rows.response).take, rows.y)
    if isinstance(template, LogisticRegression):
        parameters["fit_intercept"] = encoding.needs_intercept
        arguments["feature_names"] = encoding.names
        if design.offset is not None and len(rows.response.classes) > 2:
            raise DataError(
                "offset() needs a response of two classes. Name one with event= (--event)."
            )
    elif design.offset is not None or rows.trials is not None or not encoding.needs_intercept:
        raise DataError(
            "An SVM takes class labels and at least one predictor, and always has an intercept. "
            "Remove any cbind(), offset(), 0 or - 1 from the formula, or fit a logistic model."
        )
    return type(template)(**parameters), arguments


def class_weights(given: Mapping[Any, float], response: Response) -> dict[Any, float]:
    labels = dict(zip(response.classes, estimator_labels(response).tolist(), strict=True))
    weights = {}
    for key, weight in given.items():
        if (level := find_level(key, response.classes)) is None:
            classes = listing(map(quoted, response.classes))
            raise DataError(f"class_weight names {quoted(key)}, but the classes are {classes}.")
        weights[labels[level]] = weight
    return weights


def train(
    template: Any,
    rows: Dataset,
    encoding: Encoding,
    design: Design,
    settings: Settings,
    cut: float | None,
) -> tuple[Any, Record]:
    estimator, arguments = configured(template, rows, encoding, design)
    estimator.fit(design.X, **arguments)
    rows_seen = design.X, design.offset, rows.y, rows.trials, rows.weight
    with pool.threads(estimator.n_jobs):
        table, mark, slack = total(_training_sums, estimator, cut, *rows_seen)
    facts: dict[str, Any] = {"checksum": mark if math.isfinite(mark) else None}
    if slack is not None:
        facts["n_violations"], facts["total_slack"] = slack
        if hasattr(estimator, "budget") and math.isfinite(estimator.C_):
            facts["cost"] = float(estimator.C_)
    record = Record(rows.account, settings, _nested(table), confusion_threshold=cut, **facts)
    return estimator, record


def _training_sums(
    estimator: Any, cut: float | None, X: Any, offset: Any, y: Any, trials: Any, weight: Any
) -> tuple[np.ndarray, float, tuple[int, float] | None]:
    """The confusion table, the checksum and, for an SVM of two classes, its violations."""
    predicted, values = scoring.decide(estimator, X, offset, cut)
    violations, mark = None, checksum(X)
    if hasattr(estimator, "margin_") and len(estimator.classes_) == 2:
        slack = getattr(estimator, "slack_", None)
        slack = np.maximum(1 - (2 * y - 1) * values, 0) if slack is None else slack
        amount = slack.sum() if weight is None else slack @ weight
        violations = int(np.count_nonzero(slack > estimator.tol)), float(amount)
    table = _confusion(len(estimator.classes_), y, trials, weight, predicted)
    return table, math.inf if mark is None else mark, violations


def checksum(X: Any) -> float | None:
    """A sum over the rows, so that neither their order nor their batches matter."""
    with np.errstate(over="ignore"):
        size = float(np.abs(X @ np.sqrt(np.arange(2.0, X.shape[1] + 2))).sum())
    return size if math.isfinite(size) else None


def confusion(rows: Dataset, predicted: np.ndarray) -> tuple[tuple[float, ...], ...]:
    k = len(rows.response.classes)
    return _nested(total(_confusion, k, rows.y, rows.trials, rows.weight, predicted))


def _confusion(k: int, y: Any, trials: Any, weight: Any, predicted: np.ndarray) -> np.ndarray:
    if trials is None:
        return np.bincount(y * k + predicted, weight, k * k).reshape(k, k).astype(float)
    weight = 1 if weight is None else weight
    return np.array([np.bincount(predicted, weight * n, 2) for n in (trials - y, y)])


def _nested(table: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))
