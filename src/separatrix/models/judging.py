"""The methods by which a model is judged, and its threshold set."""

import copy
from typing import TYPE_CHECKING, Any, Unpack, cast

from separatrix.models import evaluation, scoring
from separatrix.selection.thresholds import Threshold
from separatrix.selection.tuning import Tuning
from separatrix.tables.options import ReadingOptions

if TYPE_CHECKING:
    from separatrix.models.model import Model


class JudgingMethods:
    """A part of `Model`."""

    @property
    def _model(self) -> "Model":
        return cast("Model", self)

    @property
    def tuning(self) -> Tuning | None:
        """How each candidate did, if the model was tuned."""
        return self._model.record.tuning

    @property
    def threshold(self) -> float | None:
        """The probability, or else the score, from which the event is predicted."""
        model = self._model
        if len(model.response.classes) > 2:
            return None
        if model.record.cut is not None:
            return model.record.cut
        has_probabilities = scoring.gives_probabilities(model.estimator)
        return float(getattr(model.estimator, "threshold", 0.5 if has_probabilities else 0.0))

    def evaluate(
        self,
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
        model, options = self._model, {"cv": cv, "groups": groups, "weights": weights}
        return evaluation.evaluate(
            model, data, model._reading(reading), **options, level=level, seed=random_state
        )

    def with_threshold(
        self,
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
        asked, model = Threshold.asked(threshold, costs, sensitivity), copy.copy(self._model)
        if asked is None:
            raise ValueError("Give a threshold, costs= or sensitivity=.")
        vars(model).update(vars(self))  # A copy, like a pickle, would forget the training rows.
        model.estimator, model.record = evaluation.with_threshold(
            model, asked, data, model._reading(reading), cv, groups, random_state
        )
        return model
