"""The linear support vector classifier, one class against the rest."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from separatrix.errors import NotSeparableError
from separatrix.estimators import blocks, validation
from separatrix.estimators.base import TrainingData
from separatrix.estimators.hyperplane import Hyperplane, norm
from separatrix.estimators.linear import LinearClassifier, highest
from separatrix.estimators.scaling import column_scaling
from separatrix.linalg import pool
from separatrix.linalg.arrays import Floats, Ints
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.spread import Spread, each, total
from separatrix.linalg.storage import as_matrix, compacted, narrowed, widened
from separatrix.progress import gap_bar
from separatrix.solvers.linear_svm import LinearSolution, solve_linear_svm
from separatrix.solvers.linear_svm_passes import solve_in_passes
from separatrix.solvers.linear_svm_problem import Centred
from separatrix.solvers.status import Monitor, Status


def warn_no_hyperplane(task: str = "", stacklevel: int = 3) -> None:
    """Say that β = 0 is the optimum. `task` names the classes, where there are more than two."""
    warnings.warn(
        f"No hyperplane beats always predicting the majority class{task and f' for {task}'}, so "
        "the optimal coefficients are all zero. If a class is rare, try class_weight='balanced'; "
        "otherwise try other columns or a non-linear kernel.",
        UserWarning,
        stacklevel=stacklevel,
    )


class LinearSVC(LinearClassifier):
    """A linear support vector machine whose intercept is not penalised.

    Minimises ``‖coef‖²/2 + C·Σ weight·slack``, with each slack squared by default. More than two
    classes are fitted one against the rest.

    Parameters
    ----------
    C : float, default=1.0
        The cost of slack. ``inf`` asks for the maximal margin.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        "hinge" is the problem that ``SVC(kernel="linear")`` solves.
    class_weight : dict or "balanced", optional
        A factor for the cost of each class's rows.
    scale : bool or array of bool, default=False
        Standardise the columns, or those marked. `coef_` stays in the units of X.
    tol : float, default=1e-4
        The largest `gap_` to accept. Up to 1,000 rows are always fitted to full precision.
    max_iter : int, default=1000
        The most checks of the gap, each of which follows a round of work.
    warm_start : bool, default=False
        Start from the last fit, which saves most when only C has changed.
    n_jobs : int, optional
        The most threads to use. By default, all cores.
    device : str, optional
        "cuda" or such as "cuda:1" forms the heavy products on that GPU, through PyTorch. "cpu" is
        the compiled code. By default a tensor is worked on where it lies.

    Attributes
    ----------
    coef_ : array of shape (k, n_features)
        k is 1 for two classes, and otherwise the number of classes.
    intercept_ : array of shape (k,)
    hyperplane_ : Hyperplane, or a list of k
    margin_ : float, or array of shape (k,)
        Half the band's width, in scaled units under `scale`. Infinite if the coefficients are zero.
    slack_ : array of shape (n_rows,) or (n_rows, k)
        Above 0 inside the margin, and above 1 on the wrong side.
    support_ : array of shape (n_support,)
        The training rows that have a multiplier in some machine.
    dual_coef_ : array of shape (k, n_support)
        Their multipliers, signed by class. A fit to Dask input has none of these three.
    converged_ : bool
    gap_ : float
        The relative duality gap, which bounds how far the objective is above its minimum.
    n_iter_ : int
    """

    _saved: ClassVar[tuple[str, ...]] = (*LinearClassifier._saved, "_norms")
    _reads_integers = False

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "squared_hinge",
        class_weight: Any = None,
        scale: Any = False,
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.C = C
        self.loss = loss
        self.class_weight = class_weight
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense, sparse or Dask X. An integer weight is that many copies of its row."""
        self._check_parameters()
        X, y, sample_weight = blocks.aligned(X, self.device, y=y, sample_weight=sample_weight)
        with pool.threads(self.n_jobs):
            data = self._training_data(X, y, sample_weight, check_finite=False)
            is_spread, is_scaled = isinstance(data.X, Spread), np.any(self.scale)
            # Otherwise the columns' moments will show any NaN, which saves a pass.
            if is_spread or is_scaled or not data.weight.all():
                self._reject_non_finite(data.X)
            narrow, kept = narrowed(data.X)
            matrix = as_matrix(compacted(narrow))
            if is_scaled:
                chosen = np.broadcast_to(self.scale, data.X.shape[1])[kept]
                center, scale = column_scaling(matrix, data.frequency, chosen)
                matrix = matrix.standardised(center, scale)
            events = np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])
            fit = self._fit_in_passes if is_spread else self._fit_in_memory
            solutions = fit(matrix, data, events)

        coef = np.array([solution.coef for solution in solutions])
        self._norms = np.array([norm(row) for row in coef])
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        if is_scaled:
            coef /= scale
            self.intercept_ -= coef @ center
        self.coef_ = widened(coef, kept, data.X.shape[1])
        self._solutions = solutions if self.warm_start else []
        self.n_iter_ = max(solution.steps for solution in solutions)

        worst = max(solutions, key=lambda one: (one.status is not Status.CONVERGED, one.gap))
        self._record_convergence(worst.status, worst.gap)
        flat = [one.status is Status.CONVERGED and not one.coef.any() for one in solutions]
        if any(flat):
            warn_no_hyperplane(self._task(flat))
        return self

    @blocks.lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class with the highest score. Of two classes, the second if the score is above 0."""

        def labels(rows: slice, scores: Floats) -> Any:
            return self.classes_.take(scores[0] > 0 if len(scores) == 1 else highest(scores))

        return self._scored(X, labels)

    @property
    def hyperplane_(self) -> Any:
        self._require_fitted()
        planes = list(map(Hyperplane, self.coef_, self.intercept_))
        return planes[0] if len(planes) == 1 else planes

    @property
    def margin_(self) -> Any:
        self._require_fitted()
        margins = [1 / size if size else math.inf for size in self._norms.tolist()]
        return margins[0] if len(margins) == 1 else np.array(margins)

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        validation.check_number("C", self.C, 0, ends="(]")
        validation.check_choice("loss", self.loss, ("hinge", "squared_hinge"))
        validation.check_choice("warm_start", self.warm_start, (False, True))
        validation.check_integer("max_iter", self.max_iter, 1)

    def _fit_in_memory(self, X: Matrix, data: TrainingData, events: Ints) -> list[LinearSolution]:
        """Also sets the attributes that have an entry for each row."""
        signs = np.where(data.codes == events[:, None], 1.0, -1.0)
        rows = None if data.weight.all() else data.weight.nonzero()[0]
        used = X, signs, data.weight
        if rows is not None:
            used = X.take(rows), signs.take(rows, axis=1), data.weight[rows]
        self._check_costs(*_positive_range(used[2]))
        starts = getattr(self, "_solutions", []) if self.warm_start else []
        centred, upper = Centred(used[0]), used[2] if self.C == 1 else self.C * used[2]
        if not math.isfinite(centred.variance):
            self._reject_non_finite(data.X)

        def solve(k: int, monitor: Monitor) -> LinearSolution:
            return solve_linear_svm(
                centred,
                used[1][k],
                upper,
                tol=self.tol,
                max_steps=self.max_iter,
                start=starts[k] if len(starts) == len(signs) else None,
                monitor=monitor,
                squared=self.loss == "squared_hinge",
            )

        solutions = self._solve(solve, len(events), pool.run)
        intercept = np.array([solution.intercept for solution in solutions])
        if rows is None:
            slack = np.array([solution.shortfall for solution in solutions]).T
        else:
            coef = np.array([solution.coef for solution in solutions])
            slack = 1 - signs.T * (X.times(coef.T) + intercept)
        slack[slack <= 1e-12 + 1e-15 * np.abs(intercept)] = 0  # Rows on the margin have none.
        alpha = np.array([solution.alpha for solution in solutions])
        in_support = np.flatnonzero(alpha.any(axis=0))
        self.support_ = in_support if rows is None else rows[in_support]
        alpha *= used[1]
        self.dual_coef_ = alpha.take(in_support, axis=1)
        self.slack_ = slack[:, 0] if len(events) == 1 else slack
        return solutions

    def _fit_in_passes(self, X: Matrix, data: TrainingData, events: Ints) -> list[LinearSolution]:
        for name in ("support_", "dual_coef_", "slack_"):
            self.__dict__.pop(name, None)
        self._check_costs(*total(_positive_range, data.weight, join=(min, max)))
        squared = self.loss == "squared_hinge"

        def solve(k: int, monitor: Monitor) -> LinearSolution:
            sign = each(np.where, each(np.equal, data.codes, events[k]), 1.0, -1.0)
            effort: Any = {"tol": self.tol, "max_steps": self.max_iter, "monitor": monitor}
            return solve_in_passes(X, sign, data.weight, self.C, squared=squared, **effort)

        return self._solve(solve, len(events), map)

    def _check_costs(self, lightest: float, heaviest: float) -> None:
        if (self.C * heaviest > 1e200 and math.inf > self.C) or self.C * lightest < 1e-200:
            raise ValueError("C times each weight must be between 1e-200 and 1e200, or C be inf.")

    def _solve(
        self, solve: Callable[[int, Monitor], LinearSolution], count: int, run: Any
    ) -> list[LinearSolution]:
        """All the machines, under one progress bar. `run` maps a function over their numbers."""
        gaps = [1.0] * count
        with gap_bar("Fitting", self.tol) as report:

            def monitor(k: int, gap: float) -> None:
                gaps[k] = max(gap, self.tol) ** (1 / count)
                report(math.prod(gaps))

            solutions = list(run(lambda k: solve(k, partial(monitor, k)), range(count)))

        overlaps = [solution.status is Status.UNBOUNDED for solution in solutions]
        if any(overlaps):
            task = self._task(overlaps)
            raise NotSeparableError(
                f"The classes overlap{task and f' ({task})'}, so no hard margin exists. "
                "Use a finite C."
            )
        return solutions

    def _task(self, chosen: list[bool]) -> str:
        if len(chosen) == 1:
            return ""
        return f"{', '.join(map(repr, self.classes_[chosen].tolist()))} against the rest"

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        self._check_saved_array("_norms", len(self.coef_))


def _positive_range(weight: Floats) -> tuple[float, float]:
    return float(weight.min(where=weight > 0, initial=math.inf)), float(weight.max())
