"""From an estimator's kernel parameters to the matrix that its solver works on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.errors import DataError
from separatrix.estimators import validation
from separatrix.linalg.arrays import Features, Floats, Ints
from separatrix.linalg.devices import Device
from separatrix.linalg.kernel_gram import ComputedGram, Gram
from separatrix.linalg.kernel_matrix import CallableKernel, StoredKernel
from separatrix.linalg.kernel_points import Kernel
from separatrix.linalg.matrix import Matrix

BUILT_IN = ("rbf", "poly", "sigmoid")
_HIGHEST_DEGREE = 1000


def check_parameters(kernel: Any, gamma: Any, degree: Any, coef0: Any, scale: Any) -> None:
    if not callable(kernel):
        validation.check_choice("kernel", kernel, ("linear", *BUILT_IN, "precomputed"))
    if isinstance(gamma, str):
        validation.check_choice("gamma", gamma, ("scale", "auto"))
    else:
        validation.check_number("gamma", gamma, 0, ends="[)")
    validation.check_integer("degree", degree, 0)
    validation.check_number("degree", degree, 0, _HIGHEST_DEGREE, ends="[]")
    validation.check_number("coef0", coef0, -np.inf)
    if kernel == "precomputed" and np.any(scale):
        raise ValueError("A precomputed kernel has no columns to scale. Use scale=False.")


def is_indefinite(kernel: Any, degree: int, coef0: float) -> bool:
    return bool(kernel == "sigmoid" or (kernel == "poly" and degree > 1 and coef0 < 0))


def resolve_gamma(gamma: Any, X: Matrix, frequency: Floats, center: Floats, scale: Floats) -> float:
    """Turn "auto" into 1/p, and "scale" into 1/(p · the variance of all the scaled values)."""
    if gamma != "scale":
        return 1 / X.shape[1] if gamma == "auto" else float(gamma)
    moments = X.moments(frequency)
    with np.errstate(over="ignore", divide="ignore"):
        variance = np.mean((moments.spread / scale) ** 2) + np.var((moments.mean - center) / scale)
        resolved = 1 / (X.shape[1] * variance) if moments.spread.any() else 1.0
    if not 0 < resolved < np.inf:
        raise DataError("The values in X are too large or too small to square. Use scale=True.")
    return float(resolved)


def on_scaled_rows(function: Callable[..., Any], center: Floats, scale: Floats) -> Any:
    """The user's kernel function, given scaled rows if any scaling was asked for."""
    is_scaled = center.any() or (scale != 1).any()
    return partial(_call_scaled, function, center, scale) if is_scaled else function


def _call_scaled(function: Callable[..., Any], center: Floats, scale: Floats, *sets: Any) -> Any:
    return function(*((rows - center) / scale for rows in sets))


def training_gram(kernel: Any, X: Features, cache_bytes: int, device: Device = None) -> Gram:
    if isinstance(kernel, Kernel):
        return ComputedGram(kernel, X, cache_bytes, device)
    if callable(kernel):
        matrix, some = CallableKernel(kernel, X, X), _spread_of(X.shape[0])
        block = matrix.block(some, some)
        _require_symmetric("The kernel function", block, block.T, some, some)
        return Gram(matrix, cache_bytes)
    if sparse.issparse(X):
        raise DataError("A precomputed kernel must be dense, not sparse. Use .toarray().")
    if X.shape[0] != X.shape[1]:
        raise DataError(
            "A precomputed kernel must be a square matrix, with a row and a column for each "
            f"training row, but its shape is {X.shape}."
        )
    some = _spread_of(len(X))
    _require_symmetric("A precomputed kernel", X[some], X[:, some].T, some, np.arange(len(X)))
    values = X.T if X.flags.f_contiguous else X
    return Gram(StoredKernel(np.ascontiguousarray(values, np.float64)), cache_bytes)


def _spread_of(n_rows: int) -> Ints:
    """Enough rows to catch a wrong kernel."""
    return np.arange(0, n_rows, max(1, n_rows // 64))


def _require_symmetric(
    subject: str, block: Floats, mirrored: Floats, rows: Ints, columns: Ints
) -> None:
    """Compare K[rows, columns] with the transpose of K[columns, rows]."""
    differs = np.abs(block - mirrored) > 1e-4 * np.abs(block).max()
    if differs.any():
        down, across = np.argwhere(differs)[0]
        i, j = rows[down], columns[across]
        raise DataError(
            f"{subject} must be symmetric, but K[{i}, {j}] differs from K[{j}, {i}]. "
            "Its rows and columns must be the same training rows, treated alike."
        )
