"""Scoring for every estimator whose score is intercept + x·coef."""

from typing import Any, ClassVar

import numpy as np

from separatrix.estimators import blocks
from separatrix.estimators.base import Classifier
from separatrix.linalg import pool
from separatrix.linalg.arrays import Features, Floats
from separatrix.linalg.devices import is_tensor
from separatrix.linalg.storage import as_matrix

# Below this many values, threads and compiled code cost more than they save.
_SMALL = 1 << 18


class LinearClassifier(Classifier):
    """Holds ``coef_`` and ``intercept_``: one row for two classes, else one for each class."""

    _saved: ClassVar[tuple[str, ...]] = (*Classifier._saved, "coef_", "intercept_")
    _reads_integers = True
    _reads_tensors = True

    coef_: Floats
    intercept_: Floats

    def _linear_scores(self, X: Features, coef: Floats, intercept: Floats) -> Floats:
        """Scores of shape (n, k), in float64. X need not have been checked for NaN."""
        if not is_tensor(X) and X.size <= _SMALL:
            if not np.isfinite(X if isinstance(X, np.ndarray) else X.data).all():
                self._reject_non_finite(X)
            return X @ coef.T + intercept
        with pool.threads(self.n_jobs), np.errstate(invalid="ignore"):
            scores = as_matrix(X).times(coef.T)
            # A value that is not finite spoils its row's scores, which saves a pass to look for it.
            if not np.isfinite(scores).all():
                self._reject_non_finite(X)
        scores += intercept
        return scores

    @blocks.lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Each row's score: of shape (n,) for two classes, else (n, n_classes)."""
        X = self._features(X, fitting=False, check_finite=False)
        scores = self._linear_scores(X, self.coef_, self.intercept_)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _check_state(self) -> None:
        super()._check_state()
        k = len(self.classes_) if len(self.classes_) > 2 else 1
        self._check_saved_array("coef_", k, self.n_features_in_)
        self._check_saved_array("intercept_", k)
