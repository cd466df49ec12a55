"""GridSearchCV's results, from paths that reuse their work."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.estimators.base import Classifier
from separatrix.estimators.groups import group_codes
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats
from separatrix.selection import cv_results, folds, paths, tuning
from separatrix.selection.folds import MatrixFold
from separatrix.selection.measures import MEASURES, SCORERS
from separatrix.selection.scorers import FromEstimator, FromScores, scores, takes_weights


def _delegates(method: str) -> Callable[["PathSearchCV"], bool]:
    def check(search: "PathSearchCV") -> bool:
        if not search.refit:
            raise AttributeError(f"{method} needs the best estimator, and so refit=True.")
        return hasattr(getattr(search, "best_estimator_", search.estimator), method)

    return check


class PathSearchCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Cross-validate a grid of parameters, solving each C from its neighbour's solution.

    Parameters
    ----------
    estimator : SVC, BudgetSVC, LinearSVC or LogisticRegression
        With ``scale=True``, it learns its scaling inside each training fold.
    param_grid : dict of lists, or list of those
        As in scikit-learn's GridSearchCV. The first of tied candidates wins.
    cv : int, splitter or iterable of (train, test), default=10
        A number gives stratified folds, in the order of the rows.
    scoring : str, callable, list or dict, optional
        Any of scikit-learn's scorers, or several. By default, accuracy. The quickest are
        "accuracy", "balanced_accuracy", "roc_auc", "neg_log_loss" and "neg_brier_score".
    refit : bool, str or callable, default=True
        Fit the winner to all the rows. With several scorers, name the one that chooses. A function
        of `cv_results_` may return the winner's position.
    rule : {"best", "one_se"}, default="best"
        "one_se" takes the simplest candidate within a standard error of the best: that of the
        least degree, then C, then gamma.
    return_train_score : bool, default=False
    n_jobs : int, optional
        How many threads to use. None is all. They share the estimator's `cache_size`.

    Attributes
    ----------
    cv_results_ : dict of arrays
        With GridSearchCV's keys. A fit that failed scores NaN, and its candidate cannot win.
    best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_, scorer_
    tuning_ : Tuning
        The table behind the choice, for plots.

    Examples
    --------
    >>> from separatrix import SVC
    >>> X, y = [[0], [1], [2], [3], [6], [7], [8], [9]], [0, 0, 0, 0, 1, 1, 1, 1]
    >>> PathSearchCV(SVC(kernel="linear"), {"C": [10, 1]}, cv=2).fit(X, y).best_params_
    {'C': 10}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        cv: Any = 10,
        scoring: Any = None,
        *,
        refit: Any = True,
        rule: tuning.Rule = "best",
        return_train_score: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.rule = rule
        self.return_train_score = return_train_score
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Search, and fit the winner.

        Parameters
        ----------
        X, y
            As for the estimator.
        sample_weight : array of shape (n_rows,), optional
            Weighs the rows in the fits, and in the held-out scores too.
        groups : array of shape (n_rows,), optional
            For the splitter. If `cv` is a number, each group's rows stay in one fold.
        offset : array, optional
            For logistic regression.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        candidates, scorers = self._candidates(), self._scorers()
        given = {"sample_weight": sample_weight, "offset": offset}
        given = {name: value for name, value in given.items() if value is not None}
        with pool.threads(self.estimator.n_jobs if self.n_jobs is None else self.n_jobs):
            splits = self._folds(X, y, groups, given)
            judge, needs_estimator = self._judge(scorers, splits[0], candidates)
            table = paths.try_candidates(
                self.estimator, candidates, splits, judge, needs_estimator=needs_estimator
            )
            self._record(candidates, table, list(scorers))
            if self.refit:
                started = time.perf_counter()
                best = paths.with_parameters(self.estimator, self.best_params_)
                self.best_estimator_ = best.fit(X, y, **given)
                self.refit_time_ = time.perf_counter() - started
        self.scorer_ = scorers if self._lists_scorers else scorers["score"]
        return self

    def _candidates(self) -> list[dict[str, Any]]:
        if not isinstance(self.estimator, Classifier):
            raise TypeError(
                f"PathSearchCV takes a Separatrix estimator, not {type(self.estimator).__name__}. "
                "In place of a Pipeline that standardises, use scale=True; else use GridSearchCV."
            )
        validation.check_choice("rule", self.rule, tuning.RULES)
        if self.n_jobs is not None and (self.n_jobs == 0 or not isinstance(self.n_jobs, int)):
            raise ValueError(f"n_jobs must be None or a non-zero integer, not {self.n_jobs!r}.")
        grid = ParameterGrid(self.param_grid)
        if not 0 < len(grid) <= paths.MOST_CANDIDATES:
            raise ValueError(
                f"param_grid has {len(grid):,} candidates. Give 1 to {paths.MOST_CANDIDATES:,}."
            )
        known = self.estimator.get_params(deep=False)
        for candidate in (candidates := list(grid)):
            if unknown := candidate.keys() - known.keys():
                raise ValueError(
                    f"{type(self.estimator).__name__} has no parameter {min(unknown)!r}. "
                    f"It has {', '.join(known)}."
                )
            type(self.estimator)(**known | candidate)._check_parameters()
        return candidates

    def _named_scorers(self) -> dict[str, Any]:
        if isinstance(self.scoring, Mapping):
            return dict(self.scoring)
        if isinstance(self.scoring, list | tuple | set):
            return {name: name for name in self.scoring}
        return {"score": "accuracy" if self.scoring is None else self.scoring}

    @property
    def _lists_scorers(self) -> bool:
        return isinstance(self.scoring, Mapping | list | tuple | set)

    def _scorers(self) -> dict[str, Any]:
        """scikit-learn's scorers by name."""
        named = self._named_scorers()
        if not named:
            raise ValueError("scoring lists no scorers. Name one, or leave it out for accuracy.")
        self._decider(list(named))
        return {name: check_scoring(self.estimator, scorer) for name, scorer in named.items()}

    def _decider(self, names: list[str]) -> str:
        """The name of the score that chooses."""
        self.multimetric_ = self._lists_scorers or names != ["score"]
        is_named = isinstance(self.refit, str) and self.refit in names
        if self.multimetric_ and self.refit and not (is_named or callable(self.refit)):
            raise ValueError(f"With several scorers, refit must be one of {names}, or False.")
        return self.refit if is_named else names[0]

    def _folds(self, X: Any, y: Any, groups: Any, given: dict[str, Any]) -> list[MatrixFold]:
        features = validation.as_features(X)
        validation.reject_non_finite(features, getattr(X, "columns", None))
        n_rows = features.shape[0]
        if get_tags(self.estimator).input_tags.pairwise and features.shape != (n_rows, n_rows):
            raise DataError(f"A precomputed kernel must be square, not of shape {features.shape}.")
        classes, codes = validation.encode_labels(y, n_rows)
        if len(classes) < 2:
            raise DataError(f"y has only one class: {classes.tolist()[0]!r}. A search needs two.")
        per_row = {}
        if "sample_weight" in given:
            weight = validation.as_numbers("sample_weight", given["sample_weight"], n_rows, low=0)
            if not weight.any():
                raise DataError("Every weight is zero. Give some rows of each class a weight.")
            per_row["sample_weight"] = weight
        if "offset" in given:
            per_row["offset"] = offset = np.asarray(given["offset"], np.float64)
            if offset.shape[:1] != (n_rows,):
                raise DataError(f"offset needs an entry for each of the {n_rows:,} rows.")

        if groups is not None and isinstance(self.cv, Integral | None):
            n_folds = 5 if self.cv is None else int(self.cv)  # As scikit-learn reads None.
            groups = validation.as_column("groups", groups, n_rows)
            cuts = folds.stratified(
                codes, n_folds, 0, group_codes("group", groups, np.arange(n_rows))
            )
        else:
            splitter = check_cv(self.cv, classes[codes], classifier=True)
            with warnings.catch_warnings():  # Ours names the class.
                warnings.filterwarnings("ignore", "The least populated class")
                found = list(splitter.split(features, classes[codes], groups))
            cuts = [(np.arange(n_rows)[kept], np.arange(n_rows)[out]) for kept, out in found]
        if not cuts:
            raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
        folds.check_classes(cuts, codes, per_row.get("sample_weight"), classes.tolist())
        return [MatrixFold(features, classes, codes, per_row, cut) for cut in cuts]

    def _judge(
        self, scorers: dict[str, Any], fold: MatrixFold, candidates: Sequence[Mapping[str, Any]]
    ) -> tuple[Any, bool]:
        names = self._named_scorers()
        is_quick = not self.return_train_score
        for scorer in names.values():
            is_known = isinstance(scorer, str) and scorer in SCORERS
            is_quick &= is_known and (scorer != "roc_auc" or len(fold.classes) == 2)
            if is_known and MEASURES[SCORERS[scorer][0]].needs_probabilities:
                kinds = {c.get("probability"): c for c in candidates}.values()
                every = (paths.with_parameters(self.estimator, c) for c in kinds)
                if not all(hasattr(one, "predict_proba") for one in every):
                    raise ValueError(
                        f"{scorer} needs probabilities. Use LogisticRegression, SVC with "
                        "probability=True, or a scorer such as roc_auc."
                    )
        if is_quick:
            return FromScores(names), False
        if "offset" in fold.per_row:
            raise ValueError(f"Only the test scores of {', '.join(SCORERS)} can use an offset.")
        if "sample_weight" in fold.per_row:
            for name in (name for name, scorer in scorers.items() if not takes_weights(scorer)):
                warnings.warn(
                    f"The scorer {names[name]} takes no sample_weight, so the weights count in the "
                    "fits but not in its scores.",
                    stacklevel=3,
                )
        return FromEstimator(scorers, self.return_train_score), True

    def _record(
        self, candidates: list[dict[str, Any]], table: list[list[paths.Step]], names: list[str]
    ) -> None:
        if verdict := next((step.verdict for row in table for step in row if step.verdict), None):
            names = [key.removeprefix("test_") for key in verdict if key.startswith("test_")]
        decider = self._decider_name = self._decider(names)

        results = cv_results.of(candidates, table, names, self.return_train_score)
        scorer = self._named_scorers().get(decider)
        self.tuning_ = tuning.Tuning.of(
            scorer if isinstance(scorer, str) else decider,
            False,
            candidates,
            paths.values(table, f"test_{decider}"),
            self.rule,
            paths.first_failure(table),
        )
        if callable(self.refit):
            self.tuning_ = replace(self.tuning_, best=self._chosen_by_refit(results))
        self.cv_results_, self.n_splits_ = results, len(table[0])
        self.best_index_ = self.tuning_.best
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(results[f"mean_test_{decider}"][self.best_index_])

    def _chosen_by_refit(self, results: dict[str, Any]) -> int:
        best, mean = self.refit(results), self.tuning_.mean
        if not (isinstance(best, Integral) and int(best) in range(len(mean))):
            raise ValueError(
                f"refit must return a position from 0 to {len(mean) - 1}, not {best!r}."
            )
        if np.isnan(mean[int(best)]):
            raise ValueError(
                f"refit chose {results['params'][best]}, which failed in some fold. Have it pass "
                "over NaN scores, as np.nanargmax does."
            )
        return int(best)

    @property
    def _best(self) -> Any:
        if "best_estimator_" not in vars(self):
            raise NotFittedError(
                "This PathSearchCV has no best estimator. Fit it, with refit=True."
            )
        return self.best_estimator_

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    @property
    def n_features_in_(self) -> int:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best.feature_names_in_

    @available_if(_delegates("predict"))
    def predict(self, X: Any, **options: Any) -> Any:
        """The best estimator's classes."""
        return self._best.predict(X, **options)

    @available_if(_delegates("decision_function"))
    def decision_function(self, X: Any, **options: Any) -> Floats:
        """The best estimator's scores."""
        return self._best.decision_function(X, **options)

    @available_if(_delegates("predict_proba"))
    def predict_proba(self, X: Any, **options: Any) -> Floats:
        """The best estimator's probabilities."""
        return self._best.predict_proba(X, **options)

    @available_if(_delegates("predict_log_proba"))
    def predict_log_proba(self, X: Any, **options: Any) -> Floats:
        """The logarithms of the best estimator's probabilities."""
        return self._best.predict_log_proba(X, **options)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best estimator's score, by the scorer that chose it."""
        best, name = self._best, self._decider_name
        scorer = self.scorer_[name] if isinstance(self.scorer_, dict) else self.scorer_
        return scores(name, scorer, best, X, y, sample_weight)[name]
