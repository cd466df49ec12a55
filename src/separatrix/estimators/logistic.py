"""Logistic regression for two classes or many, with any mix of lasso and ridge, or none."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from separatrix import progress
from separatrix.errors import AliasingWarning, DataError, SeparationError, SeparationWarning
from separatrix.estimators import blocks, validation
from separatrix.estimators import logistic_messages as messages
from separatrix.estimators.hyperplane import Hyperplane
from separatrix.estimators.linear import Finish, LinearClassifier, as_decisions, highest
from separatrix.estimators.logistic_input import (
    as_offset,
    binomial_counts,
    labelled_loss,
    with_offset,
)
from separatrix.estimators.probability import class_probabilities
from separatrix.estimators.scaling import column_scaling
from separatrix.linalg import pool
from separatrix.linalg.arrays import EPSILON, Bools, Features, Floats
from separatrix.linalg.losses import Likelihood
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.spread import each
from separatrix.linalg.spread_rows import as_loss
from separatrix.linalg.storage import as_matrix, compacted
from separatrix.solvers.logistic import LogisticFit, Penalty, fit_logistic, separating_columns
from separatrix.solvers.smooth import Stopping

#: Stands for an infinite score. It makes a probability exactly 0 or 1, and metrics accept it.
CERTAIN_SCORE = 1000.0
_MOST_UNPENALISED = 10_000


class LogisticRegression(LinearClassifier):
    """Logistic regression, solved to its optimum whatever the columns' units.

    Minimises ``Σ wᵢ·lossᵢ + (l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖²/2) / C``. The intercept is never
    penalised. More than two classes give the multinomial model. X may be dense or sparse.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength. ``inf`` is maximum likelihood.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty: 0 is ridge, 1 is lasso, between is the elastic net.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    firth : bool, default=False
        Use Firth's bias reduction, which is finite even under separation. It takes the penalty's
        place, so leave `C` at its default or set it to ``inf``.
    threshold : float, default=0.5
        With two classes, `predict` gives ``classes_[1]`` where its probability is at least this.
    scale : bool or array of bool, default=False
        Penalise the coefficients of standardised columns: all, or those of a mask. Coefficients
        are still reported in the data's own units.
    tol : float, default=1e-8
        The `gap_` to reach. Small, unpenalised and Firth fits go on to full precision.
    max_iter : int, default=10000
        The most steps. A step reads X about once.
    warm_start : bool, default=False
        Start from the last fit's coefficients. This changes the time, not the answer.
    n_jobs : int or None, default=None
        How many threads to use. None means all.
    device : str, optional
        "cuda" or such as "cuda:1" forms the heavy products on that GPU, through PyTorch. "cpu" is
        the compiled code. By default a tensor is worked on where it lies.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        Sorted. With two classes the second is the event. With `trials` they are 0 and 1.
    coef_ : array of shape (1, n_features) or (n_classes, n_features)
        Always finite. With many classes and no lasso, each column sums to zero; subtract the
        first row to get R's coefficients against a reference class.
    intercept_ : array of shape (1,) or (n_classes,)
    aliased_ : bool array of shape (n_features,)
        In an unpenalised or Firth fit, the columns that are constant or a combination of earlier
        ones. Their coefficients are zero.
    direction_ : array shaped like `coef_`
    direction_intercept_ : array shaped like `intercept_`
        All zeros, unless there is quasi-complete separation. The fit is then the limit of
        ``coef_ + t * direction_`` as t grows. A term with a non-zero entry is infinite, with that
        sign, and its entry in `coef_` has no meaning alone. With many classes the first row is
        zero, so that signs are against the first class.
    hyperplane_ : Hyperplane
        With two classes, the decision boundary at `threshold`.
    converged_ : bool
    gap_ : float
        An estimate of (objective − optimum) / objective.
    n_iter_ : array of shape (1,)

    Examples
    --------
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
    >>> LogisticRegression(C=float("inf")).fit(X, y).predict_proba([[1]]).round(4)
    array([[0.3333, 0.6667]])
    """

    _saved: ClassVar[tuple[str, ...]] = (
        *LinearClassifier._saved,
        *("aliased_", "direction_", "direction_intercept_", "n_iter_"),
    )

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        firth: bool = False,
        threshold: float = 0.5,
        scale: Any = False,
        tol: float = 1e-8,
        max_iter: int = 10_000,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.firth = firth
        self.threshold = threshold
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.device = device

    @property
    def penalised(self) -> bool:
        """Whether a lasso or ridge applies. It does not with ``C=inf`` or with `firth`."""
        return not self.firth and math.inf > self.C

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        trials: Any = None,
        *,
        feature_names: Sequence[str] | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_features)
            It may be Dask's, and is then read a block at a time where it lies.
        y : array of shape (n_rows,)
            Class labels or, with `trials`, the number of successes.
        sample_weight : array of shape (n_rows,), optional
            How many rows each row stands for.
        offset : array of shape (n_rows,), or (n_rows, n_classes) with many classes, optional
            Added to the scores with no coefficient. Pass it again to predict.
        trials : array of shape (n_rows,), optional
            How many trials each row holds.
        feature_names : sequence of str, optional
            What errors and warnings call the columns, if X is not a frame.

        Raises
        ------
        SeparationError
            If there is no penalty and a hyperplane separates the classes completely.

        Warns
        -----
        SeparationWarning, AliasingWarning
            If there is no penalty and some terms have no finite estimate, or none of their own.
        """
        self._check_parameters()
        warm = self._warm_coefficients()
        given = blocks.aligned(
            X, self.device, y=y, sample_weight=sample_weight, offset=offset, trials=trials
        )
        X, loss, frequency = self._read(*given)
        names = getattr(self, "feature_names_in_", None) if feature_names is None else feature_names
        if names is not None and len(names) != X.shape[1]:
            raise ValueError(f"feature_names has {len(names)} names for {X.shape[1]} columns.")
        if warm is not None and warm.shape != (loss.k, 1 + X.shape[1]):
            warm = None

        with pool.threads(self.n_jobs), progress.gap_bar("Logistic fit", self.tol) as monitor:
            matrix = as_matrix(compacted(X))
            moments = matrix.moments(loss.weight)
            # The moments show any NaN, except in rows of no weight.
            if not (np.isfinite(moments.mean + moments.spread).all() and loss.weight_range[0]):
                blocks.reject_non_finite(X, names)
                if not np.isfinite(moments.spread).all():
                    raise DataError("X has values too large to add up. Use larger units.")
            strength = 1 / max(float(self.C), 1e-300) if self.penalised else 0.0
            unit = column_scaling(matrix, frequency, self.scale if self.penalised else False)[1]
            l1, l2 = strength * self.l1_ratio, strength * (1 - self.l1_ratio)
            fit = fit_logistic(
                matrix,
                loss,
                moments,
                Penalty(l1, l2, unit, self.firth),
                Stopping(self.tol, self.max_iter, monitor=monitor),
                intercept=self.fit_intercept,
                warm=warm,
            )
            if fit.separation or fit.aliased.any():
                self._report_missing_estimates(fit, matrix, loss, names)

        coef = fit.solution.coef
        direction = fit.separation.direction if fit.separation else np.zeros(coef.shape)
        self.coef_, self.intercept_ = coef[:, 1:].copy(), coef[:, 0].copy()
        self.direction_, self.direction_intercept_ = direction[:, 1:].copy(), direction[:, 0].copy()
        self.aliased_: Bools = fit.aliased
        self.n_iter_ = np.array([fit.solution.steps], dtype=np.int32)
        self._record_convergence(fit.solution.status, fit.solution.gap)
        return self

    @blocks.lazy_on_dask
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log-odds of the event, or with many classes a score for each.

        Under quasi-complete separation, ±1000 is added where the limit is infinite.
        """
        return self._scored(X, as_decisions, offset)

    @blocks.lazy_on_dask
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        return self._scored(X, lambda _, scores: class_probabilities(scores).T, offset)

    @blocks.lazy_on_dask
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that rounds to zero."""
        scores = self.decision_function(X, offset)
        if scores.ndim == 2:
            return special.log_softmax(scores, axis=1)
        return special.log_expit(scores[:, None] * (-1.0, 1.0))

    @blocks.lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> Any:
        """The event where its probability is at least `threshold`; or the likeliest of many."""
        self._require_fitted()
        self._check_threshold()

        def labels(rows: slice, scores: Floats) -> Any:
            if len(scores) > 1:
                return self.classes_.take(highest(scores))
            return self.classes_.take(class_probabilities(scores)[1] >= self.threshold)

        return self._scored(X, labels, offset)

    def _scored(self, X: Any, finish: Finish, offset: Any = None) -> Any:
        X = self._features(X, fitting=False, check_finite=False)
        extra = as_offset(offset, X.shape[0], len(self.coef_))
        if self.direction_.any():
            extra = CERTAIN_SCORE * self._limit_signs(X).T + (0 if extra is None else extra)

        def shifted(rows: slice, scores: Floats) -> Any:
            return finish(rows, scores if extra is None else scores + extra[:, rows])

        return self._linear_scores(X, self.coef_, self.intercept_, shifted)

    @property
    def hyperplane_(self) -> Hyperplane:
        self._require_fitted()
        if len(self.classes_) > 2:
            raise AttributeError("Only a model of two classes has a single hyperplane_.")
        if self.direction_.any():
            raise AttributeError(
                "Under quasi-complete separation the boundary is not one hyperplane_. "
                "Use firth=True or a finite C."
            )
        if not 0 < self.threshold < 1:
            raise AttributeError(f"There is no hyperplane_ at a threshold of {self.threshold}.")
        return Hyperplane(self.coef_[0], self.intercept_[0] - special.logit(self.threshold))

    def _limit_signs(self, X: Features) -> Floats:
        """Of shape (n, k): 1 or -1 where the score's limit is infinite, and otherwise 0."""
        leads = self._linear_scores(X, self.direction_, self.direction_intercept_)
        if leads.shape[1] > 1:
            leads -= leads.max(axis=1, keepdims=True)
        return np.sign(leads) * (np.abs(leads) > self._tie())

    def _tie(self) -> float:
        """The longest lead that counts as none. Training rows lead by 0 or by at least 1."""
        # Columns far from zero, such as Unix times, leave the rounding of a huge intercept.
        return float(np.clip(256 * EPSILON * np.abs(self.direction_intercept_).max(), 1e-4, 0.25))

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        validation.check_number("C", self.C, 0, ends="(]")
        validation.check_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
        validation.check_integer("max_iter", self.max_iter, 1)
        for name in ("fit_intercept", "firth", "warm_start"):
            validation.check_choice(name, getattr(self, name), (False, True))
        if self.firth and (self.C not in (1, math.inf) or self.l1_ratio):
            raise ValueError(
                "firth=True takes the place of a penalty, so it cannot be combined with "
                f"C={self.C:g} and l1_ratio={self.l1_ratio:g}. Use one or the other."
            )

    def _check_threshold(self) -> None:
        validation.check_number("threshold", self.threshold, 0, 1, ends="[]")
        if self.threshold != 0.5 and len(self.classes_) > 2:
            raise ValueError(
                f"threshold applies to two classes, but y has {len(self.classes_)}. "
                "Leave it at 0.5, and use class_weight to favour a class."
            )

    def _warm_coefficients(self) -> Floats | None:
        if self.warm_start and hasattr(self, "coef_"):
            return np.column_stack([self.intercept_, self.coef_])
        return None

    def _read(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, trials: Any
    ) -> tuple[Features, Likelihood, Floats]:
        """Set ``classes_``. Return X, still unchecked for NaN, its loss and its frequencies."""
        loss: Likelihood
        if trials is not None:
            X = self._training_features(X, check_finite=False)
            loss, frequency = binomial_counts(X, y, trials, sample_weight, self.class_weight)
            self.classes_ = np.arange(2)
        else:
            data = self._training_data(X, y, sample_weight, check_finite=False)
            X, frequency = data.X, data.frequency
            loss = each(labelled_loss, data.codes, data.weight, len(self.classes_))
        k = 1 if len(self.classes_) == 2 else len(self.classes_)
        self._check_threshold()
        if not self.penalised and k * X.shape[1] > _MOST_UNPENALISED:
            raise DataError(
                f"A fit with no penalty takes at most {_MOST_UNPENALISED:,} coefficients, and this "
                f"one has {k * X.shape[1]:,}. Use a finite C, or fewer columns."
            )
        if offset is not None:
            loss = blocks.per_row(with_offset, X, loss, offset)
        return X, as_loss(loss, k), frequency

    def _report_missing_estimates(
        self, fit: LogisticFit, matrix: Matrix, loss: Likelihood, names: Sequence[str] | None
    ) -> None:
        labels, separation = messages.column_labels(names, matrix.shape[1]), fit.separation
        if separation and separation.complete:
            columns = separating_columns(matrix, loss, separation.direction, self.fit_intercept)
            raise SeparationError(messages.complete_separation(labels, columns))
        if fit.aliased.any():
            warnings.warn(messages.aliasing(labels, fit.aliased), AliasingWarning, stacklevel=3)
        if separation:
            message = messages.quasi_separation(
                labels, self.classes_.tolist(), separation.direction, loss, separation.won
            )
            warnings.warn(message, SeparationWarning, stacklevel=3)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        self._check_threshold()
        self._check_saved_array("direction_", *self.coef_.shape)
        self._check_saved_array("direction_intercept_", *self.intercept_.shape)
        if (
            np.asarray(self.aliased_).dtype != bool
            or np.shape(self.aliased_) != self.coef_[0].shape
        ):
            raise ValueError("aliased_ must hold one boolean for each column.")
