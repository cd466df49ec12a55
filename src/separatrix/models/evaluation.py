"""How well a model does on a table, with a plain statement of what kind of estimate that is."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators.probability import critical_value
from separatrix.formatting import markup
from separatrix.linalg.arrays import Floats
from separatrix.models import folding, labelled, overlap, quick_folds, scoring, training
from separatrix.models.display import evaluation_text
from separatrix.models.overlap import Basis
from separatrix.models.procedure import Procedure
from separatrix.selection import metrics
from separatrix.selection.predictions import Predictions
from separatrix.tables.account import listing, quoted
from separatrix.tables.dataset import Dataset, encode_batches
from separatrix.tables.encoding import Design
from separatrix.tables.options import Reading
from separatrix.tables.sources import open_table

if TYPE_CHECKING:
    from separatrix.models.model import Model


@dataclass(frozen=True, repr=False)
class Evaluation(metrics.Metrics):
    """What `Model.evaluate` returns. Print it, read its fields, or call `to_dict`.

    Attributes
    ----------
    basis : {"training", "partly training", "validation", "test", "cross-validated"}
        "training" is for the rows that the model was fitted to, and "validation" for those that
        chose its threshold. Both flatter it.
    confusion : array
        Observed class by predicted class, in the order of `classes`.
    error, sensitivity, specificity, precision, f1, auc, log_loss, brier : float
        `error` has Wilson's interval and `auc` has DeLong's, as ``auc_low`` and ``auc_high``.
    by_class, calibration, curves
        Each class's figures; binned probabilities; and the points of ROC and precision curves.
    """

    basis: Basis
    source: str
    #: The class that the figures are for. None with many classes.
    event: str | None
    #: None with many classes, or where each fold chose its own.
    threshold: float | None
    n_rows: int
    #: How many rows were not judged, for each reason.
    left_out: dict[str, int]
    n_folds: int | None = None
    #: Whether tuning, or the choice of a threshold, was repeated inside each fold.
    is_nested: bool = False

    def __repr__(self) -> str:
        return evaluation_text.text(self)

    def _repr_html_(self) -> str:
        return markup.preformatted(repr(self))


@dataclass(frozen=True)
class Scored:
    """A model's answers for a table's labelled rows."""

    predictions: Predictions
    source: str
    n_rows: int
    left_out: dict[str, int]
    basis: Basis
    checksum: float | None = None


def evaluate(
    model: "Model",
    data: Any,
    reading: Reading,
    *,
    cv: Any,
    groups: Any,
    weights: Any,
    level: float,
    seed: int,
) -> Evaluation:
    critical_value(level)
    procedure, cuts = Procedure.behind(model, seed), []
    if cv is None or cv is False:
        if groups is not None:
            raise ValueError("groups keeps rows together in folds, so give cv= (--cv) too.")
        scored = score_table(model, data, reading, weights)
    else:
        rows, cv = labelled.rows_to_refit(
            model, data, reading, None if cv is True else cv, groups, weights
        )
        cuts = folding.cuts(rows, cv, seed)
        known = quick_folds.held_out(model, rows, cuts)
        predictions, account = procedure.cross_validate(rows, cuts, known=known)[0], rows.account
        left_out = unjudged(rows, predictions, cuts)
        scored = Scored(predictions, account.source, account.n_rows, left_out, "cross-validated")
    classes = model.response.classes
    return Evaluation(
        **vars(metrics.measure(scored.predictions, classes, level)),
        basis=scored.basis,
        source=scored.source,
        event=classes[1] if len(classes) == 2 else None,
        threshold=None if cuts and procedure.needs_held_out_scores else model.threshold,
        n_rows=scored.n_rows,
        left_out=scored.left_out,
        n_folds=len(cuts) or None,
        is_nested=bool(cuts) and procedure.needs_folds,
    )


def unjudged(
    rows: Dataset, predictions: Predictions | None = None, cuts: Any = ()
) -> dict[str, int]:
    counts = {"missing values": rows.account.n_missing, "no weight": rows.account.n_weightless}
    if predictions is not None and predictions.rows is not None:
        out = np.concatenate([out for _, out in cuts])
        if np.bincount(out).max() > 1:
            raise DataError("These folds hold some rows out twice, which would overstate n.")
        counts["in no fold"] = len(rows.y) - len(out)
        n_judged = int(np.count_nonzero(np.bincount(predictions.rows)))
        counts["a category found in no other fold"] = len(out) - n_judged
    return {reason: count for reason, count in counts.items() if count}


def score_table(model: "Model", data: Any, reading: Reading, weights: Any = None) -> Scored:
    if data is None:
        rows = labelled.own_rows(model, weights).rows
        found = _predict(model, rows.encode_all(model.encoding), rows.y, rows.trials, rows.weight)
        return Scored(found, rows.account.source, rows.account.n_rows, unjudged(rows), "training")

    parts, marks, reasons, n_rows, checksum = [], [], Counter[str](), 0, 0.0
    with open_table(data, reading) as table:
        if weights is None and model.record.settings.weights in table.columns:
            weights = model.record.settings.weights
        names = [column.name for column in model.response.columns]
        keep = list(dict.fromkeys([*names, *[weights] * isinstance(weights, str)]))
        for batch, design in encode_batches(table, reading, model.encoding, keep):
            span = slice(n_rows, n_rows + batch.frame.height)
            own = (
                weights if weights is None or isinstance(weights, str) else np.ravel(weights)[span]
            )
            truth = labelled.read_truth(model, table, reading, batch, keep, own, design)
            n_rows += batch.frame.height
            notes = design.notes.text.drop_nulls().str.replace("(?s): .*", "")
            reasons.update(dict(notes.value_counts().rows()))
            if not design.notes.noted.all():
                parts.append(_predict(model, design, *truth))
                checksum += training.checksum(judged := _usable_rows(design)) or 0.0
                marks.append(overlap.fingerprints(judged))
    if not (weights is None or isinstance(weights, str)) and np.shape(weights) != (n_rows,):
        raise DataError(f"weights must name a column, or give one for each of the {n_rows:,} rows.")
    if not parts:
        why = listing(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        raise DataError(f"No row of {table.name} can be judged: {why or 'it has none'}.")
    found, record, account = Predictions.joined(parts), model.record, model.account
    _reject_other_labels(model, found, reasons, table.name)
    is_training = overlap.are_training_rows(model, n_rows - reasons.total(), checksum)
    if not (isinstance(weights, str) and weights == record.settings.weights):
        # Other weights leave out other rows, which spoils the checksum. Then the size must do.
        is_training |= n_rows == account.n_rows and reasons["no weight"] != account.n_weightless
    basis = "training" if is_training else overlap.basis_of(model, np.concatenate(marks))
    if (
        basis == "test"
        and record.threshold
        and overlap.is_same(checksum, record.threshold.checksum)
    ):
        basis = "validation"
    return Scored(found, table.name, n_rows, dict(sorted(reasons.items())), basis, checksum)


def _reject_other_labels(
    model: "Model", found: Predictions, reasons: Counter[str], source: str
) -> None:
    """Labels of 1 and 2, for a model of 0 and 1, would judge one class, and the wrong one."""
    unknown = [reason for reason in reasons if reason.startswith("unknown class")]
    if unknown and len(np.unique(found.observed)) < 2:
        classes = model.response.classes
        raise DataError(
            f"{source} seems to label its classes in another way: it has {listing(unknown, 5)}, "
            f"and only {quoted(classes[found.observed[0]])} of the model's "
            f"{listing(map(quoted, classes))}. Write its labels as in the training table."
        )


def _predict(
    model: "Model", design: Design, y: Any, trials: Floats | None, weight: Floats | None
) -> Predictions:
    usable = np.flatnonzero(~design.notes.noted)
    rows, observed, weight = folding.outcomes(y, trials, weight, usable)
    offset = {} if design.offset is None else {"offset": design.offset[usable]}
    scores = model.estimator.decision_function(_usable_rows(design), **offset)
    if trials is not None:
        scores = scores[np.searchsorted(usable, rows)]
    predicted = scoring.classify(model.estimator, scores, model.record.cut)[0]
    are_log_odds = scoring.gives_probabilities(model.estimator)
    return Predictions(observed, predicted, scores, are_log_odds, weight)


def _usable_rows(design: Design) -> Any:
    return design.X[~design.notes.noted] if design.notes.noted.any() else design.X
