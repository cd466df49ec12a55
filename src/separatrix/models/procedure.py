"""Everything that turns rows into a classifier: tuning, the fit and the choice of threshold.

Cross-validation repeats all of it in each fold, so that no choice has seen the rows that judge it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.estimators.logistic import LogisticRegression
from separatrix.linalg import pool
from separatrix.models import folding, scoring, training, tuner
from separatrix.models.record import Search
from separatrix.selection import paths
from separatrix.selection.folds import Cut
from separatrix.selection.measures import MEASURES
from separatrix.selection.predictions import Predictions
from separatrix.selection.thresholds import Threshold
from separatrix.selection.tuning import Tuning
from separatrix.tables.dataset import Dataset

if TYPE_CHECKING:
    from separatrix.models.model import Model

#: The most folds of a search that itself runs inside a fold.
INNER_FOLDS = 5


@dataclass(frozen=True)
class Procedure:
    #: An unfitted estimator, before the encoding fills in its parameters.
    template: Any
    search: Search | None = None
    threshold: Threshold | None = None
    seed: int = 0

    @classmethod
    def behind(cls, model: "Model", seed: int = 0) -> Self:
        """The procedure that made this model."""
        fitted, record = model.estimator, model.record
        changes: dict[str, Any] = {"scale": bool(np.any(fitted.scale))}
        if isinstance(fitted.class_weight, Mapping):
            labels = training.estimator_labels(model.response).tolist()
            names = dict(zip(labels, model.response.classes, strict=True))
            changes["class_weight"] = {names[k]: w for k, w in fitted.class_weight.items()}
        if getattr(fitted, "gamma", None) == 1 / model.encoding.width:
            changes["gamma"] = None
        threshold = record.threshold
        if threshold is not None and threshold.rule != "given":
            threshold = Threshold.asked(None, threshold.costs, threshold.target_sensitivity)
            changes |= {"threshold": 0.5} if model.kind == "logistic" else {}
        return cls(paths.with_parameters(fitted, changes), record.search, threshold, seed)

    @property
    def needs_held_out_scores(self) -> bool:
        """Whether the threshold does. Costs alone give it if the probabilities are undistorted."""
        if self.threshold is None or self.threshold.value is not None:
            return False
        is_true = scoring.gives_probabilities(self.template) and self.template.class_weight is None
        return not (self.threshold.rule == "costs" and is_true)

    @property
    def needs_folds(self) -> bool:
        return self.search is not None or self.needs_held_out_scores

    @property
    def works_in_blocks(self) -> bool:
        """Whether it can do without having all the rows in memory."""
        template = self.template
        is_logistic = isinstance(template, LogisticRegression)
        is_able = is_logistic or getattr(template, "works_in_blocks", False)
        return is_able and not self.needs_folds and template.device in (None, "cpu")

    def check(self, n_classes: int) -> None:
        if self.threshold is None:
            return
        if n_classes > 2:
            raise DataError(
                f"A threshold applies to two classes, but there are {n_classes}. Set one against "
                "the rest with event= (--event), or use class_weight to favour a class."
            )
        if self.threshold.value is not None and scoring.gives_probabilities(self.template):
            validation.check_number("threshold", self.threshold.value, 0, 1, ends="[]")

    def settle(
        self,
        rows: Dataset,
        cv: Any = None,
        n_folds: int = folding.DEFAULT_FOLDS,
        title: str = "Tuning",
    ) -> tuple[Any, Tuning | None, Threshold | None]:
        """Make every choice from these rows. Return the template to fit, with the reasons."""
        self.check(len(rows.response.classes))
        template, tuning, threshold = self.template, None, self.threshold
        if self.search is not None and MEASURES[self.search.measure].needs_both_classes:
            n_folds = min(n_folds, folding.most_folds_with_both_classes(rows))
        cuts = folding.cuts(rows, cv, self.seed, n_folds) if self.needs_folds else []
        with pool.threads(template.n_jobs):
            if self.search is not None:
                template, tuning = tuner.tune(template, rows, self.search, cuts, title)
            if threshold is not None and self.needs_held_out_scores:
                scores = Predictions.joined(_held_out([template] * len(cuts), rows, cuts, {}))
                threshold = threshold.from_scores(scores, f"{len(cuts)}-fold cross-validation")
            elif threshold is not None and threshold.value is None:
                threshold = threshold.from_costs()
        if threshold is not None and isinstance(template, LogisticRegression):
            template = paths.with_parameters(template, {"threshold": threshold.value})
        return template, tuning, threshold

    def cross_validate(
        self,
        rows: Dataset,
        cuts: Sequence[Cut],
        title: str = "Cross-validating",
        known: Mapping[int, Predictions] | None = None,
    ) -> tuple[Predictions, list[Tuning | None]]:
        """What each row's held-out fit said of it, and how each fold was tuned.

        Folds whose predictions are `known`, by their number, are not fitted again.
        """
        choices = []
        with pool.threads(self.template.n_jobs), folding.quiet_folds():
            for number, (kept, _) in enumerate(cuts, 1):
                stage = f"{title}, fold {number} of {len(cuts)}"
                choices.append(
                    self.settle(
                        rows.take(kept) if self.needs_folds else rows, None, INNER_FOLDS, stage
                    )
                )
            templates, tunings, thresholds = zip(*choices, strict=True)
            parts = _held_out(templates, rows, cuts, known or {})
        for fold, threshold in enumerate(thresholds):
            if threshold is not None:
                is_event = parts[fold].values() >= threshold.value
                parts[fold] = replace(parts[fold], predicted=is_event.astype(np.intp))
        return Predictions.joined(parts), list(tunings)


def _held_out(
    templates: Sequence[Any], rows: Dataset, cuts: Sequence[Cut], known: Mapping[int, Predictions]
) -> list[Predictions]:
    name, parts = paths.walked_parameter(templates[0]), dict(known)
    plan = {
        fold: paths.Path(folding.TableFold(rows, cut), own, (getattr(own, name),), _as_they_are)
        for fold, (own, cut) in enumerate(zip(templates, cuts, strict=True))
        if fold not in known
    }
    with folding.quiet_folds():
        steps = paths.run(list(plan.values()), "Cross-validating") if plan else []
    for fold, (step,) in zip(plan, steps, strict=True):
        if step.failure is not None:
            raise type(step.failure)(
                f"The fit without fold {fold + 1} of {len(cuts)} failed. {step.failure}"
            )
        parts[fold] = step.verdict
    return [replace(p, folds=np.full(len(p.scores), fold)) for fold, p in sorted(parts.items())]


def _as_they_are(predictions: Predictions) -> Predictions:
    return predictions
