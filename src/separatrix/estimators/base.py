"""What all estimators share: their input, their report of convergence and their saved state."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import validate_data

from separatrix.errors import DataError
from separatrix.estimators import blocks, validation
from separatrix.linalg import devices
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.cluster import is_dask
from separatrix.linalg.spread import each, total
from separatrix.linalg.spread_matrix import SpreadFeatures
from separatrix.solvers.status import Status


@dataclass(frozen=True)
class TrainingData:
    """Validated input, with every row that the user passed."""

    X: Features
    #: Each row's position in ``classes_``. It is 0, and meaningless, where `weight` is zero.
    codes: Ints
    #: How many rows each row stands for. Scaling and gamma use this, without class weights.
    frequency: Floats
    #: The weight in the loss: `frequency` times the class weight.
    weight: Floats
    #: Where the heavy products are to be formed.
    device: devices.Device = None


class Classifier(ClassifierMixin, BaseEstimator):
    """The base of every Separatrix estimator."""

    #: The fitted attributes that a model file holds: arrays, CSR arrays, JSON scalars or None.
    _saved: ClassVar[tuple[str, ...]] = ("classes_", "n_features_in_", "converged_", "gap_")

    #: Whether an integer or boolean array is read where it lies, with no copy as floats.
    _reads_integers: ClassVar[bool] = False
    #: Whether X itself goes to the device, and not something that is made from it on the host.
    _reads_tensors: ClassVar[bool] = False

    class_weight: Any
    device: Any
    #: True, False, or one boolean for each column.
    scale: Any
    tol: float
    n_jobs: int | None
    n_features_in_: int

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn would inspect the signature anew for every `get_params`."""
        return super()._get_param_names()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not devices.is_pytorch(self.device)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of rows whose class is predicted correctly."""
        from sklearn.metrics import accuracy_score

        # A Dask array may not know its length until it is computed.
        given = self.predict(X), y, sample_weight
        predicted, y, weight = (v.compute() if is_dask(v) else devices.to_host(v) for v in given)
        return float(accuracy_score(y, predicted, sample_weight=weight))

    def _check_shared_parameters(self) -> None:
        validation.check_number("tol", self.tol, 0)
        devices.check_name(self.device)
        if not self._scales_by_mask():
            validation.check_choice("scale", self.scale, (False, True))
        if self.n_jobs is not None and (self.n_jobs == 0 or not isinstance(self.n_jobs, int)):
            raise ValueError(f"n_jobs must be None or a non-zero integer, not {self.n_jobs!r}.")

    def _scales_by_mask(self) -> bool:
        if isinstance(self.scale, bool):
            return False
        return np.ndim(self.scale) == 1 and np.asarray(self.scale).dtype == bool

    def _features(self, X: Any, *, fitting: bool, check_finite: bool = True) -> Features:
        """Validate X. Turn off `check_finite` only to call `_reject_non_finite` later."""
        if not fitting:
            self._require_fitted()
        if isinstance(X, SpreadFeatures):
            return self._spread_features(X, fitting, check_finite)
        device = devices.choose(self.device, X, fitting=fitting) if self._reads_tensors else None
        features = validation.as_features(X, keep_integers=self._reads_integers, device=device)
        if fitting and type(X) is np.ndarray:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = features.shape[1]
        elif fitting or hasattr(self, "feature_names_in_") or features is not X:
            validate_data(self, X, reset=fitting, skip_check_array=True)
        elif features.shape[1] != self.n_features_in_:
            validate_data(self, features, reset=False, skip_check_array=True)
        if check_finite:
            self._reject_non_finite(features)
        return features

    def _spread_features(self, X: SpreadFeatures, fitting: bool, check_finite: bool) -> Features:
        if self.device not in (None, "cpu"):
            raise ValueError(f"device={self.device!r} needs rows in memory. Leave it out.")
        validate_data(self, X.header, reset=fitting, skip_check_array=True)
        if check_finite:
            self._reject_non_finite(X)
        return X

    def _reject_non_finite(self, X: Features) -> None:
        blocks.reject_non_finite(X, getattr(self, "feature_names_in_", None))

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _training_features(self, X: Any, *, check_finite: bool = True) -> Features:
        # A fit that fails must not leave old coefficients beside new classes.
        self.__dict__.pop("converged_", None)
        X = self._features(X, fitting=True, check_finite=check_finite)
        if self._scales_by_mask() and len(self.scale) != X.shape[1]:
            raise ValueError(
                f"scale has {len(self.scale)} entries and X has {X.shape[1]} columns. "
                "Give True, False, or one boolean for each column."
            )
        return X

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, *, check_finite: bool = True
    ) -> TrainingData:
        """Validate a fit's input and set ``classes_``. A class of no weight is not a class."""
        device = devices.choose(self.device, X, fitting=True)
        X = self._training_features(X, check_finite=check_finite)
        classes, codes = blocks.encode_labels(y, X)
        frequency = blocks.per_row(validation.as_frequencies, X, sample_weight)

        weight = frequency
        if sample_weight is not None or self.class_weight is not None:
            totals: Any = total(np.bincount, codes, frequency, len(classes))
            present = totals > 0
            factors = np.zeros(len(classes))
            factors[present] = validation.class_factors(
                self.class_weight, classes[present], totals[present]
            )
            weight = each(np.multiply, frequency, each(factors.take, codes))
            present = factors > 0
            if not present.all():
                places = (np.cumsum(present) - 1) * present
                classes, codes = classes[present], each(places.take, codes)

        if len(classes) == 0:
            raise DataError("Every weight is zero. Give some rows of each class a positive weight.")
        if len(classes) == 1:
            among = "" if total(np.all, weight, join=min) else " among the rows of positive weight"
            raise DataError(
                f"y has only one class{among}: {classes.tolist()[0]!r}. "
                "A classifier needs rows from at least two."
            )
        self.classes_ = classes
        return TrainingData(X, codes, frequency, weight, device)

    def _record_convergence(self, status: Status, gap: float) -> None:
        """Set ``converged_`` and ``gap_``, which marks the estimator as fitted."""
        self.converged_ = status is Status.CONVERGED
        self.gap_ = float(gap)
        if not self.converged_:
            advice = (
                "Raise max_iter."
                if status is Status.OUT_OF_STEPS
                else "Rounding hides further progress: use scale=True or a smaller C."
            )
            warnings.warn(
                f"{type(self).__name__} stopped with a gap of {gap:.2g}, short of "
                f"tol={self.tol:g}. {advice}",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _state(self) -> dict[str, Any]:
        """What, with the parameters, is enough to predict."""
        self._require_fitted()
        return {name: getattr(self, name) for name in self._saved}

    @classmethod
    def _restore(cls, parameters: Mapping[str, Any], state: Mapping[str, Any]) -> Self:
        """Rebuild a fitted estimator from untrusted values, or raise ValueError."""
        estimator = cls(**parameters)
        for name in cls._saved:
            setattr(estimator, name, state[name])
        estimator._check_state()
        return estimator

    def _check_state(self) -> None:
        """Raise ValueError unless parameters and arrays agree. Subclasses extend this."""
        validation.check_integer("n_features_in_", self.n_features_in_, 1)
        if np.ndim(self.classes_) != 1 or len(self.classes_) < 2:
            raise ValueError("classes_ must list at least two classes.")

    def _check_saved_array(self, name: str, *shape: int) -> None:
        array = getattr(self, name)
        if not isinstance(array, np.ndarray) or array.dtype != np.float64 or array.shape != shape:
            raise ValueError(f"{name} must be a float64 array of shape {shape}.")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity.")
