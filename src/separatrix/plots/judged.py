"""Whatever a user hands to a figure of performance, as metrics that say where they came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.plots import canvas, field
from separatrix.plots.view import Viewable, view_of
from separatrix.selection.metrics import Metrics, measure
from separatrix.selection.predictions import Predictions


@dataclass(frozen=True)
class Judged:
    metrics: Metrics
    #: Which rows were judged, as a sentence.
    basis: str
    #: The probability or score from which the event is predicted, if that is known.
    threshold: float | None = None

    @property
    def classes(self) -> list[str]:
        return list(map(str, self.metrics.classes))

    @property
    def names(self) -> list[str]:
        return list(map(canvas.class_name, self.classes))


def judged(fitted: Any, data: Any, y: Any) -> Judged:
    if isinstance(fitted, Viewable):
        fitted = fitted.evaluate(data)
    if isinstance(fitted, Metrics):
        return Judged(fitted, _basis(fitted), getattr(fitted, "threshold", None))

    view = view_of(fitted, data, y)
    rule, count = field.rule_of(view), len(view.codes)
    scores = field.scores(view, view.rows)
    predicted = scores.argmax(axis=1) if scores.ndim == 2 else field.of_two(scores, rule).winner
    said = Predictions(view.codes, predicted, scores, rule.is_probability, np.ones(count))
    basis = f"On the {count:,} rows given. If the fit saw them, expect worse on new rows."
    return Judged(measure(said, view.classes), basis, rule.threshold)


def _basis(metrics: Any) -> str:
    """A model's evaluation knows which rows it is of."""
    if not hasattr(metrics, "basis"):
        return ""
    rows = f"{metrics.n_rows - sum(metrics.left_out.values()):,}"
    return {
        "training": f"On the {rows} training rows: expect worse on new ones.",
        "partly training": f"On {rows} rows, some of them training rows: expect worse on new ones.",
        "validation": f"On the {rows} rows that chose the threshold.",
        "test": f"On {rows} test rows.",
        "cross-validated": f"Cross-validated: {rows} rows in {metrics.n_folds} folds.",
    }[metrics.basis]
