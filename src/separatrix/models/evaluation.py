"""How well a model does on a table, with a plain statement of what kind of estimate that is."""

import copy
from collections import Counter
from dataclasses import dataclass, replace
from html import escape
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Floats
from separatrix.linalg.spread import each
from separatrix.models import folding, judgement_text, overlap, scoring, training
from separatrix.models.overlap import Basis
from separatrix.models.procedure import Procedure
from separatrix.selection import metrics
from separatrix.selection.predictions import Predictions
from separatrix.tables.account import listing, quoted
from separatrix.tables.columns import ColumnReader
from separatrix.tables.dataset import Dataset, encode_batches, prepare, read_groups
from separatrix.tables.encoding import Design
from separatrix.tables.expressions import evaluate as evaluate_expression
from separatrix.tables.expressions import evaluate_numbers
from separatrix.tables.options import Reading
from separatrix.tables.pieces import require_room
from separatrix.tables.response import reject_bad_counts
from separatrix.tables.sources import open_table
from separatrix.tables.streaming import SpreadDataset
from separatrix.tables.table import Batch, Table
from separatrix.tables.values import as_categories, find_level, is_missing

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
        return judgement_text.evaluation(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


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
    metrics.critical_value(level)
    procedure, cuts = Procedure.behind(model, seed), []
    if cv is None or cv is False:
        if groups is not None:
            raise ValueError("groups keeps rows together in folds, so give cv= (--cv) too.")
        scored = score_table(model, data, reading, weights)
    else:
        rows, cv = rows_to_refit(model, data, reading, None if cv is True else cv, groups, weights)
        cuts = folding.cuts(rows, cv, seed)
        predictions, account = procedure.cross_validate(rows, cuts)[0], rows.account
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
        if len(np.unique(out)) < len(out):
            raise DataError("These folds hold some rows out twice, which would overstate n.")
        counts["in no fold"] = len(rows.y) - len(out)
        counts["a category found in no other fold"] = len(out) - len(np.unique(predictions.rows))
    return {reason: count for reason, count in counts.items() if count}


def _own_rows(model: "Model", weights: Any) -> Any:
    if model._training is None:
        raise DataError(
            "This needs rows, which a saved model does not hold. Give a table as data= (--data)."
        )
    if isinstance(model._training.rows, SpreadDataset):
        raise DataError(
            "This needs rows in memory, and the model's own were streamed or on a cluster. "
            "Give a table that fits, such as a sample of them, as data= (--data)."
        )
    if weights is not None:
        raise ValueError("weights are for the rows of a table, so give that table as data too.")
    return model._training


def rows_to_refit(
    model: "Model", data: Any, reading: Reading, cv: Any, groups: Any, weights: Any = None
) -> tuple[Dataset, Any]:
    """The rows on which to repeat the model's procedure, with `cv` as `folding.cuts` takes it."""
    if data is None:
        own = _own_rows(model, weights)
        named = folding.columns(cv, groups).items()
        marks = {role: read_groups(name, own.data, own.reading, own.rows) for role, name in named}
        return folding.resolve(replace(own.rows, **marks), cv, groups)
    settings, response = model.record.settings, model.response
    for name, given, saved in (
        ("weights", weights, settings.weights),
        ("groups", groups, settings.groups),
    ):
        if given is None and saved == "":
            raise DataError(f"This model's {name} were not a column. Give them again as {name}=.")
    groups = settings.groups if groups is None else groups
    with open_table(data, reading) as table:
        require_room(data, table)
        rows = prepare(
            model.formula,
            table,
            reading,
            event=response.classes[1] if response.event_rule and not _is_counts(model) else None,
            weights=settings.weights if weights is None else weights,
            missing=settings.missing,
            dot=model.encoding.dot,
            **folding.columns(cv, groups),
        )
        if (
            tuple(find_level(c, response.classes) for c in rows.response.classes)
            != response.classes
        ):
            raise DataError(
                f"{table.name} has the classes {listing(map(quoted, rows.response.classes))}, and "
                f"the model has {listing(map(quoted, response.classes))}. Fit a model to it."
            )
    return folding.resolve(rows, cv, groups)


def _is_counts(model: "Model") -> bool:
    return model.response.kind == "counts"


def score_table(model: "Model", data: Any, reading: Reading, weights: Any = None) -> Scored:
    if data is None:
        rows = _own_rows(model, weights).rows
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
            truth = _read_truth(model, table, reading, batch, keep, own, design)
            n_rows += batch.frame.height
            notes = design.notes.text.drop_nulls().str.replace("(?s): .*", "")
            reasons.update(dict(notes.value_counts().rows()))
            if not design.notes.noted.all():
                parts.append(_predict(model, design, *truth))
                checksum += training.checksum(judged := design.X[~design.notes.noted]) or 0.0
                marks.append(overlap.fingerprints(judged))
    if not (weights is None or isinstance(weights, str)) and np.shape(weights) != (n_rows,):
        raise DataError(f"weights must name a column, or give one for each of the {n_rows:,} rows.")
    if not parts:
        why = listing(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        raise DataError(f"No row of {table.name} can be judged: {why or 'it has none'}.")
    found, record, account = Predictions.joined(parts), model.record, model.account
    _reject_other_labels(model, found, reasons, table.name)
    is_training = n_rows - reasons.total() == account.n_used and (
        record.checksum is None or overlap.is_same(checksum, record.checksum)
    )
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


def _read_truth(
    model: "Model",
    table: Table,
    reading: Reading,
    batch: Batch,
    names: list[str],
    weights: Any,
    design: Design,
) -> tuple[Any, Floats | None, Floats | None]:
    """Each row's class or successes, trials and weight. Rows that lack them get a note."""
    notes, response = design.notes, model.response
    reader = ColumnReader(reading, table.notation, batch.places)
    raw = dict(zip(names, batch.frame, strict=True))
    inputs = {c.name: reader.read(c, raw[c.name], notes) for c in response.columns}
    for name, values in inputs.items():
        notes.add(is_missing(values), f"missing value in {name}")
    sides = [variable.expression for variable in model.encoding.formula.response]
    amounts: dict[str, Any] = {}
    y: Any
    if _is_counts(model):
        y, failures = (evaluate_numbers(side, inputs) for side in sides)
        amounts, trials = {"A count": np.minimum(y, failures)}, y + failures
        notes.add(trials == 0, "no weight")
    else:
        values = evaluate_expression(sides[0], inputs)
        y, trials = response.codes(values), None
        labels = as_categories(values)
        for code in np.unique(labels.codes[(y < 0) & (labels.codes >= 0)])[:20]:
            notes.add(labels.codes == code, f"unknown class {quoted(labels.levels[code])}")
        notes.add(y < 0, "unknown class")

    if weights is not None:
        if isinstance(weights, str):
            weights = reader.infer(raw[weights], as_labels=False)[1]
        if (
            not isinstance(weights, np.ndarray)
            or weights.dtype.kind not in "fiu"
            or (len(weights) != len(y))
        ):
            raise DataError("weights must name a column of numbers, or give one for each row.")
        amounts["The weight"] = weights = weights.astype(np.float64)
        notes.add(np.isnan(weights), "missing weight")
        notes.add(weights == 0, "no weight")
    reject_bad_counts({k: np.where(notes.noted, 0, v) for k, v in amounts.items()}, batch.places)
    return y, trials, weights


def _predict(
    model: "Model", design: Design, y: Any, trials: Floats | None, weight: Floats | None
) -> Predictions:
    rows, observed, weight = folding.outcomes(
        y, trials, weight, np.flatnonzero(~design.notes.noted)
    )
    offset = {} if design.offset is None else {"offset": design.offset[rows]}
    scores = model.estimator.decision_function(design.X[rows], **offset)
    predicted = scoring.classify(model.estimator, scores, model.record.cut)[0]
    are_log_odds = scoring.gives_probabilities(model.estimator)
    return Predictions(observed, predicted, scores, are_log_odds, weight)


def with_threshold(
    model: "Model", asked: Any, data: Any, reading: Reading, cv: Any, groups: Any, seed: int
) -> tuple[Any, Any]:
    """The estimator and the record of the model at another threshold."""
    procedure = replace(Procedure.behind(model, seed), search=None, threshold=asked)
    procedure.check(len(model.classes))
    if not procedure.needs_held_out_scores:
        threshold = asked if asked.value is not None else asked.from_costs()
    elif data is not None and "training" not in (scored := score_table(model, data, reading)).basis:
        threshold = asked.from_scores(scored.predictions, scored.source)
        threshold = replace(threshold, checksum=scored.checksum)
    else:
        threshold = procedure.settle(*rows_to_refit(model, data, reading, cv, groups))[2]

    estimator, record = model.estimator, replace(model.record, threshold=threshold)
    if model.kind == "logistic":
        estimator = copy.copy(estimator).set_params(threshold=threshold.value)
    if model._training is None:
        counted_at = record.confusion_threshold
        return estimator, replace(
            record, confusion_threshold=model.threshold if counted_at is None else counted_at
        )
    rows = model._training.rows
    design = rows.encode_all(model.encoding)
    decided = each(scoring.decide, estimator, design.X, design.offset, threshold.value)
    confusion = training.confusion(rows, each(itemgetter(0), decided))
    return estimator, replace(record, confusion=confusion, confusion_threshold=threshold.value)
