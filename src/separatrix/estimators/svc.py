"""The support vector classifier, with a cost for slack or with none allowed."""

import math
from typing import Any, Self

import numpy as np

from separatrix import progress
from separatrix.errors import NotSeparableError
from separatrix.estimators import blocks, validation
from separatrix.estimators.base import TrainingData
from separatrix.estimators.hyperplane import norm
from separatrix.estimators.linear_svc import warn_no_hyperplane
from separatrix.estimators.scaling import column_scaling
from separatrix.estimators.svm_base import PairwiseSVM, per_pair
from separatrix.estimators.svm_sample import Pair, Sample, class_pairs
from separatrix.estimators.svm_small import fit_small_pairs
from separatrix.estimators.svm_spaces import Effort, Fits, PairFit, Space
from separatrix.linalg import pool
from separatrix.linalg.arrays import Ints
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.spread import Spread, each
from separatrix.linalg.storage import as_matrix
from separatrix.solvers.linear_svm import LinearSolution
from separatrix.solvers.linear_svm_passes import solve_in_passes
from separatrix.solvers.status import Status


class SVC(PairwiseSVM):
    """Support vector classifier: minimise ‖β‖²/2 + C Σ wᵢ max(0, 1 − yᵢf(xᵢ)).

    Parameters
    ----------
    C : float, default=1.0
        The cost of slack. ``float("inf")`` gives the maximal margin classifier, and raises
        `NotSeparableError` if the classes overlap.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two sets of rows, and returns the matrix of values between them.
    degree : int, default=3
        The power in the "poly" kernel, (gamma x·z + coef0)^degree.
    gamma : float, "scale" or "auto", default="scale"
        "auto" is 1/p, and "scale" is 1/(p · the variance of all the values in X).
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    probability : bool, default=False
        Calibrate on held-out scores. Predictions then follow the probabilities.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    scale : bool or array of bool, default=False
        Centre these columns and divide by their standard deviations first.
    tol : float, default=1e-3
        The largest `gap_` to accept. Small problems are finished to full precision anyway.
    max_iter : int, default=-1
        The most rounds of the solver, with -1 for as many as make progress.
    cache_size : float, default=200
        The most megabytes of kernel values to keep.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With many classes, whether `decision_function` scores classes or pairs.
    warm_start : bool, default=False
        Start from the last fit, if it had the same labels.
    random_state : int or RandomState, optional
        Seeds the calibration's folds. None is a fixed seed.
    n_jobs : int, optional
        How many threads to use. None is all.
    device : str, optional
        "cuda" or such as "cuda:1" forms the heavy products on that GPU, through PyTorch. "cpu" is
        the compiled code. By default a tensor is worked on where it lies.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : arrays
        The support vectors' rows and values, grouped by class, and how many each class has.
    dual_coef_ : array of shape (n_classes - 1, n_vectors)
        αy, in scikit-learn's layout.
    intercept_ : array of shape (n_pairs,)
    coef_, hyperplane_
        For the linear kernel, in the data's own units.
    margin_ : float, or array of shape (n_pairs,)
        1/‖β‖, half the band's width, in the space of the scaled columns or of the kernel. Infinite
        when β = 0, and None for an indefinite kernel.
    slack_ : array of shape (n_rows,), or (n_rows, n_classes) against each other class
        Above 0 inside the margin, and above 1 on the wrong side. Rows of no weight have none.
    gamma_, center_, scale_
        The gamma and the scaling that were used.
    calibration_ : array of shape (n_pairs, 2) or None
        The slope and offset that turn each pair's score into log-odds.
    converged_ : bool
    gap_ : float
        The duality gap over the objective, for the worst pair.
    n_iter_ : array of shape (n_pairs,)
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        *,
        scale: Any = False,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        decision_function_shape: str = "ovr",
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.probability = probability
        self.class_weight = class_weight
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.decision_function_shape = decision_function_shape
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        super()._check_parameters()
        validation.check_number("C", self.C, 0, ends="(]")
        if math.isinf(self.C):
            self._require_margin("C=inf")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.works_in_blocks:
            X, y, sample_weight = blocks.aligned(X, self.device, y=y, sample_weight=sample_weight)
        if not isinstance(X, Spread):
            return super().fit(X, y, sample_weight)
        self._check_parameters()
        with pool.threads(self.n_jobs):
            data = self._training_data(X, y, sample_weight)
            self.center_, self.scale_ = column_scaling(as_matrix(X), data.frequency, self.scale)
            fits = self._pairs_in_passes(as_matrix(X).standardised(self.center_, self.scale_), data)
        self._keep_hyperplanes(fits)
        if any(not fit.coef.any() for fit in fits):
            warn_no_hyperplane()
        worst = max(fits, key=lambda fit: fit.gap)
        self._record_convergence(worst.status, worst.gap)
        return self

    fit.__doc__ = PairwiseSVM.fit.__doc__

    @property
    def works_in_blocks(self) -> bool:
        """Whether Dask input is fitted where it lies, with no list of support vectors."""
        return self.kernel == "linear" and not self.probability

    def _pairs_in_passes(self, X: Matrix, data: TrainingData) -> list[LinearSolution]:
        fits = []
        for pair in class_pairs(len(self.classes_)):
            sign = each(np.where, each(np.equal, data.codes, pair[0]), 1.0, -1.0)
            weight = each(np.multiply, data.weight, each(np.isin, data.codes, pair))
            steps = 1000 if self.max_iter == -1 else self.max_iter
            with progress.gap_bar("Fitting SVC", self.tol) as show:
                fit = solve_in_passes(
                    X, sign, weight, self.C, tol=self.tol, max_steps=steps, monitor=show
                )
            if fit.status is Status.UNBOUNDED:
                first, second = self.classes_[sorted(pair)].tolist()
                raise NotSeparableError(
                    f"The classes {first!r} and {second!r} overlap, so no hard margin exists. "
                    "Use a finite C."
                )
            fits.append(fit)
        return fits

    def _keep_hyperplanes(self, fits: list[LinearSolution]) -> None:
        count = len(self.classes_)
        self.__dict__.pop("slack_", None)
        self.gamma_ = self.calibration_ = None
        self.support_, self.n_support_ = np.zeros(0, np.intp), np.zeros(count, np.intp)
        self.support_vectors_ = np.zeros((0, self.n_features_in_))
        self.dual_coef_ = np.zeros((count - 1, 0))
        self._coef = coef = np.array([fit.coef for fit in fits]) / self.scale_
        self.intercept_ = np.array([fit.intercept for fit in fits]) - coef @ self.center_
        sizes = [norm(fit.coef) for fit in fits]
        self.margin_ = per_pair([1 / size if size else math.inf for size in sizes])
        self.n_iter_ = np.array([fit.steps for fit in fits])
        self._prepare_scorer()

    def _fit_small_pairs(self, space: Space, sample: Sample, folds: Ints | None) -> Fits:
        is_hard = math.isinf(self.C)
        return {} if is_hard else fit_small_pairs(space, sample, float(self.C), self.tol, folds)

    def _fit_pair(
        self, space: Space, sample: Sample, pair: Pair, effort: Effort, start: PairFit | None
    ) -> PairFit:
        if math.isinf(self.C):
            return self._fit_hard_margin(space, sample, pair, effort)
        return space.solve(pair, float(self.C), effort, start)
