"""What ``scale=True`` means, for every estimator."""

from typing import Any

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.linalg.matrix import Matrix
from separatrix.linalg.spread import total


def column_scaling(matrix: Matrix, frequency: Floats, columns: Any = True) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, counting row i `frequency[i]` times.

    The variance divides by n − 1, as in R. Weights that sum to less than 2 cannot be counts of two
    classes, so they are read as shares and it divides by their sum. A constant column has scale 1.

    `columns` is an estimator's `scale`: True, False or a boolean mask. A column that it leaves out
    has centre 0 and scale 1.
    """
    if columns is False or not np.any(columns):
        return np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
    moments, count = matrix.moments(frequency), total(np.sum, frequency)
    deviation = moments.spread * (np.sqrt(count / (count - 1)) if count >= 2 else 1.0)
    chosen = np.asarray(columns, dtype=bool)
    return np.where(chosen, moments.mean, 0.0), np.where(chosen & (deviation > 0), deviation, 1.0)
