"""Whether a table's rows were used to make the model that they are to judge."""

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from separatrix.linalg.arrays import Floats
from separatrix.tables.streaming import SpreadDataset

if TYPE_CHECKING:
    from separatrix.models.model import Model

Basis = Literal["training", "partly training", "validation", "test", "cross-validated"]
#: Fewer matches than this, or than this share of the rows, are put down to chance.
_FEW_MATCHES, _SMALL_SHARE = 5, 0.01


def is_same(checksum: float, saved: float | None) -> bool:
    return saved is not None and math.isclose(checksum, saved, rel_tol=1e-11)


def fingerprints(X: Any) -> Floats:
    """A number for each row. It is rounded, since the order of a sum depends on the batch."""
    with np.errstate(over="ignore", invalid="ignore"):
        fraction, exponent = np.frexp(X @ np.random.default_rng(0).uniform(1, 2, X.shape[1]))
        return np.ldexp(np.round(fraction * 2.0**40), exponent - 40)


def basis_of(model: "Model", marks: Floats) -> Basis:
    """For a table, given by its `fingerprints`, that is not just the training table.

    A new row equals some training row about as often as one training row equals another.
    """
    if model._training is None or isinstance(model._training.rows, SpreadDataset):
        return "test"
    own = fingerprints(model._training.rows.encode_all(model.encoding).X)
    distinct, counts = np.unique(own, return_counts=True)
    repeated = 1 - np.count_nonzero(counts == 1) / len(own)
    marks = np.sort(marks)  # So that the search reads `distinct` in order.
    matches = np.count_nonzero(distinct.take(distinct.searchsorted(marks), mode="clip") == marks)
    if matches < _FEW_MATCHES + len(marks) * (2 * repeated + _SMALL_SHARE):
        return "test"
    return "training" if matches == len(marks) else "partly training"
