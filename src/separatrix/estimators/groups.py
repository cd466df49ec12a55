"""Labels that put rows in groups, as clustered errors and grouped folds take them."""

from typing import Any

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Ints


def group_codes(noun: str, labels: np.ndarray, rows: Ints) -> Ints:
    """Number the groups of these rows from 0. A missing label is an error, not a group."""
    labels = labels[rows]
    if labels.dtype.kind in "OT":
        seen = dict[Any, int]()
        codes = np.array([seen.setdefault(label, len(seen)) for label in labels.tolist()])
        missing = np.array([_is_missing(label) for label in seen])[codes]
    else:
        codes, missing = np.unique(labels, return_inverse=True)[1], labels != labels
    if missing.any():
        raise DataError(
            f"The {noun} is missing in row {rows[missing.argmax()]} (counting from 0). "
            f"Give every row a {noun}, or remove that row and fit again."
        )
    return codes


def _is_missing(label: Any) -> bool:
    # pandas' NA is neither equal nor unequal to itself.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
