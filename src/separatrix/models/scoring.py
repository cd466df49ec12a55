"""An estimator's answers for encoded rows, as a frame in the data's own labels."""

from typing import Any

import numpy as np
import polars as pl
from scipy import special

from separatrix.estimators.linear import highest
from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.probability import class_probabilities
from separatrix.linalg.arrays import Floats, Ints
from separatrix.tables.encoding import Design
from separatrix.tables.response import Response


def gives_probabilities(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba")


def decide(
    estimator: Any, X: Any, offset: Floats | None, cut: float | None = None
) -> tuple[Ints, Floats]:
    """Each row's class, and its probabilities or scores, from one pass over X."""
    scores = estimator.decision_function(X, **({} if offset is None else {"offset": offset}))
    return classify(estimator, scores, cut)


def classify(estimator: Any, scores: Floats, cut: float | None) -> tuple[Ints, Floats]:
    """`cut` is a threshold to use in place of the estimator's own."""
    is_probable = gives_probabilities(estimator)
    if scores.ndim == 2:
        lines = np.ascontiguousarray(scores.T)  # NumPy is slow along many short rows.
        codes = highest(lines).astype(np.intp)
        return codes, class_probabilities(lines).T if is_probable else scores
    values = special.expit(scores) if is_probable else scores
    if cut is None and isinstance(estimator, LogisticRegression):
        cut = estimator.threshold
    is_event = scores > 0 if cut is None else values >= cut
    return is_event.astype(np.intp), values


def output_names(estimator: Any, response: Response) -> list[str]:
    word = "probability" if gives_probabilities(estimator) else "score"
    each = [word] if len(response.classes) == 2 else [f"{word}_{c}" for c in response.classes]
    return ["prediction", *each, "note"]


def score(estimator: Any, response: Response, design: Design, cut: float | None) -> pl.DataFrame:
    """One row for each of the design's. Those with a note are otherwise empty."""
    names = output_names(estimator, response)
    skipped = design.notes.noted
    codes = np.zeros(len(skipped), np.intp)
    values = np.full((len(names) - 2, len(skipped)), np.nan)
    if not skipped.all():
        rows: Any = np.flatnonzero(~skipped) if skipped.any() else slice(None)
        X = design.X[rows] if skipped.any() else design.X
        codes[rows], found = decide(
            estimator, X, None if design.offset is None else design.offset[rows], cut
        )
        values[:, rows] = found.T
    prediction = response.labels[codes]
    if skipped.any():
        prediction = prediction.scatter(np.flatnonzero(skipped), None)
    numbers = (pl.Series(column, nan_to_null=True) for column in values)
    return pl.DataFrame(dict(zip(names, [prediction, *numbers, design.notes.text], strict=True)))
