"""Which kind of model suits a table: each is tuned in the same folds, and judged outside them."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from separatrix.estimators.logistic import LogisticRegression
from separatrix.estimators.probability import critical_value
from separatrix.estimators.svc import SVC
from separatrix.formatting import markup
from separatrix.formatting.plain import jsonable
from separatrix.models import evaluation, fitting, folding, tuner
from separatrix.models.display import comparison_text
from separatrix.models.model import Model
from separatrix.models.procedure import Procedure
from separatrix.selection import metrics
from separatrix.selection.folds import Cut
from separatrix.selection.measures import SCORERS
from separatrix.selection.paired import CRITERIA, Criteria, Estimate
from separatrix.selection.predictions import Predictions
from separatrix.tables.dataset import Dataset
from separatrix.tables.options import ReadingOptions, require_choice

#: From the simplest on, since the first of tied models wins.
TITLES = {
    "logistic": "logistic regression",
    "linear": "linear SVM",
    "poly": "polynomial SVM",
    "rbf": "radial SVM",
}
BASELINE = "baseline"
_OUTER_FOLDS = 5


@dataclass(frozen=True)
class Contender:
    """One kind of model, or the baseline that always predicts the commonest class."""

    name: str
    title: str
    #: All the figures of its held-out predictions, such as `error`, `auc` and `curves`.
    metrics: metrics.Metrics
    #: By "error", "balanced_error" and "auc": its value, and its value less the winner's.
    scores: dict[str, Estimate]
    differences: dict[str, Estimate]
    #: What tuning chose in each fold.
    parameters: tuple[dict[str, Any], ...]
    seconds: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. ``comparison["rbf"]`` is one of its `contenders`."""

    formula: str
    source: str
    n_rows: int
    left_out: dict[str, int]
    n_folds: int
    level: float
    #: What picked the winner.
    scoring: str
    contenders: tuple[Contender, ...]
    #: The name of the best model, which is never the baseline.
    winner: str
    #: Whether it is better than the baseline by more than the best of several is by chance.
    beats_baseline: bool
    #: The models whose difference from the winner is within chance.
    tied: tuple[str, ...]
    #: Why each model that is missing could not be fitted.
    failures: dict[str, str]
    _recipe: tuple[Procedure, fitting.Source] = field(compare=False)

    def __getitem__(self, name: str) -> Contender:
        by_name = {contender.name: contender for contender in self.contenders}
        if name not in by_name:
            raise KeyError(self.failures.get(name, f"{name!r} is not among {list(by_name)}."))
        return by_name[name]

    @cached_property
    def best_model(self) -> Model:
        """The winner, tuned and fitted on all the rows."""
        return fitting.fit(*self._recipe)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `best_model` to a model file."""
        self.best_model.save(path)

    def to_dict(self) -> dict[str, Any]:
        """Valid JSON."""
        facts = {name: getattr(self, name) for name in self.__dataclass_fields__ if name[0] != "_"}
        contenders = [vars(c) | {"metrics": c.metrics.to_dict()} for c in self.contenders]
        return jsonable(facts | {"contenders": contenders})

    def __repr__(self) -> str:
        return comparison_text.text(self)

    def _repr_html_(self) -> str:
        return markup.preformatted(repr(self))


def compare(
    formula: Any = None,
    data: Any = None,
    *,
    models: Sequence[str] = tuple(TITLES),
    scoring: str = "error",
    cv: Any = None,
    groups: Any = None,
    event: Any = None,
    weights: Any = None,
    missing: str = "drop",
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Comparison:
    """Compare logistic regression and SVMs by nested cross-validation, beside a baseline.

    Parameters
    ----------
    formula, data, event, weights, missing, groups, random_state, n_jobs, **reading
        As in `logistic`.
    models : sequence of {"logistic", "linear", "poly", "rbf"}, default=all
    scoring : {"error", "balanced_error", "auc"}, default="error"
        What tunes the SVMs and picks the winner. "balanced_error" also balances the class weights.
    cv : int, str, array or splitter, default=5
        The outer folds, as in `Model.evaluate`.
    level : float, default=0.95
        The confidence of the intervals.

    Returns
    -------
    Comparison
        Print it for the table. ``best_model`` fits the winner to all rows, and ``save`` saves that.
    """
    scoring = SCORERS[scoring][0] if scoring in SCORERS else scoring
    require_choice("scoring", scoring, CRITERIA)
    critical_value(level)
    procedures = _procedures(models, scoring, random_state, n_jobs)
    source = fitting.read(formula, data, event, weights, missing, cv, groups, reading)
    rows = source.rows
    cuts = folding.cuts(rows, source.cv, random_state, _OUTER_FOLDS)

    results, failures = {}, {}
    for name, procedure in procedures.items():
        started = time.perf_counter()
        try:
            held_out, tunings = procedure.cross_validate(rows, cuts, TITLES[name].capitalize())
        except ValueError as failure:
            failures[name] = failure
            continue
        chosen = tuple(tuning.best_parameters for tuning in tunings if tuning)
        results[name] = held_out, chosen, time.perf_counter() - started
    if not results:
        raise next(iter(failures.values()))

    any_held_out = next(iter(results.values()))[0]
    left_out = evaluation.unjudged(rows, any_held_out, cuts)
    names = list(results)
    results[BASELINE] = _majority(any_held_out, rows, cuts), (), 0.0
    criteria = {name: Criteria(held_out) for name, (held_out, *_) in results.items()}
    sign = -1 if scoring == "auc" else 1
    winner = min(names, key=lambda name: round(sign * criteria[name].value(scoring), 12))
    contenders = tuple(
        Contender(
            name,
            TITLES.get(name, "majority class"),
            found := metrics.measure(held_out, rows.response.classes, level),
            criteria[name].with_intervals_of(found),
            {key: criteria[name].estimate(key, level, criteria[winner]) for key in CRITERIA},
            chosen,
            seconds,
        )
        for name, (held_out, chosen, seconds) in results.items()
    )

    def trails(name: str, level: float) -> bool:
        difference = criteria[name].estimate(scoring, level, criteria[winner])
        return difference.high < 0 if scoring == "auc" else difference.low > 0

    return Comparison(
        formula=rows.recipe.text,
        source=rows.account.source,
        n_rows=rows.account.n_rows,
        left_out=left_out,
        n_folds=len(cuts),
        level=level,
        scoring=scoring,
        contenders=contenders,
        winner=winner,
        beats_baseline=trails(BASELINE, 1 - (1 - level) / len(names)),
        tied=tuple(name for name in names if name != winner and not trails(name, level)),
        failures={name: str(failure) for name, failure in failures.items()},
        _recipe=(procedures[winner], source),
    )


def _procedures(
    models: Sequence[str], scoring: str, seed: int, n_jobs: int | None
) -> dict[str, Procedure]:
    listed = [models] if isinstance(models, str) else list(models)
    wanted = [fitting.KERNEL_ALIASES.get(name, name) for name in listed]
    for name in wanted or [""]:
        require_choice("Each of models", name, tuple(TITLES))
    shared: dict[str, Any] = {"scale": True, "n_jobs": n_jobs}
    shared["class_weight"] = "balanced" if scoring == "balanced_error" else None
    procedures = {}
    for name in (name for name in TITLES if name in wanted):
        template: Any = LogisticRegression(**shared)
        if name != "logistic":
            template = SVC(kernel=name, coef0=float(name == "poly"), **shared)
            template.gamma = None  # Each fold's encoding makes it 1/p.
        search = tuner.request(template, True, {}, None if name == "logistic" else scoring, "best")
        procedures[name] = Procedure(template, search, seed=seed)
    return procedures


def _majority(like: Predictions, rows: Dataset, cuts: Sequence[Cut]) -> Predictions:
    """Predict the commonest class of each fold's training rows."""
    commonest = []
    for kept, _ in cuts:
        _, observed, weight = folding.outcomes(rows.y, rows.trials, rows.weight, kept)
        commonest.append(np.bincount(observed, weight).argmax())
    predicted, scores = np.array(commonest)[like.folds], np.zeros(like.scores.shape)
    return replace(like, predicted=predicted, scores=scores, are_log_odds=False)
