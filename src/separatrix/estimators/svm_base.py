"""What SVC and BudgetSVC share: one boundary for each pair of classes, gathered into one model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from separatrix import progress
from separatrix.errors import DataError, NotSeparableError
from separatrix.estimators import svm_calibration, svm_kernels, svm_scores, validation
from separatrix.estimators.base import Classifier, TrainingData
from separatrix.estimators.blocks import lazy_on_dask
from separatrix.estimators.hyperplane import Hyperplane
from separatrix.estimators.linear_svc import warn_no_hyperplane
from separatrix.estimators.scaling import column_scaling
from separatrix.estimators.svm_layout import by_row, copied_rows
from separatrix.estimators.svm_sample import Pair, Sample, class_pairs
from separatrix.estimators.svm_spaces import (
    Effort,
    Fits,
    KernelSpace,
    LinearSpace,
    PairFit,
    Space,
    start_for,
)
from separatrix.linalg import devices, pool
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.kernel_points import Kernel
from separatrix.linalg.storage import as_matrix, compacted, narrowed, widened
from separatrix.solvers.status import SMALL, Status

_MOST_CLASSES = 1000


def _has_probability(estimator: "PairwiseSVM") -> bool:
    if not estimator.probability:
        raise AttributeError("Probabilities need probability=True, set before fitting.")
    return True


class PairwiseSVM(Classifier, ABC):
    _saved = (
        *Classifier._saved,
        *("support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "margin_"),
        *("center_", "scale_", "gamma_", "calibration_", "_coef"),
    )

    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    probability: bool
    cache_size: float
    max_iter: int
    decision_function_shape: str
    random_state: Any
    warm_start: bool

    @abstractmethod
    def _fit_pair(
        self, space: Space, sample: Sample, pair: Pair, effort: Effort, start: PairFit | None
    ) -> PairFit: ...

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        svm_kernels.check_parameters(self.kernel, self.gamma, self.degree, self.coef0, self.scale)
        validation.check_number("cache_size", self.cache_size, 0, 1e9, ends="[]")
        validation.check_choice("probability", self.probability, (False, True))
        validation.check_choice("warm_start", self.warm_start, (False, True))
        validation.check_choice(
            "decision_function_shape", self.decision_function_shape, ("ovr", "ovo")
        )
        is_supplied = callable(self.kernel) or self.kernel == "precomputed"
        if is_supplied and devices.is_pytorch(self.device):
            raise ValueError("Only the built-in kernels run on a device. Use device=None.")
        if self.max_iter != -1:
            validation.check_integer("max_iter", self.max_iter, 1)

    def _require_margin(self, what: str) -> None:
        if svm_kernels.is_indefinite(self.kernel, self.degree, self.coef0):
            raise ValueError(
                f"{what} needs a margin, and this {self.kernel} kernel has none because it is "
                "indefinite. Use SVC with a finite C, or another kernel."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse &= not tags.input_tags.pairwise
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one boundary for each pair of classes.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
            For a precomputed kernel, its (n_rows, n_rows) values.
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Multiplies each row's slack. A whole number is the same as repeating the row.
        """
        self._check_parameters()
        with pool.threads(self.n_jobs):
            data = self._training_data(X, y, sample_weight)
            if len(self.classes_) > _MOST_CLASSES:
                raise DataError(
                    f"y has {len(self.classes_)} classes, and the limit is {_MOST_CLASSES}, since "
                    "each pair gets a fit. If y holds classes, use LinearSVC or LogisticRegression."
                )
            # Finding repeated rows would be much of a large linear fit's time.
            merge = self.kernel != "linear" or self.probability or data.X.shape[0] <= SMALL
            sample = Sample(data, len(self.classes_), merge)
            space = self._make_space(data)
            fits = self._fit_pairs(space, sample)
            self._gather(data, sample, space, fits)
        self._previous_fits = fits if self.warm_start else []
        self._record_fits(fits)
        flat = [fit.pair for fit in fits if self.kernel == "linear" and not fit.norm]
        if flat:
            warn_no_hyperplane(f"the classes {self._name(flat[0])}" if len(fits) > 1 else "")
        worst = max(fits, key=lambda fit: (fit.gap > self.tol, fit.gap))
        self._record_convergence(
            Status.CONVERGED if worst.gap <= self.tol else worst.status, worst.gap
        )
        return self

    def _make_space(self, data: TrainingData) -> Space:
        is_linear = self.kernel == "linear"
        X = compacted(devices.placed(data.X, data.device)) if is_linear else data.X
        matrix = as_matrix(X)
        self.center_, self.scale_ = column_scaling(matrix, data.frequency, self.scale)
        self.gamma_ = None
        if is_linear:
            narrow, kept = narrowed(X)
            matrix = matrix if narrow is X else as_matrix(narrow)
            if np.any(self.scale):
                matrix = matrix.standardised(self.center_[kept], self.scale_[kept])
            return LinearSpace(matrix, kept)
        if self.kernel in svm_kernels.BUILT_IN:
            self.gamma_ = svm_kernels.resolve_gamma(
                self.gamma, matrix, data.frequency, self.center_, self.scale_
            )
        cache_bytes = int(self.cache_size * 2**20)
        gram = svm_kernels.training_gram(self._fitted_kernel(), data.X, cache_bytes, data.device)
        return KernelSpace(gram)

    def _fitted_kernel(self) -> Any:
        if callable(self.kernel):
            return svm_kernels.on_scaled_rows(self.kernel, self.center_, self.scale_)
        if self.gamma_ is None:
            return self.kernel
        return Kernel(
            self.kernel, self.gamma_, int(self.degree), float(self.coef0), self.center_, self.scale_
        )

    def _fit_pairs(self, space: Space, sample: Sample) -> list[PairFit]:
        pairs = class_pairs(sample.n_classes)
        folds = None
        if self.probability:
            seed = 0 if self.random_state is None else self.random_state
            folds = svm_calibration.assign_folds(sample, check_random_state(seed))
        fits = self._fit_small_pairs(space, sample, folds)
        self.calibration_: Floats | None = None
        if len(fits) < len(pairs) or self.probability:
            self._fit_one_by_one(space, sample, folds, fits)
        return [fits[classes] for classes in pairs]

    def _fit_small_pairs(self, space: Space, sample: Sample, folds: Ints | None) -> Fits:
        return {}

    def _fit_one_by_one(self, space: Space, sample: Sample, folds: Ints | None, fits: Fits) -> None:
        """Add the pairs that `fits` lacks, and calibrate them all if there are `folds`."""
        pairs = class_pairs(sample.n_classes)
        n_left, n_done = len(pairs) - len(fits), 0
        previous = getattr(self, "_previous_fits", []) if self.warm_start else []
        starts = {(fit.pair.positive, fit.pair.negative): fit for fit in previous}
        pair_rows = 2 * len(sample.rows) / sample.n_classes
        # A few large pairs are better taken in turn, with every thread on each.
        side_by_side = space.is_thread_safe and (n_left >= 4 * pool.width() or pair_rows < 3000)
        if n_left and (len(pairs) > 1 or self.probability):
            workers = min(n_left, pool.width()) if side_by_side else 1
            entries = len(sample.rows) ** 2 * n_left / len(pairs)
            space.share(entries, workers, is_exact=pair_rows <= SMALL)

        def fit_pair(classes: tuple[int, int]) -> tuple[float, float] | None:
            nonlocal n_done
            if classes not in fits:
                pair = sample.pair(*classes)
                start = start_for(pair, starts.get(classes))
                fits[classes] = self._fit_pair(space, sample, pair, effort, start)
            fit, curve = fits[classes], None
            if folds is not None:
                rows = folds[fit.pair.members], sample.frequency[fit.pair.members]
                curve = svm_calibration.calibrate(space, fit, *rows, effort)
            n_done += 1
            return curve

        def report(gap: float) -> None:
            show(n_done / len(pairs), f"{n_done} of {len(pairs)} pairs, gap {gap:.1e}")

        title = f"Fitting {type(self).__name__}"
        bar: Any = progress.gap_bar(title, self.tol) if len(pairs) == 1 else progress.bar(title)
        with bar as show:
            limit = None if self.max_iter == -1 else self.max_iter
            effort = Effort(self.tol, limit, show if len(pairs) == 1 else report)
            # Curves alone are mostly Python, for which threads would only queue.
            is_threaded = side_by_side and n_left
            curves = pool.run(fit_pair, pairs) if is_threaded else list(map(fit_pair, pairs))
        self.calibration_ = None if folds is None else np.array(curves)

    def _fit_hard_margin(self, space: Space, sample: Sample, pair: Pair, effort: Effort) -> PairFit:
        rows = sample.contradiction(pair)
        if rows is None and not space.overlaps_locally(pair):
            fit = space.solve(pair, math.inf, effort, None)
            if fit.status is not Status.UNBOUNDED:
                return fit
        least = space.least_slack(pair)
        if rows is not None:
            cause = f"Rows {rows[0]} and {rows[1]} (counting from 0) differ only in their class"
        else:
            cause = "They overlap" + (", at least to within rounding" if not least else "")
        budget = f" with a budget of at least {round_up(least)}" if least else ""
        advice = f"a finite C, or BudgetSVC{budget}"
        if least and not leaves_a_budget(least, pair):
            advice = "a finite C with another kernel"
        raise NotSeparableError(
            f"The classes {self._name(pair)} cannot be separated. {cause}, so no hard margin "
            f"exists. Use {advice}."
        )

    def _name(self, pair: Pair) -> str:
        first, second = self.classes_[sorted((pair.positive, pair.negative))].tolist()
        return f"{first!r} and {second!r}"

    def _gather(
        self, data: TrainingData, sample: Sample, space: Space, fits: list[PairFit]
    ) -> None:
        """Lay the pairs' solutions out as scikit-learn does, for the rows as they were given."""
        dual_coef, self.slack_ = by_row(fits, sample, data.X.shape[0])
        support = np.flatnonzero(dual_coef.any(axis=0))
        codes = data.codes[support]
        self.support_ = support[codes.argsort(kind="stable")]
        self.dual_coef_ = dual_coef.take(self.support_, axis=1)
        self.n_support_ = np.bincount(codes, minlength=sample.n_classes)
        self.support_vectors_: Features = (
            np.empty((0, 0)) if self.kernel == "precomputed" else copied_rows(data.X, self.support_)
        )
        self.intercept_ = np.array([fit.intercept for fit in fits])
        self._coef = None
        if isinstance(space, LinearSpace):
            coef = np.array([fit.linear.coef for fit in fits]) / self.scale_[space.columns]
            self._coef = widened(coef, space.columns, data.X.shape[1])
            self.intercept_ -= self._coef @ self.center_
        self._prepare_scorer()

    def _record_fits(self, fits: list[PairFit]) -> None:
        is_indefinite = svm_kernels.is_indefinite(self.kernel, self.degree, self.coef0)
        has_margin = not is_indefinite and not any(math.isnan(fit.norm) for fit in fits)
        margins = [1 / fit.norm if fit.norm else math.inf for fit in fits]
        self.margin_ = per_pair(margins) if has_margin else None
        self.n_iter_ = np.array([max(fit.steps, 1) for fit in fits])

    def _prepare_scorer(self) -> None:
        self._scorer = svm_scores.Scorer(
            *(self._fitted_kernel(), self.support_, self.support_vectors_, self.n_support_),
            *(self.dual_coef_, self.intercept_, self._coef),
        )

    @property
    def coef_(self) -> Floats:
        """β for each pair, in the data's own units. Only the linear kernel has it."""
        self._require_fitted()
        if self._coef is None:
            raise AttributeError("Only the linear kernel has coef_ and hyperplane_.")
        return self._coef

    @property
    def hyperplane_(self) -> Any:
        """The boundary as a Hyperplane, or with many classes a list of one for each pair."""
        planes = [Hyperplane(*plane) for plane in zip(self.coef_, self.intercept_, strict=True)]
        return planes[0] if len(planes) == 1 else planes

    def _scores(self, X: Any, combine: Callable[[Floats], Floats]) -> Floats:
        """Score the pairs, as log-odds if calibrated, and `combine` them into one row each."""
        self._require_fitted()

        def finish(pair_scores: Floats) -> Floats:
            if self.calibration_ is not None:
                pair_scores = pair_scores * self.calibration_[:, :1] + self.calibration_[:, 1:]
            if not np.isfinite(pair_scores).all():
                raise DataError("A score overflows: X has values far beyond the training data's.")
            return combine(pair_scores)

        with pool.threads(self.n_jobs):
            features: Features = self._features(X, fitting=False)
            return self._scorer.scores(
                features, finish, devices.choose(self.device, X, fitting=False)
            )

    def _class_scores(self, pair_scores: Floats) -> Floats:
        if len(self.classes_) == 2:
            return pair_scores[0]
        combine = svm_scores.votes if self.calibration_ is None else svm_scores.log_probabilities
        return combine(pair_scores, len(self.classes_))

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores whose largest, or for two classes whose sign, is the prediction.

        With two classes this is f(x), positive for ``classes_[1]``. With more it is each class's
        votes, or each pair's f(x) if `decision_function_shape` is "ovo". With ``probability=True``,
        log-odds stand in for f(x), and log-probabilities for votes.
        """
        self._require_fitted()
        by_pair = self.decision_function_shape == "ovo" and len(self.classes_) > 2
        return self._scores(X, np.transpose if by_pair else self._class_scores)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class of each row."""

        def winners(pair_scores: Floats) -> Any:
            scores = self._class_scores(pair_scores)
            return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)

        codes: Any = self._scores(X, winners)
        return self.classes_[codes]

    @available_if(_has_probability)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of each class's probability."""
        self._require_fitted()
        if self.calibration_ is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        scores = self._scores(X, self._class_scores)
        return scores if scores.ndim == 2 else log_expit(np.column_stack([-scores, scores]))

    @available_if(_has_probability)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, calibrated on held-out scores."""
        return np.exp(self.predict_log_proba(X))

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        n_classes, n_features = len(self.classes_), self.n_features_in_
        n_pairs = n_classes * (n_classes - 1) // 2
        counts, support = np.asarray(self.n_support_), np.asarray(self.support_)
        if counts.shape != (n_classes,) or counts.dtype.kind != "i" or counts.min() < 0:
            raise ValueError("n_support_ must count the support vectors of each class.")
        n_vectors = sum(counts.tolist())
        lacks_vectors = not n_vectors and self.kernel != "linear"
        if support.shape != (n_vectors,) or support.dtype.kind != "i" or lacks_vectors:
            raise ValueError("support_ must give the row of each support vector.")
        if self.kernel == "precomputed":
            if support.min() < 0 or support.max() >= n_features:
                raise ValueError("support_ points outside the kernel matrix.")
        elif sparse.issparse(self.support_vectors_):
            self.support_vectors_.check_format()
            self.support_vectors_ = validation.as_features(self.support_vectors_)
            validation.reject_non_finite(self.support_vectors_)
            if self.support_vectors_.shape != (n_vectors, n_features):
                raise ValueError("support_vectors_ has the wrong shape.")
        else:
            self._check_saved_array("support_vectors_", n_vectors, n_features)
        self._check_saved_array("dual_coef_", n_classes - 1, n_vectors)
        self._check_saved_array("intercept_", n_pairs)
        self._check_saved_array("center_", n_features)
        self._check_saved_array("scale_", n_features)
        if not (self.scale_ > 0).all():
            raise ValueError("scale_ must be positive.")
        if self.kernel in svm_kernels.BUILT_IN or self.gamma_ is not None:
            validation.check_choice("kernel", self.kernel, svm_kernels.BUILT_IN)
            validation.check_number("gamma_", self.gamma_, 0, ends="[)")
        if self.kernel == "linear" or self._coef is not None:
            self._check_saved_array("_coef", n_pairs, n_features)
        if self.probability or self.calibration_ is not None:
            self._check_saved_array("calibration_", n_pairs, 2)
        self._prepare_scorer()


def per_pair(values: list[float]) -> Any:
    """One number for two classes, and otherwise an array."""
    return values[0] if len(values) == 1 else np.array(values)


def round_up(value: float) -> str:
    """Four figures or a whole number, and never less than the value by more than rounding."""
    decimals = max(0, 3 - math.floor(math.log10(value)))
    return f"{math.ceil(value * (1 - 1e-10) * 10**decimals) / 10**decimals:.12g}"


def leaves_a_budget(least_slack: float, pair: Pair) -> bool:
    """Whether the least budget that we would quote is below the slack of having no boundary."""
    most = 2 * pair.lighter_class_weight
    return not least_slack or float(round_up(least_slack)) < most * (1 - 1e-9)
