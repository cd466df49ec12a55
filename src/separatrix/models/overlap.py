"""Whether a table's rows were used to make the model that they are to judge."""

import math
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from separatrix.errors import DataError
from separatrix.linalg.arrays import Floats
from separatrix.linalg.spread import each, total
from separatrix.models import scoring, training
from separatrix.tables.account import origin
from separatrix.tables.dataset import Dataset
from separatrix.tables.streaming import SpreadDataset
from separatrix.tables.values import find_level

if TYPE_CHECKING:
    from separatrix.models.model import Model

Basis = Literal["training", "partly training", "validation", "test", "cross-validated"]
#: Fewer matches than this, or than this share of the rows, are put down to chance.
_FEW_MATCHES, _SMALL_SHARE = 5, 0.01
#: How far a checksum moves when rows are summed in another order, and when float32 goes to text.
_SUMMING, _RETYPING = 1e-11, 1e-7


def is_same(checksum: float, saved: float | None, within: float = _SUMMING) -> bool:
    return saved is not None and math.isclose(checksum, saved, rel_tol=within)


def are_training_rows(
    model: "Model", n_rows: int, checksum: float, within: float = _SUMMING
) -> bool:
    """Whether this many encoded rows, with this `training.checksum`, are all the model's own."""
    saved = model.record.checksum
    return n_rows == model.account.n_used and (saved is None or is_same(checksum, saved, within))


def require_training_table(model: "Model", rows: Dataset, advice: str = "") -> None:
    if not _is_training_table(model, rows):
        account = model.account
        raise DataError(
            f"{rows.account.source} does not hold the rows that this model was fitted to: "
            f"{account.n_rows:,} rows{origin(account.source)}, with no value changed.{advice}"
        )


def _is_training_table(model: "Model", rows: Dataset) -> bool:
    classes = tuple(find_level(label, model.response.classes) for label in rows.response.classes)
    if (rows.recipe.dot, classes) != (model.encoding.dot, model.response.classes):
        return False
    design, record = rows.encode(model.encoding), model.record
    if not isinstance(rows, SpreadDataset) and design.notes.noted.any():
        return False
    checksum = total(lambda X: training.checksum(X) or 0.0, design.X)
    if model.kind != "logistic":
        # With no second check, a column of large values would hide changes in all the others.
        return are_training_rows(model, rows.account.n_used, checksum)
    if not are_training_rows(model, rows.account.n_used, checksum, _RETYPING):
        return False
    # The checksum is of the predictors alone, and a likelihood needs the same classes and weights.
    cut = record.confusion_threshold
    decided = each(scoring.decide, model.estimator, design.X, design.offset, cut)
    confusion = training.confusion(rows, each(itemgetter(0), decided))
    return np.allclose(confusion, record.confusion, rtol=1e-12, atol=0)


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
