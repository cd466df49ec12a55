"""Which kind of model suits a table: each is tuned inside the same folds, and judged outside them.

Differences are paired, row by row. Their standard error is the larger of that across rows and that
across folds, since only the second sees how much the fits themselves vary.
"""

import math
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
from separatrix.linalg.arrays import Floats
from separatrix.models import evaluation, fitting, folding, tuner
from separatrix.models.display import comparison_text
from separatrix.models.model import Model
from separatrix.models.procedure import Procedure
from separatrix.selection import metrics, ranking
from separatrix.selection.folds import Cut
from separatrix.selection.measures import SCORERS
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
_CRITERIA = ("error", "balanced_error", "auc")
_OUTER_FOLDS = 5


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    standard_error: float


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
    require_choice("scoring", scoring, _CRITERIA)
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
    shares = {name: _Shares(held_out) for name, (held_out, *_) in results.items()}
    sign = -1 if scoring == "auc" else 1
    winner = min(names, key=lambda name: round(sign * shares[name].value(scoring), 12))
    contenders = tuple(
        Contender(
            name,
            TITLES.get(name, "majority class"),
            found := metrics.measure(held_out, rows.response.classes, level),
            _scores(found, shares[name]),
            {key: shares[name].estimate(key, level, shares[winner]) for key in _CRITERIA},
            chosen,
            seconds,
        )
        for name, (held_out, chosen, seconds) in results.items()
    )

    def trails(name: str, level: float) -> bool:
        difference = shares[name].estimate(scoring, level, shares[winner])
        return difference.high < 0 if scoring == "auc" else difference.low > 0

    return Comparison(
        *(rows.recipe.text, rows.account.source, rows.account.n_rows, left_out, len(cuts)),
        *(level, scoring, contenders, winner),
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


class _Shares:
    """Each criterion as a value and each row's influence on it, so that differences pair up."""

    def __init__(self, held_out: Predictions) -> None:
        self._counts, self._folds = held_out.counts(), held_out.folds
        is_wrong, observed = held_out.observed != held_out.predicted, held_out.observed
        sizes = np.bincount(observed, self._counts)
        rates = np.bincount(observed, self._counts * is_wrong) / np.where(sizes > 0, sizes, 1)
        n_classes, error = np.count_nonzero(sizes), held_out.error()
        self._parts: dict[str, tuple[float, Floats]] = {
            "error": (error, (is_wrong - error) / self._counts.sum()),
            "balanced_error": (
                float(rates.sum() / n_classes),
                (is_wrong - rates[observed]) / (sizes[observed] * n_classes),
            ),
            "auc": metrics.overall_area(held_out)[:2],
        }

    def value(self, criterion: str) -> float:
        return self._parts[criterion][0]

    def estimate(self, criterion: str, level: float, less: "_Shares | None" = None) -> Estimate:
        value, influence = self._parts[criterion]
        if less is not None:
            value, influence = value - less.value(criterion), influence - less._parts[criterion][1]
        assert self._folds is not None
        by_fold = np.bincount(self._folds, self._counts * influence)
        across_folds = math.sqrt(by_fold @ by_fold * len(by_fold) / max(len(by_fold) - 1, 1))
        spread = max(ranking.standard_error(influence, self._counts), across_folds)
        if less is not None:  # As in McNemar's test, so that a handful of rows proves little.
            spread = math.hypot(spread, value / math.sqrt(self._counts.sum()))
        reach = critical_value(level) * spread
        return Estimate(value, value - reach, value + reach, spread)


def _scores(found: metrics.Metrics, shares: _Shares) -> dict[str, Estimate]:
    """The intervals are `evaluate`'s where it has one."""
    scores = {key: shares.estimate(key, found.level) for key in _CRITERIA}
    balanced = scores["balanced_error"]
    return {
        "error": replace(scores["error"], low=found.error_low, high=found.error_high),
        "balanced_error": replace(balanced, low=max(balanced.low, 0), high=min(balanced.high, 1)),
        "auc": replace(scores["auc"], low=found.auc_low, high=found.auc_high),
    }
