"""Scoring for every estimator whose score is intercept + x·coef."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from separatrix.estimators import blocks
from separatrix.estimators.base import Classifier
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import is_tensor
from separatrix.linalg.storage import as_matrix

# Below this many values, threads and compiled code cost more than they save.
_SMALL = 1 << 18

#: From some rows and their scores, of shape (k, m), to a result for each row. It may change them.
Finish: TypeAlias = Callable[[slice, Floats], Any]


def as_scores(rows: slice, scores: Floats) -> Floats:
    return scores.T


def as_decisions(rows: slice, scores: Floats) -> Floats:
    return scores[0] if len(scores) == 1 else scores.T


def highest(scores: Floats) -> Ints:
    """``scores.argmax(axis=0)``, which NumPy would find one short column at a time."""
    if scores.shape[1] < 100 * len(scores):
        return scores.argmax(axis=0)
    ranks = np.arange(len(scores), 0, -1, dtype=np.min_scalar_type(len(scores)))[:, None]
    return len(scores) - ((scores == scores.max(axis=0)) * ranks).max(axis=0, initial=1)


class LinearClassifier(Classifier):
    """Holds ``coef_`` and ``intercept_``: one row for two classes, else one for each class."""

    _saved: ClassVar[tuple[str, ...]] = (*Classifier._saved, "coef_", "intercept_")
    _reads_integers = True
    _reads_tensors = True

    coef_: Floats
    intercept_: Floats

    def _linear_scores(
        self, X: Features, coef: Floats, intercept: Floats, finish: Finish = as_scores
    ) -> Any:
        """Stack `finish` of each block's float64 scores. X need not have been checked for NaN."""
        everything = slice(0, X.shape[0])
        if not is_tensor(X) and X.size <= _SMALL:
            if not np.isfinite(X if isinstance(X, np.ndarray) else X.data).all():
                self._reject_non_finite(X)
            return np.ascontiguousarray(finish(everything, (X @ coef.T + intercept).T))
        like = finish(slice(0, 0), np.empty((len(coef), 0)))
        result = np.empty((X.shape[0], *like.shape[1:]), like.dtype)
        # A value that is not finite spoils its row's scores, which saves a pass to look for it.
        doubts = [not coef.any()]

        def keep(rows: slice, scores: Floats) -> Any:
            with np.errstate(all="ignore"):
                doubts.append(not np.isfinite(scores.sum()))
                result[rows] = finish(rows, scores)

        with pool.threads(self.n_jobs), np.errstate(invalid="ignore"):
            if is_tensor(X):
                keep(everything, (as_matrix(X).times(coef.T) + intercept).T)
            else:
                as_matrix(X).sweep(np.column_stack([intercept, coef]), keep)
            if any(doubts):
                self._reject_non_finite(X)
        return result

    def _scored(self, X: Any, finish: Finish) -> Any:
        X = self._features(X, fitting=False, check_finite=False)
        return self._linear_scores(X, self.coef_, self.intercept_, finish)

    @blocks.lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Each row's score: of shape (n,) for two classes, else (n, n_classes)."""
        return self._scored(X, as_decisions)

    def _check_state(self) -> None:
        super()._check_state()
        k = len(self.classes_) if len(self.classes_) > 2 else 1
        self._check_saved_array("coef_", k, self.n_features_in_)
        self._check_saved_array("intercept_", k)
