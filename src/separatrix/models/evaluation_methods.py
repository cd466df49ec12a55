"""The methods by which a model is judged, and its threshold set."""

import copy
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Unpack, cast

from separatrix.linalg.spread import each
from separatrix.models import evaluation, labelled, scoring, training
from separatrix.models.procedure import Procedure
from separatrix.selection.thresholds import Threshold
from separatrix.selection.tuning import Tuning
from separatrix.tables.options import Reading, ReadingOptions

if TYPE_CHECKING:
    from separatrix.models.model import Model


class EvaluationMethods:
    """A part of `Model`."""

    @property
    def tuning(self: Any) -> Tuning | None:
        """How each candidate did, if the model was tuned."""
        return self.record.tuning

    @property
    def threshold(self: Any) -> float | None:
        """The probability, or else the score, from which the event is predicted."""
        if len(self.response.classes) > 2:
            return None
        if self.record.cut is not None:
            return self.record.cut
        has_probabilities = scoring.gives_probabilities(self.estimator)
        return float(getattr(self.estimator, "threshold", 0.5 if has_probabilities else 0.0))

    def evaluate(
        self: Any,
        data: Any = None,
        *,
        cv: Any = None,
        groups: Any = None,
        weights: Any = None,
        level: float = 0.95,
        random_state: int = 0,
        **reading: Unpack[ReadingOptions],
    ) -> evaluation.Evaluation:
        """Judge the model on a table that has the true classes.

        Parameters
        ----------
        data : path or frame, optional
            By default the training table. That is recognised wherever it comes from, and its
            figures are labelled as training performance.
        cv : int, str, array or splitter, optional
            Cross-validate on `data`: a number of stratified folds, a column that names each row's
            fold, or a scikit-learn splitter. Each fold repeats all that made the model, including
            any tuning and choice of threshold.
        groups : str or array, optional
            Rows of one group, such as a patient, stay in one fold. By default those of the fit.
        weights : str or array, optional
            By default the fit's column of weights, if `data` has it.
        level : float, default=0.95
            The confidence of the intervals.
        random_state : int, default=0
            Seeds the folds.
        **reading
            As in `logistic`.

        Returns
        -------
        Evaluation
        """
        options = {"cv": cv, "groups": groups, "weights": weights}
        return evaluation.evaluate(
            self, data, self._reading(reading), **options, level=level, seed=random_state
        )

    def with_threshold(
        self: Any,
        threshold: float | None = None,
        *,
        costs: Any = None,
        sensitivity: float | None = None,
        data: Any = None,
        cv: Any = None,
        groups: Any = None,
        random_state: int = 0,
        **reading: Unpack[ReadingOptions],
    ) -> "Model":
        """The same fit, with another threshold for predicting the event. Give one of the three.

        Parameters
        ----------
        threshold : float, optional
            A probability or, for an SVM without probabilities, a score.
        costs : dict, optional
            Such as ``{"false_positive": 1, "false_negative": 5}``.
        sensitivity : float, optional
            The share of events to find, on held-out scores.
        data : path or frame, optional
            Held-out rows to choose on. By default, the training rows are cross-validated.
        cv, groups, random_state, **reading
            As in `evaluate`.

        Returns
        -------
        Model
        """
        asked, model = Threshold.asked(threshold, costs, sensitivity), copy.copy(self)
        if asked is None:
            raise ValueError("Give a threshold, costs= or sensitivity=.")
        vars(model).update(vars(self))  # A copy, like a pickle, would forget the training rows.
        model.estimator, model.record = _at_threshold(
            model, asked, data, model._reading(reading), cv, groups, random_state
        )
        return model


def _at_threshold(
    model: "Model", asked: Threshold, data: Any, reading: Reading, cv: Any, groups: Any, seed: int
) -> tuple[Any, Any]:
    """The estimator and the record of the model at another threshold."""
    procedure = replace(Procedure.behind(model, seed), search=None, threshold=asked)
    procedure.check(len(model.classes))
    scored = None
    if procedure.needs_held_out_scores and data is not None:
        scored = evaluation.score_table(model, data, reading)
    if not procedure.needs_held_out_scores:
        threshold = asked if asked.value is not None else asked.from_costs()
    elif scored is not None and "training" not in scored.basis:
        threshold = asked.from_scores(scored.predictions, scored.source)
        threshold = replace(threshold, checksum=scored.checksum)
    else:
        refit = labelled.rows_to_refit(model, data, reading, cv, groups)
        threshold = cast(Threshold, procedure.settle(*refit)[2])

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
